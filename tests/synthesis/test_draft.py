"""The shortcuts of training give the costs of the real loop, and growth repairs a student."""

from dataclasses import replace

import numpy as np
import pytest
from support import load_example_plant, load_stored_controller

from mbgen.execution.context import ExecutionContext
from mbgen.memory import create_goal_record
from mbgen.policy import Memory, TreePartition
from mbgen.simulation import create_nominal_scenarios
from mbgen.solve import design_lqr
from mbgen.synthesis import create_controller_spec, schedule
from mbgen.synthesis.draft import create_draft_environment
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.growth import Regime, StudentGrower
from mbgen.synthesis.rollout_stages import PackedScenarios
from mbgen.synthesis.students import StudentTrainer

CONTEXT = ExecutionContext(1)


def run_from(environment, policy, starts, settling_steps=np.inf, capture_cost=0.0):
    scenarios, ones = create_nominal_scenarios(environment.plant, starts), np.ones(len(starts))
    packed = PackedScenarios.from_scenarios(
        environment.spec, scenarios, settling_steps * ones, ones
    )
    return environment.run_policy(policy, packed.replace_capture_cost(capture_cost))


def test_capture_shortens_runs_and_keeps_their_cost():
    stored = load_stored_controller("pendulum")
    environment = TrainingEnvironment(stored.spec, stored.records, CONTEXT)
    starts = environment.task.draw_initial_states(np.random.default_rng(0), 200)
    full, settled, captured = (
        run_from(environment, stored.policy, starts, *arguments)
        for arguments in [(), (4,), (4, environment.capture_cost)]
    )
    assert captured.steps.mean() < 0.95 * settled.steps.mean()
    assert captured.costs.mean() == pytest.approx(full.costs.mean(), rel=0.002)


def test_draft_applies_the_command_filter_of_the_c():
    stored = load_stored_controller("pendulum")
    plant = load_example_plant("pendulum", "inputs.torque.max_rate=0.7")
    spec, _ = create_controller_spec(plant, stored.records)
    environment = TrainingEnvironment(spec, stored.records, CONTEXT)
    draft = create_draft_environment(environment, stored.records, CONTEXT)
    unfiltered = TrainingEnvironment(stored.spec, stored.records, CONTEXT)
    starts = plant.task.draw_initial_states(np.random.default_rng(0), 200)
    expected, *others = (
        run_from(each, stored.policy, starts).costs for each in (environment, draft, unfiltered)
    )
    draft_error, unfiltered_error = np.median(np.abs(others / expected - 1), axis=1)
    assert draft.spec.rig is None
    assert draft_error < 0.01 < 0.1 < unfiltered_error


def test_draft_of_a_rig_has_no_observer_and_about_its_cost():
    stored = load_stored_controller("stepper")
    environment = TrainingEnvironment(stored.spec, stored.records, CONTEXT)
    draft = create_draft_environment(environment, stored.records, CONTEXT)
    costs = [
        np.median(each.run_policy(stored.policy, each.draw_nominal_scenarios(2000)).costs)
        for each in (environment, draft)
    ]
    assert environment.tunes_goal_law and not draft.tunes_goal_law
    assert costs[1] == pytest.approx(costs[0], rel=0.1)


@pytest.mark.parametrize("changes", [(), ("inputs.torque.max_rate=3",)])
def test_draft_at_a_lower_rate_has_about_the_same_cost(changes):
    stored = load_stored_controller("pendulum")
    plant = load_example_plant("pendulum", "rate_hz=500", "inputs.torque.weight=1", *changes)
    memory = Memory.join([create_goal_record(design_lqr(plant)), stored.records[1:]])
    spec, policy = create_controller_spec(plant, memory)
    environment = TrainingEnvironment(spec, memory, CONTEXT)
    draft = create_draft_environment(environment, memory, CONTEXT)
    starts = plant.task.goal + np.random.default_rng(0).uniform(-0.1, 0.1, (100, 2))
    regulator = replace(policy, memory=memory[:1])
    expected, actual = (run_from(each, regulator, starts) for each in (environment, draft))
    assert not expected.failed.any() and (4 * actual.steps <= expected.steps).all()
    assert actual.costs.mean() == pytest.approx(expected.costs.mean(), rel=0.1)


def test_failing_student_grows_until_it_succeeds(monkeypatch):
    stored = load_stored_controller("pendulum")
    environment = TrainingEnvironment(stored.spec, stored.records, CONTEXT)
    tree = load_stored_controller("pendulum", 'method.lookup="tree"').policy

    # One leaf gives no torque, and only a larger tree may be tuned.
    gains, offsets = tree.memory.gains, tree.memory.offsets
    broken = [
        replace(
            tree, memory=replace(tree.memory, gains=gains * mask[..., None], offsets=offsets * mask)
        )
        for mask in 1 - np.eye(len(tree))[1:, :, None]
    ]
    student = next(each for each in broken if 0.01 < environment.measure_failure_rate(each) < 0.5)
    monkeypatch.setattr("mbgen.synthesis.growth.converge_policy", lambda _, policy, __: policy)
    monkeypatch.setattr(
        schedule, "RELIABLE_TUNING", replace(schedule.RELIABLE_TUNING, step_count=150)
    )
    monkeypatch.setattr("mbgen.synthesis.growth._MAX_RESTART_COUNT", 0)
    trainer = StudentTrainer(environment, stored.policy, [TreePartition])
    grower = StudentGrower(trainer, lambda policy: len(policy) <= 2 * len(tree))
    grown, regime = grower.grow_student(student, is_teacher_small=True)
    assert regime is Regime.UNRELIABLE and len(grown) == 2 * len(tree)
    assert environment.measure_failure_rate(grown) <= 0.001
