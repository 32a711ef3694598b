"""`mbgen check`"""

from pathlib import Path
from typing import Annotated

import typer

import mbgen
from mbgen.cli.terminal import Json, print_result


def check(
    problem: Annotated[Path, typer.Argument(help="The problem file.")], as_json: Json = False
) -> None:
    """Check a problem file and its model, without solving."""
    loaded_problem = mbgen.load_problem(problem)  # reject a bad file before slow imports
    result = mbgen.check(loaded_problem)
    poles = [
        f"{real:.3g}{imaginary:+.3g}j" if imaginary else f"{real:.3g}"
        for real, imaginary in result.unstable_poles
    ]
    timing = f"{result.rate_hz:g} Hz, with a horizon of {result.horizon_s:g} s"
    rows = [
        (
            "Timing",
            timing + (f" and model steps of {result.timestep:.4g} s" if result.timestep else ""),
        ),
        ("States at the goal", _format_values(result.goal)),
        *result.task.items(),
        ("Holding input", _format_values(result.holding_input)),
        ("Unstable poles", f"{', '.join(poles)} (1/s)" if poles else "none"),
        ("Agreement", f"with {result.simulator}, to {result.mismatch:.1g} of a period's change"),
        *(("No effect", f"{key}: {reason}") for key, reason in result.ineffective_keys.items()),
    ]
    print_result(result, as_json, f"{result.name}: ready to build", rows)


def _format_values(values: dict[str, float]) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in values.items())
