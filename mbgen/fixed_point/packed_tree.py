"""A tree as the words of `firmware/runtime/mbgen_packed_tree.h`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mbgen.arrays import Bools, Floats, Ints
from mbgen.fixed_point.formats import FixedPointFormats
from mbgen.fixed_point.laws import compute_range_utilization, quantize_laws
from mbgen.fixed_point.table import Bounds, Table, compute_affine_bounds
from mbgen.fixed_point.tree import list_preorder, list_row_roles, normalize_planes
from mbgen.policy import Memory, PackedTreePartition
from mbgen.resources import read_runtime_headers, render_template

# In a plane's first word, the units of the gain and of the bias, as gains on z and on 32,768.
_PACKED_UNIT = 64
_BIAS_SHIFT = 21
_MAX_UNPAIRED_WIDTH = 3  # of a law whose gains have a word each
_PIVOT_SHIFTS = range(8, 16)


@dataclass(frozen=True)
class PackedTreeTable(Table[PackedTreePartition]):
    """A complete binary tree whose planes share one gain, and have a 10-bit gain and bias."""

    splits: Ints
    """(..., leaves - 1, channels + 1) The gains, starting at the pivot, and then the bias."""
    pivot_channel: int
    pivot_shift: int
    """The magnitude of every gain on the pivot is 2 ** pivot_shift."""

    @classmethod
    def quantize(
        cls, formats: FixedPointFormats, records: Memory, partition: PackedTreePartition
    ) -> Self:
        planes = normalize_planes(formats, partition)
        centres = (records.errors / formats.state_scale)[..., formats.channels]
        channel, shift = _select_pivot(
            planes.reshape(-1, *planes.shape[-2:])[0], centres.reshape(-1, *centres.shape[-2:])[0]
        )
        splits = _quantize_planes(_rotate_channels(planes, channel), shift)
        laws = quantize_laws(formats, records, 0)
        return cls(laws.astype(np.int32), splits.astype(np.int32), channel, shift)

    @classmethod
    def supports(cls, formats: FixedPointFormats, record_count: int) -> bool:
        return len(formats.channels) >= 2

    @classmethod
    def read_headers(cls, formats: FixedPointFormats) -> dict[str, str]:
        return read_runtime_headers(["mbgen_packed_tree.h"])

    def pack_words(self) -> Ints:
        rows = self._to_rows()[0]
        header = np.full((*rows[0].shape[:-1], 1), self.pivot_channel | self.pivot_shift << 16)
        return np.concatenate([header, *rows], axis=-1).astype("<u4").view("<u2")

    def render_definition(self, input_names: Sequence[str]) -> str:
        rows, nodes = self._to_rows()
        roles = list_row_roles(len(self), input_names, nodes.tolist())
        return render_template(
            "c/tables/packed_tree.c",
            rows=[(row.tolist(), role) for row, role in zip(rows, roles, strict=True)],
            word_count=sum(map(len, rows)),
            pivot_channel=self.pivot_channel,
            pivot_shift=self.pivot_shift,
        )

    def compute_partition_bounds(self, formats: FixedPointFormats) -> Bounds:
        # The pivot's term is compared, not added. The packed gain is also added to the sum once.
        return compute_affine_bounds("a split", self.splits[..., 1:], 32768 // _PACKED_UNIT)

    def _to_rows(self) -> tuple[list[Ints], Ints]:
        """Return the words (..., words) of each row in preorder, and `_order_nodes`."""
        *leading_shape, leaf_count, nu, width = self.laws.shape
        is_swapped = self.splits[..., :1] > 0
        splits = np.where(is_swapped, -self.splits, self.splits).astype(np.int64)
        gains, biases = splits[..., 1:2] // _PACKED_UNIT, splits[..., -1:] // _PACKED_UNIT
        planes = np.concatenate(
            [(biases << _BIAS_SHIFT) + gains, _pack_pairs(splits[..., 2:-1])], axis=-1
        )
        laws = self.laws.astype(np.int64)
        biases = laws[..., -1:] * 32768 + np.arange(leaf_count)[:, None, None]
        law_gains = _pack_pairs(laws[..., :-1]) if width > _MAX_UNPAIRED_WIDTH else laws[..., :-1]
        laws = np.concatenate([law_gains, biases], axis=-1)

        nodes = _order_nodes(is_swapped[..., 0])
        planes = np.take_along_axis(planes, nodes[..., : leaf_count - 1, None], axis=-2)
        leaves = nodes[..., leaf_count - 1 :, None, None] - (leaf_count - 1)
        laws = np.take_along_axis(laws, leaves, axis=-3).reshape(*leading_shape, -1, laws.shape[-1])
        rows = [*np.moveaxis(planes % 2**32, -2, 0), *np.moveaxis(laws % 2**32, -2, 0)]
        return [rows[index] for index in list_preorder(leaf_count, nu)], nodes


def _order_nodes(is_swapped: Bools) -> Ints:
    """Return the node (..., nodes) at each breadth-first position, after swapping subtrees.

    `is_swapped` (..., splits) marks the splits whose two subtrees are exchanged.
    """
    levels = [np.zeros((*is_swapped.shape[:-1], 1), int)]
    for _ in range(is_swapped.shape[-1].bit_length()):
        swaps = np.take_along_axis(is_swapped, levels[-1], axis=-1)[..., None]
        children = 2 * levels[-1][..., None] + 1 + (swaps ^ np.arange(2))
        levels.append(children.reshape(*is_swapped.shape[:-1], -1))
    return np.concatenate(levels, axis=-1)


def _pack_pairs(gains: Ints) -> Ints:
    """Return int16 `gains` (..., n) as words (..., ceil(n / 2)), the first in the low half."""
    halves = np.concatenate([gains % 2**16, np.zeros_like(gains[..., : gains.shape[-1] % 2])], -1)
    return halves[..., 0::2] | halves[..., 1::2] << 16


def _rotate_channels(rows: Floats, pivot_channel: int) -> Floats:
    return np.concatenate([np.roll(rows[..., :-1], -pivot_channel, -1), rows[..., -1:]], axis=-1)


def _quantize_planes(planes: Floats, pivot_shift: int) -> Floats:
    """Return `planes` (..., channels + 1), with a gain of +-2 ** `pivot_shift` on channel 0.

    If that scale would overflow a plane's other coefficients, they get the largest that does not.
    """
    pivots, others = planes[..., :1], planes[..., 1:]
    divisors = np.maximum(np.abs(pivots) / 2**pivot_shift, compute_range_utilization(others))
    units = np.ones(others.shape[-1])
    units[[0, -1]] = _PACKED_UNIT
    rounded = np.rint(others / np.maximum(divisors, 1e-300) / units)

    # A negative bias stays negative, which keeps the goal in record 0.
    max_biases = np.where(others[..., -1] < 0, -1, np.inf)
    rounded[..., -1] = np.minimum(rounded[..., -1], max_biases)
    return np.concatenate([np.copysign(2**pivot_shift, pivots), rounded * units], axis=-1)


def _select_pivot(planes: Floats, centres: Floats) -> tuple[int, int]:
    """Return the channel and shift whose quantization rotates `planes` the least.

    Angles are measured in units of the RMS of `centres` (records, channels), in counts.
    """
    scales = np.r_[np.sqrt(np.mean(centres**2, axis=0)) + 1, 32768]

    def compute_error(pivot: tuple[int, int]) -> float:
        rotated = _rotate_channels(planes, pivot[0])
        versions = np.array([rotated, _quantize_planes(rotated, pivot[1])])
        versions *= _rotate_channels(scales, pivot[0])
        versions /= np.linalg.norm(versions, axis=-1, keepdims=True) + 1e-300
        return float(np.sum((versions[0] - versions[1]) ** 2))

    channels = range(centres.shape[1])
    return min(((c, shift) for c in channels for shift in _PIVOT_SHIFTS), key=compute_error)
