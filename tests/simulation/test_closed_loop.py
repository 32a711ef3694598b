"""The success criterion and the rig's effects, on a point mass with a closed-form solution."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from scipy.stats import binomtest

from mbgen.config import Problem
from mbgen.execution.context import ExecutionContext
from mbgen.simulation import (
    Outcome,
    StateFeedback,
    Status,
    SuccessStatistics,
    create_nominal_scenarios,
    draw_scenarios,
    run_scenarios,
)
from mbgen.task import load_plant

MASS_XML = """<mujoco><option timestep="0.01" integrator="RK4"/>
<worldbody><body><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body>
</worldbody><actuator><motor name="f" joint="x"/></actuator></mujoco>"""
ZERO_INPUT = StateFeedback(lambda states: np.zeros((len(states), 1)))


def create_mass_plant(x=None, f=None, **extra_keys):
    keys = {
        "model": mujoco.MjModel.from_xml_string(MASS_XML),
        "rate_hz": 10,
        "horizon_s": 1,
        "states": {"x": {"weight": 2, "start": [-1, 1], **(x or {})}, "x_vel": {"weight": 0}},
        "inputs": {"f": {"weight": 4, **(f or {})}},
        "success": {"within_s": 1, "hold_s": 1, "tolerance": 0.2},
    }
    return load_plant(Problem.model_validate(keys | extra_keys))


def simulate_outcomes(plant, initial_states, controller=ZERO_INPUT):
    return run_scenarios(
        plant, controller, create_nominal_scenarios(plant, np.array(initial_states))
    ).outcomes.tolist()


def test_success_requires_goal_from_deadline_to_end():
    plant = create_mass_plant(
        x={"tolerance": 0.1}, success={"within_s": 1, "hold_s": 1, "tolerance": 9}
    )
    arrives_late, leaves_early, on_time = [-0.201, 0.1], [-0.099, 0.1], [-0.199, 0.1]
    actual = simulate_outcomes(plant, [arrives_late, leaves_early, on_time])
    assert actual == [Outcome.MISSED_GOAL, Outcome.MISSED_GOAL, Outcome.SUCCESS]


def test_norm_tolerance_is_euclidean():
    assert simulate_outcomes(create_mass_plant(), [[0.199, 0], [0.19, -0.17], [0.33, -0.16]]) == [
        0,
        Outcome.MISSED_GOAL,
        1,
    ]


def test_limit_violation_between_samples_fails():
    brake = StateFeedback(lambda states: np.full((len(states), 1), -20.0))
    plant = create_mass_plant(x={"limit": [-1e3, 1]})
    actual = simulate_outcomes(
        plant, [[0.98, 1], [0.97, 1]], brake
    )  # both return to their start at 0.1 s
    assert actual == [Outcome.CROSSED_LIMIT, Outcome.MISSED_GOAL]


def test_divergence_fails_run_even_if_reset_pose_is_goal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    divergent = StateFeedback(lambda states: np.where(states[:, :1] > 0.05, 1e12, 0.0))
    assert simulate_outcomes(create_mass_plant(), [[0, 0], [0.1, 0], [0, 0]], divergent) == [
        0,
        Outcome.SIMULATION_BROKE,
        0,
    ]
    assert not list(tmp_path.iterdir())


def test_controller_fault_fails_run():
    class FaultyController:
        def start_batch(self, first):
            return lambda _: (np.zeros((2, 1)), np.array([Status.UNCOVERED, Status.FAULT_JUMP]))

    plant = create_mass_plant()
    results = run_scenarios(
        plant,
        FaultyController(),
        create_nominal_scenarios(plant, np.zeros((2, 2))),
        ExecutionContext(1),
    )
    assert results.outcomes.tolist() == [Outcome.SUCCESS, Outcome.CONTROLLER_FAULT]
    assert results.uncovered.tolist() == [True, False]


def test_cost_sums_all_control_steps():
    plant, t = create_mass_plant(), np.arange(20) / 10
    constant_input = StateFeedback(lambda states: np.full((len(states), 1), 0.01))
    results = run_scenarios(
        plant, constant_input, create_nominal_scenarios(plant, np.array([[0.1, 0]]))
    )
    assert results.costs[0] == pytest.approx(
        np.sum(2 * (0.1 + 0.005 * t**2) ** 2 + 4 * 0.01**2) / 2
    )


@pytest.mark.parametrize("delay_ms", [0, 35, 100, 250])
def test_delay_and_deadband(delay_ms):
    plant = create_mass_plant(rig={"delay_ms": delay_ms, "deadband": {"f": 0.25}})
    constant_input = StateFeedback(lambda states: np.full((len(states), 1), -1.0))
    results = run_scenarios(
        plant, constant_input, draw_scenarios(plant, np.random.default_rng(0), 1), trace_count=1
    )
    assert results.states[0, 5, 1] == pytest.approx(-0.75 * (0.5 - delay_ms / 1000))


def test_stepper_saturates_at_max_speed():
    plant = create_mass_plant(f={"kind": "acceleration", "max_speed": 0.25})
    constant_input = StateFeedback(lambda states: np.ones((len(states), 1)))
    results = run_scenarios(
        plant, constant_input, create_nominal_scenarios(plant, np.zeros((1, 2))), trace_count=1
    )
    assert results.states[0, :6, 1] == pytest.approx([0, 0.1, 0.2, 0.25, 0.25, 0.25], abs=1e-4)


def test_noise_and_spread_are_independent_of_batch_size_and_job_count():
    plant = create_mass_plant(rig={"noise": {"x": 0.01}, "spread": {"mass": 0.2}})
    scenarios = replace(
        draw_scenarios(plant, np.random.default_rng(0), 40), initial_states=np.zeros((40, 2))
    )
    spring = StateFeedback(lambda states: -states[:, :1])
    serial = run_scenarios(plant, spring, scenarios, ExecutionContext(1), trace_count=40)
    parallel = run_scenarios(
        plant, spring, scenarios, ExecutionContext(3), trace_count=40, batch_size=7
    )
    assert np.array_equal(serial.states, parallel.states)
    assert np.std(serial.inputs + serial.states[:, :-1, :1]) == pytest.approx(0.01, rel=0.1)
    masses = 0.1 * serial.inputs[:, 0, 0] / serial.states[:, 1, 1]
    assert masses == pytest.approx(scenarios.parameters[:, 0])


@pytest.mark.parametrize(("successes", "runs"), [(3000, 3000), (2997, 3000), (1, 10), (0, 5)])
def test_lower_bound_matches_clopper_pearson(successes, runs):
    expected = binomtest(successes, runs, alternative="greater").proportion_ci(0.95).low
    assert SuccessStatistics(runs, successes, None, {}).lower_bound == pytest.approx(expected)
