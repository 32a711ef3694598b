"""The quadratic cost of the state error and the input offset."""

import casadi as ca

from mbgen.arrays import Floats
from mbgen.task.costs.term import CostTerm, StepVariables
from mbgen.task.task import Task


class TrackingCost(CostTerm):
    """(e'Qe + w'Rw) / 2, where Q and R have the `weight` of each state and input."""

    is_penalty = False

    def evaluate[Values: (Floats, ca.SX)](self, task: Task, step: StepVariables[Values]) -> Values:
        state_cost = step.state_cost_scale * (step.error**2 @ task.state_weights)
        cost: Values = (state_cost + step.offset**2 @ task.input_weights) / 2
        return cost
