"""Controllers whose tree is stored in the packed or the compact layout."""

from dataclasses import replace
from functools import cache

import numpy as np
from support import load_example_plant, load_stored_controller

from mbgen.codegen import emit_c
from mbgen.fixed_point import quantize_policy
from mbgen.memory import create_goal_record
from mbgen.policy import CompactTreePartition, PackedTreePartition
from mbgen.solve import design_lqr
from mbgen.synthesis import create_controller_spec

LAYOUTS = (PackedTreePartition, CompactTreePartition)


@cache
def convert_tree(name, layout):
    """Return the spec, the policy and the C of the stored tree of `name` in `layout`."""
    stored = load_stored_controller(name, 'method.lookup="tree"')
    spec, policy = stored.spec, stored.policy
    policy = replace(policy, partition=layout(**vars(policy.partition)))
    max_errors = np.full(policy.task.nx, 1e9)
    return spec, policy, emit_c(spec, quantize_policy(spec.formats, policy), max_errors)


@cache
def _create_regulator(name):
    plant = load_example_plant(name)
    return create_controller_spec(plant, create_goal_record(design_lqr(plant)))


def create_random_tree(name, layout):
    """Return the spec of the example `name`, and four perturbed LQRs behind random splits."""
    (spec, policy), rng = _create_regulator(name), np.random.default_rng(0)
    records, formats = policy.memory[[0] * 4], spec.formats
    records = replace(
        records,
        gains=records.gains * rng.uniform(-1, 1, records.gains.shape),
        offsets=3000 * formats.input_scale * rng.normal(size=records.offsets.shape),
    )
    splits = rng.normal(size=(3, policy.task.nx + 1)) / np.r_[formats.state_scale, 1 / 1000]
    return spec, replace(policy, memory=records, partition=layout(policy.partition.scales, splits))
