"""Time and memory at 1x and 10x the default size: `python benchmarks/scale.py [JOB ...]`.

Each measurement runs in a new single-threaded process. Time is that process's CPU time, which
excludes the compiler. Memory is its peak resident set size. Requires Linux.

A job is a function that takes a size and returns the callable to time. Its name is the JOB argument
and the row label.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module

import numpy as np
from threadpoolctl import threadpool_limits

import mbgen
from mbgen.fixed_point import quantize_policy
from mbgen.resources import EXAMPLES
from mbgen.synthesis import create_controller_spec
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.prune import prune_records, shortlist_records
from mbgen.synthesis.tune import TuningOptions, tune_policy

SERIAL_CONTEXT = mbgen.ExecutionContext(1)


def load_pendulum(*changes):
    """Load the pendulum example with the problem overrides `changes`."""
    return mbgen.load_plant(mbgen.load_problem(EXAMPLES / "pendulum.toml", changes))


def horizon(steps):
    """Job: `collect` with a horizon of `steps` control periods."""
    plant = load_pendulum(f"horizon_s={steps / 25}")
    return lambda: mbgen.collect(plant, SERIAL_CONTEXT)


def starts(count):
    """Job: `collect` from `count` initial states."""
    plant, collect_module = load_pendulum(), import_module("mbgen.memory.collect")
    round_count = len(collect_module._ROUNDS)
    collect_module._ROUNDS = ((count // round_count,) * 2,) * round_count
    return lambda: mbgen.collect(plant, SERIAL_CONTEXT)


def create_training_inputs(count):
    """Return a training environment and a policy of `count` perturbed copies of solved records."""
    plant, rng = load_pendulum(), np.random.default_rng(0)
    memory = mbgen.collect(plant, SERIAL_CONTEXT)
    spec, policy = create_controller_spec(plant, memory)
    records = memory[np.r_[0, rng.integers(len(memory), size=count - 1)]]
    records = replace(records, errors=records.errors * rng.normal(1, 0.01, (count, 1)))
    return TrainingEnvironment(spec, memory, SERIAL_CONTEXT), replace(
        policy, memory=records.apply_symmetry(policy.symmetry_index)
    )


def solved_records(count):
    """Job: shortlist at most 80 of `count` records."""
    environment, policy = create_training_inputs(count)
    return lambda: shortlist_records(environment, policy, 80)


def pruned_records(count):
    """Job: prune `count` records to half as many."""
    environment, policy = create_training_inputs(count)
    return lambda: prune_records(environment, policy, count // 2)


def tuned_records(count):
    """Job: tune a policy of `count` records for 30 iterations."""
    environment, policy = create_training_inputs(count)
    return lambda: tune_policy(environment, policy, TuningOptions(30, (0.1, 0.1)))


def runs(count):
    """Job: validate on `count` runs of two steps each.

    Only 12 runs keep their trajectories, so longer runs use no more memory.
    """
    plant = load_pendulum("success.within_s=0.04", "success.hold_s=0.04")
    memory = mbgen.collect(plant, SERIAL_CONTEXT)
    spec, policy = create_controller_spec(plant, memory)
    table = quantize_policy(
        spec.formats, replace(policy, memory=policy.memory[:: len(memory) // 16])
    )
    device = mbgen.SilDevice(plant, mbgen.emit_c(spec, table))
    return lambda: mbgen.judge(
        plant, mbgen.CompiledController(device, device), count, SERIAL_CONTEXT
    )


JOB_SIZES = [
    (horizon, 200),
    (starts, 280),
    (solved_records, 5000),
    (pruned_records, 80),
    (tuned_records, 16),
    (runs, 3000),
    (runs, 100_000),
]


def measure_job(job, size):
    """Run `job` at `size`. Return the CPU time in seconds and the peak RSS in MiB."""
    with threadpool_limits(1):
        run_job, start_time = job(size), time.process_time()
        run_job()
    return time.process_time() - start_time, resource.getrusage(
        resource.RUSAGE_SELF
    ).ru_maxrss / 1024


if __name__ == "__main__":
    print("| Job | Size | CPU time | Peak memory |\n|---|---|---|---|")
    for job, default_size in JOB_SIZES:
        sizes = (default_size, 10 * default_size)
        if job.__name__ in (sys.argv[1:] or [job.__name__]):
            with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
                seconds, megabytes = zip(*pool.map(measure_job, (job, job), sizes), strict=True)
            print(
                f"| {job.__name__} | {sizes[0]:,} to {sizes[1]:,}",
                f"{seconds[0]:.2f} to {seconds[1]:.2f} s",
                f"{megabytes[0]:.0f} to {megabytes[1]:.0f} MB |",
                sep=" | ",
                flush=True,
            )
