"""Build the memory: solve where it fails or is suboptimal, then re-solve from its own rollouts.

A descent from the memory's rollout costs a fraction of a multistart search, and suffices if the
plant has one optimum per start. All starts are searched only once a search has beaten a descent.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mbgen.arrays import Bools, Floats
from mbgen.config import Method
from mbgen.execution.context import ExecutionContext, create_rng
from mbgen.memory.extraction import create_goal_record, extract_records
from mbgen.model import CompiledSimulator
from mbgen.policy import Policy, create_nearest_policy
from mbgen.policy.records import Memory
from mbgen.simulation import draw_push_scenarios, draw_scenarios
from mbgen.solve import (
    Solver,
    SolverOptions,
    Trajectories,
    estimate_search_work,
    replace_if_better,
    solve_multistart,
)
from mbgen.task import Plant, compute_cost, wrap_angles
from mbgen.toolchain import compile_kernels

# For each round: the starts from which the memory is simulated, and how many of them are solved.
_ROUNDS = ((256, 16), (48, 24), (96, 32), (128, 32), (128, 24))
_PROBE_COUNT = 8  # searches that test for local optima
_STARTS_PER_PUSH = 8
_MAX_SUBOPTIMALITY = 0.02  # keep a solution if the memory's cost exceeds it by this fraction
_MAX_REGULATOR_COST_RATIO = 1.01  # of the LQR's total cost to the optimum, for it to suffice
_NONLINEAR_COST_RATIO = 1.2  # a higher ratio suggests that there are other local optima
_DESCENT_OPTIONS = SolverOptions(iterations=15, tolerance=1e-3)
_BATCH_SIZE = 64
_SEARCH_BUDGET = 3e8  # in `estimate_search_work`: about 30 CPU seconds. No round starts beyond it.

# A memory is untrackable if it fails from this fraction of new starts, and saturates this often.
_UNTRACKABLE_FAILURE_RATE, _UNTRACKABLE_SATURATION, _SATURATION_LEVEL = 2 / 3, 0.2, 0.99
_SATURATION_COST_RATIO = 3.0  # of a saturated input's raised cost to a typical step's cost
_SPEED_CAP_FACTOR = 1.15  # the limit penalty starts inside the limit

_logger = logging.getLogger(__name__)


def collect(plant: Plant, work: ExecutionContext | None = None) -> Memory:
    """Return the solved memory of `plant`. `work` runs the solves and receives their progress.

    The memory has only the goal record if no solution improves on the LQR and reaches the goal.
    """
    work = work or ExecutionContext()
    work.progress("Solve", 0.0)
    plant = plant.create_regulation_plant()
    collector, rng = _create_collector(plant, work), create_rng(plant.seed, "collection")
    goal_record = create_goal_record(collector.solver.lqr)

    def run_round(index: int) -> bool:
        start_count, solve_count = _ROUNDS[index]
        is_improvable = collector.add_solutions(_draw_errors(plant, rng, start_count), solve_count)
        work.progress("Solve", (index + 1) / (len(_ROUNDS) + 1))
        return is_improvable and collector.search_work < _SEARCH_BUDGET

    should_continue = run_round(0)
    if (weights := collector.choose_trackable_weights(plant)) is not None:
        _logger.info("The solutions are untrackable. Solving with input weights %s.", weights)
        task = replace(plant.task, input_weights=weights)
        collector = _create_collector(replace(plant, task=task), work)
        should_continue = run_round(0)
    for index in range(1, len(_ROUNDS)):
        should_continue = should_continue and run_round(index)
    collector.refine_solutions(rng)
    work.progress("Solve", 1.0)
    return Memory.join([goal_record, collector.build_memory(collector.trajectories)[1:]])


def _create_collector(plant: Plant, context: ExecutionContext) -> _Collector:
    collector = _Collector(plant, context)

    # The longest compile goes first. The last is for `simulate_regulator`, and uses an idle core.
    forward_kernel, backward_kernel = collector.solver.kernels
    simulator_kernel = CompiledSimulator(plant.dynamics).kernel
    compile_kernels([backward_kernel, forward_kernel, simulator_kernel], context)
    return collector


def _draw_errors(plant: Plant, rng: np.random.Generator, count: int) -> Floats:
    """Return the errors (count, nx) of starts and pushes."""
    push_count = count // _STARTS_PER_PUSH
    scenarios = draw_scenarios(plant, rng, count - push_count)
    scenarios += draw_push_scenarios(plant, rng, push_count)
    return np.asarray(plant.task.compute_state_error(rng.permutation(scenarios.initial_states)))


def compute_regulator_cost_ratio(plant: Plant, gain: Floats, initial_errors: Floats) -> float:
    """Return the total cost of the saturated `gain` (nu, nx) over that of solved trajectories.

    Both run on the ideal plant, from `initial_errors` (starts, nx).
    """
    collector, task = _Collector(plant, ExecutionContext(1)), plant.task
    offsets = np.zeros((len(initial_errors), task.horizon, task.nu))
    gain = collector.solver.extend_gain(gain)
    gains = np.broadcast_to(gain, (*offsets.shape, gain.shape[1]))
    rollouts = collector.solver.optimize(
        initial_errors, offsets, gains=gains, options=SolverOptions(iterations=0)
    )
    total_cost = rollouts.costs.sum()
    optimal_cost = np.minimum(rollouts.costs, collector.solve_from(rollouts).costs).sum()
    return float(total_cost / optimal_cost) if optimal_cost < total_cost else 1.0


def _add_speed_limits(plant: Plant) -> Plant:
    """Add state limits for the stepper speed caps, which the solver does not model."""
    actuation, task = plant.actuation, plant.task
    speed_caps = _SPEED_CAP_FACTOR * np.where(
        actuation.stepper_velocity_selector, actuation.max_speeds[:, None], np.inf
    ).min(axis=0)
    limits = np.clip(task.state_limits, -speed_caps, speed_caps)
    return replace(plant, task=replace(task, state_limits=limits))


class _Collector:
    def __init__(self, plant: Plant, context: ExecutionContext) -> None:
        plant = _add_speed_limits(plant.create_idealized_plant())
        self.plant, self.task, self.context = plant, plant.task, context
        self.solver = Solver(plant)
        nx, nu, steps = self.task.nx, self.task.nu, self.task.horizon
        shapes = ((0, steps, nx), (0, steps, nu), (0, nx), (0,))
        self.trajectories = Trajectories(*map(np.empty, shapes))
        self.has_local_optima = False
        self.search_work = 0

    @property
    def has_searched(self) -> bool:
        return self.search_work > 0

    def build_memory(self, trajectories: Trajectories) -> Memory:
        goal_record = create_goal_record(self.solver.lqr)
        return (
            Memory.join([goal_record, extract_records(self.solver, trajectories)])
            if len(trajectories)
            else goal_record
        )

    def add_solutions(self, initial_errors: Floats, solve_count: int) -> bool:
        """Solve `solve_count` of `initial_errors` (starts, nx), the memory's failures first.

        Return whether the memory failed or was suboptimal, so that another round may improve it.
        """
        # Until a search has been needed, the LQR is as good a guess as the memory, and far faster.
        policy = self._create_policy(self.trajectories[: None if self.has_searched else 0])
        rollouts = self._simulate_policy(policy, initial_errors)
        has_failed = ~self.solver.reaches_goal(rollouts)

        # A rollout that costs more than the nearest record's estimate is likely to be suboptimal.
        estimates = policy.memory.values[policy.select_records(initial_errors)]
        cost_ratios = estimates / np.fmax(rollouts.costs, np.finfo(float).tiny)
        rollouts = rollouts[np.lexsort((cost_ratios, ~has_failed))[:solve_count]]
        best = self.solve_from(rollouts)

        is_needed = self._is_better(best, rollouts)
        is_near_optimal = rollouts.costs.sum() <= _MAX_REGULATOR_COST_RATIO * best.costs.sum()
        if not len(self.trajectories) and is_near_optimal and not has_failed.any():
            is_needed[:] = False
        self.trajectories = Trajectories.join([self.trajectories, best[is_needed]])
        _logger.info(
            "The memory failed from %d of %d starts. Solved %d and kept %d.",
            *(has_failed.sum(), len(initial_errors), len(best), is_needed.sum()),
        )
        return bool(has_failed.any() or is_needed.any() or self.has_local_optima)

    def choose_trackable_weights(self, plant: Plant) -> Floats | None:
        """Return higher input weights (nu,) if saturation makes the memory fail from new starts.

        A saturated step has no feedback, so a run that leaves the trajectory there cannot return.
        """
        task, trajectories = self.task, self.trajectories
        if not self.has_local_optima:
            return None
        costs = compute_cost(
            task, wrap_angles(trajectories.errors, task.wrap), trajectories.offsets
        )
        low, high = _SATURATION_LEVEL * (task.input_limits - task.equilibrium_input)
        is_saturated = ((trajectories.offsets < low) | (trajectories.offsets > high)).any(axis=-1)

        # Each step counts by its cost, which leaves out the final approach.
        if (costs * is_saturated).sum() <= _UNTRACKABLE_SATURATION * costs.sum():
            return None
        errors = _draw_errors(plant, create_rng(plant.seed, "tracking"), _BATCH_SIZE)
        rollouts = self._simulate_policy(self._create_policy(trajectories), errors)
        if (~self.solver.reaches_goal(rollouts)).mean() < _UNTRACKABLE_FAILURE_RATE:
            return None
        typical_cost, ranges = (costs**2).sum() / costs.sum(), (high - low) / 2
        weights = 2 * _SATURATION_COST_RATIO * typical_cost / ranges**2
        return np.asarray(np.maximum(weights, task.input_weights))

    def solve_from(self, rollouts: Trajectories) -> Trajectories:
        """Return the best solution from the start of each of `rollouts`, its initial guess."""
        reaches_goal, best = self.solver.reaches_goal, self._descend(rollouts)

        # Descent is enough if the rollouts succeed, are nearly as good, and have no angle to wrap.
        is_probed = np.zeros(len(best), bool)
        is_nonlinear = rollouts.costs.sum() > _NONLINEAR_COST_RATIO * best.costs.sum()
        has_angles = self.task.wrap.any() and self._is_better(best, rollouts).any()
        has_failed = not reaches_goal(rollouts).all()
        if not self.has_searched and (has_failed or is_nonlinear or has_angles):
            is_probed[:_PROBE_COUNT] = True
            best = self._search(best, is_probed)
        return self._search(best, ~is_probed & (~reaches_goal(best) | self.has_local_optima))

    def refine_solutions(self, rng: np.random.Generator) -> None:
        """Re-solve each half of the trajectories from rollouts of the other half's records.

        A trajectory's own records would only reproduce it.
        """
        if len(self.trajectories) < 2 or not self.has_local_optima:
            return
        halves = [
            self.trajectories[rows]
            for rows in np.array_split(rng.permutation(len(self.trajectories)), 2)
        ]
        for index in (0, 1):
            policy = self._create_policy(halves[1 - index])
            rollouts = self._simulate_policy(policy, halves[index].errors[:, 0])
            halves[index] = replace_if_better(
                self.solver, halves[index], np.arange(len(rollouts)), self._descend(rollouts)
            )
        self.trajectories = Trajectories.join(halves)

    def _create_policy(self, trajectories: Trajectories) -> Policy:
        return create_nearest_policy(self.plant, self.build_memory(trajectories), Method())

    def _simulate_policy(self, policy: Policy, initial_errors: Floats) -> Trajectories:
        """Run `policy` until each run is at the goal, and then the LQR."""
        task, count = self.task, len(initial_errors)
        offsets = np.zeros((count, task.horizon, task.nu))
        arrival_steps = np.zeros(count, int)
        if len(policy) > 1:
            rows, errors = np.arange(count), initial_errors
            for step in range(task.horizon):
                is_running = np.isfinite(errors).all(axis=1) & ~task.is_at_goal(
                    wrap_angles(errors, task.wrap)
                )
                rows, errors = rows[is_running], errors[is_running]
                if not len(rows):
                    break
                previous = offsets[rows, step - 1]  # at first, the last step's zeros
                requests = policy(task.goal + errors) - task.equilibrium_input
                offsets[rows, step] = self.solver.command_filter.apply(requests, previous)
                arrival_steps[rows] += 1
                errors = self.solver.predict(errors, offsets[rows, step], previous)
        return self.solver.roll_out(initial_errors, offsets, arrival_steps)

    def _descend(self, guesses: Trajectories) -> Trajectories:
        solver = self.solver
        return self._solve_in_batches(
            lambda rows: solver.improve(guesses[rows], _DESCENT_OPTIONS), len(guesses)
        )

    def _search(self, solutions: Trajectories, mask: Bools) -> Trajectories:
        """Return `solutions`, improved by a multistart search where `mask` is set."""
        solver, rows = self.solver, np.flatnonzero(mask)
        if not len(rows):
            return solutions
        initial_errors = solutions.errors[rows, 0]
        searched = self._solve_in_batches(
            lambda batch: solve_multistart(solver, initial_errors[batch]), len(rows)
        )
        is_better = self._is_better(searched, solutions[rows])
        _logger.info("Searched from %d starts, and improved %d.", len(rows), is_better.sum())
        self.search_work += len(rows) * estimate_search_work(solver, self.plant.dynamics)
        self.has_local_optima |= bool(is_better.any())
        return replace_if_better(solver, solutions, rows, searched)

    def _solve_in_batches(self, solve: Callable[[slice], Trajectories], count: int) -> Trajectories:
        batches = self.context.split(count, _BATCH_SIZE)
        return Trajectories.join(list(self.context.map(solve, batches)))

    def _is_better(self, solutions: Trajectories, baselines: Trajectories) -> Bools:
        """Return whether each solution reaches the goal, where its baseline fails or costs more."""
        is_cheaper = (1 + _MAX_SUBOPTIMALITY) * solutions.costs < baselines.costs
        reaches_goal = self.solver.reaches_goal
        return np.asarray(reaches_goal(solutions) & (is_cheaper | ~reaches_goal(baselines)))
