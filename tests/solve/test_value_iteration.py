import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from small_plants import create_lagged_spring_plant, create_spring_plant
from support import load_example_plant

from mbgen.errors import InputError
from mbgen.execution.context import create_rng
from mbgen.simulation import StateFeedback, draw_scenarios, run_scenarios
from mbgen.solve import Solver, design_lqr, iterate_values, solve_multistart
from mbgen.solve.grid import Grid


@given(st.integers(0, 2**32))
def test_interpolation_is_exact_for_a_quadratic(seed):
    rng = np.random.default_rng(seed)
    grid = Grid(create_lagged_spring_plant().task, np.array([[-2, -3, -2.5], [3, 2, 2]]), 9)
    quadratic_term = rng.normal(size=(3, 3))
    linear_term = rng.normal(size=3)
    points = rng.uniform(-1, 1, (20, 3))

    def evaluate_quadratic(x):
        return (x @ quadratic_term * x).sum(axis=1) + x @ linear_term

    actual = grid.create_interpolator(evaluate_quadratic(grid.errors))(grid.locate(points))
    assert_allclose(actual, evaluate_quadratic(points), atol=1e-10)


def test_interpolation_wraps_angles_and_does_not_overshoot():
    grid = Grid(load_example_plant("pendulum").task, np.array([[0, -1], [0, 1]]), 60)
    points = np.c_[np.linspace(-20, 20, 4001), np.linspace(-5, 5, 4001)]
    coordinates = grid.locate(points)
    actual = grid.create_interpolator(np.sin(grid.errors[:, 0]))(coordinates)
    assert_allclose(actual, np.sin(points[:, 0]), atol=2e-4)
    step_values = grid.create_interpolator(1.0 * (grid.errors.sum(axis=1) > 0))(coordinates)
    assert (step_values.min(), step_values.max()) == (0, 1)
    assert np.isfinite(
        grid.create_interpolator(grid.errors[:, 0])(grid.locate(np.array([[np.nan, np.inf]])))
    ).all()


@pytest.mark.parametrize(
    ("create_plant", "nodes"), [(create_spring_plant, 40), (create_lagged_spring_plant, 14)]
)
def test_linear_plant_matches_lqr(create_plant, nodes):
    plant = create_plant()
    task, lqr, policy = plant.task, design_lqr(plant), iterate_values(plant, nodes)
    states = task.draw_initial_states(create_rng(0, "test"), 100)
    errors = task.compute_state_error(states)
    expected_costs = (errors @ lqr.hessian * errors).sum(axis=1) / 2
    assert_allclose(policy.compute_cost_to_go(states), expected_costs, rtol=0.002, atol=0.002)
    assert_allclose(policy(states), task.equilibrium_input + errors @ lqr.gain.T, atol=0.01)


def test_ddp_matches_value_iteration_on_pendulum():
    plant = load_example_plant("pendulum", 'method.solver="ddp"').create_idealized_plant()
    task, policy = plant.task, iterate_values(plant)
    scenarios = draw_scenarios(plant, create_rng(0, "test"), 100)
    results = run_scenarios(plant, StateFeedback(policy), scenarios, trace_count=len(scenarios))
    trajectories = solve_multistart(
        Solver(plant), task.compute_state_error(scenarios.initial_states)
    )
    angle_differences = np.abs(
        task.compute_state_error(results.states[:, : task.horizon] - trajectories.errors)
    )[..., 0].max(axis=1)
    assert results.succeeded.all()
    assert trajectories.costs.mean() == pytest.approx(results.costs.mean(), rel=0.02)
    assert trajectories.costs.mean() == pytest.approx(
        policy.compute_cost_to_go(scenarios.initial_states).mean(), rel=0.02
    )
    assert (
        np.isclose(
            trajectories.costs, policy.compute_cost_to_go(scenarios.initial_states), rtol=0.05
        ).sum()
        >= 90
    )
    assert np.median(angle_differences) < 0.15


def test_too_many_states_are_rejected():
    with pytest.raises(InputError, match="up to 3 states and inputs, and this plant has 4 and 1"):
        iterate_values(load_example_plant("cartpole"))
