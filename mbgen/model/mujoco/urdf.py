"""The parts of a URDF that MuJoCo's parser discards: velocity limits, drives and the root link.

A velocity limit is stored in the model as a custom numeric field, so it is preserved when the model
is compiled, copied, pickled or saved as a binary.
"""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np
from lxml import etree

from mbgen.arrays import Floats
from mbgen.errors import InputError
from mbgen.model.mujoco.xml_file import XmlFile, read_xml_file

_WORLD_LINK = "world"
_FIELD_PREFIX = "mbgen_velocity_limit:"
_INERTIA_ATTRIBUTES = ("ixx", "ixy", "ixz", "iyy", "iyz", "izz")
_SCALAR_JOINT_TYPES = ("revolute", "continuous", "prismatic")
_UNLIMITED_VALUES = (0, -1, math.inf)


@dataclass(frozen=True)
class RootLink:
    name: str
    mass: float
    """In kg, including the links that fixed joints attach to it."""


@dataclass(frozen=True)
class JointDrive:
    """What a URDF says about the motor of a joint."""

    effort: float | None
    """`<limit effort>`, in N or N m."""
    has_transmission: bool
    command_interfaces: tuple[str, ...]
    """From `<ros2_control>`: `effort`, `velocity` or `position`."""
    command_range: tuple[float, float] | None
    """The `min` and `max` of the `effort` command interface."""


def read_urdf(source: object) -> etree._Element | None:
    """Return the `<robot>` element of `source`, a `Problem.model`, or None if it is no URDF."""
    if not isinstance(source, Path) or source.suffix == ".mjb":
        return None
    file = read_xml_file(source)
    return file.root if file.is_urdf else None


def complete_urdf(file: XmlFile, path: Path) -> str:
    """Return the text of `file`, the URDF at `path`, with the elements that MuJoCo requires.

    These are a world link that is used but not declared, and the inertia of a point mass.
    """
    robot, text = file.root, file.text
    link_counts = Counter(link.get("name") for link in robot.iterfind("{*}link[@name]"))
    if repeated := [name for name, count in link_counts.items() if count > 1]:
        raise InputError(f"{path} has several links named {repeated[0]}. Rename or remove one.")

    inertials = robot.iterfind("{*}link/{*}inertial")
    point_masses = [inertial for inertial in inertials if inertial.find("{*}inertia") is None]
    if point_masses and file.is_complete:
        for inertial in point_masses:
            etree.SubElement(inertial, "inertia", dict.fromkeys(_INERTIA_ATTRIBUTES, "0"))
        text = "\n" * (robot.sourceline - 1) + etree.tostring(robot, encoding="unicode")

    parents = {parent.get("link") for parent in robot.iterfind("{*}joint/{*}parent")}
    if _WORLD_LINK in parents and _WORLD_LINK not in link_counts:
        text = f'<link name="{_WORLD_LINK}"/></robot'.join(text.rsplit("</robot", 1))
    return text


def find_unfixed_root(robot: etree._Element) -> RootLink | None:
    """Return the root link of the valid URDF `robot`, or None if that is the world."""
    joints = {
        joint.find("{*}child").get("link"): (joint.find("{*}parent").get("link"), joint.get("type"))
        for joint in robot.iterfind("{*}joint")
    }
    links = {link.get("name"): link for link in robot.iterfind("{*}link")}
    roots = [name for name in links if name not in joints]
    if not roots or _WORLD_LINK in {*roots, *(parent for parent, _ in joints.values())}:
        return None
    attached = roots[:1]
    for name in attached:
        attached += [child for child, joint in joints.items() if joint == (name, "fixed")]
    masses = (links[name].find("{*}inertial/{*}mass") for name in attached)
    return RootLink(roots[0], sum(float(mass.get("value")) for mass in masses if mass is not None))


