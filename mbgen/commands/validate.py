"""Validate the C in an output directory against the simulator, on the host or on a board."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from mbgen import boards
from mbgen.artifacts.output import BuildArtifacts, open_output
from mbgen.boards import Board, Footprint, Image, PilDevice, SerialSession
from mbgen.codegen import CompiledController, SilDevice, compute_sources_hash
from mbgen.errors import InputError
from mbgen.execution.context import ExecutionContext
from mbgen.simulation import SuccessStatistics, run_scenarios
from mbgen.verification import (
    AcceptanceCriteria,
    Verdict,
    decide_verdict,
    draw_validation_scenarios,
    judge,
)

DEFAULT_SERIAL_RUN_COUNT = 10


@dataclass(frozen=True)
class Validation:
    name: str
    passed: bool
    verdict: Verdict
    footprint: Footprint


@dataclass(frozen=True)
class BoardValidation:
    name: str
    passed: bool
    verdict: Verdict
    """From runs on the host. It applies to the board because their outputs are equal."""
    score: SuccessStatistics
    """Statistics of the processor-in-the-loop runs."""
    board: str | None
    emulator: str | None
    steps: int
    """The number of control steps on the board, each with the same output as on the host."""
    retries: int
    flash_bytes: int | None
    """Of the whole image, as are the RAM and the stack. None if unknown."""
    ram_bytes: int | None
    stack_bytes: int | None
    worst_step_us: float
    period_us: float


def validate_output(
    output_directory: Path | str,
    runs: int | None = None,
    changes: Sequence[str] = (),
    seed: int | None = None,
    work: ExecutionContext | None = None,
) -> Validation:
    """Compile the files in `output_directory`/c, and validate them by the build's criteria.

    `changes` are `KEY=VALUE` overrides that test the same C on a changed plant or rig. The default
    scenarios are those of the build's validation; `runs` sets their count, and `seed` draws others.
    """
    artifacts = open_output(output_directory, changes)
    verdict, footprint = _validate_on_host(artifacts, runs, seed, work)
    return Validation(artifacts.manifest.name, verdict.passed, verdict, footprint)


def _validate_on_host(
    artifacts: BuildArtifacts,
    run_count: int | None,
    seed: int | None,
    context: ExecutionContext | None,
) -> tuple[Verdict, Footprint]:
    sil_device = SilDevice(artifacts.plant, artifacts.sources)
    footprint = boards.measure(artifacts.sources, artifacts.plant)
    verdict, _ = judge(
        artifacts.plant,
        CompiledController(sil_device, sil_device),
        run_count,
        context,
        seed,
        linearization=artifacts.manifest.linearization,
        footprint=footprint,
    )
    return verdict, footprint


def validate_board(
    output_directory: Path | str,
    board: str | Path | None = None,
    port: str | None = None,
    emulate: bool = False,
    runs: int = DEFAULT_SERIAL_RUN_COUNT,
    changes: Sequence[str] = (),
    seed: int | None = None,
    work: ExecutionContext | None = None,
) -> BoardValidation:
    """Close the loop through a board that holds the validation image, or through its emulator.

    A `port` with no `board` suits any board that runs the Arduino sketch. An output that differs
    from the host's raises `ControlError`, as does a link that fails.
    """
    if (emulate and (port or not board)) or not (board or port):
        raise InputError("Give --board B --emulate, or --board B --port P, or only --port P.")
    board_definition = boards.load_board(board) if board else None
    artifacts = open_output(output_directory, changes)
    name, plant, sources = artifacts.manifest.name, artifacts.plant, artifacts.sources
    scenarios = draw_validation_scenarios(plant, runs, seed)
    image = (
        boards.build_validation_image(board_definition, name, sources) if board_definition else None
    )
    emulator = board_definition.emulator if board_definition and emulate else None

    sil_device = SilDevice(plant, sources)
    single_job_context = ExecutionContext(1, (work or ExecutionContext()).progress)
    with ExitStack() as stack:
        if board_definition and image:
            port = _resolve_port(board_definition, image, port, emulate, stack)
        session = SerialSession(
            stack.enter_context(boards.open_port(str(port))), compute_sources_hash(sources)
        )
        pil_device = PilDevice(session, sil_device)
        results = run_scenarios(
            plant,
            CompiledController(sil_device, pil_device),
            scenarios,
            single_job_context,
            batch_size=1,
            stage="On board",
        )
        stack_bytes = pil_device.read_stack_bytes()

    worst_us = 1e6 * pil_device.max_ticks / ((emulator and emulator.tick_hz) or session.tick_hz)

    # The board's runs verify that its outputs equal the host's. The host's give the success rate.
    summary = artifacts.manifest.summary
    measurements, footprint = summary.verdict, summary.footprint
    if artifacts.manifest.passed and (changes or seed is not None or not measurements.stability):
        measurements, footprint = _validate_on_host(artifacts, None, seed, work)
    verdict = decide_verdict(
        AcceptanceCriteria.from_plant(plant), measurements, footprint, worst_us / 1e6
    )
    if not artifacts.manifest.passed:
        verdict = replace(
            verdict, faults=("The build failed.", *verdict.faults), is_conclusive=True
        )
    return BoardValidation(
        name=name,
        passed=verdict.passed,
        verdict=verdict,
        score=results.compute_success_statistics(),
        board=board_definition.name if board_definition else None,
        emulator=emulator.program if emulator else None,
        steps=pil_device.steps,
        retries=session.retries,
        flash_bytes=image.program.flash_bytes if image else None,
        ram_bytes=image.program.ram_bytes if image else None,
        stack_bytes=stack_bytes,
        worst_step_us=worst_us,
        period_us=1e6 * plant.task.period,
    )


def _resolve_port(
    board: Board, image: Image, port: str | None, emulate: bool, stack: ExitStack
) -> str:
    if emulate:
        return stack.enter_context(boards.emulate_board(board, image))
    return port or boards.find_port(board)


def open_passed_output(output_directory: Path | str, force: bool) -> BuildArtifacts:
    """Load a build that passed validation and is not stale. With `force`, load any build."""
    artifacts = open_output(output_directory, stale_ok=force)
    if not (artifacts.manifest.passed or force):
        failure_reasons = " ".join(artifacts.manifest.summary.verdict.faults)
        raise InputError(
            f"The build failed. {failure_reasons} To use {output_directory} anyway, add --force."
        )
    return artifacts
