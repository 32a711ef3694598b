"""Multistart trajectory optimization, which needs no initial guess from the user.

Hanging at rest is a local optimum of the cost, and so is each number of swings. Each initial state
is therefore first solved many times on a relaxed cost, for different arrival steps and both
directions of rotation of each wrapped angle. These candidates are then optimized on the true cost
in rounds, each of which discards the most expensive ones.
"""

import itertools
import logging
import math
from dataclasses import dataclass, field

import numpy as np

from mbgen.arrays import Floats, Ints
from mbgen.execution.context import create_rng
from mbgen.model.dynamics import DiscreteDynamics
from mbgen.solve.descent import SolverOptions
from mbgen.solve.ilqr import Solver, Trajectories
from mbgen.task import Task

# `running_cost_scale` and `terminal_cost_scale`. A small running cost finds slow trajectories.
_SLOW, _FAST, _EXACT = (0.01, 3), (0.1, 10), (1, 1)

# Columns: arrival time as a fraction of the horizon, the two cost scales, and the sign of a first
# input pulse. Without a pulse, descent misses the optima that first move away from the goal.
_GUESSES = np.array(
    [
        *[(0.55, *_EXACT, -1), (0.42, *_SLOW, 0), (0.33, *_FAST, 1), (0.27, *_SLOW, -1)],
        *[(0.27, *_FAST, 0), (0.22, *_FAST, 1), (0.17, *_FAST, -1), (0.13, *_SLOW, 0)],
        *[(0.13, *_FAST, 1), (0.09, *_SLOW, 0), (0.06, *_FAST, 0), (0.06, *_FAST, 1)],
        *[(0.06, *_FAST, -1), (0.04, *_SLOW, -1), (0.04, *_EXACT, 0), (0.025, *_FAST, 0)],
    ]
)
_RETRY_GUESSES = np.array(
    [(arrival, *_SLOW, 0) for arrival in (0.8, 0.55, 0.42, 0.33, 0.27, 0.22, 0.17, 0.13)]
    + [(arrival, *cost, 0) for arrival in (0.09, 0.06, 0.04, 0.025) for cost in (_EXACT, _FAST)]
)
_PULSE_FRACTION = 0.25  # of the arrival time
_MAX_PULSE_SCALE = 3  # times the offset that costs as much as a unit error
_COAST_FRACTION = 0.15  # of the horizon, simulated with zero offset to select target angles
_MAX_VALUE_COUNT = 2**21  # errors and offsets of the candidates that are in memory at once
_MAX_VARIED_ANGLE_COUNT = 3
_RELAXED_TOLERANCE, _ROUND_TOLERANCE, _FINAL_TOLERANCE = 1e-2, 1e-3, 1e-4
_FINAL_REGULARIZATION = 0.1

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _SearchBudget:
    guesses: Floats = field(repr=False)
    iterations: int
    """Per candidate, on the relaxed cost."""
    rounds: tuple[tuple[int, int], ...]
    """For each elimination round: its iteration count, and the number of candidates kept."""
    noise: float = 0.0
    """Amplitude of the random initial inputs, as a fraction of their range."""


_INITIAL_BUDGET = _SearchBudget(_GUESSES, 20, ((0, 5), (4, 1)))
_RETRY_BUDGETS = (
    _SearchBudget(_RETRY_GUESSES, 100, ((30, 4), (50, 1))),
    _SearchBudget(_RETRY_GUESSES, 200, ((30, 4), (50, 1)), noise=0.25),
)


def solve_multistart(solver: Solver, initial_errors: Floats) -> Trajectories:
    """Return the best trajectory found from each of `initial_errors` (count, nx).

    It may not reach the goal: see `Solver.reaches_goal`.
    """
    candidate_count = len(initial_errors) * len(_GUESSES) * len(_enumerate_directions(solver))
    value_count = candidate_count * solver.task.horizon * (solver.task.nx + solver.task.nu)
    if value_count > _MAX_VALUE_COUNT and len(initial_errors) > 1:
        halves = np.array_split(initial_errors, 2)
        return Trajectories.join([solve_multistart(solver, half) for half in halves])

    trajectories = _search_candidates(solver, initial_errors, _INITIAL_BUDGET)
    for budget in _RETRY_BUDGETS:
        failed_rows = np.flatnonzero(~solver.reaches_goal(trajectories))
        if len(failed_rows):
            _logger.debug(
                "Retrying %d of %d starts with %s", len(failed_rows), len(initial_errors), budget
            )
            retried = _search_candidates(solver, initial_errors[failed_rows], budget)
            trajectories = replace_if_better(solver, trajectories, failed_rows, retried)
    return trajectories


def estimate_search_work(solver: Solver, dynamics: DiscreteDynamics) -> int:
    """Return a figure in proportion to the time that `solve_multistart` takes for one start."""
    task, direction_count = solver.task, len(_enumerate_directions(solver))
    return direction_count * task.horizon * task.nx * dynamics.operation_count


def replace_if_better(
    solver: Solver, trajectories: Trajectories, rows: Ints, alternatives: Trajectories
) -> Trajectories:
    """Return `trajectories`, with each of `rows` replaced by its alternative if that is better."""
    pairs = np.repeat(np.arange(len(trajectories))[:, None], 2, axis=1)
    pairs[rows, 1] = len(trajectories) + np.arange(len(rows))
    return select_best_trajectories(solver, Trajectories.join([trajectories, alternatives]), pairs)


