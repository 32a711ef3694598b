"""A point mass of 0.1 kg at 0.15 m from a damped hinge."""

import casadi as ca


def compute_derivative(state, inputs):
    angle, speed = state[0], state[1]
    torque = inputs[0] - 0.1 * 9.81 * 0.15 * ca.sin(angle) - 0.0005 * speed
    return ca.vertcat(speed, torque / (0.1 * 0.15**2))
