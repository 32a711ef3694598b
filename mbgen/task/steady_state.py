"""How the operating point moves with a setpoint or a constant force, to first order."""

import casadi as ca
import numpy as np
from scipy.linalg import null_space

from mbgen.arrays import Bools, Floats, Ints
from mbgen.model.physics import Physics
from mbgen.task.task import Task

_RELATIVE_TOLERANCE = 1e-7
_FREE_WEIGHT = 1e-5  # of an input or an actuator's state, relative to the least weighted state


class SteadyStateModel:
    """The continuous dynamics, linearized at the goal.

    Attributes:
        rate: (state, input, parameters) -> state derivative, without the model's force limits.
        jacobian: (nx, nx + nu) With respect to the state and the input.
        disturbance_jacobian: (nx, disturbed joints) Per `rig.disturbance` of each joint.
        steady_mask: (nx,) The states that must be constant. An ignored position may drift, as may
            an ignored state that affects no other.
    """

    def __init__(self, physics: Physics, task: Task) -> None:
        layout, dynamics = physics.layout, physics.unsaturated_dynamics
        state, (_, inputs, parameters) = ca.SX.sym("state", task.nx), dynamics.rate.sx_in()
        symbols = [state, inputs, parameters]
        rate = dynamics.rate(dynamics.convert_to_point(state), inputs, parameters)
        self.rate = ca.Function("rate", symbols, [rate])
        differentiate = ca.Function("jacobian", symbols, [ca.jacobian(rate, ca.vertcat(*symbols))])
        self.jacobian, parameter_jacobian = np.hsplit(
            differentiate(task.goal, task.equilibrium_input, 1).full(), [task.nx + task.nu]
        )
        self.disturbance_jacobian = parameter_jacobian[:, layout.disturbances]

        indices, is_active = np.arange(task.nx), task.active_state_mask
        has_effect = np.abs(self.jacobian[is_active, : task.nx]).max(axis=0) > _RELATIVE_TOLERANCE
        self.steady_mask: Bools = is_active | (has_effect & (indices >= len(layout.joints)))
        is_activation = (indices >= layout.velocities.stop) & (physics.coordinates is not None)
        weights = np.r_[~is_activation / task.tolerances, np.zeros(task.nu)]
        self._weights = np.where(weights, weights, _FREE_WEIGHT / task.tolerances[is_active].max())
        self._task = task

    def solve_shift(self, rates: Floats, state_indices: Ints, values: Floats) -> Floats | None:
        """Return the shift (nx + nu,) of the state and the input that gives a steady state.

        It balances the added state derivative `rates` (nx,), and shifts the states `state_indices`
        by `values`. Of several such shifts, it is the smallest in tolerances.
        Returns None if there is none.
        """
        is_variable = np.r_[self.steady_mask, np.ones(self._task.nu, bool)]
        matrix = np.r_[self.jacobian[self.steady_mask], np.eye(len(is_variable))[state_indices]]
        matrix, targets = matrix[:, is_variable], np.r_[-rates[self.steady_mask], values]
        norms = np.linalg.norm(matrix, axis=1)
        norms = np.where(norms > _RELATIVE_TOLERANCE, norms, 1)
        matrix, targets = matrix / norms[:, None], targets / norms
        solution = np.linalg.lstsq(matrix, targets, _RELATIVE_TOLERANCE**1.5)[0]
        if np.abs(matrix @ solution - targets).max() > _RELATIVE_TOLERANCE * np.abs(targets).max():
            return None

        basis, weights = null_space(matrix, _RELATIVE_TOLERANCE**1.5), self._weights[is_variable]
        solution -= basis @ np.linalg.lstsq(weights[:, None] * basis, weights * solution)[0]
        shift = np.zeros(len(is_variable))
        shift[is_variable] = solution
        shift[np.abs(shift) < _RELATIVE_TOLERANCE * np.abs(shift).max()] = 0
        shift[state_indices] = values
        return shift
