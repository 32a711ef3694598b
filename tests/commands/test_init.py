"""`mbgen init` and `mbgen check`, on third-party models and on edge cases."""

import json
import math
from importlib.util import find_spec
from pathlib import Path

import pytest
from disk_faults import iterate_disk_failures
from models import SINGLE, URDF, create_link, create_mjcf
from support import run_mbgen

from mbgen import check, load_plant, load_problem
from mbgen.commands.init import init
from mbgen.errors import InputError
from mbgen.resources import EXAMPLES

MODEL_DIRECTORIES = {"dm_control": "suite", "gymnasium": "envs/mujoco/assets"}


def init_and_load_plant(directory, name, text, **options):
    (directory / name).write_text(text, encoding="utf-8")
    init_result = init(directory / name, directory, **options)
    check(init_result.problem_file)
    return load_plant(load_problem(init_result.problem_file)), " ".join(init_result.notes)


@pytest.mark.parametrize(
    ("package", "name", "wrapped_count", "unstable_count"),
    [
        ("dm_control", "pendulum", 1, 1),
        ("dm_control", "cartpole", 1, 1),
        ("dm_control", "acrobot", 2, 2),
        ("dm_control", "point_mass", 0, 0),
        ("dm_control", "reacher", 0, 0),
        ("gymnasium", "inverted_pendulum", 0, 1),
        ("gymnasium", "inverted_double_pendulum", 2, 2),
        ("gymnasium", "reacher", 0, 0),
    ],
)
def test_init_accepts_unmodified_third_party_models(
    tmp_path, package, name, wrapped_count, unstable_count
):
    if not (package_spec := find_spec(package)):
        pytest.skip(f"needs {package}")
    init_result = init(
        Path(package_spec.origin).parent / MODEL_DIRECTORIES[package] / f"{name}.xml", tmp_path
    )
    check_result = check(init_result.problem_file)
    assert check_result.mismatch < 1e-9
    assert len(check_result.unstable_poles) == unstable_count
    assert init_result.notes[0].startswith("The goal is")
    task = load_plant(load_problem(init_result.problem_file)).task
    assert task.wrap.sum() == wrapped_count
    assert not task.is_at_goal(
        task.compute_state_error(task.initial_state_bounds) * task.active_state_mask
    ).any()


@pytest.mark.parametrize("name", ["pendulum", "furuta", "acrobot", "quadrotor"])
def test_inferred_goal_matches_example(tmp_path, name):
    check_result = check(init(EXAMPLES / f"{name}.xml", tmp_path).problem_file)
    assert check_result.goal == pytest.approx(check(EXAMPLES / f"{name}.toml").goal)


def test_urdf_gets_motor_and_drops_joint_limit_at_goal(tmp_path):
    plant, notes = init_and_load_plant(tmp_path, "cart.urdf", URDF)
    assert plant.task.goal == pytest.approx([0, math.pi, 0, 0])
    assert (plant.layout.inputs, plant.problem.overrides.drop_limits) == (("cart",), ("pole",))
    assert "drives cart" in notes
    assert "limits of pole" in notes
    plant, _ = init_and_load_plant(tmp_path, "both.urdf", URDF, drive=["pole", "cart"])
    assert plant.layout.inputs == ("cart", "pole")


def test_notes_report_dropped_contacts_and_missing_limits(tmp_path):
    axle = '<geom name="axle" size="0.05" pos="0 0 -0.5"/>'
    plant, notes = init_and_load_plant(
        tmp_path, "m.xml", create_mjcf(SINGLE + axle, '<motor joint="a"/>')
    )
    assert plant.problem.overrides.drop_contacts
    assert "geom axle (of world) touches geom a" in notes
    assert "no limit" in notes


def test_special_characters_in_names_are_escaped(tmp_path):
    joint = "é */ &quot;#&#10;\\"
    xml = create_mjcf(
        create_link(name=joint), f'<motor name="a.b" joint="{joint}" ctrlrange="-1 1"/>'
    )
    plant, _ = init_and_load_plant(tmp_path, "2-link é.xml", xml)
    assert plant.name == "plant_2_link_e"
    assert (plant.layout.joints, plant.layout.inputs) == (('é */ "#\n\\',), ("a.b",))


def test_equations_goal_is_an_equilibrium(tmp_path):
    (tmp_path / "f.py").write_text("def tank(a, b, u):\n return {'a': b - a + 2, 'b': u}")
    goal = check(init(f"{tmp_path}/f.py:tank", tmp_path).problem_file).goal
    assert goal["a"] - goal["b"] == pytest.approx(2)


def test_existing_files_are_not_overwritten(tmp_path):
    (tmp_path / "pendulum.xml").write_text("mine")
    with pytest.raises(InputError, match=r"pendulum\.xml is already there"):
        init("pendulum", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    with pytest.raises(InputError, match=r"neither a file nor an example.*cartpole"):
        init("pendel", tmp_path)


def test_init_and_check_commands(tmp_path):
    process = run_mbgen("init", "cartpole", "new folder", "--json", cwd=tmp_path)
    path = tmp_path / json.loads(process.stdout)["problem_file"]
    check_result = json.loads(run_mbgen("check", path, "--json").stdout)
    assert check_result["unstable_poles"] == [[pytest.approx(math.sqrt(9.81 * 1.1 / 0.5), 1e-4), 0]]

    path.write_text(path.read_text().replace("pole_vel", "pole_speed"))
    process = run_mbgen("check", path)
    assert (process.returncode, process.stdout) == (2, "")
    assert (
        process.stderr == "Error: states.pole_speed is not in the model. Did you mean pole_vel?\n"
    )


def test_full_disk_leaves_nothing_and_retry_succeeds(tmp_path, monkeypatch):
    directory = tmp_path / "new" / "project"
    for _ in iterate_disk_failures(monkeypatch, lambda: init("pendulum", directory)):
        assert not list(tmp_path.iterdir())
    assert sorted(path.name for path in directory.iterdir()) == ["pendulum.toml", "pendulum.xml"]


def test_changes_replace_guesses_and_keep_comments(tmp_path):
    changes = ["inputs.cart.limit = [-4, 4]", 'rig.delay_ms = "0.01 s"', "states.cart.goal = 1"]
    plant, _ = init_and_load_plant(tmp_path, "cart.urdf", URDF, changes=changes)
    assert (plant.problem.rig.delay_ms, plant.task.goal[0]) == (10, 1)
    assert plant.problem.inputs["cart"].weight == pytest.approx(1 / 4**2, rel=0.01)
    assert "# A higher weight" in (tmp_path / "cart.toml").read_text()

    text = init("pendulum", tmp_path, changes=["rate_hz = 77"]).problem_file.read_text()
    original_lines = (EXAMPLES / "pendulum.toml").read_text().splitlines()
    (changed_line,) = set(text.splitlines()) - set(original_lines)
    assert changed_line.startswith("rate_hz = 77")
    with pytest.raises(InputError, match="cannot --set model"):
        init("pendulum", tmp_path, changes=['model = "other.xml"'])
