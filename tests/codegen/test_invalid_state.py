"""A NaN or infinite state gives a zero command, in the documented program and in older ones."""

import math
import re
import subprocess

import numpy as np
import pytest
from harness import write_c_sources
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, load_stored_controller, require_programs

from mbgen import SilDevice
from mbgen.simulation import Status

MAIN = """
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **arguments)
{
    (void)count;
    printf("%g", pendulum_torque(strtof(arguments[1], 0), strtof(arguments[2], 0)));
}
"""


@pytest.fixture(scope="module", params=["pendulum", "wheel"])
def build(request):
    build = load_stored_controller(request.param)
    return build.spec.plant.task.nx, SilDevice(build.spec.plant, build.sources)


@given(st.data(), st.sampled_from([math.nan, math.inf, -math.inf]))
def test_only_non_finite_state_returns_fault(build, data, invalid_value):
    state_count, sil_device = build
    finite = st.floats(width=32, allow_nan=False, allow_infinity=False)
    state = np.array([data.draw(st.lists(finite, min_size=state_count, max_size=state_count))])
    assert sil_device.control(sil_device.encode(state))[1][0] <= Status.UNCOVERED
    state[0, data.draw(st.integers(0, state_count - 1))] = invalid_value
    command, status = sil_device.control(sil_device.encode(state))
    assert (command.tolist(), status.tolist()) == ([[0]], [Status.FAULT_STATE])


@require_programs("gcc")
@pytest.mark.parametrize("returned", ["torque[0]", "status == MBGEN_OK ? torque[0] : 0.0f"])
def test_documented_program_gives_no_torque_for_nan(tmp_path, returned):
    example = re.search(r"```c\n(.*?)```", (ROOT / "docs/c-interface.md").read_text(), re.DOTALL)[1]
    assert "return torque[0];" in example
    example = example.replace("    pendulum_control(", "    int status = pendulum_control(")
    program = example.replace("return torque[0];", f"return {returned};") + MAIN
    units = write_c_sources(
        tmp_path, load_stored_controller("pendulum").sources | {"main.c": program}
    )
    subprocess.run(["gcc", "-O2", "-ffast-math", *units], cwd=tmp_path, check=True)

    def compute_torque(*state):
        return float(subprocess.check_output([tmp_path / "a.out", *state]))

    assert compute_torque("3", "0") > 0.1
    assert [compute_torque(angle, "1") for angle in ("nan", "inf", "-inf")] == [0, 0, 0]
