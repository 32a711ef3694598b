"""Remove the assets of a model that do not affect its dynamics, or that cannot be loaded."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path, PurePosixPath

import mujoco

from mbgen.config.names import check_names
from mbgen.errors import InputError


def drop_unused_assets(spec: mujoco.MjSpec, kept_sensors: Collection[str] = ()) -> None:
    """Delete textures, skins, sensors not in `kept_sensors`, and unusable or ineffective meshes."""
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    material_names = {material.name for material in spec.materials}
    for element in (*spec.geoms, *spec.sites, *spec.tendons):
        if element.material not in material_names:  # as in a file that a scene includes
            element.material = ""
    if sensor_names := [sensor.name for sensor in spec.sensors if sensor.name]:
        check_names("rig.sensors", kept_sensors, sensor_names)
    unused_sensors = [sensor for sensor in spec.sensors if sensor.name not in kept_sensors]
    for element in (*spec.textures, *spec.skins, *unused_sensors):
        spec.delete(element)
    _drop_meshes(spec)


def find_unusable_meshes(spec: mujoco.MjSpec) -> dict[str, str]:
    """Return a clause such as `rod.stl is missing` for each mesh that cannot be loaded, by name.

    Only the meshes that have an effect on inertia or contacts are examined.
    """
    used_meshes = {geom.meshname for geom in spec.geoms if _has_effect(spec, geom)}
    defects = {}
    for mesh in spec.meshes:
        if mesh.name in used_meshes and mesh.file and mesh.file not in spec.assets:
            path = resolve_asset_path(spec, mesh)
            if not path.is_file():
                defects[mesh.name] = f"{mesh.file} is missing"
            elif not _can_decode_mesh(path.absolute(), mesh.content_type, path.stat().st_mtime_ns):
                defects[mesh.name] = f"{mesh.file} is not a valid binary STL or OBJ file"
    return defects


def resolve_asset_path(spec: mujoco.MjSpec, asset: mujoco.MjsMesh) -> Path:
    """Return the path at which MuJoCo looks for the file of `asset`."""
    file = PurePosixPath(asset.file).name if spec.strippath else asset.file
    return Path(spec.modelfiledir, asset.compiler.meshdir, file)


@lru_cache
def _can_decode_mesh(path: Path, content_type: str, modification_time_ns: int) -> bool:
    """`modification_time_ns` is only part of the cache key."""
    spec = mujoco.MjSpec()
    spec.add_mesh(
        name="mesh",
        file=str(path),
        content_type=content_type,
        inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,  # also valid for an open surface
    )
    try:
        spec.compile()
    except ValueError:
        return False
    return True


def _drop_meshes(spec: mujoco.MjSpec) -> None:
    """Keep a mesh only if it contributes inertia, or if it loads and can collide."""
    defects = find_unusable_meshes(spec)
    for geom in [geom for geom in spec.geoms if geom.meshname]:
        if geom.meshname in defects and _contributes_inertia(spec, geom):
            raise InputError(
                f"The mass of {geom.parent.name or 'a body'} comes from a mesh, but "
                f"{defects[geom.meshname]}. Give the body an <inertial>, or give the path of a "
                "binary STL or OBJ file relative to the model."
            )
        if geom.meshname in defects or not _has_effect(spec, geom):
            for pair in _find_pairs(spec, geom):
                spec.delete(pair)
            spec.delete(geom)
    used_meshes = {geom.meshname for geom in spec.geoms}
    for mesh in spec.meshes:
        if mesh.name not in used_meshes:
            spec.delete(mesh)


def _find_pairs(spec: mujoco.MjSpec, geom: mujoco.MjsGeom) -> list[mujoco.MjsPair]:
    return [
        pair for pair in spec.pairs if geom.name and geom.name in (pair.geomname1, pair.geomname2)
    ]


def _has_effect(spec: mujoco.MjSpec, geom: mujoco.MjsGeom) -> bool:
    can_collide = geom.contype or geom.conaffinity or _find_pairs(spec, geom)
    return bool(can_collide) or _contributes_inertia(spec, geom)


def _contributes_inertia(spec: mujoco.MjSpec, geom: mujoco.MjsGeom) -> bool:
    mode, modes = spec.compiler.inertiafromgeom, mujoco.mjtInertiaFromGeom
    body = geom.parent
    if mode != modes.mjINERTIAFROMGEOM_TRUE and body.explicitinertial:
        return False
    while body.name != "world" and not body.joints:
        body = body.parent
    affects_dynamics = body.name != "world" or spec.compiler.settotalmass > 0
    return bool(affects_dynamics and geom.mass != 0 and (geom.mass > 0 or geom.density > 0))