def read_joint_drives(robot: etree._Element) -> dict[str, JointDrive]:
    """Return the drive of each hinge and slide of the valid URDF `robot`, by joint name."""
    transmission_joints = {
        joint.get("name") for joint in robot.iterfind(".//{*}transmission/{*}joint")
    }
    drives = {}
    for joint in _list_scalar_joints(robot):
        name = joint.get("name")
        interfaces = {
            interface.get("name"): interface
            for interface in robot.iterfind("{*}ros2_control/{*}joint/{*}command_interface")
            if interface.getparent().get("name") == name
        }
        drives[name] = JointDrive(
            effort=_read_effort(joint),
            has_transmission=name in transmission_joints,
            command_interfaces=tuple(interfaces),
            command_range=_read_command_range(name, interfaces.get("effort")),
        )
    return drives


def _read_effort(joint: etree._Element) -> float | None:
    limit = joint.find("{*}limit[@effort]")
    text = "" if limit is None else limit.get("effort").strip()
    try:
        return float(text) if text else None
    except ValueError as error:
        raise InputError(
            f'Joint {joint.get("name")} has <limit effort="{text}">. Write a number in N or N m.'
        ) from error


def _read_command_range(
    joint_name: str, interface: etree._Element | None
) -> tuple[float, float] | None:
    if interface is None:
        return None
    low, high = (interface.findtext(f"{{*}}param[@name='{key}']") for key in ("min", "max"))
    try:
        return None if low is None or high is None else (float(low), float(high))
    except ValueError as error:
        raise InputError(
            f"The effort <command_interface> of joint {joint_name} has min {low!r} and max "
            f"{high!r}. Write two numbers."
        ) from error


def _list_scalar_joints(robot: etree._Element) -> list[etree._Element]:
    return [
        joint for joint in robot.iterfind("{*}joint") if joint.get("type") in _SCALAR_JOINT_TYPES
    ]


def drop_placeholder_efforts(spec: mujoco.MjSpec, robot: etree._Element) -> None:
    """Remove from `spec` each effort of -1 in `robot`. It means no limit, but MuJoCo reads 1."""
    for joint in _list_scalar_joints(robot):
        if _read_effort(joint) == -1:
            spec.joint(joint.get("name")).actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE


def add_velocity_limits(spec: mujoco.MjSpec, robot: etree._Element, path: Path) -> None:
    """Store in `spec` each `<limit velocity>` of `robot`, the URDF at `path`."""
    for joint in _list_scalar_joints(robot):
        if (limit := joint.find("{*}limit[@velocity]")) is None:
            continue
        name, value = joint.attrib["name"], limit.attrib["velocity"]
        message = (
            f'Joint {name} of {path} has <limit velocity="{value}">. '
            "Write a positive number in rad/s or m/s, or 0 for no limit."
        )
        try:
            velocity = float(value)
        except ValueError as error:
            raise InputError(message) from error
        if velocity in _UNLIMITED_VALUES:
            continue
        if not velocity > 0:
            raise InputError(message)
        spec.add_numeric(name=_FIELD_PREFIX + name, data=[velocity], size=1)


def get_velocity_limits(model: mujoco.MjModel) -> Floats:
    """Return the speed limit (nv,) of each DOF in rad/s or m/s; infinite if unlimited."""
    limits = np.full(model.nv, np.inf)
    for dof_index in range(model.nv):
        if (address := _find_field_address(model, dof_index)) is not None:
            limits[dof_index] = model.numeric_data[address]
    return limits


def drop_velocity_limit(model: mujoco.MjModel, dof_index: int) -> None:
    """Remove the velocity limit of degree of freedom `dof_index`, if it has one."""
    if (address := _find_field_address(model, dof_index)) is not None:
        model.numeric_data[address] = np.inf


def _find_field_address(model: mujoco.MjModel, dof_index: int) -> int | None:
    name = _FIELD_PREFIX + model.joint(model.dof_jntid[dof_index]).name
    field_id = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, name)
    return int(model.numeric_adr[field_id]) if field_id >= 0 else None
