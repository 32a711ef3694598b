"""Exchange a build's states and inputs with the `MjData` of the user's own simulation."""

import copy
import math

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from mbgen.api.states import StateLike, check_build, create_state
from mbgen.arrays import Floats, Ints
from mbgen.artifacts import BuildArtifacts
from mbgen.codegen.sil import to_si_array
from mbgen.errors import InputError

_MODEL_REMEDY = "To use the model of the build, call MujocoBinding(build) with no model."


class MujocoBinding:
    """Locates the joints and actuators of `build` in `model`, by name, or else by index.

    `model` may contain more, in any order. It defaults to a copy of the model that the build was
    validated on, with its overrides, and with any actuators and steppers of the problem file.

    Raises:
        InputError: `model` lacks a joint or an actuator, or has one of another kind.
    """

    def __init__(self, build: BuildArtifacts, model: mujoco.MjModel | None = None) -> None:
        check_build(build)
        if (coordinates := build.plant.coordinates) is None:
            raise InputError(
                f"{build.manifest.name} has equations and no MuJoCo model. Pass its states to "
                f"step() as an array: {', '.join(build.plant.layout.states)}."
            )
        self.model = model = copy.copy(coordinates.model) if model is None else model
        self._build, self._coordinates = build, coordinates
        joint_ids = _match_joints(coordinates.model, model)
        actuator_ids = _match_actuators(build, coordinates.model, model)
        self._qpos_indices = _expand_ranges(
            model.jnt_qposadr[joint_ids], np.diff(model.jnt_qposadr, append=model.nq)[joint_ids]
        )
        self._qvel_indices = _expand_ranges(
            model.jnt_dofadr[joint_ids], np.diff(model.jnt_dofadr, append=model.nv)[joint_ids]
        )
        self._act_indices = _expand_ranges(
            model.actuator_actadr[actuator_ids], model.actuator_actnum[actuator_ids]
        )
        self._ctrl_indices = model.actuator_ctrladr[actuator_ids]

    @property
    def steps_per_period(self) -> int:
        """The number of `mj_step` calls in one control period. The timestep must divide that."""
        period, timestep = self._build.plant.task.period, self.model.opt.timestep
        step_count: int = round(period / timestep)
        if not math.isclose(step_count * timestep, period, rel_tol=1e-6):
            raise InputError(
                f"The model's timestep of {timestep:g} s does not divide the control period of "
                f"{period:g} s. Set model.opt.timestep = {period:g} / {step_count + 1}."
            )
        return step_count

    def read_state(self, data: mujoco.MjData) -> Floats:
        """Return the state (nx,) of `data`, in SI units."""
        parts = (
            data.qpos[self._qpos_indices],
            data.qvel[self._qvel_indices],
            data.act[self._act_indices],
        )
        return self._coordinates.from_mujoco(np.concatenate(parts))

    def write_state(self, data: mujoco.MjData, state: StateLike) -> None:
        """Set the joints and activations of `data` to `state`, in any form of `create_state`."""
        values = self._coordinates.to_mujoco(create_state(self._build, state))
        boundaries = np.cumsum([len(self._qpos_indices), len(self._qvel_indices)])
        qpos, qvel, act = np.split(values, boundaries)
        data.qpos[self._qpos_indices] = qpos
        data.qvel[self._qvel_indices] = qvel
        data.act[self._act_indices] = act

    def write_inputs(self, data: mujoco.MjData, inputs: ArrayLike) -> None:
        """Write `inputs` (nu,) to `data.ctrl`, and leave the controls of other actuators."""
        inputs = to_si_array("inputs", inputs)
        if inputs.shape != self._ctrl_indices.shape:
            raise InputError(
                f"inputs has shape {inputs.shape}, but must be {self._ctrl_indices.shape}: "
                f"{', '.join(self._build.plant.layout.inputs)}."
            )
        data.ctrl[self._ctrl_indices] = inputs


def _match_joints(built_model: mujoco.MjModel, model: mujoco.MjModel) -> list[int]:
    joint_ids = []
    for joint in map(built_model.joint, range(built_model.njnt)):
        match = _find_element(model, "joint", joint.name or joint.id)
        if match.type != joint.type:
            actual, expected = (mujoco.mjtJoint(item.type[0]).name for item in (match, joint))
            raise InputError(
                f"The model's joint {joint.name or joint.id} is a {actual}, but the build has a "
                f"{expected}. {_MODEL_REMEDY}"
            )
        joint_ids.append(match.id)
    return joint_ids


def _match_actuators(
    build: BuildArtifacts, built_model: mujoco.MjModel, model: mujoco.MjModel
) -> list[int]:
    actuator_ids, layout = [], build.plant.layout
    for index, (name, is_stepper) in enumerate(zip(layout.inputs, layout.steppers, strict=True)):
        actuator = built_model.actuator(index)
        match = _find_element(model, "actuator", actuator.name or index)
        if is_stepper and match.gainprm[0] != actuator.gainprm[0]:
            raise InputError(
                f"The input {name} is a stepper's acceleration, but the model's actuator takes a "
                f"force. {_MODEL_REMEDY}"
            )
        if (match.actnum, match.biastype) != (actuator.actnum, actuator.biastype):
            raise InputError(
                f"The model's actuator {name} is of another type than the build's. {_MODEL_REMEDY}"
            )
        actuator_ids.append(match.id)
    return actuator_ids


def _find_element(model: mujoco.MjModel, kind: str, key: str | int) -> mujoco.MjModel:
    try:
        return getattr(model, kind)(key)
    except (KeyError, IndexError) as error:
        raise InputError(f"The model has no {kind} {key!r}. {_MODEL_REMEDY}") from error


def _expand_ranges(starts: Ints, counts: Ints) -> Ints:
    ranges = zip(starts, counts, strict=True)
    return np.array([start + offset for start, count in ranges for offset in range(count)], int)
