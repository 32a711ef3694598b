"""`BuildResult` fixtures for report tests, created from a few runs and without a build."""

from dataclasses import replace
from functools import cache

import casadi as ca
from commanded_plants import create_commanded_regulator
from support import load_example_plant, load_stored_controller

from mbgen.analysis import analyze_build
from mbgen.artifacts import BuildResult, Size, Summary
from mbgen.boards import Footprint
from mbgen.codegen import CompiledController, SilDevice, emit_c
from mbgen.config import Problem
from mbgen.execution.context import ExecutionContext
from mbgen.fixed_point import quantize_policy
from mbgen.memory import create_goal_record
from mbgen.solve import design_lqr
from mbgen.synthesis import create_controller_spec
from mbgen.task import load_plant
from mbgen.verification import Margin, Margins, Stress, judge

SPECIAL_CHARACTER_NAME = "</svg><script>$x^$ */ 角"
_SIZES = (Size(12, 336, 312, 0.0, 92.5), Size(7, 282, 205, 0.001, 93.0), Size(2, 232, 105, 1, None))


@cache
def create_tuned_result(name, *changes, runs=200):
    """Create a `BuildResult` from the stored table of the example `name`."""
    stored = load_stored_controller(name, *changes)
    return _create_build_result(stored.spec, stored.policy, stored.sources, runs)


@cache
def create_lqr_result(name, *changes, runs=60):
    """Create a `BuildResult` with only the LQR, which fails from distant initial states."""
    plant = (
        _create_rotor_plant(*changes) if name == "equations" else load_example_plant(name, *changes)
    )
    records = create_goal_record(design_lqr(plant))
    spec, policy = create_controller_spec(plant, records)
    sources = emit_c(spec, quantize_policy(spec.formats, policy))
    return _create_build_result(spec, policy, sources, runs)


def create_commanded_result(name):
    """Create a `BuildResult` with the LQR of a plant that has setpoints."""
    return _create_build_result(*create_commanded_regulator(name), 20)


def _create_rotor_plant(angle_name="angle"):
    problem = Problem(
        name="rotor",
        equations=lambda x, u: ca.vertcat(x[1], ca.sin(x[0]) + u[0]),
        rate_hz=20,
        horizon_s=3,
        states={angle_name: {"start": (-1, 1), "wrap": True}, "speed": {"start": (-1, 1)}},
        inputs={"push": {"limit": (-3, 3)}},
        success={"within_s": 4, "hold_s": 0.5},
    )
    return load_plant(problem)


def _create_build_result(spec, policy, sources, runs):
    device = SilDevice(spec.plant, sources)
    controller = CompiledController(device, device)
    success = spec.plant.problem.success.model_copy(update={"rate": 0.85})  # requires 19 runs
    problem = spec.plant.problem.model_copy(update={"success": success})
    task = replace(spec.plant.task, success_rate=success.rate)
    plant = replace(spec.plant, problem=problem, task=task)
    verdict, validation_runs = judge(plant, controller, runs)
    margin = Margin(0.25, False)
    summary = Summary(
        verdict=verdict,
        stress=Stress(verdict.score, verdict.score),
        footprint=Footprint(282, 205, "Cortex-M0", "a compiler"),
        records=len(policy),
        solved_records=5000,
        sizes=_SIZES,
        margins=Margins(*[margin] * 5, {"speed": 1}, {"angle": 0.1}) if verdict.passed else None,
    )
    analysis = analyze_build(spec, policy, controller, validation_runs, ExecutionContext())
    return BuildResult(
        spec, policy, sources, controller, validation_runs, summary, analysis, problem.rig
    )


def create_short_qube_result():
    return create_tuned_result("qube", "success.within_s=3", "success.hold_s=0.5", runs=24)
