"""Run child processes that do not outlive an interrupt.

They stay in mbgen's process group, so terminal prompts and job control reach them.
"""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psutil  # type: ignore[import-untyped]

from mbgen.execution.cancellation import register_cleanup

_REAP_TIMEOUT_S = 0.5


@contextmanager
def start_process(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """Start `command` with the `options` of `Popen`. Kill it and its descendants on exit."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, errors="replace", **options)

    def kill_process() -> None:
        if process.poll() is None:
            with suppress(psutil.Error):
                _kill_tree(psutil.Process(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(_REAP_TIMEOUT_S)

    with process, register_cleanup(kill_process):
        yield process


def run_process(
    command: Sequence[str], timeout_s: float | None = None, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Run `command` and capture its output. Raise `TimeoutExpired` after `timeout_s` seconds."""
    with start_process(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    ) as process:
        stdout, stderr = process.communicate(timeout=timeout_s)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def kill_child_processes() -> None:
    """Kill every descendant of this process, registered or not."""
    for child in psutil.Process().children():
        _kill_tree(child)


def _kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        process.suspend()  # so that it cannot fork between the listing and the kill
        try:
            for child in process.children():
                _kill_tree(child)
        finally:
            process.kill()
