"""The reference simulator for plants that have equations and no MuJoCo model."""

from collections.abc import Callable
from functools import cached_property

import casadi as ca
import mujoco
import numpy as np
import scipy

from mbgen.arrays import Floats, Ints
from mbgen.model.simulators import StepFunction
from mbgen.toolchain import Kernel, create_kernel_stage

_TOLERANCE = 1e-9  # of a step's error, relative to 1 + |state|
_MAX_STEP_COUNT = 128  # per substep, which sets the minimum step size
# Convergence is slow across a discontinuity, so this error is accepted at the minimum step size.
_DISCONTINUOUS_TOLERANCE = 1e-3
_SAFETY_FACTOR, _MIN_STEP_FACTOR, _MAX_STEP_FACTOR = 0.9, 0.2, 4
_THIRD_ORDER_WEIGHT = 0.01  # in DOP853's combination of its two error estimates


class ScipySimulator:
    """SciPy's eighth-order Dormand-Prince tableau, compiled. Training uses another integrator.

    Each run adapts its own step size to the embedded error estimate, so a result does not depend on
    the other runs in the batch. `rate` is `ContinuousDynamics.rate`, and `period` is the control
    period in seconds.
    """

    name = f"SciPy {scipy.__version__}'s DOP853 rule"
    substeps = 2

    def __init__(self, rate: ca.Function, period: float) -> None:
        self._rate, self._substep_duration = rate, period / self.substeps

    @cached_property
    def _kernel(self) -> Kernel:
        """The kernel that attempts one step of up to `step` seconds out of the `remaining` ones."""
        state, command, parameters = self._rate.sx_in()
        step, remaining = ca.SX.sym("step"), ca.SX.sym("remaining")
        step_size, min_step_size = (
            ca.fmin(step, remaining),
            self._substep_duration / _MAX_STEP_COUNT,
        )
        next_state, error = _build_step(
            lambda point: self._rate(point, command, parameters), state, step_size
        )

        # Each comparison is false for a NaN error, which rejects the step.
        is_accepted = ca.logic_or(error <= _TOLERANCE, step_size <= min_step_size)
        next_state = ca.if_else(error <= _DISCONTINUOUS_TOLERANCE, next_state, np.nan)
        factor = _SAFETY_FACTOR / ca.sqrt(ca.sqrt(ca.sqrt(error / _TOLERANCE)))
        factor = ca.if_else(
            factor > _MIN_STEP_FACTOR, ca.fmin(factor, _MAX_STEP_FACTOR), _MIN_STEP_FACTOR
        )
        symbols = {"state": state, "input": command, "parameters": parameters}
        outputs = {
            "state": ca.if_else(ca.logic_and(is_accepted, remaining > 0), next_state, state),
            "step": ca.fmax(factor * step_size, min_step_size),
            "remaining": remaining - is_accepted * step_size,
        }
        symbols |= {"step": step, "remaining": remaining}
        return Kernel([create_kernel_stage("advance", symbols, outputs)])

    def start_batch(self, parameters: Floats) -> StepFunction:
        """Return the step function for a batch with `parameters` (runs, parameter_count)."""

        def advance(run_indices: Ints, states: Floats, inputs: Floats) -> Floats:
            trajectory = []
            for substep in range(self.substeps):
                states = self._integrate(states, inputs[:, substep], parameters[run_indices])
                trajectory.append(states)
            return np.stack(trajectory, axis=1)

        return advance

    def _integrate(self, states: Floats, inputs: Floats, parameters: Floats) -> Floats:
        """Integrate over one substep. A run that overflows or does not converge returns NaN."""
        states = np.array(states, float, order="C")
        step, remaining = np.full((2, len(states)), self._substep_duration)
        arrays = {"input": inputs, "parameters": parameters}
        arrays = {name: np.ascontiguousarray(array, float) for name, array in arrays.items()}
        rows, attempt_count = np.arange(len(states)), 1
        while len(rows):
            self._kernel(
                rows, attempt_count, state=states, step=step, remaining=remaining, **arrays
            )
            is_finite = (np.abs(states) < mujoco.mjMAXVAL).all(axis=1)
            states[~is_finite] = np.nan
            rows, attempt_count = np.flatnonzero(is_finite & (remaining > 0)), attempt_count + 1
        return states


def _build_step(
    compute_rate: Callable[[ca.SX], ca.SX], state: ca.SX, step_size: ca.SX
) -> tuple[ca.SX, ca.SX]:
    """Return the state (nx,) after one DOP853 step, and the norm of its relative error."""
    tableau, rates = scipy.integrate.DOP853, compute_rate(state)
    for index, weights in enumerate(tableau.A[1:], 1):
        rates = ca.horzcat(rates, compute_rate(state + step_size * rates @ ca.SX(weights[:index])))
    next_state = state + step_size * rates @ tableau.B
    fifth_order, third_order = (
        ca.sumsqr(rates @ weights[:-1] / (1 + ca.fabs(state)))
        for weights in (tableau.E5, tableau.E3)
    )
    norm = ca.sqrt(fifth_order + _THIRD_ORDER_WEIGHT * third_order + np.finfo(float).tiny)
    return next_state, step_size * fifth_order / norm
