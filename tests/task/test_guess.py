"""The rules by which `init` chooses motors, goals and ignored states."""

import math
import re

import mujoco
import numpy as np
import pytest
from support import ROOT

from mbgen import Problem, check, init, load_problem
from mbgen.errors import InputError
from mbgen.model.mujoco.base import check_base
from mbgen.model.mujoco.gravity import is_y_up_likely
from mbgen.model.mujoco.loading import compile_model
from mbgen.task import guess_problems

# The type, axis and centre of mass of a joint and its link.
CART, TURNTABLE = ("prismatic", "1 0 0", "0 0 0"), ("continuous", "0 0 1", "0.1 0 0")
POLE, WHEEL = ("continuous", "0 1 0", "0 0 -0.2"), ("continuous", "0 1 0", "0 0 0")
Y_POLE, Y_TURNTABLE = ("continuous", "0 0 1", "0 -0.2 0"), ("continuous", "0 1 0", "0.1 0 0")
TRANSMISSION = '<transmission name="t"><joint name="{}"/></transmission>'
INTERFACE = '<ros2_control><joint name="j1"><command_interface {}</joint></ros2_control>'


@pytest.fixture
def write_chain(tmp_path):
    def write_chain(joints, efforts=(), elements=""):
        """Write a URDF of a serial chain, whose joints are j0, j1 and so on."""
        efforts, parent, offset = dict(enumerate(efforts)), "world", "0 0 0"
        for index, (joint_type, axis, center) in enumerate(joints):
            limit = "" if efforts.get(index) is None else f'<limit effort="{efforts[index]}"/>'
            elements += f"""<link name="l{index}"><inertial><origin xyz="{center}"/>
                <mass value="0.3"/><inertia ixx=".001" iyy=".002" izz=".001" ixy="0" ixz="0"
                iyz="0"/></inertial></link><joint name="j{index}" type="{joint_type}">
                <parent link="{parent}"/><child link="l{index}"/><origin xyz="{offset}"/>
                <axis xyz="{axis}"/>{limit}</joint>"""
            parent, offset = f"l{index}", center
        (path := tmp_path / "chain.urdf").write_text(f'<robot name="r">{elements}</robot>')
        return path

    return write_chain


def get_first_guess(path):
    return next(guess_problems(Problem(model=path)))


@pytest.mark.parametrize(
    ("joints", "efforts", "elements", "expected"),
    [
        ([POLE, POLE], [], "", "j0"),
        ([POLE, POLE], [0, 0], "", "j0"),
        ([POLE, POLE], [0, None], "", "j1"),
        ([POLE, POLE], [0, -1], "", "j1"),
        ([POLE, POLE], [None, 3], "", "j1"),
        ([POLE, POLE], ["", 3], "", "j1"),
        ([POLE, POLE], [3, 3], "", "j0 j1"),
        ([POLE, POLE], [3, 3], TRANSMISSION.format("j1"), "j1"),
        ([CART, POLE], [3, 0], TRANSMISSION.format("j0") + TRANSMISSION.format("j1"), "j0"),
        ([CART, POLE, POLE], [3, 3, 3], "", "j0"),
        ([TURNTABLE, POLE, POLE], [3, 3, 3], "", "j0 j1 j2"),
        ([POLE, WHEEL], [], "", "j1"),
        ([POLE, WHEEL], [3, 3], "", "j1"),
    ],
)
def test_driven_joints(write_chain, joints, efforts, elements, expected):
    guess = get_first_guess(write_chain(joints, efforts, elements))
    assert list(guess.problem.inputs) == expected.split()


def test_command_interface_gives_a_limit_or_a_note(write_chain):
    effort = 'name="effort"><param name="min">-1</param><param name="max">9</param>'
    path = write_chain([POLE, POLE], [3, 3], INTERFACE.format(effort + "</command_interface>"))
    assert get_first_guess(path).problem.inputs["j1"].limit == (-1, 3)
    path = write_chain([POLE, POLE], [3, 3], INTERFACE.format('name="velocity"/>'))
    assert "velocity of j1, but the input here is a force" in get_first_guess(path).notes[2]


