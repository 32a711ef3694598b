"""Progress on stderr: bars on a terminal, and plain lines in a file or pipe."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeElapsedColumn

_LINE_INTERVAL_S = 10.0


class LineProgress:
    """Prints a line when a stage first reports, when it completes, and periodically in between."""

    def __init__(self, get_time: Callable[[], float] = time.monotonic) -> None:
        self._get_time, self._start_time = get_time, get_time()
        self._last_lines: dict[str, tuple[float, int]] = {}

    def __call__(self, stage: str, fraction: float) -> None:
        elapsed_s, percent = self._get_time() - self._start_time, int(100 * fraction)
        if stage in self._last_lines:
            last_s, last_percent = self._last_lines[stage]
            is_due = percent == 100 or elapsed_s - last_s >= _LINE_INTERVAL_S
            if percent == last_percent or not is_due:
                return
        self._last_lines[stage] = elapsed_s, percent
        print(f"{elapsed_s:5.0f} s  {stage}: {percent}%", file=sys.stderr, flush=True)


@contextmanager
def show_progress() -> Iterator[Callable[[str, float], None]]:
    """Yield a callback for `ExecutionContext.progress`."""
    console = Console(stderr=True)
    if not console.is_interactive:
        yield LineProgress()
        return
    columns = ("{task.description:<14}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, redirect_stdout=False) as progress_bars:
        task_ids: dict[str, TaskID] = {}

        def update_progress(stage: str, fraction: float) -> None:
            if stage not in task_ids:
                task_ids[stage] = progress_bars.add_task(stage, total=1.0)
            progress_bars.update(task_ids[stage], completed=fraction)

        yield update_progress
