"""The observer's sectors on several angles."""

import ctypes
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load_example_plant

from mbgen.codegen import emit_c
from mbgen.estimation import SectorGrid
from mbgen.fixed_point import quantize_policy
from mbgen.memory import create_goal_record
from mbgen.policy import Memory
from mbgen.solve import design_lqr
from mbgen.synthesis import create_controller_spec
from mbgen.toolchain import load_library

PROBE = """#include "body.h"
int locate(const int16_t x[], int16_t terms[])
{
    const uint_fast8_t index = mbgen_get_sector_index(x);
    mbgen_gather_state_terms(x, index, terms);
    return index;
}
"""
ACROBOT = (
    "dfki_acrobot",
    "rig.encoders={shoulder=8192, elbow=8192}",
    "states.shoulder_vel.start=[-1, 1]",
    "states.elbow_vel.start=[-1, 1]",
)


@cache
def create_swing_spec(name, *changes):
    """Return the spec and regulator for motion through all of the start range."""
    plant = load_example_plant(name, *changes)
    record = create_goal_record(design_lqr(plant))
    states = plant.task.draw_initial_states(np.random.default_rng(0), 500)
    motion = replace(Memory.join([record] * 500), errors=plant.task.compute_state_error(states))
    return create_controller_spec(plant, record, motion)


@cache
def load_probe():
    spec, policy = create_swing_spec(*ACROBOT)
    sources = dict(emit_c(spec, quantize_policy(spec.formats, policy)))
    sources["body.h"] = sources.pop("dfki_acrobot.c")
    return load_library(sources | {"probe.c": PROBE})


@given(st.lists(st.integers(0, 3), min_size=1, max_size=3), st.randoms())
def test_each_state_is_in_the_sector_with_the_nearest_centre(bits, random):
    grid = SectorGrid(tuple(bits))
    errors = np.array([[random.uniform(-20, 20) for _ in bits]])
    distances = np.abs(np.angle(np.exp(1j * (errors - grid.centres)))).sum(axis=1)
    assert len(np.unique(grid.centres, axis=0)) == 2 ** sum(bits)
    assert distances[grid.locate(errors)[0]] == pytest.approx(distances.min())


def test_sectors_go_to_the_angles_that_the_dynamics_depend_on():
    arm = 'states.arm={weight=1, wrap=true, start=["-180 deg", "180 deg"]}'
    furuta, _ = create_swing_spec("furuta", arm, "rig.encoders={arm=8192, pole=8192}")
    acrobot, _ = create_swing_spec(*ACROBOT)
    assert furuta.rig.grid.bits[0] == 0 and furuta.rig.grid.bits[1] >= 3
    assert len(acrobot.rig.grid) == 16 and min(acrobot.rig.grid.bits[:2]) > 0


def test_regulator_gets_no_more_sectors_than_one_angle_has():
    plant = load_example_plant(*ACROBOT)
    assert (
        len(create_controller_spec(plant, create_goal_record(design_lqr(plant)))[0].rig.grid) == 8
    )


@given(st.lists(st.integers(-32768, 32767), min_size=4, max_size=4))
def test_c_selects_the_sector_that_was_designed(counts):
    grid = create_swing_spec(*ACROBOT)[0].rig.grid
    x, terms = np.array(counts, np.int16), np.zeros(5, np.int16)
    index = load_probe().locate(*(ctypes.c_void_p(each.ctypes.data) for each in (x, terms)))
    assert index == grid.locate((x[None] + 0.5) * math.tau / 65536)[0]
    assert not ((x - np.rint(grid.centres[index] * 65536 / math.tau) - terms[:4]) % 65536).any()
