"""Reject a model in which a collision geom has a missing or unreadable mesh file."""

from pathlib import Path

import mujoco
from mujoco import mjtDisableBit

from mbgen.model.mujoco.assets import drop_unused_assets, find_unusable_meshes
from mbgen.model.mujoco.contacts import ContactError, can_collide, describe_geom
from mbgen.model.mujoco.inertia import compile_spec
from mbgen.model.mujoco.loading import parse_spec


def check_missing_meshes(source: object, model: mujoco.MjModel) -> None:
    """Raise `ContactError` if a geom whose mesh cannot be loaded passes the collision filters.

    `source` is `Problem.model`. `model` is its compiled form with the overrides applied, which
    omits such geoms.
    """
    contacts_disabled = model.opt.disableflags & int(mjtDisableBit.mjDSBL_CONTACT)
    is_xml_file = isinstance(source, Path) and source.suffix != ".mjb"
    if contacts_disabled or not (is_xml_file or isinstance(source, mujoco.MjSpec)):
        return
    spec = parse_spec(source)
    defects = find_unusable_meshes(spec)
    placeholders = [
        (geom, defects[geom.meshname]) for geom in spec.geoms if geom.meshname in defects
    ]
    if not placeholders:
        return

    # The filters do not depend on shape, so a sphere replaces each mesh.
    for index, (geom, _) in enumerate(placeholders):
        geom.name = geom.name or f"{geom.meshname}#{index}"
        geom.meshname, geom.type, geom.size = "", mujoco.mjtGeom.mjGEOM_SPHERE, [0.01, 0, 0]
    drop_unused_assets(spec)
    spec.compiler.fusestatic = spec.compiler.discardvisual = False  # both can delete geoms
    complete_model = compile_spec(spec)
    for geom, defect in placeholders:
        for other_id in range(complete_model.ngeom):
            if can_collide(complete_model, complete_model.geom(geom.name).id, other_id):
                raise ContactError(
                    f"the collision mesh {defect} and could touch "
                    f"{describe_geom(complete_model, other_id)}",
                    "mbgen cannot check for contacts, since {pair}. Give the path of a binary STL "
                    "or OBJ file relative to the model. If the real parts do not touch, set "
                    "`drop_contacts = true` under [overrides] instead.",
                )
