"""A URDF's `<limit velocity>` as a limit on the state JOINT_vel."""

import math
import pickle

import numpy as np
import pytest
from models import URDF, load_test_plant

from mbgen import init, load_problem
from mbgen.config import parse_problem
from mbgen.errors import InputError
from mbgen.model.mujoco.loading import compile_model
from mbgen.task import check_feasibility, load_plant, serialize_problem

AXIS = """<robot name="axis">
  <link name="base"/>
  <link name="cart"><inertial><mass value="1.0"/>
    <inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="slide" type="prismatic"><parent link="base"/><child link="cart"/><axis xyz="1 0 0"/>
    <limit lower="-1.5" upper="1.5" effort="10" velocity="0.1"/></joint>
</robot>"""
KEYS = "states.slide = {goal = 0.5, start = [-0.5, 0.0]}\ninputs.slide = {}\n"


@pytest.fixture
def load_urdf(tmp_path):
    def load_urdf(text=AXIS, keys=KEYS):
        (tmp_path / "axis.urdf").write_text(text, encoding="utf-8")
        return load_test_plant(tmp_path / "axis.urdf", keys)

    return load_urdf


def test_velocity_limit_bounds_the_velocity_state(load_urdf):
    task = load_urdf().task
    assert task.state_limits.tolist() == [[-1.5, -0.1], [1.5, 0.1]]
    assert task.is_within_limits(np.array([[0, 0.09], [0, -0.11]])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("cart_vel", [2, 3.14159, math.inf, 50]), ("cart", [math.inf, 3.14159, 5, 50])],
)
def test_drop_limits_removes_only_the_named_limit(load_urdf, name, expected):
    keys = f'inputs.cart = {{}}\noverrides = {{drop_limits = ["{name}"], drop_contacts = true}}'
    assert load_urdf(URDF, keys).task.state_limits[1].tolist() == expected


@pytest.mark.parametrize("attribute", ['velocity="0"', 'velocity="-1"', ""])
def test_zero_or_absent_velocity_is_unlimited(load_urdf, attribute):
    plant = load_urdf(AXIS.replace('velocity="0.1"', attribute))
    assert plant.task.state_limits[:, 1].tolist() == [-math.inf, math.inf]


@pytest.mark.parametrize("value", ["fast", "nan", "-3"])
def test_invalid_velocity_is_rejected(load_urdf, value):
    with pytest.raises(InputError, match=f'Joint slide .* velocity="{value}".* 0 for no limit'):
        load_urdf(AXIS.replace('"0.1"', f'"{value}"'))


@pytest.mark.parametrize(
    "text",
    [
        '\n<?xml version="1.0"?><!-- a -- b -->' + AXIS,
        AXIS.replace("</robot>", "<drake:extension/></robot>"),
        AXIS.replace("<limit", '<!-- <limit velocity="9"/> --><limit'),
        AXIS.replace(
            "</robot>",
            '<gazebo><joint name="slide" type="prismatic"><limit velocity="9"/></joint></gazebo>'
            "</robot>",
        ),
    ],
    ids=["prolog", "undeclared prefix", "comment", "nested joint"],
)
def test_other_markup_does_not_change_the_limit(load_urdf, text):
    assert load_urdf(text).layout.state_limits[1, 1] == 0.1


def test_malformed_xml_reports_line_number(load_urdf):
    with pytest.raises(InputError, match=r"not valid XML: .* line 3"):
        load_urdf("<!--\n-->\n" + AXIS.replace('"axis"', '"a & b"'))


def test_suggested_drop_limits_resolves_error(load_urdf):
    keys = KEYS + "states.slide_vel.start = [-1, 1]\n"
    with pytest.raises(InputError, match=r'drop_limits = \["slide_vel"\]'):
        check_feasibility(load_urdf(keys=keys))
    plant = load_urdf(keys=keys + 'overrides.drop_limits = ["slide_vel"]')
    assert plant.task.initial_state_bounds[:, 1].tolist() == [-1, 1]


@pytest.mark.parametrize("compiled", [False, True])
def test_limit_is_preserved_by_a_snapshot(load_urdf, tmp_path, compiled):
    problem = load_urdf().problem
    if compiled:
        model = pickle.loads(pickle.dumps(compile_model(problem)))
        problem = problem.model_copy(update={"model": model})
    keys, files = serialize_problem(problem)
    (directory := tmp_path / "snapshot").mkdir()
    for name, content in files.items():
        (directory / name).write_bytes(content)
    assert load_plant(parse_problem(keys, directory / "any.toml")).task.state_limits[1, 1] == 0.1


def test_init_reports_the_limit_and_starts_within_it(tmp_path):
    (tmp_path / "axis.urdf").write_text(AXIS)
    result = init(tmp_path / "axis.urdf", tmp_path)
    assert any("limits slide_vel to 0.1 m/s" in note for note in result.notes)
    assert load_plant(load_problem(result.problem_file)).task.initial_state_bounds[1, 1] < 0.1