def select_best_trajectories(
    solver: Solver, trajectories: Trajectories, candidate_indices: Ints, keep_count: int = 1
) -> Trajectories:
    """Return the `keep_count` best trajectories for each row of `candidate_indices`.

    Trajectories that reach the goal rank first, then those with lower cost.
    """
    best_columns = np.lexsort(
        (
            trajectories.costs[candidate_indices],
            ~solver.reaches_goal(trajectories)[candidate_indices],
        )
    )[:, :keep_count]
    return trajectories[np.take_along_axis(candidate_indices, best_columns, axis=1).ravel()]


def compute_unwrapped_errors(solver: Solver, initial_errors: Floats, arrival_steps: Ints) -> Floats:
    """Return `initial_errors` shifted by whole turns: (arrivals, count, directions, nx).

    The shifts target the goal angles on either side of the state after a rollout with zero input
    offset, for each of `arrival_steps`. Direction 0 targets the nearer goal angle.
    """
    task = solver.task
    coast_steps = np.minimum(arrival_steps, math.floor(_COAST_FRACTION * task.horizon))
    zero_offsets = np.zeros((len(initial_errors), coast_steps.max() + 1, task.nu))
    coast_errors = (
        solver.optimize(initial_errors, zero_offsets, options=SolverOptions(iterations=0))
        .errors[:, coast_steps]
        .swapaxes(0, 1)
    )
    turn_counts = coast_errors[:, :, None] / math.tau * task.wrap
    nearest_turns = np.round(turn_counts)
    extra_turns = np.where(turn_counts < nearest_turns, -1, 1) * _enumerate_directions(solver)
    return np.asarray(initial_errors[:, None] - math.tau * (nearest_turns + extra_turns))


def _search_candidates(
    solver: Solver, initial_errors: Floats, budget: _SearchBudget
) -> Trajectories:
    task, count = solver.task, len(initial_errors)
    arrival_steps = np.ceil(budget.guesses[:, 0] * task.horizon).astype(int)
    candidate_errors = compute_unwrapped_errors(solver, initial_errors, arrival_steps)
    guess_grid = np.asarray(np.indices(candidate_errors.shape[:3])[0])
    candidate_indices = np.hstack(list(np.arange(guess_grid.size).reshape(guess_grid.shape)))
    guess_indices, candidate_errors = guess_grid.ravel(), candidate_errors.reshape(-1, task.nx)

    step_counts = arrival_steps[guess_indices]
    _, running_cost_scale, terminal_cost_scale, _ = budget.guesses[guess_indices].T
    options = SolverOptions(
        budget.iterations,
        _RELAXED_TOLERANCE,
        step_counts,
        running_cost_scale=running_cost_scale,
        terminal_cost_scale=terminal_cost_scale,
        wraps_angles=False,
    )
    offsets = _create_initial_offsets(solver.task, budget, arrival_steps)[guess_indices]
    offsets = solver.optimize(candidate_errors, offsets, options=options).offsets
    trajectories = solver.roll_out(candidate_errors, offsets, step_counts)

    for iterations, keep_count in budget.rounds:
        if iterations:
            trajectories = solver.improve(trajectories, SolverOptions(iterations, _ROUND_TOLERANCE))
        trajectories = select_best_trajectories(solver, trajectories, candidate_indices, keep_count)
        candidate_indices = np.arange(len(trajectories)).reshape(count, keep_count)
    options = SolverOptions(tolerance=_FINAL_TOLERANCE, regularization=_FINAL_REGULARIZATION)
    return solver.optimize(trajectories.errors[:, 0], trajectories.offsets, options=options)


def _enumerate_directions(solver: Solver) -> Floats:
    """Return (directions, nx), with 1 for each angle that targets its farther goal angle.

    Only the first three wrapped angles are varied.
    """
    angle_indices = np.flatnonzero(solver.task.wrap & solver.task.active_state_mask)[
        :_MAX_VARIED_ANGLE_COUNT
    ]
    directions = np.zeros((2 ** len(angle_indices), solver.task.nx))
    directions[:, angle_indices] = list(itertools.product((0, 1), repeat=len(angle_indices)))
    return directions


def _create_initial_offsets(task: Task, budget: _SearchBudget, arrival_steps: Ints) -> Floats:
    """Return offsets (guesses, horizon, nu). They are the same for every initial state."""
    input_scale = np.sqrt(task.state_weights.max() / task.input_weights)
    limits = task.input_limits - task.equilibrium_input
    shape = (len(budget.guesses), task.horizon, task.nu)
    low, high = np.clip(limits, -input_scale, input_scale)
    noise = create_rng(0, "guesses").uniform(low, high, shape)
    pulse_steps = np.maximum(np.floor(_PULSE_FRACTION * arrival_steps), 1)
    pulses = budget.guesses[:, -1:] * (np.arange(task.horizon) < pulse_steps[:, None])
    max_amplitudes = np.abs(limits).min(axis=0)
    amplitudes = np.minimum(max_amplitudes, _MAX_PULSE_SCALE * input_scale)
    return np.asarray(budget.noise * noise + pulses[..., None] * amplitudes)
