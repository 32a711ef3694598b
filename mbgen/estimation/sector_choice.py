"""Choose the angles on which the observer is scheduled, and the sectors of each."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from mbgen.arrays import Floats
from mbgen.errors import InputError
from mbgen.estimation.kalman import solve_kalman_filter
from mbgen.estimation.sector_grid import SectorGrid
from mbgen.estimation.sector_models import estimate_noise, linearize_sectors
from mbgen.policy import Memory
from mbgen.task import Plant

_SINGLE_ANGLE_BITS = 3
_TOTAL_SECTOR_COUNT, _MIN_BITS = 16, 2  # with several angles: over all goals, and for each goal
_MIN_LOG_GAIN = 0.2  # in the product of the variances, for more sectors than a single angle has


def choose_sector_grid(
    plants: Sequence[Plant], memories: Sequence[Memory], state_scale: Floats
) -> SectorGrid:
    """Return one grid for the `plants` of all goals, with estimates in units of `state_scale`.

    With several wrapped angles, each bit goes to the one where it lowers the estimation error most.
    """
    task = plants[0].task
    angles, grid = np.flatnonzero(task.wrap & task.active_state_mask), SectorGrid((0,) * task.nx)
    if len(angles) <= 1:
        return grid.add_bits(int(angles[0]), _SINGLE_ANGLE_BITS) if len(angles) else grid

    @cache
    def compute_total_error(grid: SectorGrid) -> float:
        goals = zip(plants, memories, strict=True)
        return sum(_compute_log_variance(*goal, state_scale, grid) for goal in goals)

    for _ in range(max((_TOTAL_SECTOR_COUNT // len(plants)).bit_length() - 1, _MIN_BITS)):
        finer = min(map(grid.add_bits, angles.tolist()), key=compute_total_error)
        is_optional = sum(grid.bits) >= _SINGLE_ANGLE_BITS
        if is_optional and compute_total_error(finer) > compute_total_error(grid) - _MIN_LOG_GAIN:
            break
        grid = finer
    return grid


def _compute_log_variance(
    plant: Plant, memory: Memory, state_scale: Floats, grid: SectorGrid
) -> float:
    """Return the sum over the states of the logarithm of their mean error variance on `memory`."""
    models, _ = estimate_noise(plant, linearize_sectors(plant, grid), memory, state_scale)
    try:
        state_variances = np.array([solve_kalman_filter(each).state_variances for each in models])
    except InputError:  # at the centre of a sector, the sensors reveal too little
        return math.inf
    mean_variances = state_variances[grid.locate(memory.errors)].mean(axis=0)
    return float(np.log(mean_variances[plant.task.active_state_mask] + 1e-300).sum())
