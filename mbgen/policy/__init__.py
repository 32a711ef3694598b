"""The piecewise-affine policy in floating point: its laws and its partition."""

from mbgen.policy.nearest import NearestPartition, create_nearest_policy
from mbgen.policy.partition import DistilledPartition, Partition, PartitionCoordinates
from mbgen.policy.policy import Policy
from mbgen.policy.records import Memory, compute_mirror_signs
from mbgen.policy.samples import StateSamples
from mbgen.policy.tree import CompactTreePartition, PackedTreePartition, TreePartition

__all__ = [
    "CompactTreePartition",
    "DistilledPartition",
    "Memory",
    "NearestPartition",
    "PackedTreePartition",
    "Partition",
    "PartitionCoordinates",
    "Policy",
    "StateSamples",
    "TreePartition",
    "compute_mirror_signs",
    "create_nearest_policy",
]
