import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from small_plants import create_lagged_spring_plant, create_nonlinear_plant

from mbgen.solve import Solver, SolverOptions
from mbgen.task import compute_cost

INITIAL_ERROR = np.array([1.1, 1.5, -0.8])
EXACT_OPTIONS = SolverOptions(tolerance=1e-15)


@cache
def get_solver(method, limit):
    return Solver(create_nonlinear_plant(method, limit))


def solve_from_zero_guess(solver, initial_errors, options=EXACT_OPTIONS):
    task, initial_errors = solver.task, np.atleast_2d(initial_errors)
    return solver.optimize(
        initial_errors, np.zeros((len(initial_errors), task.horizon, task.nu)), options=options
    )


def compute_reference_costs(plant, solver, offsets):
    """Evaluate `offsets` (count, steps, nu) from INITIAL_ERROR in CasADi's interpreter."""
    task, total = plant.task, 0.0
    states = np.tile(task.goal + INITIAL_ERROR, (len(offsets), 1))
    for offset in offsets.swapaxes(0, 1):
        total += compute_cost(task, states - task.goal, offset)
        states = plant.smooth_dynamics.predict(states, task.equilibrium_input + offset)
    return total + solver.compute_terminal_cost(states - task.goal)


def test_linear_plant_matches_lqr():
    solver = Solver(create_lagged_spring_plant())
    trajectory, lqr = solve_from_zero_guess(solver, INITIAL_ERROR), solver.lqr
    gains, hessians = solver.compute_feedback(trajectory)
    assert trajectory.costs[0] == pytest.approx(
        INITIAL_ERROR @ lqr.hessian @ INITIAL_ERROR / 2, rel=1e-9
    )
    assert_allclose(trajectory.offsets, trajectory.errors @ lqr.gain.T, atol=1e-6)
    assert_allclose(gains[0], [lqr.gain] * solver.task.horizon, atol=1e-6)
    assert_allclose(hessians[0], [lqr.hessian] * solver.task.horizon, atol=1e-5)


@pytest.mark.parametrize("method", ["ilqr", "ddp"])
def test_saturated_solution_matches_scipy(method):
    plant, solver = create_nonlinear_plant(method, 4), get_solver(method, 4)
    task = plant.task
    assert (np.abs(task.equilibrium_input) > 0.5).all()
    size = task.horizon * task.nu

    def compute_cost_and_gradient(flat_offsets):
        perturbed = flat_offsets + 1e-6 * np.r_[np.zeros((1, size)), np.eye(size), -np.eye(size)]
        costs = compute_reference_costs(plant, solver, perturbed.reshape(-1, task.horizon, task.nu))
        return costs[0], (costs[1 : size + 1] - costs[size + 1 :]) / 2e-6

    bounds = np.tile(task.input_limits - task.equilibrium_input, task.horizon).T
    reference = minimize(
        compute_cost_and_gradient, np.zeros(size), jac=True, bounds=bounds, tol=1e-12
    )
    trajectory = solve_from_zero_guess(solver, INITIAL_ERROR)
    at_limit = np.isclose(reference.x[:, None], bounds).any(axis=1).reshape(-1, task.nu)
    assert at_limit.any(axis=0).all()
    assert trajectory.costs[0] == pytest.approx(reference.fun, rel=1e-7)
    assert trajectory.costs[0] == pytest.approx(
        compute_reference_costs(plant, solver, trajectory.offsets)[0], rel=1e-10
    )
    assert_allclose(trajectory.offsets.ravel(), reference.x, atol=2e-3)


@pytest.mark.parametrize("limit", [4, 1000])
def test_only_ddp_matches_finite_difference_derivatives(limit):
    assert create_nonlinear_plant("ddp", limit).smooth_dynamics.substeps > 1
    solver, step_size = get_solver("ddp", limit), 1e-3
    perturbations = step_size * np.eye(3)
    first_offsets = [
        solve_from_zero_guess(solver, INITIAL_ERROR + sign * perturbations).offsets[:, 0]
        for sign in (1, -1)
    ]
    gain = (first_offsets[0] - first_offsets[1]).T / (2 * step_size)
    hessian = sum(
        a
        * b
        * solve_from_zero_guess(
            solver, (INITIAL_ERROR + a * perturbations[:, None] + b * perturbations).reshape(9, 3)
        ).costs
        for a in (1, -1)
        for b in (1, -1)
    ).reshape(3, 3) / (4 * step_size**2)

    trajectory = solve_from_zero_guess(solver, INITIAL_ERROR)
    gains, hessians = solver.compute_feedback(trajectory)
    assert_allclose(gains[0, 0], gain, atol=2e-3)
    assert_allclose(hessians[0, 0], hessian, atol=2e-3)
    assert (
        np.abs(get_solver("ilqr", limit).compute_feedback(trajectory)[1][0, 0] - hessian).max()
        > 0.1
    )


@given(st.integers(0, 2**32), st.integers(1, 30))
def test_solution_is_independent_of_batch(seed, count):
    solver, rng = get_solver("ddp", 4), np.random.default_rng(seed)
    initial_errors = rng.uniform(-2, 2, (count, 3))
    steps = rng.integers(1, solver.task.horizon + 1, count)
    batched = solve_from_zero_guess(solver, initial_errors, SolverOptions(steps=steps))
    row = rng.integers(count)
    single = solver.optimize(initial_errors[row, None], np.zeros((1, steps[row], 2)))
    assert_array_equal(batched.offsets[row, : steps[row]], single.offsets[0])
    assert_array_equal(batched.final_errors[row], single.final_errors[0])
    assert batched.costs[row] == single.costs[0]
    assert not batched.offsets[row, steps[row] :].any()


def test_overflow_is_isolated_to_its_problem():
    solver = get_solver("ilqr", 4)
    initial_errors = np.array([[0, 1e200, 0], INITIAL_ERROR, [np.nan, 0, 0]])
    trajectories = solve_from_zero_guess(solver, initial_errors)
    assert trajectories.costs.tolist() == [
        np.inf,
        solve_from_zero_guess(solver, INITIAL_ERROR).costs[0],
        np.inf,
    ]
    assert solver.reaches_goal(trajectories).tolist() == [False, True, False]
    assert_array_equal(trajectories.errors[:, 0], initial_errors)


@pytest.mark.parametrize("steps", [0, 11])
def test_out_of_range_step_count_is_rejected(steps):
    with pytest.raises(ValueError, match="from 1 to 10 steps"):
        solve_from_zero_guess(get_solver("ilqr", 4), INITIAL_ERROR, SolverOptions(steps=steps))


def test_solver_is_picklable():
    solver = get_solver("ilqr", 4)
    assert (
        solve_from_zero_guess(pickle.loads(pickle.dumps(solver)), INITIAL_ERROR).costs
        == solve_from_zero_guess(solver, INITIAL_ERROR).costs
    )
