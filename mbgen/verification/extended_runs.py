"""Continue some validation runs long past the hold, and measure the loop at rest."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mbgen.execution.context import ExecutionContext
from mbgen.simulation import Controller, Scenarios, SimulationResults, run_scenarios
from mbgen.task import Plant, get_input_unit
from mbgen.verification.diagnosis import describe_failures

_HOLD_FACTOR = 10
_RUN_FRACTION, _MAX_RUN_COUNT = 0.05, 500


@dataclass(frozen=True)
class StateAtRest:
    unit: str
    steady_error: float
    """The magnitude of the mean error."""
    ripple: float
    """From peak to peak."""


@dataclass(frozen=True)
class InputAtRest:
    unit: str
    offset: float
    """The magnitude of the mean command, less the equilibrium input."""
    change: float
    """RMS, from one step to the next."""
    range: float | None
    """From the lower limit to the upper. None if it has none."""


@dataclass(frozen=True)
class ExtendedRuns:
    """`states` and `inputs` give the worst of the runs, over the second half of `hold_s`."""

    hold_s: float
    run_count: int
    late_failure_count: int
    """Runs that succeeded for the problem's own hold, and failed afterwards."""
    causes: tuple[str, ...]
    """Of the late failures."""
    states: dict[str, StateAtRest]
    """Empty if no run succeeded, as is `inputs`."""
    inputs: dict[str, InputAtRest]


def extend_runs(
    plant: Plant,
    controller: Controller,
    scenarios: Scenarios,
    runs: SimulationResults,
    context: ExecutionContext | None = None,
) -> ExtendedRuns | None:
    """Repeat the first successful `runs` of `scenarios` with a longer hold, if there are any."""
    task = plant.task
    count = min(math.ceil(_RUN_FRACTION * len(scenarios)), _MAX_RUN_COUNT)
    scenarios = scenarios[np.flatnonzero(runs.succeeded)[:count]]
    if not len(scenarios):
        return None
    hold_steps = _HOLD_FACTOR * max(task.steps - task.deadline, 1)
    plant = replace(plant, task=replace(task, steps=task.deadline + hold_steps))
    extended = run_scenarios(
        plant, controller, scenarios, context, stage="Hold longer", measured_steps=hold_steps // 2
    )

    states, inputs = {}, {}
    if extended.succeeded.any():
        mean, minimum, maximum, change = extended.statistics[extended.succeeded].swapaxes(0, 1)
        offsets, ripples, changes = np.max(
            [np.abs(mean), maximum - minimum, change], axis=1
        ).tolist()
        for index in np.flatnonzero(task.active_state_mask).tolist():
            unit = plant.layout.units[index]
            states[plant.layout.states[index]] = StateAtRest(unit, offsets[index], ripples[index])
        for index, span in enumerate(np.ptp(task.input_limits, axis=0).tolist()):
            inputs[plant.layout.inputs[index]] = InputAtRest(
                unit=get_input_unit(plant, index),
                offset=offsets[task.nx + index],
                change=changes[task.nx + index],
                range=span if math.isfinite(span) else None,
            )
    return ExtendedRuns(
        hold_s=hold_steps * task.period,
        run_count=len(scenarios),
        late_failure_count=int((~extended.succeeded).sum()),
        causes=describe_failures(plant, controller, scenarios, extended),
        states=states,
        inputs=inputs,
    )
