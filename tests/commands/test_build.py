"""Checkpoint resumption and reuse, and concurrent builds."""

import io
import json
import os
import pickle
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import mujoco
import pytest
from support import run_mbgen
from tiny import read_output_files, replace_in_file, write_tiny_problem

from mbgen import InputError, Problem, build, open_output, validate_output
from mbgen.artifacts.checkpoints import _RestrictedUnpickler

build_module = import_module("mbgen.commands.build")

EQUATIONS = """
def rates(x, u):
    return [x[1], u[0] - 0.1 * x[1]]
"""


class StageInterruptedError(Exception):
    pass


def interrupt_stages(monkeypatch, *names):
    """Patch the stage functions in `names`, and no others, to raise an exception."""
    monkeypatch.undo()
    for name in names:

        def raise_interruption(*_, name=name):
            raise StageInterruptedError(name)

        monkeypatch.setattr(build_module, name, raise_interruption)


def test_interrupted_build_keeps_output_and_resumes_identically(tiny_built, tiny_copy, monkeypatch):
    problem = tiny_copy.parent / "tiny.toml"
    (tiny_copy / "memory.npz").unlink()
    before = read_output_files(tiny_copy)
    for completed_stages, current_stage in (
        ((), "compress_memory"),
        (("collect",), "create_build_result"),
    ):
        interrupt_stages(monkeypatch, *completed_stages, current_stage)
        with pytest.raises(StageInterruptedError, match=current_stage):
            build(problem, tiny_copy)
        assert read_output_files(tiny_copy) == before

    # A corrupt checkpoint is recomputed.
    corrupt_copy = shutil.copytree(tiny_copy, tiny_copy.with_name("spare"))
    (checkpoint_path,) = corrupt_copy.glob(".mbgen/stages/*.tables")
    checkpoint_path.write_bytes(checkpoint_path.read_bytes()[:-9])
    interrupt_stages(monkeypatch, "collect", "compress_memory")
    with pytest.raises(StageInterruptedError, match="compress_memory"):
        build(problem, corrupt_copy)

    build(problem, tiny_copy)
    assert read_output_files(tiny_copy) == read_output_files(tiny_built)
    assert not (tiny_copy / ".mbgen/stages").exists()


@pytest.mark.parametrize(
    ("file", "old", "new", "first_stage"),
    [
        (
            "tiny.toml",
            "[success]",
            "[budget]\nflash_bytes = 400\n[success]",
            "compress_memory",
        ),
        ("tiny.toml", "weight = 10", "weight = 11", "collect"),
        ("mass.xml", 'mass="1"', 'mass="2"', "collect"),
    ],
)
def test_memory_is_reused_only_if_solve_inputs_are_unchanged(
    tiny_copy, monkeypatch, file, old, new, first_stage
):
    replace_in_file(tiny_copy.parent / file, old, new)
    interrupt_stages(monkeypatch, "collect", "compress_memory")
    with pytest.raises(StageInterruptedError, match=first_stage):
        build(tiny_copy.parent / "tiny.toml", tiny_copy)


def test_conflicting_user_file_is_rejected_before_solving(tiny_copy, tmp_path, monkeypatch):
    (tmp_path / "report.html").write_text("mine")
    interrupt_stages(monkeypatch, "collect")
    with pytest.raises(InputError, match=r"report\.html is in the way"):
        build(tiny_copy.parent / "tiny.toml", tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_in_memory_problem_builds_identical_c(tiny_built, tmp_path):
    keys = tomllib.loads((tiny_built.parent / "tiny.toml").read_text())
    model = mujoco.MjModel.from_xml_path(str(tiny_built.parent / "mass.xml"))
    assert build(Problem(**keys | {"model": model}), tmp_path).problem_file is None
    assert open_output(tmp_path).sources == open_output(tiny_built).sources


def test_equations_staleness_is_semantic_and_output_is_standalone(tmp_path):
    problem, equations = write_tiny_problem(tmp_path), tmp_path / "mass.py"
    equations.write_text(EQUATIONS)
    replace_in_file(
        problem, 'model = "mass.xml"', 'model = "mass.xml"\nequations = "mass.py:rates"'
    )
    assert build(problem, tmp_path / "out").passed
    replace_in_file(equations, "def rates", "# a note\ndef rates")
    open_output(tmp_path / "out")
    replace_in_file(equations, "0.1", "0.2")
    with pytest.raises(InputError, match=r"stale: equations"):
        open_output(tmp_path / "out")
    problem.unlink()
    equations.unlink()
    assert validate_output(tmp_path / "out").passed


def test_concurrent_builds_share_output_directory_and_cache(tiny_built, tiny_copy, monkeypatch):
    shutil.rmtree(tiny_copy)
    monkeypatch.setenv("MBGEN_CACHE", str(tiny_copy.with_name("cache")))

    def run_build(jobs):
        arguments = ("build", "tiny.toml", "--out", "out", "--json", "--jobs", jobs)
        return run_mbgen(*arguments, cwd=tiny_copy.parent)

    with ThreadPoolExecutor(2) as pool:
        for process in pool.map(run_build, (1, 3)):
            assert process.returncode == 0, process.stderr
            assert json.loads(process.stdout)["passed"]
    assert read_output_files(tiny_copy) == read_output_files(tiny_built)


def test_checkpoint_unpickler_rejects_callables():
    with pytest.raises(pickle.UnpicklingError):
        _RestrictedUnpickler(io.BytesIO(pickle.dumps(os.getcwd)), None).load()
