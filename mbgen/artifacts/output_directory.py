"""Replace the generated files of an output directory as one transaction, and modify no others.

New files are written to `.mbgen/staging`, which is renamed to `.mbgen/ready` to commit. Before the
commit, the previous output is unmodified. After it only removals and renames remain, which the next
lock holder completes. All old files are removed before any new file is moved in, so the files of
two builds never mix.
"""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from pydantic import AfterValidator, TypeAdapter, ValidationError

from mbgen.errors import InputError
from mbgen.execution.atomic_files import (
    create_directories,
    remove_empty_directories,
    write_files_atomically,
)
from mbgen.execution.cancellation import defer_exit
from mbgen.execution.hashing import compute_digest


def _validate_relative_path(name: str) -> str:
    if Path(name).anchor or ".." in Path(name).parts:
        raise ValueError(f"the path {name!r} is outside the output directory")
    return name


type Digests = dict[Annotated[str, AfterValidator(_validate_relative_path)], str]
"""File digests, by path relative to the output directory."""

_DIGESTS_ADAPTER = TypeAdapter(Digests)
_LEDGER_FILE_NAME = "written.json"
_UNKNOWN_DIGEST = ""


class OutputDirectory:
    """Call the other methods only inside `lock` or `lock_for_reading`."""

    def __init__(self, path: Path, ledger_name: str = "") -> None:
        """Each `ledger_name` tracks an independent set of files in the directory `path`."""
        self.path, self._metadata_directory = path, path / ".mbgen" / ledger_name
        self._ledger_path = self._metadata_directory / _LEDGER_FILE_NAME
        self._ready_directory = self._metadata_directory / "ready"
        self.checkpoint_directory = self._metadata_directory / "stages"
        """Directory of the stage checkpoints of a build, until the build is published."""

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the lock, which blocks other processes, and complete any interrupted commit."""
        self._metadata_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self._metadata_directory / "lock"):
            self._complete_commit()
            yield

    @contextmanager
    def lock_transiently(self) -> Iterator[None]:
        """As `lock`, but leave no lock file or directory behind if no ledger was written."""
        with create_directories([self._metadata_directory]):
            try:
                with self.lock():
                    yield
            except BaseException:
                if not self._ledger_path.exists():
                    with suppress(OSError):
                        (self._metadata_directory / "lock").unlink()
                raise

    @contextmanager
    def lock_for_reading(self) -> Iterator[None]:
        """As `lock`, but a directory that is read-only or not mbgen's is not modified."""
        if os.access(self._metadata_directory, os.W_OK):
            with self.lock():
                yield
        else:
            yield

    def read_ledger(self) -> dict[str, str]:
        """Return the digest that each file had when mbgen wrote it, by relative path."""
        return _read_ledger(self._ledger_path)

    def adopt_files(self, digests: Mapping[str, str | None]) -> None:
        """Add existing files to the ledger. A file whose digest is None counts as edited."""
        if digests:
            entries = {name: value or _UNKNOWN_DIGEST for name, value in digests.items()}
            ledger = _DIGESTS_ADAPTER.dump_json(self.read_ledger() | entries, indent=2)
            write_files_atomically({self._ledger_path: ledger})

    def check_overwrite(self, names: Iterable[str]) -> None:
        """Raise `InputError` if writing `names` would replace a path that mbgen did not write."""
        ledger = self.read_ledger()
        for name in names:
            path = self.path / name
            blocking_files = [parent for parent in path.parents if parent.is_file()]
            if blocking_files or path.is_dir() or (os.path.lexists(path) and name not in ledger):
                raise InputError(
                    f"{[*blocking_files, path][0]} is in the way, and mbgen did not write it. "
                    "Move it, or choose another directory with --out."
                )

    def publish(self, files: Mapping[str, bytes], preserved: Collection[str] = ()) -> list[Path]:
        """Replace all generated files by `files` (content by relative path), moved in in order.

        The names in `preserved` are recorded in the ledger, but their files are not replaced.
        Return the backups of edited files.
        """
        self.check_overwrite(files)
        staging = self._metadata_directory / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        staged = {staging / "files" / name: files[name] for name in files if name not in preserved}
        ledger = {name: compute_digest(content) for name, content in files.items()}
        staged[staging / _LEDGER_FILE_NAME] = _DIGESTS_ADAPTER.dump_json(ledger, indent=2)

        # Directories take disk space, so they are created before the commit.
        with defer_exit(), create_directories((self.path / name).parent for name in files):
            try:
                write_files_atomically(staged)
                staging.rename(self._ready_directory)
                backups = self._complete_commit()
            finally:
                shutil.rmtree(staging, ignore_errors=True)
                self._complete_commit()  # repeated in case Ctrl-C interrupted it
        shutil.rmtree(self.checkpoint_directory, ignore_errors=True)
        return backups

    def _complete_commit(self) -> list[Path]:
        """Move committed files to their destinations, and return the backups of edited files.

        Idempotent, and safe to interrupt at any point.
        """
        backups = []
        if (self._ready_directory / _LEDGER_FILE_NAME).exists():
            old_ledger = self.read_ledger()
            new_ledger = _read_ledger(self._ready_directory / _LEDGER_FILE_NAME)
            staged = [
                name for name in new_ledger if (self._ready_directory / "files" / name).exists()
            ]
            for name, recorded_digest in reversed(old_ledger.items()):
                if name in staged or name not in new_ledger:
                    backups.append(_remove_or_back_up(self.path / name, recorded_digest))
            self._ledger_path.unlink(missing_ok=True)
            for name in staged:
                path = self.path / name
                backups.append(_remove_or_back_up(path, new_ledger[name]))
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self._ready_directory / "files" / name, path)
            (self._ready_directory / _LEDGER_FILE_NAME).replace(self._ledger_path)
            remove_empty_directories(
                self.path / parent
                for name in old_ledger.keys() - new_ledger.keys()
                for parent in Path(name).parents[:-1]
            )
        shutil.rmtree(self._ready_directory, ignore_errors=True)
        return sorted(filter(None, backups))


def _read_ledger(path: Path) -> dict[str, str]:
    """Return the ledger's digests. If it is missing or invalid, no file counts as generated."""
    try:
        return _DIGESTS_ADAPTER.validate_json(path.read_bytes())
    except FileNotFoundError, ValidationError:
        return {}


def _remove_or_back_up(path: Path, expected: str) -> Path | None:
    """Remove a file. If its digest is not `expected`, rename it instead and return the backup."""
    if not path.is_file():
        return None
    actual = compute_digest(path.read_bytes())
    if actual == expected:
        path.unlink()
        return None
    backup = path.with_name(f"{path.name}.{actual[:8]}.bak")
    while (
        backup.exists() and compute_digest(backup.read_bytes()) != actual
    ):  # the backup was edited too
        backup = backup.with_name(f"{backup.name}.bak")
    return path.replace(backup)
