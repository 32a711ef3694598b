"""The effort that each stage of the size search spends on tuning."""

from dataclasses import dataclass, replace

from mbgen.synthesis.tune import TuningOptions

FAILURE_WEIGHT = 30
"""Of the failure rate, in typical costs, where success matters most."""


@dataclass(frozen=True)
class ConvergenceOptions:
    tuning: TuningOptions
    min_improvement: float
    """The tuning is repeated while it lowers the score by this fraction."""
    run_count: int = 6000
    failure_weight: float = 0.0
    """The score is the mean loss of `run_count` runs, plus this times their failure rate."""
    max_round_count: int = 6


SHORTLIST_TUNING = TuningOptions(60, (0.1, 0.08), pair_count=64, scenarios_per_pair=4)
"""Of a table with spare records, so that pruning finds the least useful ones."""
TEACHER_TUNING = TuningOptions(200, (0.12, 0.025), learning_rate=0.4)
"""Of the first nearest-neighbour table, from which all others descend."""
SMALL_TEACHER_TUNING = TuningOptions(80, (0.06, 0.03), pair_count=64, learning_rate=0.3)
"""Of each smaller one, enough for distillation."""
NEAREST_TUNING = TuningOptions(150, (0.1, 0.02), hard_fraction=0.1)
"""Of a nearest-neighbour table that may be selected."""
HARDENING_TUNING = TuningOptions(150, (0.04, 0.012), hard_fraction=0.2, outlier_scale=1.5)
"""Of the selected table, while it still fails in some scenarios."""
SCREENING_TUNING = TuningOptions(
    100, (0.06, 0.04), pair_count=64, scenarios_per_pair=4, learning_rate=0.3
)
"""Of each teacher's best student. Small perturbations preserve its thin regions."""
STUDENT_TUNINGS = (
    TuningOptions(200, (0.05, 0.025), scenarios_per_pair=4, learning_rate=0.3),
    TuningOptions(200, (0.14, 0.03), scenarios_per_pair=4, learning_rate=0.4),
)
"""Alternatives for the best student of each size. Large perturbations improve a poor one."""

# A row that few runs reach has a noisy gradient, and drifts in proportion to the learning rate. So
# a large tree takes many small steps, and explores by its perturbations instead.
SUBDIVIDED_TUNING = TuningOptions(
    400,
    (0.16, 0.035),
    hard_fraction=0.0,
    scenarios_per_pair=4,
    learning_rate=0.25,
    outlier_scale=0.1,
)
"""Of a student whose regions have just been split."""
RELIABLE_TUNING = TuningOptions(
    400, (0.2, 0.04), hard_fraction=0.2, scenarios_per_pair=4, learning_rate=0.3, outlier_scale=0.5
)
"""Instead of that, if the student fails too often."""

CONVERGENCE = ConvergenceOptions(TuningOptions(300, (0.06, 0.015), learning_rate=0.35), 0.003)
"""Of a student as it was distilled."""
_SUBDIVIDED_POLISHING = replace(
    SUBDIVIDED_TUNING, step_count=700, sigmas=(0.12, 0.03), learning_rate=0.15
)
SUBDIVIDED_DRAFT_CONVERGENCE = ConvergenceOptions(_SUBDIVIDED_POLISHING, 0.02, 12000)
"""Of one that was subdivided."""
BUDGET_DRAFT_CONVERGENCE = replace(SUBDIVIDED_DRAFT_CONVERGENCE, min_improvement=0.003)
"""Instead of that with a flash budget, which asks for the lowest cost within it."""
SUBDIVIDED_CONVERGENCE = ConvergenceOptions(
    replace(_SUBDIVIDED_POLISHING, step_count=250, sigmas=(0.06, 0.025)), 0.015
)
"""Of such a student again, on the rig or in another layout."""
RECOVERY = ConvergenceOptions(
    replace(RELIABLE_TUNING, step_count=250, learning_rate=0.5), 0.1, 12000, FAILURE_WEIGHT
)
"""Of one that fails in many runs."""
RELIABLE_CONVERGENCE = ConvergenceOptions(
    replace(RELIABLE_TUNING, sigmas=(0.1, 0.025), learning_rate=0.25), 0.02, 20000, FAILURE_WEIGHT
)
"""Of one that needed more records to succeed."""
RELIABLE_DRAFT_CONVERGENCE = replace(RELIABLE_CONVERGENCE, min_improvement=0.01)
"""Of such a student, before its records double again."""
