"""The integer constants of `mbgen_guard.h`."""

from typing import NamedTuple

import numpy as np

from mbgen.arrays import Floats
from mbgen.fixed_point.formats import FixedPointFormats
from mbgen.fixed_point.rows import quantize_rows
from mbgen.task import Plant


class Guard(NamedTuple):
    """A row of MBGEN_EACH_GUARD."""

    input_index: int
    position_index: int
    velocity_index: int
    lead_time: int
    stopping_time: int
    time_shift: int
    first_limit: int
    second_limit: int
    gain: int
    gain_shift: int
    min_input: int
    max_input: int


def quantize_guards(
    plant: Plant, formats: FixedPointFormats, state_units: Floats
) -> tuple[Guard, ...]:
    """Return `plant.limit_guards` for estimates in `state_units` (nx,)."""
    guards = []
    for guard in plant.limit_guards:
        indices = guard.input_index, guard.position_index, guard.velocity_index
        position_unit, velocity_unit = state_units[list(indices[1:])]
        times = np.array([guard.lead_time, 32768 * velocity_unit / (2 * guard.deceleration)])
        doubled_times, time_shift = quantize_rows(2 * times * velocity_unit / position_unit)
        limits = np.rint((guard.limits - plant.task.goal[guard.position_index]) / position_unit)
        gain = guard.gain * position_unit / formats.input_scale[guard.input_index]
        gains, gain_shift = quantize_rows(np.array([gain]))
        integers = [
            *indices,
            *doubled_times // 2,
            time_shift,
            *limits.clip(-(2**29), 2**29),
            *gains,
            gain_shift,
            *formats.input_limits[:, guard.input_index],
        ]
        guards.append(Guard(*map(int, integers)))
    return tuple(guards)
