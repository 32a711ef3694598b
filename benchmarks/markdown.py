"""Markdown tables, and their insertion into a docs page."""

import re
from collections.abc import Mapping, Sequence

from mbgen.simulation import SuccessStatistics

type Row = Mapping[str, object]


def format_table(rows: Sequence[Row]) -> str:
    """Format `rows` as a Markdown table, with a column for every key of any row."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [columns, ["---"] * len(columns)]
    lines += [[_format_cell(row.get(column, "")) for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_success_cells(statistics: SuccessStatistics) -> Row:
    """Return the table cells for the success count and the mean cost."""
    successes = f"{statistics.successes:,} of {statistics.runs:,}"
    return {"Successes": successes, "Mean cost": statistics.mean_cost}


def replace_section(page: str, part: str, tables: str) -> str:
    """Return `page` with `tables` between the markers `<!-- part -->` and `<!-- end -->`."""
    pattern = re.compile(rf"(<!-- {re.escape(part)} -->\n).*?(<!-- end -->)", re.DOTALL)
    page, match_count = pattern.subn(lambda match: f"{match[1]}{tables}\n{match[2]}", page)
    if match_count != 1:
        raise ValueError(f"Expected 1 pair of markers for {part} in the page, found {match_count}.")
    return page


def _format_cell(value: object) -> str:
    if value is None:
        return "none"
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 1000 else f"{value:#.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