def test_driven_arm_holds_its_pose(write_chain):
    states = get_first_guess(write_chain([TURNTABLE, POLE, POLE], [9] * 3)).problem.states
    assert {(state.goal, state.wrap) for state in states.values()} == {(0, False)}


@pytest.mark.parametrize(
    ("joints", "efforts", "expected"),
    [
        ([POLE, WHEEL], [0, 1], ["j1"]),
        ([WHEEL], [1], []),
        ([WHEEL, WHEEL], [0, 1], ["j1", "j1_vel"]),
        ([CART, WHEEL], [1, 0], ["j1", "j1_vel"]),
    ],
    ids=["reaction wheel", "servo", "conserved momentum", "idle wheel"],
)
def test_ignored_wheel_states(write_chain, tmp_path, joints, efforts, expected):
    states = load_problem(init(write_chain(joints, efforts), tmp_path).problem_file).states
    assert [name for name, state in states.items() if state.ignore] == expected


@pytest.mark.parametrize(
    ("joints", "expected"),
    [
        ([CART, Y_POLE], True),
        ([Y_TURNTABLE, ("continuous", "1 0 0", "0 -0.2 0")], True),
        ([CART, POLE], False),
        ([TURNTABLE, TURNTABLE], False),
        ([WHEEL], False),
    ],
)
def test_y_up_detection(write_chain, joints, expected):
    assert is_y_up_likely(compile_model(Problem(model=write_chain(joints)))) == expected


def test_failure_of_a_y_up_model_gives_the_gravity_key(write_chain, tmp_path):
    path = write_chain([Y_POLE, Y_POLE], [0, 2])
    with pytest.raises(InputError, match=r"(?s)No input can bring .*Y up") as error:
        init(path, tmp_path)
    change = re.search(r'--set "(.*)"', str(error.value))[1]
    assert load_problem(init(path, tmp_path, changes=[change]).problem_file).states["j0"].wrap


@pytest.mark.parametrize(("axis_sign", "height"), [(1, 0.02), (-1, 0.02), (-1, 3)])
def test_height_limit_avoids_the_floor_at_any_tilt(axis_sign, height):
    spec = mujoco.MjSpec.from_string(f"""<mujoco><worldbody><geom type="plane" size="1 1 1"/>
        <body pos="0 0 {height}"><joint name="z" type="slide" axis="0 0 {axis_sign}"/>
        <joint name="tilt" axis="0 1 0"/><geom type="box" size=".3 .1 .02"/></body></worldbody>
        <actuator><motor joint="z"/><motor joint="tilt"/></actuator></mujoco>""")
    state = get_first_guess(spec).problem.states["z"]
    data = mujoco.MjData(model := spec.compile())
    for tilt in np.linspace(0, math.pi, 30):
        data.qpos = state.limit[axis_sign < 0], tilt
        mujoco.mj_forward(model, data)
        assert data.ncon == 0
    assert (state.goal == 0) == (height == 3)


def test_unsupported_base_is_rejected_unless_there_is_no_gravity():
    spec = mujoco.MjSpec.from_string("""<mujoco><worldbody><body name="torso">
        <joint type="slide" axis="0 0 1"/><geom size=".1"/><body><joint name="hip" axis="0 1 0"/>
        <geom size=".1" pos="0 0 -1"/></body></body></worldbody>
        <actuator><motor joint="hip"/></actuator></mujoco>""")
    with pytest.raises(InputError, match=r"torso is free to fall.* replace that contact"):
        check_base(Problem(model=spec))
    check_base(Problem(model=spec, overrides={"gravity": [0, 0, 0]}))


def test_documented_balancer_has_the_pole_of_a_rolling_pendulum(tmp_path):
    page = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
    (path := tmp_path / "planar.xml").write_text(re.search(r"(?s)```xml\n(.*?)```", page)[1])
    mass, length, rolling_mass = 0.8, 0.06, 0.8 + 0.1 + 8e-5 / 0.04**2
    inertia = 0.002 + mass * length**2 - (mass * length) ** 2 / rolling_mass
    (pole,) = check(init(path, tmp_path).problem_file).unstable_poles
    assert pole == pytest.approx((math.sqrt(mass * 9.81 * length / inertia), 0), rel=1e-3)
