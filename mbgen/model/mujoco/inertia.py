"""Compile a model whose inertias MuJoCo rejects, if its dynamics are well defined.

MuJoCo requires a positive mass, and positive principal moments that satisfy the triangle
inequality. Point masses, massless links, rounded moments and planar models violate that. They are
increased by the least amount that makes them valid. A second model has twice that increase: if the
two mass matrices agree, the increase has no effect on the dynamics.
"""

import mujoco
import numpy as np
import scipy.linalg
from scipy.spatial.transform import Rotation

from mbgen.arrays import Floats
from mbgen.errors import InputError
from mbgen.execution.context import create_rng

_MIN_MASS, _MIN_MOMENT = 1e-9, 1e-12  # kg, kg m^2
_MAX_RELATIVE_CHANGE = 0.02  # the rounding error of a moment with two significant digits
_RANDOM_POSE_COUNT = 4


def compile_spec(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """Compile `spec`, which is not modified.

    Raise `InputError` if the dynamics depend on an invalid inertia, and MuJoCo's `ValueError` for
    any other defect.
    """
    try:
        return spec.copy().compile()
    except ValueError:
        model, invalid_bodies = _compile_regularized(spec, 1)
    reference, _ = _compile_regularized(spec, 2)
    if (dof_index := _find_sensitive_dof(model, reference)) is None:
        return model

    joint = model.joint(model.dof_jntid[dof_index])
    joint_name, body_name = joint.name or f"joint{joint.id}", model.body(joint.bodyid[0]).name
    if invalid_bodies:
        raise InputError(
            f"The motion of joint {joint_name} depends on an inertia that no real body has: "
            f"{'; '.join(invalid_bodies)}. Correct it, so that the two smaller principal moments "
            "add up to at least the largest."
        )
    raise InputError(
        f"Joint {joint_name} moves no inertia of its own, so its acceleration is undefined. Give "
        f"{body_name or 'its body'} an <inertial> with a mass and with moments above zero."
    )


def _compile_regularized(spec: mujoco.MjSpec, factor: float) -> tuple[mujoco.MjModel, list[str]]:
    """Compile `spec` with `factor` times the least increase that makes each inertia valid.

    Also return a description of each body that violates the triangle inequality.
    """
    spec, invalid_bodies = spec.copy(), []
    spec.compiler.boundmass = max(spec.compiler.boundmass, factor * _MIN_MASS)
    spec.compiler.boundinertia = max(spec.compiler.boundinertia, factor * _MIN_MOMENT)
    for body in spec.bodies:
        if not body.explicitinertial or not np.isfinite([*body.inertia, body.mass]).all():
            continue
        moments = _diagonalize_inertia(body)
        description = (
            f"{body.name or 'an unnamed body'} has the principal moments "
            f"{', '.join(f'{moment:.3g}' for moment in moments)} kg m^2"
        )
        if body.mass < 0 or moments.min() < -_MAX_RELATIVE_CHANGE * moments.max():
            raise InputError(
                f"The body {description} and the mass {body.mass:g} kg. Correct its <inertial>, "
                "so that none of them is negative."
            )
        moments = moments.clip(min=0)
        deficit = float(2 * moments.max() - moments.sum())
        if deficit > _MIN_MOMENT and not spec.compiler.balanceinertia:
            invalid_bodies.append(description)
            moments[moments.argsort()[:2]] += factor * deficit / 2
        body.inertia = moments + factor * _MIN_MOMENT
    return spec.compile(), invalid_bodies


def _diagonalize_inertia(body: mujoco.MjsBody) -> Floats:
    """Replace the full inertia of `body` by its principal axes, and return the moments (3,)."""
    if not np.isfinite(body.fullinertia).all():
        return np.array(body.inertia)
    xx, yy, zz, xy, xz, yz = body.fullinertia
    moments, axes = np.linalg.eigh([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    rotation = Rotation.from_matrix(axes * np.sign(np.linalg.det(axes)))
    frame = Rotation.from_quat(body.iquat, scalar_first=True)
    body.iquat = (frame * rotation).as_quat(scalar_first=True)
    body.fullinertia[0] = np.nan  # MuJoCo's marker for an unset attribute
    return moments


def _find_sensitive_dof(model: mujoco.MjModel, reference: mujoco.MjModel) -> int | None:
    """Return the DOF along which the two mass matrices differ most, or None if they agree."""
    velocities = create_rng(0, "inertia poses").uniform(-1, 1, (_RANDOM_POSE_COUNT, model.nv))
    for velocity in (np.zeros(model.nv), *velocities) if model.nv else ():
        qpos = model.qpos0.copy()
        mujoco.mj_integratePos(model, qpos, velocity, 1)
        ratios, modes = scipy.linalg.eigh(
            _compute_mass_matrix(reference, qpos), _compute_mass_matrix(model, qpos)
        )
        if ratios[-1] > 1 + _MAX_RELATIVE_CHANGE:
            return int(np.abs(modes[:, -1]).argmax())
    return None


def _compute_mass_matrix(model: mujoco.MjModel, qpos: Floats) -> Floats:
    data, matrix = mujoco.MjData(model), np.zeros((model.nv, model.nv))
    data.qpos = qpos
    mujoco.mj_fwdPosition(model, data)
    for column, unit_vector in zip(matrix, np.eye(model.nv), strict=True):
        mujoco.mj_mulM(model, data, column, unit_vector)
    return matrix
