"""Simulate a full disk."""

import errno
import itertools
import os


def iterate_disk_failures(monkeypatch, operation):
    """Run `operation` with ENOSPC at each `fsync` or `mkdir` in turn, until it succeeds.

    Yield after each failure.
    """
    for failing_index in itertools.count():
        call_indices = itertools.count()

        def wrap_call(function, call_indices=call_indices, failing_index=failing_index):
            def call_or_fail(target, *arguments):
                is_no_op = not isinstance(target, int) and os.path.lexists(target)
                if not is_no_op and next(call_indices) >= failing_index:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return function(target, *arguments)

            return call_or_fail

        with monkeypatch.context() as patch:
            for name in ("fsync", "mkdir"):
                patch.setattr(os, name, wrap_call(getattr(os, name)))
            try:
                operation()
            except OSError as error:
                assert error.errno == errno.ENOSPC
            else:
                assert failing_index > 0, "the operation never synced a file"
                return
        yield failing_index


def read_tree(directory):
    """Return the content of every file under `directory`, and None for every subdirectory."""
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}
