"""The speed of a DC spindle motor, with negligible winding inductance."""

RESISTANCE = 0.8  # ohm
MOTOR_CONSTANT = 0.05  # N m/A
INERTIA = 4e-4  # kg m^2
DAMPING = 6e-5  # N m s/rad


def compute_derivatives(x, u):
    speed, volts = x[0], u[0]
    current = (volts - MOTOR_CONSTANT * speed) / RESISTANCE
    return [(MOTOR_CONSTANT * current - DAMPING * speed) / INERTIA]
