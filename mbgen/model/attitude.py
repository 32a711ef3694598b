"""Quaternions (w, x, y, z) and rotation vectors as CasADi expressions.

The expressions have no branches, no singularity at zero and no libm calls, so they vectorize.
"""

import casadi as ca


def convert_to_quaternion(vector: ca.SX) -> ca.SX:
    """Return the unit quaternion (4,) of a rotation vector (3,) in rad: the exponential map."""
    angle = ca.sqrt(ca.sumsqr(vector) + 1e-16)
    return ca.vertcat(ca.cos(angle / 2), ca.sin(angle / 2) / angle * vector)


def convert_to_rotation_vector(quaternion: ca.SX) -> ca.SX:
    """Return the rotation vector (3,), with norm <= pi, of a unit quaternion (4,)."""
    quaternion = (1 - 2 * (quaternion[0] < 0)) * quaternion

    # The norm of `vector` is tan(angle / 4). Two half-angle steps reduce it to tan(angle / 16).
    vector = quaternion[1:] / (1 + quaternion[0])
    for _ in range(2):
        vector /= 1 + ca.sqrt(1 + ca.sumsqr(vector))
    arctangent_series = [(-1) ** k / (2 * k + 1) for k in reversed(range(9))]
    return 16 * ca.polyval(ca.SX(arctangent_series), ca.sumsqr(vector)) * vector


def multiply_quaternions(left: ca.SX, right: ca.SX) -> ca.SX:
    """Return the Hamilton product of two quaternions (4,)."""
    return ca.vertcat(
        left[0] * right[0] - ca.dot(left[1:], right[1:]),
        left[0] * right[1:] + right[0] * left[1:] + ca.cross(left[1:], right[1:]),
    )


def compute_rotation_matrix(quaternion: ca.SX) -> ca.SX:
    """Return the rotation matrix (3, 3) of a unit quaternion (4,)."""
    skew = ca.skew(quaternion[1:])
    return ca.SX.eye(3) + 2 * (quaternion[0] * skew + skew @ skew)
