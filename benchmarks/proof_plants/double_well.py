"""A mass on a buckled beam, with stable positions at -1 and 1."""

import casadi as ca


def compute_derivative(state, inputs):
    position, speed = state[0], state[1]
    return ca.vertcat(speed, inputs[0] + 8 * (position - position**3) - 0.3 * speed)
