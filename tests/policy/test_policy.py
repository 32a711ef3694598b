from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import load_example_plant

from mbgen.config import Method
from mbgen.execution.context import create_rng
from mbgen.memory import collect_on_failure
from mbgen.policy import Memory, NearestPartition, Policy, create_nearest_policy
from mbgen.simulation import StateFeedback, draw_scenarios, run_scenarios


def create_random_memory(rng, task, count):
    hessian_factors = rng.normal(size=(count, task.nx, task.nx))
    return Memory(
        errors=rng.uniform(-np.pi, np.pi, (count, task.nx)),
        offsets=rng.normal(size=(count, task.nu)),
        gains=rng.normal(size=(count, task.nu, task.nx)),
        hessians=hessian_factors @ hessian_factors.swapaxes(1, 2),
        values=rng.uniform(0, 10, count),
    )


def evaluate_linear_search(task, memory, lookup, state):
    """Evaluate the paper's lookup rule by linear search."""
    entries = []
    for record in range(len(memory)):
        difference = state - task.goal - memory.errors[record]
        difference = (
            np.where(task.wrap, np.angle(np.exp(1j * difference)), difference)
            * task.active_state_mask
        )
        estimate = memory.values[record] + difference @ memory.hessians[record] @ difference / 2
        command = (
            task.equilibrium_input + memory.offsets[record] + memory.gains[record] @ difference
        )
        entries.append((np.linalg.norm(lookup.scales * difference), estimate, command))
    nearest = sorted(entries, key=lambda entry: entry[0])[: lookup.candidates]
    return np.clip(min(nearest, key=lambda entry: entry[1])[2], *task.input_limits)


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 4), st.booleans())
def test_kd_tree_matches_linear_search(seed, count, candidates, ignores_first_state):
    rng, task = np.random.default_rng(seed), load_example_plant("planar_quadrotor").task
    task = replace(task, active_state_mask=np.arange(task.nx) >= ignores_first_state)
    memory = create_random_memory(rng, task, count)
    lookup = NearestPartition(rng.uniform(0.1, 3, task.nx) * task.active_state_mask, candidates)
    states = rng.uniform(-3, 3, (10, task.nx)) * np.where(task.wrap, 10, 1)
    policy = Policy(task, memory, lookup)
    assert_allclose(
        policy(states), [evaluate_linear_search(task, memory, lookup, x) for x in states], atol=1e-9
    )
    assert_allclose(policy(states[0].tolist()), policy(states)[0])


@pytest.mark.parametrize("angle", [0.0, -1e-18, np.pi, -np.pi, np.nextafter(np.pi, 0), 2 * np.pi])
def test_lookup_is_continuous_at_angle_wraparound(angle):
    task = replace(load_example_plant("pendulum").task, goal=np.zeros(2))
    memory = create_random_memory(np.random.default_rng(0), task, 2)
    memory.errors[:] = [[angle + 1, 0], [angle, 0]]
    policy = Policy(task, memory, NearestPartition(np.array([0.7, 1.0])))
    assert (
        policy.select_records(
            task.compute_state_error(angle + np.array([[-0.1, 0], [0, 0], [0.1, 0]]))
        ).tolist()
        == [1] * 3
    )


@given(st.integers(0, 2**32))
def test_symmetric_policy_is_odd(seed):
    rng, plant = np.random.default_rng(seed), load_example_plant("cartpole")
    task, memory = plant.task, create_random_memory(rng, plant.task, 20)
    policy = create_nearest_policy(plant, memory, Method(lookup="lc"))
    errors = rng.uniform(-3, 3, (10, 4))
    assert_allclose(policy(task.goal + errors), -policy(task.goal - errors), atol=1e-9)


def test_paper_lookup_variants():
    plant = load_example_plant("cartpole")
    memory = create_random_memory(np.random.default_rng(0), plant.task, 5)
    cc, lc, swlc = (
        create_nearest_policy(plant, memory, Method(lookup=name)).partition
        for name in ("cc", "lc", "swlc")
    )
    assert [lookup.candidates for lookup in (cc, lc, swlc)] == [1, 2, 2]
    assert_allclose([cc.scales, lc.scales], 1)
    assert_allclose(swlc.scales**2, [1, 10, 0.1, 0.1])


def test_paper_collection_solves_only_on_failure():
    plant = load_example_plant(
        "pendulum", "states.angle.start=[-1.5, 1.5]", "states.angle_vel.start=[-3, 3]"
    )
    collection = collect_on_failure(plant, "swlc", starts=80, fixed_starts=20)
    assert 1 <= len(collection.curve) < 20
    assert collection.policy.symmetry_index is None
    scenarios = draw_scenarios(plant, create_rng(0, "test"), 50)
    assert (
        run_scenarios(plant, StateFeedback(collection.policy), scenarios)
        .compute_success_statistics()
        .rate
        >= 0.9
    )

    near_goal_plant = load_example_plant(
        "pendulum", "states.angle.start=[3.1, 3.2]", "states.angle_vel.start=[0, 0.1]"
    )
    assert collect_on_failure(near_goal_plant, "swlc", starts=40).curve == ()
