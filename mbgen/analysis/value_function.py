"""Value iteration's cost-to-go and closed-loop flow over two states, beside DDP's trajectories."""

from dataclasses import dataclass

import numpy as np

from mbgen.arrays import Floats
from mbgen.execution.context import create_rng
from mbgen.solve import Solver, ValueFunctionPolicy, solve_multistart
from mbgen.task import Plant, compute_cost

_GRID_SIZE, _PATH_COUNT = 120, 16


@dataclass(frozen=True)
class SolvedPath:
    errors: Floats
    """(steps, nx)"""
    costs: Floats
    """(steps,) DDP's cost-to-go."""
    optimal_costs: Floats
    """(steps,) Value iteration's cost-to-go."""


@dataclass(frozen=True)
class ValueFunctionSamples:
    axes: Floats
    """(2, size) The errors of the two active states: the grid's columns, then its rows."""
    values: Floats
    """(size, size) The cost-to-go."""
    state_changes: Floats
    """(2, size, size) The change of each active state in one period."""
    paths: list[SolvedPath]


def sample_value_function(
    plant: Plant, optimal_policy: ValueFunctionPolicy, ddp: Solver
) -> ValueFunctionSamples | None:
    """Sample `optimal_policy` on a grid, and along solves of `ddp`. None unless it is 2-D."""
    task, state_indices = plant.task, np.flatnonzero(plant.task.active_state_mask)
    if len(state_indices) != 2:
        return None
    axes = np.array(
        [np.linspace(axis[0], axis[-1], _GRID_SIZE) for axis in optimal_policy.grid.axes]
    )
    states = np.tile(task.goal, (_GRID_SIZE**2, 1))
    states[:, state_indices] += np.dstack(np.meshgrid(*axes)).reshape(-1, 2)
    state_changes = plant.smooth_dynamics.predict(states, optimal_policy(states)) - states
    return ValueFunctionSamples(
        axes=axes,
        values=optimal_policy.compute_cost_to_go(states).reshape(_GRID_SIZE, -1),
        state_changes=state_changes[:, state_indices].T.reshape(2, _GRID_SIZE, -1),
        paths=_solve_paths(optimal_policy, ddp),
    )


def _solve_paths(optimal_policy: ValueFunctionPolicy, ddp: Solver) -> list[SolvedPath]:
    task = ddp.task
    starts = task.draw_initial_states(create_rng(0, "overlay"), _PATH_COUNT)
    trajectories = solve_multistart(ddp, task.compute_state_error(starts))
    trajectories = trajectories[ddp.reaches_goal(trajectories)]
    wrapped_errors = task.compute_state_error(task.goal + trajectories.errors)
    return [
        SolvedPath(
            errors,
            compute_cost(task, errors, offsets)[::-1].cumsum()[::-1],
            optimal_policy.compute_cost_to_go(task.goal + errors),
        )
        for errors, offsets in zip(wrapped_errors, trajectories.offsets, strict=True)
    ]
