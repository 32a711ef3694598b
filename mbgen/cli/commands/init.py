"""`mbgen init`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from mbgen.cli.terminal import Json, print_result


def init(
    source: Annotated[
        str, typer.Argument(help="An example's name, an MJCF or URDF file, or FILE.py:FUNCTION.")
    ],
    output_directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where to write the problem file.")
    ] = Path(),
    drive: Annotated[
        list[str] | None, typer.Option(help="A joint to put a motor on. Repeat it for more.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Set a key in place of its guess."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a commented problem file to start from."""
    from mbgen.commands.init import init

    result = init(source, output_directory, drive or (), changes or ())
    rows = [("Guess", note) for note in result.notes]
    rows.append(("Next", f"mbgen build {shlex.quote(result.problem_file.as_posix())}"))
    print_result(result, as_json, f"Wrote {result.problem_file}", rows)
