"""The acceptance criterion, and the reported causes of failures."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from slides import create_slide_problem

from mbgen import InputError, judge, load_plant
from mbgen.boards import Footprint
from mbgen.config import Budget
from mbgen.simulation import LinearController, StateFeedback, Status, SuccessStatistics
from mbgen.verification import AcceptanceCriteria, Verdict, decide_verdict
from mbgen.verification.acceptance import compute_min_run_count

CRITERIA = AcceptanceCriteria(success_rate=0.999, period=0.01, budget=Budget(flash_bytes=300))
ALL_SUCCESSFUL = Verdict(SuccessStatistics(3000, 3000, 1.0, {}))


def create_pd_controller(stiffness, damping, max_force=4):
    gain = np.array([[-stiffness], [-damping]])
    return StateFeedback(lambda states: np.clip(states @ gain, -max_force, max_force))


def judge_slide(controller, **keys):
    return judge(load_plant(create_slide_problem(**keys)), controller, 60)[0]


@given(st.floats(0.5, 0.99999))
def test_min_run_count_is_tight(rate):
    count = compute_min_run_count(rate)
    assert SuccessStatistics(count, count, 1.0, {}).lower_bound >= rate - 1e-12
    assert SuccessStatistics(count - 1, count - 1, 1.0, {}).lower_bound < rate + 1e-12


def test_too_few_runs_are_inconclusive():
    verdict = decide_verdict(CRITERIA, Verdict(SuccessStatistics(1, 1, 1.0, {})))
    assert (verdict.passed, verdict.label) == (False, "too few runs to say")
    assert "at least 2,995" in verdict.faults[0]
    assert decide_verdict(CRITERIA, Verdict(SuccessStatistics(1, 0, None, {}))).label == "failed"
    assert decide_verdict(CRITERIA, ALL_SUCCESSFUL).label == "passed"


def test_budget_and_step_time_are_part_of_the_verdict():
    footprint = Footprint(301, 50, "core", "compiler")
    assert "flash_bytes = 301" in decide_verdict(CRITERIA, ALL_SUCCESSFUL, footprint).faults[0]
    footprint = replace(footprint, flash_bytes=300)
    assert decide_verdict(CRITERIA, ALL_SUCCESSFUL, footprint, 0.009).passed
    assert "A step took" in decide_verdict(CRITERIA, ALL_SUCCESSFUL, footprint, 0.01).faults[0]


def test_excessive_run_count_is_rejected():
    with pytest.raises(InputError, match="1,000,000,000 runs"):
        judge(load_plant(create_slide_problem()), create_pd_controller(8, 4), 10**9)


class LateDriftController:
    """Regulates for 10 s, and then adds a constant force."""

    def start_batch(self, first):
        regulate, steps = create_pd_controller(8, 4).start_batch(first), iter(range(10**6))
        return lambda measurement: (
            regulate(measurement)[0] + (next(steps) > 200),
            np.zeros(len(first.states)),
        )


def test_failure_after_the_hold_fails_the_verdict():
    verdict = judge_slide(LateDriftController(), success={"rate": 0.9})
    assert verdict.score.rate == 1
    assert verdict.label == "failed"
    assert "does not hold for good" in verdict.faults[0]
    assert verdict.extended_runs.hold_s == pytest.approx(10)


def test_slow_unstable_mode_fails_the_verdict():
    keys = {"states": {"x": {"start": [-0.01, 0.01], "tolerance": 0.1}}, "success": {"rate": 0.9}}
    plant, linearization = load_plant(create_slide_problem(**keys)), LinearController(((0.01, -4),))
    verdict, _ = judge(plant, create_pd_controller(-0.01, 4), 60, linearization=linearization)
    assert verdict.score.rate == 1 and not verdict.extended_runs.late_failure_count
    assert "not stable at the goal" in verdict.faults[0]
    assert verdict.stability.decay_rate == pytest.approx(-0.01 / 4.5, rel=0.05)


def test_steady_state_metrics_match_known_offset_and_square_wave():
    class SquareWaveController:
        def start_batch(self, first):
            signs = iter(np.resize([1, -1], 10**4))
            status = np.full(len(first.states), Status.OK)
            return lambda measurement: (
                0.08 - measurement.states[:, :1] * 8 + 0.1 * next(signs),
                status,
            )

    verdict = judge_slide(SquareWaveController(), damping=5, success={"rate": 0.9})
    position, force = verdict.extended_runs.states["x"], verdict.extended_runs.inputs["force"]
    assert (position.unit, force.unit, force.range) == ("m", "N", 8)
    assert position.steady_error == pytest.approx(0.01, rel=0.01)
    assert position.ripple < 1e-4
    assert force.change == pytest.approx(0.2, rel=0.01)


@pytest.mark.parametrize(
    ("gains", "keys", "message"),
    [
        ((2, 2), {"friction": 0.5}, "x was typically .* m .* at rest there. Lower rig.friction"),
        ((1, 3.5), {}, "at 8 s, x .* still converging. Raise success.within_s"),
        ((8, 1), {"rig": {"delay_ms": 200}, "force": 400}, "oscillating|diverging"),
        ((80, 9), {"stiffness": -20}, "x diverged until MuJoCo .* broke down"),
        (
            (80, 9),
            {"stiffness": -20, "damping": 20},
            "force was at its limit .* Widen inputs.force.limit",
        ),
        (
            (8, 4),
            {"states": {"x": {"start": [-0.5, 0.5]}, "x_vel": {"limit": [-0.2, 9]}}},
            r"In \d+ of 60 runs, from .* x_vel crossed its limit of -0.2 m/s.*states.x_vel.limit",
        ),
    ],
)
def test_failure_names_its_cause_and_the_key_to_change(gains, keys, message):
    controller = create_pd_controller(*gains, keys.get("force", 4))
    verdict = judge_slide(controller, **keys | {"success": {"within_s": 8}})
    assert verdict.label == "failed"
    assert re.search(message, verdict.faults[1]), verdict.faults
