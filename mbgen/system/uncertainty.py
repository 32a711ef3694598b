"""The uncertainty of the plant's masses, dampings, gains and disturbances."""

from dataclasses import dataclass

import numpy as np

from mbgen.arrays import Floats
from mbgen.config import Rig
from mbgen.model.layout import StateLayout


@dataclass(frozen=True)
class ParameterUncertainty:
    """Independent uniform factors on the parameters of `StateLayout`."""

    spread: Floats
    """(parameter_count,) The maximum deviation of each factor from 1."""

    def draw_parameters(self, rng: np.random.Generator, count: int) -> Floats:
        """Return the factors (count, parameter_count) of `count` runs."""
        return 1 + self.spread * rng.uniform(-1, 1, (count, len(self.spread)))

    def remove_disturbances(self, layout: StateLayout) -> ParameterUncertainty:
        """Return the uncertainty of the model's own parameters alone."""
        return ParameterUncertainty(self.spread * (np.arange(len(self.spread)) < layout.gains.stop))


def read_uncertainty(rig: Rig, layout: StateLayout) -> ParameterUncertainty:
    """Convert `rig.spread` to the order of `layout`."""
    spread = np.zeros(layout.parameter_count)
    spread[layout.masses] = rig.spread.mass
    spread[layout.dampings] = rig.spread.damping
    spread[layout.gains] = rig.spread.gain
    spread[layout.disturbances] = bool(rig.disturbance)
    return ParameterUncertainty(spread)
