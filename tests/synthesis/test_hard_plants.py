"""The parts of synthesis that matter on a plant with a small region of attraction."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load_example_plant, load_stored_controller

from mbgen.codegen import SilDevice, emit_c
from mbgen.execution.context import ExecutionContext
from mbgen.fixed_point import quantize_policy
from mbgen.memory import create_goal_record, sample_regulator_motion
from mbgen.memory.extraction import extract_records
from mbgen.policy import Memory, PackedTreePartition, StateSamples, TreePartition
from mbgen.policy.tree_fitting import descend_tree
from mbgen.simulation import LinearLoop
from mbgen.solve import Solver, design_lqr, solve_multistart
from mbgen.synthesis import choose_goal_law, create_controller_spec
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.prune import follow_trajectory
from mbgen.synthesis.tune import TuningOptions, tune_policy


@cache
def create_acrobot():
    plant = load_example_plant("dfki_acrobot")
    record = create_goal_record(design_lqr(plant))
    swing = replace(record, errors=np.array([[3.0, 3, 20, 40]]), offsets=np.array([[6.0]]))
    return plant, Memory.join([record, swing])


def test_goal_law_is_stable_where_the_lqr_is_not():
    plant, memory = create_acrobot()
    gain = choose_goal_law(plant, memory, ExecutionContext(1)).gains[0]
    radii = []
    for masses in product((0.9, 1.1), repeat=2):
        parameters = np.ones(plant.layout.parameter_count)
        parameters[plant.layout.masses] = masses
        loop = LinearLoop(plant, None, parameters)
        radii.append([loop.compute_spectral_radius(each) for each in (memory.gains[0], gain)])
    lqr_radius, robust_radius = np.max(radii, axis=0)
    assert robust_radius < 0.995 < 1.1 < lqr_radius


def test_goal_law_keeps_its_margin_on_the_model(monkeypatch):
    """The laws that tolerate a 10% mass error have a disk margin of about 0.6 on the model."""
    monkeypatch.setattr("mbgen.synthesis.goal_law._MIN_NOMINAL_MARGIN", 0.7)
    plant, memory = create_acrobot()
    gain = choose_goal_law(plant, memory, ExecutionContext(1)).gains[0]
    assert LinearLoop(plant, None).compute_disk_margin(gain) >= 0.7


def test_tumbling_runs_do_not_set_the_ranges():
    assert np.abs(sample_regulator_motion(*create_acrobot()).errors).max(initial=0) < 40


@pytest.mark.parametrize("kind", [TreePartition, PackedTreePartition])
def test_high_gains_give_no_step_at_the_mirror_plane(kind):
    plant, memory = create_acrobot()
    spec, policy = create_controller_spec(plant, memory)
    partition = kind(policy.partition.scales, np.array([[1.0, 0, 0, 0, -1]]))
    table = quantize_policy(spec.formats, replace(policy, partition=partition))
    device = SilDevice(plant, emit_c(spec, table))
    states = np.random.default_rng(0).integers(1, 10, (50, 4)) * [1, -1, 1, -1]
    assert np.abs(table.laws[0, 0, :-1].sum()) > 100 << spec.formats.shift
    assert np.abs(device.control(states)[0] + device.control(-states)[0]).max() <= 1


@given(st.integers(0, 2**32 - 1), st.sampled_from([2, 4, 16]))
def test_subdivision_keeps_each_state_under_its_leaf(seed, leaf_count):
    rng = np.random.default_rng(seed)
    splits, errors = rng.normal(size=(leaf_count - 1, 4)), rng.normal(size=(400, 3))
    splits[:, -1] = -np.abs(splits[:, -1])
    leaves = descend_tree(splits, errors)
    samples = StateSamples(errors, errors, leaves, np.ones(3, bool), None)
    larger = TreePartition(rng.uniform(0.1, 10, 3), splits).subdivide(samples)
    children = descend_tree(larger.splits, errors)
    assert (children // 2 == leaves).all()
    assert len(np.unique(children)) > len(np.unique(leaves))
    assert descend_tree(larger.splits, np.zeros(3)) == 0


@pytest.fixture(scope="module")
def pendulum():
    stored = load_stored_controller("pendulum")
    return TrainingEnvironment(
        stored.spec, stored.policy.memory, ExecutionContext(1)
    ), stored.policy


def test_tuning_reverts_a_round_that_overshoots(pendulum):
    environment, policy = pendulum
    options = TuningOptions(4, (0.5, 0.5), pair_count=4, learning_rate=50)
    tuned = tune_policy(environment, policy, options)
    tuned_loss, loss = environment.compare_policies([tuned, policy], 1000)
    assert tuned_loss < 1.05 * loss


def test_failure_after_settling_stands_for_the_runs_that_stopped_there(pendulum):
    environment, policy = pendulum
    rollouts = environment.run_policy(policy, environment.draw_nominal_scenarios(8))
    late = replace(rollouts, failed=np.ones(8, bool))
    unsettled = replace(late, max_settled_steps=np.zeros(8))
    penalties = [
        environment.compute_loss(each) - environment.compute_loss(rollouts)
        for each in (late, unsettled)
    ]
    assert penalties[0] == pytest.approx(20 * penalties[1])


def test_one_trajectory_is_followed_from_its_start():
    changes = ("states.angle.start=[0.4, 0.5]", "states.angle_vel.start=[0, 0.1]")
    plant = load_example_plant("pendulum", *changes)
    solver, starts = Solver(plant), np.array([[0.5, 1.0], [0.45 - np.pi, 0.05], [-0.2, 0.5]])
    trajectories = extract_records(solver, solve_multistart(solver, starts))
    memory = Memory.join([create_goal_record(solver.lqr), trajectories])
    spec, full_policy = create_controller_spec(plant, memory)
    environment = TrainingEnvironment(spec, memory, ExecutionContext(1))
    policy = follow_trajectory(environment, full_policy, 16)
    assert len(policy) == 16
    assert np.abs(policy.memory.errors[1]) == pytest.approx(np.abs(starts[1]))
    assert not environment.run_policy(policy, environment.draw_nominal_scenarios(100)).failed.any()
