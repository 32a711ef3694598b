"""A compiled loop over time steps, run on a batch of problems stored in NumPy arrays."""

import ctypes
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mbgen.arrays import Floats, Ints
from mbgen.execution.context import ExecutionContext
from mbgen.resources import render_template
from mbgen.toolchain.compiler import load_library
from mbgen.toolchain.lanes import Stage, generate_lane_sources, get_variable_sizes


class Kernel:
    """Runs `stages` in order at each time step, forward in time or in `reverse`.

    A variable in `series` has one value per step: shape (problems, steps, size). Any other is
    carried between steps: shape (problems, size). `before` and `after` run once, around the loop.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        series: Collection[str] = (),
        reverse: bool = False,
        before: Sequence[Stage] = (),
        after: Sequence[Stage] = (),
    ) -> None:
        all_stages = [*before, *stages, *after]
        self.sizes, self.series = get_variable_sizes(all_stages), frozenset(series)
        output_names = {name for stage in all_stages for name in stage.outputs}
        variables = [
            {"name": name, "size": size, "index": index}
            | {"series": name in series, "written": name in output_names}
            for index, (name, size) in enumerate(self.sizes.items())
        ]
        schedule = {"before": before, "stages": stages, "after": after, "reverse": reverse}
        loop_source = render_template("toolchain/kernel.c", variables=variables, **schedule)
        self._sources = {"kernel.c": loop_source, **generate_lane_sources(all_stages, "double")}

    @cached_property
    def entry_point(self) -> Any:
        """The ctypes function of the loop, compiled on first use."""
        entry_point = load_library(self._sources).run
        pointer_type = ctypes.c_void_p
        size_type = ctypes.c_size_t
        entry_point.argtypes = [pointer_type, pointer_type, size_type, pointer_type, size_type]
        entry_point.restype = None
        return entry_point

    def __call__(self, rows: Ints, steps: int, **arrays: Floats) -> None:
        """Run `steps` time steps on the problems with indices `rows`. Update `arrays` in place."""
        Batch(self, steps, arrays)(rows)


def compile_kernels(kernels: Sequence[Kernel], context: ExecutionContext) -> None:
    """Compile `kernels` in parallel on this machine, and report the progress to `context`."""
    context.progress("Compile", 0.0)
    entry_points = replace(context, executor=None).map(lambda kernel: kernel.entry_point, kernels)
    for count, _ in enumerate(entry_points, 1):
        context.progress("Compile", count / len(kernels))


class Batch:
    """A kernel bound to its arrays, which are validated once.

    A variable without an array is initialized to zero, and its results are discarded. `lengths`
    gives each problem's step count, up to `steps`. Calls are fastest if rows are grouped by length.
    """

    def __init__(
        self, kernel: Kernel, steps: int, arrays: Mapping[str, Floats], lengths: Ints | None = None
    ) -> None:
        problem_count = len(next(iter(arrays.values())))
        for name, array in arrays.items():
            expected_size = (
                problem_count * kernel.sizes[name] * (steps if name in kernel.series else 1)
            )
            if (
                array.size != expected_size
                or array.dtype != np.float64
                or not array.flags.c_contiguous
            ):
                raise ValueError(
                    f"{name} must be {expected_size} contiguous doubles, got shape {array.shape}, "
                    f"dtype {array.dtype}, c_contiguous={array.flags.c_contiguous}"
                )
        lengths = np.full(problem_count, steps if lengths is None else lengths, np.intp)
        if not ((lengths > 0) & (lengths <= steps)).all():
            raise ValueError(
                f"lengths must be from 1 to {steps} steps, got {lengths.min()} to {lengths.max()}"
            )
        addresses = [arrays[name].ctypes.data if name in arrays else 0 for name in kernel.sizes]
        pointer_table = np.array(addresses, np.uintp)
        self._retained_buffers = (dict(arrays), pointer_table, lengths)
        self._entry_point = kernel.entry_point
        self._arguments = (pointer_table.ctypes.data, lengths.ctypes.data, steps)
        self._problem_count = problem_count

    def __call__(self, rows: Ints) -> None:
        """Run the kernel on the problems with indices `rows`, updating the arrays in place."""
        row_indices = rows.astype(np.uintp)
        if row_indices.max(initial=0) >= self._problem_count and len(rows):
            raise IndexError(
                f"rows must be from 0 to {self._problem_count - 1}, "
                f"got {rows.min()} to {rows.max()}"
            )
        self._entry_point(*self._arguments, row_indices.ctypes.data, len(rows))
