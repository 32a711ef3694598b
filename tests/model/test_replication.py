"""`MujocoSimulator` steps runs in groups. Each run must still equal a plain `mj_step` loop."""

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mbgen.config import Problem
from mbgen.model.layout import read_layout
from mbgen.model.mujoco import replication
from mbgen.model.mujoco.batch import ModelBatch
from mbgen.model.simulators import MujocoSimulator

RUN_COUNT, SUBSTEP_COUNT = 37, 3
XML = """<mujoco><option timestep="0.005" integrator="{integrator}" {option}/><worldbody>{floor}
  <body pos="0 0 1" gravcomp="0.2">
    <joint name="a" type="slide" axis="1 0 0" damping="0.3" {joint}/><geom size="0.1"/>
    <body euler="10 20 0">
      <joint name="b" axis="0 1 0" stiffness="2" ref="5"/>
      <geom type="capsule" fromto="0 0 0 0.1 0 0.5" size="0.02"/>
    </body>
  </body></worldbody><actuator><motor joint="a" gear="9" ctrlrange="-1 1"/>{actuator}</actuator>
</mujoco>"""
ACTUATORS = ("", '<position joint="b" kp="3" kv="0.1" timeconst="0.05" forcerange="-1 1"/>')
JOINTS = ("", 'range="-0.5 0.5"', 'frictionloss="4" range="-1 1"')


def create_xml(integrator="RK4", joint="", actuator="", option="", floor=""):
    return XML.format(**locals())


def create_simulator(xml):
    model = mujoco.MjModel.from_xml_string(xml)
    layout = read_layout(model, Problem(model=model))
    return MujocoSimulator(model, layout, SUBSTEP_COUNT), layout


def draw_runs(layout, seed=0):
    rng = np.random.default_rng(seed)
    return (
        rng.uniform(0.7, 1.3, (RUN_COUNT, layout.parameter_count)),
        rng.normal(size=(RUN_COUNT, len(layout.states))) * 10 ** rng.uniform(-3, 0, (RUN_COUNT, 1)),
        rng.normal(size=(RUN_COUNT, SUBSTEP_COUNT, len(layout.inputs))),
    )


def step_in_plain_mujoco(xml, state, inputs):
    model = mujoco.MjModel.from_xml_string(xml)
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.act = np.split(state, [2, 4])
    for data.ctrl in inputs:
        mujoco.mj_step(model, data)
    return np.r_[data.qpos, data.qvel, data.act]


@given(
    st.sampled_from(["Euler", "RK4", "implicit", "implicitfast"]),
    st.sampled_from(JOINTS),
    st.sampled_from(ACTUATORS),
    st.integers(0, 2**32),
)
def test_grouped_runs_equal_separate_runs_and_plain_mujoco(integrator, joint, actuator, seed):
    xml = create_xml(integrator, joint, actuator)
    simulator, layout = create_simulator(xml)
    parameters, states, inputs = draw_runs(layout, seed)
    parameters[-1] = 1
    rows = np.flatnonzero(np.arange(RUN_COUNT) % 5)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(ModelBatch, "advance_separately")
        grouped = simulator.start_batch(parameters)(rows, states[rows], inputs[rows])
    for row, actual in zip(rows, grouped, strict=True):
        advance = simulator.start_batch(parameters[[row]])
        assert np.array_equal(actual, advance(np.array([0]), states[[row]], inputs[[row]])[0])
    expected = step_in_plain_mujoco(xml, states[-1], inputs[-1])
    assert grouped[-1, -1] == pytest.approx(expected, abs=1e-6 if joint else 0, rel=0)


def test_diverged_run_does_not_affect_its_group():
    simulator, layout = create_simulator(create_xml())
    (parameters, states, inputs), rows = draw_runs(layout), np.arange(RUN_COUNT)
    advance = simulator.start_batch(parameters)
    expected = advance(rows, states, inputs)
    states[3, 2], expected[3] = 1e11, np.nan
    assert np.array_equal(advance(rows, states, inputs), expected, equal_nan=True)


@pytest.mark.parametrize(
    "keys",
    [
        {"floor": '<geom type="plane" size="9 9 1" pos="0 0 1.3"/>'},
        {"joint": 'frictionloss="4"', "option": 'iterations="1"'},
        {"integrator": "discrete", "joint": 'frictionloss="4"'},
    ],
    ids=["contacts", "unconverged solver", "discrete integrator"],
)
def test_other_models_keep_their_dynamics(keys):
    simulator, layout = create_simulator(create_xml(**keys))
    parameters, states, inputs = draw_runs(layout)
    actual = simulator.start_batch(np.ones_like(parameters))(np.arange(RUN_COUNT), states, inputs)
    expected = step_in_plain_mujoco(create_xml(**keys), states[0], inputs[0])
    assert actual[0, -1] == pytest.approx(expected, abs=1e-9)


def test_inexact_copies_are_rejected(monkeypatch):
    model = mujoco.MjModel.from_xml_string(create_xml(actuator=ACTUATORS[1]))
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    assert replication.replicate_model(model, 4).nv == 8
    monkeypatch.setattr(replication, "_ENUM_FIELDS", ())
    assert replication.replicate_model(model, 4) is None
