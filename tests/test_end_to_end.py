"""End-to-end CLI tests: a valid controller passes validation, and a defective one fails."""

import json
import re

import pytest
from support import run_mbgen
from tiny import replace_in_file, write_tiny_problem

from mbgen import CompiledController, SilDevice, judge, open_output
from mbgen.resources import EXAMPLES


def test_pendulum_build_passes(pendulum_build):
    manifest = json.loads((pendulum_build / "manifest.json").read_text())
    summary = manifest["summary"]
    score = summary["verdict"]["score"]
    assert manifest["passed"]
    assert score["runs"] == 3000
    assert score["successes"] >= 2997
    assert score["mean_cost"] < 95
    assert summary["footprint"]["flash_bytes"] <= 512
    bound = f"{summary['footprint']['instructions']} instructions"
    assert bound in (pendulum_build / "c" / "pendulum.h").read_text()


def test_validate_passes_with_different_seed(pendulum_build):
    result = run_mbgen("validate", pendulum_build, "--seed", 7)
    assert result.returncode == 0, result.stderr
    assert "100% of 3,000 runs" in result.stdout


def test_single_run_is_insufficient_to_pass(pendulum_build):
    result = run_mbgen("validate", pendulum_build, "--runs", 1)
    assert result.returncode == 1
    assert "too few runs" in result.stdout and "passed" not in result.stdout


def test_excessive_run_count_is_rejected(pendulum_build):
    result = run_mbgen("validate", pendulum_build, "--runs", 10**9)
    assert result.returncode == 2 and "Ask for 1 to" in result.stderr


def test_corrupted_table_fails_validation(pendulum_build):
    output = open_output(pendulum_build)
    corrupted = re.sub(
        r"MBGEN_FLASH = .*?};",
        lambda table: re.sub(r"(?<=[{ ])-?\d\w*(?=[,}])", "12345", table[0]),
        output.sources["pendulum.c"],
        flags=re.DOTALL,
    )
    device = SilDevice(output.plant, output.sources | {"pendulum.c": corrupted})
    assert (
        "missed goal" in judge(output.plant, CompiledController(device, device), 100)[0].faults[0]
    )


@pytest.mark.parametrize(("text", "reason"), [("", "empty"), ("int unrelated;", "edited")])
def test_empty_or_edited_c_file_is_rejected(pendulum_copy, text, reason):
    (pendulum_copy / "c" / "pendulum.c").write_text(text)
    result = run_mbgen("validate", pendulum_copy)
    assert result.returncode == 2
    assert f"pendulum.c is {reason}" in result.stderr


def test_insufficient_torque_fails_with_report(tmp_path):
    for name in ("pendulum.toml", "pendulum.xml"):
        (tmp_path / name).write_text((EXAMPLES / name).read_text())
    replace_in_file(tmp_path / "pendulum.xml", "-0.4 0.4", "-0.001 0.001")
    replace_in_file(tmp_path / "pendulum.xml", 'timestep="0.01"', 'timestep="0.04"')
    replace_in_file(tmp_path / "pendulum.toml", "within_s = 8.0", "within_s = 3.0")
    result = run_mbgen("build", "pendulum.toml", cwd=tmp_path)
    assert result.returncode == 1, result.stderr
    output_directory = tmp_path / "build" / "pendulum"
    assert not json.loads((output_directory / "manifest.json").read_text())["passed"]
    assert "missed goal" in (output_directory / "report.html").read_text()
    assert "No solve reached the goal" in result.stdout


def test_divergence_fails_when_reset_state_is_goal(tmp_path):
    problem = write_tiny_problem(tmp_path)
    assert run_mbgen("build", problem, "--out", tmp_path / "out").returncode == 0
    change = "states.x_vel.start=[1e11, 1e12]"  # exceeds MuJoCo's maximum velocity
    result = run_mbgen(
        "validate", "out", "--runs", 20, "--set", "rig.spread.gain=0", "--set", change, cwd=tmp_path
    )
    assert result.returncode == 1, result.stderr
    assert "simulation broke" in result.stdout


@pytest.mark.parametrize("arguments", [("build", "missing.toml"), ("validate", "."), ("build",)])
def test_invalid_input_exits_2_without_traceback(tmp_path, arguments):
    result = run_mbgen(*arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())
