"""A small floating-point ReLU network for a plant with one input and one wrapped angle.

It takes the same int16 state as mbgen's C, and uses the same mirror symmetry. Its output at the
goal is subtracted, so that the goal is an equilibrium for any weights.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import casadi as ca
import numpy as np

from benchmarks.peers.control_law import ControlLaw
from mbgen.arrays import Floats
from mbgen.task import Plant

Q15_ONE = 32768
_REGULATION_FRACTION = 0.5  # of the tolerances


@dataclass(frozen=True)
class NetworkShape:
    """The network architecture: the width of each hidden layer, and the feature set."""

    hidden: tuple[int, ...]
    products: bool = False
    """Whether to add two features that approximate sin(angle) and cos(angle) * velocity."""

    def __str__(self) -> str:
        return "-".join(map(str, self.hidden)) + ", products" * self.products


@dataclass(frozen=True)
class Layer:
    """Slices into the activations (features, then unit outputs) and the flat weight vector."""

    inputs: slice
    outputs: slice
    weights: slice
    """One row per unit: its weights and then, in a hidden layer, its bias."""

    def get_matrix(self, weights: Floats) -> Floats:
        """Return this layer's part of the flat `weights` as a view with one row per unit."""
        unit_count = self.outputs.stop - self.outputs.start
        return weights[..., self.weights].reshape(*weights.shape[:-1], unit_count, -1)


