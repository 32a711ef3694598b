"""The level of one tank with Torricelli outflow."""

import casadi

GRAVITY = 9.81  # m/s^2
TANK_AREA = 0.015  # m^2
ORIFICE_AREA = 7.5e-5  # m^2, including the discharge coefficient
MAX_PUMP_FLOW = 3e-4  # m^3/s


def compute_derivatives(x, u):
    level, duty = x[0], u[0]
    outflow = ORIFICE_AREA * casadi.sqrt(2 * GRAVITY * casadi.fmax(level, 1e-6))
    return [(MAX_PUMP_FLOW * duty - outflow) / TANK_AREA]
