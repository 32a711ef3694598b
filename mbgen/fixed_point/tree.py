"""A tree as the rows of `firmware/runtime/mbgen_tree.h`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from mbgen.arrays import Floats, Ints
from mbgen.fixed_point.formats import FixedPointFormats
from mbgen.fixed_point.laws import compute_range_utilization, quantize_laws
from mbgen.fixed_point.table import Bounds, Table, compute_affine_bounds
from mbgen.policy import Memory, TreePartition
from mbgen.resources import read_runtime_headers, render_template


@dataclass(frozen=True)
class TreeTable(Table[TreePartition]):
    """A complete binary tree of quantized planes, with affine laws at its leaves."""

    splits: Ints
    """(..., leaves - 1, channels + 1)"""

    @classmethod
    def quantize(
        cls, formats: FixedPointFormats, records: Memory, partition: TreePartition
    ) -> Self:
        planes = np.rint(normalize_planes(formats, partition))
        return cls(quantize_laws(formats, records, 0).astype(np.int32), planes.astype(np.int32))

    @classmethod
    def read_headers(cls, formats: FixedPointFormats) -> dict[str, str]:
        return read_runtime_headers(["mbgen_tree.h"])

    def pack_words(self) -> Ints:
        return self._to_rows().reshape(*self.splits.shape[:-2], -1)

    def render_definition(self, input_names: Sequence[str]) -> str:
        roles = list_row_roles(len(self), input_names, range(2 * len(self) - 1))
        rows = list(zip(self._to_rows().tolist(), roles, strict=True))
        return render_template("c/tables/tree.c", rows=rows, header="mbgen_tree.h")

    def compute_partition_bounds(self, formats: FixedPointFormats) -> Bounds:
        return compute_affine_bounds("a split", self.splits)

    def _to_rows(self) -> Ints:
        """Return (..., rows, channels + 1) uint16, in preorder and offset by 32,768."""
        *leading_shape, leaf_count, nu, width = self.laws.shape
        rows = np.concatenate([self.splits, self.laws.reshape(*leading_shape, -1, width)], axis=-2)
        return np.asarray(rows[..., list_preorder(leaf_count, nu), :] + 32768, np.uint16)


def normalize_planes(formats: FixedPointFormats, partition: TreePartition) -> Floats:
    """Return the splits (..., leaves - 1, channels + 1) as unrounded rows that fill their range."""
    units = np.r_[formats.state_scale[formats.channels], 1 / 32768]
    planes = partition.splits[..., np.r_[formats.channels, -1]] * units
    return np.asarray(planes / np.maximum(compute_range_utilization(planes), 1e-300))


def list_row_roles(leaf_count: int, input_names: Sequence[str], nodes: Sequence[int]) -> list[str]:
    """Return a label for each row in preorder. `nodes` has the stored nodes, breadth first."""
    roles = [f"split {node}" for node in nodes[: leaf_count - 1]]
    leaves = [node - (leaf_count - 1) for node in nodes[leaf_count - 1 :]]
    roles += [f"leaf {leaf}: {name}" for leaf in leaves for name in input_names]
    return [roles[index] for index in list_preorder(leaf_count, len(input_names))]


@cache
def list_preorder(leaf_count: int, nu: int, node: int = 0) -> list[int]:
    """Return the row order under `node`, numbering the splits first and then each leaf's laws."""
    if leaf_count.bit_count() != 1:
        raise ValueError(f"leaf_count must be a power of two, not {leaf_count}")
    if (leaf := node - (leaf_count - 1)) >= 0:
        return [leaf_count - 1 + leaf * nu + i for i in range(nu)]
    return [
        node,
        *list_preorder(leaf_count, nu, 2 * node + 1),
        *list_preorder(leaf_count, nu, 2 * node + 2),
    ]
