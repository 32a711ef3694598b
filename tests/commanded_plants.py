"""Small plants with setpoints or disturbances, and controllers for them that need no build."""

from functools import cache

import sensor_rigs
from models import load_test_plant

from mbgen.codegen import emit_c
from mbgen.execution.context import ExecutionContext
from mbgen.fixed_point import quantize_policy
from mbgen.memory import create_goal_record
from mbgen.solve import design_lqr
from mbgen.synthesis import create_controller_spec
from mbgen.synthesis.ramp import choose_ramp

MODEL = """<mujoco><option timestep="0.01" integrator="RK4"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody><body name="link">
    <joint name="q" {joint} damping="0.2"/><geom size="0.05" pos="0 0 -0.5" mass="1"/>
  </body></worldbody>
  <actuator><motor name="u" joint="q" ctrlrange="-8 8"/></actuator>
</mujoco>"""
SLIDE_MODEL = MODEL.format(joint='type="slide" axis="1 0 0"')
ARM_MODEL = MODEL.format(joint='axis="0 1 0"')
WHEEL_MODEL = MODEL.format(joint='axis="0 0 1" armature="0.05"')
TASK = """
name = "rig"
rate_hz = 50
horizon_s = 2.0
success = { within_s = 3.0, hold_s = 0.5 }
inputs.u.weight = 0.05
"""
POSITION = """
states.q = { weight = 50.0, start = [-0.2, 0.2], tolerance = 0.003 }
states.q_vel = { weight = 2.0, tolerance = 0.05 }
"""
PLANTS = {
    "load": (SLIDE_MODEL, TASK + POSITION + "rig.disturbance.q = 2.0\n"),
    "arm": (
        ARM_MODEL,
        TASK
        + POSITION.replace("start", "setpoint = [-1.0, 2.0], start").replace("2.0, tol", "0.5, tol")
        + "rig = { encoders.q = 20000, delay_ms = 30, spread.mass = 0.1 }\n",
    ),
    "speed": (
        WHEEL_MODEL,
        TASK
        + "states.q.ignore = true\n"
        + "states.q_vel = { weight = 0.1, start = [0, 0], setpoint = [5, 20], tolerance = 0.2 }\n"
        + "rig = { encoders.q = 4000, disturbance.q = 1.0 }\n",
    ),
    "cartpole": (
        sensor_rigs.MODEL,
        sensor_rigs.TASK.replace("pole.start = [-0.1, 0.1]", "pole.start = [-0.02, 0.02]").replace(
            "weight = 1.0,", "weight = 1.0, limit = [-1.2, 1.2],"
        )
        + "states.cart = { weight = 50.0, start = [-0.1, 0.1], setpoint = [-0.8, 0.8], "
        + "limit = [-1, 1], tolerance = 0.01 }\n"
        + "states.pole.wrap = true\nrig.disturbance.cart = 2\n",
    ),
}


@cache
def load_commanded_plant(name):
    return load_test_plant(*PLANTS[name])


@cache
def create_commanded_regulator(name, has_ramp=True):
    """Return the spec, the policy and the C sources of the LQR of the plant `name`."""
    plant = load_commanded_plant(name)
    spec, policy = create_controller_spec(plant, create_goal_record(design_lqr(plant)))
    if has_ramp and name == "cartpole":
        spec = choose_ramp(spec, policy, ExecutionContext(1))
    return spec, policy, emit_c(spec, quantize_policy(spec.formats, policy))
