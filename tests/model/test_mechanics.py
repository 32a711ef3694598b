"""The CasADi step and its Jacobians against MuJoCo's, on random trees of joints and actuators."""

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import DOUBLE, create_mjcf, load_test_plant, simulate_period

from mbgen.config import Problem
from mbgen.model.mujoco.mechanics import Mechanics
from mbgen.model.physics import load_physics


class RandomModelGenerator:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.joints, self.sites = [], []

    def draw_numbers(self, count=1, low=-1.0, high=1.0):
        return " ".join(map(str, self.rng.uniform(low, high, count)))

    def draw_attributes(self, **attributes):
        return " ".join(f'{k}="{v}"' for k, v in attributes.items() if self.rng.random() < 0.5)

    def draw_range(self):
        return f"{self.draw_numbers(1, -2, -0.1)} {self.draw_numbers(1, 0.1, 2)}"

    def create_joint(self):
        self.joints.append(name := f"j{len(self.joints)}")
        optional = self.draw_attributes(
            type="slide",
            pos=self.draw_numbers(3, -0.2, 0.2),
            ref=self.draw_numbers(),
            damping=self.draw_numbers(self.rng.integers(1, 4), 0, 0.3),
            stiffness=self.draw_numbers(self.rng.integers(1, 4), 0, 2),
            springref=self.draw_numbers(),
            actuatorfrcrange=self.draw_range(),
        )
        armature = self.draw_numbers(1, 0.01, 0.1)
        return (
            f'<joint name="{name}" axis="{self.draw_numbers(3)}" armature="{armature}" {optional}/>'
        )

    def create_body(self, depth):
        self.sites.append(site := f"s{len(self.sites)}")
        if site == "s0" and self.rng.random() < 0.4:
            joints = f'<joint type="free" {self.draw_attributes(damping=0.1, armature=0.05)}/>'
        else:
            joints = "".join(self.create_joint() for _ in range(self.rng.integers(depth == 0, 3)))
        children = self.rng.integers(0, 3) if depth < 2 else 0
        inner = "".join(
            self.create_body(depth + 1) for _ in range(children) if len(self.joints) < 3
        )
        return f"""<body {self.draw_pose()}>{joints}<site name="{site}" {self.draw_pose()}/>
            <geom type="box" size="{self.draw_numbers(3, 0.05, 0.3)}" density="100"
                {self.draw_pose()}/>
            {inner}</body>"""

    def draw_pose(self):
        return self.draw_attributes(pos=self.draw_numbers(3, -0.4, 0.4), quat=self.draw_numbers(4))

    def create_tendon(self):
        path = "".join(
            f'<joint joint="{j}" coef="{self.draw_numbers()}"/>' for j in self.joints[-2:]
        )
        optional = self.draw_attributes(
            stiffness=1.5, damping="0.2 0.1", springlength=self.draw_range()
        )
        return f'<tendon><fixed name="t" {optional}>{path}</fixed></tendon>'

    def create_actuator(self):
        target = f'site="{self.rng.choice(self.sites)}" gear="{self.draw_numbers(6)}"'
        kinds = ["motor", 'general gaintype="affine" gainprm="1.5 0.3 0.2"']
        kinds += [
            f'general dyntype="{dynamics_type}" dynprm="0.03"'
            for dynamics_type in ("filter", "filterexact")
        ]
        kinds += ['general dyntype="filter" dynprm="0.03" actearly="true" actrange="-0.7 0.9"']
        if self.joints and self.rng.random() < 0.7:
            target = self.rng.choice([f'joint="{self.rng.choice(self.joints)}"', 'tendon="t"'])
            target += " " + self.draw_attributes(gear=self.draw_numbers(1, -2, 2), damping=0.1)
            target += " " + self.draw_attributes(armature=0.02) * ("joint" in target)
            motor = 'dcmotor resistance="2" motorconst="0.4"'
            kinds += ['position kp="3" kv="0.2"', 'position kp="3" timeconst="0.05"', motor]
            kinds += ['velocity kv="0.5"', 'intvelocity kp="2" actrange="-2 2"']
            kinds += [f'{motor} inductance="0.05" cogging="0.1 4 0.2" saturation="0.3 0 20"']
        kind = self.rng.choice(kinds)
        limited = "dcmotor" not in kind
        return f"<{kind} {target} {self.draw_attributes(forcerange=self.draw_range()) * limited}/>"

    def create_problem(self, integrator, **keys):
        bodies = "".join(self.create_body(0) for _ in range(self.rng.choice([1, 1, 2])))
        fluid = self.draw_attributes(density=20, viscosity=0.05, wind=self.draw_numbers(3))
        model = mujoco.MjModel.from_xml_string(f"""<mujoco><compiler angle="radian"/>
            <option timestep="0.005" integrator="{integrator}"
                gravity="{self.draw_numbers(3, -9, 9)}" {fluid}><flag contact="disable"/></option>
            <worldbody>{bodies}</worldbody>{self.create_tendon() if self.joints else ""}
            <actuator>
                {"".join(self.create_actuator() for _ in range(self.rng.integers(1, 4)))}
            </actuator></mujoco>""")
        return Problem(model=model, rate_hz=100, **keys)


