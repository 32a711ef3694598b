"""The lookup and energy pumping baselines."""

import json

import numpy as np
import pytest
from support import load_example_plant, load_stored_controller, require_programs

from benchmarks.chips import measure_sampled_footprint
from benchmarks.cores import CORES
from benchmarks.peers.compiled import compile_for_host
from benchmarks.peers.control_law import CompiledControlLaw
from benchmarks.peers.lookup import render_lookup_sources
from benchmarks.peers.pumping import PUMPING_PARAMETERS, EnergyPumpingController, create_pumping_law
from benchmarks.runner import RESULTS_DIRECTORY, draw_benchmark_scenarios
from mbgen.execution.context import ExecutionContext
from mbgen.policy import NearestPartition, Policy
from mbgen.simulation import run_scenarios
from mbgen.synthesis.rollout import BatchRolloutEngine
from mbgen.synthesis.rollout_stages import PackedScenarios


def test_float_lookup_matches_policy():
    plant, records = load_example_plant("pendulum"), load_stored_controller("pendulum").records
    task = plant.task
    policy = Policy(task, records, NearestPartition(np.sqrt(task.state_weights), candidates=2))
    control = compile_for_host(plant, render_lookup_sources(plant, records), "float")
    states = task.goal + np.random.default_rng(0).uniform(-1, 1, (2000, 2)) * [np.pi, 4]
    assert (np.abs(policy(states)) < 0.39).sum() > 20
    np.testing.assert_allclose(control(task.compute_state_error(states)), policy(states), atol=1e-4)


@require_programs("arm-none-eabi-gcc")
def test_m4_instruction_count_uses_fpu():
    plant = load_example_plant("pendulum")
    sources = render_lookup_sources(plant, load_stored_controller("pendulum").records)
    soft_float, hard_float = (
        measure_sampled_footprint(plant, sources, core, np.ones((2, 2))) for core in CORES.values()
    )
    assert 0 < 5 * hard_float[1] < soft_float[1]


def test_stored_pumping_cost_matches_in_mujoco_and_training():
    plant = load_example_plant("qube")
    constants = json.loads((RESULTS_DIRECTORY / "qube-pumping.json").read_text())
    scenarios = draw_benchmark_scenarios(plant, 8)
    mujoco_results = run_scenarios(plant, EnergyPumpingController(plant, constants), scenarios)
    assert mujoco_results.succeeded.all()

    stored = load_stored_controller("qube")
    engine = BatchRolloutEngine(stored.spec, stored.records.hessians[0], ExecutionContext(1))
    rollouts = CompiledControlLaw(create_pumping_law(plant), stored.spec, engine).run(
        np.array([constants[name] for name in PUMPING_PARAMETERS]),
        PackedScenarios.from_scenarios(stored.spec, scenarios, np.full(8, np.inf), np.ones(8)),
    )
    assert np.median(rollouts.costs / mujoco_results.costs) == pytest.approx(1, abs=0.02)
