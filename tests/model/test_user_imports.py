"""Each load of an equations file imports its own copy of the user's modules."""

import os
import py_compile
import sys
from importlib.util import module_from_spec, spec_from_file_location

import pytest

from mbgen.config import Problem
from mbgen.errors import InputError
from mbgen.model.equations import load_equations

SOURCE = """{statement}

def compute_rates(x, v, force):
    return {{"x": v, "v": params.GAIN * force}}
"""


def write_problem(directory, gain, statement="import params", module_path="params.py"):
    for path, text in (
        (directory / "plant.py", SOURCE.format(statement=statement)),
        (directory / module_path, f"GAIN = {gain}"),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (1e9, 1e9))  # a bytecode cache cannot detect such an edit
    return Problem(equations=f"{directory / 'plant.py'}:compute_rates")


def load_gain(problem):
    return float(load_equations(problem, None)(0, 0, 1)[1])


@pytest.mark.parametrize(
    ("statement", "module_path"),
    [
        ("import params", "params.py"),
        ("import params", "params/__init__.py"),
        ("from constants import params", "constants/params.py"),
        ("import sys; sys.path.append(__file__[:-8] + 'lib'); import params", "lib/params.py"),
    ],
)
def test_problems_do_not_share_modules(tmp_path, monkeypatch, statement, module_path):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    problems = [write_problem(tmp_path / str(n), n, statement, module_path) for n in (2, 3)]
    assert [load_gain(problem) for problem in problems] == [2, 3]
    assert not list(tmp_path.rglob("__pycache__"))


def test_edit_takes_effect_despite_cached_bytecode(tmp_path):
    assert load_gain(write_problem(tmp_path, 2)) == 2
    py_compile.compile(tmp_path / "params.py")
    assert load_gain(write_problem(tmp_path, 3)) == 3


def test_caller_module_is_shadowed_and_restored(tmp_path, monkeypatch):
    module = module_from_spec(spec_from_file_location("params", tmp_path / "other/params.py"))
    module.GAIN = 9
    monkeypatch.setitem(sys.modules, "params", module)
    assert load_gain(write_problem(tmp_path, 2)) == 2
    assert sys.modules["params"] is module


def test_loaded_library_is_not_shadowed(tmp_path):
    (tmp_path / "casadi.py").write_text("raise ImportError")
    assert load_gain(write_problem(tmp_path, 2, "import casadi, params")) == 2


def test_failed_load_restores_the_import_state(tmp_path):
    expected = list(sys.path), list(sys.meta_path)
    with pytest.raises(InputError, match="ZeroDivisionError"):
        load_gain(write_problem(tmp_path, 2, "import params; 1 / 0"))
    assert (sys.path, sys.meta_path) == expected
    assert "params" not in sys.modules
