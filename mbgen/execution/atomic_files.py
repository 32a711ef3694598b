"""Write files completely or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from mbgen.execution.cancellation import defer_exit


def write_files_atomically(files: Mapping[Path, bytes]) -> None:
    """Write the content of each path in `files`, creating its parent directories.

    No file is replaced until all content is on the disk. A failure leaves no new file or directory.
    """
    temporary_paths = {path: path.with_name(f".{secrets.token_hex(8)}.partial") for path in files}
    new_paths = [path for path in files if not os.path.lexists(path)]
    with defer_exit(), create_directories(path.parent for path in files):
        try:
            for path, content in files.items():
                _write_and_sync(temporary_paths[path], content, path)
            for path in files:
                temporary_paths[path].replace(path)
        except BaseException:
            for path in (*temporary_paths.values(), *new_paths):
                with suppress(OSError):
                    path.unlink()
            raise


@contextmanager
def create_directories(directories: Iterable[Path]) -> Iterator[None]:
    """Create `directories` with their parents. On an exception, remove the new ones if empty."""
    required = {path for directory in directories for path in (directory, *directory.parents)}
    missing = sorted(path for path in required if not path.is_dir())
    try:
        for directory in missing:
            directory.mkdir(exist_ok=True)
        yield
    except BaseException:
        remove_empty_directories(missing)
        raise


def remove_empty_directories(directories: Iterable[Path]) -> None:
    """Remove each of `directories` that is empty, children before parents."""
    for directory in sorted(directories, reverse=True):
        with suppress(OSError):
            directory.rmdir()


def _write_and_sync(temporary_path: Path, content: bytes, destination: Path) -> None:
    """Write `content` to `temporary_path`. An OSError names `destination`."""
    try:
        with temporary_path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(destination)) from error
