"""Exit promptly on SIGINT, with status 130 and no traceback.

The main thread receives one KeyboardInterrupt and unwinds. A watchdog thread forces the exit if it
does not: it may be in a compiled call, or a library may have swallowed the exception.
"""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from mbgen.execution.cancellation import interrupted, run_cleanups, wait_for_critical_sections

_EXIT_STATUS = 128 + signal.SIGINT
_UNWIND_TIMEOUT_S = 0.7
_CRITICAL_SECTION_TIMEOUT_S = 10.0
_STDERR_FD = 2
_SHOW_CURSOR = b"\x1b[?25h"


@contextmanager
def exit_on_sigint() -> Iterator[None]:
    """Handle SIGINT from now until the process exits, unless the parent process disabled it."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    handler = _SigintHandler()
    try:
        try:
            handler.install()
            yield
        finally:
            handler.is_command_running = False
    finally:
        # Any exception counts: extension modules convert KeyboardInterrupt to other types.
        if interrupted.is_set():
            handler.exit_process()


class _SigintHandler:
    def __init__(self) -> None:
        self.is_command_running = True
        self._receiver, self._sender = socket.socketpair()
        self._original_stderr_fd = os.dup(_STDERR_FD)
        self._exit_lock = threading.Lock()

    def install(self) -> None:
        signal.signal(signal.SIGINT, self._handle_signal)
        # The C-level handler writes to this socket even while the main thread runs compiled code.
        self._sender.setblocking(False)
        signal.set_wakeup_fd(self._sender.fileno(), warn_on_full_buffer=False)
        threading.Thread(target=self._run_watchdog, name="mbgen-watchdog", daemon=True).start()

    def exit_process(self) -> NoReturn:
        """Release the resources of all threads, and exit without joining them."""
        with self._exit_lock:
            try:
                self._mark_interrupted()
                wait_for_critical_sections(_CRITICAL_SECTION_TIMEOUT_S)
                run_cleanups()
                # A child that was starting is not registered yet. Without this module there is
                # no child, and importing it here could block on the main thread's import lock.
                with suppress(KeyError, AttributeError):
                    sys.modules["mbgen.execution.processes"].kill_child_processes()
                run_cleanups()
                # A progress bar hides the cursor.
                prefix = _SHOW_CURSOR + b"\n" if os.isatty(self._original_stderr_fd) else b""
                os.write(self._original_stderr_fd, prefix + b"Interrupted.\n")
            finally:
                os._exit(_EXIT_STATUS)

    def _handle_signal(self, *_: object) -> None:
        if interrupted.is_set():  # a repeated SIGINT must not interrupt a rollback
            return
        self._mark_interrupted()
        if not self.is_command_running:
            self.exit_process()
        raise KeyboardInterrupt

    def _run_watchdog(self) -> None:
        while signal.SIGINT not in self._receiver.recv(64):
            pass
        time.sleep(_UNWIND_TIMEOUT_S)
        self.exit_process()

    def _mark_interrupted(self) -> None:
        """Set `interrupted`, and discard the tracebacks that libraries print from here on."""
        interrupted.set()
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR_FD)
