"""Inertias that MuJoCo rejects load if the dynamics do not depend on the correction."""

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mbgen.errors import InputError
from mbgen.model.mujoco.inertia import compile_spec


def compile_link(moments, center=(0, 0, -0.5), rpy=(0, 0, 0), mass=2):
    """Compile a URDF link on a hinge about Y. Its inertial frame is rotated by `rpy`."""
    center, rpy = (" ".join(map(str, vector)) for vector in (center, rpy))
    return compile_spec(
        mujoco.MjSpec.from_string(f"""<robot name="r"><link name="base"/><link name="rod">
        <inertial><origin xyz="{center}" rpy="{rpy}"/><mass value="{mass}"/>
        <inertia ixx="{moments[0]}" iyy="{moments[1]}" izz="{moments[2]}" ixy="0" ixz="0" iyz="0"/>
        </inertial></link><joint name="pivot" type="continuous"><parent link="base"/>
        <child link="rod"/><axis xyz="0 1 0"/></joint></robot>""")
    )


@given(
    st.sampled_from([0, 1e-4, 0.3]).flatmap(lambda moment: st.permutations([moment, moment, 0])),
    st.tuples(*[st.integers(-3, 3)] * 3),
)
def test_point_mass_and_thin_rod_follow_the_parallel_axis_theorem(moments, rpy):
    axis = Rotation.from_euler("xyz", rpy).inv().apply([0, 1, 0])
    expected = axis**2 @ moments + 2 * 0.5**2
    assert compile_link(moments, rpy=rpy).dof_M0[0] == pytest.approx(expected, rel=1e-6)


def test_planar_model_needs_only_the_moment_about_its_axis():
    assert compile_link([0, 0.1, 0]).dof_M0[0] == pytest.approx(0.6, rel=1e-9)


def test_massless_link_of_a_universal_joint():
    spec = mujoco.MjSpec.from_string("""<mujoco><worldbody><body><joint axis="1 0 0"/><body>
        <joint axis="0 1 0"/><inertial pos="0 0 -1" mass="3" diaginertia=".1 .1 .1"/>
        </body></body></worldbody></mujoco>""")
    assert compile_spec(spec).dof_M0 == pytest.approx(np.full(2, 3.1), rel=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"moments": [0, 0, 0], "center": [0, 0.2, 0]}, "Joint pivot moves no inertia.* rod"),
        ({"moments": [0, 0, 0], "mass": 0}, "Joint pivot moves no inertia"),
        ({"moments": [1, 0.1, 0.1]}, r"joint pivot .* rod has the principal moments 0.1, 0.1, 1 "),
        ({"moments": [1, -1, 1]}, "rod has .* negative"),
    ],
)
def test_undefined_dynamics_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        compile_link(**arguments)
