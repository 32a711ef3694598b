"""The linear model of each sector, and the covariances of its errors on closed-loop states."""

from dataclasses import dataclass

import numpy as np

from mbgen.arrays import Floats
from mbgen.estimation.detectability import mask_linearization
from mbgen.estimation.kalman import FilterModel
from mbgen.estimation.pushes import get_impulse_fraction
from mbgen.estimation.sector_grid import SectorGrid
from mbgen.execution.context import create_rng
from mbgen.policy import Memory
from mbgen.task import Plant, wrap_angles

_SAMPLE_COUNT = 2000
_MIN_SECTOR_SAMPLE_COUNT = 10
_MIN_SPREAD = 0.05
_MIN_SENSITIVITY = 1e-6


@dataclass(frozen=True)
class SectorModels:
    """As in `Estimator`, for the plant's own states."""

    grid: SectorGrid
    models: Floats
    outputs: Floats
    goal_readings: Floats


def linearize_sectors(plant: Plant, grid: SectorGrid) -> SectorModels:
    """Return the dynamics and the measurement function of `plant` at the centre of each sector."""
    task, sensors, centres = plant.task, plant.sensors, grid.centres
    equilibrium_inputs = np.tile(task.equilibrium_input, (len(grid), 1))
    a, b = plant.smooth_dynamics.linearize(task.goal + centres, equilibrium_inputs)
    drift = (
        plant.smooth_dynamics.predict(task.goal + centres, equilibrium_inputs)
        - task.goal
        - centres
        - b @ task.equilibrium_input
    )
    jacobians = [sensors.linearize(state, task.equilibrium_input) for state in task.goal + centres]
    c, d = map(np.array, zip(*jacobians, strict=True))
    centre_readings = sensors.measure(task.goal + centres, task.equilibrium_input)
    output_offsets = centre_readings - centre_readings[0] - d @ task.equilibrium_input

    a, c = mask_linearization(plant, a, c)
    models = np.concatenate([a - np.eye(task.nx), b, drift[..., None]], axis=-1)
    outputs = np.concatenate([c, d, output_offsets[..., None]], axis=-1)
    return SectorModels(grid, models, outputs, centre_readings[0])


def compute_reading_variances(plant: Plant, state_scale: Floats) -> Floats:
    """Return the variance (readings,) of each reading's rounding and noise."""
    sensors = plant.sensors
    counts_per_unit = sensors.counts_per_unit if sensors.reading_count else 1 / state_scale
    return np.asarray(1 / (12 * counts_per_unit**2) + sensors.noise**2)


def estimate_noise(
    plant: Plant, sectors: SectorModels, memory: Memory, state_scale: Floats
) -> tuple[list[FilterModel], Floats]:
    """Return the model of each sector, with the covariances of its residuals on `memory`.

    `state_scale` (nx,) has the units of the estimates. Also return `Estimator.max_readings`.
    """
    task, sensors = plant.task, plant.sensors
    errors, inputs, state_deltas, input_deltas, readings = _sample_transitions(plant, memory)
    indices = sectors.grid.locate(errors)
    relative_errors = wrap_angles(errors - sectors.grid.centres[indices], task.wrap)
    regressors = np.c_[relative_errors, inputs, np.ones(len(indices))]
    residuals = state_deltas - np.einsum("nij,nj->ni", sectors.models[indices], regressors)

    outputs = sectors.outputs[indices]
    output_residuals = readings - sectors.goal_readings - np.matvec(outputs, regressors)

    # If the delay is off by a period, a reading with feedthrough sees the neighbouring command.
    timing_errors = np.matvec(outputs[..., task.nx : -1], input_deltas)
    squared_errors = (output_residuals**2 + timing_errors**2) * ~sensors.linear_mask

    # Each step rounds an estimate twice. If every state is read and that does not count as noise,
    # the filter integrates the speeds, and its corrections of the positions round to zero.
    is_read = np.isin(np.arange(task.nx), sensors.state_indices)
    is_fully_read = is_read[task.active_state_mask].all()
    rounding_variances = is_fully_read * task.active_state_mask * state_scale**2 / 6

    sensor_variances, filter_models = compute_reading_variances(plant, state_scale), []
    for index, (model, output) in enumerate(zip(sectors.models, sectors.outputs, strict=True)):
        is_in_sector = indices == index
        rows = is_in_sector | (is_in_sector.sum() < _MIN_SECTOR_SAMPLE_COUNT)
        a, c = model[:, : task.nx] + np.eye(task.nx), output[:, : task.nx]
        variances = sensor_variances + squared_errors[rows].mean(axis=0)
        covariance = _estimate_process_covariance(residuals, residuals[rows])
        has_feedthrough = (np.abs(output[:, task.nx : -1]) > _MIN_SENSITIVITY).any(axis=1)
        impulses = _compute_impulse_variances(plant, a, c * ~has_feedthrough[:, None], variances)
        covariance += np.diag(impulses + rounding_variances)
        filter_models.append(FilterModel(a, c, covariance, variances, task.active_state_mask))
    return filter_models, np.abs(readings - sectors.goal_readings).max(axis=0)


