"""Shared by all parts: cached mbgen builds, stored peer results, and evaluation scenarios."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mbgen.artifacts import BuildArtifacts, open_output
from mbgen.artifacts.checkpoints import MEMORY_FILE_NAME
from mbgen.artifacts.snapshot import Snapshot
from mbgen.codegen import CompiledController, SilDevice
from mbgen.config import load_problem
from mbgen.errors import ToolError
from mbgen.execution.context import ExecutionContext, create_rng
from mbgen.execution.hashing import compute_fingerprint
from mbgen.memory import load_memory
from mbgen.resources import EXAMPLES
from mbgen.simulation import Controller, Scenarios, SuccessStatistics, draw_scenarios, run_scenarios
from mbgen.synthesis import create_controller_spec
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.task import Plant

ROOT = Path(__file__).resolve().parent.parent
RESULTS_DIRECTORY = ROOT / "benchmarks" / "results"


@dataclass(frozen=True)
class BuildTime:
    """The duration and memory of one `mbgen build`. The CPU time includes its compilers."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


@dataclass(frozen=True)
class Build:
    """The output directory of one `mbgen build`, its artifacts, and its duration."""

    directory: Path
    artifacts: BuildArtifacts
    time: BuildTime

    @property
    def plant(self) -> Plant:
        return self.artifacts.plant

    @property
    def controller(self) -> CompiledController:
        """The generated C, compiled for the host."""
        device = SilDevice(self.plant, self.artifacts.sources)
        return CompiledController(device, device)

    def create_training_environment(self, context: ExecutionContext) -> TrainingEnvironment:
        """Return mbgen's training scenarios, closed loop and loss for this build's memory."""
        memory, _ = load_memory(self.directory / MEMORY_FILE_NAME)
        spec, policy = create_controller_spec(self.plant, memory)
        return TrainingEnvironment(spec, policy.memory, context)


@dataclass(frozen=True)
class BenchmarkRunner:
    """The build cache, execution context and peer result store of one benchmark run."""

    directory: Path
    context: ExecutionContext
    keep_peers: bool = False
    results_directory: Path = RESULTS_DIRECTORY

    def build_example(self, name: str, seed: int = 0) -> Build:
        """Return the default build of the bundled example `name`, with `method.seed` = `seed`."""
        examples_directory = shutil.copytree(
            EXAMPLES, self.directory / f"seed-{seed}", dirs_exist_ok=True
        )
        with (examples_directory / f"{name}.toml").open("a", encoding="utf-8") as file:
            file.write(f"\n[method]\nseed = {seed}\n" * (seed != 0))
        return self.build_problem(examples_directory / f"{name}.toml")

    def build_problem(self, problem: Path) -> Build:
        """Run and time `mbgen build` on the file `problem`, with an empty compile cache.

        The output is reused if the same mbgen source has already built the same problem.
        """
        key = f"{problem.stem}-{Snapshot.of(load_problem(problem)).hash()[:8]}"
        output_directory = self.directory / compute_fingerprint()[:8] / key
        timing_path = output_directory.with_suffix(".time.json")
        if not timing_path.exists():
            self.context.progress(f"Build {key}", 0.0)
            build_time = time_build(problem, output_directory, [f"--jobs={self.context.jobs}"])
            timing_path.write_text(json.dumps(asdict(build_time)))
            self.context.progress(f"Build {key}", 1.0)
        build_time = BuildTime(**json.loads(timing_path.read_text()))
        return Build(output_directory, open_output(output_directory), build_time)

    def load_results(self, name: str, default: Any) -> Any:
        """Return the parsed JSON of `<name>.json`, or `default` if the file does not exist."""
        path = self.results_directory / f"{name}.json"
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else default

    def store_results(self, name: str, results: Any) -> None:
        """Write `results` to `<name>.json`."""
        text = json.dumps(results, indent=1)
        self.results_directory.mkdir(parents=True, exist_ok=True)
        (self.results_directory / f"{name}.json").write_text(text + "\n", encoding="utf-8")

    def load_or_measure_peer(self, name: str, measure: Callable[[], Any]) -> Any:
        """Call `measure`, store its result in `<name>.json`, and return the parsed JSON.

        With `keep_peers`, an existing file is returned without calling `measure`.
        """
        if not self.keep_peers or self.load_results(name, None) is None:
            self.store_results(name, measure())
        return self.load_results(name, None)

    def evaluate_controller(
        self, plant: Plant, controller: Controller, scenarios: Scenarios
    ) -> SuccessStatistics:
        """Simulate `controller` on `scenarios` and return the success statistics."""
        stage = f"Evaluate on {plant.name}"
        return run_scenarios(
            plant, controller, scenarios, self.context, stage=stage
        ).compute_success_statistics()


def time_build(
    problem: Path,
    output_directory: Path,
    options: Sequence[str],
    checkout: Path = ROOT,
) -> BuildTime:
    """Run `mbgen build` with an empty compile cache, and replace `output_directory` by its output.

    The mbgen package is that in `checkout`. It gets the command line `options`.
    """
    shutil.rmtree(output_directory, ignore_errors=True)  # or the build resumes from checkpoints
    command = [sys.executable, "-m", "mbgen", "build", problem.resolve(), *options]
    command += ["--out", output_directory.resolve()]
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"MBGEN_CACHE": cache_directory, "PYTHONPATH": str(checkout)}
        start_time = time.perf_counter()
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=checkout, env=environment, **pipes) as process:
            messages = process.stderr.read()
            usage = os.wait4(process.pid, 0)[2]
        wall_seconds = time.perf_counter() - start_time
    if not (output_directory / "manifest.json").exists():
        raise ToolError(f"Cannot build {problem}:\n{messages.decode(errors='replace')}")
    return BuildTime(wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def draw_benchmark_scenarios(plant: Plant, count: int) -> Scenarios:
    """Draw `count` scenarios from a random stream that training and validation do not use."""
    return draw_scenarios(plant, create_rng(0, "benchmark"), count)
