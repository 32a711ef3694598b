"""`manifest.json`: the inputs, outputs and results of a build. `docs/output.md` lists its keys."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from mbgen.artifacts.output_directory import Digests
from mbgen.artifacts.summary import Summary
from mbgen.errors import InputError
from mbgen.simulation import LinearController

MANIFEST_FILE_NAME = "manifest.json"
MANIFEST_VERSION = 1
"""A new key, here or within `Summary`, needs a default. Any other change needs a new version."""


class _Versioned(BaseModel, frozen=True, ser_json_inf_nan="strings"):
    version: int


class Manifest(_Versioned, frozen=True):
    name: str
    passed: bool
    problem_file: str | None
    """Relative to the output directory. None if the problem was not loaded from a file."""
    problem_hash: str
    """Hash of `problem` and of the files in the `snapshot` directory."""
    table_hash: str
    """Hash of all the C files."""
    states: dict[str, float]
    """SI units per count of each element of x, in order. `inputs` gives the same for u."""
    inputs: dict[str, float]
    summary: Summary
    problem: dict[str, Any]
    """The problem's keys. Its paths are relative to the `snapshot` directory."""
    files: Digests
    given_keys: tuple[str, ...] | None = None
    """The dotted keys of `problem` that the user gave. None if they were not recorded."""
    linearization: LinearController | None = None
    """The integer controller at the goal, in SI units."""


def read_manifest(output_directory: Path) -> Manifest:
    """Parse the manifest. Raises `InputError` if it is missing, invalid or of a newer version."""
    path = output_directory / MANIFEST_FILE_NAME
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(
            f"{output_directory} holds no build. Give the output directory of `mbgen build`."
        ) from error
    try:
        if (version := _Versioned.model_validate_json(text).version) > MANIFEST_VERSION:
            raise InputError(
                f"{path} has version {version}, from a newer mbgen; this one reads "
                f"{MANIFEST_VERSION}. Upgrade mbgen, or build again."
            )
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "text"
        raise InputError(
            f"{path} is damaged ({location}: {first_error['msg']}). Build again."
        ) from error
