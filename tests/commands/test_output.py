"""`open_output` on stale, moved and corrupt builds, and with overrides."""

import json
import shutil

import numpy as np
import pytest
from support import run_mbgen
from tiny import replace_in_file

from mbgen import InputError, load_controller, open_output, validate_output


@pytest.mark.parametrize(
    ("file", "old", "new", "expected_text"),
    [
        ("tiny.toml", "weight = 10", "weight = 11", "states.x.weight"),
        ("tiny.toml", "[success]", "[rig]\ndelay_ms = 1\n[success]", "rig.delay_ms"),
        ("tiny.toml", "[success]", "[success", "not valid TOML"),
        ("mass.xml", 'mass="1"', 'mass="2"', "mass.xml"),
        ("parts/motor.xml", "-2 2", "-3 3", "parts/motor.xml"),
    ],
)
def test_input_change_makes_output_stale(tiny_built, tiny_copy, file, old, new, expected_text):
    replace_in_file(tiny_copy.parent / file, old, new)
    with pytest.raises(InputError, match=f"stale.*{expected_text}"):
        open_output(tiny_copy)
    assert open_output(tiny_copy, stale_ok=True).sources == open_output(tiny_built).sources


@pytest.mark.parametrize("command", [("validate",), ("flash", "--board", "microbit", "--dry-run")])
def test_command_reports_stale_output(tiny_copy, command):
    replace_in_file(tiny_copy.parent / "mass.xml", 'mass="1"', 'mass="2"')
    process = run_mbgen(*command, tiny_copy)
    assert process.returncode == 2
    assert "stale" in process.stderr and "Traceback" not in process.stderr


def test_comments_line_endings_and_explicit_defaults_are_not_stale(tiny_built, tiny_copy):
    replace_in_file(
        tiny_copy.parent / "tiny.toml", "[success]", "# a note\n[success]\nrate = 0.999"
    )
    for path in tiny_copy.parent.rglob("*.*"):
        if path.suffix in (".toml", ".xml", ".json", ".c", ".h"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert open_output(tiny_copy).sources == open_output(tiny_built).sources


def test_wiring_is_read_from_current_problem_file(tiny_copy):
    assert open_output(tiny_copy).plant.problem.wiring is None
    replace_in_file(
        tiny_copy.parent / "tiny.toml", "[success]", "[wiring]\nsupply_volts = 9\n[success]"
    )
    assert open_output(tiny_copy).plant.problem.wiring.supply_volts == 9


def test_moved_output_directory_is_self_contained(tiny_copy, tmp_path):
    moved_directory = shutil.move(tiny_copy, tmp_path / "far away")
    shutil.rmtree(tiny_copy.parent)
    (moved_directory / "c" / "main.c").write_text("a user's file, which is not compiled")
    assert validate_output(moved_directory).passed


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("manifest.json", '"version": 1', '"version": 2', "version 2, from a newer mbgen"),
        ("manifest.json", '"passed"', '"past"', "damaged .passed"),
        ("manifest.json", "}\n}\n", "", "damaged"),
        ("manifest.json", '"weight": 10.0', '"weight": 11.0', "damaged"),
        ("snapshot/mass.xml", 'mass="1"', 'mass="2"', "mass.xml is missing or edited"),
    ],
)
def test_corrupt_or_newer_output_is_rejected(tiny_copy, file, old, new, message):
    replace_in_file(tiny_copy / file, old, new)
    with pytest.raises(InputError, match=message):
        open_output(tiny_copy)


@pytest.mark.parametrize("file", ["manifest.json", "c/tiny.c", "snapshot/mass.xml"])
def test_incomplete_output_is_rejected(tiny_copy, file):
    (tiny_copy / file).unlink()
    with pytest.raises(InputError, match=r"no build|Copy the whole directory"):
        open_output(tiny_copy)


def test_unknown_manifest_keys_are_ignored(tiny_built, tiny_copy):
    keys = json.loads((tiny_copy / "manifest.json").read_text())
    keys["later"] = keys["summary"]["later"] = 1
    (tiny_copy / "manifest.json").write_text(json.dumps(keys))
    assert open_output(tiny_copy).manifest == open_output(tiny_built).manifest


def test_overrides_may_change_rig_and_initial_states(tiny_built):
    plant = open_output(tiny_built, ["rig.delay_ms=50", "states.x.start=[-2, 2]"]).plant
    assert plant.actuation.delay == 0.5
    assert plant.task.initial_state_bounds[:, 0].tolist() == [-2, 2]


@pytest.mark.parametrize(
    "change",
    [
        "rate_hz=5",
        'name="other"',
        "states.x.goal=0.5",
        "states.x.ignore=true",
        "inputs.force.limit=[-1, 1]",
        "rig.encoders.x=1000",
        'method.lookup="lc"',
    ],
)
def test_overrides_may_not_change_build_time_keys(tiny_built, change):
    with pytest.raises(InputError, match=f"cannot change {change.partition('=')[0]}"):
        open_output(tiny_built, [change])


def test_overrides_may_not_change_model_states(tiny_copy):
    model = tiny_copy.parent / "longer.xml"
    shutil.copy(tiny_copy.parent / "mass.xml", model)
    assert open_output(tiny_copy, [f"model='{model}'"]).plant.problem.model == model
    replace_in_file(
        model, "<geom", '<joint name="y" type="slide" axis="0 1 0" stiffness="1" damping="1"/><geom'
    )
    with pytest.raises(InputError, match="The C needs the states x, x_vel"):
        open_output(tiny_copy, [f"model='{model}'"])


def test_set_success_tolerance_replaces_default_tolerances(tiny_built):
    assert not open_output(tiny_built).plant.task.norm_tolerance_mask.any()
    task = open_output(tiny_built, ["success.tolerance=0.2", "states.x.tolerance=0.01"]).plant.task
    assert task.tolerances.tolist() == [0.01, 0.2]


def test_explicit_success_tolerance_makes_output_stale(tiny_copy):
    replace_in_file(tiny_copy.parent / "tiny.toml", "[success]", "[success]\ntolerance = 0.2")
    with pytest.raises(InputError, match=r"stale.*tolerance"):
        open_output(tiny_copy)


def test_stored_policy_matches_the_c(pendulum_build):
    output = open_output(pendulum_build)
    states = output.plant.task.draw_initial_states(np.random.default_rng(0), 2000)
    differences = np.abs(output.policy(states) - load_controller(output).step(states))
    assert len(output.policy) == output.manifest.summary.records
    assert np.mean(differences > 0.01) < 0.02


@pytest.mark.parametrize("content", [b"", b"PK damaged"])
def test_damaged_policy_affects_only_its_reader(tiny_copy, content):
    (tiny_copy / "policy.npz").write_bytes(content)
    output = open_output(tiny_copy)
    with pytest.raises(InputError, match="missing or damaged"):
        _ = output.policy
