"""The time to validate one controller in MuJoCo, and on the same plant given as equations."""

import time
from dataclasses import replace

from benchmarks.markdown import Row, format_table
from benchmarks.runner import BenchmarkRunner
from mbgen.model.integrator import ScipySimulator
from mbgen.model.physics import load_physics
from mbgen.verification import find_margins, judge

_EXAMPLES = ("pendulum", "cartpole", "furuta", "planar_quadrotor")


def create_tables(runner: BenchmarkRunner) -> str:
    """Return a Markdown table with one row per example."""
    return format_table([_compare_simulators(runner, name) for name in _EXAMPLES])


def _compare_simulators(runner: BenchmarkRunner, name: str) -> Row:
    """The equations are those that mbgen derives from the model, under the verdict's integrator."""
    build = runner.build_example(name)
    rate = load_physics(build.plant.problem).continuous_dynamics.create_state_rate()
    simulators = build.plant.simulator, ScipySimulator(rate, build.plant.task.period)
    controller, seconds, costs = build.controller, [], []
    for simulator in simulators:
        plant, start_time = replace(build.plant, simulator=simulator), time.perf_counter()
        costs.append(judge(plant, controller, work=runner.context)[0].score.mean_cost)
        find_margins(plant, controller, runner.context)
        seconds.append(time.perf_counter() - start_time)
    return {
        "Problem": name,
        "States": build.plant.task.nx,
        "MuJoCo, s": f"{seconds[0]:.1f}",
        "Equations, s": f"{seconds[1]:.1f}",
        "Ratio": f"{seconds[1] / seconds[0]:.2f}",
        "Difference in mean cost": f"{costs[1] / costs[0] - 1:+.2%}",
    }
