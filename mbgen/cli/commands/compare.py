"""`mbgen compare`"""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

from mbgen.cli.terminal import Cluster, Jobs, Json, open_execution_context, print_result


def compare(
    problem: Annotated[Path, typer.Argument(help="The problem file.")],
    runs: Annotated[int, typer.Option(min=1, help="Runs for each of the five seeds.")] = 1000,
    figures: Annotated[Path | None, typer.Option(help="Write plots into this directory.")] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change the problem.")
    ] = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Compare the lookups, the reference controllers and the compressed C controller."""
    from mbgen.commands.compare import compare as compare_controllers
    from mbgen.config import load_problem

    loaded_problem = load_problem(problem, changes or ())
    with open_execution_context(jobs, cluster) as context:
        result = compare_controllers(loaded_problem, runs, figures, work=context)
    notes = [
        ("Judged by", f"{result.simulator}, with exact states and no rig"),
        ("Cost ratio", f"over {result.yardstick}, on the starts from which both succeeded"),
        *([("Plots", str(figures))] if figures else []),
    ]
    print_result(result, as_json, result.name, notes)
    if not as_json:
        rows = result.format_rows()
        first_header, *other_headers = rows[0]
        columns = (Column(header, justify="right", overflow="fold") for header in other_headers)
        table = Table(
            Column(first_header, overflow="fold"), *columns, box=None, collapse_padding=True
        )
        for row in rows:
            table.add_row(*row.values())
        Console().print(table)
