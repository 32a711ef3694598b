import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load_example_plant

from mbgen.config import Problem
from mbgen.report.scene import Shape, project_shapes
from mbgen.task import load_plant

ARM = """<mujoco>
  <asset><mesh name="wedge" vertex="0 0 0  .2 0 0  0 .1 0  0 0 -.4"/></asset>
  <worldbody>
    <geom type="plane" size="9 9 1" contype="0" conaffinity="0"/>
    <body>
      <joint name="angle" axis="0 -1 0"/>
      <inertial pos="0 0 -.3" mass="1" diaginertia=".1 .1 .1"/>
      {geom}
    </body>
  </worldbody>
  <actuator><motor joint="angle" ctrlrange="-9 9"/></actuator>
</mujoco>"""


def test_planar_plant_is_viewed_face_on_and_upright():
    angles = np.linspace(0, 3, 7)
    states = np.c_[angles / 2, angles, 0 * angles, 0 * angles]
    bob = next(
        shape
        for shape in project_shapes(load_example_plant("cartpole"), states)
        if shape.radius == 0.03
    )
    expected = np.c_[angles / 2 + 0.5 * np.sin(angles), 1 - 0.5 * np.cos(angles)]
    assert bob.points[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("geom", "width", "height"),
    [
        ('<geom type="box" size=".1 .2 .3"/>', 0.2, 0.6),
        ('<geom type="cylinder" size=".1 .3" euler="0 90 0"/>', 0.6, 0.2),
        ('<geom type="ellipsoid" size=".1 .2 .3"/>', 0.2, 0.6),
        ('<geom type="mesh" mesh="wedge"/>', 0.2, 0.4),
        ("", 0, 0.3),
    ],
)
def test_geom_outline_has_correct_size(geom, width, height):
    model = mujoco.MjModel.from_xml_string(ARM.format(geom=geom))
    plant = load_plant(Problem(name="arm", model=model, states={"angle": {"start": (-1, 1)}}))
    (shape,) = project_shapes(plant, np.array([[0.0, 0], [1, 0], [2, 0]]))
    assert np.ptp(shape.compute_outlines()[0], axis=0) == pytest.approx([width, height], abs=0.005)


@given(st.integers(0, 2**32))
def test_outline_is_convex_and_spans_points(seed):
    points = np.random.default_rng(seed).normal(size=(1, 12, 2))
    (outline,) = Shape(points, 0, 1).compute_outlines()
    edges = np.roll(outline, -1, axis=0) - outline
    vertex_offsets = outline[None] - outline[:, None]
    assert (
        edges[:, None, 0] * vertex_offsets[..., 1]
        >= edges[:, None, 1] * vertex_offsets[..., 0] - 1e-12
    ).all()
    assert np.ptp(outline, axis=0) == pytest.approx(np.ptp(points[0], axis=0), abs=0.1)
