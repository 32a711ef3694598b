"""The command-line interface: argument parsing and terminal output only.

A command imports the rest of mbgen only when it runs, so that `--help` is fast. This module
imports no third-party package, so that the SIGINT handler is installed before the slow imports.
"""

import atexit
import gc
import os
import sys

from mbgen.cli.sigint import exit_on_sigint
from mbgen.errors import MbgenError

_GC_THRESHOLD = 20_000  # ten times the default, since imports create many objects and free few


def main() -> None:
    """Run the command in `sys.argv`. Report expected errors on stderr, without a traceback."""
    os.environ["MUJOCO_GL"] = "disable"  # no command renders, and loading OpenGL is slow
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # skips the collections at exit
    with exit_on_sigint():
        import typer

        from mbgen.cli.application import app

        try:
            app(prog_name="mbgen")
        except MbgenError as error:
            typer.echo(f"Error: {error}", err=True)
            sys.exit(error.exit_status)
        except OSError as error:
            hint = "Check the path, its permissions and the free space."
            typer.echo(f"Error: {error}. {hint}", err=True)
            sys.exit(2)


def __getattr__(name: str) -> object:
    """Import `app` on first use."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mbgen.cli.application import app

    return app
