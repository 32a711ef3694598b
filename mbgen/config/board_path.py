"""`budget.board` as the path of a board file."""

from pathlib import Path
from typing import Any


def is_board_file(board: object) -> bool:
    """Whether `board` is the path of a board file, as opposed to the name of a bundled board."""
    return isinstance(board, str | Path) and str(board).lower().endswith(".toml")


def resolve_board_path(table: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Return the unvalidated problem `table`, with a board file resolved against `directory`."""
    budget = table.get("budget")
    if not isinstance(budget, dict) or not is_board_file(budget.get("board")):
        return table
    path = directory.resolve() / str(budget["board"]).replace("\\", "/")
    return table | {"budget": budget | {"board": str(path)}}
