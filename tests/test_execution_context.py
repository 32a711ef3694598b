import itertools
import threading
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load_example_plant, load_stored_controller

from mbgen import CompiledController, ExecutionContext, SilDevice, collect, judge
from mbgen.memory.storage import pack_memory


@given(st.integers(0, 5000), st.integers(1, 9), st.none() | st.integers(1, 600))
def test_chunks_partition_items_in_order(count, jobs, max_size):
    context, items = ExecutionContext(jobs), list(range(count))
    chunks = list(context.map(items.__getitem__, context.split(count, max_size)))
    assert list(itertools.chain(*chunks)) == items
    assert all(0 < len(chunk) <= (max_size or count) for chunk in chunks)


def test_map_consumes_items_lazily():
    items = itertools.count()
    assert next(ExecutionContext(2).map(str, items)) == "0"
    assert next(items) < 20


def test_map_starts_its_tasks_before_the_iteration():
    has_started = threading.Event()
    results = ExecutionContext(2).map(threading.Event.set, [has_started])
    assert has_started.wait(timeout=30)
    assert list(results) == [None]


def test_validation_memory_per_run_is_bounded():
    """Under 500 bytes per run, so that a million runs fit in 1 GB."""
    stored = load_stored_controller(
        "qube",
        "success.within_s=0.02",
        "success.hold_s=0.01",
        "rig.spread={mass=0, damping=0, gain=0}",
    )
    device, peaks = SilDevice(stored.spec.plant, stored.sources), []
    for runs in (1000, 3000):
        tracemalloc.start()
        judge(stored.spec.plant, CompiledController(device, device), runs, ExecutionContext(1))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert 0 < (peaks[1] - peaks[0]) / 2000 < 500


def test_collect_is_independent_of_job_count():
    serial, parallel = (
        pack_memory(collect(load_example_plant("pendulum"), ExecutionContext(jobs)), "")
        for jobs in (1, 3)
    )
    assert serial == parallel


@pytest.mark.parametrize("jobs", [1, 2, 4])
def test_concurrent_tasks_may_call_map(jobs):
    context = ExecutionContext(jobs)
    sums = context.map_concurrently(lambda n: sum(context.map(abs, range(-n, 0))), range(12))
    assert list(sums) == [n * (n + 1) // 2 for n in range(12)]
