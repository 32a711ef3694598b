"""A real Dask scheduler and two workers on loopback, each with its own compile cache."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import replace

import distributed
import numpy as np
import pytest
from support import ROOT, load_stored_controller, run_mbgen
from tiny import read_output_files, write_tiny_problem

from mbgen import (
    CompiledController,
    ExecutionContext,
    SilDevice,
    ToolError,
    build,
    judge,
    load_plant,
    load_problem,
)
from mbgen.cluster import connect
from mbgen.simulation import StateFeedback


@pytest.fixture(scope="module")
def scheduler():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def workers(scheduler, tmp_path_factory):
    """The worker processes, keyed by cache directory."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
    command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
    processes = {}
    try:
        for cache_directory in map(tmp_path_factory.mktemp, ("first", "second")):
            env = os.environ | {"PYTHONPATH": str(ROOT), "MBGEN_CACHE": str(cache_directory)}
            processes[cache_directory] = subprocess.Popen(command, cwd=cache_directory, env=env)
        scheduler.wait_for_workers(2, timeout=120)
        yield processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


@pytest.fixture
def context(scheduler, workers):
    with connect(scheduler.scheduler_address) as context:
        yield context


def test_cluster_validation_matches_local(context):
    stored = load_stored_controller("qube", "success.within_s=1", "success.hold_s=0.1")
    device = SilDevice(stored.spec.plant, stored.sources)
    cluster_runs, local_runs = (
        judge(stored.spec.plant, CompiledController(device, device), 7, run_context)[1].runs
        for run_context in (context, ExecutionContext(1))
    )
    assert np.array_equal(cluster_runs.states, local_runs.states, equal_nan=True)


def test_worker_detects_simulation_divergence(context, tmp_path):
    plant = load_plant(load_problem(write_tiny_problem(tmp_path)))
    verdict, _ = judge(plant, StateFeedback(lambda states: np.nan * states[:, :1]), 4, context)
    assert verdict.score.failures == {"simulation broke": 4}
    assert not list(tmp_path.parent.rglob("MUJOCO_LOG.TXT"))


def test_worker_version_mismatch_is_rejected(context, monkeypatch):
    monkeypatch.setattr("mbgen.cluster.compute_fingerprint", lambda: "another release")
    with pytest.raises(ToolError, match="different version"):
        list(context.map(abs, [1]))


def test_build_is_reproducible_after_worker_failure(
    scheduler, context, workers, tmp_path, monkeypatch
):
    # Every stage runs, but tuning is limited to a few iterations instead of hundreds.
    monkeypatch.setattr("mbgen.synthesis.tune._STEP_FACTOR_RANGE", (0.02, 0.02))
    killed_worker = next(iter(workers.values()))

    def kill_during_compression(stage, fraction):
        if stage == "Compress" and fraction > 0:
            killed_worker.kill()

    problem = write_tiny_problem(tmp_path, saturating=True)
    manifest = build(
        problem, tmp_path / "cluster", replace(context, progress=kill_during_compression)
    )
    build(problem, tmp_path / "local", ExecutionContext(3))
    assert killed_worker.poll() is not None and manifest.summary.solved_records > 100
    assert all(any(cache_directory.glob("*.so")) for cache_directory in workers)
    assert read_output_files(tmp_path / "cluster") == read_output_files(tmp_path / "local")

    result = run_mbgen(
        "validate", tmp_path / "local", "--json", "--cluster", scheduler.scheduler_address
    )
    assert json.loads(result.stdout)["verdict"]["score"] == vars(manifest.summary.verdict.score)


def test_unreachable_scheduler_raises_tool_error(monkeypatch):
    monkeypatch.setattr("mbgen.cluster._CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        with (
            pytest.raises(ToolError, match="Cannot connect to a Dask scheduler"),
            connect(f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"),
        ):
            pass
