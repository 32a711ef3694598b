"""One observer for several goals: its coefficients are scheduled on the goal as on the sector."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from mbgen.arrays import Floats, Ints
from mbgen.estimation.initialization import design_initialization
from mbgen.estimation.observer import Estimator
from mbgen.estimation.sector_models import compute_reading_variances
from mbgen.task import Plant


def join_estimators(
    plant: Plant, estimators: Sequence[Estimator], state_scale: Floats
) -> Estimator:
    """Return the observer with the sectors of each of `estimators`, one for each goal of `plant`.

    The terms of a sector stay relative to its goal. Its outputs become relative to the readings at
    the first goal. `state_scale` (nx,) is as in `design_estimators`.
    """
    first, load_end = estimators[0], plant.task.nx + len(plant.disturbances)
    biased_readings = np.unique(np.concatenate([each.biased_readings for each in estimators]))
    models, outputs, gains = zip(
        *(_extend_biases(each, biased_readings, load_end) for each in estimators), strict=True
    )
    for goal_outputs, estimator in zip(outputs, estimators, strict=True):
        goal_outputs[..., -1] += estimator.goal_readings - first.goal_readings
    plant = replace(plant, sensors=plant.sensors.decoded)
    max_readings = [
        np.abs(each.goal_readings - first.goal_readings) + each.max_readings for each in estimators
    ]
    variances = compute_reading_variances(plant, state_scale)
    return Estimator(
        first.grid,
        np.concatenate(models),
        np.concatenate(outputs),
        np.concatenate(gains),
        first.goal_readings,
        biased_readings,
        design_initialization(plant, variances, biased_readings),
        np.array([each.innovation_deviations for each in estimators]).max(axis=0),
        np.max(max_readings, axis=0),
    )


def _extend_biases(
    estimator: Estimator, biased_readings: Ints, load_end: int
) -> tuple[Floats, Floats, Floats]:
    """Return the models, outputs and gains of `estimator`, with each of `biased_readings`.

    A bias that only another goal estimates is subtracted, but not corrected.
    """
    count, old_count = load_end + len(biased_readings), estimator.models.shape[1]
    indices = np.r_[:load_end, load_end + biased_readings.searchsorted(estimator.biased_readings)]
    row_map = np.eye(count)[:, indices]
    column_map = block_diag(row_map.T, np.eye(estimator.models.shape[2] - old_count))
    outputs = estimator.outputs @ column_map
    outputs[:, biased_readings, np.arange(load_end, count)] = 1
    return row_map @ estimator.models @ column_map, outputs, row_map @ estimator.gains
