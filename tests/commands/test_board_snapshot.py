"""A custom board file in the snapshot, the problem hash and the staleness check."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT
from tiny import replace_in_file, write_tiny_problem

from mbgen import InputError, build, load_problem, open_output, validate_output
from mbgen.artifacts.snapshot import Snapshot
from mbgen.boards import load_board

PORT_FILES = ("boards/uart.c", "boards/chip/pins.h", "common/timer.c", "common/absolute.c")


def write_project(directory):
    """Write a problem whose board names a bundled port file and each of `PORT_FILES`."""
    problem_file = write_tiny_problem(directory)
    replace_in_file(problem_file, "[success]", '[budget]\nboard = "boards/my.toml"\n[success]')
    for name in PORT_FILES:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"/* {name} */\n")
    absolute_path = (directory / "common/absolute.c").as_posix()
    (directory / "boards/my.toml").write_text(
        'like = "microbit"\ncore = "Custom M0"\n'
        f'port = ["start.c", "uart.c", "../common/timer.c", "{absolute_path}"]\n'
        'standalone = { port = ["chip/pins.h"], pins = [1], pwm_pins = [1] }\n'
    )
    return problem_file


def test_board_files_affect_staleness_and_move_with_output(tmp_path):
    project = tmp_path / "project"
    assert build(write_project(project), project / "out").passed
    for name in ("boards/my.toml", *PORT_FILES):
        open_output(project / "out")
        original = (project / name).read_text()
        (project / name).write_text(original + "\n")
        with pytest.raises(InputError, match=f"stale: .*{Path(name).name} changed"):
            open_output(project / "out")
        (project / name).write_text(original)

    moved_directory = (project / "out").rename(tmp_path / "moved")
    shutil.rmtree(project)
    validation = validate_output(moved_directory, runs=20, changes=["rig.delay_ms=0"])
    assert validation.footprint.core == "Custom M0"
    board = load_board(open_output(moved_directory).plant.problem.budget.board)
    copies = [*board.port[1:], *board.standalone.port]
    assert {path.read_text() for path in copies} == {f"/* {name} */\n" for name in PORT_FILES}
    assert not list(moved_directory.rglob("start.c"))


def test_port_file_changes_problem_hash_but_not_solve_hash(tmp_path):
    problem = load_problem(write_project(tmp_path))
    before = Snapshot.of(problem)
    (tmp_path / "boards/uart.c").write_text("/* edited */")
    after = Snapshot.of(problem)
    assert before.hash() != after.hash()
    assert before.hash(excluded_keys=["budget"]) == after.hash(excluded_keys=["budget"])


@pytest.mark.parametrize("board_directory", ["working", "project", None])
def test_version_1_output_without_board_copy_opens(tmp_path, monkeypatch, board_directory):
    problem_file = write_tiny_problem(tmp_path / "project")
    replace_in_file(problem_file, "[success]", '[budget]\nboard = "my.toml"\n[success]')
    out = shutil.copytree(ROOT / "tests/samples/v1", tmp_path / "project/out")
    manifest = json.loads((out / "manifest.json").read_text())
    snapshot = Snapshot.of(load_problem(problem_file), include_board_files=False)
    snapshot.keys["budget"]["board"] = "my.toml"
    manifest |= {"problem": snapshot.keys, "problem_hash": snapshot.hash()}
    (out / "manifest.json").write_text(json.dumps(manifest | {"problem_file": "../tiny.toml"}))
    (tmp_path / "working").mkdir()
    monkeypatch.chdir(tmp_path / "working")

    assert open_output(out).manifest.name == "tiny"
    if board_directory:
        (tmp_path / board_directory / "my.toml").write_text('like = "microbit"\ncore = "Custom"')
        assert validate_output(out, runs=20).footprint.core == "Custom"
    replace_in_file(problem_file, "my.toml", "other.toml")
    with pytest.raises(InputError, match=r"stale: budget\.board"):
        open_output(out)
