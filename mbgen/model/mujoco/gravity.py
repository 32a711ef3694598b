"""The effect of gravity on a model's hinges."""

import math

import mujoco
import numpy as np

from mbgen.arrays import Bools, Floats
from mbgen.model.layout import HINGE_JOINT
from mbgen.model.mujoco.base import compute_reference_data, find_wheels
from mbgen.model.mujoco.coordinates import MujocoCoordinates

FULL_TURN = math.tau - 0.02
"""In rad. Joint limits of 3.14 either way span this."""

_MIN_LEVER_RATIO = 1e-5  # of the model's mass times its extent
_EQUILIBRIUM_ANGLE = 0.02  # rad
_SWEEP_COUNT = 20


def find_pendulums(model: mujoco.MjModel, gravity: Floats) -> Bools:
    """Return the mask (njnt,) of the hinges that `gravity` (3,) swings and that can turn fully."""
    return _analyze_pendulums(model, gravity)[0]


def is_y_up_likely(model: mujoco.MjModel) -> bool:
    """Whether `model` has gravity along Z, but its pendulums hang or stand along Y."""
    gravity = model.opt.gravity
    if gravity[:2].any() or not gravity[2]:
        return False

    def has_resting_pendulums(vector: Floats) -> bool:
        is_pendulum, is_at_rest = _analyze_pendulums(model, vector)
        return bool(is_pendulum.any() and is_at_rest[is_pendulum].all())

    return has_resting_pendulums(gravity[[0, 2, 1]]) and not has_resting_pendulums(gravity)


def _analyze_pendulums(model: mujoco.MjModel, gravity: Floats) -> tuple[Bools, Bools]:
    """Return the masks (njnt,) of the pendulums, and of the joints with no gravity torque."""
    data, bodies = compute_reference_data(model), model.jnt_bodyid
    levers = model.body_subtreemass[bodies, None] * (data.subtree_com[bodies] - data.xanchor)
    normal_levers = np.cross(data.xaxis, levers)
    normal_gravities = np.linalg.norm(np.cross(data.xaxis, gravity), axis=1)
    max_torques = np.linalg.norm(normal_levers, axis=1) * normal_gravities
    is_tilted = normal_gravities > _EQUILIBRIUM_ANGLE * np.linalg.norm(gravity)
    can_turn = ~model.jnt_limited.astype(bool) | (np.ptp(model.jnt_range, axis=1) > FULL_TURN)
    is_pendulum = (model.jnt_type == HINGE_JOINT) & (model.jnt_stiffness == 0) & can_turn
    is_pendulum &= is_tilted & ~find_wheels(model) & (max_torques > _compute_min_torque(model))
    return is_pendulum, np.abs(normal_levers @ gravity) <= _EQUILIBRIUM_ANGLE * max_torques


def _compute_min_torque(model: mujoco.MjModel) -> float:
    """Return the gravity torque, in N m, below which a hinge counts as balanced."""
    weight = model.body_mass.sum() * np.linalg.norm(model.opt.gravity)
    return float(_MIN_LEVER_RATIO * weight * model.stat.extent)


def find_upright_pose(
    coordinates: MujocoCoordinates, pose: Floats, can_turn: Bools
) -> tuple[Floats, Bools]:
    """Rotate each gravity-loaded hinge of the mask `can_turn` (nx,) to maximize potential energy.

    Return the state (nx,) that results from `pose` (nx,), and the mask (nx,) of those hinges.
    """
    model, data = coordinates.model, mujoco.MjData(coordinates.model)

    def compute_potential_energy(state: Floats) -> float:
        data.qpos = coordinates.qpos(state)
        mujoco.mj_kinematics(model, data)
        return float(-model.body_mass @ data.xipos @ model.opt.gravity)

    # The energy is sinusoidal in each angle, so four samples determine its maximum.
    goal, swing_up_mask = pose.copy(), np.zeros(len(pose), bool)
    is_candidate = (model.jnt_type == HINGE_JOINT) & (model.jnt_stiffness == 0)
    hinges = model.jnt_dofadr[is_candidate & ~find_wheels(model)]
    for i in hinges[can_turn[hinges]].tolist() * _SWEEP_COUNT:
        rotated_states = goal + np.outer(np.arange(4) * math.pi / 2, np.eye(len(goal))[i])
        energy_0, energy_90, energy_180, energy_270 = map(compute_potential_energy, rotated_states)
        if math.hypot(energy_0 - energy_180, energy_90 - energy_270) > _compute_min_torque(model):
            goal[i] += math.atan2(energy_90 - energy_270, energy_0 - energy_180)
            swing_up_mask[i] = True
    return goal, swing_up_mask
