"""Acceptance, Monte Carlo runs, stability and margins of the compiled C."""

from mbgen.verification.acceptance import (
    AcceptanceCriteria,
    Verdict,
    choose_run_count,
    decide_verdict,
)
from mbgen.verification.margins import Margin, Margins, find_margins
from mbgen.verification.monte_carlo import ValidationRuns, draw_validation_scenarios, judge
from mbgen.verification.stability import Stability
from mbgen.verification.stress import Stress, run_robustness_tests

__all__ = [
    "AcceptanceCriteria",
    "Margin",
    "Margins",
    "Stability",
    "Stress",
    "ValidationRuns",
    "Verdict",
    "choose_run_count",
    "decide_verdict",
    "draw_validation_scenarios",
    "find_margins",
    "judge",
    "run_robustness_tests",
]
