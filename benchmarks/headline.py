"""Default builds from several seeds, evaluated on held-out scenarios against value iteration."""

from collections.abc import Sequence

import numpy as np

from benchmarks.chips import PROBLEMS
from benchmarks.cores import CORES
from benchmarks.markdown import Row, format_success_cells, format_table
from benchmarks.runner import BenchmarkRunner, Build, draw_benchmark_scenarios
from mbgen.artifacts.summary import format_percent
from mbgen.boards import measure
from mbgen.simulation import (
    Scenarios,
    SimulationResults,
    StateFeedback,
    SuccessStatistics,
    run_scenarios,
)
from mbgen.solve import iterate_values, supports_value_iteration

_GRID_NODE_COUNT = 600


def create_tables(
    runner: BenchmarkRunner,
    problems: Sequence[str] = PROBLEMS,
    seed_count: int = 5,
    run_count: int = 2000,
) -> str:
    """Return a Markdown table with one row per problem, pooled over `seed_count` builds.

    Each build is evaluated on its own `run_count` scenarios.
    """
    builds = [[runner.build_example(name, seed) for seed in range(seed_count)] for name in problems]
    rows = [
        _create_row(
            runner,
            seed_builds,
            draw_benchmark_scenarios(seed_builds[0].plant, seed_count * run_count),
        )
        for seed_builds in builds
    ]
    return format_table(rows)


def _create_row(runner: BenchmarkRunner, builds: Sequence[Build], scenarios: Scenarios) -> Row:
    plant, chunks = builds[0].plant, np.array_split(np.arange(len(scenarios)), len(builds))
    results = [
        run_scenarios(
            plant, build.controller, scenarios[indices], runner.context, stage="Evaluate the builds"
        )
        for build, indices in zip(builds, chunks, strict=True)
    ]
    statistics = SimulationResults.join(results).compute_success_statistics()
    footprints = [measure(build.artifacts.sources, plant, CORES["M0"]) for build in builds]
    summaries = [build.artifacts.manifest.summary for build in builds]
    return {
        "Problem": plant.name,
        **format_success_cells(statistics),
        "Value iteration": _format_optimal_cost(runner, builds[0], scenarios, statistics),
        "Records": _format_range([summary.records for summary in summaries]),
        "Flash, B": _format_range([footprint.flash_bytes for footprint in footprints]),
        "Instructions": _format_range([footprint.instructions for footprint in footprints]),
        "After a push": _format_pooled_rate([summary.stress.pushed for summary in summaries]),
        "Masses 10% off": _format_pooled_rate([summary.stress.mass_error for summary in summaries]),
        "Build, s": _format_range([round(build.time.wall_seconds) for build in builds]),
    }


def _format_optimal_cost(
    runner: BenchmarkRunner, build: Build, scenarios: Scenarios, statistics: SuccessStatistics
) -> str:
    plant = build.plant
    if not supports_value_iteration(plant.task):
        return "too many states"

    def measure_cost() -> float | None:
        greedy_policy = StateFeedback(
            iterate_values(plant, nodes=_GRID_NODE_COUNT, work=runner.context)
        )
        return runner.evaluate_controller(plant, greedy_policy, scenarios).mean_cost

    optimal_cost = runner.load_or_measure_peer(
        f"{plant.name}-optimum-{len(scenarios)}", measure_cost
    )
    return f"{optimal_cost:.4g}" + (
        f" (mbgen {statistics.mean_cost / optimal_cost - 1:+.1%})" if statistics.mean_cost else ""
    )


def _format_range(values: Sequence[int]) -> str:
    return " to ".join(f"{value:,}" for value in sorted({min(values), max(values)}))


def _format_pooled_rate(scores: Sequence[SuccessStatistics]) -> str:
    return format_percent(
        sum(score.successes for score in scores) / sum(score.runs for score in scores)
    )
