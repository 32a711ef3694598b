"""The compiled closed loop, which runs batches of any C controller on the plant's dynamics."""

import ctypes
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from mbgen.arrays import Bools, Floats, Ints
from mbgen.codegen import ControllerSpec, render_law_sources
from mbgen.execution.context import ExecutionContext, create_rng
from mbgen.fixed_point import Table
from mbgen.resources import render_template
from mbgen.simulation import compute_max_cut_steps
from mbgen.synthesis.rollout_stages import (
    ACCUMULATOR_NAMES,
    PackedScenarios,
    create_rollout_stages,
    get_handover_mask,
)
from mbgen.system import CommandFilter
from mbgen.toolchain import load_library
from mbgen.toolchain.lanes import LANE_COUNTS, generate_lane_sources, get_variable_sizes

_LANE_COUNT = LANE_COUNTS["float"]
_MIN_CHUNK_SIZE, _MAX_CHUNK_SIZE = 512, 4096
_NOISE_SAMPLE_COUNT = 8191


@dataclass(frozen=True)
class Rollouts:
    """The results of a batch of training runs."""

    costs: Floats
    """(runs,)"""
    penalties: Floats
    """(runs,) For approaching a state limit and for changing the input."""
    failed: Bools
    steps: Floats
    max_settled_steps: Floats
    """(runs,) The longest time for which the goal's record held the goal."""
    max_errors: Floats
    """(runs, nx) The maximum absolute state error."""
    visits: Bools
    """(runs, records) Whether the record was ever active."""
    trace: Floats
    """(runs or 0, steps, nx + 1) The unwrapped error, then the record index. NaN after the end.

    Its runs are in no particular order.
    """


@dataclass(frozen=True)
class Population:
    """Tables of one C controller, which implements `templates/toolchain/batch_controller.h`."""

    library: ctypes.CDLL
    """From `BatchRolloutEngine.compile_controller`."""
    tables: np.ndarray
    """(tables, ...) The controller receives a pointer to one of them."""
    record_count: int = 1


