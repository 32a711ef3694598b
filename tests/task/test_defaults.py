"""Default starts, tolerances and timing scale with the plant; `check` rejects infeasible tasks."""

import casadi as ca
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from slides import create_slide_problem
from support import ROOT, run_mbgen

from mbgen import InputError, Problem, check, load_plant, load_problem
from mbgen.resources import EXAMPLES

CASES = ROOT / "tests" / "cases"


def create_heater_problem(time_constant, **keys):
    return Problem(
        equations=lambda x, u: [(20 + 100 * u[0] - x[0]) / time_constant],
        states={"temperature": {"goal": 60}},
        inputs={"duty": {"limit": [0, 1]}},
        **keys,
    )


def test_position_keeps_default_start_when_velocity_has_one():
    states = {"angle": {"goal": "180 deg", "wrap": True}, "angle_vel": {"start": [-0.5, 0.5]}}
    result = check(Problem(model=EXAMPLES / "pendulum.xml", states=states))
    assert result.starts == {"angle": (-np.pi, np.pi), "angle_vel": (-0.5, 0.5)}


def test_velocities_stay_at_rest_when_a_position_has_a_start():
    result = check(Problem(model=CASES / "easy_crane.xml", states={"x": {"start": [-0.3, 0.3]}}))
    assert result.starts["swing"][0] < -0.05
    assert result.starts["x_vel"] == result.starts["swing_vel"] == (0, 0)


@settings(max_examples=8)
@given(st.floats(-4, 1))
def test_default_tolerance_scales_with_the_move(exponent):
    distance = 10**exponent
    result = check(create_slide_problem(distance=distance, force=8 * distance))
    assert result.tolerances["x"] == pytest.approx(0.05 * distance, rel=0.06)


def test_default_tolerance_is_bounded_by_travel():
    assert 0.005 < check(CASES / "offset_crane.toml").tolerances["x"] <= 0.02
    stage = load_plant(load_problem(CASES / "stage.toml"))
    assert stage.task.tolerances[0] <= 0.0004


def test_given_tolerances_replace_the_defaults():
    states = {"x": {"start": [-1, 1]}, "x_vel": {"tolerance": 0.7}}
    task = load_plant(create_slide_problem(states=states, success={"tolerance": 0.3})).task
    assert task.tolerances.tolist() == [0.3, 0.7]
    assert task.norm_tolerance_mask.tolist() == [True, False]


def test_default_tolerance_is_above_the_sensor_noise():
    assert check(CASES / "noisy_wheel.toml").tolerances["wheel_vel"] > 2 * np.pi


@pytest.mark.parametrize("time_constant", [0.005, 1, 60])
def test_deadline_allows_for_the_time_constant(time_constant):
    result = check(create_heater_problem(time_constant))
    low, high = result.starts["temperature"]
    assert 20 < low < 55 and 65 < high < 120

    # With the heater off, the temperature falls to the goal in this time.
    assert result.within_s > time_constant * np.log((high - 20) / 40)
    assert result.within_s * result.rate_hz <= 1600


def test_default_starts_of_an_unstable_plant_are_recoverable():
    def compute_derivatives(angle, speed, torque):
        return {"angle": speed, "speed": 16 * ca.sin(angle) + torque}

    result = check(Problem(equations=compute_derivatives, inputs={"torque": {"limit": [-3, 3]}}))
    unstable_mode = result.starts["angle"][1] + result.starts["speed"][1] / 4
    assert 0.03 < unstable_mode < 3 / 16


def test_state_without_a_goal_follows_the_equilibrium():
    def compute_derivatives(upper, lower, pump):
        return {"upper": pump - ca.sqrt(upper), "lower": ca.sqrt(upper) - 2 * ca.sqrt(lower)}

    keys = {"states": {"lower": {"goal": 0.1}}, "inputs": {"pump": {"limit": [0, 2]}}}
    assert check(Problem(equations=compute_derivatives, **keys)).goal["upper"] == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"friction": 5}, "Joint x cannot move: its dry friction is 5 N.* at most 4 N"),
        ({"rig": {"friction": {"x": 3}, "deadband": {"force": 2}}}, "Lower rig.friction.x"),
        ({"rig": {"deadband": {"force": 4}}}, "rig.deadband.force = 4 leaves nothing"),
        ({"success": {"tolerance": 0.6}}, "already within tolerance.*states.x.start"),
        (
            {"success": {"tolerance": 0.01}, "rig": {"noise": {"x_vel": 0.02}}},
            "tolerance of x_vel, 0.01 m/s, is below the noise.*success.tolerance",
        ),
        (
            {"states": {"x": {"tolerance": 0.001}}, "rig": {"encoders": {"x": 100}}},
            "below half a count.*states.x.tolerance",
        ),
        ({"stiffness": 1, "overrides": {"gain": {"force": 0}}}, r"No input \(force\) has any"),
        ({"success": {"rate": 1 - 1e-9}}, "runs to show, and the limit is"),
    ],
)
def test_check_rejects_infeasible_or_trivial_task(keys, message):
    with pytest.raises(InputError, match=message):
        check(create_slide_problem(**keys))


def test_check_accepts_friction_below_the_motor_force():
    assert check(create_slide_problem(friction=3.5)).name == "slide"


def test_build_rejects_stage_blocked_by_friction(tmp_path):
    result = run_mbgen("build", CASES / "stage.toml", cwd=tmp_path)
    assert result.returncode == 2
    assert "Joint x cannot move" in result.stderr
    assert not list(tmp_path.iterdir())


def test_check_prints_starts_and_tolerances():
    output = run_mbgen("check", CASES / "easy_crane.toml").stdout
    assert "x -0.4 to 0.4 m" in output
    assert "x 0.02 m" in output
