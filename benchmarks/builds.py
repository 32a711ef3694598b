"""Cold build times of this checkout and of a baseline revision, and the quality of their C."""

import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from benchmarks.cores import CORES
from benchmarks.markdown import Row, format_table
from benchmarks.runner import (
    ROOT,
    BenchmarkRunner,
    Build,
    draw_benchmark_scenarios,
    time_build,
)
from mbgen.artifacts import open_output
from mbgen.boards import measure
from mbgen.codegen import CompiledController, SilDevice
from mbgen.errors import InputError
from mbgen.resources import EXAMPLES
from mbgen.task import Plant, Task

PROBLEMS = ("pendulum", "cartpole", "furuta", "qube", "wheel", "quadrotor", "dfki_acrobot")
FIRST_RELEASE = "c1cd77c"
_RUN_COUNT = 3000


@dataclass(frozen=True)
class BuildResult:
    """One build's times and verdict, and its C's results on the common scenarios."""

    label: str
    wall_seconds: float
    cpu_seconds: float
    passed: bool
    successes: int
    run_count: int
    mean_cost: float | None
    flash_bytes: int
    instructions: int
    task_differences: Sequence[str] = ()
    """The fields of `Task` in which the task that it was built for differs from the common one."""


def create_tables(
    runner: BenchmarkRunner,
    problems: Sequence[str] = PROBLEMS,
    baseline_revision: str = FIRST_RELEASE,
    run_count: int = _RUN_COUNT,
) -> str:
    """Measure `problems`, and return a Markdown table of them and of the other stored problems.

    Each of `problems` is the name of an example or the path of a problem file. The results are
    stored in `builds.json` after each problem.
    """
    paths = [_remove_leaderboard_budget(runner, find_problem(problem)) for problem in problems]
    stored = runner.load_results("builds", {})
    with tempfile.TemporaryDirectory() as directory:
        baseline_checkout = Path(directory)
        extract_revision(baseline_revision, baseline_checkout)
        for checkout in (baseline_checkout, ROOT):  # as in an installed package
            subprocess.run([sys.executable, "-m", "compileall", "-q", checkout / "mbgen"])
        for path in paths:
            baseline = _build_cold(runner, path, baseline_checkout, "baseline")
            current = _build_cold(runner, path, ROOT, "current")
            stored[path.stem] = [
                asdict(_evaluate_build(runner, label, build, current.plant, run_count))
                for label, build in ((baseline_revision, baseline), ("current", current))
            ]
            runner.store_results("builds", stored)

    names = [name for name in dict.fromkeys([*PROBLEMS, *stored]) if name in stored]
    rows = []
    for name in names:
        rows += format_rows(name, *(BuildResult(**values) for values in stored[name]))
    return format_table(rows)


def extract_revision(revision: str, output_directory: Path) -> None:
    """Write the files of this repository at the git `revision` to `output_directory`."""
    command = ["git", "archive", "--format=tar", "--end-of-options", revision]
    process = subprocess.run(command, cwd=ROOT, capture_output=True)
    if process.returncode:
        raise InputError(
            f"Cannot extract --baseline {revision}: "
            f"{process.stderr.decode(errors='replace').strip()}. "
            "Give a git revision, in a clone with the full history."
        )
    with tarfile.open(fileobj=io.BytesIO(process.stdout)) as archive:
        archive.extractall(output_directory)


def format_rows(problem: str, baseline: BuildResult, current: BuildResult) -> list[Row]:
    """Return a table row for each build. The second has the ratios between them."""
    ratios = {
        "Speedup, wall": f"{baseline.wall_seconds / current.wall_seconds:.2f}",
        "Speedup, CPU": f"{baseline.cpu_seconds / current.cpu_seconds:.2f}",
    }
    if baseline.task_differences:
        ratios["Cost change"] = f"tasks differ in {', '.join(baseline.task_differences)}"
    elif baseline.mean_cost and current.mean_cost:
        ratios["Cost change"] = f"{current.mean_cost / baseline.mean_cost - 1:+.1%}"
    return [
        {
            "Problem": problem,
            "Revision": result.label,
            "Wall, s": f"{result.wall_seconds:.1f}",
            "CPU, s": f"{result.cpu_seconds:.1f}",
            "Verdict": "passed" if result.passed else "failed",
            "Successes": f"{result.successes:,} of {result.run_count:,}",
            "Mean cost": result.mean_cost,
            "Flash, B": result.flash_bytes,
            "Instructions": result.instructions,
            **ratio_cells,
        }
        for result, ratio_cells in ((baseline, {}), (current, ratios))
    ]


def find_problem(problem: str) -> Path:
    """Return the file of `problem`, which is the name of an example or a path."""
    for path in (EXAMPLES / f"{problem}.toml", Path(problem)):
        if path.is_file():
            return path.resolve()
    raise InputError(
        f"--problem {problem} is neither an example nor a file. "
        f"Give a problem file, or an example such as {', '.join(PROBLEMS)}."
    )


def _remove_leaderboard_budget(runner: BenchmarkRunner, problem: Path) -> Path:
    """Return `problem`, but a DFKI example without the `[budget]` that makes it tune for longer."""
    if problem.parent != EXAMPLES.resolve() or not problem.match("dfki_*"):
        return problem
    directory = shutil.copytree(EXAMPLES, runner.directory / "no-budget", dirs_exist_ok=True)
    text = problem.read_text(encoding="utf-8").partition("[budget]")[0]  # it is the last table
    (directory / problem.name).write_text(text, encoding="utf-8")
    return directory / problem.name


def _build_cold(runner: BenchmarkRunner, problem: Path, checkout: Path, label: str) -> Build:
    """Build `problem` with the mbgen in `checkout`, with mbgen's compile cache empty."""
    output_directory = runner.directory / "builds" / label / problem.stem
    stage = f"Build {problem.stem} ({label})"
    runner.context.progress(stage, 0.0)
    build_time = time_build(problem, output_directory, [f"--jobs={runner.context.jobs}"], checkout)
    runner.context.progress(stage, 1.0)
    return Build(output_directory, open_output(output_directory, stale_ok=True), build_time)


def _evaluate_build(
    runner: BenchmarkRunner, label: str, build: Build, plant: Plant, run_count: int
) -> BuildResult:
    """Run the C of `build` on `plant`, which gives the task and the scenarios."""
    sources = build.artifacts.sources
    device = SilDevice(plant, sources)
    statistics = runner.evaluate_controller(
        plant, CompiledController(device, device), draw_benchmark_scenarios(plant, run_count)
    )
    footprint = measure(sources, plant, CORES["M0"])
    return BuildResult(
        label,
        round(build.time.wall_seconds, 2),
        round(build.time.cpu_seconds, 2),
        build.artifacts.manifest.summary.verdict.passed,
        statistics.successes,
        statistics.runs,
        statistics.mean_cost,
        footprint.flash_bytes,
        footprint.instructions,
        find_task_differences(build.plant.task, plant.task),
    )


def find_task_differences(first: Task, second: Task) -> list[str]:
    """Return the names of the numeric fields that differ by more than rounding."""
    return [
        name
        for name, value in asdict(first).items()
        if isinstance(value, int | float | np.ndarray)
        and not np.allclose(value, getattr(second, name))
    ]
