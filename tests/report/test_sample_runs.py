from types import SimpleNamespace

import numpy as np
import pytest
from build_results import create_lqr_result, create_short_qube_result, create_tuned_result
from hypothesis import given
from hypothesis import strategies as st
from support import load_example_plant

from mbgen.analysis import SampleRun, compute_tolerance_ratios
from mbgen.analysis.sample_runs import select_sample_runs
from mbgen.analysis.starts import compute_success_histograms, select_explanatory_states
from mbgen.report.outcomes import describe_outcome
from mbgen.simulation import Outcome, Status
from mbgen.verification import judge


def test_sample_runs_are_median_and_costliest():
    runs = create_short_qube_result().validation_runs.runs
    sample_runs = create_short_qube_result().analysis.sample_runs
    costs = np.sort(runs.costs[runs.succeeded])
    expected = [costs[len(costs) // 2], costs[-1], costs[-2]]
    assert [sample_run.cost for sample_run in sample_runs[:3]] == pytest.approx(expected, rel=1e-9)


def test_outcome_names_crossed_limit():
    build_result = create_lqr_result("cartpole", "states.cart.limit=[-1, 1]")
    limit_failures = [
        sample_run
        for sample_run in build_result.analysis.sample_runs
        if sample_run.outcome == Outcome.CROSSED_LIMIT
    ]
    assert limit_failures
    for run in limit_failures:
        sign, seconds = np.sign(run.states[-1, 0]), np.argmax(abs(run.states[:, 0]) > 1) / 50
        description = describe_outcome(build_result.spec.plant, run)
        assert description.startswith(
            f"The limit of cart, {sign:g} m, was crossed at {seconds:g} s."
        )


@pytest.mark.parametrize(
    ("status", "description"),
    [
        (Status.FAULT_LIMIT, "The limit of arm, 1.57 rad, stopped the controller at 0 s."),
        (Status.FAULT_JUMP, "The controller stopped at 0 s, with MBGEN_FAULT_JUMP."),
    ],
)
def test_outcome_names_fault_status(status, description):
    plant = load_example_plant("qube", "states.arm.start=[1, 1]")
    faulty_controller = SimpleNamespace(
        start_batch=lambda initial_measurement: (
            lambda measurement: (np.zeros((1, 1)), np.array([status]))
        )
    )
    (run,) = select_sample_runs(plant, faulty_controller, judge(plant, faulty_controller, 1)[1])
    assert describe_outcome(plant, run) == description


@pytest.mark.parametrize(
    ("outcome", "angles", "description"),
    [
        (Outcome.SUCCESS, [0, 3.1, 0, 3.1, -3.1], "Reached the goal at 0.12 s."),
        (Outcome.MISSED_GOAL, [0, 1], "Never reached the goal: at 0.04 s, angle was 2.14 rad off."),
        (Outcome.MISSED_GOAL, [0, 3.1, 1], "Was at the goal at 0.04 s, but left it: at 0.08 s"),
        (Outcome.SIMULATION_BROKE, [0, 1], "broke down after 0.04 s."),
    ],
)
def test_describe_outcome_covers_each_outcome(outcome, angles, description):
    states = np.c_[angles, np.zeros(len(angles))]
    run = SampleRun("failed", 0, outcome, 0.0, states, np.zeros((len(angles) - 1, 1)))
    assert description in describe_outcome(load_example_plant("pendulum"), run)


@given(st.sampled_from(["cartpole", "qube"]), st.integers(0, 2**32))
def test_tolerance_ratio_exceeds_one_only_off_goal(name, seed):
    plant = load_example_plant(name)
    errors = np.random.default_rng(seed).normal(0, 0.12, (50, 4))
    ratios = compute_tolerance_ratios(plant, plant.task.goal + errors)
    assert ((ratios.max(axis=1) <= 1) == plant.task.is_at_goal(errors)).all()


def test_success_histograms_show_lqr_failures():
    build_result = create_lqr_result("cartpole", runs=200)
    task, validation_runs = build_result.spec.plant.task, build_result.validation_runs
    pole_histogram = compute_success_histograms(task, validation_runs)[1]
    successful_angles = validation_runs.scenarios.initial_states[validation_runs.runs.succeeded, 1]
    assert (
        pole_histogram.successes == np.histogram(successful_angles, 10, (-np.pi, np.pi))[0].tolist()
    )
    assert sum(pole_histogram.runs) == 200
    assert 1 in select_explanatory_states(task, validation_runs)


@pytest.mark.parametrize(
    "create_result",
    [lambda: create_tuned_result("pendulum"), create_short_qube_result],
    ids=["ideal", "deadband"],
)
def test_quantization_error_is_small_and_records_cover_their_centres(create_result):
    comparison = create_result().analysis.quantization
    assert (
        0
        < np.quantile(comparison.differences, 0.9)
        < 0.005 * np.ptp(comparison.policy.task.input_limits)
    )
    assert comparison.integer.compute_success_statistics().mean_cost == pytest.approx(
        comparison.floating.compute_success_statistics().mean_cost, 0.01
    )
    centres = comparison.policy.memory.errors
    for sign in (1, -1):
        assert comparison.policy.select_records(sign * centres).tolist() == list(
            range(len(centres))
        )
