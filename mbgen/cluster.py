"""Run the tasks of an `ExecutionContext` on a Dask cluster.

Tasks are self-contained, so Dask can retry one if its worker dies. Compiled code is serialized
as source code, and each worker compiles it into its own cache.
"""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

from mbgen.errors import ToolError
from mbgen.execution.context import ExecutionContext
from mbgen.execution.hashing import compute_fingerprint

_CONNECT_TIMEOUT_S = 20


@contextmanager
def connect(address: str) -> Iterator[ExecutionContext]:
    """Connect to the Dask scheduler at `address`, and yield a context with all worker threads."""
    try:
        import distributed
    except ImportError as error:
        raise ToolError(
            'A cluster requires Dask. In mbgen\'s source directory, run `pip install ".[cluster]"`.'
        ) from error

    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ToolError(
            f"Cannot connect to a Dask scheduler at {address!r}. "
            "Use the address that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_S)
        except TimeoutError as error:
            raise ToolError(
                f"No worker joined the cluster within {_CONNECT_TIMEOUT_S} s. "
                f"Run `dask worker {address}`."
            ) from error
        try:
            yield ExecutionContext(
                sum(client.nthreads().values()), executor=_PicklingExecutor(client)
            )
        except (CancelledError, distributed.KilledWorker, ModuleNotFoundError) as error:
            raise ToolError(
                f"The cluster failed to complete a task ({type(error).__name__}). Check that the "
                "scheduler is running and that mbgen is installed on the workers. A repeated "
                "build resumes from its last checkpoint."
            ) from error


class _PicklingExecutor(Executor):
    """Submits each call as pickled bytes, so that Dask does not traverse its arguments."""

    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        import cloudpickle

        if self._client.status != "running":
            raise CancelledError("the connection to the scheduler is closed")
        payload = cloudpickle.dumps((task, arguments))
        future: Future[Any] = self._executor.submit(
            _run_pickled_task, compute_fingerprint(), payload
        )
        return future


def _run_pickled_task(expected_fingerprint: str, payload: bytes) -> object:
    if compute_fingerprint() != expected_fingerprint:
        raise ToolError(
            "A worker has a different version of mbgen, CasADi, MuJoCo, NumPy or SciPy. "
            "Install the same versions on every machine, and restart the workers."
        )
    task, arguments = pickle.loads(payload)
    _limit_blas_threads()
    return task(*arguments)


@cache
def _limit_blas_threads() -> None:
    import_module("scipy.linalg")  # SciPy bundles its own BLAS, which must be loaded first
    ThreadpoolController().limit(limits=1)
