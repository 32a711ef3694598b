"""The stability margin of a law at the goal, over plants that differ from the model."""

import numpy as np

from mbgen.arrays import Floats
from mbgen.codegen import ControllerSpec
from mbgen.execution.context import create_rng
from mbgen.fixed_point import dequantize_observer
from mbgen.simulation import LinearLoop

AMPLE_DISK_MARGIN = 0.8
"""7.4 dB of gain and 44 degrees of phase. Tuning may reduce a larger margin to this value."""

_VARIANT_PAIR_COUNT = 2
_MIN_SPREAD = 0.1
_COMPENSATION_GAIN = 2.1  # mbgen_compensate_deadband doubles a small command


def create_variant_loops(spec: ControllerSpec, spread_factor: float = 1.0) -> list[LinearLoop]:
    """Return the loops of the model, and of corners of `spread_factor` times its spread."""
    plant, observer = spec.plant, dequantize_observer(spec.formats, spec.rig)
    layout, spread = plant.layout, np.maximum(plant.uncertainty.spread, _MIN_SPREAD)
    signs = create_rng(0, "goal margin").choice([-1, 1], (_VARIANT_PAIR_COUNT, len(spread)))
    signs[0, layout.masses], signs[0, layout.gains] = 1, -1  # the extreme gains
    signs[1, layout.masses] = (-1) ** np.arange(len(layout.bodies))  # the extreme mass ratios
    signs[1, layout.gains] = 0
    variants = 1 + spread_factor * spread * np.r_[np.zeros((1, len(spread))), signs, -signs]
    return [LinearLoop(plant, observer, parameters) for parameters in variants]


class GoalMargin:
    """The loops of the model, and of variants at corners of the parameter spread."""

    def __init__(self, spec: ControllerSpec) -> None:
        plant, observer = spec.plant, dequantize_observer(spec.formats, spec.rig)
        self._loops = create_variant_loops(spec)
        doubled = np.ones(plant.layout.parameter_count)
        doubled[plant.layout.gains][plant.actuation.deadband > 0] = _COMPENSATION_GAIN
        self._uncompensated_loop = LinearLoop(plant, observer, doubled)

    def can_chatter(self, gain: Floats) -> bool:
        """Whether deadband compensation makes the loop oscillate if the true deadband is zero."""
        return self._uncompensated_loop.compute_spectral_radius(gain) >= 1

    def compute_disk_margin(self, gain: Floats) -> float:
        """Return the smallest disk margin with `gain` (nu, nx). Zero means unstable."""
        return min(loop.compute_disk_margin(gain) for loop in self._loops)

    def compute_nominal_margin(self, gain: Floats) -> float:
        """Return the disk margin with `gain` (nu, nx) on the model itself."""
        return self._loops[0].compute_disk_margin(gain)
