"""Select records by their effect on the closed-loop loss."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from mbgen.policy import Memory, Policy
from mbgen.synthesis.environment import TrainingEnvironment

_SCENARIO_COUNT = 300
# One measurement drops up to this fraction of the records. A small table has less redundancy.
_MAX_DROP_FRACTION, _DROP_FRACTION_PER_RECORD = 0.2, 0.004
_MAX_TRANSIENT_FRACTION = 2 / 3
_MAX_SAMPLE_COUNT, _MAX_TRAJECTORY_COUNT = 4000, 64


def shortlist_records(environment: TrainingEnvironment, full_policy: Policy, count: int) -> Policy:
    """Return the goal's record, and up to `count` - 1 others nearest to k-means centroids."""
    records = full_policy.memory
    if len(records) <= count:
        return full_policy

    # Records on a slow final approach repeat the goal's law, and would crowd out the others.
    is_transient = records.values > environment.capture_cost
    if count < np.count_nonzero(is_transient) < _MAX_TRANSIENT_FRACTION * len(records):
        records = Memory.join([records[:1], records[is_transient]])
    sample_indices = 1 + environment.rng.permutation(len(records) - 1)[:_MAX_SAMPLE_COUNT]
    coordinates = records.errors[sample_indices] * full_policy.partition.scales
    with warnings.catch_warnings(action="ignore"):  # an empty cluster is harmless
        centroids, _ = kmeans2(coordinates, count - 1, minit="++", seed=environment.rng)
    return replace(
        full_policy,
        memory=records[np.unique(np.r_[0, sample_indices[vq(centroids, coordinates)[0]]])],
    )


def follow_trajectory(environment: TrainingEnvironment, full_policy: Policy, count: int) -> Policy:
    """Return the goal's record, and up to `count` - 1 evenly along the best solved trajectory.

    From a narrow start range, that can succeed where records of different solutions conflict.
    """
    records = full_policy.memory
    starts = np.flatnonzero(np.diff(records.values) > 0) + 1  # the cost to go falls along each
    policies = []
    for rows in np.split(np.arange(len(records)), starts)[1:]:
        indices = np.linspace(rows[0], rows[-1], count - 1, endpoint=False).astype(int)
        policies.append(replace(full_policy, memory=records[np.unique(np.r_[0, indices])]))
    return environment.select_best_policy(
        policies[:_MAX_TRAJECTORY_COUNT] or [full_policy], _SCENARIO_COUNT
    )


def prune_records(environment: TrainingEnvironment, policy: Policy, count: int) -> Policy:
    """Drop the records whose removal increases the loss least, until `count` remain."""
    while len(policy) > count:
        scenarios = environment.draw_training_scenarios(_SCENARIO_COUNT, 0.1)
        record_count = len(policy)
        baseline = environment.run_policy(policy, scenarios)

        # Variant i omits record i + 1. It differs only on the runs in which that record was active.
        others = np.nonzero(~np.eye(record_count, dtype=bool))[1].reshape(record_count, -1)
        variants = replace(
            policy,
            memory=policy.memory[others[1:]],
            partition=replace(
                policy.partition, scales=np.tile(policy.partition.scales, (record_count - 1, 1))
            ),
        )
        scenario_indices, table_indices = np.nonzero(baseline.visits[:, 1:])
        ablated = environment.run_policy(variants, scenarios, (table_indices, scenario_indices))
        loss_increases = np.bincount(
            table_indices,
            environment.compute_loss(ablated)
            - environment.compute_loss(baseline)[scenario_indices],
            record_count - 1,
        )

        # Two records may each be redundant only because of the other, so keep the nearest neighbour
        # of a dropped record.
        fraction = min(_MAX_DROP_FRACTION, _DROP_FRACTION_PER_RECORD * record_count)
        max_drop_count = min(record_count - count, max(1, round(fraction * record_count)))
        dropped: list[int] = []
        protected: set[int] = set()
        for i in np.argsort(loss_increases, kind="stable")[: 2 * max_drop_count].tolist():
            if i + 1 not in protected and len(dropped) < max_drop_count:
                dropped.append(i + 1)
                protected.add(_find_nearest_record(policy, i + 1))
        policy = replace(policy, memory=policy.memory[np.delete(np.arange(record_count), dropped)])
    return policy


def _find_nearest_record(policy: Policy, record_index: int) -> int:
    differences = (
        policy.memory.errors - policy.memory.errors[record_index]
    ) * policy.partition.scales
    return int(np.argsort((differences**2).sum(axis=1), kind="stable")[1])
