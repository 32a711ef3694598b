"""The removal of a table's spurious equilibria."""

import numpy as np
from proof_loops import emit_policy
from tree_layouts import convert_tree

from mbgen.codegen import SilDevice
from mbgen.execution.context import ExecutionContext
from mbgen.policy import PackedTreePartition
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.equilibria import remove_equilibria


def compute_min_net_torque(spec, policy):
    """Return the least difference of the C's torque from gravity's, at rest away from the goal."""
    angles = np.linspace(0.1, np.pi - 0.1, 30000)
    device = SilDevice(spec.plant, emit_policy(spec, policy))
    torques = device.compute_inputs(np.c_[angles, 0 * angles])[0][:, 0]
    return np.abs(torques - 0.15 * 9.81 * 0.61 * np.sin(angles)).min()


def test_pendulum_loses_its_saturated_equilibrium_at_little_cost():
    spec, policy, _ = convert_tree("pendulum", PackedTreePartition)
    environment = TrainingEnvironment(spec, policy.memory, ExecutionContext(1))
    repaired = remove_equilibria(environment, policy)
    assert compute_min_net_torque(spec, policy) < 1e-4
    assert compute_min_net_torque(spec, repaired) > 2e-3
    scenarios = environment.draw_nominal_scenarios(10000)
    before, after = (environment.run_policy(version, scenarios) for version in (policy, repaired))
    assert after.failed.sum() <= before.failed.sum()
    assert after.costs.mean() < 1.005 * before.costs.mean()


def test_removal_may_double_the_leaves(monkeypatch):
    monkeypatch.setattr("mbgen.synthesis.equilibria._GROWTH_ATTEMPT", 0)
    spec, policy, _ = convert_tree("pendulum", PackedTreePartition)
    environment = TrainingEnvironment(spec, policy.memory, ExecutionContext(1))
    repaired = remove_equilibria(environment, policy, may_grow=True)
    assert len(repaired) == 2 * len(policy)
    assert compute_min_net_torque(spec, repaired) > 2e-3
