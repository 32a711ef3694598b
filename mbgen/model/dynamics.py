"""Continuous dynamics, and their discretization into equal substeps of one control period."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np

from mbgen.arrays import Floats

_MAX_INTEGRATOR_ERROR = 1e-3


@dataclass(frozen=True)
class DiscreteDynamics:
    """One control period, as `substeps` applications of `substep`."""

    substep: ca.Function
    """(state, input, parameters) -> state"""
    substeps: int

    @property
    def operation_count(self) -> int:
        """The scalar operations of one control period."""
        return int(self.substep.n_instructions() * self.substeps)

    def step(self, state: ca.SX, command: ca.SX, parameters: ca.SX | float = 1.0) -> ca.SX:
        """Return the state (nx,) one control period later, with `command` (nu,) held constant."""
        for _ in range(self.substeps):
            state = self.substep(state, command, parameters)
        return state

    def repeat_period(self, count: int) -> DiscreteDynamics:
        """Return the dynamics of `count` control periods with one command."""
        return DiscreteDynamics(self.substep, count * self.substeps)

    def predict(self, states: Floats, inputs: Floats) -> Floats:
        """Evaluate `step` on `states` (n, nx) and `inputs` (n, nu), in CasADi's interpreter."""
        return np.asarray(self.step(states.T, inputs.T)).T

    def linearize(self, states: Floats, inputs: Floats) -> tuple[Floats, Floats]:
        """Return the Jacobians A (..., nx, nx) and B (..., nx, nu) of `step`.

        `states` (..., nx) and `inputs` (..., nu) are the linearization points, in SI units.
        """
        x, u = ca.MX.sym("x", states.shape[-1]), ca.MX.sym("u", inputs.shape[-1])
        compute_jacobian = ca.Function(
            "jacobian", [x, u], [ca.jacobian(self.step(x, u), ca.vertcat(x, u)).T]
        )
        jacobian = compute_jacobian(states.T, inputs.T).full().T.reshape(*states.shape, -1)
        return jacobian[..., : x.numel()], jacobian[..., x.numel() :]

    def linearize_substep(
        self, state: Floats, command: Floats, parameters: Floats | float
    ) -> Floats:
        """Return the Jacobian (nx, nx + nu) of one substep at `state` (nx,) and `command` (nu,).

        `parameters` are the factors (parameter_count,) of `StateLayout`, or one for all.
        """
        return np.asarray(self._substep_jacobian(state, command, parameters))

    @cached_property
    def _substep_jacobian(self) -> ca.Function:
        state, command, parameters = symbols = self.substep.sx_in()
        jacobian = ca.jacobian(self.substep(state, command, parameters), ca.vertcat(state, command))
        return ca.Function("jacobian", symbols, [jacobian])

    def shift_origin(self, goal: Floats, equilibrium_input: Floats) -> DiscreteDynamics:
        """Return these dynamics in deviations from `goal` (nx,) and `equilibrium_input` (nu,)."""
        state_error, input_deviation, parameters = self.substep.sx_in()
        next_error = (
            self.substep(state_error + goal, input_deviation + equilibrium_input, parameters) - goal
        )
        return DiscreteDynamics(
            ca.Function("substep", [state_error, input_deviation, parameters], [next_error]),
            self.substeps,
        )


@dataclass(frozen=True)
class ContinuousDynamics:
    """Continuous-time dynamics on a manifold.

    They are evaluated at points. A point is a state with a quaternion in place of each rotation
    vector, and an increment is a tangent vector (nx,).
    """

    rate: ca.Function
    """(point, input, parameters) -> state derivative"""
    convert_to_point: Callable[[ca.SX], ca.SX] = ca.SX
    """state -> point"""
    retract: Callable[[ca.SX, ca.SX], ca.SX] = operator.add
    """(point, increment) -> point"""
    retract_to_state: Callable[[ca.SX, ca.SX], ca.SX] = operator.add
    """(point, increment) -> state"""
    correct_derivative: Callable[[ca.SX, ca.SX], ca.SX] = lambda increment, rate: rate
    """(increment, derivative at the incremented point) -> derivative of the increment"""

    def create_state_rate(self) -> ca.Function:
        """Return `rate` as a function of (state, input, parameters)."""
        state, (_, *arguments) = ca.SX.sym("state", self.rate.numel_out(0)), self.rate.sx_in()
        rate = self.rate(self.convert_to_point(state), *arguments)
        return ca.Function("rate", [state, *arguments], [rate])

    def discretize_euler(
        self, derivative: ca.Function, step_size: float, substeps: int
    ) -> DiscreteDynamics:
        """Discretize by `substeps` Euler steps of `step_size` seconds.

        `derivative` has the signature of `rate`.
        """
        state, (_, *arguments) = ca.SX.sym("state", self.rate.numel_out(0)), self.rate.sx_in()
        point = self.convert_to_point(state)
        next_state = ca.densify(
            self.retract_to_state(point, step_size * derivative(point, *arguments))
        )
        return DiscreteDynamics(
            ca.Function("substep", [state, *arguments], [next_state], {"cse": True}), substeps
        )

    def discretize_rk4(self, period: float, substeps: int) -> DiscreteDynamics:
        """Discretize `period` seconds by `substeps` classical fourth-order Runge-Kutta steps."""
        return fix_step_size(self.runge_kutta_step, period, substeps)

    @cached_property
    def runge_kutta_step(self) -> ca.Function:
        """(state, input, parameters, step size in s) -> state"""
        state, (_, *arguments) = ca.SX.sym("state", self.rate.numel_out(0)), self.rate.sx_in()
        point, step_size = self.convert_to_point(state), ca.SX.sym("step_size")
        stages = [self.rate(point, *arguments)]
        for fraction in (0.5, 0.5, 1.0):
            increment = fraction * step_size * stages[-1]
            stages.append(
                self.correct_derivative(
                    increment, self.rate(self.retract(point, increment), *arguments)
                )
            )
        weighted_sum = stages[0] + 2 * (stages[1] + stages[2]) + stages[3]
        next_state = ca.densify(self.retract_to_state(point, step_size / 6 * weighted_sum))
        return ca.Function("step", [state, *arguments, step_size], [next_state])


def fix_step_size(step: ca.Function, period: float, substeps: int) -> DiscreteDynamics:
    """Return `period` seconds as `substeps` of `step`, whose last argument is its step size."""
    *symbols, _ = step.sx_in()
    substep = ca.Function("substep", symbols, [step(*symbols, period / substeps)], {"cse": True})
    return DiscreteDynamics(substep, substeps)


def select_integrator(
    reference: DiscreteDynamics,
    runge_kutta_step: ca.Function,
    period: float,
    states: Floats,
    inputs: Floats,
    max_error: float = _MAX_INTEGRATOR_ERROR,
) -> DiscreteDynamics:
    """Return the Runge-Kutta discretization with the fewest substeps that matches `reference`.

    They are compared over one `period`, in seconds, at `states` (n, nx) and `inputs` (n, nu).
    `max_error` is relative to the largest change of each state. Returns `reference` if no match
    has a lower operation count.
    """
    expected = reference.predict(states, inputs)
    tolerance = max_error * np.abs(expected - states).max(axis=0) + 1e-12
    substeps = 1
    while (
        candidate := fix_step_size(runge_kutta_step, period, substeps)
    ).operation_count < reference.operation_count:
        if (np.abs(candidate.predict(states, inputs) - expected) <= tolerance).all():
            return candidate
        substeps += 1 + substeps // 4
    return reference
