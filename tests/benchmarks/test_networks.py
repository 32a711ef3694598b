"""The network baseline: equivalence of its float, SIMD and integer forms, and its training."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load_example_plant, load_stored_controller, require_programs

from benchmarks.cores import CORES
from benchmarks.peers.control_law import CompiledControlLaw
from benchmarks.peers.integer import KERNEL_VARIANTS, compile_population, generate_quantizations
from benchmarks.peers.network import Network, NetworkShape
from benchmarks.peers.search import collect_teacher_data, create_network
from benchmarks.peers.training import Trainer
from benchmarks.runner import draw_benchmark_scenarios
from mbgen.boards import UnicornCore, link_elf
from mbgen.codegen import CompiledController, SilDevice
from mbgen.execution.context import ExecutionContext
from mbgen.simulation import run_scenarios
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.rollout_stages import PackedScenarios

SHAPES = st.builds(
    NetworkShape, st.lists(st.integers(2, 5), min_size=1, max_size=3).map(tuple), st.booleans()
)
SEEDS = st.integers(0, 2**32)


def draw_network(shape, seed):
    rng = np.random.default_rng(seed)
    network = Network(load_example_plant("cartpole"), shape, np.array([4, np.pi, 8, 25]), 10.0)
    errors = rng.uniform(-1, 1, (50, 4)) * network.state_ranges
    return network, rng.normal(0.2, 0.5, network.parameter_count), errors, rng


@cache
def create_environment():
    stored = load_stored_controller("pendulum")
    return TrainingEnvironment(stored.spec, stored.records, ExecutionContext(1))


@cache
def train_network():
    environment = create_environment()
    device = SilDevice(environment.plant, load_stored_controller("pendulum").sources)
    teacher = CompiledController(device, device)
    trainer = Trainer(
        create_network(environment, NetworkShape((4,), products=True)),
        collect_teacher_data(environment.plant, teacher, environment.rng, ExecutionContext(1)),
        environment,
        environment.draw_mixed_scenarios(2000),
    )
    imitated = trainer.imitate_teacher()
    return trainer, imitated, trainer.tune_weights(imitated, 150, (0.4, 0.1)), teacher


@given(SHAPES, SEEDS)
def test_jacobian_matches_finite_differences(shape, seed):
    network, weights, errors, rng = draw_network(shape, seed)
    features = network.compute_features(errors)[0]
    perturbation = 1e-8 * rng.standard_normal(network.parameter_count)
    difference = network.compute_output(weights + perturbation, features) - network.compute_output(
        weights, features
    )
    np.testing.assert_allclose(
        network.compute_jacobian(weights, features) @ perturbation, difference, atol=1e-12
    )


@given(SHAPES, SEEDS)
def test_removing_redundant_unit_preserves_output(shape, seed):
    network, weights, errors, _ = draw_network(shape, seed)
    first_layer, features = network.layers[0], network.compute_features(errors)[0]
    first_layer.get_matrix(weights)[1] = 3 * first_layer.get_matrix(weights)[0]
    unit = first_layer.outputs.start + 1
    disconnected = network.disconnect_unit(weights, unit, features, np.ones(len(features)))
    pruned, pruned_weights = network.remove_unit(disconnected, unit)
    assert pruned.shape.hidden[0] == shape.hidden[0] - 1
    expected = network.compute_output(weights, features)
    np.testing.assert_allclose(pruned.compute_output(pruned_weights, features), expected, atol=1e-2)


@require_programs("arm-none-eabi-gcc")
@pytest.mark.parametrize(
    ("shape", "bits"), [(NetworkShape((4,), True), 8), (NetworkShape((4, 3, 3)), 11)]
)
def test_kernel_variants_match_float_output_on_target(shape, bits):
    network, weights, errors, rng = draw_network(shape, 3)
    features, signs = network.compute_features(errors)
    weights[network.layers[-1].weights] *= (
        1.2 / np.abs(network.compute_output(weights, features)).max()
    )
    quantized = next(
        generate_quantizations(network, weights, np.eye(network.parameter_count), rng, bits)
    )
    expected = signs * np.clip(network.compute_output(quantized.weights, features), -1, 1)
    host_outputs = (
        quantized.create_controller().law(network.plant.task.goal + errors)[:, 0] / network.limit
    )
    np.testing.assert_allclose(host_outputs, expected, atol=0.005)

    for kernel in KERNEL_VARIANTS:
        machine = UnicornCore(
            link_elf(quantized.render_sources(kernel), "cartpole_control", CORES["M0"])
        )
        outputs = []
        for x in np.rint(errors / network.state_ranges * 32768).astype("<i2"):
            machine.call(x)
            outputs.append(np.frombuffer(machine.read_output(2), "<i2")[0])
        assert outputs == np.rint(host_outputs * quantized.limit).tolist()


def test_is_bounded_detects_overflow():
    network, weights, _, rng = draw_network(NetworkShape((5, 5)), 0)
    quantized = next(generate_quantizations(network, weights, np.eye(network.parameter_count), rng))
    assert not replace(quantized, shifts=[0, 0]).is_bounded()


def test_tuned_integer_network_approaches_teacher_cost():
    trainer, imitated, tuned, teacher = train_network()
    assert trainer.evaluate_loss(tuned) < trainer.evaluate_loss(imitated)

    network, rng = trainer.network, np.random.default_rng(0)
    quantized = next(
        generate_quantizations(network, tuned, trainer.compute_search_basis(tuned), rng)
    )
    scenarios = draw_benchmark_scenarios(network.plant, 60)
    student_score, teacher_score = (
        run_scenarios(network.plant, controller, scenarios).compute_success_statistics()
        for controller in (quantized.create_controller(), teacher)
    )
    assert student_score.rate == 1
    assert student_score.mean_cost < 1.05 * teacher_score.mean_cost

    # Both forms have the same cost in the batch rollout as the integer C has in MuJoCo.
    spec, engine = create_environment().spec, create_environment().rollout_engine
    law = CompiledControlLaw(network.create_control_law(), spec, engine)
    population = compile_population([quantized], spec, engine)
    for settling_steps in (np.inf, 4):
        packed = PackedScenarios.from_scenarios(
            spec, scenarios, np.full(60, settling_steps), np.ones(60)
        )
        for rollouts in (law.run(quantized.weights, packed), engine.run(population, packed)):
            assert rollouts.costs.mean() == pytest.approx(student_score.mean_cost, rel=0.01)
            assert not rollouts.failed.any()
            assert (rollouts.steps < network.plant.task.steps).all() == (settling_steps == 4)
            assert (rollouts.steps > 4).all()
    assert law.run(0 * tuned, packed).failed.all()


def test_search_basis_is_finite_without_active_units():
    trainer, _, tuned, _ = train_network()
    assert np.isfinite(trainer.compute_search_basis(0 * tuned)).all()


def test_integer_loss_includes_activation_rounding():
    trainer, _, tuned, _ = train_network()
    basis, rng = trainer.compute_search_basis(tuned), np.random.default_rng(0)
    precise = next(generate_quantizations(trainer.network, tuned, basis, rng, 11))

    # The dequantized weights are the same, but the hidden units keep only a few bits.
    coarse = replace(
        precise,
        shifts=[precise.shifts[0] + 14],
        output_full_scale=precise.output_full_scale / 2**14,
    )
    precise_loss, coarse_loss = trainer.evaluate_integer_losses([precise, coarse])
    assert precise_loss == pytest.approx(trainer.evaluate_loss(coarse.weights), rel=0.01)
    assert coarse_loss > 1.2 * precise_loss
