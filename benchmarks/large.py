"""Builds of upright chains, up to the limit of 32 states and 12 inputs."""

import shutil
from pathlib import Path

import mujoco

from benchmarks.hard import create_summary_row
from benchmarks.markdown import format_table
from benchmarks.runner import BenchmarkRunner
from mbgen.commands.init import init

CHAINS = ((8, 8), (16, 12))  # links, motors
_LINK_LENGTH, _LINK_MASS = 0.2, 0.1


def create_tables(runner: BenchmarkRunner) -> str:
    """Return a Markdown table with one row per chain."""
    builds = (runner.build_problem(write_chain_problem(runner, *chain)) for chain in CHAINS)
    return format_table(
        [
            create_summary_row(build)
            | {"Wall, s": round(build.time.wall_seconds)}
            | {"Peak memory, MB": round(build.time.peak_megabytes)}
            for build in builds
        ]
    )


def write_chain_problem(runner: BenchmarkRunner, link_count: int, motor_count: int) -> Path:
    """Write a chain's model and the problem that `init` gives it. Return the problem's path."""
    directory = runner.directory / f"chain{link_count}"
    shutil.rmtree(directory, ignore_errors=True)  # `init` overwrites nothing
    directory.mkdir(parents=True)
    model_path = directory / f"chain{link_count}.xml"
    model_path.write_text(create_chain(link_count, motor_count), encoding="utf-8")
    return init(str(model_path), directory).problem_file


def create_chain(link_count: int, motor_count: int) -> str:
    """Return the MJCF of a chain whose lowest joints have motors, and the others springs."""
    spec = mujoco.MjSpec()
    body = spec.worldbody
    for index in range(link_count):
        body = body.add_body(pos=[0, 0, _LINK_LENGTH * (index > 0)])
        joint = body.add_joint(name=f"j{index}", axis=[0, 1, 0], range=[-120, 120], armature=0.01)
        joint.damping[0] = 0.02
        geom = body.add_geom(type=mujoco.mjtGeom.mjGEOM_CAPSULE, size=[0.01, 0, 0], mass=_LINK_MASS)
        geom.fromto, geom.contype, geom.conaffinity = [0, 0, 0, 0, 0, _LINK_LENGTH], 0, 0

        # About twice the torque of gravity on the links above, when they are horizontal.
        max_torque = 1 + 0.2 * (link_count - index) ** 2
        if index < motor_count:
            motor = spec.add_actuator(name=f"m{index}", ctrlrange=[-max_torque, max_torque])
            motor.trntype, motor.target = mujoco.mjtTrn.mjTRN_JOINT, joint.name
        else:
            joint.stiffness[0] = max_torque
    return spec.to_xml()
