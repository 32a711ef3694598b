"""Default start ranges and tolerances, from each state's own scale."""

import math
from dataclasses import dataclass

import numpy as np

from mbgen.arrays import Floats
from mbgen.config import State
from mbgen.execution.context import create_rng
from mbgen.model.physics import Physics
from mbgen.system import SensorSuite
from mbgen.task.linear_response import (
    DiscreteLqr,
    Response,
    compute_sensor_response,
    simulate_response,
)
from mbgen.task.scales import Scales

_START_FACTORS = (1.0, 0.7, 0.5, 0.35, 0.25, 0.15, 0.1)
_CORNER_COUNT = 32
_USABLE_INPUT_FRACTION = 0.8  # the remainder is margin for linearization error
_LINEAR_ANGLE = 0.2  # rad; stands for a wrapped angle's start in the linear response

_POSITION_BAND, _VELOCITY_BAND = 0.05, 0.1  # of the state's range of motion
_TRAVEL_BAND = 0.02  # of the distance between a position's limits
_MAX_ANGLE_RANGE = 1.0  # rad
_NOISE_SIGMAS = 8  # no Gaussian peak in all the steps of a validation is this large


@dataclass(frozen=True)
class StartRanges:
    bounds: Floats
    """(2, nx) Low and high. Both are the goal for a state that starts there."""
    response: Response | None
    """Of the linearization, from corners of `bounds`."""


def round_significant(value: float, digits: int = 2) -> float:
    """Return `value` rounded to `digits` significant digits."""
    return float(f"{value:.{digits}g}")


def choose_start_ranges(
    physics: Physics,
    states: list[State],
    scales: Scales,
    lqr: DiscreteLqr | None,
    offset_limits: Floats,
) -> StartRanges:
    """Complete the given start ranges with defaults.

    With no wrapped angle, the defaults shrink until the saturated `lqr` recovers from them within
    the state limits. `offset_limits` (2, nu) bound the input minus the equilibrium input.
    """
    candidates = [
        _compute_start_bounds(physics, states, scales, factor) for factor in _START_FACTORS
    ]
    if lqr is None:
        return StartRanges(candidates[0], None)
    goal = np.array([state.goal for state in states])
    wrap = np.array([state.wrap for state in states])
    sides = create_rng(0, "start corners").integers(2, size=(_CORNER_COUNT // 2, len(states)))
    sides = np.r_[sides, 1 - sides]

    def simulate(bounds: Floats, input_fraction: float) -> Response:
        corners = np.take_along_axis(bounds, sides, axis=0) - goal
        corners = np.where(wrap, corners.clip(-_LINEAR_ANGLE, _LINEAR_ANGLE), corners)
        return simulate_response(lqr, corners, input_fraction * offset_limits)

    if wrap.any():  # a swing-up is outside the range of the linearization
        return StartRanges(candidates[0], simulate(candidates[0], math.inf))
    clearances = np.abs(scales.state_limits - goal).max(axis=0)
    has_defaults = (candidates[0] != candidates[-1]).any()
    for bounds in candidates if has_defaults else []:
        response = simulate(bounds, _USABLE_INPUT_FRACTION)
        if response.converged.all() and (response.errors <= clearances).all():
            return StartRanges(bounds, response)
    return StartRanges(candidates[0], simulate(candidates[0], 1.0))


def _compute_start_bounds(
    physics: Physics, states: list[State], scales: Scales, factor: float
) -> Floats:
    """(2, nx) A default range is `factor` times a third of the state's size either way."""
    layout, kinds = physics.layout, scales.kinds
    pose = (
        physics.coordinates.reference_state
        if physics.coordinates
        else [state.goal for state in states]
    )
    any_given = any(state.start for state in states)
    stepper_joints = layout.input_joints[layout.steppers]

    def compute_range(index: int, state: State) -> tuple[float, float]:
        position, size = kinds.position_indices[index], scales.state_sizes[index]
        is_speed_task = position >= 0 and states[position].ignore and state.goal != 0
        is_velocity = position >= 0 and not is_speed_task
        if "start" in state.model_fields_set:
            return state.start or (state.goal, state.goal)
        at_rest = is_velocity and (any_given or position in stepper_joints)
        if at_rest or state.ignore or kinds.is_internal[index]:
            return state.goal, state.goal
        if state.wrap:
            return -math.pi, math.pi
        radius = min(size / 3, 1) if is_velocity else size / 3
        if is_velocity and states[position].wrap:
            radius = min(scales.bandwidth, size, scales.state_limits[1, index] / 3)
        radius = round_significant(factor * radius)
        low, high = scales.state_limits[:, index]
        points = [state.goal - radius, state.goal + radius]
        if not is_velocity and low + size / 3 < pose[index] < high - size / 3:
            points.append(float(pose[index]))
        return min(points), max(points)

    return np.array([compute_range(*entry) for entry in enumerate(states)]).T


def choose_tolerances(states: list[State], scales: Scales, starts: StartRanges) -> Floats:
    """(nx,) A fraction of the distance that each state moves, from its starts or on the way."""
    kinds, sizes = scales.kinds, scales.state_sizes
    goal = np.array([state.goal for state in states])
    distances = np.abs(starts.bounds - goal).max(axis=0)
    widened_distances = np.maximum(distances, sizes / 3)
    distances = np.where((distances > 0) & ~kinds.is_velocity, distances, widened_distances)
    if any(state.wrap for state in states):  # a swing-up has no linear response
        distances = np.where(kinds.is_velocity, np.maximum(distances, sizes), distances)
    elif response := starts.response:
        peaks = response.errors[:, response.converged].max(axis=(0, 1), initial=0)
        distances = np.maximum(distances, peaks)
    distances = np.where(kinds.is_angle, np.minimum(distances, _MAX_ANGLE_RANGE), distances)
    travel = np.ptp(scales.state_limits, axis=0)
    tolerances = np.minimum(_POSITION_BAND * distances, _TRAVEL_BAND * travel)

    # A velocity's bound only rules out vibration. An internal state follows the load.
    is_speed_task = kinds.is_velocity & (goal != 0)
    velocity_bounds = _VELOCITY_BAND * np.minimum(distances, travel)
    tolerances = np.where(kinds.is_velocity & ~is_speed_task, velocity_bounds, tolerances)
    return np.where(kinds.is_internal, sizes, tolerances)


def compute_sensor_tolerances(
    sensors: SensorSuite, period: float, scales: Scales, lqr: DiscreteLqr | None
) -> Floats:
    """(nx,) The smallest tolerances that the sensors' noise, offsets and counts allow."""
    noise, resolution = sensors.state_noise.copy(), sensors.state_resolution

    # A velocity that has no sensor of its own is estimated from its position's counts.
    velocities = sensors.layout.velocities
    positions = np.flatnonzero(resolution[: velocities.start] * (resolution[velocities] == 0))
    noise[velocities.start + positions] = scales.bandwidth * noise[positions]
    resolution[velocities.start + positions] = resolution[positions] / period / 3
    floor = np.maximum(2 * noise, 3 * resolution)
    if lqr is None:
        return floor
    deviations, offsets = compute_sensor_response(lqr, noise, sensors.state_bias)
    return np.maximum(floor, _NOISE_SIGMAS * deviations + 1.5 * offsets)
