"""Load a problem file, and report validation errors by key and line number."""

import copy
import re
import reprlib
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from mbgen.config.board_path import resolve_board_path
from mbgen.config.names import sanitize_name, suggest_name
from mbgen.config.quantity import KEEP_UNITS
from mbgen.config.schema import Problem
from mbgen.config.section import Section
from mbgen.config.toml import merge_tables, parse_toml
from mbgen.errors import InputError

KeyPath = Sequence[str | int]


def load_problem(source: Problem | Path | str, changes: Sequence[str] = ()) -> Problem:
    """Load `source`, a TOML file or a `Problem`, and apply `changes`, each a TOML `KEY=VALUE`."""
    if isinstance(source, Problem):
        table = source.model_dump(exclude_unset=True, context=KEEP_UNITS)
        return parse_problem(table, Path(source.name), changes) if changes else source
    path = Path(source)
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = parse_toml(text, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {_get_syntax_hint(text)}") from error
    return parse_problem(table, path, changes, text)


def parse_problem(
    table: dict[str, Any], origin: Path, changes: Sequence[str] = (), text: str = ""
) -> Problem:
    """Apply `changes` to the parsed TOML `table`, and validate the result.

    Paths are relative to the file `origin`. Its content `text` gives the line numbers in errors.
    """
    table = {
        key: copy.deepcopy(value) if isinstance(value, dict) else value
        for key, value in table.items()
    }
    for change in changes:
        try:
            merge_tables(table, parse_toml(change, f"The change {reprlib.repr(change)}"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"Cannot parse the change {change!r}. Write KEY=VALUE, as in rig.delay_ms=10."
            ) from error
    table = {"name": sanitize_name(origin.stem)} | table
    for key in ("model", "equations"):
        if isinstance(table.get(key), str):
            table[key] = str(origin.parent.resolve() / table[key].replace("\\", "/"))
    table = resolve_board_path(table, origin.parent)
    try:
        return Problem.model_validate(table)
    except ValidationError as error:
        messages = "".join(
            f"\n  {_format_line_prefix(text, details['loc'])}{_describe_error(details)}"
            for details in error.errors()
        )
        raise InputError(f"Correct these invalid keys in {origin}:{messages}") from error


def _get_syntax_hint(text: str) -> str:
    if text.lstrip().startswith("<"):
        return "If it is a model, `mbgen init` writes a problem file for it."
    if re.search(r'^\s*(model|equations)\s*=\s*".*\\', text, re.MULTILINE):
        return "Write paths with / in place of \\."
    if re.search("[\xa0\u201c\u201d\u2212]", text):
        return "Retype its spaces, quotes and minus signs: a word processor has changed some."
    return "Correct that line."


def _describe_error(details: ErrorDetails) -> str:
    key, message = ".".join(map(str, details["loc"])), details["msg"].removeprefix("Value error, ")
    if details["type"] == "missing":
        return f"{key} is missing"
    if details["type"] == "extra_forbidden":
        *table_path, unknown_key = details["loc"]
        if unknown_key in Problem.model_fields:
            return f"{key} is not a known key. Move {unknown_key} above the first [table]."
        suggestion = suggest_name(str(unknown_key), _get_valid_keys(table_path))
        return f"{key} is not a known key. {suggestion}"
    if details["type"] in ("model_type", "dict_type"):
        message = "write a table, as in { key = value }"
    return f"{key} = {details['input']!r}: {message}" if key else message


def _get_valid_keys(table_path: KeyPath) -> list[str]:
    section: type[Section] = Problem
    keys = iter(table_path)
    for key in keys:
        annotation = section.model_fields[str(key)].annotation
        section = next(_iterate_section_types(annotation))
        if "dict[" in str(annotation):
            next(keys, None)  # skip the user-defined name
    return list(section.model_fields)


def _iterate_section_types(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _iterate_section_types(argument)


def _format_line_prefix(text: str, keys: KeyPath) -> str:
    """Return `line N: ` for the path `keys`, or "". tomllib keeps no positions, so search."""
    text, offset = re.sub("#.*", "", text), 0
    for key in (key for key in keys if isinstance(key, str)):
        pattern = re.compile(rf"""(?<![\w-]){re.escape(key)}["']?[ \t]*[=.\]]""")
        if not (match := pattern.search(text, offset)):
            return ""
        offset = match.end()
    return "line {}: ".format(text.count("\n", 0, offset) + 1) if offset else ""
