"""The response of the emitted C to a step of each setpoint across its whole range."""

from dataclasses import dataclass, replace

import numpy as np

from mbgen.analysis.sample_runs import find_settling_step
from mbgen.arrays import Floats
from mbgen.execution.context import ExecutionContext
from mbgen.simulation import Controller, Outcome, create_nominal_scenarios, run_scenarios
from mbgen.task import Plant

_RISE_FRACTIONS = (0.1, 0.9)


@dataclass(frozen=True)
class StepResponse:
    """A step from the lowest setpoint to the highest, on the nominal plant with no disturbance."""

    state_index: int
    setpoints: tuple[float, float]
    """Before and after the step, in SI units."""
    values: Floats
    """(steps + 1,) The state from the step on. It is shorter, or empty, if the run failed."""
    outcome: Outcome
    rise_s: float | None
    """From 10% to 90% of the step. None if the state never reaches 90%."""
    overshoot: float
    """As a fraction of the step."""
    settling_s: float | None
    """Until every state stays within its tolerance. None if the run failed."""


def measure_step_responses(plant: Plant, controller: Controller) -> list[StepResponse]:
    """Return a response for each setpoint. The others stay as near to their goal as they can."""
    task, bounds, count = plant.task, plant.task.setpoints.bounds, len(plant.task.setpoints)
    if not count:
        return []
    setpoints = np.where(np.eye(count, dtype=bool)[:, None], bounds, np.clip(0, *bounds))
    references = task.compute_reference(setpoints).state
    scenarios = replace(
        create_nominal_scenarios(plant, references[:, 0]),
        delays=np.full(count, plant.actuation.delay),
        setpoints=setpoints,
    )
    runs = run_scenarios(plant, controller, scenarios, ExecutionContext(1), trace_count=count)

    responses = []
    for row, index in enumerate(task.setpoints.state_indices.tolist()):
        states = runs.states[row, task.steps : runs.end_steps[row] + 1]
        (low, high), outcome = references[row, :, index].tolist(), Outcome(runs.outcomes[row])
        progress = (states[:, index] - low) / (high - low)
        start_steps, end_steps = (np.flatnonzero(progress >= level) for level in _RISE_FRACTIONS)
        settling_step = find_settling_step(plant, states - references[row, 1] + task.goal)
        responses.append(
            StepResponse(
                state_index=index,
                setpoints=(low, high),
                values=states[:, index],
                outcome=outcome,
                rise_s=(end_steps[0] - start_steps[0]) * task.period if len(end_steps) else None,
                overshoot=float(progress.max(initial=1)) - 1,
                settling_s=settling_step * task.period if outcome == Outcome.SUCCESS else None,
            )
        )
    return responses
