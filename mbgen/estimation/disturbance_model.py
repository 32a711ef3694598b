"""Append the disturbances to a linear model, as states that stay constant."""

import numpy as np

from mbgen.arrays import Floats
from mbgen.task import Plant

_DIFFERENCE_STEP = 1e-3


def augment_linearization(
    plant: Plant, state: Floats, a: Floats, c: Floats
) -> tuple[Floats, Floats]:
    """Return `a` (nx, nx) and `c` (channels, nx) at `state`, for nx + nd states."""
    task, layout, count = plant.task, plant.layout, len(plant.disturbances)
    if not count:
        return a, c

    def predict(step: float) -> Floats:
        input_changes, parameter_changes = np.split(step * plant.disturbances.directions, [task.nu])
        parameters = np.ones((layout.parameter_count, count))
        parameters[layout.disturbances] += parameter_changes
        inputs = task.equilibrium_input[:, None] + input_changes
        return np.asarray(plant.smooth_dynamics.step(state, inputs, parameters))

    effects = (predict(_DIFFERENCE_STEP) - predict(-_DIFFERENCE_STEP)) / (2 * _DIFFERENCE_STEP)
    a = np.block([[a, effects], [np.zeros((count, task.nx)), np.eye(count)]])
    return a, np.pad(c, ((0, 0), (0, count)))
