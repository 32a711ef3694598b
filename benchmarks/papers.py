"""`python -m benchmarks.papers [PROBLEM...]` rewrites the tables and figures of docs/papers.md."""

import math
import tempfile
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image

from benchmarks.markdown import format_table, replace_section
from mbgen.cli.terminal import Jobs, open_execution_context
from mbgen.commands.compare import DEFAULT_RUN_COUNT, compare
from mbgen.config import load_problem
from mbgen.resources import EXAMPLES

_DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"


@dataclass(frozen=True)
class _Study:
    start: tuple[float, ...]
    figures: tuple[str, ...]
    changes: tuple[str, ...] = ()
    runs: int = DEFAULT_RUN_COUNT


_PAPER_INITIAL_STATE_OVERRIDES = (
    'states.angle.start=["-90 deg", "90 deg"]',
    "states.angle_vel.start=[-3, 3]",
)
_STUDIES = {
    "pendulum": _Study(
        (math.radians(30), 0), ("learning", "phase", "values"), _PAPER_INITIAL_STATE_OVERRIDES
    ),
    "furuta": _Study((0, 0, 0, 0), ("learning",)),
    "cartpole": _Study((0, 0, 0, 0), ("strobe",), runs=100),
}
ProblemName = StrEnum("Name", list(_STUDIES))


def main(
    names: Annotated[list[ProblemName] | None, typer.Argument(show_default="all")] = None,
    jobs: Jobs = None,
) -> None:
    """Run `mbgen compare` on the papers' problems."""
    page_path = _DOCS_DIRECTORY / "papers.md"
    (_DOCS_DIRECTORY / "papers").mkdir(exist_ok=True)
    for name in names or ProblemName:
        study = _STUDIES[name]
        problem = load_problem(EXAMPLES / f"{name}.toml", study.changes)
        with open_execution_context(jobs) as context, tempfile.TemporaryDirectory() as directory:
            table = format_table(
                compare(
                    problem, study.runs, directory, np.array(study.start), context
                ).format_rows()
            )
            for filename in (f"{name}-{figure}.png" for figure in study.figures):
                with Image.open(Path(directory, filename)) as image:  # a palette reduces file size
                    image.quantize(128).save(_DOCS_DIRECTORY / "papers" / filename, optimize=True)
        print(table, end="\n\n", flush=True)
        text = replace_section(page_path.read_text(encoding="utf-8"), name, table)
        page_path.write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    typer.run(main)
