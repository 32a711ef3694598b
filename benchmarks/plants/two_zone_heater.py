"""The temperatures of two coupled heater zones, in degrees Celsius."""

AMBIENT_TEMPERATURE = 22.0
HEAT_CAPACITY = 12.0  # J/K per zone
LOSS_CONDUCTANCE = 0.4  # W/K per zone
COUPLING_CONDUCTANCE = 0.25  # W/K


def compute_derivatives(left, right, left_power, right_power):
    transfer = COUPLING_CONDUCTANCE * (left - right)
    left_loss = LOSS_CONDUCTANCE * (left - AMBIENT_TEMPERATURE)
    right_loss = LOSS_CONDUCTANCE * (right - AMBIENT_TEMPERATURE)
    return {
        "left": (left_power - left_loss - transfer) / HEAT_CAPACITY,
        "right": (right_power - right_loss + transfer) / HEAT_CAPACITY,
    }
