"""A trained network as integer C: int8 or int16 weights, per-unit scales, 32-bit accumulators."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.peers.compiled import compile_for_host
from benchmarks.peers.control_law import RECORD_COUNT
from benchmarks.peers.network import Q15_ONE, Network
from benchmarks.rendering import render_template
from mbgen.arrays import Floats, Ints
from mbgen.codegen import ControllerSpec
from mbgen.simulation import StateFeedback
from mbgen.synthesis.rollout import BatchRolloutEngine, Population


@dataclass(frozen=True)
class KernelVariant:
    """Code generation options for the network's C. All variants compute the same output."""

    unit_unroll_factor: int
    """Unroll factor of the loop over a layer's units."""
    input_unroll_factor: int
    """Unroll factor of the loop over a unit's inputs."""
    use_register_barrier: bool
    """Whether to force one multiply and one add per weight."""


KERNEL_VARIANTS = [
    KernelVariant(*unroll_factors, barrier)
    for unroll_factors in ((1, 1), (1, 64), (64, 64))
    for barrier in (False, True)
]


@dataclass(frozen=True)
class QuantizedNetwork:
    """A network with integer weights, and the scales and shifts that evaluate it."""

    network: Network
    integer_weights: Ints
    """(parameter_count,) In the order of the network's weights."""
    weight_scales: Floats
    """(parameter_count,) The real value of one LSB of each weight."""
    shifts: list[int]
    """The right shift of each hidden layer's accumulators."""
    output_full_scale: float
    """The output accumulator value that represents an output of 1."""

    @property
    def weights(self) -> Floats:
        """(parameter_count,) The dequantized weights."""
        return np.asarray(self.integer_weights * self.weight_scales)

    @property
    def weight_type(self) -> str:
        """The narrowest of "int8" and "int16" that holds the weights."""
        return "int8" if np.abs(self.integer_weights).max() < 128 else "int16"

    def render_sources(self, kernel: KernelVariant) -> dict[str, str]:
        """Render the C for the variant `kernel`, as a mapping from file name to text."""
        weights, output_bias = self._arrange_weights()
        text = render_template(
            "network.c",
            **_describe_structure(self.network),
            weights=weights,
            weight_type=self.weight_type,
            shifts=self.shifts,
            output_bias=output_bias,
            output_shift=self._output_shift,
            limit=self.limit,
            kernel=kernel,
        )
        return {"network.c": text}

    def pack_table(self) -> Ints:
        """Return the int32 words of `struct network_table` in `network_controller.c.j2`."""
        weights, output_bias = self._arrange_weights()
        words = [output_bias, self._output_shift, self.limit, *self.shifts, *weights]
        return np.array(words, np.int32)

    def _arrange_weights(self) -> tuple[list[int], int]:
        """Return the weights in the kernel's order, and the bias that cancels the goal's output."""
        *hidden_matrices, output_matrix = (
            layer.get_matrix(self.integer_weights) for layer in self.network.layers
        )
        goal_activations = np.zeros(hidden_matrices[0].shape[1] - 1, int)
        for matrix, shift in zip(hidden_matrices, self.shifts, strict=True):
            goal_activations = np.maximum(matrix @ np.r_[goal_activations, Q15_ONE], 0) >> shift

        # The kernel reads a unit's bias, then its weights, and then its weight in the output.
        rows = [np.roll(matrix, 1, axis=1) for matrix in hidden_matrices]
        rows[-1] = np.hstack([rows[-1], output_matrix.T])
        weights = np.concatenate([layer_rows.ravel() for layer_rows in rows])
        return weights.tolist(), -int(output_matrix[0] @ goal_activations)

    def create_controller(self) -> StateFeedback:
        """Compile the C for the host, and wrap it as state feedback in physical units."""
        network = self.network
        control = compile_for_host(
            network.plant, self.render_sources(KERNEL_VARIANTS[0]), "int16_t"
        )

        def compute_inputs(states: Floats) -> Floats:
            x = np.rint(
                network.plant.task.compute_state_error(states) / network.state_ranges * Q15_ONE
            )
            return control(np.clip(x, -Q15_ONE, Q15_ONE - 1)) * (network.limit / self.limit)

        return StateFeedback(compute_inputs)

    def is_bounded(self) -> bool:
        """Whether all accumulators fit 32 bits for any input, with the goal output subtracted."""
        max_activations, (*hidden_layers, output_layer) = np.full(1, Q15_ONE), self.network.layers
        for layer, shift in zip(hidden_layers, self.shifts, strict=True):
            magnitudes = np.abs(layer.get_matrix(self.integer_weights))
            max_sums = (magnitudes[:, :-1] * max_activations).sum(axis=1) + magnitudes[
                :, -1
            ] * Q15_ONE
            if max_sums.max() >= 2**31:
                return False
            max_activations = max_sums >> shift
        return bool(np.abs(output_layer.get_matrix(self.integer_weights)) @ max_activations < 2**30)

    @property
    def _output_shift(self) -> int:
        return max(0, math.ceil(math.log2(self.output_full_scale / (Q15_ONE - 1))))

    @property
    def limit(self) -> int:
        """The maximum magnitude of the integer output u."""
        return int(self.output_full_scale) >> self._output_shift


