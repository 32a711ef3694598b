"""Generate vectorized C from CasADi functions, with one problem in each SIMD lane.

A stage is a CasADi function whose inputs and outputs are named variables. An output with the
name of an input overwrites it. The generated `struct lanes` stores each variable as
`real name[size][LANES]`, and each stage becomes `void stage(struct lanes *)`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import casadi as ca

from mbgen.resources import render_template
from mbgen.toolchain.bytecode import translate_function

Real = Literal["float", "double"]

# By C type: the lanes per block, and the Taylor terms that sine needs for full precision.
LANE_COUNTS = {"float": 32, "double": 8}
_SINE_TERM_COUNTS = {"float": 6, "double": 11}
# A longer stage is interpreted. Training runs `float` stages long enough to repay a slow compile.
_MAX_COMPILED_OPERATIONS = {"float": 20000, "double": 3000}
_OPERATIONS_PER_OUTPUT = 3  # in compile time: the vectorizer checks each store against the others


@dataclass(frozen=True)
class Stage:
    name: str
    function: ca.Function
    inputs: Mapping[str, int]
    """Element count by name. Matrices are column-major, as in CasADi."""
    outputs: Mapping[str, int]
    repeat: int


def create_kernel_stage(
    name: str, inputs: Mapping[str, ca.SX], outputs: Mapping[str, ca.SX], repeat: int = 1
) -> Stage:
    """Create a stage that computes `outputs` from the symbols `inputs`, `repeat` times per step."""
    expressions = [ca.densify(value) for value in outputs.values()]
    function = ca.Function(f"{name}_scalar", list(inputs.values()), expressions, {"cse": True})
    return Stage(
        name,
        function,
        {key: value.numel() for key, value in inputs.items()},
        {key: value.numel() for key, value in outputs.items()},
        repeat,
    )


def get_variable_sizes(stages: Sequence[Stage]) -> dict[str, int]:
    """Return the element count of every input and output variable of `stages`, by name."""
    return {
        name: size for stage in stages for name, size in {**stage.inputs, **stage.outputs}.items()
    }


def _estimate_compile_cost(stage: Stage) -> int:
    output_count = sum(stage.outputs.values())
    return int(stage.function.n_instructions()) + _OPERATIONS_PER_OUTPUT * output_count


def generate_lane_sources(stages: Sequence[Stage], real: Real) -> dict[str, str]:
    """Generate `lanes.h`, which defines `struct lanes` and `stages`, and the files it includes.

    `real` is the C type of every variable. Returns the source text by file name.
    """
    programs = {
        stage.name: program
        for stage in stages
        if _estimate_compile_cost(stage) > _MAX_COMPILED_OPERATIONS[real]
        and (program := translate_function(stage.function))
    }
    compiled_stages = [stage for stage in stages if stage.name not in programs]
    operations = sorted({run[0] for program in programs.values() for run in program.runs})
    generator = ca.CodeGenerator("scalar", {"casadi_real": real, "with_export": False})
    for stage in compiled_stages:
        generator.add(stage.function)
    for operation in operations:
        generator.add(operation.create_function())
    sine_coefficients = [
        (-1) ** k / math.factorial(2 * k + 1) for k in range(_SINE_TERM_COUNTS[real])
    ]
    header = render_template(
        "toolchain/lanes.h",
        real=real,
        suffix="f" if real == "float" else "",
        lanes=LANE_COUNTS[real],
        sine_series=sine_coefficients[::-1],
        variables=get_variable_sizes(stages),
        stages=compiled_stages,
        has_interpreter=bool(programs),
    )
    sources = {"lanes.h": header, "scalar.h": generator.dump()}
    if programs:
        bytecode = {name: program.encode(operations) for name, program in programs.items()}
        max_word = max(max(*bytecode[name], *programs[name].outputs) for name in programs)
        sources["interpreter.h"] = render_template(
            "toolchain/interpreter.h",
            code_type=f"uint{16 if max_word < 2**16 else 32}_t",
            operations=operations,
            stages=[stage for stage in stages if stage.name in programs],
            programs=programs,
            bytecode=bytecode,
        )
    return sources
