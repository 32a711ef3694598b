"""Decide whether a table could improve on a regulator."""

from mbgen.arrays import Floats
from mbgen.execution.context import create_rng
from mbgen.memory import compute_regulator_cost_ratio
from mbgen.synthesis.candidates import NEAR_BEST_RATIO
from mbgen.task import Plant

_START_COUNT = 16


def is_regulator_near_optimal(plant: Plant, gain: Floats) -> bool:
    """Return whether the saturated `gain` (nu, nx) is within 1% of optimal on the ideal plant."""
    task = plant.task
    rng = create_rng(plant.seed, "regulator optimality")
    starts = task.compute_state_error(task.draw_initial_states(rng, _START_COUNT))
    return compute_regulator_cost_ratio(plant, gain, starts) <= NEAR_BEST_RATIO
