"""The penalty on changing the input."""

import casadi as ca

from mbgen.arrays import Floats
from mbgen.task.costs.term import CostTerm, StepVariables
from mbgen.task.task import Task


class InputChangePenalty(CostTerm):
    """Half of each input's `change_weight` times the square of its change in one period."""

    is_penalty = True

    def evaluate[Values: (Floats, ca.SX)](self, task: Task, step: StepVariables[Values]) -> Values:
        penalty: Values = (step.offset - step.previous_offset) ** 2 @ task.change_weights / 2
        return penalty
