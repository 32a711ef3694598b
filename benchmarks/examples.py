"""Default builds of the examples that no other part covers, and of two dm_control models."""

import shutil
from collections.abc import Iterator
from importlib.resources import files

from benchmarks.chips import PROBLEMS
from benchmarks.cores import CORES
from benchmarks.markdown import Row, format_success_cells, format_table
from benchmarks.runner import BenchmarkRunner, Build
from mbgen.boards import measure
from mbgen.commands.init import init
from mbgen.commands.validate import validate_output
from mbgen.resources import EXAMPLES


def create_tables(runner: BenchmarkRunner) -> str:
    """Return a Markdown table with one row per problem."""
    return format_table(list(_create_rows(runner)))


def _create_rows(runner: BenchmarkRunner) -> Iterator[Row]:
    names = {path.stem for path in EXAMPLES.glob("*.toml") if not path.match("dfki_*")}
    for name in sorted(names - {*PROBLEMS, "double_cartpole"}):
        build = runner.build_example(name)
        yield create_build_row(name, build)
        if name == "qube":
            doubled_delay = [f"rig.delay_ms={2 * build.plant.problem.rig.delay_ms}"]
            validation = validate_output(
                build.directory, changes=doubled_delay, work=runner.context
            )
            yield {
                "Problem": "qube, same C, delay doubled",
                **format_success_cells(validation.verdict.score),
            }

    directory = runner.directory / "dm_control"
    shutil.rmtree(directory, ignore_errors=True)  # `init` overwrites nothing
    for name in ("pendulum", "cartpole"):
        init_result = init(str(files("dm_control") / "suite" / f"{name}.xml"), directory)
        yield create_build_row(
            f"dm_control's {name}", runner.build_problem(init_result.problem_file)
        )


def create_build_row(label: str, build: Build) -> Row:
    """Return the validation result, Cortex-M0 footprint and build time as a table row."""
    summary = build.artifacts.manifest.summary
    footprint = measure(build.artifacts.sources, build.plant, CORES["M0"])
    return {
        "Problem": label,
        **format_success_cells(summary.verdict.score),
        "Verdict": "passed" if summary.verdict.passed else "failed",
        "Records": summary.records,
        "Function": f"`_{footprint.function}`",
        "Flash, B": footprint.flash_bytes,
        "Instructions": footprint.instructions,
        "Build, s": round(build.time.wall_seconds),
    }
