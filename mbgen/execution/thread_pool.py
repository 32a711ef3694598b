"""A thread pool whose running tasks can be aborted, and do not delay interpreter exit."""

import ctypes
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from mbgen.execution.cancellation import run_cleanups

_ABORT_DELIVERY_TIMEOUT_S = 1.0


class AbortableThreadPool(Executor):
    """Runs tasks on `thread_count` daemon threads. `ThreadPoolExecutor` joins its own at exit."""

    def __init__(self, thread_count: int) -> None:
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        # An atomic `pop` decides whether a task finished or was aborted. A lock could be left
        # held by the asynchronous exception.
        self._thread_ids: dict[Future[Any], int] = {}
        for _ in range(thread_count):
            self._start_thread()

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._queue.put((future, partial(task, *arguments, **options)))
        return future

    def abort_task(self, future: Future[Any]) -> None:
        """Raise KeyboardInterrupt in the task of `future`, if it is running, and run its cleanups.

        A compiled call runs to its end first, so a new thread replaces the task's thread.
        `future` never completes.
        """
        thread_id = self._thread_ids.pop(future, None)
        if thread_id is not None:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread_id), ctypes.py_object(KeyboardInterrupt)
            )
            run_cleanups(thread_id)
            self._start_thread()

    def _start_thread(self) -> None:
        threading.Thread(target=self._run_worker, name="mbgen-worker", daemon=True).start()

    def _run_worker(self) -> None:
        with suppress(KeyboardInterrupt):
            while self._run_task(*self._queue.get()):
                pass
            # The thread's ID must not be reused before `abort_task` has raised its exception.
            time.sleep(_ABORT_DELIVERY_TIMEOUT_S)

    def _run_task(self, future: Future[Any], task: Callable[[], Any]) -> bool:
        """Run `task` unless `future` is cancelled. Return False if it was aborted."""
        self._thread_ids[future] = threading.get_ident()
        complete_future = None
        if future.set_running_or_notify_cancel():
            try:
                complete_future = partial(future.set_result, task())
            except BaseException as error:
                complete_future = partial(future.set_exception, error)
        if self._thread_ids.pop(future, None) is None:
            return False
        if complete_future:
            complete_future()
        return True