class BatchRolloutEngine:
    """Compiles and runs the closed loop. See `create_rollout_stages` for the arguments."""

    def __init__(
        self,
        spec: ControllerSpec,
        hessian: Floats,
        context: ExecutionContext,
        command_filter: CommandFilter | None = None,
    ) -> None:
        self._spec, self._task, self._context = spec, spec.plant.task, context
        max_cut_steps = compute_max_cut_steps(self._task) if self._task.setpoints else 0
        self._max_step_count = self._task.steps + max_cut_steps
        stages = create_rollout_stages(spec, hessian, command_filter)
        self._variable_sizes = get_variable_sizes(stages)
        noise_count = _NOISE_SAMPLE_COUNT * spec.plant.sensors.noise.any()
        noise_samples = create_rng(0, "noise").standard_normal(noise_count).round(3).tolist()
        loop = render_template(
            "toolchain/rollout.c",
            steps=self._max_step_count,
            draws=noise_samples,
            lookup_scales=spec.formats.state_scale.tolist() * spec.plant.has_reference,
        )
        self._run = load_library({"rollout.c": loop} | generate_lane_sources(stages, "float")).run
        pointer, integer = ctypes.c_void_p, ctypes.c_int
        self._run.argtypes = [*[pointer] * 3, *[integer] * 2, *[pointer] * 3, integer]
        self._run.argtypes += [pointer] * 3
        self._run.restype = None
        self._libraries: dict[type[Table], ctypes.CDLL] = {}
        self._compile_lock = threading.Lock()

    def compile_controller(self, sources: Mapping[str, str]) -> ctypes.CDLL:
        """Compile a controller's `sources`, which include `batch_controller.h`."""
        header = render_template(
            "toolchain/batch_controller.h",
            lanes=_LANE_COUNT,
            reading_count=self._variable_sizes["reading"],
            nu=self._variable_sizes["command"],
        )
        return load_library({**sources, "batch_controller.h": header})

    def run_table(self, table: Table, scenarios: PackedScenarios) -> Rollouts:
        """Run the deployed runtime with `table` on every scenario."""
        return self.run(self.create_population(table), scenarios)

    def create_population(self, table: Table) -> Population:
        """Return the deployed runtime with `table`, which may have one leading axis."""
        with self._compile_lock:
            if type(table) not in self._libraries:
                self._libraries[type(table)] = self._compile_runtime(type(table))
        words = np.atleast_2d(table.pack_words())
        return Population(self._libraries[type(table)], words, len(table))

    def _compile_runtime(self, table_type: type[Table]) -> ctypes.CDLL:
        spec = self._spec
        source = render_template(
            "toolchain/policy_controller.c",
            name=spec.plant.name,
            rig=spec.rig,
            nx=self._task.nx,
            task=self._task,
            handover_mask=get_handover_mask(spec.plant),
        )
        return self.compile_controller(
            {"controller.c": source} | render_law_sources(spec, table_type)
        )

    def run(
        self,
        population: Population,
        scenarios: PackedScenarios,
        pairs: tuple[Ints, Ints] | None = None,
        traced: bool = False,
    ) -> Rollouts:
        """In run r, simulate table `pairs[0][r]` on scenario `pairs[1][r]`.

        By default, run table 0 on every scenario. With `traced`, record each run's trajectory.
        """
        return self.start_runs(population, scenarios, pairs, traced)()

    def start_runs(
        self,
        population: Population,
        scenarios: PackedScenarios,
        pairs: tuple[Ints, Ints] | None = None,
        traced: bool = False,
    ) -> Callable[[], Rollouts]:
        """Start what `run` does on the workers. Return a function that waits for the results."""
        tables = np.ascontiguousarray(population.tables)
        rows = np.ascontiguousarray(scenarios.rows, np.float32)
        indices = np.array(pairs or (np.zeros(len(rows)), np.arange(len(rows))), np.intc)
        if (indices < 0).any() or (np.array([len(tables), len(rows)]) <= indices.T).any():
            raise IndexError(
                f"run index out of range for {len(tables)} tables and {len(rows)} scenarios"
            )
        function, library, record_count = self._run, population.library, population.record_count
        step_count, nx = self._max_step_count, self._task.nx

        def run_chunk(chunk: Ints) -> tuple[Floats, Bools, Floats]:
            run_count = chunk.shape[1]
            state_size = ctypes.c_size_t.in_dll(library, "controller_state_size").value
            states = np.zeros((_LANE_COUNT, state_size), np.uint8)
            accumulators = np.empty((run_count, len(ACCUMULATOR_NAMES) + nx), np.float32)
            visits = np.zeros((run_count, record_count), bool)
            trace = np.full((run_count * traced, step_count, nx + 1), np.nan, np.float32)
            function(
                library.step_lanes,
                states.ctypes.data,
                tables.ctypes.data,
                tables[0].nbytes,
                record_count,
                rows.ctypes.data,
                chunk[0].ctypes.data,
                chunk[1].ctypes.data,
                run_count,
                accumulators.ctypes.data,
                visits.ctypes.data,
                trace.ctypes.data if traced else None,
            )
            return accumulators, visits, trace

        # Long runs start first, so that few lanes are idle at the end of a chunk.
        order = np.argsort(-scenarios.settling_steps[indices[1]], kind="stable")
        chunk_count = min(self._context.jobs, len(order) // _MIN_CHUNK_SIZE)
        chunk_count = max(chunk_count, 1 + len(order) // _MAX_CHUNK_SIZE)
        parts = [order[start::chunk_count] for start in range(chunk_count)]
        results = self._context.map(run_chunk, (indices[:, part].copy("C") for part in parts))
        return lambda: _join_chunks(results, np.concatenate(parts))


def _join_chunks(chunks: Iterable[tuple[Floats, Bools, Floats]], run_indices: Ints) -> Rollouts:
    """Each chunk has accumulators, visits and traces. Together, their rows are `run_indices`."""
    accumulators, visits, trace = map(np.concatenate, zip(*chunks, strict=True))
    inverse = np.argsort(run_indices)
    accumulators, visits = accumulators[inverse], visits[inverse]
    costs, penalties, failed, lengths, settled_steps = accumulators[:, :5].T.astype(float)
    max_errors = accumulators[:, len(ACCUMULATOR_NAMES) :]
    return Rollouts(
        costs, penalties, failed != 0, lengths, settled_steps, max_errors, visits, trace
    )
