"""The memory: a set of time-invariant local affine control laws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mbgen.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Memory:
    """Record r applies the input offset `offsets[r] + gains[r] dx`, with dx = error - `errors[r]`.

    It estimates the cost to go as `values[r] + dx' hessians[r] dx / 2`. Record 0 is the LQR at the
    goal. `Task` defines errors and offsets.
    """

    errors: Floats
    """(records, nx)"""
    offsets: Floats
    """(records, nu)"""
    gains: Floats
    """(records, nu, nx)"""
    hessians: Floats
    """(records, nx, nx)"""
    values: Floats
    """(records,)"""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints | Bools) -> Memory:
        return Memory(*(column[rows] for column in vars(self).values()))

    @staticmethod
    def join(parts: Sequence[Memory]) -> Memory:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Memory(*map(np.concatenate, columns))

    def replace_goal_gain(self, gain: Floats) -> Memory:
        """Return a copy in which record 0 has `gain` (nu, nx)."""
        return replace(self, gains=np.concatenate([gain[None], self.gains[1:]]))

    def apply_symmetry(self, symmetry_index: int | None) -> Memory:
        """Return a copy with each record negated whose error at `symmetry_index` is negative."""
        signs = compute_mirror_signs(self.errors, symmetry_index)
        return replace(self, errors=signs * self.errors, offsets=signs * self.offsets)


def compute_mirror_signs(errors: Floats, symmetry_index: int | None) -> Floats:
    """Return the signs (..., 1) that make `errors` (..., nx) non-negative at `symmetry_index`."""
    if symmetry_index is None:
        return np.ones((*errors.shape[:-1], 1))
    return np.where(errors[..., symmetry_index, None] < 0, -1.0, 1.0)
