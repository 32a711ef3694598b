"""The cost of one control step, as a sum of terms. `COST_TERMS` is their registry."""

import casadi as ca
import numpy as np

from mbgen.arrays import Floats
from mbgen.task.costs.input_change import InputChangePenalty
from mbgen.task.costs.state_limits import StateLimitPenalty
from mbgen.task.costs.term import CostTerm, StepVariables
from mbgen.task.costs.tracking import TrackingCost
from mbgen.task.task import Task

COST_TERMS: list[CostTerm] = [TrackingCost(), StateLimitPenalty(), InputChangePenalty()]

__all__ = [
    "COST_TERMS",
    "CostTerm",
    "StepVariables",
    "compute_cost",
    "sum_cost_terms",
]


def sum_cost_terms[Values: (Floats, ca.SX)](
    task: Task, step: StepVariables[Values], is_penalty: bool | None = None
) -> Values:
    """Return the sum of all terms at `step`, or of those with the given `is_penalty`."""
    terms = [term for term in COST_TERMS if is_penalty in (None, term.is_penalty)]
    total: Values = sum(term.evaluate(task, step) for term in terms)  # type: ignore[assignment]
    return total


def compute_cost(task: Task, errors: Floats, offsets: Floats) -> Floats:
    """Return the reported cost (...,) of one step at `errors` (..., nx) and `offsets` (..., nu)."""
    step = StepVariables(errors, offsets, offsets)
    return np.asarray(sum_cost_terms(task, step, is_penalty=False))
