"""mbgen's solver against fatrop and Crocoddyl: CPU time per solve that reaches the goal.

A peer needs an initial guess, so it runs every recipe (arrival time, goal index and cost mode) from
every initial state. Its rows select recipes a posteriori: the fastest one, and the subset that
comes closest to mbgen's cost.
"""

import itertools
import math
import multiprocessing
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from benchmarks.markdown import Row, format_table
from benchmarks.solvers_peers import Peer, create_crocoddyl_solver, create_fatrop_solver
from mbgen.arrays import Floats
from mbgen.config import load_problem
from mbgen.execution.context import ExecutionContext, create_rng
from mbgen.resources import EXAMPLES
from mbgen.solve import Solver, Trajectories, solve_multistart
from mbgen.solve.search import compute_unwrapped_errors
from mbgen.task import Plant, compute_cost, load_plant

PROBLEMS = ("pendulum", "cartpole", "furuta")
_INITIAL_STATE_COUNT = 16
_ARRIVAL_FRACTIONS = (0.08, 0.25, 0.5)
_TOLERANCE = 1e-4  # relative to the cost, as in `solve_multistart`
_MAX_RESIDUAL = 1e-3  # of a peer's initial state, dynamics and input limit constraints
_TIMEOUT_S = 0.3  # CPU time per initial state, after which a recipe is discarded
_EQUAL_COST_RATIO = 1.01  # a cost within this factor of another counts as equal


@dataclass(frozen=True)
class SolverResult:
    """Total CPU time and costs. A sum adds the times and takes the elementwise minimum cost."""

    seconds: float
    costs: Floats
    """(initial states,) Infinite where the goal was not reached."""

    def __add__(self, other: SolverResult) -> SolverResult:
        return SolverResult(self.seconds + other.seconds, np.minimum(self.costs, other.costs))

    @property
    def seconds_per_solve(self) -> float:
        """CPU seconds per solve that reached the goal, or infinity if none did."""
        success_count = np.isfinite(self.costs).sum()
        return self.seconds / success_count if success_count else math.inf


def create_tables(
    context: ExecutionContext,
    problems: tuple[str, ...] = PROBLEMS,
    count: int = _INITIAL_STATE_COUNT,
) -> str:
    """Return a Markdown table of each solver's results on `count` initial states per problem."""
    rows = []
    for name in problems:
        context.progress("Solvers", len(rows) / 6 / len(problems))
        rows += [{"Problem": name, **row} for row in _measure_solvers(name, count)]
    return format_table(rows)


def _measure_solvers(name: str, state_count: int) -> list[Row]:
    plant = load_plant(load_problem(EXAMPLES / f"{name}.toml"))
    solver = Solver(plant)
    initial_errors = plant.task.compute_state_error(
        plant.task.draw_initial_states(create_rng(0, "solver benchmark"), state_count)
    )
    solve_multistart(solver, initial_errors[:1])  # compiles and loads the kernels
    mbgen_result = _measure_mbgen(solver, [initial_errors])
    results = {
        "mbgen, as a batch": mbgen_result,
        "mbgen, one at a time": _measure_mbgen(solver, np.split(initial_errors, state_count)),
    }
    for label, create_peer in (
        ("fatrop", create_fatrop_solver),
        ("BoxFDDP", create_crocoddyl_solver),
    ):
        runner = _PeerRunner(
            plant, solver, cache(partial(create_peer, plant)), initial_errors, mbgen_result.costs
        )
        recipes = itertools.product(_ARRIVAL_FRACTIONS, (0, 1), ("true", "smooth", "staged"))
        recipe_results = [
            result for recipe in recipes if (result := runner.run_in_subprocess(*recipe))
        ]
        results[f"{label}, fastest recipe"] = min(
            recipe_results, key=lambda result: result.seconds_per_solve
        )
        recipe_count, combined = _select_recipes(recipe_results, mbgen_result.costs)
        results[f"{label}, best of {recipe_count}"] = combined
    return [_create_row(label, result, mbgen_result) for label, result in results.items()]


def _measure_mbgen(solver: Solver, batches: list[Floats]) -> SolverResult:
    start_time = time.process_time()
    trajectories = Trajectories.join([solve_multistart(solver, batch) for batch in batches])
    seconds = time.process_time() - start_time
    return SolverResult(
        seconds, np.where(solver.reaches_goal(trajectories), trajectories.costs, np.inf)
    )


