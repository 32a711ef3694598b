"""The wall time of each command and Python call, on the smallest and the largest chain."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import mbgen
from benchmarks.large import CHAINS, write_chain_problem
from benchmarks.markdown import format_table
from benchmarks.runner import ROOT, BenchmarkRunner, Build, draw_benchmark_scenarios
from mbgen.arrays import Floats

_BATCH_SIZE = 10_000


def create_tables(runner: BenchmarkRunner) -> str:
    """Return a Markdown table with one row per command or call, and one column per chain."""
    rows: dict[str, dict[str, object]] = {}
    for chain in ((1, 1), CHAINS[-1]):
        problem = write_chain_problem(runner, *chain)
        build = runner.build_problem(problem)
        with tempfile.TemporaryDirectory() as directory:
            times = {"`mbgen build`": build.time.wall_seconds}
            times |= _time_commands(build, problem, Path(directory))
            times |= _time_calls(build, Path(directory))
        for label, seconds in times.items():
            text = f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
            rows.setdefault(label, {"": label})[f"{build.plant.task.nx} states"] = text
    return format_table(list(rows.values()))


def _draw_start(build: Build) -> Floats:
    return draw_benchmark_scenarios(build.plant, 1).initial_states[0]


def _time_commands(build: Build, problem: Path, directory: Path) -> Iterator[tuple[str, float]]:
    run = mbgen.simulate(build.artifacts, _draw_start(build))
    header = ",".join(["time_s", *build.plant.layout.states, *build.plant.layout.inputs])
    samples = np.c_[run.times[:-1], run.states[:-1], run.inputs]
    np.savetxt(directory / "run.csv", samples, delimiter=",", header=header, comments="")
    commands = {
        "--help": [],
        "init": [problem.with_suffix(".xml")],
        "check": [problem],
        "validate": [build.directory],
        "export": [build.directory, "--format=cmake", "--out=package"],
        "replay": [build.directory, "run.csv"],
    }
    environment = os.environ | {"MBGEN_CACHE": str(directory / "cache"), "PYTHONPATH": str(ROOT)}
    for name, arguments in commands.items():
        command, start_time = [sys.executable, "-m", "mbgen", name, *arguments], time.perf_counter()
        subprocess.run(command, cwd=directory, env=environment, capture_output=True, check=True)
        yield f"`mbgen {name}`", time.perf_counter() - start_time


def _time_calls(build: Build, directory: Path) -> Iterator[tuple[str, float]]:
    output, state = build.artifacts, _draw_start(build)
    controller, batch_controller = mbgen.load_controller(output), mbgen.load_controller(output)
    run, states = mbgen.simulate(output, state), np.tile(state, (_BATCH_SIZE, 1))
    calls: dict[str, Callable[[], object]] = {
        "`open_output`": lambda: mbgen.open_output(build.directory).plant,
        "`load_controller`": lambda: mbgen.load_controller(output),
        "`step`": lambda: controller.step(state),
        f"`step`, {_BATCH_SIZE:,} runs": lambda: batch_controller.step(states),
        "`simulate`": lambda: mbgen.simulate(output, state),
        "`plot_trajectory`": lambda: mbgen.plot_trajectory(run, directory / "run.png"),
    }
    for label, call in calls.items():
        count, seconds = timeit.Timer(call).autorange()
        yield label, seconds / count
