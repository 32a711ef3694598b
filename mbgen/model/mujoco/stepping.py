"""Remove the work from `mj_step` that does not affect the state."""

import copy
import ctypes
import ctypes.util
from functools import cache
from itertools import combinations
from pathlib import Path

import mujoco
import numpy as np
from mujoco import mjtDisableBit as Flag

from mbgen.model.mujoco.contacts import can_collide


def disable_profiling_timer() -> None:
    """Clear MuJoCo's `mjcb_time` in this process, which stops the statistics in `MjData.timer`.

    The Python bindings install a timer that reads the clock at every stage of every step. On a
    small model that takes longer than the physics. `mujoco.set_mjcb_time(None)` reinstalls it.
    """
    _get_timer_callback().value = None


@cache
def _get_timer_callback() -> ctypes.c_void_p:
    path = next(path for path in ctypes.util.dllist() if Path(path).match("*mujoco.*"))
    return ctypes.c_void_p.in_dll(ctypes.CDLL(path), "mjcb_time")


def disable_unused_stages(model: mujoco.MjModel) -> mujoco.MjModel:
    """Return a copy of `model` whose `mj_step` skips the stages that cannot produce a force."""
    model = copy.copy(model)
    if not _has_contacts(model):
        model.opt.disableflags |= int(Flag.mjDSBL_CONTACT)
    has_constraints = (
        model.neq or model.ntendon or model.jnt_limited.any() or model.dof_frictionloss.any()
    )
    if model.opt.disableflags & int(Flag.mjDSBL_CONTACT) and not has_constraints:
        model.opt.disableflags |= int(Flag.mjDSBL_CONSTRAINT)
    if model.ntree == 1:  # there is at most one island, so the solver needs no partition
        model.opt.disableflags |= int(Flag.mjDSBL_ISLAND)
    model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_ENERGY)
    return model


def _has_contacts(model: mujoco.MjModel) -> bool:
    if model.opt.disableflags & int(Flag.mjDSBL_CONTACT):
        return False
    geom_ids = np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist()
    pairs = combinations(geom_ids, 2)
    return bool(model.npair or model.nflex or any(can_collide(model, *pair) for pair in pairs))
