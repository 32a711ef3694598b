"""The Python API, against MuJoCo loops written here. `test_docs.py` runs docs/python.md."""

import math
from dataclasses import replace
from functools import cache

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sensor_rigs import GYRO_RIG, create_regulator
from support import ROOT, load_example_plant, load_stored_controller

import mbgen
from mbgen import InputError, MujocoBinding, Outcome, SilDevice, Status, load_controller, simulate
from mbgen.resources import EXAMPLES


@cache
def open_sample():
    return mbgen.open_output(ROOT / "tests/samples/v1")


def create_build(name, *changes):
    stored = load_stored_controller(name, *changes)
    return replace(open_sample(), plant=stored.spec.plant, sources=stored.sources)


def test_version_1_output_is_callable():
    controller, state = load_controller(open_sample()), np.array([0.5, 0.0])
    assert controller.step(state)[0] < -1
    assert controller.status is Status.OK
    assert simulate(open_sample(), {"x": 0.5}).inputs[0] == controller.step(state)
    controller.step([[0, 0], [1e3, 0]])
    assert controller.status.tolist() == [Status.OK, Status.UNCOVERED]


@given(st.lists(st.tuples(st.floats(-20, 20), st.floats(-20, 20)), min_size=1, max_size=5))
def test_single_and_batch_steps_equal_integer_interface(states):
    _, controller, device = load_pendulum()
    expected = device.decode(device.control(device.encode(np.array(states)))[0])
    assert np.array_equal(controller.step(states), expected)
    assert np.array_equal(controller.step(np.asfortranarray(states)), expected)
    assert np.array_equal([controller.step(state) for state in states], expected)


@cache
def load_pendulum():
    build = create_build("pendulum")
    return build, load_controller(build), SilDevice(build.plant, build.sources)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ([1.0], r"shape \(1,\), but must be \(2,\) or \(runs, 2\): x, x_vel"),
        (np.zeros((2, 1)), r"shape \(2, 1\)"),
        (np.zeros((1, 1, 2)), r"shape \(1, 1, 2\)"),
        (1.0, r"shape \(\)"),
        (np.zeros(2, np.int16), "dtype int16"),
        (["30 deg", 0], "must be floats in SI units"),
        ([[0, 0], [0, math.nan]], "x_vel = nan"),
    ],
)
def test_step_rejects_invalid_states(state, message):
    with pytest.raises(InputError, match=message):
        load_controller(open_sample()).step(state)


def test_failed_build_needs_explicit_permission():
    build = open_sample()
    build = replace(build, manifest=build.manifest.model_copy(update={"passed": False}))
    with pytest.raises(InputError, match="allow_failed=True"):
        load_controller(build)
    assert load_controller(build, allow_failed=True).step([0.5, 0])[0] < 0
    with pytest.raises(InputError, match="open_output"):
        load_controller("build/pendulum")


def test_named_state_converts_units_and_defaults_to_goal():
    state = mbgen.create_state(create_build("pendulum"), {"angle_vel": "60 rpm"})
    assert state == pytest.approx([math.pi, math.tau])


@pytest.mark.parametrize(
    ("start", "options", "message"),
    [
        ({"angel": 0}, {}, "Did you mean angle"),
        ({"angle": "30 deg/s"}, {}, "is in rad, but '30 deg/s' converts to rad/s"),
        ({"angle": "30 furlongs"}, {}, "states.angle cannot be '30 furlongs'"),
        ([[0, 0]], {}, r"must be \(2,\)"),
        ([0, 0], {"duration_s": 0}, "duration_s is 0"),
        ([0, 0], {"seed": -1}, "seed is -1"),
    ],
)
def test_simulate_rejects_invalid_arguments(start, options, message):
    with pytest.raises(InputError, match=message):
        simulate(create_build("pendulum"), start, **options)


