"""Goals, limits, overrides, steppers, attitudes and symmetry."""

import pickle

import mujoco
import numpy as np
import pytest
from models import DOUBLE, MOTOR, SINGLE, create_link, create_mjcf, load_test_plant, simulate_period
from scipy.spatial.transform import Rotation
from support import load_example_plant

from mbgen.config import load_problem
from mbgen.errors import InputError
from mbgen.model import create_mujoco_simulator
from mbgen.resources import EXAMPLES
from mbgen.solve import design_lqr
from mbgen.task import load_plant

HORIZONTAL_GOAL = 'states.a.goal = "90 deg"'
GRAVITY_TORQUE = 9.81 * 0.25  # holds the rod horizontal
STATES, INPUTS = [[1.0, 2.0], [-2.0, 0.001]], [[0.3], [-1.0]]


@pytest.mark.parametrize("name", [path.stem for path in sorted(EXAMPLES.glob("*.toml"))])
def test_examples_match_mujoco_and_are_stabilizable(name):
    plant = pickle.loads(pickle.dumps(load_example_plant(name)))
    task = plant.task
    assert plant.mismatch < 1e-9
    assert simulate_period(plant, [task.goal], [task.equilibrium_input])[0] == pytest.approx(
        task.goal, abs=1e-8
    )
    assert design_lqr(plant).gain.any()


@pytest.mark.parametrize(
    ("actuator", "expected_input"),
    [
        (MOTOR, GRAVITY_TORQUE),
        ('<motor joint="a" gear="-4"/>', -GRAVITY_TORQUE / 4),
        ('<position joint="a" kp="100" forcerange="-3 3"/>', np.pi / 2 + GRAVITY_TORQUE / 100),
        (
            '<dcmotor joint="a" resistance="2" motorconst="0.5" inductance="0.1"/>',
            GRAVITY_TORQUE * 4,
        ),
        ('<general joint="a" dyntype="filter" dynprm="0.1" gainprm="2"/>', GRAVITY_TORQUE / 2),
    ],
)
def test_equilibrium_input(actuator, expected_input):
    plant = load_test_plant(create_mjcf(actuators=actuator), HORIZONTAL_GOAL)
    assert plant.task.equilibrium_input == pytest.approx([expected_input])
    assert simulate_period(plant, [plant.task.goal], [[expected_input]])[0] == pytest.approx(
        plant.task.goal
    )


def test_rounded_goal_snaps_to_equilibrium():
    assert load_example_plant("cartpole", "states.pole.goal=3.14").task.goal[1] == pytest.approx(
        np.pi, 1e-9
    )


@pytest.mark.parametrize(
    ("xml", "keys", "message"),
    [
        (
            create_mjcf(DOUBLE),
            "states.b.goal = 0.5",
            "No input holds the goal: a_vel .* such as a = ",
        ),
        (create_mjcf(), f"{HORIZONTAL_GOAL}\ninputs.u.limit = [-1, 1]", "takes u = 2.45.* -1 to 1"),
        (
            create_mjcf(actuators='<position joint="a" forcerange="-1 1"/>'),
            HORIZONTAL_GOAL,
            "force range",
        ),
        (create_mjcf(), "inputs.u.limit = [-30, 30]", "inputs.u.limit reaches past the -20 to 20"),
        (
            create_mjcf(create_link('range="-90 90"')),
            HORIZONTAL_GOAL,
            "states.a is at or past the model's .*drop_limits",
        ),
        (
            create_mjcf(create_link('range="-90 90"')),
            "states.a.wrap = true",
            "cannot wrap within the model's",
        ),
        (
            create_mjcf(create_link('range="-90 90"')),
            "states.a.start = [0, 2]",
            "can start past the model's",
        ),
        (create_mjcf(), "states.a.limit = [0, 1]", "states.a is at or past its limit"),
        (
            create_mjcf(create_link('stiffness="1"')),
            "states.a.wrap = true",
            "a full turn changes the forces",
        ),
        (create_mjcf(), "states.a_vel.wrap = true", "not a hinge's angle"),
        (
            create_mjcf(),
            "states.a_vell = {}",
            "states.a_vell is not in the model. Did you mean a_vel?",
        ),
        (create_mjcf(), "states = {a.weight = 0, a_vel.weight = 0}", "No state counts"),
        (create_mjcf(), "overrides.mass.c = 1", "overrides.mass.c is not in the model"),
        (
            create_mjcf(create_link(children=create_link(name="a_vel"))),
            "",
            "Two states are named a_vel",
        ),
        (
            create_mjcf(),
            "rate_hz = 0.05",
            "2000 model steps in a control period; the limit is 1000",
        ),
        (create_mjcf(actuators='<motor joint="a"/>' * 13), "", "13 inputs; the limit is 12"),
        (
            create_mjcf("".join(create_link(name=n) for n in "abcdefghijklmnopq")),
            "",
            "34 states; the limit",
        ),
    ],
)
def test_invalid_problem_is_rejected(xml, keys, message):
    with pytest.raises(InputError, match=message):
        load_test_plant(xml, keys)


