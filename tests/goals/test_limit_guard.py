"""The bounds that stop a driven joint before its limits, whatever the table commands."""

from dataclasses import replace
from functools import cache

import casadi as ca
import numpy as np
import pytest
from goal_plants import GANTRY_MODEL, compile_sources, create_design, create_goal_regulators
from hypothesis import given
from hypothesis import strategies as st
from models import load_test_plant

from mbgen.simulation import Outcome, create_nominal_scenarios, run_scenarios
from mbgen.toolchain import load_library

PROBLEM = """
name = "rig"
rate_hz = 100
horizon_s = 2.0
success = { within_s = 2.0, hold_s = 0.5 }
states.cart = { weight = 10.0, start = [-0.3, 0.5], limit = [-0.6, 1.0], tolerance = 0.02 }
states.q = { weight = 5.0, start = [-3, 3], wrap = true }
goals = { left = { cart = -0.2 }, right = { cart = 0.3 } }
"""
PROBE = """#include "body.h"
int guard(int position, int speed, int command)
{
    rig_loop loop = {.estimate = {(int16_t)position, 0, (int16_t)speed}};
    int16_t u[] = {0, (int16_t)command};
    mbgen_guard_limits(&loop, u);
    return u[1];
}
"""
FAST_STARTS = "states.cart_vel.start = [-2, 2]"
PUSH_INDEX = 1
INT16 = st.integers(-32768, 32767)


@cache
def load_plant(gear=1, problem=PROBLEM, max_force=60):
    actuator = f'gear="{gear}" ctrlrange="-{max_force} {max_force}"'
    return load_test_plant(GANTRY_MODEL.replace('ctrlrange="-30 30"', actuator), problem)


@cache
def compile_pushing_controller(gear, force, is_guarded=True):
    """Return a controller whose tables push the cart with `force` in every state."""
    plant = load_plant(gear)
    design = create_goal_regulators(plant if is_guarded else replace(plant, limit_guards=()))
    policies = [result.chosen.policy for result in design.results]
    record = policies[0].memory
    record = replace(record, gains=0 * record.gains, offsets=np.array([[0.0, force]]))
    policies = [replace(policy, memory=record, symmetry_index=None) for policy in policies]
    specs = [result.spec for result in design.results]
    return compile_sources(plant, create_design(design.spec, specs, policies).emit_c())


@pytest.mark.parametrize(("gear", "force"), [(1, 60), (1, -60), (-1, 60)])
def test_cart_stops_before_its_limit_under_full_force(gear, force):
    plant = load_plant(gear)
    starts = plant.task.draw_initial_states(np.random.default_rng(0), 10)
    scenarios = create_nominal_scenarios(plant, starts)
    scenarios.goals[::2] = 1
    guarded, unguarded = (
        run_scenarios(plant, compile_pushing_controller(gear, force, is_guarded), scenarios)
        for is_guarded in (True, False)
    )
    assert (guarded.outcomes == Outcome.MISSED_GOAL).all()
    assert (unguarded.outcomes != Outcome.MISSED_GOAL).all()


@cache
def load_probe():
    design = create_goal_regulators(load_plant(problem=PROBLEM + FAST_STARTS))
    sources = dict(design.emit_c())
    sources["body.h"] = sources.pop("rig.c")
    return design.spec, load_library(sources | {"probe.c": PROBE})


@given(st.sampled_from([0, 1]), st.floats(-0.1, 0.1), INT16, INT16)
def test_c_applies_the_bounds_of_training(side, distance, speed, command):
    """The cart would stop within `distance` of a limit, where that limit's bound is active."""
    spec, probe = load_probe()
    plant, (guard,) = spec.plant, spec.plant.limit_guards
    velocity = speed * spec.rig.state_scale[2]
    travel = velocity * (guard.lead_time + abs(velocity) / (2 * guard.deceleration))
    error = guard.limits[side] + distance - travel - plant.task.goal[0]
    position = int(np.clip(error / spec.rig.state_scale[0], -32768, 32767))
    unit = spec.formats.input_scale[PUSH_INDEX]
    state = plant.task.goal + spec.rig.state_scale * [position, 0, speed, 0]
    bounded = guard.apply(ca.SX([0, command * unit]), ca.SX(state))
    expected = np.clip(float(ca.evalf(bounded[PUSH_INDEX])), -60, 60)
    assert probe.guard(position, speed, command) * unit == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize(
    "changes",
    [
        ("right = { cart = 0.3 }", "right = { cart = 0.9 }"),
        ("rate_hz = 100", "rate_hz = 10"),
        ("goals = ", "# "),
        ("goals = ", "inputs.push.max_rate = 100\ngoals = "),
    ],
)
def test_no_guard_where_it_would_disturb_the_loop(changes):
    assert [guard.input_index for guard in load_plant().limit_guards] == [PUSH_INDEX]
    assert not load_plant(problem=PROBLEM.replace(*changes)).limit_guards
