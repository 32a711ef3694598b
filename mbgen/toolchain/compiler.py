"""Compile in-memory C sources, and cache the output by content hash."""

import copyreg
import ctypes
import hashlib
import json
import logging
import os
import platform
import secrets
import shlex
import shutil
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any

import platformdirs

from mbgen.errors import ToolError
from mbgen.execution.cancellation import register_cleanup
from mbgen.execution.processes import run_process

type Sources = Mapping[str, str]
"""Source text by file name. Each `.c` file is compiled; the others can be included."""

# Floating-point contraction is disabled so that results do not depend on the CPU's instruction set.
_HOST_FLAGS = ("-O2", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fPIC")
_TEMPORARY_DIRECTORY_VARIABLES = ("TMPDIR", "TMP", "TEMP", "ZIG_LOCAL_CACHE_DIR")
_NATIVE_CPU_FLAG = "-march=native" if platform.machine() in ("x86_64", "AMD64") else "-mcpu=native"

_logger = logging.getLogger(__name__)
_output_locks: dict[Path, threading.Lock] = {}  # so that threads compile a shared source once


def get_cache_directory() -> Path:
    """Return the compile cache directory: `MBGEN_CACHE`, or else the user's cache directory."""
    return Path(os.environ.get("MBGEN_CACHE") or platformdirs.user_cache_dir("mbgen")).resolve()


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    install_hint: str
    """Appended to the error message if `command` cannot be run."""
    no_runtime_flags: tuple[str, ...] = ()
    """Flags that omit the compiler's runtime library, which zig takes seconds to build for each
    target. The library is linked only if the sources need one of its symbols.
    """

    def get_version(self) -> str:
        """Return the first line of the compiler's `--version` output."""
        return _query_version(self)

    def build(self, sources: Sources, flags: Sequence[str], suffix: str) -> Path:
        """Compile and link `sources` with `flags`. Return the cached file, ending in `suffix`."""
        # Machines with different CPUs may share a home directory.
        machine = _query_native_macros(self) if _NATIVE_CPU_FLAG in flags else platform.machine()
        toolchain = (self.get_version(), self.command[1:], flags)
        key = json.dumps([toolchain, machine, dict(sources)], sort_keys=True)
        output_path = get_cache_directory() / (
            hashlib.sha256(key.encode()).hexdigest()[:32] + suffix
        )
        with _output_locks.setdefault(output_path, threading.Lock()):
            if output_path.exists():
                _logger.debug("Cache hit for %s: %s", list(sources), output_path)
                return output_path
            start_time = time.monotonic()
            self._compile_sources(sources, flags, output_path)
        _logger.info(
            "Compiled %s (%d bytes of source) in %.2f s: %s",
            list(sources),
            sum(map(len, sources.values())),
            time.monotonic() - start_time,
            output_path,
        )
        return output_path

    def _compile_sources(self, sources: Sources, flags: Sequence[str], output_path: Path) -> None:
        # The output is renamed atomically when complete, so concurrent builds can share the cache.
        build_directory = output_path.with_name(f"tmp{secrets.token_hex(8)}")
        with register_cleanup(partial(shutil.rmtree, build_directory, ignore_errors=True)):
            build_directory.mkdir(parents=True)
            for name, text in sources.items():
                (build_directory / name).write_text(text, encoding="utf-8")
            translation_units = [name for name in sources if name.endswith(".c")]
            arguments = [*translation_units, *flags, "-o", output_path.name]
            try:
                self.run([*arguments, *self.no_runtime_flags], build_directory)
            except ToolError as error:
                if not self.no_runtime_flags or "undefined symbol" not in str(error):
                    raise
                self.run(arguments, build_directory)
            with suppress(FileExistsError):  # on Windows, if a concurrent build finished first
                (build_directory / output_path.name).rename(output_path)

    def run(self, arguments: Sequence[str], build_directory: Path | str | None = None) -> str:
        """Run the compiler and return its stdout. Temporary files go in `build_directory`."""
        command, environment = [*self.command, *arguments], dict(os.environ)
        if build_directory is not None:  # a killed compiler cannot remove them itself
            environment |= dict.fromkeys(_TEMPORARY_DIRECTORY_VARIABLES, str(build_directory))
        try:
            result = run_process(command, cwd=build_directory, env=environment)
        except OSError as error:
            raise ToolError(
                f"Cannot run {command[0]}: {error.strerror}. {self.install_hint}"
            ) from error
        if result.returncode:
            raise ToolError(f"`{shlex.join(command)}` failed:\n{result.stderr[:2000]}")
        return result.stdout


@cache
def _query_version(compiler: Compiler) -> str:
    return compiler.run(["--version"]).partition("\n")[0].strip()


@cache
def _query_native_macros(compiler: Compiler) -> str:
    """Return the predefined macros for this CPU, which name its instruction set extensions."""
    return compiler.run([_NATIVE_CPU_FLAG, "-dM", "-E", "-x", "c", "-"])


def get_zig_compiler() -> Compiler:
    """Return the clang of the `ziglang` wheel, which targets the host, Cortex-M and RISC-V."""
    executable = str(resources.files("ziglang") / "zig")
    return Compiler((executable, "cc"), "Run `pip install ziglang`.", ("-rtlib=none",))


def get_host_compiler() -> Compiler:
    """Return the compiler in the environment variable `CC`, or else the bundled clang."""
    if command := os.environ.get("CC", "").strip():
        arguments = shlex.split(command.replace(os.sep, "/"))
        return Compiler(tuple(arguments), "Correct the variable CC, or unset it.")
    return get_zig_compiler()


def load_library(sources: Sources) -> ctypes.CDLL:
    """Compile `sources` into a shared library for the host, and load it. Calls release the GIL.

    The library and its functions are pickled as source code, and recompiled when unpickled.
    """
    suffix = ".dll" if os.name == "nt" else ".so"
    path = get_host_compiler().build(
        sources, [*_HOST_FLAGS, _NATIVE_CPU_FLAG, "-g0", "-shared", "-lm"], suffix
    )
    return _open_library(path, tuple(sources.items()))


class _PicklableLibrary(ctypes.CDLL):
    def __init__(self, path: Path, sources: Sources) -> None:
        super().__init__(str(path))
        self._sources = sources
        copyreg.pickle(self._FuncPtr, self._reduce_function)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_library, (self._sources,)

    def _reduce_function(self, function: Any) -> tuple[Any, ...]:
        return _restore_function, (self, function.__name__, function.argtypes, function.restype)


@cache
def _open_library(path: Path, sources: tuple[tuple[str, str], ...]) -> _PicklableLibrary:
    try:
        return _PicklableLibrary(path, dict(sources))
    except OSError as error:
        raise ToolError(
            f"Cannot load a compiled library: {error}. Remove that file, or set MBGEN_CACHE to a "
            "directory that allows execution."
        ) from error


def _restore_function(library: _PicklableLibrary, name: str, argtypes: Any, restype: Any) -> Any:
    function = library[name]
    function.restype = restype
    if argtypes is not None:
        function.argtypes = argtypes
    return function
