"""MuJoCo's actuators as CasADi expressions: motors, servos, filters and DC motors."""

import math
from dataclasses import dataclass

import casadi as ca
import mujoco
import numpy as np
from mujoco import mjtDyn, mjtTrn

from mbgen.arrays import Bools, Floats
from mbgen.model.mujoco.rigid_bodies import KinematicTree, create_frame_transform

_DC_MOTOR = int(mujoco.mjtGain.mjGAIN_DCMOTOR)
_AFFINE_GAIN = int(mujoco.mjtGain.mjGAIN_AFFINE)


@dataclass(frozen=True)
class Actuation:
    """The generalized actuator forces and the activation dynamics."""

    force: ca.SX
    """(joints,)"""
    unclamped: ca.SX
    """(joints,) The force before clamping to the joints' `actuatorfrcrange`."""
    rates: ca.SX
    """(na,) The derivatives of the actuator states."""


def read_gains(model: mujoco.MjModel) -> Floats:
    """Return each actuator's force per unit input (nu,), or a DC motor's motor constant."""
    fixed_gains, motor_constants = model.actuator_gainprm[:, :2].T
    return np.asarray(np.where(model.actuator_gaintype == _DC_MOTOR, motor_constants, fixed_gains))


def get_gain_masks(model: mujoco.MjModel) -> tuple[Bools, Bools]:
    """Return the masks of the `gainprm` and `biasprm` entries that scale with the gain.

    A servo's feedback term is its negated gain. Scaling both preserves the setpoint.
    """
    gain, bias = model.actuator_gainprm, model.actuator_biasprm
    is_dc_motor, columns = (model.actuator_gaintype == _DC_MOTOR)[:, None], np.arange(gain.shape[1])
    is_feedback = (bias == -gain[:, :1]) & ~is_dc_motor
    is_feedback[:, 2] &= ~is_feedback[:, 1]
    return np.where(is_dc_motor, columns == 1, columns < 3), is_feedback & np.isin(columns, (1, 2))


def compute_tendon_jacobian(model: mujoco.MjModel) -> Floats:
    """Return the Jacobian (ntendon, nv) of the fixed tendons' lengths."""
    moment_arms = np.zeros((model.ntendon, model.nv))
    for tendon, (address, count) in enumerate(zip(model.tendon_adr, model.tendon_num, strict=True)):
        wraps = slice(address, address + count)
        np.add.at(
            moment_arms[tendon], model.jnt_dofadr[model.wrap_objid[wraps]], model.wrap_prm[wraps]
        )
    return moment_arms


def compute_actuation(
    model: mujoco.MjModel, tree: KinematicTree, state: ca.SX, command: ca.SX, gain_factors: ca.SX
) -> Actuation:
    """Return the actuator forces at `state` (nx,) under `command` (nu,).

    `gain_factors` (nu,) scale the actuators' gains.
    """
    position, velocity = state[: model.nv], state[model.nv : 2 * model.nv]
    forces, rates = ca.SX.zeros(model.nv), ca.SX.zeros(model.na)
    wrenches, body_velocities = [ca.SX.zeros(6)] * model.nbody, tree.compute_body_velocities()
    gain_mask, bias_mask = get_gain_masks(model)
    for i in range(model.nactuator):
        transmission_type, target = model.actuator_trntype[i], model.actuator_trnid[i, 0]
        gear, address = model.actuator_gear[i], int(model.actuator_actadr[i])
        on_site = transmission_type == int(mjtTrn.mjTRN_SITE)
        if on_site:
            body = model.site_bodyid[target]
            site_transform = create_frame_transform(model.site_quat[target], model.site_pos[target])
            moment_arm = site_transform.T @ np.r_[gear[3:], gear[:3]]
            motion = ca.vertcat(1, 0, ca.dot(moment_arm, body_velocities[body]))
        else:
            on_tendon = transmission_type == int(mjtTrn.mjTRN_TENDON)
            row = compute_tendon_jacobian(model)[target] if on_tendon else model.dof_jntid == target
            moment_arm = ca.SX(gear[0] * row)
            motion = ca.vertcat(1, ca.dot(moment_arm, position), ca.dot(moment_arm, velocity))

        gain = _scale_terms(model.actuator_gainprm[i], gain_mask[i], gain_factors[i])
        bias = _scale_terms(model.actuator_biasprm[i], bias_mask[i], gain_factors[i])
        activation = state[2 * model.nv + address] if address >= 0 else None
        force, rate = _compute_force(model, i, (gain, bias), motion, command[i], activation)
        if address >= 0:
            rates[address] = rate
        if on_site:
            wrenches[body] = wrenches[body] + moment_arm * force
        else:
            forces += moment_arm * force

    unclamped = forces + tree.compute_joint_forces(wrenches)
    forces = ca.SX(unclamped)
    for joint in np.flatnonzero(model.jnt_actfrclimited):
        dof = int(model.jnt_dofadr[joint])
        forces[dof] = clip(forces[dof], *model.jnt_actfrcrange[joint])
    return Actuation(forces, unclamped, rates)


