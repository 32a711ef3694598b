"""mbgen's candidate tables against networks, the paper's lookup and TinyMPC, on two cores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache

from benchmarks.comparison import BenchmarkEntry, compare_best_entries, select_pareto_entries
from benchmarks.cores import CORES
from benchmarks.markdown import format_table
from benchmarks.peers import mpc
from benchmarks.peers.compiled import compile_for_host
from benchmarks.peers.integer import KERNEL_VARIANTS
from benchmarks.peers.lookup import render_lookup_sources
from benchmarks.peers.search import search_networks
from benchmarks.runner import BenchmarkRunner, Build, draw_benchmark_scenarios
from mbgen.arrays import Floats
from mbgen.artifacts.checkpoints import MEMORY_FILE_NAME, CheckpointStore
from mbgen.artifacts.output_directory import OutputDirectory
from mbgen.artifacts.snapshot import Snapshot
from mbgen.boards import Target, UnicornCore, link_elf, measure
from mbgen.codegen import CompiledController, SilDevice, emit_c
from mbgen.execution.context import ExecutionContext
from mbgen.memory import collect_on_failure, load_memory
from mbgen.policy import Policy
from mbgen.simulation import Controller, Scenarios, StateFeedback, run_scenarios
from mbgen.synthesis import compress_memory
from mbgen.task import Plant
from mbgen.toolchain.compiler import Sources

PROBLEMS = ("pendulum", "cartpole", "furuta")
_RUN_COUNT, _MPC_RUN_COUNT = 1000, 200
_PROFILED_STEP_COUNT = 25


def create_tables(
    runner: BenchmarkRunner, problems: Sequence[str] = PROBLEMS, run_count: int = _RUN_COUNT
) -> str:
    """Return two Markdown tables per problem: the best of each kind, and every controller."""
    sections = []
    for name in problems:
        evaluator = _ProblemEvaluator(runner, runner.build_example(name), run_count)
        default, *candidates = evaluator.evaluate_tables()
        networks = evaluator.load_or_measure("networks", evaluator.evaluate_networks)
        others = evaluator.load_or_measure("lookup", evaluator.evaluate_lookup)
        if name == "cartpole":
            others += evaluator.load_or_measure("tinympc", evaluator.evaluate_tinympc)
        sections += [
            f"### {name}",
            format_table(compare_best_entries(default, [default, *candidates], networks)),
        ]
        sections.append(
            format_table(
                [entry.format_row() for entry in (default, *candidates, *networks, *others)]
            )
        )
    return "\n\n".join(sections)


class _ProblemEvaluator:
    """Evaluates every controller for one problem on the same scenarios."""

    def __init__(self, runner: BenchmarkRunner, build: Build, run_count: int) -> None:
        self._runner, self._build, self._plant = runner, build, build.plant
        self._scenarios = draw_benchmark_scenarios(build.plant, run_count)

    def load_or_measure(
        self, peer: str, measure_entries: Callable[[], Iterator[BenchmarkEntry]]
    ) -> list[BenchmarkEntry]:
        name = f"{self._plant.name}-{peer}"
        return [
            BenchmarkEntry(**fields)
            for fields in self._runner.load_or_measure_peer(
                name, lambda: [*map(asdict, measure_entries())]
            )
        ]

    def evaluate_tables(self) -> Iterator[BenchmarkEntry]:
        """Yield the default build, then its other candidates with a failure rate below 1%."""
        build, plant = self._build, self._plant
        default_name = _format_label(build.artifacts.policy)
        yield self._evaluate_fixed_point(
            f"**{default_name} (default)**", build.controller, [build.artifacts.sources]
        )

        # The output has only the selected table, so synthesis is rerun once and checkpointed.
        memory, _ = load_memory(build.directory / MEMORY_FILE_NAME)
        checkpoints = CheckpointStore(OutputDirectory(build.directory), Snapshot.of(plant.problem))
        synthesis = checkpoints.load_or_synthesize(
            plant, lambda: compress_memory(plant, memory, self._runner.context)
        )
        spec = synthesis.spec
        for candidate in synthesis.candidates:
            name = _format_label(candidate.policy)
            if name != default_name and candidate.failure_rate < 0.01:
                sources = emit_c(spec, candidate.table, candidate.max_errors)
                device = SilDevice(plant, sources)
                yield self._evaluate_fixed_point(
                    name, CompiledController(device, device), [sources]
                )

    def evaluate_networks(self) -> Iterator[BenchmarkEntry]:
        """Yield the best of the stored networks and of a new search, whose result varies."""
        stored = self._runner.load_results(f"{self._plant.name}-networks", [])
        entries = [*self._search_networks(), *(BenchmarkEntry(**fields) for fields in stored)]
        yield from select_pareto_entries(entries)

    def _search_networks(self) -> Iterator[BenchmarkEntry]:
        build, context = self._build, self._runner.context
        environment = build.create_training_environment(context)
        networks = search_networks(environment, build.controller, context)
        for quantized in networks:
            variants = [quantized.render_sources(kernel) for kernel in KERNEL_VARIANTS]
            name = f"Network {quantized.network.shape}, {quantized.weight_type}"
            yield self._evaluate_fixed_point(name, quantized.create_controller(), variants)

    def evaluate_lookup(self) -> Iterator[BenchmarkEntry]:
        plant, memory = self._plant, collect_on_failure(self._plant, "swlc").policy.memory
        sources = render_lookup_sources(plant, memory)
        name = f"The paper's SWLC in float, {len(memory):,} records"
        yield self._evaluate_floating_point(
            name, sources, compile_for_host(plant, sources, "float"), CORES, self._scenarios
        )

    def evaluate_tinympc(self) -> Iterator[BenchmarkEntry]:
        solver, scenarios = mpc.generate_solver(self._plant), self._scenarios[:_MPC_RUN_COUNT]
        cores = {name: solver.create_target(core) for name, core in CORES.items()}
        yield self._evaluate_floating_point(
            "TinyMPC", solver.sources, solver.compile_for_host(), cores, scenarios, batch_size=1
        )

    def _evaluate_fixed_point(
        self, name: str, controller: Controller, variants: Sequence[Sources]
    ) -> BenchmarkEntry:
        statistics = self._runner.evaluate_controller(self._plant, controller, self._scenarios)
        sizes = {}
        for core, target in CORES.items():
            footprints = (measure(sources, self._plant, target) for sources in variants)
            sizes[core] = [
                [footprint.flash_bytes, footprint.instructions] for footprint in footprints
            ]
        return BenchmarkEntry(name, statistics.rate, statistics.mean_cost, sizes)

    def _evaluate_floating_point(
        self,
        name: str,
        sources: Sources,
        control: Callable[[Floats], Floats],
        cores: Mapping[str, Target],
        scenarios: Scenarios,
        batch_size: int = 500,
    ) -> BenchmarkEntry:
        """Profile one successful run, since soft float has too many branches for a bound."""
        plant, task = self._plant, self._plant.task
        controller = StateFeedback(lambda states: control(task.compute_state_error(states)))
        results = run_scenarios(
            plant,
            controller,
            scenarios,
            ExecutionContext(1),
            trace_count=len(scenarios),
            batch_size=batch_size,
        )
        errors = task.compute_state_error(
            results.states[results.succeeded][0, :_PROFILED_STEP_COUNT]
        )
        sizes = {
            core: [measure_sampled_footprint(plant, sources, target, errors)]
            for core, target in cores.items()
        }
        return BenchmarkEntry(
            name,
            results.compute_success_statistics().rate,
            results.compute_success_statistics().mean_cost,
            sizes,
        )


def measure_sampled_footprint(
    plant: Plant, sources: Sources, target: Target, errors: Floats
) -> list[int]:
    """Return [flash bytes, max instructions per call] over the states `errors` (calls, nx).

    The first call is excluded, since it may run initialization code.
    """
    machine = UnicornCore(link_elf(sources, f"{plant.name}_control", target))
    count_instructions = cache(machine.count_instructions)
    instruction_counts = [
        sum(map(count_instructions, machine.call(x))) for x in errors.astype("<f4")
    ]
    return [machine.flash_bytes, max(instruction_counts[1:])]


def _format_label(policy: Policy) -> str:
    return f"mbgen, {policy.partition.name.replace('_', ' ')}, {len(policy)} records"
