"""The registry of partitions, each with the type of its table."""

from mbgen.fixed_point.compact_tree import CompactTreeTable
from mbgen.fixed_point.formats import FixedPointFormats
from mbgen.fixed_point.nearest import NearestTable
from mbgen.fixed_point.packed_tree import PackedTreeTable
from mbgen.fixed_point.table import Table
from mbgen.fixed_point.tree import TreeTable
from mbgen.policy import (
    CompactTreePartition,
    NearestPartition,
    PackedTreePartition,
    Partition,
    Policy,
    TreePartition,
)

TABLE_TYPES: dict[type[Partition], type[Table]] = {
    NearestPartition: NearestTable,
    TreePartition: TreeTable,
    PackedTreePartition: PackedTreeTable,
    CompactTreePartition: CompactTreeTable,
}


def quantize_policy(formats: FixedPointFormats, policy: Policy) -> Table:
    """Return `policy` in the fixed-point `formats`, keeping any leading axes."""
    return TABLE_TYPES[type(policy.partition)].quantize(formats, policy.memory, policy.partition)
