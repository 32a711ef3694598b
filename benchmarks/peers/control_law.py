"""A parameterized CasADi control law, compiled as a controller of mbgen's batch rollout."""

from collections.abc import Callable
from dataclasses import dataclass

import casadi as ca
import numpy as np

from benchmarks.rendering import render_template
from mbgen.arrays import Floats, Ints
from mbgen.codegen import ControllerSpec
from mbgen.synthesis.rollout import BatchRolloutEngine, Population, Rollouts
from mbgen.synthesis.rollout_stages import PackedScenarios
from mbgen.toolchain import create_kernel_stage, generate_lane_sources

RECORD_COUNT = 2
"""A peer reports record 0 where a run may terminate early, and record 1 elsewhere."""


@dataclass(frozen=True)
class ControlLaw:
    """A symbolic control law with `parameter_count` parameters and `memory_size` internal states.

    `step(parameters, memory, readings, step_index)` returns the inputs in SI units, the next
    memory, and whether the law is regulating at the goal, so that the run may terminate early. The
    readings are the sensors' counts or, for a plant without sensors, the int16 state x.
    """

    step: Callable[[ca.SX, ca.SX, ca.SX, ca.SX], tuple[ca.SX, ca.SX, ca.SX]]
    parameter_count: int
    memory_size: int = 1


class CompiledControlLaw:
    """`law` compiled for `engine`, with its commands rounded to the int16 format of `spec`."""

    def __init__(self, law: ControlLaw, spec: ControllerSpec, engine: BatchRolloutEngine) -> None:
        plant, formats = spec.plant, spec.formats
        sizes = {
            "parameters": law.parameter_count,
            "memory": law.memory_size,
            "readings": plant.sensors.reading_count or plant.task.nx,
            "step_index": 1,
        }
        symbols = {name: ca.SX.sym(name, size) for name, size in sizes.items()}
        inputs, next_memory, is_regulating = law.step(*symbols.values())
        lower, upper = formats.input_limits.astype(float)
        commands = ca.fmin(ca.fmax(ca.floor(inputs / formats.input_scale + 0.5), lower), upper)
        outputs = {"commands": commands, "memory": next_memory, "is_regulating": is_regulating}
        sources = generate_lane_sources([create_kernel_stage("control", symbols, outputs)], "float")
        self._engine = engine
        self._library = engine.compile_controller(
            sources | {"controller.c": render_template("lane_controller.c")}
        )

    def run(
        self,
        parameters: Floats,
        scenarios: PackedScenarios,
        pairs: tuple[Ints, Ints] | None = None,
        traced: bool = False,
    ) -> Rollouts:
        """Call `BatchRolloutEngine.run` with one table for each row of `parameters`.

        `parameters` is (parameter_count,) or (tables, parameter_count).
        """
        tables = np.atleast_2d(np.asarray(parameters, np.float32))
        population = Population(self._library, tables, RECORD_COUNT)
        return self._engine.run(population, scenarios, pairs, traced)