@dataclass(frozen=True)
class Network:
    """A network's structure and scaling. Methods take `weights` of shape (parameter_count,)."""

    plant: Plant
    shape: NetworkShape
    state_ranges: Floats
    """(nx,) The state error that corresponds to int16 full scale."""
    limit: float
    """The plant input at an output of 1, where the output saturates."""

    @property
    def angle_index(self) -> int:
        """The state index of the wrapped angle."""
        return int(np.argmax(self.plant.task.wrap))

    @property
    def velocity_index(self) -> int:
        """The state index of the wrapped angle's velocity."""
        return self.angle_index + self.plant.task.nx // 2

    @property
    def regulation_bounds(self) -> Floats:
        """(nx,) The maximum magnitude of x at which a training run may terminate early.

        Early termination adds the LQR's cost-to-go. A network is not the LQR near the goal, so it
        must come closer than the tolerances require, where that approximation matters less.
        """
        errors = _REGULATION_FRACTION * self.plant.task.tolerances
        return np.asarray(np.floor(Q15_ONE * np.minimum(errors / self.state_ranges, 1)))

    @cached_property
    def layers(self) -> list[Layer]:
        feature_count = self.plant.task.nx + 2 * self.shape.products
        boundaries = [0, *accumulate([feature_count, *self.shape.hidden, 1])]
        layers, offset = [], 0
        for start, stop, end in zip(boundaries, boundaries[1:], boundaries[2:], strict=False):
            weight_count = (end - stop) * (stop - start + (end != boundaries[-1]))
            layers.append(
                Layer(slice(start, stop), slice(stop, end), slice(offset, offset + weight_count))
            )
            offset += weight_count
        return layers

    @property
    def parameter_count(self) -> int:
        return int(self.layers[-1].weights.stop)

    def compute_features(self, errors: Floats) -> tuple[Floats, Floats]:
        """Map `errors` (states, nx) to features (states, features) and output signs (states,).

        States with a negative angle are mirrored, and their sign is -1.
        """
        signs = np.where(errors[:, self.angle_index] < 0, -1.0, 1.0)
        scaled = np.clip(errors / self.state_ranges, -1, 1).T * signs
        return np.transpose(self._expand_features(list(scaled))), signs

    def compute_activations(self, weights: Floats, features: Floats) -> Floats:
        """Return the activations (states, activations). The last column is the raw output."""
        activations = np.empty((len(features), self.layers[-1].outputs.stop), features.dtype)
        activations[:, : features.shape[1]] = features
        *hidden_layers, output_layer = self.layers
        for layer in hidden_layers:
            matrix = layer.get_matrix(weights)
            sums = activations[:, layer.inputs] @ matrix[:, :-1].T + matrix[:, -1]
            activations[:, layer.outputs] = np.maximum(sums, 0)
        activations[:, -1] = activations[:, output_layer.inputs] @ weights[output_layer.weights]
        return activations

    def compute_output(self, weights: Floats, features: Floats) -> Floats:
        """Return the unsaturated output (states,), minus the output at the goal."""
        outputs = self.compute_activations(weights, np.vstack([features, 0 * features[0]]))[:, -1]
        return np.asarray(outputs[:-1] - outputs[-1])

    def compute_jacobian(self, weights: Floats, features: Floats) -> Floats:
        """Return the Jacobian (states, parameter_count) of the output with respect to `weights`."""
        activations = self.compute_activations(weights, np.vstack([features, 0 * features[0]]))
        adjoints = np.zeros_like(activations)
        jacobian = np.empty((len(activations), self.parameter_count))
        adjoints[:, -1] = 1
        for layer in reversed(self.layers):
            inputs, adjoint = activations[:, layer.inputs], adjoints[:, layer.outputs]
            input_count = inputs.shape[1]
            if layer is not self.layers[-1]:
                inputs = np.column_stack([inputs, np.ones(len(inputs))])
                adjoint = adjoint * (activations[:, layer.outputs] > 0)
            jacobian[:, layer.weights] = (adjoint[:, :, None] * inputs[:, None]).reshape(
                len(inputs), -1
            )
            adjoints[:, layer.inputs] += adjoint @ layer.get_matrix(weights)[:, :input_count]
        return np.asarray(jacobian[:-1] - jacobian[-1])

    def disconnect_unit(
        self, weights: Floats, unit: int, features: Floats, sample_weights: Floats
    ) -> Floats:
        """Return weights in which no layer depends on the activation at index `unit`.

        It is replaced by a least-squares combination of the other activations, fitted on `features`
        with `sample_weights` (states,).
        """
        weights, activations = (
            weights.copy(),
            self.compute_activations(weights, np.vstack([features, 0 * features[0]])),
        )
        deviations = (activations[:-1] - activations[-1]) * sample_weights[:, None]
        for layer in self.layers:
            indices, matrix = np.r_[layer.inputs], layer.get_matrix(weights)
            if unit in indices:
                coefficients = np.linalg.lstsq(
                    deviations[:, indices] * (indices != unit), deviations[:, unit], 1e-3
                )[0]
                update = np.outer(
                    matrix[:, unit - indices[0]], np.where(indices == unit, -1, coefficients)
                )
                matrix[:, : len(indices)] += update
                matrix[:, len(indices) :] -= update @ activations[-1, indices, None]
        return weights

    def remove_unit(self, weights: Floats, unit: int) -> tuple[Network, Floats]:
        """Return the network and weights without `unit`. Apply `disconnect_unit` first."""
        widths, remaining_weights = [], []
        for layer in self.layers:
            rows = layer.get_matrix(weights)[np.r_[layer.outputs] != unit]
            remaining_weights.append(
                np.delete(rows, np.flatnonzero(np.r_[layer.inputs] == unit), 1).ravel()
            )
            widths.append(len(rows))
        shape = replace(self.shape, hidden=tuple(widths[:-1]))
        return replace(self, shape=shape), np.concatenate(remaining_weights)

    def create_control_law(self) -> ControlLaw:
        """Return the network as a symbolic function of the int16 state x."""

        def step(
            parameters: ca.SX, memory: ca.SX, x: ca.SX, _: ca.SX
        ) -> tuple[ca.SX, ca.SX, ca.SX]:
            def evaluate_network(scaled: ca.SX) -> ca.SX:
                activations = ca.vertcat(*self._expand_features(ca.vertsplit(scaled)))
                for layer in self.layers[:-1]:
                    rows = (
                        parameters[layer.weights]
                        .reshape((-1, layer.outputs.stop - activations.numel()))
                        .T
                    )
                    sums = rows @ ca.vertcat(activations[layer.inputs], 1)
                    activations = ca.vertcat(activations, ca.fmax(sums, 0))
                return ca.dot(
                    parameters[self.layers[-1].weights], activations[self.layers[-1].inputs]
                )

            sign = 1 - 2 * (x[self.angle_index] < 0)
            output = evaluate_network(sign * x / Q15_ONE) - evaluate_network(ca.SX.zeros(x.shape))
            is_regulating = ca.mmin(ca.fabs(x) <= self.regulation_bounds)
            return sign * self.limit * ca.fmin(ca.fmax(output, -1), 1), memory, is_regulating

        return ControlLaw(step, self.parameter_count)

    def _expand_features(self, scaled: list[Floats]) -> list[Floats]:
        angle, velocity = scaled[self.angle_index], scaled[self.velocity_index]
        return scaled + [4 * angle * (1 - angle), (1 - 2 * angle) * velocity] * self.shape.products
