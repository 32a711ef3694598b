"""`Policy`: the reference implementation, in floating point, of the C runtime's lookup."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mbgen.arrays import Bools, Floats, Ints
from mbgen.errors import InputError
from mbgen.policy.partition import Partition, Selector
from mbgen.policy.records import Memory, compute_mirror_signs
from mbgen.task import Task, wrap_angles


@dataclass(frozen=True)
class Policy:
    """A piecewise-affine policy: `partition` selects one of the laws in `memory`."""

    task: Task
    memory: Memory
    """With a `symmetry_index`, every centre is non-negative in that state."""
    partition: Partition
    symmetry_index: int | None = None
    """If this state's error is negative, the error and the resulting input offset are negated."""

    def __len__(self) -> int:
        return len(self.memory)

    def __call__(self, states: ArrayLike) -> Floats:
        """Return the inputs (..., nu) at `states` (..., nx), both in SI units."""
        states = np.asarray(states, float)
        if states.shape[-1:] != (self.task.nx,):
            raise InputError(f"states must have shape (..., {self.task.nx}), not {states.shape}.")
        errors = self.task.compute_state_error(states)
        signs = compute_mirror_signs(errors, self.symmetry_index)
        offsets = signs * self.evaluate_laws(signs * errors, self.select_records(errors))
        return np.asarray(np.clip(self.task.equilibrium_input + offsets, *self.task.input_limits))

    @property
    def periodic_mask(self) -> Bools:
        """(nx,) The states whose differences from a record's centre wrap."""
        task = self.task
        is_angle = task.wrap & task.active_state_mask & (np.arange(task.nx) != self.symmetry_index)
        return np.asarray(is_angle & self.partition.wraps_differences)

    def select_records(self, errors: Floats) -> Ints:
        """Return the index (...,) of the active record at `errors` (..., nx)."""
        return self._selector(errors * compute_mirror_signs(errors, self.symmetry_index))

    def compute_differences(self, mirrored_errors: Floats, record_indices: Ints) -> Floats:
        """Return `mirrored_errors` (..., nx) minus the centres of `record_indices` (...,)."""
        differences = mirrored_errors - self.memory.errors[record_indices]
        return np.asarray(
            wrap_angles(differences, self.periodic_mask) * self.task.active_state_mask
        )

    def evaluate_laws(self, mirrored_errors: Floats, record_indices: Ints) -> Floats:
        """Return the unsaturated offsets (..., nu) of `record_indices` at `mirrored_errors`."""
        differences = self.compute_differences(mirrored_errors, record_indices)
        feedback = np.einsum("...ui,...i->...u", self.memory.gains[record_indices], differences)
        return np.asarray(self.memory.offsets[record_indices] + feedback)

    @cached_property
    def _selector(self) -> Selector:
        return self.partition.create_selector(self.memory, self.periodic_mask)

    def __reduce__(self) -> tuple[type[Policy], tuple[object, ...]]:
        """Leave out the cached selector."""
        return Policy, (self.task, self.memory, self.partition, self.symmetry_index)
