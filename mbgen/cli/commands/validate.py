"""`mbgen validate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mbgen.cli.terminal import Cluster, Jobs, Json, open_execution_context, print_result

if TYPE_CHECKING:
    from mbgen.commands.validate import BoardValidation


def validate(
    output_directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="The output directory of a build.")
    ],
    board: Annotated[
        str | None, typer.Option(help="Run on this board: see `mbgen boards`.")
    ] = None,
    port: Annotated[str | None, typer.Option(help="The board's serial port.")] = None,
    emulate: Annotated[bool, typer.Option("--emulate", help="Use the board's emulator.")] = False,
    runs: Annotated[
        int | None,
        typer.Option(min=1, help="The number of runs.", show_default="3,000; 10 on a board"),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Try the same C on a changed problem."),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, help="The seed of the runs.", show_default="the build's"),
    ] = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Run the compiled C of a build against MuJoCo, on the host or on a board."""
    from mbgen.artifacts import describe_goal_behavior, format_footprint_rows, format_score_rows
    from mbgen.commands.validate import DEFAULT_SERIAL_RUN_COUNT, validate_board, validate_output

    if board or port or emulate:
        if cluster:
            raise typer.BadParameter("a board executes one run at a time", param_hint="--cluster")
        with open_execution_context(jobs) as context:
            board_result = validate_board(
                output_directory,
                board,
                port,
                emulate,
                runs or DEFAULT_SERIAL_RUN_COUNT,
                changes or (),
                seed,
                context,
            )
        rows = [*format_score_rows(board_result.verdict.score), *_format_board_rows(board_result)]
        print_result(
            board_result,
            as_json,
            f"{board_result.name}: {board_result.verdict.label}",
            rows,
            board_result.verdict.faults,
        )
        return
    with open_execution_context(jobs, cluster) as context:
        result = validate_output(output_directory, runs, changes or (), seed, context)
    rows = [
        *format_score_rows(result.verdict.score),
        *describe_goal_behavior(result.verdict),
        *format_footprint_rows(result.footprint),
    ]
    print_result(
        result, as_json, f"{result.name}: {result.verdict.label}", rows, result.verdict.faults
    )


def _format_board_rows(result: BoardValidation) -> list[tuple[str, str]]:
    device_name = (result.board or "the board") + (
        f" in {result.emulator}" if result.emulator else ""
    )
    period_fraction = result.worst_step_us / result.period_us
    step_timing = (
        f"{result.worst_step_us:,.0f} us, "
        f"{period_fraction:.1%} of the period of {result.period_us:,.0f} us"
    )
    if result.emulator not in (None, "simavr"):
        step_timing += " (an estimate: QEMU takes 64 ns for each instruction)"
    sizes = {"Flash": result.flash_bytes, "RAM": result.ram_bytes, "Stack": result.stack_bytes}
    return [
        ("On the board", f"{result.score.successes:,} of {result.score.runs:,} runs succeeded"),
        ("Outputs", f"all {result.steps:,} from {device_name} equal the host's"),
        *((label, f"{size:,} B in the whole image") for label, size in sizes.items() if size),
        ("Worst step", step_timing),
        ("Sent again", f"{result.retries:,} requests"),
    ]
