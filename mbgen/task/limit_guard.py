"""Bounds on the command that stop a directly driven joint before its position limits.

A change of goal hands the plant to a table in a state that the table did not choose. So a few
laws cannot be trusted to keep a limit, and a controller with several goals also gets these bounds.
"""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from mbgen.arrays import Floats
from mbgen.execution.context import create_rng
from mbgen.model.dynamics import DiscreteDynamics
from mbgen.model.layout import StateLayout
from mbgen.system import Actuation
from mbgen.task.task import Task

_SAMPLE_COUNT = 200
_MIN_AUTHORITY = 0.6  # the weakest braking, relative to what the input gives on average
_BRAKING_FRACTION = 0.8  # of the weakest braking. The rest is for the forces of a fast motion.
_BAND_FRACTION = 0.04  # of the joint's range: a bound moves by half the input's range over it
_CLEARANCE_BANDS, _ACTIVE_BANDS = 1.5, 3.0  # from a limit: to the guard's, and to any goal
_DAMPING_RATIO, _MAX_PHASE_LAG = 0.7, 0.35  # of the loop against a bound; the lag is in radians


@dataclass(frozen=True)
class LimitGuard:
    """Bounds one input by `neutral_input + gain * (limit - stopping position)` for each limit.

    The stopping position is q + v (`lead_time` + |v| / (2 `deceleration`)), in SI units.
    """

    input_index: int
    position_index: int
    velocity_index: int
    limits: Floats
    """(2,) Inside the problem's limits. The first one gives the input's lower bound."""
    neutral_input: float
    gain: float
    lead_time: float
    deceleration: float

    def apply(self, inputs: ca.SX, state: ca.SX) -> ca.SX:
        """Return `inputs` (nu,) within the bounds at `state` (nx,), as `mbgen_guard.h` does."""
        speed, index, inputs = state[self.velocity_index], self.input_index, ca.SX(inputs)
        stopping_time = self.lead_time + ca.fabs(speed) / (2 * self.deceleration)
        distances = self.limits - (state[self.position_index] + speed * stopping_time)
        low, high = ca.vertsplit(self.neutral_input + self.gain * distances)
        inputs[index] = ca.fmin(ca.fmax(inputs[index], low), high)
        return inputs


def design_limit_guards(
    task: Task, layout: StateLayout, dynamics: DiscreteDynamics, actuation: Actuation
) -> tuple[LimitGuard, ...]:
    """Return a guard for each limited joint that its input can brake promptly in any pose."""
    if task.goal_count == 1 or actuation.command_filter or layout.base:
        return ()
    states = np.r_[
        task.draw_initial_states(create_rng(0, "guard"), _SAMPLE_COUNT), task.goal_states
    ]
    guards = (
        _design_guard(
            task, dynamics, actuation, states, (index, joint, layout.velocities.start + joint)
        )
        for index, joint in enumerate(layout.input_joints.tolist())
        if joint >= 0 and not task.wrap[joint]
    )
    return tuple(guard for guard in guards if guard)


def _design_guard(
    task: Task,
    dynamics: DiscreteDynamics,
    actuation: Actuation,
    states: Floats,
    indices: tuple[int, int, int],
) -> LimitGuard | None:
    """`indices` are those of the input, of its joint's position and of that joint's velocity."""
    input_index, position_index, velocity_index = indices
    limits, input_limits = task.state_limits[:, position_index], task.input_limits[:, input_index]
    if not np.isfinite(np.r_[limits, input_limits]).all():
        return None

    def compute_accelerations(value: float) -> Floats:
        inputs = np.tile(task.equilibrium_input, (len(states), 1))
        inputs[:, input_index] = value
        changes = dynamics.predict(states, inputs) - states
        return np.asarray(changes[:, velocity_index] / task.period)

    at_low, at_high = map(compute_accelerations, input_limits)
    mean_acceleration = float(np.mean(at_high - at_low)) / 2
    sign = 1 if mean_acceleration > 0 else -1
    braking = min(np.min(sign * at_high), np.min(-sign * at_low))

    band = _BAND_FRACTION * np.ptp(limits)
    frequency = np.sqrt(abs(mean_acceleration) / band)
    lag = (0.5 + actuation.delay) * task.period
    setpoint_shift = task.setpoints.max_shifts[position_index]
    clearance = np.abs(task.goal_states[:, position_index, None] - limits).min() - setpoint_shift
    if (
        braking <= _MIN_AUTHORITY * abs(mean_acceleration)
        or frequency * lag > _MAX_PHASE_LAG
        or clearance < _ACTIVE_BANDS * band
    ):
        return None
    return LimitGuard(
        *indices,
        limits=(limits + _CLEARANCE_BANDS * band * np.array([1, -1]))[::sign],
        neutral_input=float(input_limits.mean()),
        gain=float(sign * np.ptp(input_limits) / 2 / band),
        lead_time=float(2 * _DAMPING_RATIO / frequency + lag),
        deceleration=float(_BRAKING_FRACTION * braking),
    )
