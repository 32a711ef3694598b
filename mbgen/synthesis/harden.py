"""The last tuning of a policy: until its loss converges, and then on its failures."""

import logging

import numpy as np

from mbgen.policy import Policy
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.rollout import Rollouts
from mbgen.synthesis.schedule import FAILURE_WEIGHT, HARDENING_TUNING, ConvergenceOptions
from mbgen.synthesis.tune import tune_policy

_logger = logging.getLogger(__name__)

_HARDENING_RUN_COUNT = 40000
_MAX_HARDENING_ROUND_COUNT = 3
_NEGLIGIBLE_FAILURE_RATE = 1e-4


def converge_policy(
    environment: TrainingEnvironment, policy: Policy, options: ConvergenceOptions
) -> Policy:
    """Repeat a tuning while it improves `policy`. Return the best version."""
    scenarios = environment.draw_training_scenarios(options.run_count, 0.0)

    def compute_score(version: Policy) -> float:
        rollouts = environment.run_policy(version, scenarios)
        return _score_rollouts(environment, rollouts, options.failure_weight, "Converging")

    score = compute_score(policy)
    for _ in range(options.max_round_count):
        tuned, previous_score = tune_policy(environment, policy, options.tuning), score
        if (score := compute_score(tuned)) < previous_score:
            policy = tuned
        if score > (1 - options.min_improvement) * previous_score:
            break
    return policy


def harden_policy(environment: TrainingEnvironment, policy: Policy) -> Policy:
    """Search for rare failures and train on them. Return the version with the best score."""
    scenarios = environment.draw_mixed_scenarios(_HARDENING_RUN_COUNT)
    scored_versions: list[tuple[float, Policy]] = []
    for remaining_count in range(_MAX_HARDENING_ROUND_COUNT, -1, -1):
        rollouts = environment.run_policy(policy, scenarios)
        score = _score_rollouts(environment, rollouts, FAILURE_WEIGHT, "Hardening")
        is_worse = bool(scored_versions) and score > scored_versions[-1][0]
        scored_versions.append((score, policy))
        if rollouts.failed.mean() <= _NEGLIGIBLE_FAILURE_RATE or is_worse or not remaining_count:
            break
        environment.add_hard_scenarios(scenarios[np.flatnonzero(rollouts.failed)])
        policy = tune_policy(environment, policy, HARDENING_TUNING)
    return min(scored_versions, key=lambda version: version[0])[1]


def _score_rollouts(
    environment: TrainingEnvironment, rollouts: Rollouts, failure_weight: float, stage: str
) -> float:
    """Return the mean loss plus `failure_weight` times the failure rate, and log both."""
    loss, failure_rate = environment.compute_loss(rollouts).mean(), rollouts.failed.mean()
    _logger.info("%s: loss %.4f, failure rate %.4f%%", stage, loss, 100 * failure_rate)
    return float(loss + failure_weight * failure_rate)
