"""The optimal cost to go of a small plant, by value iteration on a grid.

    V(e) = min over w of  (e'Qe + w'Rw) / 2 + limits(e) + V(f(e, w))

V starts at zero on a coarse grid, and each finer grid is initialized from the previous one. One
minimization over the inputs costs as much as many policy evaluation sweeps, so the two alternate
(modified policy iteration).
"""

import itertools

import casadi as ca
import numpy as np

from mbgen.arrays import Floats
from mbgen.errors import InputError
from mbgen.execution.context import ExecutionContext, create_rng
from mbgen.solve.grid import Grid, GridCoordinates
from mbgen.solve.ilqr import Solver
from mbgen.solve.search import solve_multistart
from mbgen.task import Plant, StepVariables, Task, sum_cost_terms
from mbgen.toolchain import Kernel, create_kernel_stage

MAX_STATE_COUNT = 3
_NODE_COUNTS = {1: 1000, 2: 300, 3: 60}
_LEVEL_COUNT = 5  # per input, in the coarse search
_SWEEP_COUNT = 25
_TOLERANCE = 2.5e-3  # on the relative change of the values in that many sweeps
_CHUNK_SIZE = 4096
_REFINEMENT_STEP_FRACTIONS = (1, 1 / 4, 1 / 32)  # of half the spacing of the input levels
_GRID_DIVISORS, _MIN_NODE_COUNT = (4, 2, 1), 4
_TEST_START_COUNT, _SOLVED_START_COUNT = 1000, 32
_ERROR_BOUND_FACTOR, _OFFSET_BOUND_FACTOR, _MIN_BOUND = 1.5, 2, 1e-3


def supports_value_iteration(task: Task) -> bool:
    """Return whether `task` has few enough states and inputs for `iterate_values`."""
    return bool(task.active_state_mask.sum() <= MAX_STATE_COUNT and task.nu <= MAX_STATE_COUNT)


class ValueFunctionPolicy:
    """A value function and its greedy policy, which maps states (runs, nx) to inputs (runs, nu).

    `offset_bounds` (2, nu) limits the search over input offsets.
    """

    def __init__(self, plant: Plant, grid: Grid, offset_bounds: Floats) -> None:
        self.task, self.grid = plant.task, grid
        self._set_values(np.zeros(len(grid.errors)))
        self._offset_bounds, self._step = offset_bounds, _build_step_kernel(plant)

    def __call__(self, states: Floats) -> Floats:
        return self.task.equilibrium_input + self._compute_greedy_offsets(
            self.task.compute_state_error(states)
        )

    def compute_cost_to_go(self, states: Floats) -> Floats:
        """Return the cost to go (count,) from `states` (count, nx)."""
        return self._interpolate(self.grid.locate(self.task.compute_state_error(states)))

    def refine(self, grid: Grid) -> None:
        """Resample the value function on `grid`."""
        values, self.grid = self.compute_cost_to_go(self.task.goal + grid.errors), grid
        self._set_values(values)

    def sweep(self, context: ExecutionContext) -> None:
        """Select the greedy input at each node, then run several policy evaluation sweeps."""
        errors = self.grid.errors
        chunks = context.map(
            lambda rows: self._compute_greedy_offsets(errors[rows]),
            context.split(len(errors), _CHUNK_SIZE),
        )
        costs, coordinates = self._advance(errors, np.concatenate(list(chunks)))
        for _ in range(_SWEEP_COUNT):
            # Interpolation can undershoot, but the cost to go is non-negative.
            self._set_values(costs + np.maximum(self._interpolate(coordinates), 0))

    def _set_values(self, values: Floats) -> None:
        """Set the `values` at the grid nodes."""
        self.values, self._interpolate = values, self.grid.create_interpolator(values)

    def _compute_greedy_offsets(self, errors: Floats) -> Floats:
        """Minimize over a coarse input grid, then refine by successive parabolic interpolation."""
        low, high = self._offset_bounds
        input_levels = np.linspace(low, high, _LEVEL_COUNT).T
        combinations = list(itertools.product(*input_levels))
        levels = np.array(combinations)
        candidates = np.repeat(levels[:, None], len(errors), axis=1)
        best = _select_best_offsets(candidates, self._compute_q_values(errors, candidates))
        for step_fraction, i in itertools.product(_REFINEMENT_STEP_FRACTIONS, range(self.task.nu)):
            step_size = step_fraction * (high - low)[i] / (_LEVEL_COUNT - 1) / 2
            candidates = np.repeat(best[None], 4, axis=0)
            center = np.clip(best[:, i], low[i] + step_size, high[i] - step_size)
            candidates[:3, :, i] = center + np.array([[-step_size], [0], [step_size]])
            lower_values, center_values, upper_values = q_values = self._compute_q_values(
                errors, candidates[:3]
            )
            curvature = np.maximum(lower_values - 2 * center_values + upper_values, 1e-12)
            candidates[3, :, i] = np.clip(
                center + step_size * (lower_values - upper_values) / (2 * curvature),
                low[i],
                high[i],
            )
            best = _select_best_offsets(
                candidates, np.r_[q_values, self._compute_q_values(errors, candidates[3:])]
            )
        return best

    def _compute_q_values(self, errors: Floats, offsets: Floats) -> Floats:
        """Return the Q-values (candidates, count) of `offsets` (candidates, count, nu)."""
        costs, coordinates = self._advance(
            np.tile(errors, (len(offsets), 1)), np.concatenate(offsets)
        )
        return (costs + self._interpolate(coordinates)).reshape(len(offsets), -1)

    def _advance(self, errors: Floats, offsets: Floats) -> tuple[Floats, GridCoordinates]:
        next_errors, costs = errors.copy(), np.zeros(len(errors))
        self._step(np.arange(len(errors)), 1, error=next_errors, offset=offsets, cost=costs)
        return costs, self.grid.locate(next_errors)


