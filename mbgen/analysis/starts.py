"""Success and cost as functions of the initial state."""

from dataclasses import dataclass

import numpy as np

from mbgen.arrays import Floats, Ints
from mbgen.task import Task
from mbgen.verification import ValidationRuns

_BIN_COUNT = 10


@dataclass(frozen=True)
class SuccessHistogram:
    """Run and success counts in equal bins of one state's initial range."""

    state: int
    runs: list[int]
    successes: list[int]


def compute_success_histograms(
    task: Task, validation_runs: ValidationRuns
) -> list[SuccessHistogram]:
    """Return a histogram for each state whose initial value varies."""
    return [
        SuccessHistogram(
            state_index,
            np.bincount(bins, minlength=_BIN_COUNT).tolist(),
            np.bincount(bins[validation_runs.runs.succeeded], minlength=_BIN_COUNT).tolist(),
        )
        for state_index, bins in _assign_bins(
            task, validation_runs.scenarios.initial_states
        ).items()
    ]


def select_explanatory_states(task: Task, validation_runs: ValidationRuns) -> list[int]:
    """Return the indices of up to two states whose initial values best explain the outcomes.

    With fewer than 30 successes or 30 failures, they explain the cost instead.
    """
    succeeded = validation_runs.runs.succeeded
    values = (
        succeeded if min(succeeded.sum(), (~succeeded).sum()) >= 30 else validation_runs.runs.costs
    )
    values = values - values.mean()

    def compute_explained_variance(bins: Ints) -> float:
        return float((np.bincount(bins, values) ** 2 / np.maximum(np.bincount(bins), 1)).sum())

    bins_by_state = _assign_bins(task, validation_runs.scenarios.initial_states)
    return sorted(
        sorted(
            bins_by_state,
            key=lambda state_index: -compute_explained_variance(bins_by_state[state_index]),
        )[:2]
    )


def _assign_bins(task: Task, initial_states: Floats) -> dict[int, Ints]:
    """Return the bin index of each of `initial_states` (runs, nx), by index of varying state."""
    return {
        state_index: np.digitize(
            initial_states[:, state_index], np.linspace(low, high, _BIN_COUNT + 1)[1:-1]
        )
        for state_index, (low, high) in enumerate(task.initial_state_bounds.T)
        if low < high
    }
