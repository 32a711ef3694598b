"""Default builds of the plants in `plants/`, against a saturated LQR for each plant."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.markdown import Row, format_table
from benchmarks.runner import BenchmarkRunner, Build, draw_benchmark_scenarios
from mbgen.simulation import StateFeedback, run_scenarios
from mbgen.solve import design_lqr

PLANT_DIRECTORY = Path(__file__).parent / "plants"
_RUN_COUNT = 200


def create_tables(runner: BenchmarkRunner) -> str:
    """Return a Markdown table with one row per plant."""
    paths = sorted(PLANT_DIRECTORY.glob("*.toml"))
    return format_table([create_row(runner, runner.build_problem(path)) for path in paths])


def create_row(runner: BenchmarkRunner, build: Build) -> Row:
    """Return a table row that compares `build` with the LQR on the same scenarios."""
    plant, summary = build.plant, build.artifacts.manifest.summary
    task = plant.task
    gain = design_lqr(plant).gain
    scenarios = draw_benchmark_scenarios(plant, _RUN_COUNT)
    lqr = StateFeedback(
        lambda states: np.clip(
            task.equilibrium_input + task.compute_state_error(states) @ gain.T, *task.input_limits
        )
    )

    # Without a deadline, a run that misses the tolerance still accumulates its full cost.
    plant_without_deadline = replace(plant, task=replace(task, deadline=task.steps + 1))
    mbgen_results, lqr_results = (
        run_scenarios(plant_without_deadline, controller, scenarios, runner.context)
        for controller in (build.controller, lqr)
    )
    is_complete = mbgen_results.succeeded & lqr_results.succeeded
    cost_ratio = mbgen_results.costs[is_complete].sum() / lqr_results.costs[is_complete].sum()
    score, stability = summary.verdict.score, summary.verdict.stability
    return {
        "Plant": plant.name,
        "Rig": "yes" if plant.problem.rig.model_dump(exclude_defaults=True) else "no",
        "Verdict": summary.verdict.label,
        "Successes": f"{score.successes:,} of {score.runs:,}",
        "Regulator's success": f"{runner.evaluate_controller(plant, lqr, scenarios).rate:.1%}",
        "Cost / regulator's": f"{cost_ratio:.3f}" if is_complete.any() else None,
        "Phase margin, deg": stability.phase_margin_deg and round(stability.phase_margin_deg),
        "Records": summary.records,
        "Flash, B": summary.footprint.flash_bytes,
        "Build, s": round(build.time.wall_seconds),
    }
