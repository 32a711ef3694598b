"""A parameterized sliding mass, for problems that build in seconds."""

import mujoco

from mbgen import Problem

MODEL = """<mujoco><option timestep="{period}" integrator="RK4"/>
  <worldbody><body name="mass">
    <joint name="x" type="slide" axis="1 0 0" damping="{damping}" stiffness="{stiffness}"
           frictionloss="{friction}" solimpfriction="0.9999 0.9999 0.001"/>
    <geom size="0.1" mass="{mass}" contype="0" conaffinity="0"/>
  </body></worldbody>
  <actuator><motor name="force" joint="x" ctrlrange="-{force} {force}"/></actuator>
</mujoco>"""


def create_slide_problem(
    *,
    mass=1.0,
    damping=0.5,
    stiffness=0.0,
    friction=0.0,
    force=4.0,
    distance=0.5,
    rate_hz=20,
    substeps=1,
    **keys,
):
    """The model takes `substeps` steps in a control period. `keys` replace those of the problem."""
    parameters = {"mass": mass, "damping": damping, "stiffness": stiffness, "friction": friction}
    model = mujoco.MjModel.from_xml_string(
        MODEL.format(period=1 / rate_hz / substeps, force=force, **parameters)
    )
    defaults = {"name": "slide", "states": {"x": {"start": [-distance, distance]}}}
    return Problem(model=model, rate_hz=rate_hz, **defaults | keys)
