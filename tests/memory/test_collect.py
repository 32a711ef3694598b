from importlib import import_module

import numpy as np
import pytest
from scipy.linalg import solve_discrete_lyapunov
from small_plants import create_lagged_spring_plant
from support import load_example_plant

from mbgen import ExecutionContext, collect
from mbgen.config import Method
from mbgen.execution.context import create_rng
from mbgen.memory import compute_regulator_cost_ratio
from mbgen.policy import create_nearest_policy
from mbgen.simulation import StateFeedback, create_nominal_scenarios, run_scenarios
from mbgen.solve import Solver, design_lqr, solve_multistart


def test_linear_plant_gets_goal_record_without_search(monkeypatch):
    monkeypatch.delattr(import_module("mbgen.memory.collect"), "solve_multistart")
    assert len(collect(create_lagged_spring_plant(), ExecutionContext(1))) == 1


def test_detuned_regulator_cost_ratio_matches_lyapunov_equation():
    plant = create_lagged_spring_plant()
    task, lqr = plant.task, design_lqr(plant)
    gain, error = 1.5 * lqr.gain, np.full(task.nx, 0.01)
    a, b = plant.smooth_dynamics.linearize(task.goal, task.equilibrium_input)
    weights = np.diag(task.state_weights) + gain.T * task.input_weights @ gain
    hessian = solve_discrete_lyapunov((a + b @ gain).T, weights)
    expected = error @ hessian @ error / (error @ lqr.hessian @ error)
    assert expected > 1.03
    assert compute_regulator_cost_ratio(plant, gain, error[None]) == pytest.approx(expected, 0.01)


def test_memory_is_near_optimal_in_mujoco_from_unseen_states():
    plant, context = load_example_plant("pendulum"), ExecutionContext(1)
    policy = create_nearest_policy(plant, collect(plant, context), Method())
    states = plant.task.draw_initial_states(create_rng(0, "test"), 48)
    scenarios = create_nominal_scenarios(plant, states)
    results = run_scenarios(plant, StateFeedback(policy), scenarios, context)
    optima = solve_multistart(Solver(plant), plant.task.compute_state_error(states))
    assert results.succeeded.all()
    assert np.quantile(results.costs / optima.costs, 0.9) < 1.03


def test_untrackable_solutions_are_replaced_by_unsaturated_ones(monkeypatch):
    module, plant = import_module("mbgen.memory.collect"), load_example_plant("pendulum")
    monkeypatch.setattr(module, "_SEARCH_BUDGET", 1)
    memories = [collect(plant, ExecutionContext(1))]
    monkeypatch.setattr(module, "_UNTRACKABLE_FAILURE_RATE", 0)
    memories.append(collect(plant, ExecutionContext(1)))
    limit = plant.task.input_limits[1, 0]
    saturated, gentle = ((np.abs(each.offsets) > 0.99 * limit).mean() for each in memories)
    assert gentle < 0.7 * saturated
    assert np.array_equal(memories[1].gains[0], design_lqr(plant).gain)

    # The cost to go rises at the start of each trajectory. The budget allowed only one round.
    assert 8 < np.count_nonzero(np.diff(memories[0].values) > 0) <= 16
