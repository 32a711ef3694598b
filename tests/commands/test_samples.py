"""Compatibility with stored outputs. Samples are immutable: each new version adds one."""

import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from support import ROOT
from tiny import replace_in_file, write_tiny_problem

from mbgen import InputError, load_memory, open_output, validate_output
from mbgen.artifacts import manifest
from mbgen.memory import storage

SAMPLES = ROOT / "tests" / "samples"


def test_current_format_versions_have_sample():
    assert (SAMPLES / f"v{max(manifest.MANIFEST_VERSION, storage.VERSION)}").is_dir()


def test_version_1_output_opens_and_passes():
    artifacts = open_output(SAMPLES / "v1")
    assert list(artifacts.manifest.states) == ["x", "x_vel"]
    assert artifacts.manifest.summary.verdict.score.successes == 3000
    assert validate_output(SAMPLES / "v1").passed


def test_version_1_memory_contains_lqr_solution():
    memory, _ = load_memory(SAMPLES / "v1" / "memory.npz")
    jacobians = open_output(SAMPLES / "v1").plant.dynamics.linearize(np.zeros(2), np.zeros(1))
    hessian = solve_discrete_are(*jacobians, np.diag([10, 1]), [[0.1]])
    assert memory.hessians[0] == pytest.approx(hessian, rel=1e-4)


def test_manifest_with_infinite_metric_is_valid_json(tmp_path):
    sample = manifest.read_manifest(SAMPLES / "v1")
    sizes = (replace(sample.summary.sizes[0], failure_rate=math.inf),)
    modified_manifest = sample.model_copy(update={"summary": replace(sample.summary, sizes=sizes)})
    (tmp_path / "manifest.json").write_text(modified_manifest.model_dump_json())
    json.loads(modified_manifest.model_dump_json(), parse_constant=pytest.fail)
    assert manifest.read_manifest(tmp_path) == modified_manifest


def test_changed_defaults_do_not_make_older_output_stale(tmp_path):
    """The sample has the norm tolerance that was the default when it was built."""
    problem_file = write_tiny_problem(tmp_path)
    shutil.copytree(SAMPLES / "v1", tmp_path / "out")
    shutil.copytree(SAMPLES / "v1" / "snapshot", tmp_path, dirs_exist_ok=True)
    keys = json.loads((tmp_path / "out" / "manifest.json").read_text())
    (tmp_path / "out/manifest.json").write_text(json.dumps(keys | {"problem_file": "../tiny.toml"}))
    assert open_output(tmp_path / "out").plant.task.norm_tolerance_mask.all()
    replace_in_file(problem_file, "[success]", "[success]\ntolerance = 0.1")
    with pytest.raises(InputError, match="stale"):
        open_output(tmp_path / "out")
