"""Tune a policy on the closed loop, by an evolution strategy.

Each step runs antithetic pairs of perturbations on common scenarios, and applies Adam to the
gradient estimated from their loss differences. A record's gradient uses only the runs in which it
was active. The goal's law is not updated by a step that would violate its stability margin.
"""

import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mbgen.arrays import Floats
from mbgen.policy import Policy
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.parameterization import PolicyParameterization

_logger = logging.getLogger(__name__)

_REFERENCE_PARAMETER_COUNT = 300
_STEP_FACTOR_RANGE = (0.5, 1.5)
_ROUND_STEP_COUNT, _FINAL_ROUND_FRACTION = 40, 0.4
_BURN_IN_STEP_COUNT = 30
_CHECK_RUN_COUNT, _CHECK_STANDARD_ERRORS, _TOLERATED_LOSS_INCREASE = 1000, 2.0, 0.01
_STEP_FRACTIONS, _BACKOFF_FACTOR = (1.0, 0.5, 0.0), 0.6
_MOMENTUM_RATE, _VARIANCE_RATE = 0.2, 0.02


@dataclass(frozen=True)
class TuningOptions:
    step_count: int
    """For 300 free parameters. A smaller policy takes fewer steps, and a larger one more."""
    sigmas: tuple[float, float]
    """The initial and the final standard deviation of the perturbations."""
    hard_fraction: float = 0.05
    """The maximum fraction of the scenarios that is drawn from earlier failures."""
    pair_count: int = 128
    scenarios_per_pair: int = 8
    learning_rate: float = 0.5
    """Relative to the standard deviation of the perturbations."""
    outlier_scale: float = 0.3
    """A larger loss difference counts logarithmically: a few runs change trajectory entirely."""


def tune_policy(environment: TrainingEnvironment, policy: Policy, options: TuningOptions) -> Policy:
    """Return `policy` after optimizing its closed-loop loss."""
    parameter_count = 2 * policy.memory.gains.size * (1 + 1 / policy.task.nx)
    size_factor = np.sqrt(parameter_count / _REFERENCE_PARAMETER_COUNT)
    step_count = round(options.step_count * np.clip(size_factor, *_STEP_FACTOR_RANGE))
    sigmas = np.geomspace(*options.sigmas, step_count)

    # The states and inputs change as the policy improves, so each round has new coordinates.
    early_count = round((1 - _FINAL_ROUND_FRACTION) * step_count)
    boundaries = np.linspace(0, early_count, 1 + math.ceil(early_count / _ROUND_STEP_COUNT))
    max_sigma = math.inf
    for round_sigmas in filter(len, np.split(sigmas, boundaries[1:].astype(int))):
        round_sigmas = np.minimum(round_sigmas, max_sigma)
        policy, has_overshot = _tune_round(environment, policy, round_sigmas, options)
        if has_overshot:
            max_sigma = _BACKOFF_FACTOR * round_sigmas[-1]
            _logger.debug("A round overshot, so sigma is at most %.3f", max_sigma)
    _logger.debug("Tuned %d records for %d steps: %s", len(policy), step_count, options.sigmas)
    return policy


def _tune_round(
    environment: TrainingEnvironment, policy: Policy, sigmas: Floats, options: TuningOptions
) -> tuple[Policy, bool]:
    """Return the tuned policy, and whether a part of the round's step was clearly better."""
    parameterization = PolicyParameterization(environment, policy)
    goal_rows, shape = parameterization.goal_rows, parameterization.perturbation_scales.shape
    point, average, first_moment, second_moment = np.zeros((4, *shape))

    def keeps_margin(point: Floats) -> bool:
        return not point[goal_rows].any() or environment.keeps_margin(
            parameterization.create_policy(point).memory.gains[0]
        )

    # Each estimate starts one step early, so that the workers run while this thread computes.
    start_estimate = partial(_start_gradient_estimate, environment, parameterization, options)
    pending = deque([start_estimate(point, sigmas[0])])
    for step, sigma in enumerate(sigmas, start=1):
        if step < len(sigmas):
            pending.append(start_estimate(point, sigmas[step]))
        gradient = pending.popleft()()
        first_moment += _MOMENTUM_RATE * (gradient - first_moment)
        mean_squares = np.mean(gradient**2, axis=1, keepdims=True)
        second_moment += max(_VARIANCE_RATE, 1 / step) * (mean_squares - second_moment)
        previous_goal_rows = point[goal_rows].copy()
        point -= options.learning_rate * sigma * first_moment / (np.sqrt(second_moment) + 1e-12)
        if not keeps_margin(point):
            point[goal_rows] = previous_goal_rows

        # The iterate fluctuates about the optimum, so average it.
        average += (point - average) / max(1, step - max(_BURN_IN_STEP_COUNT, len(sigmas) // 4))
    if not keeps_margin(average):
        average[goal_rows] = point[goal_rows]

    policies = [parameterization.create_policy(part * average) for part in _STEP_FRACTIONS]
    scenarios = environment.draw_training_scenarios(_CHECK_RUN_COUNT, options.hard_fraction)
    losses = np.array(
        [environment.compute_loss(environment.run_policy(each, scenarios)) for each in policies]
    )
    increases = losses - losses[0]
    standard_errors = increases.std(axis=1) / math.sqrt(_CHECK_RUN_COUNT)
    bounds = increases.mean(axis=1) + _CHECK_STANDARD_ERRORS * standard_errors
    bounds[0] = -_TOLERATED_LOSS_INCREASE * losses[0].mean()  # large perturbations explore
    index = int(bounds.argmin())
    return policies[index], index > 0


def _start_gradient_estimate(
    environment: TrainingEnvironment,
    parameterization: PolicyParameterization,
    options: TuningOptions,
    point: Floats,
    sigma: float,
) -> Callable[[], Floats]:
    """Start runs around `point`, and return a function that waits for them.

    That function returns a multiple of the loss gradient, and stores the scenarios that failed.
    """
    shape = (options.pair_count, options.scenarios_per_pair)
    noise = environment.rng.standard_normal((shape[0], *point.shape), np.float32)
    noise *= parameterization.perturbation_scales
    policies = parameterization.create_policy(point + sigma * np.concatenate([noise, -noise]))
    scenarios = environment.draw_training_scenarios(shape[0] * shape[1], options.hard_fraction)
    runs = np.arange(2 * len(scenarios))
    wait_for_rollouts = environment.rollout_engine.start_runs(
        environment.create_population(policies),
        scenarios,
        (runs // shape[1], runs % len(scenarios)),
    )

    def finish_estimate() -> Floats:
        rollouts = wait_for_rollouts()
        has_failed = rollouts.failed.reshape(2, -1).any(axis=0)
        environment.add_hard_scenarios(scenarios[np.flatnonzero(has_failed)])
        positive, negative = environment.compute_loss(rollouts).reshape(2, shape[0], 1, shape[1])
        differences = np.arcsinh((positive - negative) / options.outlier_scale)
        was_active = rollouts.visits.reshape(2, *shape, -1).any(axis=0).astype(np.float32)
        credit = differences @ (was_active @ parameterization.dependencies.T > 0)
        gradient: Floats = np.einsum("pr,prk->rk", credit[:, 0], noise)
        return gradient

    return finish_estimate