def test_uncontrollable_state_is_rejected_unless_stable():
    def create_two_link_model(joint):
        return create_mjcf(SINGLE + create_link(joint, name="b").replace('pos="0 0', 'pos="0 1'))

    with pytest.raises(InputError, match="No input can bring b, b_vel to the goal"):
        design_lqr(load_test_plant(create_two_link_model("")))
    assert design_lqr(load_test_plant(create_two_link_model('damping="0.1"'))).gain[0, 0]
    assert design_lqr(
        load_test_plant(
            create_two_link_model(""), "states = {b.ignore = true, b_vel.ignore = true}"
        )
    )


def test_model_ranges_become_limits():
    joint = 'type="slide" range="-1 2" margin="0.1" actuatorfrcrange="-6 30"'
    xml = create_mjcf(create_link(joint), '<motor joint="a" gear="3" forcerange="-5 4"/>')
    task = load_test_plant(xml, "states.a.limit = [-3, 1]").task
    assert task.state_limits[:, 0] == pytest.approx([-0.9, 1])
    assert task.input_limits[:, 0] == pytest.approx([-2, 4])
    assert np.isinf(load_test_plant(xml, 'overrides.drop_limits = ["a"]').task.state_limits).all()


def test_time_step_is_shortened_to_divide_period():
    plant = load_test_plant(create_mjcf(option='gravity="0 0 0"'), rate_hz=30)
    assert plant.coordinates.model.opt.timestep == pytest.approx(1 / 120)
    assert simulate_period(plant, [[0, 1]], [[0]])[0] == pytest.approx([1 / 30, 1])


def test_overrides_match_xml_edits_and_parameter_factors():
    servo = '<position name="u" joint="a" kp="{}" kv="0.1"/>'
    xml = create_mjcf(create_link('damping="0.1"'), servo.format(2))
    edited = create_mjcf(
        create_link('damping="0.3"').replace('mass="1"', 'mass="2"'), servo.format(8)
    )
    expected = simulate_period(load_test_plant(edited), STATES, INPUTS)
    plant = load_test_plant(xml, "overrides = {mass.a = 2, damping.a = 0.3, gain.u = 8}")
    assert plant.nominal == {("mass", "a"): 2, ("damping", "a"): 0.3, ("gain", "u"): 8}
    assert simulate_period(plant, STATES, INPUTS) == pytest.approx(expected)
    assert simulate_period(load_test_plant(xml), STATES, INPUTS, [2, 3, 4]) == pytest.approx(
        expected
    )
    assert create_mujoco_simulator(plant.problem).substeps == plant.simulator.substeps == 2


def test_overrides_do_not_mutate_model():
    model = mujoco.MjModel.from_xml_string(create_mjcf())
    load_test_plant(model, "overrides.mass.a = 3")
    assert model.body_mass[1] == pytest.approx(1)


def test_smooth_dynamics_exclude_friction():
    xml = create_mjcf(DOUBLE, extra_elements='<option><flag constraint="disable"/></option>')
    plant = load_test_plant(xml, "rig.friction = {a = 0.3, b = 0.1}")
    frictionless = load_test_plant(xml)
    rng = np.random.default_rng(0)
    states = rng.normal(size=(50, 4)) * np.geomspace(1e-3, 1, 50)[:, None]
    inputs = rng.normal(size=(50, 1))
    expected = simulate_period(plant, states, inputs)
    smooth = simulate_period(frictionless, states, inputs)
    assert plant.smooth_dynamics.predict(states, inputs) == pytest.approx(smooth)
    max_error = np.abs(plant.dynamics.predict(states, inputs) - expected).max()
    assert max_error < 0.05 * np.abs(smooth - expected).max()


def test_stepper_is_independent_of_load_and_gain():
    plant = load_test_plant(
        create_mjcf(DOUBLE), 'inputs.u = {kind = "acceleration", limit = [-50, 50]}'
    )
    state, factors = [1.0, 2.0, 3.0, -4.0], np.linspace(0.5, 1.5, plant.layout.parameter_count)
    assert plant.layout.input_joints.tolist() == [0]
    assert simulate_period(plant, [state], [[40]], factors)[0, 2] == pytest.approx(3 + 40 / 50)
    assert float(plant.dynamics.step(state, 40, factors)[2]) == pytest.approx(3 + 40 / 50)


