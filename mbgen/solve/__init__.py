"""Optimal control in floating point: LQR, iLQR and DDP, and value iteration."""

from mbgen.solve.descent import SolverOptions
from mbgen.solve.ilqr import Solver, Trajectories
from mbgen.solve.receding import RecedingHorizon
from mbgen.solve.riccati import LqrSolution, design_lqr, solve_lqr
from mbgen.solve.search import (
    estimate_search_work,
    replace_if_better,
    select_best_trajectories,
    solve_multistart,
)
from mbgen.solve.value_iteration import (
    ValueFunctionPolicy,
    iterate_values,
    supports_value_iteration,
)

__all__ = [
    "LqrSolution",
    "RecedingHorizon",
    "Solver",
    "SolverOptions",
    "Trajectories",
    "ValueFunctionPolicy",
    "design_lqr",
    "estimate_search_work",
    "iterate_values",
    "replace_if_better",
    "select_best_trajectories",
    "solve_lqr",
    "solve_multistart",
    "supports_value_iteration",
]
