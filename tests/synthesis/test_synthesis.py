"""Rollouts match the emitted C, training lowers the loss, and selection follows its rule."""

from dataclasses import replace

import numpy as np
import pytest
from slides import create_slide_problem
from support import load_example_plant, load_stored_controller

from mbgen.boards import Footprint
from mbgen.codegen import CompiledController, SilDevice
from mbgen.config import Budget
from mbgen.execution.context import ExecutionContext
from mbgen.fixed_point import quantize_policy
from mbgen.memory import create_goal_record
from mbgen.policy import Memory, TreePartition
from mbgen.simulation import draw_scenarios, run_scenarios
from mbgen.solve import design_lqr
from mbgen.synthesis import EvaluatedCandidate, create_controller_spec
from mbgen.synthesis.candidates import select_candidate
from mbgen.synthesis.distill import distill_policy
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.goal_margin import GoalMargin
from mbgen.synthesis.prune import prune_records
from mbgen.synthesis.rollout_stages import PackedScenarios
from mbgen.synthesis.tune import TuningOptions, tune_policy
from mbgen.task import load_plant

TREE = 'method.lookup="tree"'


def create_environment_and_policy(name, *changes, jobs=2):
    stored = load_stored_controller(name, *changes)
    return TrainingEnvironment(stored.spec, stored.records, ExecutionContext(jobs)), stored.policy


@pytest.mark.parametrize("case", [("pendulum",), ("pendulum", TREE), ("stepper",)])
def test_rollout_engine_matches_emitted_c_on_mujoco(case):
    environment, policy = create_environment_and_policy(*case)
    scenarios = draw_scenarios(environment.plant, np.random.default_rng(0), 40)
    sil_device = SilDevice(environment.plant, load_stored_controller(*case).sources)
    reference = run_scenarios(
        environment.plant, CompiledController(sil_device, sil_device), scenarios
    )
    for settling_steps in (np.inf, 20):
        packed = PackedScenarios.from_scenarios(
            environment.spec, scenarios, np.full(40, settling_steps), np.ones(40)
        )
        rollouts = environment.run_policy(policy, packed)
        assert not rollouts.failed.any()
        assert np.median(np.abs(rollouts.costs / reference.costs - 1)) < 0.01


def test_prune_drops_harmful_records_and_keeps_goal_record():
    environment, policy = create_environment_and_policy("pendulum")
    original = policy.memory
    inverted = replace(
        original[1:4], errors=original.errors[1:4] * 0.9, offsets=-original.offsets[1:4]
    )
    degraded = replace(
        policy, memory=Memory.join([original, replace(inverted, gains=-inverted.gains)])
    )
    pruned = prune_records(environment, degraded, len(original))
    scenarios = environment.draw_nominal_scenarios(500)
    assert environment.compute_mean_loss(degraded, scenarios) > 1.2 * environment.compute_mean_loss(
        policy, scenarios
    )
    assert environment.compute_mean_loss(pruned, scenarios) < 1.02 * environment.compute_mean_loss(
        policy, scenarios
    )
    assert np.array_equal(pruned.memory.gains[0], original.gains[0])


@pytest.mark.parametrize("changes", [(), (TREE,)])
def test_tune_policy_is_independent_of_job_count(changes):
    results = []
    for jobs in (1, 3):
        environment, policy = create_environment_and_policy("pendulum", *changes, jobs=jobs)
        attenuation, original = np.r_[1, np.full(len(policy) - 1, 0.1)][:, None], policy.memory
        records = replace(
            original,
            offsets=attenuation * original.offsets,
            gains=attenuation[..., None] * original.gains,
        )
        degraded = replace(policy, memory=records)
        scenarios = environment.draw_nominal_scenarios(500)
        tuned = tune_policy(environment, degraded, TuningOptions(160, (0.2, 0.05), 0.1))
        assert (
            environment.compute_mean_loss(tuned, scenarios)
            < 1.05 * environment.compute_mean_loss(policy, scenarios)
            < environment.compute_mean_loss(degraded, scenarios)
        )
        assert np.array_equal(tuned.memory.gains[0], original.gains[0])
        results.append(quantize_policy(environment.spec.formats, tuned).pack_words())
    assert np.array_equal(*results)


