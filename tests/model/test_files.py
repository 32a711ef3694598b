"""Loading of model files: URDF, includes, meshes and unsupported features."""

import json
import re
import shutil

import mujoco
import numpy as np
import pytest
from models import (
    DOUBLE,
    MOTOR,
    SINGLE,
    URDF,
    create_link,
    create_mjcf,
    load_test_plant,
    simulate_period,
)
from support import load_example_plant

from mbgen.config import parse_problem
from mbgen.errors import InputError
from mbgen.model.mujoco import support as model_support
from mbgen.task import load_plant, model_checks, serialize_problem

NO_CONTACTS_KEYS = "overrides.drop_contacts = true\n"
SWING_UP_KEYS = 'states.pole = {goal = "180 deg", wrap = true}\noverrides.drop_limits = ["pole"]\n'
TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 -.3\nf 1 2 3\nf 1 4 2\nf 1 3 4\nf 2 4 3\n"


def write_file(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def restore_snapshot(stored, directory):
    keys, files = stored
    for name, content in files.items():
        write_file(directory / name, content.decode("latin-1"), "latin-1")
    return load_plant(parse_problem(json.loads(json.dumps(keys)), directory / "any.toml"))


@pytest.mark.parametrize("name", ["cart.urdf", "Mön robot/CART.URDF"])
def test_urdf_with_missing_meshes_matches_mjcf(tmp_path, name):
    path = write_file(tmp_path / name, "\ufeff" + URDF.replace("\n", "\r\n"))
    plant = load_test_plant(
        path, SWING_UP_KEYS + NO_CONTACTS_KEYS + "inputs.cart = {}", rate_hz=500
    )
    reference = load_example_plant("cartpole", "rate_hz=500")
    state, force = [[0.1, 3.5, -1, 2]], [[7]]
    assert simulate_period(plant, state, force) == pytest.approx(
        simulate_period(reference, state, force), abs=2e-4
    )
    assert plant.task.input_limits.tolist() == [[-10], [10]]
    assert plant.task.state_limits[:, 0].tolist() == [-2, 2]
    assert (
        restore_snapshot(serialize_problem(plant.problem), tmp_path / "copy").nominal
        == plant.nominal
    )


def test_urdf_inertial_with_only_a_mass_is_a_point_mass(tmp_path):
    path = write_file(tmp_path / "cart.urdf", re.sub("<inertia [^>]*>", "", URDF))
    plant = load_test_plant(path, NO_CONTACTS_KEYS + "inputs.cart = {}")
    assert plant.coordinates.model.dof_M0 == pytest.approx([1.1, 0.1 * 0.5**2])


def test_urdf_effort_of_minus_one_is_unlimited(tmp_path):
    path = write_file(tmp_path / "cart.urdf", URDF.replace('effort="10"', 'effort="-1"'))
    plant = load_test_plant(path, NO_CONTACTS_KEYS + "inputs.cart = {}")
    assert plant.task.input_limits.tolist() == [[-np.inf], [np.inf]]


def test_urdf_inputs_use_joint_order_and_override_effort(tmp_path):
    keys = 'inputs = {a = {joint = "pole"}, b = {joint = "cart", limit = [-30, 30]}}'
    plant = load_test_plant(write_file(tmp_path / "cart.urdf", URDF), NO_CONTACTS_KEYS + keys)
    assert plant.layout.inputs == ("b", "a")
    assert simulate_period(plant, [[0] * 4], [[30, 0]])[0, 2] == pytest.approx(30 / 50, 0.01)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (URDF, "", r"no actuator. Name each driven joint .* cart, pole"),
        (URDF, "inputs.card = {}", "inputs.card is not in the model. Did you mean cart?"),
        (URDF, 'inputs.cart = {}\nstates.pole.goal = "180 deg"', r'drop_limits = \["pole"\]'),
        (URDF.replace("inertial", "unused"), "", "mass of cart comes from .*cart.stl is missing"),
        (URDF.replace("</robot>", "<xacro:arm/></robot>"), "", "xacro macros"),
        (URDF[:300], "", "not valid XML: .* line 9"),
        (URDF[:-10].replace("<link", "<!-- a -- b --><link"), "", "cannot load|not valid XML"),
        (URDF.replace('link name="pole"', 'link name="cart"'), "", "several links named cart"),
        (URDF.replace('"0.1"', '"0,1"'), "", r"'mass', line 17\n.* decimal point"),
        ("", "", "is empty"),
    ],
)
def test_invalid_urdf_error_messages(tmp_path, text, keys, message):
    with pytest.raises(InputError, match=message):
        load_test_plant(write_file(tmp_path / "cart.urdf", text), keys)


