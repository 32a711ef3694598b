"""`memory.npz`: the arrays of a `Memory`, a format version and a hash of the solved problem."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from mbgen.errors import InputError
from mbgen.execution.atomic_files import write_files_atomically
from mbgen.policy.records import Memory

VERSION = 1

# What NumPy and zipfile raise for a corrupt file, depending on the corrupt byte.
_CORRUPTION_ERRORS = (OSError, ValueError, TypeError, KeyError, EOFError, RuntimeError)


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Return an npz file's content. It has no timestamp, so it is reproducible byte for byte."""
    file = io.BytesIO()
    np.savez(file, **{name: np.asarray(value, order="C") for name, value in arrays.items()})  # type: ignore[arg-type]
    return file.getvalue()


@contextmanager
def open_arrays(path: Path | str, max_version: int) -> Iterator[dict[str, np.ndarray]]:
    """Yield an npz file's arrays. A failure to read or to interpret them is an `InputError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            # Reading a whole member verifies its CRC.
            arrays = {
                name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
            }
        if (version := int(arrays["version"])) > max_version:
            raise InputError(
                f"{path} has version {version}, from a newer mbgen; this one reads {max_version}. "
                "Upgrade mbgen, or remove the file and build again."
            )
        yield arrays
    except (*_CORRUPTION_ERRORS, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is missing or damaged. Remove it and build again.") from error


def pack_memory(memory: Memory, solve_hash: str) -> bytes:
    """Return the content of `memory.npz`."""
    return pack_arrays({"version": VERSION, "solve_hash": solve_hash} | vars(memory))


def save_memory(path: Path | str, memory: Memory, solve_hash: str) -> None:
    """Write `memory` and `solve_hash` to `path` atomically, in the format of `memory.npz`."""
    write_files_atomically({Path(path): pack_memory(memory, solve_hash)})


def load_memory(path: Path | str) -> tuple[Memory, str]:
    """Return the memory at `path` and its solve hash. Raise `InputError` if it is unreadable."""
    with open_arrays(path, VERSION) as arrays:
        return read_memory_arrays(arrays), str(arrays["solve_hash"])


def read_memory_arrays(arrays: Mapping[str, np.ndarray]) -> Memory:
    """Return the `Memory` in `arrays`. Raise `ValueError` if their shapes are inconsistent."""
    memory = Memory(*(arrays[field.name].astype(float) for field in fields(Memory)))
    record_count, nu, nx = memory.gains.shape
    expected_shapes = [
        (record_count, nx),
        (record_count, nu),
        (record_count, nu, nx),
        (record_count, nx, nx),
        (record_count,),
    ]
    if not record_count or [array.shape for array in vars(memory).values()] != expected_shapes:
        raise ValueError(
            f"array shapes are {[array.shape for array in vars(memory).values()]}, "
            f"expected {expected_shapes} with at least one record"
        )
    return memory