def test_distilled_tree_matches_teacher_loss():
    environment, teacher = create_environment_and_policy("pendulum")
    students = distill_policy(environment, teacher, TreePartition, 16)
    tree = environment.select_best_policy(students, run_count=100)
    scenarios = environment.draw_nominal_scenarios(500)
    assert len(tree) == 16
    assert (tree.partition.splits[:, -1] <= 0).all()
    assert environment.compute_mean_loss(tree, scenarios) < 1.03 * environment.compute_mean_loss(
        teacher, scenarios
    )


def create_candidate(flash, cost, failure_rate=0.0):
    footprint = Footprint(flash, flash // 2, "core", "compiler")
    return EvaluatedCandidate(None, None, None, footprint, failure_rate, failure_rate, cost)


@pytest.mark.parametrize(
    ("budget", "flash"),
    [
        ({}, 600),
        ({"flash_bytes": 599}, 400),
        ({"instructions": 150}, 300),
        ({"flash_bytes": 9}, 300),
    ],
)
def test_smallest_table_within_one_percent_is_selected(budget, flash):
    candidates = [
        create_candidate(900, 100),
        create_candidate(600, 100.9),
        create_candidate(500, 99, 0.0009),
        create_candidate(400, 101.5),
    ]
    candidates += [create_candidate(300, 120), create_candidate(200, 10, 0.5)]
    assert (
        candidates[select_candidate(candidates, Budget(**budget), 0.999)].footprint.flash_bytes
        == flash
    )


def test_fast_table_is_preferred_to_slightly_smaller_one():
    fast = replace(create_candidate(620, 100), footprint=Footprint(620, 140, "core", "compiler"))
    assert select_candidate([create_candidate(600, 100), fast], Budget(), 0.999) == 1
    assert select_candidate([create_candidate(600, 100), fast], Budget(flash_bytes=610), 0.999) == 0


def test_input_range_covers_regulator_only_policy():
    plant = load_example_plant(
        "pendulum", "states.angle.start=[3.0, 3.3]", "states.angle_vel.start=[0, 0]"
    )
    formats = create_controller_spec(plant, create_goal_record(design_lqr(plant)))[0].formats
    limits = formats.input_limits * formats.input_scale
    assert limits == pytest.approx(plant.task.input_limits, rel=1e-3)


def test_table_that_costs_more_than_a_passing_regulator_is_not_selected():
    regulator = replace(create_candidate(120, 100), stressed_failure_rate=0.02)
    candidates = [regulator, create_candidate(400, 103)]
    assert select_candidate(candidates, Budget(), 0.999) == 1
    assert select_candidate(candidates, Budget(), 0.999, baseline=regulator) == 0


def test_tuning_keeps_the_stability_margin_at_the_goal(monkeypatch):
    """The loss counts only failures, so against friction it rewards a stiff law."""
    problem = create_slide_problem(friction=0.5, rig={"delay_ms": 50}, success={"within_s": 3})
    plant = load_plant(problem)
    records = create_goal_record(design_lqr(plant))
    spec, policy = create_controller_spec(plant, records)
    environment = TrainingEnvironment(spec, records, ExecutionContext(1))
    monkeypatch.setattr(environment, "compute_loss", lambda rollouts: 100.0 * rollouts.failed)
    tuned = tune_policy(environment, policy, TuningOptions(120, (1.0, 0.5), 0.0))

    margin, gain = GoalMargin(spec), tuned.memory.gains[0]
    assert abs(gain[0, 0]) > 1.1 * abs(records.gains[0, 0, 0])
    assert margin.compute_disk_margin(gain) >= min(
        margin.compute_disk_margin(records.gains[0]), 0.8
    )
