"""`--verbose`: show the records of the `mbgen.*` loggers on stderr."""

import logging
import sys
from typing import Annotated

import typer


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, since progress bars replace it while they show."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(
            f"{record.relativeCreated / 1000:7.2f} s  {record.name}: {self.format(record)}\n"
        )


_handler = _StderrHandler()


def _enable_logging(is_verbose: bool) -> None:
    if is_verbose:
        logger = logging.getLogger("mbgen")
        logger.setLevel(logging.DEBUG)
        logger.addHandler(_handler)


Verbose = Annotated[
    bool,
    typer.Option("--verbose", "-v", callback=_enable_logging, help="Log each stage on stderr."),
]
