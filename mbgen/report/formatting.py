"""Format state names, ranges and rig settings for the report."""

from mbgen.arrays import Floats
from mbgen.config import Rig
from mbgen.task import Plant


def format_state_label(plant: Plant, state_index: int) -> str:
    """Return the name of the state at `state_index`, with its unit if it has one."""
    name, unit = plant.layout.states[state_index], plant.layout.units[state_index]
    return f"{name} ({unit})" if unit else name


def format_range(bounds: Floats) -> str:
    """Format `bounds` (low, high) as a range, as one value if equal, or as "none" if unbounded."""
    low, high = bounds
    if low == high:
        return f"{low:.4g}"
    return "none" if (low, high) == (-float("inf"), float("inf")) else f"{low:.4g} to {high:.4g}"


def format_rig_rows(rig: Rig) -> list[tuple[str, str]]:
    """Return a (key, text) row for each key of `[rig]` that differs from its default."""
    keys = rig.model_dump(exclude_defaults=True)
    return [(key, _format_value(value)) for key, value in keys.items()]


def _format_value(value: object) -> str:
    if not isinstance(value, dict):
        return f"{value:g}" if isinstance(value, float) else str(value)
    return ", ".join(
        f"{key} ({_format_value(item)})"
        if isinstance(item, dict)
        else f"{key} {_format_value(item)}"
        for key, item in value.items()
    )
