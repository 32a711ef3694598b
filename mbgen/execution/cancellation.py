"""Release child processes and temporary files on behalf of a thread that was interrupted.

Python raises KeyboardInterrupt only in the main thread, and only between bytecodes. A thread that
is blocked or in compiled code cannot run its `finally` blocks, so it registers them here.
"""

import atexit
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

interrupted = threading.Event()
"""Set by the command line on SIGINT. No cleanup scope or critical section starts after that."""

_cleanups: dict[object, tuple[int, Callable[[], object]]] = {}
_critical_sections: set[object] = set()


@contextmanager
def register_cleanup(cleanup: Callable[[], object]) -> Iterator[None]:
    """Call `cleanup` on exit. `run_cleanups` may also call it, so it must be idempotent."""
    key = object()
    try:
        _cleanups[key] = threading.get_ident(), cleanup
        _raise_if_interrupted()
        yield
    finally:
        cleanup()
        _cleanups.pop(key, None)


@atexit.register
def run_cleanups(thread_id: int | None = None) -> None:
    """Call the cleanups of the thread `thread_id`, or of all threads, innermost first."""
    for owner_id, cleanup in reversed(_cleanups.copy().values()):
        if thread_id in (None, owner_id):
            cleanup()


@contextmanager
def defer_exit() -> Iterator[None]:
    """Mark a critical section, which must commit or roll back before a forced exit."""
    key = object()
    try:
        _critical_sections.add(key)
        _raise_if_interrupted()
        yield
    finally:
        _critical_sections.discard(key)


def wait_for_critical_sections(timeout_s: float) -> None:
    """Block until no thread is within `defer_exit`, or for `timeout_s` seconds."""
    deadline = time.monotonic() + timeout_s
    while _critical_sections and time.monotonic() < deadline:
        time.sleep(0.01)


def _raise_if_interrupted() -> None:
    # A library can swallow the first KeyboardInterrupt. Results after that are not trustworthy.
    if interrupted.is_set():
        raise KeyboardInterrupt