def draw_states_and_inputs(physics, rng, count=8):
    layout = physics.layout
    return (rng.uniform(-1, 1, (count, len(names))) for names in (layout.states, layout.inputs))


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sampled_from(["Euler", "RK4"]))
def test_step_and_jacobians_match_mujoco(seed, integrator):
    generator = RandomModelGenerator(seed)
    physics = load_physics(generator.create_problem(integrator))
    states, inputs = draw_states_and_inputs(physics, generator.rng)
    factors = generator.rng.uniform(0.7, 1.3, physics.layout.parameter_count)
    predicted = np.array(physics.reference_dynamics.step(states.T, inputs.T, factors)).T
    assert predicted == pytest.approx(simulate_period(physics, states, inputs, factors), abs=1e-9)

    nx, point = states.shape[1], np.r_[states[0], inputs[0]]
    forward, backward = (
        simulate_period(physics, *np.split(point + h * np.eye(len(point)), [nx], axis=1))
        for h in (1e-6, -1e-6)
    )
    jacobian = np.hstack(physics.reference_dynamics.linearize(states[0], inputs[0]))
    assert jacobian == pytest.approx((forward - backward).T / 2e-6, abs=1e-6)


@pytest.mark.parametrize("integrator", ["implicit", "implicitfast", "discrete"])
@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_implicit_integrators_match_within_two_percent(integrator, seed):
    generator = RandomModelGenerator(seed)
    physics = load_physics(generator.create_problem(integrator))
    states, inputs = draw_states_and_inputs(physics, generator.rng)
    expected = simulate_period(physics, states, inputs)
    errors = np.abs(physics.reference_dynamics.predict(states, inputs) - expected)
    assert (errors <= 0.02 * np.abs(expected - states).max(axis=0)).all()


@pytest.mark.parametrize("integrator", ["implicit", "implicitfast", "discrete"])
def test_implicit_integrators_match_on_stiff_servo(integrator):
    servo = '<position name="u" joint="a" kp="900" kv="80"/>'
    xml = create_mjcf(DOUBLE, servo, option=f'integrator="{integrator}"')
    assert load_test_plant(xml).mismatch < 1e-9


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.sampled_from(["Euler", "RK4"]))
def test_dry_friction_on_one_joint_matches_mujoco(seed, integrator):
    generator = RandomModelGenerator(seed)
    problem = generator.create_problem(integrator)
    problem.model.dof_frictionloss[-1] = 0.5
    physics = load_physics(problem)
    states, inputs = draw_states_and_inputs(physics, generator.rng, 20)
    states[:, physics.layout.velocities] *= np.geomspace(1e-4, 1, 20)[:, None]
    friction_dynamics = Mechanics(
        physics.coordinates.model, physics.layout, friction=True
    ).discretize(2)
    expected = simulate_period(physics, states, inputs)
    assert friction_dynamics.predict(states, inputs) == pytest.approx(expected, abs=1e-6)
    assert physics.reference_dynamics.predict(states, inputs) != pytest.approx(expected, abs=1e-5)
