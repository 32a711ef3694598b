"""Small models for the tests of problem files and plants."""

import tomllib

import mujoco
import numpy as np

from mbgen.config import Problem
from mbgen.task import load_plant

ROD = '<geom name="{}" type="capsule" fromto="0 0 0 0 0 -0.5" size="0.02" mass="1"/>'
MOTOR = '<motor name="u" joint="a" ctrlrange="-20 20"/>'


def create_link(joint="", children="", name="a"):
    """Return the MJCF of a 1 kg, 0.5 m rod on a hinge, containing the elements `children`."""
    hinge = f'<joint name="{name}" axis="0 1 0" {joint}/>'
    return f'<body name="{name}" pos="0 0 -0.5">{hinge}{ROD.format(name)}{children}</body>'


SINGLE, DOUBLE = create_link(), create_link(children=create_link('damping="0.1"', name="b"))

URDF = """<?xml version="1.0"?>
<robot name="cart">
  <joint name="mount" type="fixed"><parent link="world"/><child link="rail"/></joint>
  <link name="rail">
    <collision><geometry><mesh filename="package://cart/rail.stl"/></geometry></collision>
  </link>
  <link name="cart">
    <inertial>
      <mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><geometry><mesh filename="package://cart/cart.dae"/></geometry></visual>
    <collision><geometry><mesh filename="package://cart/cart.stl"/></geometry></collision>
  </link>
  <link name="pole">
    <inertial>
      <origin xyz="0 0 -0.5"/>
      <mass value="0.1"/><inertia ixx="1e-9" iyy="1e-9" izz="1e-9" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="cart" type="prismatic">
    <parent link="rail"/><child link="cart"/><axis xyz="1 0 0"/>
    <limit lower="-2" upper="2" effort="10" velocity="5"/>
  </joint>
  <joint name="pole" type="revolute">
    <parent link="cart"/><child link="pole"/><axis xyz="0 -1 0"/>
    <limit lower="-3.14159" upper="3.14159" effort="100" velocity="50"/>
  </joint>
</robot>
"""


def create_mjcf(bodies=SINGLE, actuators=MOTOR, option="", extra_elements=""):
    return f"""<mujoco><option timestep="0.01" {option}/><worldbody>{bodies}</worldbody>
        <actuator>{actuators}</actuator>{extra_elements}</mujoco>"""


def load_test_plant(model, keys="", **more):
    """Load `model`, MJCF text or any `Problem.model`, with the problem keys in the TOML `keys`."""
    model = mujoco.MjSpec.from_string(model) if isinstance(model, str) else model
    return load_plant(Problem(model=model, **{"rate_hz": 50} | tomllib.loads(keys) | more))


def simulate_period(plant, states, inputs, factors=1.0):
    """Return the (runs, nx) states after one control period in the validation simulator."""
    states, inputs = np.array(states, float), np.array(inputs, float)
    step_period = plant.simulator.start_batch(
        np.ones((len(states), plant.layout.parameter_count)) * factors
    )
    substep_inputs = np.repeat(inputs[:, None], plant.simulator.substeps, axis=1)
    return step_period(np.arange(len(states)), states, substep_inputs)[:, -1]
