"""Distill a tuned policy into another partition, as a starting point for tuning."""

from dataclasses import replace

import numpy as np

from mbgen.arrays import Floats
from mbgen.policy import DistilledPartition, Policy, StateSamples
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.state_samples import sample_visited_states

_ATTEMPT_COUNT, _MIN_SAMPLE_COUNT, _SAMPLES_PER_RECORD = 8, 1500, 64
_BALANCE_EXPONENT = 0.7  # 1 would draw equally many samples of every record


def distill_policy(
    environment: TrainingEnvironment,
    teacher: Policy,
    partition_type: type[DistilledPartition],
    record_count: int,
) -> list[Policy]:
    """Return randomized approximations of `teacher`, each with `record_count` records."""
    all_samples, rng = sample_visited_states(environment, teacher), environment.rng
    labels, students = all_samples.record_indices, []
    sample_count = max(_MIN_SAMPLE_COUNT, _SAMPLES_PER_RECORD * record_count)
    for _ in range(_ATTEMPT_COUNT):
        # A briefly active record, as in the catch after a swing-up, can matter more than its
        # fraction of the samples. Its importance is unknown, so each attempt draws random weights.
        weights = rng.lognormal(size=len(teacher))[labels]
        weights /= np.bincount(labels)[labels] ** _BALANCE_EXPONENT
        samples = all_samples[rng.choice(len(labels), sample_count, p=weights / weights.sum())]
        partition, regions = partition_type.fit(
            samples, teacher.partition.scales, record_count, rng
        )
        losses = _compute_imitation_losses(teacher, samples)
        laws = np.array([0] + [losses[rows].sum(axis=0).argmin() for rows in regions[1:]])

        # A leaf's record is one of the teacher's laws, centred on the leaf's samples.
        centres = np.array([samples.errors[rows].mean(axis=0) for rows in regions])
        centres[0] = 0
        offsets = teacher.evaluate_laws(centres, laws)
        records = replace(teacher.memory[laws], errors=centres, offsets=offsets)
        partition = partition.refine(samples.errors, losses[:, laws])
        students.append(replace(teacher, memory=records, partition=partition))
    return students


def subdivide_policy(environment: TrainingEnvironment, policy: Policy) -> Policy | None:
    """Return the same policy with twice the records, if its partition can be subdivided."""
    if not isinstance(policy.partition, DistilledPartition):
        return None
    partition = policy.partition.subdivide(sample_visited_states(environment, policy))
    records = policy.memory[np.arange(len(policy)).repeat(2)]
    return None if partition is None else replace(policy, memory=records, partition=partition)


def _compute_imitation_losses(teacher: Policy, samples: StateSamples) -> Floats:
    """Return the weighted squared difference (samples, records) of each law from the active one."""
    task = teacher.task
    offsets = teacher.evaluate_laws(samples.errors[:, None], np.arange(len(teacher)))
    offsets = np.clip(offsets, *(task.input_limits - task.equilibrium_input))
    expected = offsets[np.arange(len(offsets)), samples.record_indices]
    return np.asarray((offsets - expected[:, None]) ** 2 @ task.input_weights)
