"""The paper's state-weighted lowest-cost lookup (SWLC), as plain floating-point C."""

import math

import numpy as np

from benchmarks.rendering import render_template
from mbgen.policy import Memory
from mbgen.task import Plant


def render_lookup_sources(plant: Plant, memory: Memory) -> dict[str, str]:
    """Render `<name>_control(const float error[], float u[])` for a single-input plant.

    Returns a mapping from file name to text.
    """
    task = plant.task
    scales = np.sqrt(task.state_weights)
    quadratic_terms = memory.hessians / np.outer(scales, scales) * (1 - np.eye(task.nx) / 2)
    columns = [
        memory.errors * scales,
        task.equilibrium_input + memory.offsets,
        memory.gains[:, 0] / scales,
    ]
    columns += [memory.values, quadratic_terms[:, *np.triu_indices(task.nx)]]
    lower, upper = task.input_limits[:, 0]
    text = render_template(
        "lookup.c",
        name=plant.name,
        scales=scales.tolist(),
        periods=(math.tau * scales * task.wrap).tolist(),
        records=np.column_stack(columns).tolist(),
        low=lower,
        high=upper,
    )
    return {"lookup.c": text}
