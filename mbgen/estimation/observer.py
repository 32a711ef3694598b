"""Design the observer that estimates the full state from the rig's sensors.

The range of the wrapped angles is divided into sectors. Each has the linearization of the
dynamics and of the measurement function at its centre, and the steady-state Kalman gain for their
residuals on closed-loop states. The filter thus weights the model near the goal, and the sensors in
a fast swing.

Each disturbance and each sensor bias is a further state. Only the goal's sector corrects them,
since the errors of the model in a swing would pass for a load or a bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mbgen.arrays import Bools, Floats, Ints
from mbgen.estimation.constant_states import add_bias_variances, design_goal_filter
from mbgen.estimation.detectability import check_detectability
from mbgen.estimation.disturbance_model import augment_linearization
from mbgen.estimation.initialization import (
    Initialization,
    design_initialization,
    find_calibrated_readings,
)
from mbgen.estimation.kalman import FilterModel, KalmanFilter, solve_kalman_filter
from mbgen.estimation.sector_choice import choose_sector_grid
from mbgen.estimation.sector_grid import SectorGrid
from mbgen.estimation.sector_models import (
    SectorModels,
    compute_reading_variances,
    estimate_noise,
    linearize_sectors,
)
from mbgen.policy import Memory
from mbgen.task import Plant

_MAX_VARIANCE_RATIO = 1.05  # of any state's error, without and with the readings that are left out


@dataclass(frozen=True)
class Estimator:
    """A gain-scheduled Kalman filter.

    In sector s, with the state error e and the terms t = (e - centre, input, 1), the prediction
    adds `models[s] @ t` to e. Readings y then add `gains[s] @ innovation`, where the innovation is
    `y - goal_readings - outputs[s] @ t`. The n estimates are the plant's states, the disturbances
    and then the biases.
    """

    grid: SectorGrid
    models: Floats
    """(sectors, n, n + nu + 1)"""
    outputs: Floats
    """(sectors, readings, n + nu + 1)"""
    gains: Floats
    """(sectors, n, readings)"""
    goal_readings: Floats
    """(readings,) The exact values at the goal, in SI units."""
    biased_readings: Ints
    """(biases,) The reading of each estimated bias."""
    initialization: Initialization
    innovation_deviations: Floats
    """(readings,) The standard deviation of each innovation, in the sector where it is largest."""
    max_readings: Floats
    """(readings,) The largest distance from `goal_readings` on closed-loop states."""


def design_estimators(
    plants: Sequence[Plant], memories: Sequence[Memory], state_scale: Floats
) -> list[Estimator]:
    """Return the observer of each goal's plant, with process noise estimated on its memory.

    They have the same sectors. With no sensors, the readings are the states, in units of
    `state_scale` (nx,).
    """
    for plant in plants:
        check_detectability(plant)
    plants = [replace(plant, sensors=plant.sensors.decoded) for plant in plants]
    grid = choose_sector_grid(plants, memories, state_scale)
    return [
        _design_estimator(plant, memory, state_scale, grid)
        for plant, memory in zip(plants, memories, strict=True)
    ]


def _design_estimator(
    plant: Plant, memory: Memory, state_scale: Floats, grid: SectorGrid
) -> Estimator:
    sensors, nx = plant.sensors, plant.task.nx
    sectors = linearize_sectors(plant, grid)
    variances = compute_reading_variances(plant, state_scale)
    is_calibrated = find_calibrated_readings(plant, variances)
    models, max_readings = estimate_noise(plant, sectors, memory, state_scale)
    filters, biased_readings = _design_filters(plant, models, is_calibrated)
    if (sensors.state_indices < 0).any():
        is_used = _find_informative_readings(plant, filters)
        models = [model.select_readings(is_used) for model in models]
        filters, biased_readings = _design_filters(plant, models, is_calibrated)
        filters = [sector_filter.remove_negligible_gains() for sector_filter in filters]

        # A bias that is not observable keeps the value that `_init` measured.
        held_readings = np.setdiff1d(np.flatnonzero(is_calibrated & is_used), biased_readings)
        biased_readings = np.r_[biased_readings, held_readings]

    count = nx + len(plant.disturbances) + len(biased_readings)
    return Estimator(
        grid,
        *_append_constants(plant, sectors, models[0], biased_readings),
        np.array([np.pad(each.gain, ((0, count - len(each.gain)), (0, 0))) for each in filters]),
        sectors.goal_readings,
        biased_readings,
        design_initialization(plant, variances, biased_readings),
        np.sqrt(np.max([each.innovation_variances for each in filters], axis=0)),
        max_readings,
    )


def _design_filters(
    plant: Plant, models: list[FilterModel], is_calibrated: Bools
) -> tuple[list[KalmanFilter], Ints]:
    """Return the filter of each sector, and the readings whose bias the first one estimates."""
    goal_filter, biased_readings = design_goal_filter(plant, models[0], is_calibrated)
    is_removed = is_calibrated | np.isin(np.arange(len(is_calibrated)), biased_readings)
    others = [solve_kalman_filter(add_bias_variances(plant, m, is_removed)) for m in models[1:]]
    return [goal_filter, *others], biased_readings


def _find_informative_readings(plant: Plant, filters: list[KalmanFilter]) -> Bools:
    """Return the mask (readings,) of those without which some sector's estimate is worse."""
    sensors, nx = plant.sensors, plant.task.nx
    is_active, constant_count = plant.task.active_state_mask, nx + len(plant.disturbances)

    def is_sufficient(full: KalmanFilter, is_used: Bools) -> bool:
        model = full.model.select_readings(is_used).remove_unread_states(constant_count)
        was_undetectable = full.model.find_undetectable_states()[:constant_count]
        if (model.find_undetectable_states()[:constant_count] != was_undetectable).any():
            return False
        variances = solve_kalman_filter(model).state_variances[:nx]
        return bool((variances <= _MAX_VARIANCE_RATIO * full.state_variances[:nx])[is_active].all())

    is_used = np.ones(sensors.channel_count, bool)
    sensitivities = np.array([np.abs(each.model.c[:, :nx]).max(axis=1) for each in filters])
    for reading in np.argsort(sensitivities.max(axis=0), kind="stable"):
        if not sensors.linear_mask[reading]:
            is_used[reading] = False
            is_used[reading] = not all(is_sufficient(each, is_used) for each in filters)
    return is_used


def _append_constants(
    plant: Plant, sectors: SectorModels, goal_model: FilterModel, biased_readings: Ints
) -> tuple[Floats, Floats]:
    """Return `Estimator.models` and `Estimator.outputs`."""
    task, nx = plant.task, plant.task.nx
    load_end = nx + len(plant.disturbances)
    count = load_end + len(biased_readings)
    models, outputs = (
        np.insert(rows, [nx] * (count - nx), 0, axis=-1)
        for rows in (sectors.models, sectors.outputs)
    )
    for model, centre in zip(models, sectors.grid.centres, strict=True):
        a = augment_linearization(plant, task.goal + centre, goal_model.a, goal_model.c)[0]
        model[:, nx:load_end] = a[:nx, nx:]
    outputs[:, biased_readings, np.arange(load_end, count)] = 1
    return np.pad(models, ((0, 0), (0, count - nx), (0, 0))), outputs
