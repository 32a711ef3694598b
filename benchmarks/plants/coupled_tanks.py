"""The levels of two interacting tanks."""

import casadi

TANK_AREA = 0.003  # m^2
PUMP_GAIN = 1e-5  # m^3/s per V
COUPLING_COEFFICIENT = 2.0e-4  # m^2.5/s
DRAIN_COEFFICIENT = 1.5e-4  # m^2.5/s


def compute_flow(coefficient, head):
    """Return the signed orifice flow, with a finite slope at head = 0."""
    return coefficient * head / casadi.sqrt(casadi.sqrt(head**2 + 1e-8))


def compute_derivatives(inlet_level, outlet_level, volts):
    coupling_flow = compute_flow(COUPLING_COEFFICIENT, inlet_level - outlet_level)
    drain_flow = compute_flow(DRAIN_COEFFICIENT, outlet_level)
    return {
        "inlet_level": (PUMP_GAIN * volts - coupling_flow) / TANK_AREA,
        "outlet_level": (coupling_flow - drain_flow) / TANK_AREA,
    }