def _sample_transitions(
    plant: Plant, memory: Memory
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return closed-loop errors and inputs, their changes in one period, and the readings.

    The plants are drawn from the spread.
    """
    task, rng = plant.task, create_rng(0, "estimator")
    rows = rng.integers(len(memory), size=_SAMPLE_COUNT)
    errors, offsets = memory.errors[rows], memory.offsets[rows]
    if plant.is_mirror_symmetric:
        signs = rng.choice([-1.0, 1.0], (_SAMPLE_COUNT, 1))
        errors, offsets = signs * errors, signs * offsets
    spread = np.maximum(plant.uncertainty.spread, _MIN_SPREAD)
    parameters = 1 + spread * rng.uniform(-1, 1, (_SAMPLE_COUNT, len(spread)))
    parameters[:, plant.layout.disturbances] = 1
    states, inputs = task.goal + errors, task.equilibrium_input + offsets
    applied_inputs = inputs + plant.actuation.deadband * rng.uniform(-0.5, 0.5, inputs.shape)
    arguments = states.T, applied_inputs.T, parameters.T
    next_states = np.asarray(plant.dynamics.step(*arguments)).T
    next_inputs = inputs + np.matvec(memory.gains[rows], next_states - states)

    # A measurement function has no dry friction, so it gets the input that has the same effect.
    if plant.dynamics is not plant.smooth_dynamics and plant.sensors.reads_motion:
        friction_deltas = next_states.T - np.asarray(plant.smooth_dynamics.step(*arguments))
        b = plant.smooth_dynamics.linearize(task.goal, task.equilibrium_input)[1]
        applied_inputs = applied_inputs + np.linalg.lstsq(b, friction_deltas)[0].T
    readings = plant.sensors.clip(plant.sensors.measure(states, applied_inputs, parameters))
    return (
        errors,
        inputs,
        next_states - states,
        next_inputs.clip(*task.input_limits) - inputs,
        readings,
    )


def _estimate_process_covariance(all_residuals: Floats, sector_residuals: Floats) -> Floats:
    """A variance floor from all sectors keeps the gain nonzero where the residuals vanish."""
    variance_floor = 1e-3 * np.mean(all_residuals**2, axis=0) + 1e-16
    covariance = sector_residuals.T @ sector_residuals / len(sector_residuals)
    return np.asarray(covariance + np.diag(variance_floor))


def _compute_impulse_variances(plant: Plant, a: Floats, c: Floats, variances: Floats) -> Floats:
    """Return process noise (nx,) for the unmodelled impulses that can change any velocity.

    In one period, it moves the readings of that velocity, or of its position, by
    `get_impulse_fraction` of their standard deviation.
    """
    velocities, joint_count = plant.layout.velocities, len(plant.layout.joints)
    position_rows = c[:, :joint_count] * ~plant.sensors.motion_mask[:, None]
    velocity_rows = c[:, velocities] * (np.abs(c[:, velocities]) > _MIN_SENSITIVITY)
    sensitivities = position_rows * a[:joint_count, velocities].diagonal() + velocity_rows
    information = (sensitivities**2 / variances[:, None]).sum(axis=0)
    impulse_variances = np.zeros(len(a))
    impulse_variances[velocities] = get_impulse_fraction(plant) ** 2 / np.where(
        information, information, np.inf
    )
    return impulse_variances
