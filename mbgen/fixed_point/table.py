"""The interface of a table: a policy in integers, and the C that evaluates it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from mbgen.arrays import Ints
from mbgen.fixed_point.formats import INT16_MAX, FixedPointFormats
from mbgen.policy import Memory, Partition

type Bounds = dict[str, tuple[int | np.integer[Any], int]]
"""By value name: its maximum magnitude for any int16 state, and the limit of its integer type."""


@dataclass(frozen=True)
class Table[PartitionType: Partition = Any](ABC):
    """Arrays may have leading axes, so that tuning quantizes a whole population at once."""

    laws: Ints
    """(..., records, nu, channels + 1) The gains, then the bias."""

    reads_state: ClassVar[bool] = False
    """Whether `mbgen_evaluate_table` takes the state x, instead of a copy z of its channels."""
    trades_speed_for_flash: ClassVar[bool] = False
    """Whether the size search tries this layout only to meet a flash budget."""

    def __len__(self) -> int:
        return int(self.laws.shape[-3])

    @classmethod
    @abstractmethod
    def quantize(
        cls, formats: FixedPointFormats, records: Memory, partition: PartitionType
    ) -> Self:
        """Return the table of mirrored `records`. It must pass `check_bounds`."""

    @classmethod
    def supports(cls, formats: FixedPointFormats, record_count: int) -> bool:
        """Return whether this layout can store `record_count` records in `formats`."""
        return True

    @classmethod
    @abstractmethod
    def read_headers(cls, formats: FixedPointFormats) -> dict[str, str]:
        """Return the lookup's C headers by file name. The controller includes the first.

        It defines the type `mbgen_table`, `mbgen_map_table` and `mbgen_evaluate_table`.
        """

    @abstractmethod
    def pack_words(self) -> Ints:
        """Return the table's bytes as (..., words) uint16, as `mbgen_map_table` takes them."""

    @abstractmethod
    def render_definition(self, input_names: Sequence[str]) -> str:
        """Return the C that defines the table's arrays, and `mbgen_table mbgen_get_table(void)`."""

    @abstractmethod
    def compute_partition_bounds(self, formats: FixedPointFormats) -> Bounds:
        """Return the bounds of the values that selecting a record computes."""

    def check_bounds(self, formats: FixedPointFormats) -> None:
        """Raise `OverflowError` if an intermediate value can exceed its integer type."""
        max_offset = int((np.abs(formats.equilibrium_input) + formats.deadband).max())
        max_offset += INT16_MAX + 1  # a feedforward
        bounds = compute_affine_bounds("a law", self.laws, max_offset)
        for name, (magnitude, limit) in (bounds | self.compute_partition_bounds(formats)).items():
            if magnitude > limit:
                raise OverflowError(
                    f"{name} can reach {magnitude} ({math.log2(magnitude):.1f} bits), above {limit}"
                )


def compute_affine_bounds(name: str, rows: Ints, max_offset: int = 0) -> Bounds:
    """Return the bounds of int16 `rows` and of their 32-bit values, plus `max_offset`."""
    sums = np.abs(rows).sum(axis=-1, dtype=np.int64) * 32768
    return {
        f"a gain of {name}": (np.abs(rows).max(), INT16_MAX),
        name: (sums.max() + max_offset, 2**31 - 1),
    }
