"""A unit must match the physical quantity of its key."""

import math
import pickle
import re
import tomllib

import mujoco
import pytest
from models import create_link, create_mjcf, load_test_plant

from mbgen.config import Problem, load_problem
from mbgen.errors import InputError
from mbgen.resources import EXAMPLES
from mbgen.task import load_plant

CART = (
    f"""<body><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1"/>{create_link()}</body>"""
)
CARTPOLE = create_mjcf(CART, '<motor name="u" joint="x"/>')
STEPPER = 'inputs.u.kind = "acceleration"\n'


def compute_rates(x, v, u):
    return {"x": v, "v": u}


@pytest.mark.parametrize(
    ("key", "value", "expected_unit"),
    [
        ("states.x.start", '["-10 deg", "6 rpm"]', "m"),
        ("states.x.goal", '"0 deg"', "m"),
        ("states.x_vel.limit", '["-60 rpm", 9]', "m/s"),
        ("states.a.limit", '["-90 deg/s", 2]', "rad"),
        ("states.a.tolerance", '"6 rpm"', "rad"),
        ("states.a_vel.tolerance", '"5 deg"', "rad/s"),
        ("rig.noise.x", '"1 deg"', "m"),
        ("rig.zero_error.a", '"1 rpm"', "rad"),
        ("rig.encoders.x.offset", '"1 turn"', "m"),
        ("wiring.rest.x", '"180°"', "m"),
        ("inputs.u.max_speed", '"60 rpm"', "m/s"),
        ("inputs.u.limit", '["-9 rad/s^2", 9]', "m/s^2"),
    ],
)
def test_unit_mismatch_reports_key_value_and_remedy(key, value, expected_unit):
    keys = f"{STEPPER}rig.encoders.x.counts = 99\nrig.encoders.a.counts = 99\n{key} = {value}"
    text = value.split('"')[1]
    pattern = rf'{key} has "{re.escape(text)}".* Write a number in {re.escape(expected_unit)},'
    with pytest.raises(InputError, match=pattern):
        load_test_plant(CARTPOLE, keys)


def test_matching_units_are_converted():
    plant = load_test_plant(
        create_mjcf(),
        STEPPER + 'inputs.u.max_speed = "60 rpm"\ninputs.u.limit = ["-60 rpm/s", "360 deg/s²"]\n'
        'states = {a.start = [0, "90 deg"], a_vel.start = ["-90 deg/s", "15 rpm"]}\n'
        'success.tolerance = "5 deg"',
    )
    assert plant.task.initial_state_bounds.ravel() / math.pi == pytest.approx([0, -0.5, 0.5, 0.5])
    assert plant.task.input_limits.ravel() == pytest.approx([-math.tau, math.tau])
    assert plant.actuation.max_speeds == pytest.approx([math.tau])


@pytest.mark.parametrize(
    ("actuator", "valid_unit", "invalid_unit"),
    [
        ('position kp="5"', '"{} rad"', '"{} rpm"'),
        ('velocity kv="0.1"', '"{} rad/s"', '"{} deg"'),
        ('intvelocity kp="5" actrange="-9 9"', '"{} rad/s"', '"{} deg"'),
        ("motor", "{}", '"{} deg"'),
    ],
)
def test_input_unit_depends_on_actuator_type(actuator, valid_unit, invalid_unit):
    model = create_mjcf(actuators=f'<{actuator} name="u" joint="a"/>')
    plant = load_test_plant(model, f"inputs.u.limit = [-1, {valid_unit.format(2)}]")
    assert plant.task.input_limits.ravel().tolist() == [-1, 2]
    with pytest.raises(InputError, match=r"inputs\.u\.limit has"):
        load_test_plant(model, f"inputs.u.limit = [-1, {invalid_unit.format(2)}]")


def test_success_tolerance_unit_must_match_a_bounded_state():
    with pytest.raises(InputError, match=r'success\.tolerance has "5 deg".* x \(m\)'):
        load_test_plant(CARTPOLE, 'success.tolerance = "5 deg"\nstates.a.tolerance = 0.1')


