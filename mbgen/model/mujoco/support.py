"""Reject the MuJoCo features that mbgen does not support, naming the offending element."""

from collections.abc import Iterator

import mujoco
import numpy as np
from mujoco import mjtBias, mjtDisableBit, mjtDyn, mjtGain, mjtJoint, mjtObj, mjtTrn

from mbgen.arrays import Bools, Ints
from mbgen.errors import InputError
from mbgen.model.layout import get_element_name

type Rule = tuple[str, Bools, str]
"""An element type, the mask of unsupported elements, and the message with any remedy."""

_EQUATIONS_REMEDY = "Remove it, or add `equations` for the solver."


def check_supported_states(model: mujoco.MjModel) -> None:
    """Raise `InputError` if the states or inputs of `model` do not fit a `StateLayout`."""
    if model.nflex or model.nplugin:
        element = "flex" if model.nflex else "plugin"
        name = mujoco.mj_id2name(model, getattr(mjtObj, f"mjOBJ_{element.upper()}"), 0)
        raise InputError(f"The model has a {element} ({name or 'unnamed'}). Remove it.")
    if not model.nv:
        raise InputError("Nothing in the model can move. Add a joint.")
    _check_rules(model, _list_state_rules(model))
    if not model.nactuator:
        joints = [get_element_name(model.joint(i), "joint") for i in range(model.njnt)]
        raise InputError(
            "The model has no actuator. Name each driven joint under [inputs], as in "
            f"`{joints[0]} = {{ limit = [-1, 1] }}`. Its joints are: {', '.join(joints)}."
        )


def check_supported_forces(model: mujoco.MjModel) -> None:
    """Raise `InputError` if `model` has a force that `Mechanics` does not translate to CasADi."""
    for flag in ("spring", "damper", "actuation"):
        if model.opt.disableflags & int(getattr(mjtDisableBit, f"mjDSBL_{flag.upper()}")):
            raise InputError(f'The model has <flag {flag}="disable"/>. Remove it.')
    _check_rules(model, _list_force_rules(model), f" {_EQUATIONS_REMEDY}")


def _check_rules(model: mujoco.MjModel, rules: Iterator[Rule], remedy: str = "") -> None:
    for element_type, unsupported_mask, message in rules:
        for index in np.flatnonzero(unsupported_mask):
            name = getattr(model, element_type)(index).name or f"number {index}"
            raise InputError(f"The model's {element_type} {name} {message}.{remedy}")


def _is_one_of(values: Ints, *enum_values: int) -> Bools:
    return np.isin(values, [int(enum_value) for enum_value in enum_values])


def _list_state_rules(model: mujoco.MjModel) -> Iterator[Rule]:
    yield "joint", _is_one_of(model.jnt_type, mjtJoint.mjJNT_BALL), "is a ball. Use hinges"
    yield "joint", model.jnt_plasticadr >= 0, "has a spring that yields. Remove the yield"
    yield "tendon", model.tendon_plasticadr >= 0, "has a spring that yields. Remove the yield"
    has_single_input = (model.actuator_ctrlnum == 1) & (model.actuator_outnum == 1)
    yield (
        "actuator",
        ~has_single_input,
        "does not have exactly one input. Use a motor or a plain servo",
    )
    yield "actuator", model.actuator_actnum > 1, "has several states. Keep at most one"
    yield "actuator", model.actuator_historyadr >= 0, "has a delay. Set rig.delay_ms instead"
    yield "sensor", model.sensor_historyadr >= 0, "has a history. Remove it"


def _list_force_rules(model: mujoco.MjModel) -> Iterator[Rule]:
    equality_enabled = not model.opt.disableflags & int(mjtDisableBit.mjDSBL_EQUALITY)
    is_active = model.eq_active0.astype(bool) & equality_enabled
    coupled_joints = model.eq_obj1id[is_active & _is_one_of(model.eq_type, mujoco.mjtEq.mjEQ_JOINT)]
    is_coupled = np.isin(np.arange(model.njnt), coupled_joints)
    yield "joint", is_coupled, "has an <equality> constraint, or in a URDF a <mimic>"
    yield "equality", is_active, "is a constraint"
    yield "body", model.body_gravcomp != 0, "has gravcomp"
    yield "geom", model.geom_fluid[:, 0] != 0, "uses the ellipsoid fluid model"
    is_free = _is_one_of(model.jnt_type, mjtJoint.mjJNT_FREE)
    has_spring = (model.jnt_stiffness != 0) | model.jnt_stiffnesspoly.any(axis=1)
    yield "joint", is_free & has_spring, "is free and has a spring"

    is_fixed = _is_one_of(model.wrap_type[model.tendon_adr], mujoco.mjtWrap.mjWRAP_JOINT)
    yield "tendon", ~is_fixed, "is spatial"
    yield "tendon", model.tendon_limited | model.tendon_actfrclimited, "has a range"
    yield "tendon", model.tendon_frictionloss != 0, "has dry friction"

    transmission_types, target = model.actuator_trntype, model.actuator_trnid
    on_joint = _is_one_of(transmission_types, mjtTrn.mjTRN_JOINT, mjtTrn.mjTRN_JOINTINPARENT)
    on_site = _is_one_of(transmission_types, mjtTrn.mjTRN_SITE) & (target[:, 1] < 0)
    on_tendon = _is_one_of(transmission_types, mjtTrn.mjTRN_TENDON)
    yield "actuator", ~(on_joint | on_site | on_tendon), "drives no joint, tendon or lone site"
    on_free_joint = on_joint & np.isin(target[:, 0], np.flatnonzero(is_free))
    yield "actuator", on_free_joint, "drives a free joint, and not a site on its body"
    yield (
        "actuator",
        (model.opt.disableactuator >> model.actuator_group) & 1,
        "is in a disabled group",
    )

    filters = mjtDyn.mjDYN_INTEGRATOR, mjtDyn.mjDYN_FILTER, mjtDyn.mjDYN_FILTEREXACT
    is_affine = (
        _is_one_of(model.actuator_dyntype, mjtDyn.mjDYN_NONE, *filters)
        & _is_one_of(model.actuator_gaintype, mjtGain.mjGAIN_FIXED, mjtGain.mjGAIN_AFFINE)
        & _is_one_of(model.actuator_biastype, mjtBias.mjBIAS_NONE, mjtBias.mjBIAS_AFFINE)
    )
    is_dc_motor = _is_one_of(model.actuator_gaintype, mjtGain.mjGAIN_DCMOTOR)
    yield "actuator", ~is_affine & ~is_dc_motor, "is a muscle, a PID or user-defined"
    is_plain = _is_one_of(model.actuator_ctrlspec, mujoco.mjtCtrlInput.mjINPUT_VOLTAGE)
    is_plain &= model.actuator_actnum == (model.actuator_dynprm[:, 0] > 0)
    yield "actuator", is_dc_motor & ~is_plain, "has a controller, a thermal model or LuGre friction"