def test_attitude_is_rotation_vector_from_reference_pose():
    xml = (EXAMPLES / "quadrotor.xml").read_text().replace('"0 0 2"', '"0 0 2" euler="0 0 90"')
    plant = load_test_plant(xml.replace('density="1.2"', ""))
    state = np.r_[0, 0, 0, 3.1, 0, 0, 0, 0, 0, 5, 0, 0]
    attitude = Rotation.from_quat(plant.coordinates.qpos(state)[3:], scalar_first=True)
    assert attitude.approx_equal(Rotation.from_euler("ZX", [np.pi / 2, 3.1]))

    # Beyond pi, the rotation vector wraps to the opposite sign.
    wrapped_attitude = [3.2 - 2 * np.pi, 0, 0]
    assert simulate_period(plant, [state], [[0] * 4])[0, 3:6] == pytest.approx(
        wrapped_attitude, abs=1e-9
    )
    assert plant.dynamics.predict(state[None], np.zeros((1, 4)))[0, 3:6] == pytest.approx(
        wrapped_attitude
    )
    with pytest.raises(InputError, match="frame_rz is an attitude error"):
        load_test_plant(xml, "states.frame_rz.goal = 1")


@pytest.mark.parametrize("name", ["pendulum", "quadrotor"])
def test_divergent_run_is_nan_and_isolated(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = load_example_plant(name).task
    divergent_state = np.r_[task.goal[:-1], 1e11]
    next_states = simulate_period(
        load_example_plant(name),
        [task.goal, divergent_state, task.goal],
        [task.equilibrium_input] * 3,
    )
    assert np.isnan(next_states).all(axis=1).tolist() == [False, True, False]
    assert not list(tmp_path.iterdir())


SLACK_TENDON = (
    '<tendon><fixed stiffness="1" springlength="-3 5"><joint joint="a" coef="1"/></fixed>'
)


@pytest.mark.parametrize(
    ("xml", "keys", "mirrored"),
    [
        (create_mjcf(), 'states.a = {goal = "180 deg", wrap = true}', True),
        (create_mjcf(DOUBLE), "rig = {friction.a = 0.1, spread.mass = 0.2, deadband.u = 1}", True),
        (create_mjcf(), "states.a.goal = 0.01\ninputs.u.limit = [-1, 1]", False),
        (create_mjcf(actuators='<motor joint="a"/>'), "states.a.goal = 0.01", False),
        (create_mjcf(), "inputs.u.limit = [-1, 1.0001]", False),
        (create_mjcf(create_link('range="-90 91"')), "", False),
        (create_mjcf(create_link('stiffness="0 0.01"')), "", False),
        (create_mjcf(extra_elements=f"{SLACK_TENDON}</tendon>"), "", False),
        (
            create_mjcf(actuators='<velocity joint="a" ctrlrange="-9 9" forcerange="-8 20"/>'),
            "",
            False,
        ),
        (create_mjcf(option='density="1" wind="1 0 0"', actuators='<motor joint="a"/>'), "", False),
    ],
)
def test_mirror_symmetry_detection(xml, keys, mirrored):
    assert load_test_plant(xml, keys).is_mirror_symmetric == mirrored


@pytest.mark.parametrize(
    ("rig", "mirrored"), [("", True), ("spread.mass = 0.1", False), ("deadband.u = 1", False)]
)
def test_equilibrium_input_is_symmetric_only_on_ideal_rig(rig, mirrored):
    vertical_slide = SINGLE.replace('axis="0 1 0"', 'type="slide" axis="0 0 1"')
    xml = create_mjcf(vertical_slide, '<motor name="u" joint="a"/>')
    assert load_test_plant(xml, f"[rig]\n{rig}").is_mirror_symmetric == mirrored


def test_minimal_problem_gets_defaults(tmp_path):
    path = tmp_path / "my rig.toml"
    path.write_text(f"model = '{EXAMPLES / 'qube.xml'}'\nstates.pole.goal = '180 deg'")
    plant = load_plant(load_problem(path))
    assert (plant.name, plant.task.rate_hz) == ("my_rig", 200)
    assert (
        plant.task.initial_state_bounds[0, 1] <= 0 < np.pi < plant.task.initial_state_bounds[1, 1]
    )
    assert load_plant(plant.problem).problem == plant.problem

    # The C is built for one rate, so overriding a mass must not change it.
    assert load_plant(load_problem(path, ["overrides.mass.arm=1e-4"])).problem.rate_hz == 200
