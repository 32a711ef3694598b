"""A heater block and a thermistor with first-order lag, in degrees Celsius."""

AMBIENT_TEMPERATURE = 22.0
HEAT_CAPACITY = 9.0  # J/K
LOSS_CONDUCTANCE = 0.15  # W/K
THERMISTOR_TIME_CONSTANT = 2.5  # s


def compute_derivatives(block, thermistor, power):
    loss = LOSS_CONDUCTANCE * (block - AMBIENT_TEMPERATURE)
    return {
        "block": (power - loss) / HEAT_CAPACITY,
        "thermistor": (block - thermistor) / THERMISTOR_TIME_CONSTANT,
    }
