"""Normalized coordinates around a policy, in which one step size suits every plant."""

from dataclasses import replace

import numpy as np

from mbgen.arrays import Floats
from mbgen.policy import Policy
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.state_samples import sample_visited_states

_GOAL_GAIN_PERTURBATION = 0.5
_SHARED_INPUT_VARIANCE = 0.1  # the fraction of the mean over records that each record adds


class PolicyParameterization:
    """A point (rows, nx + 1) has a row for each record and input, and then the partition's rows.

    A law's row is scaled by the closed-loop states and inputs of its record.
    """

    def __init__(self, environment: TrainingEnvironment, policy: Policy) -> None:
        task, formats = policy.task, environment.spec.formats
        samples, masks = sample_visited_states(environment, policy), np.eye(len(policy), dtype=bool)
        self._origin = policy
        self._coordinates = policy.partition.create_coordinates(policy.memory, samples)

        offsets = np.abs(policy.evaluate_laws(samples.errors, samples.record_indices))
        max_counts = np.abs(formats.input_limits - formats.equilibrium_input).max(axis=0)
        offsets = np.minimum(offsets, 2 * max_counts * formats.input_scale)
        mean_squares = samples.compute_group_means(offsets**2, masks)
        mean_squares += _SHARED_INPUT_VARIANCE * mean_squares.mean(axis=0)
        whitening = samples.compute_whitening(samples.differences, masks)
        whitening[0, :, -1] = 0  # the goal's law keeps its bias
        law_maps = np.sqrt(mean_squares)[..., None, None] * whitening[:, None]
        self._law_maps = law_maps.reshape(-1, task.nx + 1, task.nx + 1)

        # The goal's law is fixed, except for its gains if there are rig effects.
        law_scales = np.ones((len(self._law_maps), task.nx + 1))
        law_scales[: task.nu] = 0
        if environment.tunes_goal_law:
            law_scales[: task.nu, :-1] = _GOAL_GAIN_PERTURBATION

        self.goal_rows = slice(task.nu)
        self.dependencies = np.r_[masks.repeat(task.nu, axis=0), self._coordinates.dependencies]
        """(rows, records) A row affects a run only if one of these records is active."""
        scales = np.r_[law_scales, self._coordinates.perturbation_scales]
        self.perturbation_scales = scales.astype(np.float32)
        """The relative size of each coordinate's perturbation."""

    def create_policy(self, points: Floats) -> Policy:
        """Return the policy at `points` (..., rows, nx + 1), with the same leading axes."""
        records = self._origin.memory
        law_rows, partition_rows = np.split(points, [len(self._law_maps)], axis=-2)
        changes = np.einsum("...ri,rij->...rj", law_rows, self._law_maps, optimize=True)
        changes = changes.reshape(*points.shape[:-2], len(records), -1, points.shape[-1])
        records = replace(
            records,
            gains=records.gains + changes[..., :-1],
            offsets=records.offsets + changes[..., -1],
        )
        records, partition = self._coordinates.apply(partition_rows, records)
        return replace(self._origin, memory=records, partition=partition)
