"""Evaluate candidate tables on common scenarios, and select one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mbgen.arrays import Floats
from mbgen.boards import Footprint, measure
from mbgen.codegen import emit_c
from mbgen.config import Budget
from mbgen.fixed_point import Table, quantize_policy
from mbgen.policy import Policy
from mbgen.synthesis.environment import TrainingEnvironment

_RUN_COUNT = 6000
NEAR_BEST_RATIO = 1.01
HOPELESS_FAILURE_RATE = 0.5  # more records fix a marginal rate, but not insufficient actuation


@dataclass(frozen=True)
class EvaluatedCandidate:
    """A table, and its results on the compiled model."""

    policy: Policy
    table: Table
    max_errors: Floats
    """(nx,) The maximum absolute state error over the successful runs."""
    footprint: Footprint
    failure_rate: float
    stressed_failure_rate: float
    """With pushes and model errors."""
    mean_cost: float

    def __str__(self) -> str:
        return (
            f"{len(self.table)} x {self.policy.partition.name}: cost {self.mean_cost:.5g}, "
            f"failure rate {self.failure_rate:.2%} ({self.stressed_failure_rate:.2%} stressed), "
            f"{self.footprint.flash_bytes} B, {self.footprint.instructions} instructions"
        )


class CandidateEvaluator:
    """Uses the same scenarios for every table, to keep sampling noise out of comparisons."""

    def __init__(self, environment: TrainingEnvironment) -> None:
        self._environment = environment
        self._scenarios = environment.draw_nominal_scenarios(
            _RUN_COUNT
        ) + environment.draw_mixed_scenarios(_RUN_COUNT)

    def evaluate_candidate(self, policy: Policy) -> EvaluatedCandidate:
        """Quantize `policy`, run it on the nominal and mixed scenarios, and measure its C."""
        environment = self._environment
        table = quantize_policy(environment.spec.formats, policy)
        rollouts = environment.rollout_engine.run_table(table, self._scenarios)
        nominal, stressed = rollouts.failed.reshape(2, -1)
        max_errors = rollouts.max_errors[~rollouts.failed].max(axis=0, initial=0)
        footprint = measure(emit_c(environment.spec, table, max_errors), environment.plant)
        return EvaluatedCandidate(
            policy=policy,
            table=table,
            max_errors=max_errors,
            footprint=footprint,
            failure_rate=float(nominal.mean()),
            stressed_failure_rate=float(stressed.mean()),
            mean_cost=math.inf
            if nominal.all()
            else float(rollouts.costs[:_RUN_COUNT][~nominal].mean()),
        )


def fits_budget(footprint: Footprint, budget: Budget) -> bool:
    """Return whether `footprint` is within the flash and instruction limits of `budget`."""
    fits_flash = footprint.flash_bytes <= (budget.flash_bytes or math.inf)
    return fits_flash and footprint.instructions <= (budget.instructions or math.inf)


def select_candidate(
    candidates: Sequence[EvaluatedCandidate],
    budget: Budget,
    success_rate: float,
    baseline: EvaluatedCandidate | None = None,
) -> int:
    """Return the index of the smallest of the most reliable tables within 1% of their best cost.

    Only tables that meet `success_rate` and `budget` are eligible. If none is within the budget,
    the smallest that passes shows the user what budget is needed. Size is flash times instructions,
    so that a scan does not beat a much faster tree by a few bytes. If `baseline`, one of
    `candidates`, passes within the budget, no table with a higher cost is eligible.
    """
    by_size = sorted(range(len(candidates)), key=lambda i: candidates[i].footprint.flash_bytes)
    max_failure_rate = max(
        min(candidate.failure_rate for candidate in candidates), 1 - success_rate
    )
    passing = [i for i in by_size if candidates[i].failure_rate <= max_failure_rate]
    eligible = [i for i in passing if fits_budget(candidates[i].footprint, budget)] or passing[:1]
    is_reliable = baseline is not None and baseline.failure_rate <= (1 - success_rate) / 3
    if baseline and is_reliable and any(candidates[i] is baseline for i in eligible):
        eligible = [i for i in eligible if candidates[i].mean_cost <= baseline.mean_cost]

    # A difference of one run is within the sampling noise.
    failure_scores = {
        i: candidates[i].failure_rate + candidates[i].stressed_failure_rate / 5 for i in eligible
    }
    most_reliable = [
        i for i in eligible if failure_scores[i] <= min(failure_scores.values()) + 1.01 / _RUN_COUNT
    ]
    min_cost = min(candidates[i].mean_cost for i in most_reliable)
    near_best = {
        i: candidates[i].footprint
        for i in most_reliable
        if candidates[i].mean_cost <= NEAR_BEST_RATIO * min_cost
    }
    return min(near_best, key=lambda i: near_best[i].flash_bytes * near_best[i].instructions)
