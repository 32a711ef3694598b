"""Plants defined by CasADi equations."""

import json
import math
import pickle

import casadi as ca
import numpy as np
import pytest
from models import load_test_plant, simulate_period
from scipy.linalg import expm

from mbgen import build, check, load_problem, validate_output
from mbgen.config import parse_problem
from mbgen.errors import InputError
from mbgen.resources import EXAMPLES
from mbgen.task import load_plant, serialize_problem

UPRIGHT_KEYS = (
    'states = {angle = {goal = "180 deg", wrap = true}, angle_vel = {}}\ninputs.torque = {}\n'
)
INERTIA = 0.15 * 0.61**2
SOURCE = """import casadi
from pendulum_numbers import INERTIA
print("loading")

def pendulum(torque, angle_vel, angle, damping=0.05):
    gravity = 0.15 * 9.81 * 0.61 * casadi.sin(angle)
    return {"angle": angle_vel, "angle_vel": (torque - damping * angle_vel - gravity) / INERTIA}
"""


def compute_pendulum_rates(x, u, length=0.61):
    return x[1], (u - 0.05 * x[1] - 0.15 * 9.81 * length * ca.sin(x[0])) / INERTIA


def create_casadi_function():
    x, u = ca.MX.sym("x", 2), ca.MX.sym("u")
    return ca.Function("f", [x, u], [ca.vertcat(*compute_pendulum_rates(x, u))])


def compute_spring_rates(x, v, force):
    return {"x": v, "v": force - 40 * x - v}


@pytest.fixture
def problem_file(tmp_path):
    (tmp_path / "pendulum_numbers.py").write_text(f"INERTIA = {INERTIA}")
    (tmp_path / "my plant.py").write_text(SOURCE, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "p.toml").write_text(
        f'equations = "my plant.py:pendulum"\nrate_hz = 50\n{UPRIGHT_KEYS}'
    )
    return tmp_path / "p.toml"


def test_every_signature_matches_mujoco_pendulum(problem_file, capsys):
    plants = [
        load_test_plant(None, UPRIGHT_KEYS, equations=equations)
        for equations in (compute_pendulum_rates, create_casadi_function())
    ]
    plants.append(pickle.loads(pickle.dumps(load_plant(load_problem(problem_file)))))
    states, inputs = np.array([[1.0, 5.0], [-3.0, 0.0]]), np.array([[0.3], [-0.4]])
    expected = simulate_period(load_test_plant(EXAMPLES / "pendulum.xml"), states, inputs)
    for plant in plants:
        assert plant.simulator.name.startswith("SciPy")
        assert (plant.layout.joints, plant.layout.inputs) == (("angle",), ("torque",))
        assert simulate_period(plant, states, inputs) == pytest.approx(expected, abs=1e-6)
        assert plant.dynamics.predict(states, inputs) == pytest.approx(expected, abs=1e-4)
    assert not capsys.readouterr().out


def test_scipy_matches_closed_form_and_isolates_runs():
    plant = load_test_plant(None, equations=compute_spring_rates, rate_hz=1)
    expected = expm([[0, 1, 0], [-40, -1, 2], [0, 0, 0]])[:2] @ [1, 2, 3]
    next_states = simulate_period(plant, [[1, 2], [1e11, 0], [1e3, 0]], [[3], [0], [0]], [1, 2])
    assert next_states[0] == pytest.approx(expected, abs=1e-8)
    assert np.isnan(next_states).all(axis=1).tolist() == [False, True, False]
    assert next_states[0] == pytest.approx(
        simulate_period(plant, [[1, 2]], [[3]], [1, 2])[0], abs=1e-14
    )


def test_scipy_integrates_across_dry_friction_and_rejects_excess_stiffness():
    def compute_rates(x, v, force):
        return {"x": v, "v": force - ca.if_else(x > 100, 1e7 * v, 0.01 * ca.sign(v) * (x > 1))}

    plant = load_test_plant(None, equations=compute_rates, rate_hz=1)
    states = [[2, 0.003], [0.6, 1], [200, 1]]
    stopped, slowed, stiff = simulate_period(plant, states, [[0]] * 3, [1, 1])
    assert stopped == pytest.approx([2 + 0.003**2 / 0.02, 0], abs=1e-4)
    assert slowed == pytest.approx([1.6 - 0.01 * 0.6**2 / 2, 1 - 0.01 * 0.6], abs=1e-4)
    assert np.isnan(stiff).all()


