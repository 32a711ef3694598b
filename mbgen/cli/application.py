"""The Typer application, with one command for each module in `commands`."""

import importlib
import pkgutil
from typing import Any

import typer
from typer.core import TyperGroup

from mbgen.cli import commands
from mbgen.cli.verbosity import Verbose


class _SharedOptionGroup(TyperGroup):
    """Accepts the application's options both before and after the name of a command."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for parameter in self.params:
            parameter.expose_value = False  # its callback applies it
            for command in self.commands.values():
                command.params.append(parameter)


def _declare_shared_options(verbose: Verbose = False) -> None: ...


app = typer.Typer(
    cls=_SharedOptionGroup,
    callback=_declare_shared_options,
    help="From a MuJoCo model to fixed-point C that swings it up and holds it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for _name in (module.name for module in pkgutil.iter_modules(commands.__path__)):
    app.command()(getattr(importlib.import_module(f"{commands.__name__}.{_name}"), _name))