def test_unknown_unit_accepts_any_consistent_range():
    plant = load_test_plant(
        None, 'states.x.start = ["-60 rpm", "1 rad/s"]', equations=compute_rates
    )
    assert plant.task.initial_state_bounds[:, 0] == pytest.approx([-math.tau, 1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('states.x.start = ["-10 deg", "6 rpm"]', '"-10 deg".*"6 rpm".* same quantity'),
        ('states.x = {angular = false, goal = "1 deg"}', "must be a length"),
        ('states = {x.wrap = true, v.tolerance = "1 deg"}', "must be an angular speed"),
    ],
)
def test_equations_reject_unit_mismatch(keys, message):
    with pytest.raises(InputError, match=message):
        load_test_plant(None, keys, equations=compute_rates)


@pytest.mark.parametrize(
    ("goal", "change"), [("1 deg", "rate_hz=50"), (0, 'states.cart.goal="1 deg"')]
)
def test_unit_is_checked_after_pickling_and_changes(goal, change):
    problem = Problem(model=EXAMPLES / "cartpole.xml", states={"cart": {"goal": goal}})
    with pytest.raises(InputError, match=r'states\.cart\.goal has "1 deg"'):
        load_plant(load_problem(pickle.loads(pickle.dumps(problem)), [change]))


@pytest.mark.parametrize("mode", ["python", "json"])
def test_model_dump_returns_plain_floats(mode):
    template = "model = 'm.xml'\nstates.a = {{goal = {0}, start = [0, {0}]}}\nrig.noise.a = {0}"
    with_unit, without_unit = (
        Problem(**tomllib.loads(template.format(value))).model_dump(mode=mode)
        for value in ('"2 rad"', 2.0)
    )
    assert with_unit == without_unit
    state = with_unit["states"]["a"]
    values = state["goal"], *state["start"], with_unit["rig"]["noise"]["a"]
    assert {type(value) for value in values} == {float}


@pytest.mark.parametrize(
    ("key", "text", "number"),
    [
        ("states.x.goal", "5 mm", 0.005),
        ("states.x.goal", "\N{MINUS SIGN}20\N{NO-BREAK SPACE}\N{MICRO SIGN}m", -2e-5),
        ("states.x.tolerance", "2in", 0.0508),
        ("inputs.u.max_speed", "3000 mm/min", 0.05),
        ("inputs.u.max_speed", "7 cm / s²", 0.07),
        ("horizon_s", "70 ms", 0.07),
        ("success.within_s", "1.5 min", 90),
        ("success.hold_s", "2 s", 2),
        ("rig.delay_ms", "0.02 s", 20),
        ("wiring.lag_ms", "500 us", 0.5),
        ("rate_hz", "1 kHz", 1000),
        ("overrides.mass.a", "26 g", 0.026),
    ],
)
def test_value_with_unit_equals_bare_number(key, text, number):
    with_unit, without_unit = (
        load_problem(Problem(model="m.xml"), [f"{key} = {value}"]).model_dump()
        for value in (f'"{text}"', number)
    )
    assert with_unit == without_unit


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ('horizon_s = "5 mm"', "number in s .* ms"),
        ('rig.delay_ms = "-1 ms"', "greater than or equal to 0"),
        ('rate_hz = "20 ms"', "number in Hz"),
        ('states.x.goal = "20 ms"', 'a length such as "5 mm"'),
        ('inputs.u.limit = ["-2 Nm", "2 Nm"]', "number in SI units"),
        ('states.a.goal = "5 mm"', '"5 mm", which is a length, but it must be an angle'),
        ('states.x.goal = "5 mm/s"', "a linear speed, but it must be a length"),
    ],
)
def test_unit_of_another_quantity_is_rejected(change, message):
    with pytest.raises(InputError, match=message):
        load_plant(load_problem(Problem(model=mujoco.MjSpec.from_string(CARTPOLE)), [change]))
