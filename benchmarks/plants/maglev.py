"""A steel ball below a voltage-driven electromagnet. The gap increases downward."""

GRAVITY = 9.81  # m/s^2
MASS = 0.03  # kg
RESISTANCE = 5.0  # ohm
INDUCTANCE = 0.05  # H
# In N m^2/A^2, calibrated from the 0.8 A that holds the ball at 10 mm.
FORCE_CONSTANT = MASS * GRAVITY * (0.010 / 0.8) ** 2


def compute_derivatives(gap, gap_vel, current, volts):
    force = FORCE_CONSTANT * (current / gap) ** 2
    return {
        "gap": gap_vel,
        "gap_vel": GRAVITY - force / MASS,
        "current": (volts - RESISTANCE * current) / INDUCTANCE,
    }
