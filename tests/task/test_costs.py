"""Cost terms: their values, and that a registered term reaches the solver and the verdict."""

import casadi as ca
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load_example_plant

from mbgen.simulation import StateFeedback, create_nominal_scenarios, run_scenarios
from mbgen.solve import Solver, solve_multistart
from mbgen.task import StepVariables, costs, sum_cost_terms

LIMITED = ("states.cart.limit=[-2, 4]", "states.cart.start=[-1, 1]", "inputs.force.change_weight=3")


@given(st.integers(0, 2**32 - 1))
def test_numeric_and_symbolic_values_agree(seed):
    task = load_example_plant("cartpole", *LIMITED).task
    values = [np.random.default_rng([seed, i]).uniform(-5, 5, n) for i, n in enumerate((4, 1, 1))]
    symbolic = sum_cost_terms(task, StepVariables(*(ca.SX(value).T for value in values)))
    assert float(symbolic) == pytest.approx(sum_cost_terms(task, StepVariables(*values)))


def test_penalties_start_near_a_limit_and_with_a_change():
    task = load_example_plant("cartpole", *LIMITED).task
    errors, zero = np.outer([-1.69, 3.39, -2, 4], [1, 0, 0, 0]), np.zeros((4, 1))
    penalties = sum_cost_terms(task, StepVariables(errors, zero, zero), is_penalty=True)
    assert penalties[0] == penalties[1] == 0
    assert penalties[2] == pytest.approx(penalties[3])
    assert penalties[2] > 100
    step = StepVariables(0 * errors, zero + 2, zero)
    assert sum_cost_terms(task, step, is_penalty=True) == pytest.approx(3 * 2**2 / 2)


class SpeedCost(costs.CostTerm):
    is_penalty = False

    def evaluate(self, task, step):
        return step.error**4 @ np.array([0, 0.05])


def test_registered_term_reaches_solver_and_verdict(monkeypatch):
    plant, initial_error = load_example_plant("pendulum"), np.array([[0.3, 5.0]])

    def measure():
        scenarios = create_nominal_scenarios(plant, plant.task.goal + initial_error)
        runs = run_scenarios(plant, StateFeedback(lambda x: 0 * x[:, :1]), scenarios, trace_count=1)
        errors = solve_multistart(Solver(plant), initial_error).errors
        return runs.costs[0], np.nansum(runs.states[0, :-1, 1] ** 4), (errors[..., 1] ** 4).sum()

    cost, _, solved_before = measure()
    monkeypatch.setattr(costs, "COST_TERMS", [*costs.COST_TERMS, SpeedCost()])
    new_cost, fourth_powers, solved_after = measure()
    assert new_cost - cost == pytest.approx(0.05 * fourth_powers, rel=0.02)
    assert solved_after < 0.99 * solved_before
