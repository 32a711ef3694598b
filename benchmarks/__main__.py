"""`python -m benchmarks [PART...]`"""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from benchmarks import builds, hard, rotary
from benchmarks.markdown import replace_section
from benchmarks.runner import ROOT, BenchmarkRunner
from mbgen.cli.terminal import Jobs, open_execution_context
from mbgen.errors import InputError, ToolError

Part = StrEnum(
    "Part",
    [
        "headline",
        "examples",
        "ordinary",
        "chips",
        "qube",
        "rotary",
        "crane",
        "balancer",
        "builds",
        "solvers",
        "proofs",
        "leaderboards",
        "hard",
        "large",
        "equations",
        "interfaces",
    ],
)


def get_page_path(part: str) -> Path:
    """Return the page of docs/ that has the tables of `part`."""
    pages = {"proofs": "proofs.md"} | dict.fromkeys(
        ("large", "equations", "interfaces"), "scale.md"
    )
    return ROOT / "docs" / pages.get(part, "benchmarks.md")


def main(
    parts: Annotated[list[Part] | None, typer.Argument(show_default="all")] = None,
    keep_peers: Annotated[
        bool, typer.Option("--keep-peers", help="Reuse the peers' figures in benchmarks/results.")
    ] = False,
    build_directory: Annotated[Path, typer.Option("--folder", help="Where builds are kept.")] = ROOT
    / "build/bench",
    problems: Annotated[
        list[str] | None,
        typer.Option("--problem", help="An example or a problem file for `builds`. Repeatable."),
    ] = None,
    baseline: Annotated[
        str, typer.Option(help="The git revision that `builds` compares with.")
    ] = builds.FIRST_RELEASE,
    rotary_model: Annotated[
        Path | None,
        typer.Option(help="The URDF for `rotary`. Without it, stored figures are kept."),
    ] = None,
    triple_model: Annotated[
        Path | None,
        typer.Option(help="The MJCF for `hard`. Without it, that plant's stored figures are kept."),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Benchmark mbgen against its peers, and rewrite the tables of docs/benchmarks.md."""
    with open_execution_context(jobs) as context, threadpool_limits(1):
        runner = BenchmarkRunner(build_directory.resolve(), context, keep_peers)
        for part in parts or Part:
            if part == Part.builds:
                tables = builds.create_tables(runner, problems or builds.PROBLEMS, baseline)
            elif part == Part.rotary:
                tables = rotary.create_tables(runner, rotary_model)
            elif part == Part.hard:
                tables = hard.create_tables(runner, triple_model)
            else:
                module = import_module(f"benchmarks.{part}")
                tables = module.create_tables(context if part == Part.solvers else runner)
            print(tables, end="\n\n", flush=True)
            page_path = get_page_path(part)
            page = replace_section(page_path.read_text(encoding="utf-8"), part, tables)
            page_path.write_text(page, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    try:
        typer.run(main)
    except (InputError, ToolError) as error:
        typer.echo(error, err=True)
        raise SystemExit(2) from error
    except ModuleNotFoundError as error:
        typer.echo(f"{error}. Install the peers as docs/benchmarks.md says.", err=True)
        raise SystemExit(2) from error
