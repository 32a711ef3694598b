"""The 16-bit formats of the observer's estimates and of the decoded readings."""

from dataclasses import replace

import numpy as np

from mbgen.arrays import Floats
from mbgen.errors import InputError
from mbgen.estimation import Estimator
from mbgen.fixed_point.formats import INT16_MAX, FixedPointFormats
from mbgen.fixed_point.reference import choose_disturbance_scale
from mbgen.system import ReadingFormat, Sensor
from mbgen.task import Plant

_NOISE_SIGMAS, _MIN_RANGE_COUNTS = 6, 4
_BIAS_HEADROOM, _READING_HEADROOM = 2.0, 1.5
_PERIOD_TOLERANCE = 1e-6


def choose_observer_formats(
    plant: Plant, formats: FixedPointFormats, estimator: Estimator
) -> tuple[list[ReadingFormat], list[ReadingFormat]]:
    """Return the format of each estimate, and that of each reading."""
    sensors = plant.sensors
    state_formats = [_choose_state_format(plant, formats, index) for index in range(plant.task.nx)]
    counter_formats = _choose_counter_formats(plant, estimator, state_formats)
    bias_units = _BIAS_HEADROOM * sensors.bias[estimator.biased_readings] / INT16_MAX
    constant_units = np.r_[choose_disturbance_scale(plant, formats), bias_units]
    state_formats += [ReadingFormat(unit, 0.0) for unit in constant_units]
    term_units = np.r_[[each.unit for each in state_formats], formats.input_scale, 1 / 32768]
    reading_formats = [
        state_formats[state]
        if state >= 0
        else counter_formats.get(index)
        or _choose_output_format(plant, estimator, term_units, index)
        for index, state in enumerate(sensors.state_indices)
    ]
    return state_formats, reading_formats


def _choose_state_format(plant: Plant, formats: FixedPointFormats, index: int) -> ReadingFormat:
    """Return the format of the estimate of state `index`, and of its direct readings."""
    task, velocities, unit = plant.task, plant.layout.velocities, formats.state_scale[index]
    if index >= velocities.start:
        return ReadingFormat(unit, task.goal[index], bool(task.wrap[index]))

    # The range of the velocity's format is twice the maximum observed velocity.
    max_change = INT16_MAX * formats.state_scale[velocities][index] * task.period
    is_ignored = not task.active_state_mask[index]
    if is_ignored and (sensor := plant.sensors.find_state_sensor(index)):
        # Only the velocity of an ignored joint matters, so any sufficiently long period works.
        unit = _choose_counter_period(sensor, max_change) / 65536
    elif is_ignored:
        unit = max(unit, max_change / INT16_MAX)
    return ReadingFormat(unit, task.goal[index], bool(task.wrap[index]) or is_ignored, max_change)


def _choose_counter_period(sensor: Sensor, max_change: float) -> float:
    """Return a power of two of counts, in SI units, that is well above twice `max_change`."""
    period_counts = 4 << sensor.compute_max_count_change(max_change).bit_length()
    return period_counts / abs(sensor.counts_per_unit)


def _choose_counter_formats(
    plant: Plant, estimator: Estimator, state_formats: list[ReadingFormat]
) -> dict[int, ReadingFormat]:
    """Return the circular format of each reading that combines positions, as a wheel's angle does.

    When a position wraps, such a reading must change by whole periods. This sets the periods of the
    ignored positions in `state_formats` accordingly.
    """
    task, sensors, joint_count = plant.task, plant.sensors, len(plant.layout.joints)
    can_wrap = np.array([each.is_circular for each in state_formats])[:joint_count]
    can_wrap &= ~np.isfinite(task.state_limits[:, :joint_count]).all(axis=0)
    is_fixed = task.active_state_mask | np.isin(np.arange(task.nx), sensors.state_indices)
    is_fixed = is_fixed[:joint_count]
    is_solved = estimator.initialization.gain[: task.nx].any(axis=1) & task.active_state_mask
    start_radii = (np.ptp(task.initial_state_bounds, axis=0) / 2 * is_solved)[:joint_count]
    max_changes = np.array([each.max_change for each in state_formats[:joint_count]])

    reading_formats = {}
    for index in np.flatnonzero(sensors.position_rows.any(axis=1) & (sensors.state_indices < 0)):
        sensor, row = sensors.reading_sensors[index], np.abs(sensors.position_rows[index])
        periods = 65536 * row * [each.unit for each in state_formats[:joint_count]]
        is_wrapping, max_change = can_wrap & (row > 0), float(row @ max_changes)
        fixed_periods = periods[is_wrapping & is_fixed]
        period = _choose_counter_period(sensor, max(max_change, row @ start_radii))
        period = float(fixed_periods.min()) if len(fixed_periods) else period
        multiples = fixed_periods / period
        if (np.abs(multiples - np.rint(multiples)) > _PERIOD_TOLERANCE).any() or (
            row @ start_radii > period / 2 * (1 + _PERIOD_TOLERANCE)
        ):
            names = np.compress(is_wrapping & is_fixed, plant.layout.joints)
            raise InputError(
                f"{sensor.key} cannot tell a turn of {' or '.join(names)} from a change of the "
                "other positions that it measures. Remove `wrap` there, or narrow their `start`."
            )
        for joint in np.flatnonzero(is_wrapping & ~is_fixed):
            state_formats[joint] = replace(state_formats[joint], unit=period / row[joint] / 65536)
        is_fixed = is_fixed | is_wrapping
        zero = estimator.goal_readings[index]
        reading_formats[int(index)] = ReadingFormat(period / 65536, zero, True, max_change)
    return reading_formats


def _choose_output_format(
    plant: Plant, estimator: Estimator, term_units: Floats, index: int
) -> ReadingFormat:
    """Return a format that holds reading `index`, with its errors, at every representable state."""
    sensor, max_terms = plant.sensors.reading_sensors[index], 32768 * term_units
    angles = np.flatnonzero(estimator.grid.bits)
    max_terms[angles] = estimator.grid.widths[angles] / 2
    max_values = [tilt.max_readings[index] for tilt in estimator.initialization.tilts]
    max_values.append(_READING_HEADROOM * estimator.max_readings[index])
    max_value = max([(np.abs(estimator.outputs[:, index]) @ max_terms).max(), *max_values])
    max_error = _NOISE_SIGMAS * sensor.noise + sensor.bias
    max_error += _MIN_RANGE_COUNTS / abs(sensor.counts_per_unit)
    return ReadingFormat(float(max_value + max_error) / INT16_MAX, estimator.goal_readings[index])
