"""Network training: imitation of a teacher, closed-loop tuning, and unit pruning.

Imitation is Levenberg-Marquardt on a robust loss. Tuning is an evolution strategy with antithetic
sampling, in coordinates whitened by the Fisher matrix (the natural gradient). The scenarios, the
closed loop and the loss are those of mbgen's `TrainingEnvironment`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve, solve_triangular

from benchmarks.peers.control_law import CompiledControlLaw
from benchmarks.peers.integer import QuantizedNetwork, compile_population
from benchmarks.peers.network import Network
from mbgen.arrays import Floats
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.rollout_stages import PackedScenarios
from mbgen.task import wrap_angles

type Teacher = Callable[[Floats], Floats]
"""Maps errors (states, nx) to inputs (states,)."""

_TRACED_RUN_COUNT, _SAMPLE_COUNT = 200, 2500
_PAIR_COUNT, _HARD_SCENARIO_FRACTION = 512, 0.08
_RIDGE = 0.02
_MIN_CURVATURE = 1e-6  # the Hessian is zero if a layer has no active unit
_LEARNING_RATE = 0.5


@dataclass(frozen=True)
class TeacherData:
    """The teacher's control law and its state distribution."""

    teacher: Teacher
    errors: Floats
    """(states, nx) The state errors that the teacher's runs visited."""


