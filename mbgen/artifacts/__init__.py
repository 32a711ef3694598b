"""The build result, manifest, snapshot, output directory and checkpoints."""

from mbgen.artifacts.build_result import BuildResult
from mbgen.artifacts.manifest import Manifest
from mbgen.artifacts.output import BuildArtifacts, open_output
from mbgen.artifacts.summary import (
    Size,
    Summary,
    describe_goal_behavior,
    format_footprint_rows,
    format_percent,
    format_score_rows,
)

__all__ = [
    "BuildArtifacts",
    "BuildResult",
    "Manifest",
    "Size",
    "Summary",
    "describe_goal_behavior",
    "format_footprint_rows",
    "format_percent",
    "format_score_rows",
    "open_output",
]
