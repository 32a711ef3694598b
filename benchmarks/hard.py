"""Swing-ups with six and eight states."""

import shutil
from importlib.resources import files
from pathlib import Path

from benchmarks.markdown import Row, format_success_cells, format_table
from benchmarks.runner import BenchmarkRunner, Build
from mbgen.commands.init import init

TRIPLE_PROBLEM_PATH = Path(__file__).parent / "rigs" / "triple_cart.toml"
_GYMNASIUM_MODEL = "envs/mujoco/assets/inverted_double_pendulum.xml"


def create_tables(runner: BenchmarkRunner, triple_model: Path | None) -> str:
    """Return a Markdown table. Without the MJCF `triple_model`, its row is the stored one."""
    directory = runner.directory / "hard"
    shutil.rmtree(directory, ignore_errors=True)  # `init` overwrites nothing
    gymnasium_problem = init(str(files("gymnasium") / _GYMNASIUM_MODEL), directory).problem_file
    builds = [runner.build_example("double_cartpole"), runner.build_problem(gymnasium_problem)]
    if triple_model:
        shutil.copyfile(triple_model, directory / "triple_pendulum.xml")
        triple_build = runner.build_problem(Path(shutil.copy(TRIPLE_PROBLEM_PATH, directory)))
        runner.store_results("triple_cart", create_summary_row(triple_build))
    return format_table([*map(create_summary_row, builds), runner.load_results("triple_cart", {})])


def create_summary_row(build: Build) -> Row:
    """Return the build's own verdict and footprint, and its CPU time."""
    summary = build.artifacts.manifest.summary
    return {
        "Problem": build.plant.name,
        "States": build.plant.task.nx,
        "Verdict": summary.verdict.label,
        "Successes": format_success_cells(summary.verdict.score)["Successes"],
        "Masses 10% off": f"{summary.stress.mass_error.rate:.1%}",
        "Records": summary.records,
        "Flash, B": summary.footprint.flash_bytes,
        "Instructions": summary.footprint.instructions,
        "Build, CPU s": round(build.time.cpu_seconds),
    }
