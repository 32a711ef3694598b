"""The penalty on approaching a state's limit."""

import casadi as ca
import numpy as np

from mbgen.arrays import Floats
from mbgen.task.costs.term import CostTerm, StepVariables
from mbgen.task.task import Task

_START_FRACTION = 0.85  # of the distance from the goal to a limit
_COST_MULTIPLE = 20


class StateLimitPenalty(CostTerm):
    """Zero well inside the limits, and quadratic from `_START_FRACTION` of each.

    At a limit it is `_COST_MULTIPLE` times the sum of the worst initial state's cost and the cost
    of an error of pi in every wrapped angle.
    """

    is_penalty = True

    def evaluate[Values: (Floats, ca.SX)](self, task: Task, step: StepVariables[Values]) -> Values:
        initial_errors = task.compute_state_error(task.initial_state_bounds)
        worst_cost = ((initial_errors**2 + task.wrap * np.pi**2) @ task.state_weights).max() / 2
        fmax = ca.fmax if isinstance(step.error, ca.SX) else np.fmax
        lower, upper = (
            fmax(0, step.error @ np.diag(1 / limit_errors) - _START_FRACTION) ** 2
            for limit_errors in task.state_limits - task.goal
        )
        weights = np.full(task.nx, _COST_MULTIPLE * worst_cost / (1 - _START_FRACTION) ** 2)
        penalty: Values = (lower + upper) @ weights
        return penalty