def test_user_loop_in_larger_scene_equals_simulate():
    spec = mujoco.MjSpec.from_file(str(EXAMPLES / "pendulum.xml"))
    xml = spec.to_xml().replace(
        "<worldbody>",
        '<worldbody><body><freejoint/><geom size="1"/></body>'
        '<body><joint name="other"/><geom size="1"/></body>',
    )
    model = mujoco.MjModel.from_xml_string(
        xml.replace("<actuator>", '<actuator><motor joint="other"/>')
    )
    build, controller, _ = load_pendulum()
    binding, data = MujocoBinding(build, model), mujoco.MjData(model)
    trajectory = simulate(build, {"angle": "30 deg"}, duration_s=2)
    binding.write_state(data, trajectory.states[0])
    for expected_input in trajectory["torque"]:
        binding.write_inputs(data, controller.step(binding.read_state(data)))
        assert data.ctrl == pytest.approx([0, expected_input])
        mujoco.mj_step(model, data, binding.steps_per_period)
    assert (len(trajectory.inputs), trajectory.outcome) == (50, Outcome.SUCCESS)
    assert data.joint("angle").qpos[0] == pytest.approx(trajectory["angle"][-1])

    model.opt.timestep = 0.03
    with pytest.raises(InputError, match="does not divide"):
        _ = binding.steps_per_period
    with pytest.raises(InputError, match="no joint 'x'"):
        MujocoBinding(open_sample(), model)


def test_binding_converts_attitudes_and_rejects_force_for_stepper():
    binding = MujocoBinding(replace(open_sample(), plant=load_example_plant("quadrotor")))
    data, state = mujoco.MjData(binding.model), np.eye(12)[5] * math.pi / 2
    binding.write_state(data, state)
    assert data.qpos[3:] == pytest.approx([0.5**0.5, 0, 0, 0.5**0.5])
    assert binding.read_state(data) == pytest.approx(state)

    model = mujoco.MjModel.from_xml_path(str(EXAMPLES / "stepper.xml"))
    with pytest.raises(InputError, match="stepper's acceleration"):
        MujocoBinding(replace(open_sample(), plant=load_example_plant("stepper")), model)


def test_encoder_rig_keeps_its_loop_until_reset():
    build = create_build("qube")
    controller, trajectory = load_controller(build), simulate(build, {"pole": "170 deg"}, 0.2)
    positions_only = trajectory.states[:-1] * [1, 1, 0, 0]
    assert np.array_equal([controller.step(state) for state in positions_only], trajectory.inputs)
    with pytest.raises(InputError, match="reset"):
        controller.step(positions_only)

    controller.step(positions_only[-1] + [0, 2, 0, 0])
    assert controller.step(positions_only[-1]) == 0
    assert controller.status is Status.FAULT_JUMP
    controller.reset()
    assert controller.step(positions_only[0]) == trajectory.inputs[0]


def test_gyro_rig_batch_repeats_simulated_inputs():
    spec, _, sources = create_regulator(GYRO_RIG)
    build = replace(open_sample(), plant=spec.plant, sources=sources)
    runs = [simulate(build, {"pole": angle}, 0.5) for angle in ("3 deg", "-1 deg")]
    controller = load_controller(build)
    inputs = [controller.step(states) for states in np.stack([run.states for run in runs], 1)[:-1]]
    assert np.array_equal(inputs, np.stack([run.inputs for run in runs], 1))


def test_simulation_continues_after_missed_goal_and_stops_at_fault(tmp_path):
    trajectory = simulate(create_build("pendulum", "success.within_s=0.2"), [0, 0], duration_s=3)
    assert (trajectory.outcome, trajectory.times[-1]) == (Outcome.MISSED_GOAL, 3)
    assert np.isfinite(trajectory.states).all()

    trajectory = simulate(create_build("qube"), {"arm": "100 deg"})
    assert (trajectory.status, len(trajectory.inputs)) == (Status.FAULT_LIMIT, 0)
    figure = mbgen.plot_trajectory(trajectory, tmp_path / "run.svg")
    assert figure.axes[0].lines[0].get_ydata() == pytest.approx([math.radians(100)])
    assert "volts" in (tmp_path / "run.svg").read_text()