SITES = create_link(children='<site name="s" pos="0 0 -0.5"/>') + '<site name="t"/>'
SPATIAL = '<tendon><spatial name="rope"><site site="s"/><site site="t"/></spatial></tendon>'
FLOOR = '<geom name="floor" type="plane" size="1 1 1" pos="0 0 -0.9"/>'


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (
            create_mjcf(create_link(children=create_link('type="ball"', name="b"))),
            "joint b is a ball",
        ),
        (create_mjcf(SITES, extra_elements=SPATIAL), "tendon rope is spatial"),
        (
            create_mjcf(DOUBLE, extra_elements='<equality><joint name="e" joint1="b"/></equality>'),
            "joint b has an <equality>",
        ),
        (create_mjcf(SINGLE.replace("<body", '<body gravcomp="1"')), "body a has gravcomp"),
        (
            create_mjcf(SITES, '<motor name="m" site="s" refsite="t"/>'),
            "actuator m drives no joint",
        ),
        (create_mjcf(actuators='<muscle name="m" joint="a" lengthrange="-1 1"/>'), "m is a muscle"),
        (
            create_mjcf(actuators='<motor name="m" joint="a" delay=".1" nsample="9"/>'),
            "m has a delay",
        ),
        (
            create_mjcf(extra_elements='<option><flag damper="disable"/></option>'),
            'damper="disable"',
        ),
        (create_mjcf(SINGLE + FLOOR), r"geom floor \(of world\) touches geom a \(of a\)"),
        (
            create_mjcf(f'{FLOOR}<body><freejoint/><geom size=".1"/></body>{SINGLE}'),
            "stand on geom floor",
        ),
        (create_mjcf("", ""), "Nothing in the model can move"),
    ],
)
def test_unsupported_element_is_rejected_by_name(xml, message):
    with pytest.raises(InputError, match=message):
        load_test_plant(xml)


def test_contacts_are_checked_only_between_start_and_goal():
    xml = create_mjcf(SINGLE + FLOOR)
    keys_template = 'states.a = {{goal = "180 deg", start = [{}, 4]}}'
    assert load_test_plant(xml, keys_template.format(2)).mismatch < 1e-9
    assert (
        load_test_plant(xml, keys_template.format(0) + "\noverrides.drop_contacts = true").mismatch
        < 1e-9
    )
    with pytest.raises(model_checks.ContactError):
        load_test_plant(xml, keys_template.format(0))


def test_mujoco_comparison_detects_untranslated_force(monkeypatch):
    monkeypatch.setattr(model_support, "_list_force_rules", lambda model: iter(()))
    with pytest.raises(InputError, match="differ from MuJoCo"):
        load_test_plant(create_mjcf(SINGLE.replace("<body", '<body gravcomp="0.001"')))


def test_snapshot_contains_includes_and_only_used_meshes(tmp_path):
    geoms = """<geom type="mesh" mesh="bob"/><geom type="mesh" mesh="gone" mass="0"/>
        <geom type="mesh" mesh="paint" mass="0" contype="0" conaffinity="0" material="m"/>"""
    elements = """<compiler meshdir="../art"/><include file="../parts/motor.xml"/>
        <asset><mesh file="bob.obj"/><mesh file="paint.obj"/><mesh file="gone.stl"/>
        <texture name="t" type="2d" file="gone.png"/><material name="m" texture="t"/></asset>"""
    source = tmp_path / "é source"
    path = write_file(
        source / "robot/main.xml",
        create_mjcf(create_link(children=geoms), "", extra_elements=elements),
    )
    motor = write_file(
        source / "parts/motor.xml", f"<mujoco>\n<actuator>{MOTOR}</actuator></mujoco>"
    )
    for name in ("bob", "paint"):
        write_file(source / f"art/{name}.obj", TETRAHEDRON)
    plant = load_test_plant(path)
    stored = serialize_problem(plant.problem)
    assert sorted(stored[1]) == ["art/bob.obj", "parts/motor.xml", "robot/main.xml"]

    for file in (path, motor):
        write_file(file, "\ufeff" + file.read_text().replace("\n", "\r\n"))
    assert serialize_problem(plant.problem) == stored
    shutil.rmtree(source)
    restored = restore_snapshot(stored, tmp_path / "moved")
    assert restored.nominal == plant.nominal
    assert serialize_problem(restored.problem) == stored


@pytest.mark.parametrize("load_xml", [mujoco.MjSpec.from_string, mujoco.MjModel.from_xml_string])
def test_in_memory_model_snapshot_round_trip(tmp_path, load_xml):
    first, second = (
        load_test_plant(load_xml(create_mjcf()), "overrides.mass.a = 2") for _ in range(2)
    )
    stored = serialize_problem(first.problem)
    assert stored == serialize_problem(second.problem)
    restored = restore_snapshot(stored, tmp_path)
    assert np.array_equal(
        simulate_period(restored, [[1, 1]], [[1]]), simulate_period(first, [[1, 1]], [[1]])
    )
    assert serialize_problem(restored.problem) == stored