class Trainer:
    """Trains weight vectors of shape (parameter_count,) for `network` in `environment`.

    Losses are comparable between trainers that have the same `validation_scenarios`.
    """

    def __init__(
        self,
        network: Network,
        teacher_data: TeacherData,
        environment: TrainingEnvironment,
        validation_scenarios: PackedScenarios,
    ) -> None:
        self._teacher_data, self._validation_scenarios = teacher_data, validation_scenarios
        self._environment, self._rng = environment, environment.rng
        self._set_network(network)
        self._error_rms = np.sqrt(np.mean(teacher_data.errors**2, axis=0))
        self._output_rms = (
            np.sqrt(np.mean(teacher_data.teacher(teacher_data.errors) ** 2)) / network.limit
        )

    def evaluate_loss(self, weights: Floats) -> float:
        """Return the mean loss of the floating-point `weights` on the validation scenarios."""
        rollouts = self._compiled_law.run(weights, self._validation_scenarios)
        return float(self._environment.compute_loss(rollouts).mean())

    def evaluate_integer_losses(
        self, quantizations: Sequence[QuantizedNetwork], run_count: int | None = None
    ) -> Floats:
        """Return the mean loss (quantizations,) of each one's integer C.

        They run the first `run_count` validation scenarios, or all of them by default.
        """
        environment, scenarios = self._environment, self._validation_scenarios[:run_count]
        engine = environment.rollout_engine
        population = compile_population(quantizations, environment.spec, engine)
        rollouts = (
            engine.run(replace(population, tables=table[None]), scenarios)
            for table in population.tables
        )
        return np.array([environment.compute_loss(result).mean() for result in rollouts])

    def imitate_teacher(self) -> Floats:
        """Fit random weights to the teacher, on its states and then also on the student's."""
        errors = self._sample_errors(self._teacher_data.errors)
        errors *= 1 + 0.1 * self._rng.standard_normal(errors.shape)
        weights = self._fit_weights(
            self._initialize_weights(self.network.compute_features(errors)[0]), errors, 25
        )
        student_errors = self._sample_visited_errors(weights)[: _SAMPLE_COUNT // 4]
        return min(
            weights,
            self._fit_weights(weights, np.vstack([errors, student_errors]), 10),
            key=self.evaluate_loss,
        )

    def tune_weights(self, weights: Floats, step_count: int, sigmas: tuple[float, float]) -> Floats:
        """Run `step_count` iterations of the evolution strategy, and return the best checkpoint.

        The perturbation size decays geometrically from `sigmas[0]` to `sigmas[1]`.
        """
        rng, parameter_count = self._rng, self.network.parameter_count
        environment = self._environment
        environment.hard_scenarios = environment.hard_scenarios[:0]  # those of other weights
        pairs = np.arange(2 * _PAIR_COUNT), np.tile(np.arange(_PAIR_COUNT), 2)
        momentum = np.zeros(parameter_count)
        second_moment = 0.0
        checkpoints = []
        for step, sigma in enumerate(np.geomspace(*sigmas, step_count)):
            if step % 50 == 0:
                basis = self.compute_search_basis(weights).astype("f4")
                checkpoints.append(weights)
            noise = rng.standard_normal((_PAIR_COUNT, parameter_count), "f4") / np.float32(
                np.sqrt(parameter_count)
            )
            perturbations = np.float32(sigma) * noise @ basis
            scenarios = environment.draw_training_scenarios(_PAIR_COUNT, _HARD_SCENARIO_FRACTION)
            perturbed_weights = weights.astype("f4") + np.vstack([perturbations, -perturbations])
            rollouts = self._compiled_law.run(perturbed_weights, scenarios, pairs)
            environment.add_hard_scenarios(scenarios[np.unique(pairs[1][rollouts.failed])])

            # A few pairs diverge. arcsinh keeps these outliers from dominating the gradient.
            positive_losses, negative_losses = environment.compute_loss(rollouts).reshape(2, -1)
            gradient = np.arcsinh((positive_losses - negative_losses) / 0.3) @ noise
            second_moment += max(0.02, 1 / (step + 1)) * (gradient @ gradient - second_moment)
            momentum += 0.2 * (gradient @ basis / np.sqrt(second_moment + 1e-30) - momentum)
            weights = weights - _LEARNING_RATE * sigma * momentum
        return min([*checkpoints, weights], key=self.evaluate_loss)

    def prune_unit(self, weights: Floats) -> Floats:
        """Remove the unit whose removal gives the lowest loss, and return the new weights.

        This replaces `network`.
        """
        network, errors = self.network, self._sample_visited_errors(weights)
        features = network.compute_features(errors)[0]
        sample_weights = self._compute_sample_weights(errors)
        hidden_units = [np.r_[layer.outputs] for layer in network.layers[:-1]]
        units = [int(unit) for layer in hidden_units if len(layer) > 1 for unit in layer]
        disconnected = {
            unit: network.disconnect_unit(weights, unit, features, sample_weights) for unit in units
        }
        unit = min(disconnected, key=lambda unit: self.evaluate_loss(disconnected[unit]))
        pruned_network, weights = network.remove_unit(disconnected[unit], unit)
        self._set_network(pruned_network)
        return weights

    def compute_search_basis(self, weights: Floats, ridge: float = _RIDGE) -> Floats:
        """Return an upper triangular basis that whitens the Fisher matrix, damped by `ridge`.

        A step along any row changes the control by about its typical magnitude.
        """
        network, errors = self.network, self._sample_visited_errors(weights)
        features, _ = network.compute_features(errors)
        saturation = np.maximum(np.abs(network.compute_output(weights, features)), 1)
        jacobian = (
            network.compute_jacobian(weights, features)
            * (self._compute_sample_weights(errors) / saturation)[:, None]
        )
        fisher = _add_damping(jacobian.T @ jacobian / len(jacobian), ridge)
        cholesky_factor = cholesky(fisher[::-1, ::-1], lower=True)[::-1, ::-1]
        return np.asarray(solve_triangular(cholesky_factor, np.eye(len(cholesky_factor))))

    def _set_network(self, network: Network) -> None:
        self.network, environment = network, self._environment
        self._compiled_law = CompiledControlLaw(
            network.create_control_law(), environment.spec, environment.rollout_engine
        )

    def _compute_sample_weights(self, errors: Floats) -> Floats:
        """Return (states,) the inverse of the output tolerance, which is smaller near the goal."""
        distances = np.minimum(np.mean((errors / self._error_rms) ** 2, axis=1), 1)
        return np.asarray(1 / (self._output_rms * np.sqrt(distances + 0.02)))

    def _sample_errors(self, errors: Floats) -> Floats:
        return errors[self._rng.integers(len(errors), size=_SAMPLE_COUNT)]

    def _sample_visited_errors(self, weights: Floats) -> Floats:
        scenarios = self._environment.draw_training_scenarios(_TRACED_RUN_COUNT, 0.0)
        errors = self._compiled_law.run(weights, scenarios, traced=True).trace[..., :-1]
        errors = errors[np.isfinite(errors).all(axis=-1)].astype(float)
        return self._sample_errors(wrap_angles(errors, self._environment.task.wrap))

    def _initialize_weights(self, features: Floats) -> Floats:
        """Draw random weights that put each unit's ReLU threshold at a sample of `features`."""
        network, weights = self.network, np.zeros(self.network.parameter_count)
        for layer in network.layers[:-1]:
            inputs = network.compute_activations(weights, features)[:, layer.inputs]
            matrix = layer.get_matrix(weights)
            input_scales = (inputs.std(axis=0) + 0.01) * np.sqrt(inputs.shape[1])
            matrix[:, :-1] = self._rng.standard_normal(matrix[:, :-1].shape) / input_scales
            threshold_points = inputs[self._rng.integers(len(inputs), size=len(matrix))]
            matrix[:, -1] = -np.sum(matrix[:, :-1] * threshold_points, axis=1)
        output_matrix = network.layers[-1].get_matrix(weights)
        output_matrix[:] = 0.3 * self._output_rms * self._rng.standard_normal(output_matrix.shape)
        return weights

    def _fit_weights(self, weights: Floats, errors: Floats, iteration_count: int) -> Floats:
        network, sample_weights = self.network, self._compute_sample_weights(errors)
        features, signs = network.compute_features(errors)
        targets = signs * self._teacher_data.teacher(errors) / network.limit

        def compute_residuals(weights: Floats) -> Floats:
            """The residual is zero where the output exceeds a limit that saturates the teacher."""
            differences = network.compute_output(weights, features) - targets
            return (
                np.where((np.abs(targets) > 0.99) & (differences * targets > 0), 0, differences)
                * sample_weights
            )

        def compute_loss(weights: Floats) -> float:
            return float(np.sqrt(0.01 + compute_residuals(weights) ** 2).sum())

        damping = 0.1
        for _ in range(iteration_count):
            residuals = compute_residuals(weights)
            robust_weights = (residuals != 0) * (0.01 + residuals**2) ** -0.25
            jacobian = (
                network.compute_jacobian(weights, features)
                * (sample_weights * robust_weights)[:, None]
            )
            hessian = jacobian.T @ jacobian
            gradient = jacobian.T @ (residuals * robust_weights)
            current_loss = compute_loss(weights)
            while damping < 1e3:
                candidate = weights - solve(
                    _add_damping(hessian, damping), gradient, assume_a="pos"
                )
                if compute_loss(candidate) < current_loss:
                    weights, damping = candidate, max(damping / 4, 1e-5)
                    break
                damping *= 4
        return weights


def _add_damping(hessian: Floats, damping: float) -> Floats:
    diagonal = np.diag(hessian)
    floor = max(0.01 * diagonal.mean(), _MIN_CURVATURE)
    return np.asarray(hessian + damping * np.diag(diagonal + floor))