def compile_population(
    quantizations: Sequence[QuantizedNetwork], spec: ControllerSpec, engine: BatchRolloutEngine
) -> Population:
    """Compile the integer C for `engine`, with one table for each quantization of one network."""
    network = quantizations[0].network
    source = render_template(
        "network_controller.c",
        **_describe_structure(network),
        shifts=[f"table->shifts[{i}]" for i in range(len(network.shape.hidden))],
        command_limit=float(network.limit / spec.formats.input_scale[0]),
        regulation_bounds=network.regulation_bounds.astype(int).tolist(),
        kernel=KERNEL_VARIANTS[-1],
    )
    tables = np.array([quantized.pack_table() for quantized in quantizations])
    return Population(engine.compile_controller({"controller.c": source}), tables, RECORD_COUNT)


def _describe_structure(network: Network) -> dict[str, object]:
    """Return the template variables that do not depend on the weights."""
    return {
        "name": network.plant.name,
        "nx": network.plant.task.nx,
        "angle_index": network.angle_index,
        "velocity_index": network.velocity_index,
        "products": network.shape.products,
        "layers": [
            {"unit_count": unit_count, "input_count": layer.inputs.stop - layer.inputs.start}
            for unit_count, layer in zip(network.shape.hidden, network.layers, strict=False)
        ],
    }


def generate_quantizations(
    network: Network, weights: Floats, basis: Floats, rng: np.random.Generator, bits: int = 8
) -> Iterator[QuantizedNetwork]:
    """Yield an infinite sequence of overflow-free quantizations of `weights`, with random scales.

    `basis` is the upper triangular matrix from `Trainer.compute_search_basis`. `bits` is the signed
    width of a weight.
    """
    max_integer = 2 ** (bits - 1) - 1
    while True:
        shifts = rng.integers(bits - 3, bits + 2, len(network.shape.hidden)).tolist()
        weight_scales = np.empty(network.parameter_count)
        scales = np.full(network.layers[0].inputs.stop, float(Q15_ONE))
        for layer, shift in zip(network.layers, [*shifts, 0], strict=True):
            matrix = layer.get_matrix(weights)
            scales = np.r_[scales, Q15_ONE][: matrix.shape[1]]
            accumulator_scales = (
                max_integer * rng.uniform(0.8, 1, len(matrix)) / np.abs(matrix / scales).max(axis=1)
            )
            layer.get_matrix(weight_scales)[:] = scales / accumulator_scales[:, None]
            scales = accumulator_scales / 2**shift

        # Propagate each weight's rounding error to the weights that are not yet rounded.
        compensated, integer_weights = weights.copy(), np.empty(network.parameter_count, int)
        for i, direction in enumerate(basis):
            integer_weights[i] = np.clip(
                np.rint(compensated[i] / weight_scales[i]), -max_integer, max_integer
            )
            compensated += (
                (integer_weights[i] * weight_scales[i] - compensated[i]) * direction / direction[i]
            )
        quantized = QuantizedNetwork(
            network, integer_weights, weight_scales, shifts, float(scales[0])
        )
        if quantized.is_bounded():
            yield quantized
