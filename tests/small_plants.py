"""Equation-defined plants, small enough to check the solvers against reference methods."""

from functools import cache

import casadi as ca

from mbgen.config import Problem
from mbgen.task import load_plant


def _create_plant(equations, states, inputs, rate_hz, horizon_s, solver="ilqr"):
    keys = {"equations": equations, "states": states, "inputs": inputs}
    keys |= {"rate_hz": rate_hz, "horizon_s": horizon_s, "method": {"solver": solver}}
    return load_plant(Problem.model_validate(keys | {"success": {"within_s": 8.0}}))


@cache
def create_spring_plant():
    """A mass on a spring, whose input never saturates."""
    state_keys = {"weight": 1.0, "start": [-1, 1]}
    return _create_plant(
        lambda x, v, push: {"x": v, "v": push - 2 * x - 0.1 * v},
        {"x": state_keys, "v": state_keys},
        {"push": {"weight": 0.5, "limit": [-100, 100]}},
        rate_hz=10,
        horizon_s=4,
    )


@cache
def create_lagged_spring_plant():
    """A linear plant with three states, two inputs and a nonzero equilibrium input."""
    state_keys = {"weight": 1.0, "start": [-1, 1]}
    push = {"weight": 0.5, "limit": [-100, 100]}
    return _create_plant(
        lambda x, v, lag, push, aim: {"x": v, "v": push + lag - 2 * x, "lag": aim - lag},
        {"x": {"weight": 2.0, "goal": 1.0, "start": [0, 2]}, "v": state_keys, "lag": state_keys},
        {"push": push, "aim": push},
        rate_hz=5,
        horizon_s=4,
    )


@cache
def create_nonlinear_plant(solver, limit):
    """A plant that is nonlinear in its states and its two inputs, both nonzero at the goal."""

    def compute_derivatives(angle, speed, heat, torque, fan):
        return {
            "angle": speed,
            "speed": torque * (1 + 0.3 * ca.cos(angle)) - 9 * ca.sin(angle) - heat * speed,
            "heat": fan + 0.1 * fan * torque - heat,
        }

    states = {
        "angle": {"weight": 5.0, "goal": 0.4, "start": [-1, 2]},
        "speed": {"weight": 0.5, "start": [-2, 2]},
        "heat": {"weight": 2.0, "goal": 1.0, "start": [0, 2]},
    }
    inputs = {
        "torque": {"weight": 0.3, "limit": [-limit, limit]},
        "fan": {"weight": 0.2, "limit": [0 if limit < 10 else -limit, limit / 3]},
    }
    return _create_plant(
        compute_derivatives, states, inputs, rate_hz=4, horizon_s=2.5, solver=solver
    )
