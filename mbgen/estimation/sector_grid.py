"""The grid of sectors on which the observer is scheduled."""

import math
from dataclasses import dataclass

import numpy as np

from mbgen.arrays import Floats, Ints


@dataclass(frozen=True)
class SectorGrid:
    """Divides the revolution of each state i into 2 ** `bits[i]` sectors, the first at the goal.

    A sector's index concatenates those bits, with the first state's as the most significant.
    """

    bits: tuple[int, ...]
    """Zero for a state that the observer is not scheduled on."""

    def __len__(self) -> int:
        return 1 << sum(self.bits)

    @property
    def widths(self) -> Floats:
        """(nx,) Of a sector, in radians."""
        return math.tau / 2.0 ** np.array(self.bits)

    @property
    def shifts(self) -> Ints:
        """(nx,) The position of each state's bits in a sector's index."""
        return np.asarray(sum(self.bits) - np.cumsum(self.bits))

    @property
    def centres(self) -> Floats:
        """(sectors, nx) Relative to the goal."""
        digits = (np.arange(len(self))[:, None] >> self.shifts) % 2 ** np.array(self.bits)
        return np.asarray(digits * self.widths)

    def locate(self, errors: Floats) -> Ints:
        """Return the sector index (n,) of `errors` (n, nx)."""
        digits = np.rint(errors / self.widths).astype(int) % 2 ** np.array(self.bits)
        return np.asarray((digits << self.shifts).sum(axis=1))

    def add_bits(self, state_index: int, count: int = 1) -> SectorGrid:
        """Return the grid with 2 ** `count` times the sectors along `state_index`."""
        return SectorGrid(tuple(b + count * (i == state_index) for i, b in enumerate(self.bits)))
