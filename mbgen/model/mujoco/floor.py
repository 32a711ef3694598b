"""The clearance between a model's flying bodies and the floor below them."""

from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np

from mbgen.model.mujoco.base import compute_reference_data, find_vertical_dofs
from mbgen.model.mujoco.contacts import can_collide

_MIN_LEVEL_COSINE = 0.999
_MAX_DISTANCE = 1e6  # m


@dataclass(frozen=True)
class FloorClearance:
    """The distances are in m, in the model's reference pose."""

    dof_index: int
    """The vertical translation that moves the bodies toward the floor."""
    up_sign: float
    """1 if that DOF is positive upward, otherwise -1."""
    floor_id: int
    distance: float
    """How far the bodies can descend without a contact, at any attitude that they can take."""
    radius: float
    """Of a sphere around the base that contains the bodies."""


def list_floor_clearances(model: mujoco.MjModel) -> Iterator[FloorClearance]:
    """Yield the clearance of each vertical DOF whose bodies can collide with a level plane."""
    if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CONTACT):
        return
    data = compute_reference_data(model)
    planes = np.flatnonzero(model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)).tolist()
    for dof_index in np.flatnonzero(find_vertical_dofs(model)).tolist():
        up = -model.opt.gravity / np.linalg.norm(model.opt.gravity)
        floors = [plane for plane in planes if data.geom_xmat[plane, 2::3] @ up > _MIN_LEVEL_COSINE]
        if not floors:
            return
        floor = max(floors, key=lambda plane: data.geom_xpos[plane] @ up)
        body, tree = model.dof_bodyid[dof_index], model.dof_treeid[dof_index]
        geoms = [
            geom
            for geom in np.flatnonzero(model.body_treeid[model.geom_bodyid] == tree).tolist()
            if can_collide(model, floor, geom)
        ]
        if not geoms:
            continue

        offsets = np.linalg.norm(data.geom_xpos[geoms] - data.xpos[body], axis=1)
        radius = float((offsets + model.geom_rbound[geoms]).max())
        if data.cdof[model.dof_treeid == tree, :3].any():  # the tree can rotate
            distance = float((data.xpos[body] - data.geom_xpos[floor]) @ up) - radius
        else:
            distance = min(
                mujoco.mj_geomDistance(model, data, floor, geom, _MAX_DISTANCE, None)
                for geom in geoms
            )
        up_sign = float(np.sign(data.cdof[dof_index, 3:] @ up))
        yield FloorClearance(dof_index, up_sign, floor, distance, radius)
