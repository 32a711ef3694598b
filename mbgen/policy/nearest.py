"""The Voronoi partition of the records' centres, and the paper's variants of it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from mbgen.arrays import Bools, Floats, Ints
from mbgen.config import Method
from mbgen.policy.partition import Partition, PartitionCoordinates, Selector
from mbgen.policy.policy import Policy
from mbgen.policy.records import Memory
from mbgen.policy.samples import StateSamples
from mbgen.task import Plant, wrap_angles

_METRIC_PERTURBATION = 0.3  # of the logarithm of a scale
_MIN_RELATIVE_SCALE = 1e-4
_ANGLE_EMPHASIS = 2.0


@dataclass(frozen=True)
class NearestPartition(Partition):
    """Selects the record whose centre is nearest."""

    candidates: int = 1
    """Of this many nearest records, the one with the lowest estimated cost to go is selected."""
    tunes_metric: bool = True

    name = "nearest"
    description = "by its distance from the state"
    wraps_differences = True

    def create_selector(self, records: Memory, is_periodic: Bools) -> Selector:
        def scale_errors(errors: Floats) -> Floats:
            """`KDTree` requires periodic coordinates to be in [0, period)."""
            wrapped_errors = np.minimum(errors % math.tau, math.tau - 1e-9)
            return np.asarray(np.where(is_periodic, wrapped_errors, errors) * self.scales)

        index = KDTree(scale_errors(records.errors), boxsize=math.tau * self.scales * is_periodic)
        candidate_count = min(self.candidates, len(records))

        def select_records(errors: Floats) -> Ints:
            nearest = np.asarray(index.query(scale_errors(errors), candidate_count)[1])
            if candidate_count == 1:
                return nearest
            differences = wrap_angles(errors[..., None, :] - records.errors[nearest], is_periodic)
            differences *= self.scales > 0
            quadratic_terms = np.einsum(
                "...i,...ij,...j", differences, records.hessians[nearest], differences
            )
            columns = (records.values[nearest] + quadratic_terms / 2).argmin(axis=-1)
            return np.take_along_axis(nearest, columns[..., None], axis=-1)[..., 0]

        return select_records

    def create_coordinates(self, records: Memory, samples: StateSamples) -> PartitionCoordinates:
        """A row displaces each centre but the goal's. The last row scales the metric."""
        masks = np.eye(len(records), dtype=bool)
        squared_distances = ((samples.differences * self.scales) ** 2).mean(axis=1)
        radii = np.sqrt(samples.compute_group_means(squared_distances, masks))
        steps = radii[:, None] / np.where(samples.active_state_mask, self.scales, np.inf)
        perturbation_scales = np.zeros((len(records) + 1, len(self.scales) + 1))
        perturbation_scales[1:, :-1] = samples.active_state_mask
        perturbation_scales[-1] *= _METRIC_PERTURBATION * self.tunes_metric

        def apply(points: Floats, records: Memory) -> tuple[Memory, Partition]:
            # A centre stays in its half of the mirror symmetry, and moving it preserves its law.
            errors = records.errors + points[..., :-1, :-1] * steps
            if (index := samples.symmetry_index) is not None:
                errors[..., index] = np.maximum(errors[..., index], 0)
            shifts = np.einsum("...ui,...i->...u", records.gains, errors - records.errors)
            return (
                replace(records, errors=errors, offsets=records.offsets + shifts),
                replace(self, scales=self.scales * np.exp(points[..., -1, :-1])),
            )

        dependencies = np.r_[masks, np.ones((1, len(records)), bool)]
        return PartitionCoordinates(dependencies, perturbation_scales, apply)


def create_nearest_policy(
    plant: Plant, memory: Memory, method: Method, errors: Floats | None = None
) -> Policy:
    """Return the untuned policy of `memory`, with the metric and candidates of `method`.

    A tuned metric starts by normalizing each state by its RMS value in `errors` (states, nx),
    which defaults to the centres of `memory`.
    """
    task, is_active = plant.task, plant.task.active_state_mask
    errors = memory.errors if errors is None else errors
    if method.lookup == "swlc":
        scales = np.sqrt(task.state_weights)
    elif method.tunes_metric and len(errors) > 1:
        rms_errors = np.sqrt(np.mean(errors**2, axis=0))
        rms_errors = np.maximum(rms_errors, _MIN_RELATIVE_SCALE * rms_errors[is_active].max())
        scales = np.where(task.wrap, _ANGLE_EMPHASIS, 1.0) / rms_errors
    else:
        scales = np.ones(task.nx)
    scales = np.maximum(scales, _MIN_RELATIVE_SCALE * scales[is_active].max()) * is_active

    # Prefer the first wrapped angle as the symmetry index, since it then needs no wrapping.
    index = int(np.argmax(is_active * (1 + task.wrap))) if plant.is_mirror_symmetric else None
    partition = NearestPartition(scales, method.candidates, method.tunes_metric)
    return Policy(task, memory.apply_symmetry(index), partition, index)
