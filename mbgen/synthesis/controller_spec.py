"""Choose the number formats and the observer for a memory."""

from collections.abc import Sequence

import numpy as np

from mbgen.codegen import ControllerSpec
from mbgen.estimation import Estimator, design_estimators, join_estimators
from mbgen.fixed_point import FixedPointFormats, choose_formats, choose_goal_formats, quantize_rig
from mbgen.memory import sample_regulator_motion
from mbgen.policy import Memory, Policy, create_nearest_policy
from mbgen.task import Plant


def create_controller_spec(
    plant: Plant, memory: Memory, motion: Memory | None = None
) -> tuple[ControllerSpec, Policy]:
    """Return the number formats and observer for `memory`, and its untuned policy.

    `motion` has further states that the loop visits. It defaults to samples of the closed loop
    under record 0 alone.
    """
    motion = sample_regulator_motion(plant, memory) if motion is None else motion
    policy = _create_policy(plant, memory, motion)
    formats = choose_formats(plant, policy, motion)
    if not plant.has_loop:
        return ControllerSpec(plant, formats), policy
    (estimator,) = design_estimators([plant], [Memory.join([memory, motion])], formats.state_scale)
    return _create_spec(plant, formats, estimator), policy


def create_goal_specs(
    plant: Plant,
    goal_plants: Sequence[Plant],
    memories: Sequence[Memory],
    motions: Sequence[Memory],
) -> tuple[ControllerSpec, list[ControllerSpec], list[Policy]]:
    """Return the spec of `plant`, and `create_controller_spec` for each goal in the same scales.

    `goal_plants` are from `Plant.select_goal`. The observer of `plant` has the sectors of them all.
    """
    policies = list(map(_create_policy, goal_plants, memories, motions, strict=True))
    formats = choose_goal_formats(goal_plants, policies, motions)
    scale = formats[0].state_scale
    samples = [Memory.join(parts) for parts in zip(memories, motions, strict=True)]
    estimators = design_estimators(goal_plants, samples, scale)
    spec = _create_spec(plant, formats[0], join_estimators(plant, estimators, scale))
    return spec, list(map(_create_spec, goal_plants, formats, estimators, strict=True)), policies


def _create_policy(plant: Plant, memory: Memory, motion: Memory) -> Policy:
    errors = memory.errors if len(memory) > 1 else np.r_[memory.errors, motion.errors]
    return create_nearest_policy(plant, memory, plant.method, errors)


def _create_spec(plant: Plant, formats: FixedPointFormats, estimator: Estimator) -> ControllerSpec:
    return ControllerSpec(plant, formats, quantize_rig(plant, formats, estimator))
