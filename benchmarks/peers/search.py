"""Search for the best network of each size: select among seeds, prune, fine-tune and quantize."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from benchmarks.peers.integer import QuantizedNetwork, generate_quantizations
from benchmarks.peers.network import Q15_ONE, Network, NetworkShape
from benchmarks.peers.training import TeacherData, Trainer
from mbgen.arrays import Floats
from mbgen.codegen import CompiledController
from mbgen.execution.context import ExecutionContext, create_rng
from mbgen.simulation import draw_scenarios, run_scenarios
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.task import Plant

_MAX_WEIGHT_COUNTS = (8, 12, 18, 24, 32, 40, 48, 64, 90, 130, 250)
_MAX_LOSS_RATIO = 1.3  # relative to the lowest loss
_EQUAL_LOSS_RATIO = 1.004  # a loss within this factor of another counts as equal
_SIGMA_SCALES = (1, 0.3, 0.1)
_VALIDATION_RUN_COUNT = 8000
_WIDE_SEED_COUNT, _NARROW_SEED_COUNT = 12, 36  # a narrow network has more poor local minima
_SELECTION_ROUNDS = ((0.4, 150), (0.16, 500), (0, 500))  # fraction of the seeds kept, tuning steps


@dataclass(frozen=True)
class _Candidate:
    loss: float
    network: Network
    weights: Floats


def create_network(environment: TrainingEnvironment, shape: NetworkShape) -> Network:
    """Return a network of `shape` that has the number formats of `environment.spec`."""
    formats = environment.spec.formats
    limit = float(formats.input_scale[0] * formats.input_limits.max())
    return Network(environment.plant, shape, Q15_ONE * formats.state_scale, limit)


def search_networks(
    environment: TrainingEnvironment, teacher: CompiledController, context: ExecutionContext
) -> list[QuantizedNetwork]:
    """Return the best quantized networks, in order of increasing size.

    They are initialized by imitating `teacher`, and tuned in `environment`.
    """
    plant, rng = environment.plant, environment.rng
    validation_scenarios = environment.draw_mixed_scenarios(_VALIDATION_RUN_COUNT)
    teacher_data, nx = collect_teacher_data(plant, teacher, rng, context), plant.task.nx

    def create_trainer(network: Network) -> Trainer:
        return Trainer(network, teacher_data, environment, validation_scenarios)

    max_narrow_width = nx + 2
    seed_counts = {
        NetworkShape((3 * nx,), products=True): _WIDE_SEED_COUNT,
        NetworkShape((3 * nx, nx + 2)): _WIDE_SEED_COUNT,
        NetworkShape((2 * nx, nx + 2), products=True): _WIDE_SEED_COUNT,
        NetworkShape((2 * nx + 2, 2 * nx, nx + 2)): _WIDE_SEED_COUNT,
        NetworkShape((max_narrow_width,), products=True): _NARROW_SEED_COUNT,
        NetworkShape((max_narrow_width - 1,), products=True): _NARROW_SEED_COUNT,
    }
    candidates: list[_Candidate] = []
    for index, (shape, seed_count) in enumerate(seed_counts.items()):
        context.progress(f"Train {plant.name} networks", index / len(seed_counts))
        trainer = create_trainer(create_network(environment, shape))
        candidates += _train_and_prune(trainer, seed_count)
    return [
        _tune_and_quantize(create_trainer(candidate.network), candidate.weights, rng)
        for candidate in _select_candidates(candidates, max_narrow_width)
    ]


def _select_candidates(candidates: list[_Candidate], max_narrow_width: int) -> list[_Candidate]:
    """Return the best candidate under each weight count, in order of increasing size.

    Networks of one layer are the fastest, so the best of each width up to `max_narrow_width` is
    included even if a smaller one has a lower loss before fine-tuning.
    """
    ranked = sorted(candidates, key=lambda candidate: candidate.loss)
    ranked = [entry for entry in ranked if entry.loss < _MAX_LOSS_RATIO * ranked[0].loss]
    groups = [
        [entry for entry in ranked if entry.network.parameter_count <= max_weight_count]
        for max_weight_count in _MAX_WEIGHT_COUNTS
    ]
    groups += [
        [entry for entry in ranked if entry.network.shape.hidden == (width,)]
        for width in range(1, max_narrow_width + 1)
    ]
    selected = {group[0].network.shape: group[0] for group in groups if group}
    return sorted(selected.values(), key=lambda candidate: candidate.network.parameter_count)


def collect_teacher_data(
    plant: Plant, teacher: CompiledController, rng: np.random.Generator, context: ExecutionContext
) -> TeacherData:
    """Simulate `teacher` on the idealized plant, and return its imitation data.

    The data has the states of the successful runs, with those at the goal subsampled to 5%.
    """
    task, device = plant.task, teacher.host
    results = run_scenarios(
        plant.create_idealized_plant(),
        teacher,
        draw_scenarios(plant, rng, 500),
        context,
        trace_count=500,
    )
    errors = task.compute_state_error(results.states[results.succeeded])
    sample_mask = ~task.is_at_goal(errors) | (rng.random(errors.shape[:2]) < 0.05)

    def compute_inputs(errors: Floats) -> Floats:
        return device.decode(device.control(device.encode(task.goal + errors))[0])[:, 0]

    return TeacherData(compute_inputs, errors[sample_mask])


def _train_and_prune(trainer: Trainer, seed_count: int) -> Iterator[_Candidate]:
    """Train the best of `seed_count` initializations, then yield it after each pruned unit."""
    population = [trainer.imitate_teacher() for _ in range(seed_count)]
    for survivor_fraction, iteration_count in _SELECTION_ROUNDS:
        survivor_count = max(round(survivor_fraction * seed_count), 1)
        population = sorted(population, key=trainer.evaluate_loss)[:survivor_count]
        population = [
            trainer.tune_weights(weights, iteration_count, (0.4, 0.12)) for weights in population
        ]

    weights, min_loss = population[0], np.inf
    while (loss := trainer.evaluate_loss(weights)) < _MAX_LOSS_RATIO * min_loss:
        yield _Candidate(loss, trainer.network, weights)
        if max(trainer.network.shape.hidden) == 1:
            return
        weights = trainer.tune_weights(trainer.prune_unit(weights), 250, (0.3, 0.08))
        min_loss = min(min_loss, loss)


def _tune_and_quantize(
    trainer: Trainer, weights: Floats, rng: np.random.Generator
) -> QuantizedNetwork:
    """Tune and quantize `weights`, retrying with smaller perturbations if the C fails a run.

    Large perturbations can leave the weights with too wide a dynamic range to quantize.
    """
    plant = trainer.network.plant
    scenarios = draw_scenarios(plant, create_rng(0, "network check"), 100)
    for sigma_scale in _SIGMA_SCALES:
        tuned = trainer.tune_weights(weights, 1500, (0.5 * sigma_scale, 0.1 * sigma_scale))
        tuned = trainer.tune_weights(tuned, 1000, (0.15 * sigma_scale, 0.03 * sigma_scale))
        quantized = tune_and_requantize(
            trainer, _select_quantization(trainer, tuned, rng, 8).weights, rng
        )
        if run_scenarios(
            plant, quantized.create_controller(), scenarios, ExecutionContext(1)
        ).succeeded.all():
            break
    return quantized


def tune_and_requantize(
    trainer: Trainer, weights: Floats, rng: np.random.Generator
) -> QuantizedNetwork:
    """Tune the dequantized `weights` and requantize: to 8 bits, or 11 if 8 increase the loss."""
    tuned = trainer.tune_weights(weights, 400, (0.15, 0.04))
    narrow, wide = (_select_quantization(trainer, tuned, rng, bits) for bits in (8, 11))
    narrow_loss, wide_loss = trainer.evaluate_integer_losses([narrow, wide])
    return wide if narrow_loss > _EQUAL_LOSS_RATIO * wide_loss else narrow


def _select_quantization(
    trainer: Trainer, weights: Floats, rng: np.random.Generator, bits: int
) -> QuantizedNetwork:
    quantizations = generate_quantizations(
        trainer.network, weights, trainer.compute_search_basis(weights, ridge=1e-4), rng, bits
    )
    candidates = list(islice(quantizations, 25))
    return candidates[int(trainer.evaluate_integer_losses(candidates).argmin())]
