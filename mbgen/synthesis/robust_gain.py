"""A gain for a goal whose LQR a small error in the model makes unstable.

It minimizes the mean quadratic cost over variants of the plant, by the iteration of Anderson and
Moore for static output feedback. That cost grows without bound as any variant nears instability.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from mbgen.arrays import Floats
from mbgen.codegen import ControllerSpec
from mbgen.simulation import OpenLoop
from mbgen.synthesis.goal_margin import create_variant_loops
from mbgen.task import Task

_SPREAD_STEP = 0.5  # of the variants' distance from the model
_CONTINUATION_STEP_COUNT, _ITERATION_COUNT = 12, 15
_STEP_SIZES = 0.5 ** np.arange(10)
_MIN_IMPROVEMENT = 1e-3


def design_robust_gains(spec: ControllerSpec, gain: Floats, hessian: Floats) -> list[Floats]:
    """Return versions of `gain` (nu, nx) for ever more of the spread, as far as any is stable.

    `hessian` (nx, nx) is that of the LQR's cost to go. Errors are taken from its level sets, which
    are narrow in the directions that saturate the input.
    """
    task, factor, step = spec.plant.task, 0.0, _SPREAD_STEP
    gains, covariance = [], np.linalg.pinv(hessian)

    # Each optimum has the margin to be stable on a somewhat wider spread.
    for _ in range(_CONTINUATION_STEP_COUNT):
        trial_factor = min(factor + step, 1.0)
        loops = [loop.open_loop for loop in create_variant_loops(spec, trial_factor)]
        if np.isinf(_evaluate_gain(task, loops, covariance, gain)[0]):
            step /= 2
            continue
        gain, factor = _minimize_cost(task, loops, covariance, gain), trial_factor
        gains.append(gain)
        if factor == 1:
            break
    return gains


def _minimize_cost(
    task: Task, loops: Sequence[OpenLoop], covariance: Floats, gain: Floats
) -> Floats:
    cost, direction = _evaluate_gain(task, loops, covariance, gain)
    for _ in range(_ITERATION_COUNT):
        for step_size in _STEP_SIZES:
            trial = gain + step_size * direction
            trial_cost, trial_direction = _evaluate_gain(task, loops, covariance, trial)
            if trial_cost < (1 - _MIN_IMPROVEMENT * step_size) * cost:
                gain, cost, direction = trial, trial_cost, trial_direction
                break
        else:
            break
    return gain


def _evaluate_gain(
    task: Task, loops: Sequence[OpenLoop], covariance: Floats, gain: Floats
) -> tuple[float, Floats]:
    """Return the total cost from initial errors of `covariance`, and a Newton direction."""
    is_active, input_cost = task.active_state_mask, np.diag(task.input_weights)
    change_cost = np.diag(task.change_weights)
    cost, gradient, hessian = 0.0, np.zeros(gain.shape), np.zeros((gain.size, gain.size))
    for loop in loops:
        law, closed = loop.compute_law(gain), loop.close(gain)
        if np.abs(np.linalg.eigvals(closed)).max() >= 1:
            return np.inf, gradient
        state_cost = loop.error.T * task.state_weights @ loop.error + law.T @ input_cost @ law
        change = law - loop.previous_command
        state_cost += change.T @ change_cost @ change
        initial_moments = loop.initial_state @ covariance @ loop.initial_state.T
        value = solve_discrete_lyapunov(closed.T, state_cost)
        moments = solve_discrete_lyapunov(closed, initial_moments)
        cost += float(np.trace(value @ initial_moments))

        feedback, scales = loop.feedback * is_active[:, None], loop.filter_gains
        law_gradient = input_cost @ law + change_cost @ change + loop.command.T @ value @ closed
        gradient += scales * law_gradient @ moments @ feedback.T
        curvature = input_cost + change_cost + loop.command.T @ value @ loop.command
        hessian += np.kron(scales * curvature * scales.T, feedback @ moments @ feedback.T)
    return cost, -np.linalg.lstsq(hessian, gradient.ravel())[0].reshape(gain.shape)
