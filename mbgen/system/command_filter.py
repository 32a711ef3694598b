"""The filter between the table and the command of a controller with a rate limit."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from mbgen.arrays import Floats


@dataclass(frozen=True)
class CommandFilter:
    """Each period, the command moves by `gains` times its distance from the table's request.

    That is the form of the LQR with a cost on the input's change, so the table needs no column for
    the previous command. `firmware/runtime/mbgen_actuation.h` has the same in integers.
    """

    max_changes: Floats
    """(nu,) The largest change of each command in one period. Infinite if it has no `max_rate`."""
    gains: Floats
    """(nu,) Above 0, and at most 1."""

    def __bool__(self) -> bool:
        return bool(np.isfinite(self.max_changes).any())

    def decimate(self, factor: int) -> CommandFilter:
        """Return the filter with the same response at `factor` times the period."""
        return CommandFilter(self.max_changes * factor, 1 - (1 - self.gains) ** factor)

    def apply[Values: (Floats, ca.SX)](self, requests: Values, previous: Values) -> Values:
        """Return the commands that follow `previous`: arrays (..., nu), or CasADi columns."""
        backend = ca if isinstance(previous, ca.SX) else np
        changes = backend.fmax((requests - previous) * self.gains, -self.max_changes)
        commands: Values = previous + backend.fmin(changes, self.max_changes)
        return commands

    def compute_requests(self, commands: Floats, previous: Floats) -> Floats:
        """Return the requests (..., nu) that `apply` turns into `commands`."""
        return np.asarray(previous + (commands - previous) / self.gains)
