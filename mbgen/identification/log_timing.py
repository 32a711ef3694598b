"""Decide from the logged times which samples are one control period apart."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from mbgen.arrays import Bools, Floats
from mbgen.errors import InputError

_RATE_TOLERANCE = 0.02
_MIN_REGULAR_FRACTION = 0.4  # of the steps, for their mean to be the rate
_MAX_SHORT_STEP_FRACTION = 0.05  # a lost row only lengthens a step, so more than this is jitter
_SECONDS_PER_UNIT = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_MIN_UNIT_RATIO, _MAX_UNIT_RATIO = 0.5, 20.0  # of a step to the period, for a unit to be plausible

# For rounded times. A resolution is in control periods.
_GRID_ROW_COUNT = 33  # consecutive multiples of a power of ten that establish it as the resolution
_GRID_TOLERANCE = 1e-3
_MAX_RESOLUTION = 10.001
_AVERAGED_ROWS_PER_RESOLUTION = 24  # leaves a standard deviation of 0.15 periods
_MAX_PHASE_SHIFT = 0.4  # periods; a lost row shifts the phase by 1
_CLOCK_DRIFT_SHIFT = 0.75  # a slow clock shifts it by -1, which could cancel a lost row


@dataclass(frozen=True)
class Timing:
    is_consecutive: Bools
    """(samples,) Whether each sample is known to be one period after the previous one."""
    is_rounded: bool
    """Whether some times have too few digits to tell adjacent samples apart."""
    notes: list[str]


def infer_time_unit(values: Floats, period: float) -> tuple[str, float]:
    """Return the unit, and its length in seconds, in which `values` advance by about `period`.

    `values` is (samples,). The result is seconds if no other unit is plausible.
    """
    steps = np.diff(values)
    if (steps > 0).any():
        mean_step = steps.clip(0, 2 * np.median(steps[steps > 0])).mean()
        for unit, seconds in _SECONDS_PER_UNIT.items():
            if _MIN_UNIT_RATIO < mean_step * seconds / period < _MAX_UNIT_RATIO:
                return unit, seconds
    return "s", 1.0


def check_timing(times: Floats, period: float, name: str, source: str) -> Timing:
    """Find the consecutive samples. Raise `InputError` if `times` do not advance by `period`.

    `times` (samples,) and `period` are in seconds. `name` is the time column of the file `source`.
    """
    steps = np.diff(times, prepend=times[:1]) / period
    resolutions = _find_resolutions(times, period)
    is_consecutive, is_rounded = np.abs(steps - 1) < 0.5, resolutions > 0
    is_resolvable = is_rounded & (resolutions < _MAX_RESOLUTION)
    digits_error = InputError(
        f"{name} in {source} has too few digits to show whether rows are {period:.3g} s apart. "
        f"Print the time with {max(math.ceil(-math.log10(period)) + 1, 1)} decimals or more, or in "
        "microseconds. If the log has a row for every control period, give --column time=row."
    )
    if (steps < 0).mean() > 0.5:
        raise InputError(f"{name} in {source} decreases. Sort the rows by time, oldest first.")

    has_repeats = (steps == 0).mean() > _MAX_SHORT_STEP_FRACTION
    if has_repeats and is_rounded.mean() > 0.5 and is_resolvable.sum() < is_rounded.sum() / 2:
        raise digits_error
    if is_resolvable.mean() > 0.5:
        averaged_rows = _count_averaged_rows(resolutions[is_resolvable])
        typical_step = np.median(uniform_filter1d(steps[1:], min(2 * averaged_rows, len(steps))))
    else:
        _check_jitter(steps[1:][~is_rounded[1:]], period, name, source)
        is_regular = is_consecutive.mean() > _MIN_REGULAR_FRACTION
        typical_step = steps[is_consecutive].mean() if is_regular else np.median(steps[1:])
    if not math.isclose(typical_step, 1, rel_tol=_RATE_TOLERANCE):
        unit, _ = infer_time_unit(times, period)
        raise InputError(
            f"{name} in {source} advances by {typical_step * period:.3g} per row, "
            f"but the control period is {period:.3g} s. "
            + (
                "Log each control period once, with the build that runs at this rate."
                if unit == "s"
                else f"Log the time in seconds, or give --column time={name}:{unit}."
            )
        )

    notes = []
    if is_rounded.any():
        is_consecutive &= ~is_rounded
        if is_resolvable.any():
            shifts = _compute_phase_shifts(steps, _count_averaged_rows(resolutions[is_resolvable]))
            has_drift = (shifts[is_resolvable] < -_CLOCK_DRIFT_SHIFT).any()
            is_steady = (np.abs(shifts) < _MAX_PHASE_SHIFT) & ~has_drift
            is_consecutive |= is_resolvable & is_steady & (steps >= 0) & (steps < resolutions + 1)
        if is_consecutive.mean() < _MIN_REGULAR_FRACTION and is_rounded.mean() > 0.5:
            raise digits_error
        notes.append(
            f"Rows excluded because {name} has too few digits to rule out a lost row: "
            f"{(is_rounded & ~is_consecutive).sum():,}."
        )
    if gap_count := (~is_consecutive & ~is_rounded)[1:].sum():
        notes.append(f"Gaps or restarts in {name}: {gap_count:,}.")
    return Timing(is_consecutive, bool(is_rounded.any()), notes)


def _check_jitter(steps: Floats, period: float, name: str, source: str) -> None:
    """Reject `steps`, in periods, that average one period but are often far shorter."""
    forward_steps = steps[steps >= 0]
    if not len(forward_steps) or (forward_steps < 0.5).mean() <= _MAX_SHORT_STEP_FRACTION:
        return
    low, high = np.quantile(forward_steps, [0.01, 0.99])
    if forward_steps.clip(max=high).mean() > 0.75:
        raise InputError(
            f"{name} in {source} is irregular: it advances by {low * period:.3g} to "
            f"{high * period:.3g} s per row, for a control period of {period:.3g} s. If it is the "
            "time of arrival on a host, select the time of sampling with --column time=COLUMN, or "
            "give --column time=row if no row is lost."
        )
    if (forward_steps == 0).mean() > _MAX_SHORT_STEP_FRACTION:
        raise InputError(
            f"{name} in {source} has the same value on adjacent rows. "
            "Log each control period once, with the time of its sample."
        )


def _find_resolutions(times: Floats, period: float) -> Floats:
    """Return the resolution (samples,) of `times` in periods, or zero where it is sufficient.

    It varies along a log that is printed with a fixed number of significant digits.
    """
    resolutions, grid = np.zeros(len(times)), 10.0 ** math.floor(math.log10(5 * period * 1.001))
    while grid < 10 * max(float(np.abs(times).max()), period):
        is_multiple = np.abs(times - grid * np.rint(times / grid)) < _GRID_TOLERANCE * period
        is_on_grid = minimum_filter1d(is_multiple, _GRID_ROW_COUNT)
        if not is_on_grid.any():
            break
        divides_period = abs(period / grid - max(round(period / grid), 1)) < _GRID_TOLERANCE
        resolutions[is_on_grid] = 0 if divides_period else grid / period
        grid *= 10
    return resolutions


def _count_averaged_rows(resolutions: Floats) -> int:
    return round(_AVERAGED_ROWS_PER_RESOLUTION * max(float(resolutions.max()), 1))


def _compute_phase_shifts(steps: Floats, row_count: int) -> Floats:
    """Return the mean phase of the next `row_count` rows minus that of the previous ones.

    The phase is the time in periods minus the row index. Rounding leaves its mean constant, and a
    lost row or a restart increases it. The result (samples,) is NaN near either end of the log.
    """
    bounded_steps = np.minimum(steps, row_count)
    increments = np.where(steps < 0, row_count, bounded_steps) - 1
    sums = np.r_[0, np.cumsum(np.cumsum(increments))]
    rows = np.arange(row_count // 2, len(steps) - row_count // 2)
    starts, stops = np.maximum(rows - row_count, 0), np.minimum(rows + row_count, len(steps))
    shifts = np.full(len(steps), np.nan)
    shifts[rows] = (sums[stops] - sums[rows]) / (stops - rows)
    shifts[rows] -= (sums[rows] - sums[starts]) / (rows - starts)
    return shifts
