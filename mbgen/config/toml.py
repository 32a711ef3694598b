"""Parse TOML with a bound on its nesting depth, and edit it without losing its comments."""

import tomllib
from collections.abc import MutableMapping, Sequence
from typing import Any

import tomlkit

from mbgen.errors import InputError

_MAX_DEPTH = 32


def parse_toml(text: str, source_name: str) -> dict[str, Any]:
    """Parse `text`. Raises `TOMLDecodeError` for bad syntax.

    Nesting deeper than `_MAX_DEPTH` raises an `InputError` that starts with `source_name`.
    """
    message = (
        f"{source_name} nests tables or arrays more than {_MAX_DEPTH} levels deep. "
        "Remove the extra brackets, braces or dotted key parts."
    )
    try:
        table = tomllib.loads(text)
    except RecursionError as error:
        raise InputError(message) from error

    # tomllib accepts depths that overflow the stack in later recursive code, such as repr.
    containers: list[Any] = [table]
    for _ in range(_MAX_DEPTH + 1):
        containers = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
            if isinstance(child, dict | list)
        ]
    if containers:
        raise InputError(message)
    return table


def edit_toml(text: str, changes: Sequence[str]) -> str:
    """Return the TOML `text` with `changes`, each a valid TOML `KEY=VALUE`, and its comments."""
    document = tomlkit.parse(text)
    for change in changes:
        merge_tables(document, tomllib.loads(change))
    return document.as_string()


def merge_tables(table: MutableMapping[str, Any], change: dict[str, Any]) -> None:
    """Merge `change` into `table` recursively, in place. An empty table replaces the old one."""
    for key, value in change.items():
        if isinstance(table.get(key), dict) and isinstance(value, dict) and value:
            merge_tables(table[key], value)
        else:
            table[key] = value
