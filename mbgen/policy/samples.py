"""The states that a policy visits in closed loop, and the active record at each."""

from dataclasses import dataclass, replace

import numpy as np

from mbgen.arrays import Bools, Floats, Ints

_PRIOR_SAMPLE_COUNT = 5
_VARIANCE_FLOOR = 0.02  # relative to each coordinate's variance; keeps a covariance invertible


@dataclass(frozen=True)
class StateSamples:
    errors: Floats
    """(states, nx) Mirrored, and zero where a state is ignored."""
    differences: Floats
    """(states, nx) From the centre of the active record."""
    record_indices: Ints
    """(states,) The index of the active record."""
    active_state_mask: Bools
    """(nx,)"""
    symmetry_index: int | None

    def __getitem__(self, rows: Ints) -> StateSamples:
        return replace(
            self,
            errors=self.errors[rows],
            differences=self.differences[rows],
            record_indices=self.record_indices[rows],
        )

    def compute_group_means(self, values: Floats, groups: Bools) -> Floats:
        """Return the mean of `values` (states, ...) over each row of `groups` (groups, records).

        The mean of a group with few states is shrunk towards the overall mean.
        """
        flat, record_count = values.reshape(len(values), -1), groups.shape[1]
        sums = groups @ np.transpose(
            [np.bincount(self.record_indices, column, record_count) for column in flat.T]
        )
        counts = groups @ np.bincount(self.record_indices, minlength=record_count)
        means = (sums + _PRIOR_SAMPLE_COUNT * flat.mean(axis=0)) / (
            counts[:, None] + _PRIOR_SAMPLE_COUNT
        )
        return np.asarray(means.reshape(-1, *values.shape[1:]))

    def compute_whitening(self, coordinates: Floats, groups: Bools) -> Floats:
        """Return maps (groups, nx + 1, nx + 1) from parameters to an affine map's coefficients.

        Unit parameters give a map that varies by about 1 over the group's `coordinates`
        (states, nx). The gains pivot about their mean, and the last parameter shifts the bias.
        """
        is_active, nx = self.active_state_mask, len(self.active_state_mask)
        means = self.compute_group_means(coordinates, groups)
        products = coordinates[:, :, None] * coordinates[:, None]
        covariances = self.compute_group_means(products, groups)
        covariances -= means[:, :, None] * means[:, None]
        floors = _VARIANCE_FLOOR * np.einsum("rii->ri", covariances) + 1e-12 + ~is_active
        cholesky_factors = np.linalg.cholesky(covariances + floors[:, :, None] * np.eye(nx))
        maps = np.tile(np.eye(nx + 1), (len(groups), 1, 1))
        maps[:, :nx, :nx] = np.linalg.inv(cholesky_factors) * is_active / np.sqrt(nx)
        maps[:, :nx, nx] = -np.einsum("rij,rj->ri", maps[:, :nx, :nx], means)
        return maps