def compute_next_activation(
    model: mujoco.MjModel, actuator: int, value: ca.SX, increment: ca.SX
) -> ca.SX:
    """Return the next value of an actuator's state, given its explicit Euler `increment`."""
    exact_types = int(mjtDyn.mjDYN_FILTEREXACT), int(mjtDyn.mjDYN_DCMOTOR)
    if model.actuator_dyntype[actuator] in exact_types:
        normalized_step = model.opt.timestep / _get_time_constant(model, actuator)
        increment *= -math.expm1(-normalized_step) / normalized_step
    if model.actuator_actlimited[actuator]:
        return clip(value + increment, *model.actuator_actrange[actuator])
    return value + increment


def clip(value: ca.SX, low: float, high: float) -> ca.SX:
    """Clamp the symbolic `value` to [`low`, `high`]."""
    return ca.fmin(ca.fmax(value, low), high)


def _scale_terms(values: Floats, mask: Bools, factor: ca.SX) -> ca.SX:
    return ca.vertcat(*(values[k] * (factor if mask[k] else ca.SX(1)) for k in range(3)))


def _get_time_constant(model: mujoco.MjModel, actuator: int) -> float:
    return float(max(model.actuator_dynprm[actuator, 0], mujoco.mjMINVAL))


def _compute_force(
    model: mujoco.MjModel,
    actuator: int,
    terms: tuple[ca.SX, ca.SX],
    motion: ca.SX,
    control: ca.SX,
    activation: ca.SX | None,
) -> tuple[ca.SX, ca.SX]:
    """Return an actuator's force and activation derivative. `motion` is (1, length, velocity)."""
    gain, bias = terms
    is_dc_motor, rate = model.actuator_gaintype[actuator] == _DC_MOTOR, ca.SX(0)
    if is_dc_motor:
        control = (control - gain[1] * motion[2]) / gain[0]  # steady-state current
    if activation is not None:
        is_integrator = model.actuator_dyntype[actuator] == int(mjtDyn.mjDYN_INTEGRATOR)
        rate = (
            control
            if is_integrator
            else (control - activation) / _get_time_constant(model, actuator)
        )
        if is_dc_motor and (max_rate := model.actuator_dynprm[actuator, 1]):
            rate = clip(rate, -max_rate, max_rate)
        early_activation = compute_next_activation(
            model, actuator, activation, model.opt.timestep * rate
        )
        control = early_activation if model.actuator_actearly[actuator] else activation

    if is_dc_motor:
        force = gain[1] * control
    else:
        force = control * (
            ca.dot(gain, motion) if model.actuator_gaintype[actuator] == _AFFINE_GAIN else gain[0]
        )
        force += ca.dot(bias, motion) if model.actuator_biastype[actuator] else 0
    if model.actuator_forcelimited[actuator]:
        force = clip(force, *model.actuator_forcerange[actuator])
    if is_dc_motor:
        force += bias[0] * ca.sin(bias[1] * motion[1] + bias[2])  # cogging
    return force, rate