def iterate_values(
    plant: Plant, nodes: int | None = None, work: ExecutionContext | None = None
) -> ValueFunctionPolicy:
    """Run value iteration with `nodes` grid nodes per state. Rig effects are not modelled."""
    task, work = plant.task, work or ExecutionContext()
    if not supports_value_iteration(task):
        raise InputError(
            f"Value iteration takes up to {MAX_STATE_COUNT} states and inputs, and this plant has "
            f"{task.active_state_mask.sum()} and {task.nu}. Use the trajectory solver "
            "as the baseline."
        )
    nodes = nodes or _NODE_COUNTS[int(task.active_state_mask.sum())]
    initial_states = task.draw_initial_states(create_rng(0, "value iteration"), _TEST_START_COUNT)
    error_bounds, offset_bounds = _compute_bounds(plant, initial_states[:_SOLVED_START_COUNT])
    grids = [
        Grid(task, error_bounds, max(nodes // divisor, _MIN_NODE_COUNT))
        for divisor in _GRID_DIVISORS
    ]

    # Values diverge at nodes from which the goal is unreachable, so convergence is tested at the
    # initial states.
    policy = ValueFunctionPolicy(plant, grids[0], offset_bounds)
    for grid in grids:
        policy.refine(grid)
        for _ in range(2 * max(task.steps, task.horizon) // _SWEEP_COUNT + 1):
            previous_values = policy.compute_cost_to_go(initial_states)
            policy.sweep(work)
            if (
                np.abs(policy.compute_cost_to_go(initial_states) - previous_values).sum()
                <= _TOLERANCE * previous_values.sum()
            ):
                break
    return policy


def _compute_bounds(plant: Plant, initial_states: Floats) -> tuple[Floats, Floats]:
    """Return error (2, nx) and offset (2, nu) bounds: those of solved trajectories, plus margin."""
    task = plant.task
    trajectories = solve_multistart(Solver(plant), task.compute_state_error(initial_states))
    errors = np.nan_to_num(
        np.r_[np.concatenate(trajectories.errors), task.initial_state_bounds - task.goal]
    )
    signs = np.array([[-1.0], [1.0]])
    error_bounds = signs * (_ERROR_BOUND_FACTOR * np.abs(errors).max(axis=0) + _MIN_BOUND)
    offset_bounds = signs * (
        _OFFSET_BOUND_FACTOR * np.abs(np.nan_to_num(trajectories.offsets)).max(axis=(0, 1))
        + _MIN_BOUND
    )
    return (
        np.clip(error_bounds, *(task.state_limits - task.goal)),
        np.clip(offset_bounds, *(task.input_limits - task.equilibrium_input)),
    )


def _build_step_kernel(plant: Plant) -> Kernel:
    task = plant.task
    dynamics = plant.smooth_dynamics.shift_origin(plant.task.goal, plant.task.equilibrium_input)
    error, offset = ca.SX.sym("error", task.nx), ca.SX.sym("offset", task.nu)
    symbols = {"error": error, "offset": offset}
    cost = sum_cost_terms(task, StepVariables(error.T, offset.T, offset.T))
    next_error = dynamics.substep(error, offset, 1)
    return Kernel(
        [
            create_kernel_stage("compute_cost", symbols, {"cost": cost}),
            create_kernel_stage("substep", symbols, {"error": next_error}, dynamics.substeps),
        ]
    )


def _select_best_offsets(offsets: Floats, q_values: Floats) -> Floats:
    return np.asarray(offsets[q_values.argmin(axis=0), np.arange(q_values.shape[1])])
