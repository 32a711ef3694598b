"""The runtime's 16-bit code paths and static assertions, and the cost of `_step` on an AVR."""

import ctypes
import subprocess

import numpy as np
import pytest
from harness import inject_fault, write_c_sources
from support import load_stored_controller, require_programs

from mbgen.boards import Target, load_board, measure
from mbgen.resources import read_runtime_headers
from mbgen.toolchain import load_library

PROBE = """#include "mbgen_math.h"
void add(int count, const int32_t *x, const int32_t *values, int shift, int wraps, int32_t *sums)
{
    for (int i = 0; i < count; i++)
        sums[i] = mbgen_add_shifted((int16_t)x[i], values[i], shift, wraps);
}
"""


@pytest.mark.parametrize("is_narrow_core", [0, 1])
def test_shifted_sum_is_exact_for_every_shift(is_narrow_core):
    headers = read_runtime_headers(["mbgen.h", "mbgen_math.h"])
    condition = "sizeof(int) < sizeof(int32_t)"
    headers = inject_fault(headers, "mbgen_math.h", condition, str(is_narrow_core))
    add, rng = load_library(headers | {"probe.c": PROBE}).add, np.random.default_rng(0)
    x = rng.choice([-32768, 32767, *rng.integers(-32768, 32768, 8)], 5000).astype(np.int32)
    values = rng.integers(-61000 << 15, 61000 << 15, len(x)) >> rng.integers(20, size=len(x))
    values, sums = values.astype(np.int32), np.empty_like(x)
    x_pointer, values_pointer, sums_pointer = (
        ctypes.c_void_p(array.ctypes.data) for array in (x, values, sums)
    )
    for shift in range(1, 25):
        exact = x + np.floor(values / 2**shift + 0.5).astype(np.int64)
        for wraps, expected in enumerate([exact.clip(-32768, 32767), exact.astype(np.int16)]):
            add(len(x), x_pointer, values_pointer, shift, wraps, sums_pointer)
            np.testing.assert_array_equal(sums, expected, f"{shift=}, {wraps=}")


@require_programs("gcc", "g++")
@pytest.mark.parametrize("compiler", ["gcc -std=c99", "g++ -x c++"])
@pytest.mark.parametrize(
    ("file", "old", "new", "assertion"),
    [
        ("qube_rig.h", "GAIN_SHIFT 1", "GAIN_SHIFT 3", "gain_shift_is_in_range"),
        ("qube_loop.h", "estimate[4]", "estimate[3]", "loop_has_each_state"),
        ("qube_rig.h", "DELAY_PERIODS 1", "DELAY_PERIODS 2", "history_covers_the_delay"),
    ],
)
def test_violated_assumption_fails_to_compile(tmp_path, compiler, file, old, new, assertion):
    def compile_sources(sources):
        write_c_sources(tmp_path, sources)
        command = [*compiler.split(), "-fsyntax-only", "qube.c"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    sources = load_stored_controller("qube").sources
    assert compile_sources(sources).returncode == 0
    assert assertion in compile_sources(inject_fault(sources, file, old, new)).stderr


@require_programs("avr-gcc")
def test_qube_step_meets_its_budget_on_an_uno():
    controller, uno = load_stored_controller("qube", 'method.lookup="tree"'), load_board("uno")
    footprint = measure(controller.sources, controller.spec.plant, Target.of(uno))
    assert footprint.cycles / uno.clock_hz <= 0.3e-3
    assert footprint.flash_bytes <= 3932
    assert footprint.ram_bytes <= 115
