"""A DC servo motor with winding inductance."""

RESISTANCE = 1.2  # ohm
INDUCTANCE = 0.012  # H
MOTOR_CONSTANT = 0.11  # N m/A
INERTIA = 6e-4  # kg m^2, rotor and drum
DAMPING = 2e-4  # N m s/rad


def compute_derivatives(angle, angle_vel, current, volts):
    back_emf = MOTOR_CONSTANT * angle_vel
    return {
        "angle": angle_vel,
        "angle_vel": (MOTOR_CONSTANT * current - DAMPING * angle_vel) / INERTIA,
        "current": (volts - RESISTANCE * current - back_emf) / INDUCTANCE,
    }
