"""A handler for MuJoCo's warnings. The default one writes a log file in the working directory."""

import threading


class _WarningCounter(threading.local):
    """Counts MuJoCo warnings per thread."""

    count = 0

    def __call__(self, message: str) -> None:
        self.count += 1


warning_counter = _WarningCounter()
