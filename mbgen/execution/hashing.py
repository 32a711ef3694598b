"""Content hashes, and a fingerprint of all code that affects a result."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from mbgen.resources import FIRMWARE, TEMPLATES

_LIBRARIES = ("casadi", "mujoco", "numpy", "scipy")


def compute_digest(content: bytes) -> str:
    """Return the hex SHA-256 of `content`, ignoring a UTF-8 byte-order mark and CRLF versus LF."""
    normalized = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    return hashlib.sha256(normalized).hexdigest()


@cache
def compute_fingerprint() -> str:
    """Hash mbgen's code, templates and C runtime, and the versions of its numerical libraries."""
    python_paths = Path(__file__).parents[1].rglob("*.py")
    paths = [*python_paths, *TEMPLATES.rglob("*.j2"), *FIRMWARE.glob("runtime/*.h")]
    parts = sorted(compute_digest(path.read_bytes()) for path in paths) + list(
        map(version, _LIBRARIES)
    )
    return compute_digest(" ".join(parts).encode())
