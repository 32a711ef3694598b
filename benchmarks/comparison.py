"""Results for one problem, and mbgen against the networks at equal flash and at equal cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.cores import CORES
from benchmarks.markdown import Row
from mbgen.artifacts.summary import format_percent

MIN_SUCCESS_RATE = 0.999
_COST_TOLERANCES = (0.01, 0.03)


@dataclass(frozen=True)
class BenchmarkEntry:
    """One controller's success rate, mean cost and footprint."""

    name: str
    success: float
    cost: float | None
    sizes: dict[str, list[list[int]]]
    """Per core: [flash bytes, instruction count] of each compiled variant."""

    def format_row(self) -> Row:
        """Format a table row with the smallest variant and, if it differs, the fastest."""
        row = {
            "Controller": self.name,
            "Success": format_percent(self.success),
            "Mean cost": self.cost,
        }
        for core, sizes in self.sizes.items():
            variants = [min(sizes), min(sizes, key=lambda size: size[::-1])]
            for column, i in (("flash", 0), ("instructions", 1)):
                cells = (
                    f"{variant[i]:,}" for variant in variants[: 1 + (variants[0] != variants[1])]
                )
                row[f"{core} {column}"] = " / ".join(cells)
        return row


def select_pareto_entries(entries: Sequence[BenchmarkEntry]) -> list[BenchmarkEntry]:
    """Return the entries that no other dominates, by increasing cost. Of equals, the first stays.

    The criteria are the success rate, the cost, and the least flash and instructions on each core.
    """

    def get_criteria(entry: BenchmarkEntry) -> tuple[float, ...]:
        minima = (min(column) for core in CORES for column in zip(*entry.sizes[core], strict=True))
        return (math.inf if entry.cost is None else entry.cost, -entry.success, *minima)

    front: list[BenchmarkEntry] = []
    for entry in sorted(entries, key=get_criteria):
        criteria = get_criteria(entry)
        if not any(np.less_equal(get_criteria(other), criteria).all() for other in front):
            front.append(entry)
    return front


def compare_best_entries(
    default: BenchmarkEntry, tables: Sequence[BenchmarkEntry], networks: Sequence[BenchmarkEntry]
) -> list[Row]:
    """Return rows of the minima over mbgen's `tables` and over `networks`, per core.

    Cost is minimized within the flash size of `default`; instructions and flash are minimized
    within each tolerance of its cost. Entries below `MIN_SUCCESS_RATE` are excluded.
    """
    rows: dict[str, dict[str, object]] = {}
    for core in CORES:
        for kind, entries in (("mbgen", tables), ("network", networks)):
            variants = [
                (entry.cost, *size)
                for entry in entries
                for size in entry.sizes[core]
                if entry.success >= MIN_SUCCESS_RATE
            ]
            flash_budget = default.sizes[core][0][0]
            metrics = {
                "Mean cost, in its flash": [
                    cost for cost, flash, _ in variants if flash <= flash_budget
                ]
            }
            for tolerance in _COST_TOLERANCES:
                eligible = [
                    variant
                    for variant in variants
                    if variant[0] <= (1 + tolerance) * (default.cost or 0)
                ]
                metrics[f"Instructions, within {tolerance:.0%} of its cost"] = [
                    variant[2] for variant in eligible
                ]
                metrics[f"Flash, within {tolerance:.0%} of its cost"] = [
                    variant[1] for variant in eligible
                ]
            for label, values in metrics.items():
                row = rows.setdefault(label, {"The least, beside the default build": label})
                row[f"{core} {kind}"] = min(values, default=None)
    return list(rows.values())
