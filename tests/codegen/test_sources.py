import math
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load_stored_controller, require_programs

from mbgen.codegen import SilDevice, emit_c
from mbgen.errors import InputError
from mbgen.literals import sanitize_comment
from mbgen.simulation import Status

STRICT_FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-O2"]
COMPILERS = {
    "gcc": [],
    "avr-gcc": ["-mmcu=atmega328p"],
    "arm-none-eabi-gcc": ["-mcpu=cortex-m0", "-mthumb"],
}
# The 16- and 32-bit multiplies of AVR, and the linker's own symbols.
ALLOWED_SYMBOLS = (
    "__mulhisi3",
    "__umulhisi3",
    "__usmulhisi3",
    "__mulsi3",
    "__muluhisi3",
    "__mulshisi3",
)


def run_command(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize(
    "compiler", [pytest.param(cc, marks=require_programs(cc)) for cc in COMPILERS]
)
@pytest.mark.parametrize(
    "changes", [(), ('method.lookup="tree"',), ('method.lookup="swlc"', "rig.delay_ms=7")]
)
def test_c_compiles_without_warnings_libraries_or_static_ram(tmp_path, compiler, changes):
    for name, text in load_stored_controller("qube", *changes).sources.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "units.c").write_text('#include "qube_units.h"\n')
    run_command(
        compiler, *COMPILERS[compiler], *STRICT_FLAGS, "-c", "qube.c", "units.c", cwd=tmp_path
    )

    # A float, a division, a 64-bit multiply or the heap would each be a call into a library.
    tool_prefix = compiler.removesuffix("gcc")
    undefined_symbols = run_command(tool_prefix + "nm", "-u", "qube.o", cwd=tmp_path).split()[1::2]
    assert [name for name in undefined_symbols if name not in ALLOWED_SYMBOLS] == []
    sections = run_command(tool_prefix + "size", "-A", "qube.o", cwd=tmp_path).splitlines()[2:]
    nonempty_sections = {line.split()[0] for line in sections if line and line.split()[1] != "0"}
    assert not nonempty_sections & {".data", ".bss"}
    if compiler == "avr-gcc":
        assert ".progmem.data" in nonempty_sections
        assert not any(name.startswith(".rodata") for name in nonempty_sections)


@pytest.fixture(scope="module")
def sil_device():
    return SilDevice(
        load_stored_controller("pendulum").spec.plant, load_stored_controller("pendulum").sources
    )


@given(st.floats(-100, 100, width=32), st.floats(-1e6, 1e6, width=32))
def test_encode_wraps_angles_and_saturates_other_states(sil_device, angle, speed):
    units = load_stored_controller("pendulum").spec.formats.state_scale
    x = sil_device.encode(np.array([[angle, speed]]))[0].astype(float)
    assert abs(math.remainder(x[0] - (angle - math.pi) / units[0], 65536)) < 0.7
    assert abs(x[1] - np.clip(speed / units[1], -32767, 32767)) < 0.51


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("control", [[0.1, 0.2]], "x has dtype float64, but must be int16"),
        ("control", [1, 2], r"x has shape \(2,\), but must be \(runs, 2\)"),
        ("control", [[1, 40000]], "40000, which is outside int16"),
        ("control", [[1, 2], [3]], "not a rectangular array"),
        ("encode", np.zeros((1, 2), np.int16), "states has dtype int16, but must be floats"),
        ("encode", np.zeros((2, 1)), r"states has shape \(2, 1\)"),
        ("decode", [[0.3]], "u has dtype float64"),
    ],
)
def test_sil_device_rejects_wrong_arrays(sil_device, method, argument, message):
    with pytest.raises(InputError, match=message):
        getattr(sil_device, method)(argument)


def test_decoded_inputs_stay_within_the_limits(sil_device):
    x = np.random.default_rng(0).integers(-32768, 32768, (5000, 2))
    inputs = sil_device.decode(sil_device.control(x)[0])
    assert -0.4 <= inputs.min() < -0.3999
    assert 0.3999 < inputs.max() <= 0.4


def test_state_beyond_max_error_is_uncovered():
    stored = load_stored_controller("pendulum")
    sil_device = SilDevice(
        stored.spec.plant, emit_c(stored.spec, stored.table, np.array([math.pi, 5.0]))
    )
    speeds = np.array([0, 4.99, -4.99, 5.2, -5.2, 1e9, np.nan])
    _, status = sil_device.control(sil_device.encode(np.c_[np.zeros(7), speeds]))
    assert status.tolist() == [Status.OK] * 3 + [Status.UNCOVERED] * 3 + [Status.FAULT_STATE]


@given(st.text(st.sampled_from("*/\\?\n\r é#a")))
def test_comment_filter_removes_delimiters(text):
    """With no asterisk, a slash can neither open nor close a block comment."""
    assert not set(sanitize_comment(text)) & set("*\\?\n\r")
