"""The lines, cells and numbers of a log, as monitors, scripts and spreadsheets write them."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path

from mbgen.errors import InputError

DELIMITERS = ",;\t| "
"""In order of preference. The space stands for any run of whitespace."""
COMMENT_MARKERS = "#%"

# ANSI escape sequences, and the symbols that miniterm prints for control characters.
_TERMINAL_CODE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|[\u2400-\u2421]")
# The banners of miniterm, PlatformIO and PuTTY.
_BANNER_PREFIXES = ("---", "=~=")
# A line of bytes, a tuple or a list, as Python prints it.
_PYTHON_REPR = re.compile(r"b'(.*?)(?:\\r)?(?:\\n)?'\s*|[(\[]([^()\[\],]*,[^()\[\]]*)[)\]]\s*")

_CLOCK = r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T])?\d\d?:\d\d:\d\d(?:[.,:]\d+)?(?: ?[AP]M)?"
MARKED_PREFIX = re.compile(rf"{_CLOCK} ?-?> ?|(?:\[[^\],]{{1,40}}\]:? *)+|[IDWE] \(\d+\) \w+: ")
"""A time stamp or logger tag before a line, in a form that cannot be a column of the log."""
ANY_PREFIX = re.compile(rf"{MARKED_PREFIX.pattern}|{_CLOCK}(?::\s|\s)\s*")
"""Also a time stamp that only whitespace separates from the line."""

_TIME_OF_DAY = re.compile(
    r"(?:[\w/.-]+[ T]|\d+ days? )?(\d+):(\d\d):(\d\d(?:[.,]\d+)?)(?:Z|[-+]\d\d:?\d\d)?"
)
_MISSING_VALUES = {"", "na", "n/a", "null", "none"}


def iterate_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line number, from 1, and line of `path`, without empty lines and banners."""
    try:
        # A board's first bytes after a reset are often noise.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for line_number, line in enumerate(file, 1):
                if "\x1b" in line or not line.isascii():
                    line = _TERMINAL_CODE.sub("", line).replace("\ufeff", "")
                if match := _PYTHON_REPR.fullmatch(line):
                    line = match[1] or match[2] or ""
                if line.strip(' \t\n,;"') and not line.startswith(_BANNER_PREFIXES):
                    yield line_number, line.rstrip("\n")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def remove_prefix(line: str, prefix: re.Pattern[str] = ANY_PREFIX) -> str:
    """Return `line` without the time stamp or tag that matches `prefix`."""
    match = prefix.match(line)
    return line[match.end() :] if match else line


def is_comment(line: str) -> bool:
    """Return whether `line` starts with a comment marker, quoted or not."""
    return line.lstrip(' "').startswith(tuple(COMMENT_MARKERS))


def split_cells(line: str, delimiter: str) -> list[str]:
    """Split a single `line`, so that an unmatched quote corrupts only its own row."""
    if '"' not in line:
        return line.split(None if delimiter == " " else delimiter)
    line = line[: csv.field_size_limit()]
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def normalize_name(name: str) -> str:
    """Return the column `name` in the form in which names are compared."""
    return " ".join(name.strip().lstrip(COMMENT_MARKERS).casefold().split())


def parse_number(cell: str, has_decimal_comma: bool) -> float:
    """Return the value of `cell`, or NaN if it is empty. Raise `ValueError` for other text."""
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if text.casefold() in _MISSING_VALUES:
        return math.nan
    return float(text.replace(",", ".") if has_decimal_comma else text)


def parse_time(cell: str, has_decimal_comma: bool) -> float:
    """Like `parse_number`, but also convert a time of day or a MATLAB duration to seconds."""
    if match := _TIME_OF_DAY.fullmatch(cell.strip()):
        return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    return parse_number(cell.strip().removesuffix(" sec"), has_decimal_comma)


def is_number(cell: str) -> bool:
    """Return whether `cell` is a finite number, with either decimal separator."""
    try:
        return math.isfinite(parse_number(cell, has_decimal_comma=True))
    except ValueError:
        return False
