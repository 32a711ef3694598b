"""Put many copies of a small model into one, so that they share the fixed cost of `mj_step`.

After `decouple_trees`, MuJoCo computes each kinematic tree on its own. A copy then moves exactly as
the original does, to the last bit, whatever the other copies do.
"""

import copy
import logging

import mujoco
import numpy as np
from mujoco import mjtDisableBit as Flag

from mbgen.arrays import Floats, Ints

_FIELD_PREFIXES = ("body_", "jnt_", "dof_", "actuator_", "qpos")
_ENUM_FIELDS = tuple(
    f"actuator_{name}" for name in ("dyntype", "gaintype", "biastype", "group", "ctrlspec")
)
_INDEX_FIELDS = (
    *("body_parentid", "body_simple", "body_sameframe", "jnt_type", "jnt_bodyid", "jnt_actuatorid"),
    *("actuator_trnid", "actuator_trntype", "actuator_actnum"),
)
_UNSUPPORTED_COUNTS = ("neq", "ntendon", "nflex", "nplugin", "nmocap", "nplastic", "nhistory")
_MIN_SOLVER_ITERATIONS = 20  # enough for Newton's method to converge without a warm start
_PROBE_STEP_COUNT, _PROBE_MIN_SCALE = 3, 1e-4

_logger = logging.getLogger(__name__)


def replicate_model(model: mujoco.MjModel, copy_count: int) -> mujoco.MjModel | None:
    """Return a model with `copy_count` copies of the bodies, joints and actuators of `model`.

    `model` must come from `decouple_trees`. Return None if a copy does not move exactly as it does.
    """
    replicated = _create_skeleton(model, copy_count)
    for name in dir(model):
        if name.startswith(_FIELD_PREFIXES) and not name.endswith("_user"):
            values = getattr(model, name)
            if values.dtype.kind in "fb" or name in _ENUM_FIELDS:
                first_row = int(name.startswith("body_"))  # the world body is shared
                getattr(replicated, name)[first_row:] = np.concatenate(
                    [values[first_row:]] * copy_count
                )
    for name in dir(model.opt):
        if not name.startswith("_"):
            setattr(replicated.opt, name, getattr(model.opt, name))
    mujoco.mj_setConst(replicated, mujoco.MjData(replicated))
    if not (
        _has_same_structure(model, replicated) and _has_same_steps(model, replicated, copy_count)
    ):
        _logger.debug("Copies of the model differ from it, so each run is stepped alone")
        return None
    return replicated


def get_state_indices(replicated: mujoco.MjModel, copy_count: int) -> Ints:
    """Return (copy_count, size) the indices of each copy in the joined qpos, qvel and act."""
    boundaries = np.cumsum([replicated.nq, replicated.nv, replicated.na])
    parts = np.split(np.arange(boundaries[-1]), boundaries[:-1])
    return np.hstack([part.reshape(copy_count, len(part) // copy_count) for part in parts])


def decouple_trees(model: mujoco.MjModel) -> mujoco.MjModel:
    """Return a copy of `model` that solves the constraints of each tree independently.

    That takes islands, and no warm start: MuJoCo accepts or rejects one for the whole model.
    """
    model = copy.copy(model)
    model.opt.disableflags &= ~int(Flag.mjDSBL_ISLAND)
    model.opt.disableflags |= int(Flag.mjDSBL_WARMSTART)
    return model


def is_replicable(model: mujoco.MjModel) -> bool:
    """Whether the dynamics of `model` depend only on its bodies, joints and actuators."""
    return bool(
        model.opt.disableflags & int(Flag.mjDSBL_CONTACT)
        and not any(getattr(model, name) for name in _UNSUPPORTED_COUNTS)
        and not (model.geom_fluid.any() or model.opt.noslip_iterations)
        and model.opt.solver == int(mujoco.mjtSolver.mjSOL_NEWTON)
        and model.opt.integrator != int(mujoco.mjtIntegrator.mjINT_DISCRETE)  # copies are inexact
        and model.opt.iterations >= _MIN_SOLVER_ITERATIONS
        and model.njnt == model.nv  # only hinges and slides
        and model.nactuator == model.nu == model.nout
        and (model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)).all()
    )


def _create_skeleton(model: mujoco.MjModel, copy_count: int) -> mujoco.MjModel:
    """Compile the copies with only the values from which the compiler derives their structure."""
    spec = mujoco.MjSpec()
    for copy_index in range(copy_count):
        bodies = [spec.worldbody]
        for index in range(1, model.nbody):
            pose = {
                name: getattr(model, f"body_{name}")[index]
                for name in ("pos", "quat", "ipos", "iquat", "gravcomp")
            }
            parent = bodies[model.body_parentid[index]]
            bodies.append(parent.add_body(mass=1, inertia=[1, 1, 1], explicitinertial=True, **pose))
        for index in range(model.njnt):
            bodies[model.jnt_bodyid[index]].add_joint(
                name=f"{copy_index}/{index}",
                type=mujoco.mjtJoint(model.jnt_type[index]),
                pos=model.jnt_pos[index],
                axis=model.jnt_axis[index],
                armature=1,
            )
        for index, activation_count in enumerate(model.actuator_actnum.tolist()):
            spec.add_actuator(
                trntype=mujoco.mjtTrn.mjTRN_JOINT,
                target=f"{copy_index}/{model.actuator_trnid[index, 0]}",
                dyntype=mujoco.mjtDyn.mjDYN_USER if activation_count else mujoco.mjtDyn.mjDYN_NONE,
                actdim=activation_count,
            )
    return spec.compile()


def _has_same_structure(model: mujoco.MjModel, replicated: mujoco.MjModel) -> bool:
    pairs = ((getattr(model, name), getattr(replicated, name)) for name in _INDEX_FIELDS)
    return all(np.array_equal(expected, actual[: len(expected)]) for expected, actual in pairs)


def _has_same_steps(model: mujoco.MjModel, replicated: mujoco.MjModel, copy_count: int) -> bool:
    """Compare a few steps of each copy with `model`, from random states of several magnitudes."""
    rng, indices = np.random.default_rng(0), get_state_indices(replicated, copy_count)
    scales, states = np.geomspace(_PROBE_MIN_SCALE, 1, copy_count)[:, None], np.empty(indices.size)
    states[indices] = scales * rng.normal(size=indices.shape)
    controls = scales * rng.normal(size=(copy_count, model.nu))
    actual = _run_probe(replicated, states, controls.ravel())[indices]
    expected = [_run_probe(model, *row) for row in zip(states[indices], controls, strict=True)]
    return np.array_equal(actual, expected)


def _run_probe(model: mujoco.MjModel, state: Floats, controls: Floats) -> Floats:
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.act = np.split(state, [model.nq, model.nq + model.nv])
    data.ctrl = controls
    mujoco.mj_step(model, data, _PROBE_STEP_COUNT)
    return np.concatenate([data.qpos, data.qvel, data.act])
