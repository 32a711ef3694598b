"""A peer's C source, compiled for the host."""

import ctypes
from collections.abc import Callable, Mapping

import numpy as np

from benchmarks.rendering import render_template
from mbgen.arrays import Floats
from mbgen.task import Plant
from mbgen.toolchain import load_library

_DTYPES = {"int16_t": np.int16, "float": np.float32}


def compile_for_host(
    plant: Plant, sources: Mapping[str, str], c_type: str
) -> Callable[[Floats], Floats]:
    """Compile `sources` and return a function from states (runs, nx) to inputs (runs, nu).

    `sources` must define `<name>_control(const c_type x[], c_type u[])`.
    """
    return bind_batch_function(
        plant, load_library({**sources, "batch.c": render_batch_wrapper(plant, c_type)}), c_type
    )


def render_batch_wrapper(plant: Plant, c_type: str) -> str:
    """Render the C function `batch`, which calls `<name>_control` on arrays of `c_type`."""
    task = plant.task
    return render_template("batch.c", name=plant.name, type=c_type, nx=task.nx, nu=task.nu)


def bind_batch_function(
    plant: Plant, library: ctypes.CDLL, c_type: str
) -> Callable[[Floats], Floats]:
    """Bind `batch` in `library` as a function from states (runs, nx) to inputs (runs, nu)."""
    nx, nu, batch = plant.task.nx, plant.task.nu, library.batch

    def compute_inputs(states: Floats) -> Floats:
        x = np.ascontiguousarray(states, _DTYPES[c_type]).reshape(len(states), nx)
        u = np.empty((len(x), nu), x.dtype)
        batch(len(x), ctypes.c_void_p(x.ctypes.data), ctypes.c_void_p(u.ctypes.data))
        return u.astype(float)

    return compute_inputs