def test_equations_are_validated_against_mujoco_model():
    plant = load_test_plant(
        EXAMPLES / "pendulum.xml", UPRIGHT_KEYS, equations=compute_pendulum_rates
    )
    assert plant.simulator.name.startswith("MuJoCo")
    assert plant.mismatch < 1e-6
    with pytest.raises(InputError, match=r"differ from MuJoCo .* in angle_vel"):
        load_test_plant(
            EXAMPLES / "pendulum.xml",
            UPRIGHT_KEYS,
            equations=lambda x, u: compute_pendulum_rates(x, u, 1.0),
        )
    with pytest.raises(InputError, match="model's states and inputs: angle, angle_vel, torque"):
        load_test_plant(EXAMPLES / "pendulum.xml", equations=compute_spring_rates)


@pytest.mark.parametrize(
    ("equations", "keys", "message"),
    [
        (lambda x, u: [x[1], u - math.sin(x[0])], UPRIGHT_KEYS, "casadi.sin"),
        (lambda x, u: [x[1], u if x[0] > 0 else -u], UPRIGHT_KEYS, "casadi.if_else"),
        (lambda x, u: [x[1]], UPRIGHT_KEYS, "1 values for 2 states"),
        (lambda x, u: [x[1], u + 1 / x[1]], UPRIGHT_KEYS, "not finite at the goal"),
        (lambda x, u: [x[1], u - 1e7 * x[1]], UPRIGHT_KEYS, "blows up|too stiff"),
        (lambda x, v, u: [v, u], "", "Return a dict"),
        (compute_pendulum_rates, "", r"List every state under \[states\]"),
        (compute_pendulum_rates, UPRIGHT_KEYS + "rig.spread.mass = 0.1", "act on a MuJoCo model"),
        (compute_spring_rates, "rig.encoders.x = 100", "per turn or per metre"),
        (compute_spring_rates, 'inputs.force.kind = "acceleration"', "Return it unchanged"),
        ("nowhere.py:f", UPRIGHT_KEYS, "There is no .*nowhere.py"),
    ],
)
def test_invalid_equations_error_messages(equations, keys, message):
    with pytest.raises(InputError, match=message):
        load_test_plant(None, keys, equations=equations)


def test_user_code_error_reports_line_number(problem_file):
    with pytest.raises(InputError, match="has no function pendel"):
        check(load_problem(problem_file, [f"equations='{problem_file.parent}/my plant.py:pendel'"]))
    (problem_file.parent / "my plant.py").write_text(SOURCE.replace("9.81", "G"))
    with pytest.raises(InputError, match=r"line 6 of .*my plant.py with NameError: name 'G'"):
        check(problem_file)


def test_unresolved_annotation_is_accepted(problem_file):
    (problem_file.parent / "my plant.py").write_text(SOURCE.replace("(torque,", "(torque: SX,"))
    assert load_plant(load_problem(problem_file)).layout.inputs == ("torque",)


def test_snapshot_preserves_state_order(tmp_path):
    states = {"z": {}, "a": {}}
    plant = load_test_plant(None, equations=compute_pendulum_rates, states=states, inputs={"u": {}})
    keys, files = stored = serialize_problem(plant.problem)
    (tmp_path / "equations.casadi").write_bytes(files["equations.casadi"])
    restored = load_plant(
        parse_problem(json.loads(json.dumps(keys, sort_keys=True)), tmp_path / "p")
    )
    assert restored.layout.states == ("z", "a")
    assert serialize_problem(restored.problem) == stored


def test_python_function_builds_and_report_names_simulator(tmp_path):
    success = {"within_s": 2, "hold_s": 0.2}
    problem = load_test_plant(
        None, equations=compute_spring_rates, rate_hz=10, success=success
    ).problem
    assert build(problem, tmp_path).passed
    assert "SciPy" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert validate_output(tmp_path).verdict.passed
