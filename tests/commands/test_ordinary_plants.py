"""End-to-end builds of plants that an LQR can control."""

import json
import re
import subprocess
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm, solve_discrete_are
from slides import create_slide_problem
from support import require_programs, run_mbgen
from tiny import replace_in_file, write_tiny_problem

from mbgen import (
    CompiledController,
    InputError,
    SilDevice,
    build,
    load_plant,
    load_problem,
    open_output,
    validate_output,
)
from mbgen.simulation import draw_scenarios, run_scenarios

FRICTION_RIG = {
    "delay_ms": 20,
    "encoders": {"x": {"counts": 20000, "sign": -1}},
    "deadband": {"force": 0.5},
    "friction": {"x": 0.4},
    "spread": {"mass": 0.1},
}


def does_saturated_lqr_pass(plant, mass, damping, stiffness):
    """Simulate the saturated LQR of a slide from the ends of its start range, without mbgen."""
    task = plant.task
    continuous_matrix = np.array([[0, 1, 0], [-stiffness, -damping, 1], [0, 0, 0]]) / [
        [1],
        [mass],
        [1],
    ]
    a, b = np.hsplit(expm(task.period * continuous_matrix)[:2], [2])
    r = np.diag(task.input_weights)
    hessian = solve_discrete_are(a, b, np.diag(task.state_weights), r)
    gain = -np.linalg.solve(r + b.T @ hessian @ b, b.T @ hessian @ a)
    states = task.initial_state_bounds.copy()
    for step in range(1, task.steps + 1):
        states = states @ a.T + np.clip(states @ gain.T, *task.input_limits) @ b.T
        if step >= task.deadline and (np.abs(states) > task.tolerances).any():
            return False
    return True


@settings(max_examples=5)
@given(st.integers(0, 2**32))
def test_build_passes_whenever_saturated_lqr_does(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    mass, distance, frequency = 10 ** rng.uniform([-2, -3, -1], [2, 1, 1.5])
    damping, stiffness = mass * rng.uniform([0, -1], [2, 1]) * [frequency, frequency**2]
    force = mass * distance * frequency**2 * rng.uniform(2, 10)
    parameters = {"mass": mass, "damping": damping, "stiffness": stiffness}
    keys = {"force": force, "distance": distance, "rate_hz": 5 * frequency}
    problem = create_slide_problem(**parameters, **keys, success={"hold_s": 2 / frequency})
    assert does_saturated_lqr_pass(load_plant(problem), **parameters)
    manifest = build(problem, tmp_path_factory.mktemp("out"))
    assert manifest.passed, manifest.summary.verdict.faults

    with pytest.raises(InputError, match="No input"):
        build(load_problem(problem, ["overrides.gain.force=0"]), tmp_path_factory.mktemp("out"))


@pytest.fixture(scope="module")
def rig_directory(tmp_path_factory):
    """An encoder rig whose friction holds its own LQR far outside the tolerance."""
    directory = tmp_path_factory.mktemp("rig")
    assert build(create_slide_problem(rig=FRICTION_RIG, rate_hz=50), directory).passed
    return directory


def test_encoder_rig_with_friction_builds_from_scratch(rig_directory):
    artifacts = open_output(rig_directory)
    summary = artifacts.manifest.summary
    assert summary.footprint.function == "step"
    assert max(size.failure_rate for size in summary.sizes) > 0.5  # the LQR candidate's
    assert summary.verdict.extended_runs.states["x"].steady_error < 0.025
    assert summary.verdict.stability.phase_margin_deg > 25
    rows = dict(summary.format_rows())
    assert re.fullmatch(r"steady error \S+ m, ripple \S+ m peak to peak", rows["x at rest"])
    assert "dB" in rows["Gain margin"] and "x 0.025 m" in rows["Tolerances"]

    # No margin is below the level that the problem declares.
    assert summary.margins.delay_ms.most >= 20 and summary.margins.mass_error.most >= 0.1

    header = artifacts.sources["slide.h"]
    assert "Verdict: passed" in header and f"Hash: {artifacts.manifest.table_hash}" in header
    for assumption in ("20000 counts per metre, sign -1", "20 ms", "deadband 0.5 N", "m/s"):
        assert assumption in header

    # With no friction and less deadband than declared, the command must not jump by the deadband.
    for deadband in (0, 0.25):
        changes = [f"rig.deadband.force={deadband}", "rig.friction.x=0"]
        plant = open_output(rig_directory, changes).plant
        sil_device = SilDevice(plant, artifacts.sources)
        scenarios = draw_scenarios(plant, np.random.default_rng(0), 20)
        runs = run_scenarios(
            plant, CompiledController(sil_device, sil_device), scenarios, trace_count=20
        )
        assert runs.succeeded.all()
        assert np.diff(runs.inputs[:, plant.task.deadline :], axis=1).std() < 0.5 / 4

    with pytest.raises(InputError, match=r"cannot change states\.x\.limit"):
        open_output(rig_directory, ["states.x.limit=[-1, 1]"])


@require_programs("gcc")
def test_over_budget_build_fails_everywhere(tmp_path):
    problem = write_tiny_problem(tmp_path)
    replace_in_file(problem, "[success]", "[budget]\nflash_bytes = 10\n[success]")
    result = run_mbgen("build", problem, "--out", "out", "--json", cwd=tmp_path)
    summary = json.loads(result.stdout)["summary"]
    assert result.returncode == 1
    assert summary["verdict"]["score"]["successes"] == 3000
    (failure_reason,) = summary["verdict"]["faults"]
    assert f"flash_bytes = {summary['footprint']['flash_bytes']}" in failure_reason
    assert validate_output(tmp_path / "out").verdict.faults == (failure_reason,)

    command = ["gcc", "-fsyntax-only", tmp_path / "out/c/tiny.c"]
    assert "failed validation" in subprocess.run(command, capture_output=True, text=True).stderr
    subprocess.run([*command, "-DMBGEN_ALLOW_FAILED"], check=True)


def test_plot_error_preserves_validated_c(tiny_built, tmp_path, monkeypatch):
    def raise_plot_error(*_):
        raise ValueError("<no axes>")

    monkeypatch.setattr(
        import_module("mbgen.report.run_plots"), "plot_time_series", raise_plot_error
    )
    assert build(write_tiny_problem(tmp_path), tmp_path / "out").passed
    assert open_output(tmp_path / "out").sources == open_output(tiny_built).sources
    assert "ValueError: &lt;no axes&gt;" in (tmp_path / "out/report.html").read_text()
