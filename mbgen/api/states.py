"""State vectors from arrays, or from values by name with units."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from mbgen.arrays import Floats
from mbgen.artifacts import BuildArtifacts
from mbgen.codegen.sil import to_si_array
from mbgen.config import UnitValue, check_names
from mbgen.config.quantity import Quantity
from mbgen.errors import InputError
from mbgen.model.layout import StateLayout
from mbgen.task import Plant

type StateLike = ArrayLike | Mapping[str, float | str]

_QUANTITY_ADAPTER: TypeAdapter[float] = TypeAdapter(Quantity)


def create_state(build: BuildArtifacts, values: StateLike) -> Floats:
    """Return a state (nx,) of `build` in SI units.

    Args:
        values: Every state in order, in SI units. Or some states by name, as numbers in SI units or
            as text such as "30 deg"; the others are at their goal.
    """
    check_build(build)
    layout = build.plant.layout
    if not isinstance(values, Mapping):
        return check_states(layout, values, allow_batch=False).astype(float)
    check_names("states", map(str, values), layout.states)
    state = build.plant.task.goal.copy()
    for name, value in values.items():
        index = layout.states.index(name)
        state[index] = _parse_value(name, value, layout.units[index])
    return state


def check_build(build: object) -> None:
    """Raise `InputError` unless `build` is the result of `open_output`."""
    if not isinstance(build, BuildArtifacts):
        raise InputError(
            f"build is a {type(build).__name__}. Pass mbgen.open_output(output_directory)."
        )


def check_setpoints(plant: Plant, setpoints: ArrayLike) -> Floats:
    """Return `setpoints`, (nr,) or (runs, nr) in SI units, clamped to their ranges."""
    task, indices = plant.task, plant.task.setpoints.state_indices
    if not task.setpoints:
        raise InputError("This build has no setpoint. Give states.NAME.setpoint, and build again.")
    values = np.atleast_1d(to_si_array("setpoints", setpoints))
    if values.ndim > 2 or values.shape[-1] != len(indices):
        raise InputError(
            f"setpoints has shape {values.shape}, but needs one value for each of: "
            f"{', '.join(plant.layout.states[index] for index in indices)}."
        )
    if not np.isfinite(values).all():
        raise InputError(f"setpoints must be finite, but has {values[~np.isfinite(values)][0]}.")
    return np.asarray(np.clip(values, *(task.goal[indices] + task.setpoints.bounds)))


def check_states(layout: StateLayout, values: ArrayLike, allow_batch: bool = True) -> Floats:
    """Return `values` as finite states (nx,) or (runs, nx), or else raise `InputError`."""
    states, nx = to_si_array("state", values), len(layout.states)
    if states.shape[-1:] != (nx,) or states.ndim > 1 + allow_batch:
        expected = f"({nx},) or (runs, {nx})" if allow_batch else f"({nx},)"
        raise InputError(
            f"state has shape {states.shape}, but must be {expected}: {', '.join(layout.states)}."
        )
    if not np.isfinite(states).all():
        index = tuple(np.argwhere(~np.isfinite(states))[0])
        raise InputError(
            f"state has {layout.states[index[-1]]} = {states[index]}. It must be finite."
        )
    return states


def _parse_value(name: str, value: object, si_unit: str) -> float:
    try:
        number = _QUANTITY_ADAPTER.validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"states.{name} cannot be {value!r}: {reason}.") from error
    if isinstance(number, UnitValue) and si_unit not in ("", number.si_unit):
        raise InputError(
            f"states.{name} is in {si_unit}, but {value!r} converts to {number.si_unit}. "
            f"Give a number in {si_unit}."
        )
    return number
