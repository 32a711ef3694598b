"""The emitted C of the `dfki_*` examples, scored as on DFKI's double pendulum leaderboards."""

import numpy as np

from benchmarks.hard import create_summary_row
from benchmarks.leaderboard_scores import score_performance, score_robustness, score_uptime
from benchmarks.markdown import Row, format_table
from benchmarks.runner import BenchmarkRunner, Build

_BUILD_COLUMNS = ("Problem", "Verdict", "Flash, B", "Instructions", "Masses 10% off")

# The best published scores: v3, v2 performance and v2 robustness.
_PUBLISHED_SCORES = {"acrobot": (0.658, 0.655, 0.751), "pendubot": (0.799, 0.682, 0.913)}


def create_tables(runner: BenchmarkRunner) -> str:
    """Return Markdown tables of the v3 scores, and of the smooth controllers' v2 scores."""
    uptime_rows, smooth_rows = [], []
    for robot, (uptime, performance, robustness) in _PUBLISHED_SCORES.items():
        build = runner.build_example(f"dfki_{robot}")
        scores = score_uptime(build.plant, build.controller)
        uptime_rows.append(
            _describe_build(build)
            | {f"v3, mean of {len(scores)}": f"{scores.mean():.3f}"}
            | {"Standard deviation": f"{scores.std():.3f}", "Best published": str(uptime)}
        )

        build = runner.build_example(f"dfki_{robot}_smooth")
        score, costs = score_performance(build.plant, build.controller)
        fractions = score_robustness(build.plant, build.controller)
        smooth_rows.append(
            _describe_build(build)
            | {"v2 performance (published)": f"{score:.3f} ({performance})"}
            | {f"Costs: {', '.join(costs)}": ", ".join(f"{cost:.3g}" for cost in costs.values())}
            | {"v2 robustness (published)": f"{np.mean([*fractions.values()]):.3f} ({robustness})"}
            | {", ".join(fractions).capitalize(): ", ".join(f"{f:.2f}" for f in fractions.values())}
        )
    return f"{format_table(uptime_rows)}\n\n{format_table(smooth_rows)}"


def _describe_build(build: Build) -> Row:
    row = create_summary_row(build)
    return {column: row[column] for column in _BUILD_COLUMNS}
