"""Parallel execution, progress reporting and seeded random number generators."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from mbgen.execution.thread_pool import AbortableThreadPool

_COORDINATOR_THREAD_COUNT = 4
_MAX_PENDING_PER_WORKER = 4  # bounds the memory that submitted tasks use


def create_rng(seed: int, purpose: str) -> np.random.Generator:
    """Return a generator derived from `seed`, with an independent stream for each `purpose`."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def _get_cpu_count() -> int:
    """Count the CPUs available to this process. A batch scheduler may restrict them."""
    return os.process_cpu_count() or 1


@cache
def _get_thread_pool(jobs: int) -> AbortableThreadPool:
    return AbortableThreadPool(jobs)


@cache
def _get_coordinator_pool() -> AbortableThreadPool:
    return AbortableThreadPool(_COORDINATOR_THREAD_COUNT)


class _TaskGroup(Executor):
    """Submits tasks to a shared executor, and tracks the unfinished ones to abort them."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._unfinished: set[Future[Any]] = set()

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        future = self._executor.submit(task, *arguments, **options)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    @contextmanager
    def abort_on_interrupt(self) -> Iterator[None]:
        """On KeyboardInterrupt, cancel the queued tasks and abort those on local threads."""
        try:
            yield
        except KeyboardInterrupt:
            running = [future for future in self._unfinished.copy() if not future.cancel()]
            if isinstance(self._executor, AbortableThreadPool):
                for future in running:
                    self._executor.abort_task(future)
            raise


@dataclass(frozen=True)
class ExecutionContext:
    """The executor that runs tasks, and the callback that receives their progress.

    On one machine threads suffice: most time is spent in compiled code, which releases the GIL.
    No result may depend on `jobs` or on `executor`.
    """

    jobs: int = field(default_factory=_get_cpu_count)
    progress: Callable[[str, float], None] = lambda stage, fraction: None
    """Called with the name of a stage and its completed fraction, from 0 to 1."""
    executor: Executor | None = None
    """Defaults to `jobs` threads. `mbgen.cluster.connect` provides a distributed executor."""

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Apply `task` to `items` in parallel, and yield the results in input order.

        With several jobs, the first tasks start at once, so the caller can work until it iterates.
        `task` may run in another process, so it must return all of its results, be picklable, and
        not call `map` itself. A KeyboardInterrupt aborts the running local tasks.
        """
        task_group = _TaskGroup(self.executor or _get_thread_pool(self.jobs))
        start = partial(task_group.map, task, items, buffersize=_MAX_PENDING_PER_WORKER * self.jobs)
        with task_group.abort_on_interrupt():
            results = start() if self.jobs > 1 else None

        def iterate_results() -> Iterator[Result]:
            with task_group.abort_on_interrupt():
                yield from results or start()

        return iterate_results()

    def map_concurrently[Item, Result](
        self, task: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Like `map`, but on threads of this process, for a `task` that itself calls `map`.

        The serial parts of one task then overlap the parallel parts of the others. `task` must not
        call `map_concurrently`.
        """
        if self.jobs == 1:
            return map(task, items)
        return replace(self, executor=_get_coordinator_pool()).map(task, items)

    def __reduce__(self) -> tuple[type[ExecutionContext], tuple[int]]:
        """Unpickle as a single-threaded context, so that nested tasks stay on their worker."""
        return ExecutionContext, (1,)

    def split(self, count: int, max_size: int | None = None) -> list[slice]:
        """Partition `count` items into equal chunks for the workers, each at most `max_size`."""
        round_count = -(-count // (self.jobs * max_size)) if max_size else 1
        chunk_size = max(1, -(-count // (self.jobs * max(round_count, 1))))
        return [
            slice(start, min(start + chunk_size, count)) for start in range(0, count, chunk_size)
        ]
