"""The layouts of a partition: its registered subclasses, which differ only in their table."""

from dataclasses import replace

from mbgen.fixed_point import TABLE_TYPES, FixedPointFormats
from mbgen.policy import DistilledPartition, Policy


def list_distilled_types() -> list[type[DistilledPartition]]:
    """Return the partitions that are distilled from a teacher. Their layouts are not."""
    return [
        kind
        for kind in TABLE_TYPES
        if issubclass(kind, DistilledPartition) and kind.__base__ not in TABLE_TYPES
    ]


def convert_layouts(formats: FixedPointFormats, policy: Policy, needs_flash: bool) -> list[Policy]:
    """Return `policy` in each other layout that can store it in `formats`.

    Layouts that trade speed for flash are included only if `needs_flash`.
    """
    return [
        replace(policy, partition=kind(**vars(policy.partition)))
        for kind, table_type in TABLE_TYPES.items()
        if kind.__base__ is type(policy.partition)
        and table_type.supports(formats, len(policy))
        and (needs_flash or not table_type.trades_speed_for_flash)
    ]
