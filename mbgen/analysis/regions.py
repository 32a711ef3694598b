"""Where each record acts, in a plane of two states, and how often."""

import math
from dataclasses import dataclass

import numpy as np

from mbgen.arrays import Floats, Ints
from mbgen.policy import Policy
from mbgen.task import Plant

_GRID_SIZE = 220
_EXTENT_QUANTILE, _EXTENT_FACTOR = 0.995, 1.15


@dataclass(frozen=True)
class RecordRegions:
    """Coordinates are the errors of the two states in `state_indices`, in SI units."""

    state_indices: list[int]
    extents: Floats
    """(2,) The plane spans plus and minus these errors."""
    centres: Floats
    """(records, 2)"""
    samples: Floats
    """(samples, 2) Points of closed-loop runs."""
    sample_records: Ints
    """(samples,) The record that acts at each."""
    grid_records: Ints | None
    """(rows, columns) The record that acts over the plane. None unless two states are active."""


def map_record_regions(plant: Plant, policy: Policy, errors: Floats) -> RecordRegions:
    """Return the regions of `policy`, over the range of the state `errors` (samples, nx)."""
    task, state_indices = plant.task, _select_phase_plane(plant)
    max_errors = _EXTENT_FACTOR * np.quantile(np.abs(errors), _EXTENT_QUANTILE, axis=0) + 1e-9
    extents = np.where(task.wrap, math.pi, max_errors)[state_indices]
    grid_records = None
    if task.active_state_mask.sum() == 2:
        grid_errors = np.zeros((_GRID_SIZE, _GRID_SIZE, task.nx))
        grid_axes = np.outer(extents, np.linspace(-1, 1, _GRID_SIZE))
        grid_errors[..., state_indices] = np.dstack(np.meshgrid(*grid_axes))
        grid_records = policy.select_records(grid_errors)
    return RecordRegions(
        state_indices=state_indices,
        extents=extents,
        centres=task.compute_state_error(task.goal + policy.memory.errors)[:, state_indices],
        samples=errors[:, state_indices],
        sample_records=policy.select_records(errors),
        grid_records=grid_records,
    )


def _select_phase_plane(plant: Plant) -> list[int]:
    """Return the indices of the dominant state and of its most coupled state (usually velocity)."""
    task = plant.task
    max_initial_error = np.abs(task.initial_state_bounds - task.goal).max(axis=0)
    primary_index = int(
        np.lexsort(
            (-task.state_weights * max_initial_error**2, ~task.wrap, ~task.active_state_mask)
        )[0]
    )
    coupling = (
        np.abs(plant.smooth_dynamics.linearize(task.goal, task.equilibrium_input)[0][primary_index])
        + task.active_state_mask
    )
    coupling[primary_index] = -1
    return [primary_index, int(coupling.argmax())]
