"""A cheaper training environment, for the stages that only have to find a table's rough shape.

An observer takes most of the time of a simulated step, and its estimate is close to the true state
with no delay. So those stages train on that state, and only the last tuning sees the rig. A table
does not depend on the control rate, so they also lower a rate that is high for the plant.
"""

from dataclasses import replace

import numpy as np

from mbgen.arrays import Floats
from mbgen.codegen import ControllerSpec
from mbgen.execution.context import ExecutionContext
from mbgen.model.dynamics import select_integrator
from mbgen.policy import Memory
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.system import CommandFilter
from mbgen.task import Plant

# A lower rate adds about 0.5% to the final cost, so it must save most of the steps.
_MIN_DECIMATION, _MAX_DECIMATION, _MIN_HORIZON_STEPS = 4, 8, 100
_GAIN_FACTORS = (1.0, 1.4, 2.0)
_MAX_INTEGRATOR_ERROR, _SAMPLE_COUNT = 0.02, 200


def create_draft_environment(
    environment: TrainingEnvironment, memory: Memory, context: ExecutionContext
) -> TrainingEnvironment:
    """Return an environment in which the goal's law is fixed. It may be `environment` itself."""
    plant, formats = environment.plant, environment.spec.formats
    if plant.has_reference:
        return environment
    decimation = choose_decimation(plant, memory)
    if decimation == 1 and not plant.has_loop:
        return environment if plant.has_ideal_rig else environment.fix_goal_law()
    plant = replace(plant.create_idealized_plant(), uncertainty=plant.uncertainty)
    if decimation > 1:
        plant = decimate_plant(plant, memory, decimation)

    # The filter moves from the C to the simulated plant.
    no_filter = CommandFilter(np.full(plant.task.nu, np.inf), np.ones(plant.task.nu))
    spec = ControllerSpec(
        replace(plant, actuation=replace(plant.actuation, command_filter=no_filter)),
        replace(formats, deadband=np.zeros_like(formats.deadband)),
    )
    return TrainingEnvironment(spec, memory, context, plant.actuation.command_filter)


def choose_decimation(plant: Plant, memory: Memory) -> int:
    """Return the most periods for which the goal's law can hold a command, and keep its margin."""
    max_decimation = min(_MAX_DECIMATION, plant.task.horizon // _MIN_HORIZON_STEPS)
    if max_decimation < _MIN_DECIMATION:
        return 1
    gains = [factor * memory.gains[0] for factor in _GAIN_FACTORS]
    stable_gains = [gain for gain in gains if _is_stable(plant, gain, 1)]
    for decimation in range(max_decimation, _MIN_DECIMATION - 1, -1):
        if stable_gains and all(_is_stable(plant, gain, decimation) for gain in stable_gains):
            return decimation
    return 1


def _is_stable(plant: Plant, gain: Floats, decimation: int) -> bool:
    """The loop has no rig effects. Its state is the error and the previous command."""
    task, is_active = plant.task, plant.task.active_state_mask
    dynamics = plant.smooth_dynamics.repeat_period(decimation)
    a, b = dynamics.linearize(task.goal, task.equilibrium_input)
    filter_gains = plant.actuation.command_filter.decimate(decimation).gains
    command = np.c_[filter_gains[:, None] * gain[:, is_active], np.diag(1 - filter_gains)]
    drift = np.pad(a[np.ix_(is_active, is_active)], ((0, 0), (0, task.nu)))
    poles = np.linalg.eigvals(np.r_[drift + b[is_active] @ command, command])
    return bool(np.abs(poles).max() < 1)


def decimate_plant(plant: Plant, memory: Memory, decimation: int) -> Plant:
    """Return `plant` with `decimation` times its period, and about the same cost for any run.

    `plant` has no rig effects. Its integrator must be accurate only at the records of `memory`.
    """
    task, command_filter = plant.task, plant.actuation.command_filter.decimate(decimation)
    task = replace(
        task,
        rate_hz=task.rate_hz / decimation,
        horizon=task.horizon // decimation,
        deadline=max(task.deadline // decimation, 1),
        steps=max(task.steps // decimation, 1),
        state_weights=task.state_weights * decimation,
        input_weights=task.input_weights * decimation,
        # A filtered command changes gradually. Any other jumps, by as much at any rate.
        change_weights=task.change_weights / (decimation if command_filter else 1),
    )
    records = memory[:: 1 + len(memory) // _SAMPLE_COUNT]
    dynamics = select_integrator(
        plant.dynamics.repeat_period(decimation),
        plant.runge_kutta_step,
        task.period,
        task.goal + records.errors,
        np.clip(task.equilibrium_input + records.offsets, *task.input_limits),
        _MAX_INTEGRATOR_ERROR,
    )
    return replace(
        plant,
        task=task,
        actuation=replace(plant.actuation, period=task.period, command_filter=command_filter),
        dynamics=dynamics,
        smooth_dynamics=plant.smooth_dynamics.repeat_period(decimation),
    )
