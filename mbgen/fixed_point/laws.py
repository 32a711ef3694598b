"""Affine maps as rows of int16: gains on x, and then a bias that is a gain on 32,768."""

import numpy as np

from mbgen.arrays import Floats
from mbgen.fixed_point.formats import FixedPointFormats
from mbgen.policy import Memory

_MAX_ROW_SUM, _MAX_COEFFICIENT = 65000, 32700  # magnitudes, with a margin for rounding


def quantize_laws(formats: FixedPointFormats, records: Memory, circular_count: int) -> Floats:
    """Return the quantized laws of `records`, as (..., records, nu, channels + 1).

    The first `circular_count` channels are relative to the record's centre.
    """
    units = formats.state_scale[formats.channels]
    centres = records.errors[..., None, formats.channels] / units
    centres[..., :circular_count] = 0
    gains = records.gains[..., formats.channels] * (units / formats.input_scale[:, None])
    bias = records.offsets / formats.input_scale - np.einsum("...c,...c", gains, centres)
    rows = np.concatenate([gains, bias[..., None] / 32768], axis=-1) * 2**formats.shift

    # Scale a law uniformly if it would overflow, which preserves its zero crossing.
    rows /= np.maximum(compute_range_utilization(rows), 1)

    # The bias cancels the rounding error of the gains at the centre.
    rounding_errors = (rows - np.rint(rows))[..., :-1]
    rows[..., -1] += np.einsum("...c,...c", rounding_errors, np.clip(centres / 32768, -1, 1))
    return np.asarray(np.rint(rows))


def compute_range_utilization(rows: Floats) -> Floats:
    """Return the fraction (..., 1) of the integer range that each row uses.

    At most 1 if the row fits in int16, and its value at any x in 32 bits.
    """
    magnitudes = np.abs(np.moveaxis(rows, -1, 0), order="C")  # a short last axis is slow to reduce
    fractions = np.maximum(
        magnitudes.sum(axis=0) / _MAX_ROW_SUM, magnitudes.max(axis=0) / _MAX_COEFFICIENT
    )
    return np.asarray(fractions[..., None])
