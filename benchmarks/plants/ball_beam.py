"""A solid ball that rolls without slip on a beam with a first-order tilt servo."""

import casadi

GRAVITY = 9.81  # m/s^2
SERVO_TIME_CONSTANT = 0.08  # s
ROLLING_FACTOR = 5 / 7


def compute_derivatives(ball, ball_vel, tilt, tilt_command):
    tilt_rate = (tilt_command - tilt) / SERVO_TIME_CONSTANT
    acceleration = ball * tilt_rate**2 - GRAVITY * casadi.sin(tilt)
    return {
        "ball": ball_vel,
        "ball_vel": ROLLING_FACTOR * acceleration,
        "tilt": tilt_rate,
    }
