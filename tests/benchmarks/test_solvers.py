"""Feasibility checks on a peer solver's trajectory."""

import math

import numpy as np
import pytest
from support import load_example_plant

from benchmarks.solvers import compute_feasible_cost
from mbgen.solve import Solver, solve_multistart

INITIAL_ERROR = np.array([2.0, 0.0])


def solve_pendulum():
    trajectory = solve_multistart(Solver(load_example_plant("pendulum")), INITIAL_ERROR[None])
    return (
        np.vstack([trajectory.errors[0], trajectory.final_errors]),
        trajectory.offsets[0],
        trajectory.costs[0],
    )


def compute_cost(initial_error, errors, offsets, *changes):
    plant = load_example_plant("pendulum", *changes)
    return compute_feasible_cost(Solver(plant), plant, initial_error, errors, offsets)


def test_feasible_trajectory_returns_cost():
    errors, offsets, cost = solve_pendulum()
    assert compute_cost(INITIAL_ERROR, errors, offsets) == pytest.approx(cost)


def test_wrong_initial_state_is_infeasible():
    errors, offsets, _ = solve_pendulum()
    assert compute_cost(INITIAL_ERROR + 0.1, errors, offsets) == math.inf


def test_dynamics_defect_is_infeasible():
    errors, offsets, _ = solve_pendulum()
    errors[5, 0] += 0.1
    assert compute_cost(INITIAL_ERROR, errors, offsets) == math.inf


def test_input_limit_violation_is_infeasible():
    errors, offsets, _ = solve_pendulum()
    assert (
        compute_cost(INITIAL_ERROR, errors, offsets, "inputs.torque.limit=[-0.3, 0.3]") == math.inf
    )