@dataclass
class _PeerRunner:
    """Runs one peer on one problem. Only the time inside the peer is measured."""

    plant: Plant
    solver: Solver
    get_peer: Callable[[int], Peer]
    """Returns the peer for a horizon in steps."""
    initial_errors: Floats
    reference_costs: Floats
    """mbgen's costs, which scale the peer's stopping tolerance."""

    def run_in_subprocess(
        self, arrival_fraction: float, goal_index: int, cost_mode: str
    ) -> SolverResult | None:
        """Call `run_recipe` in a subprocess with a CPU timeout, since fatrop may not terminate.

        Returns None on timeout.
        """

        def run_child() -> None:
            signal.setitimer(signal.ITIMER_PROF, _TIMEOUT_S * len(self.initial_errors))
            sender.send(self.run_recipe(arrival_fraction, goal_index, cost_mode))

        for fraction in (arrival_fraction, 1):  # compile before the fork, to fill the cache
            self.get_peer(math.ceil(fraction * self.plant.task.horizon))
        receiver, sender = multiprocessing.Pipe(duplex=False)
        process = multiprocessing.get_context("fork").Process(target=run_child)
        process.start()
        process.join()
        if process.exitcode == -signal.SIGPROF:
            return None
        sender.close()
        return receiver.recv()

    def run_recipe(self, arrival_fraction: float, goal_index: int, cost_mode: str) -> SolverResult:
        """Solve from a linear guess that reaches the goal at `arrival_fraction` of the horizon.

        `goal_index` 0 is the goal nearest to the unforced trajectory. With `cost_mode` "smooth",
        the cost does not wrap angles; "staged" first solves mbgen's relaxed problem up to the
        arrival time.
        """
        task, arrival_steps = self.plant.task, math.ceil(arrival_fraction * self.plant.task.horizon)
        ramp = np.clip(1 - np.arange(task.horizon + 1) / arrival_steps, 0, 1)[:, None]
        solve_full, solve_short = self.get_peer(task.horizon), self.get_peer(arrival_steps)
        initial_errors = compute_unwrapped_errors(
            self.solver, self.initial_errors, np.array([arrival_steps])
        )[0, :, goal_index]
        seconds, costs = 0.0, []
        for initial_error, tolerance in zip(
            initial_errors, _TOLERANCE * self.reference_costs, strict=True
        ):
            errors, offsets = ramp * initial_error, np.zeros((task.horizon, task.nu))
            start_time = time.process_time()
            if cost_mode == "staged":
                guess = errors[: arrival_steps + 1], offsets[:arrival_steps]
                errors[: arrival_steps + 1], offsets[:arrival_steps] = solve_short(
                    *guess, np.r_[0, 3, 0.01], tolerance
                )
            solution = solve_full(
                errors, offsets, np.r_[cost_mode != "smooth", 1.0, 1.0], tolerance
            )
            seconds += time.process_time() - start_time
            costs.append(compute_feasible_cost(self.solver, self.plant, initial_error, *solution))
        return SolverResult(seconds, np.array(costs))


def compute_feasible_cost(
    solver: Solver, plant: Plant, initial_error: Floats, errors: Floats, offsets: Floats
) -> float:
    """Return the cost of a peer's trajectory, or infinity if it is infeasible or misses the goal.

    `errors` (steps + 1, nx) must begin at `initial_error` (nx,) and satisfy the dynamics under
    `offsets` (steps, nu), which must be within the input limits. A peer that does not converge
    returns its last iterate, which may violate all of these.
    """
    task = plant.task
    predicted = plant.smooth_dynamics.shift_origin(task.goal, task.equilibrium_input).predict(
        errors[:-1], offsets
    )
    defects = np.vstack([initial_error, predicted]) - errors
    limit_violations = offsets - np.clip(offsets, *(task.input_limits - task.equilibrium_input))
    wrapped = task.compute_state_error(task.goal + errors)
    cost = compute_cost(task, wrapped[:-1], offsets).sum() + solver.compute_terminal_cost(
        wrapped[-1]
    )
    trajectory = Trajectories(errors[None, :-1], offsets[None], errors[-1:], np.array([cost]))
    is_feasible = all(
        np.abs(residual).max() <= _MAX_RESIDUAL for residual in (defects, limit_violations)
    )
    return float(cost) if is_feasible and solver.reaches_goal(trajectory)[0] else math.inf


def _select_recipes(recipes: list[SolverResult], target_costs: Floats) -> tuple[int, SolverResult]:
    """Return the size and result of the fastest subset of `recipes` that matches a cost.

    That cost is the total of `target_costs` or of all recipes combined, whichever is higher.
    """
    subsets = [
        (size, sum(chosen[1:], chosen[0]))
        for size in (*range(1, 6), len(recipes))
        for chosen in itertools.combinations(recipes, size)
    ]
    reached = np.isfinite(subsets[-1][1].costs)
    max_cost = _EQUAL_COST_RATIO * max(
        target_costs[reached].sum(), subsets[-1][1].costs[reached].sum()
    )
    eligible = [subset for subset in subsets if subset[1].costs[reached].sum() <= max_cost]
    return min(eligible, key=lambda subset: subset[1].seconds)


def _create_row(label: str, result: SolverResult, mbgen_result: SolverResult) -> Row:
    mask = np.isfinite(result.costs) & np.isfinite(mbgen_result.costs)
    return {
        "Solver": label,
        "Reached": f"{np.isfinite(result.costs).sum()} of {len(mask)}",
        "Cost / mbgen's": f"{result.costs[mask].sum() / mbgen_result.costs[mask].sum():.3f}",
        "CPU per solve": f"{1000 * result.seconds_per_solve:.3g} ms"
        if result.seconds_per_solve < 1
        else f"{result.seconds_per_solve:.2f} s",
        "Time / batch's": f"{result.seconds_per_solve / mbgen_result.seconds_per_solve:.1f}",
    }


if __name__ == "__main__":
    print(create_tables(ExecutionContext(1)))
