"""`mbgen export`"""

from pathlib import Path
from typing import Annotated, cast

import typer

from mbgen.cli.terminal import Json, print_result

_USAGE_HINTS = {
    "arduino": "in the IDE: Sketch > Include Library > Add .ZIP Library",
    "platformio": "copy the directory into your project's lib/",
    "cmake": "add_subdirectory the directory, and link {name}::{name}",
}


def export(
    output_directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="The output directory of a build.")
    ],
    package_format: Annotated[str, typer.Option("--format", help="arduino, platformio or cmake.")],
    out: Annotated[
        Path | None, typer.Option(help="The destination.", show_default="DIR/export/FORMAT")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Accept a failed or stale build.")] = False,
    as_json: Json = False,
) -> None:
    """Package the controller for an embedded build system."""
    from mbgen.boards import PackageFormat
    from mbgen.commands import deploy

    result = deploy.export(output_directory, cast(PackageFormat, package_format), out, force=force)
    rows = [
        ("Package", str(result.path)),
        ("Use", _USAGE_HINTS[package_format].format(name=result.name)),
        *result.notes,
    ]
    print_result(result, as_json, f"{result.name}: exported for {package_format}", rows)
