"""The closed loop at the goal as a linear system, with the observer and the delay."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mbgen.arrays import Bools, Floats
from mbgen.task import Plant

type Matrix = tuple[tuple[float, ...], ...]
"""Row-major, and serializable in a manifest."""

_LOWEST_FREQUENCY = 1e-5  # rad per period
_COARSE_POINT_COUNT, _FINE_POINT_COUNT = 100, 1500


@dataclass(frozen=True)
class LinearObserver:
    """The observer of `firmware/runtime/mbgen_observer.h` in the goal's sector, in SI units."""

    a: Matrix
    """(nx, nx)"""
    b: Matrix
    """(nx, nu)"""
    gain: Matrix
    """(nx, readings)"""
    delay_periods: float
    """The delay that it predicts over, which may differ from the plant's."""
    c: Matrix | None = None
    """(readings, nx) The output matrix. By default, reading i is state i."""
    d: Matrix | None = None
    """(readings, nu) The feedthrough of the input before the sample. By default, zero."""
    compensation: Matrix | None = None
    """(nx + nu, nd) The shift of the operating point for a unit of each estimated disturbance.

    The matrices above include these nd states after the plant's, and then any sensor biases.
    """
    filter_gains: tuple[float, ...] | None = None
    """(nu,) Those of the `CommandFilter` between the law and the command."""


@dataclass(frozen=True)
class LinearLaw:
    """Near the goal, the input minus the equilibrium input is `gain` (nu, nx) times the error."""

    gain: Matrix
    observer: LinearObserver | None = None


@dataclass(frozen=True)
class LinearController(LinearLaw):
    """The law at the goal."""

    later_goals: tuple[LinearLaw, ...] = ()
    """The same at each goal of `[goals]` after the first."""


@dataclass(frozen=True)
class LoopMargins:
    """The worst over the inputs, with the loop broken at one plant input at a time."""

    gain_increase: float
    """The factor, above 1, at which the loop becomes unstable. It may be infinite."""
    gain_decrease: float
    """Likewise below 1. Zero if no decrease makes it unstable."""
    phase_deg: float
    """Infinite if the loop gain is never 1."""


def to_matrix(array: Floats) -> Matrix:
    return tuple(map(tuple, array.tolist()))


@dataclass(frozen=True)
class OpenLoop:
    """The matrices of a `LinearLoop` with n states, without the feedback gain (nu, nx)."""

    transition: Floats
    """(n, n)"""
    command: Floats
    """(n, nu) The effect of the command, on the plant and on the observer."""
    error: Floats
    """(nx, n) Gives the plant's error."""
    initial_state: Floats
    """(n, nx) Gives the loop's state from an error that the observer already tracks."""
    previous_command: Floats
    """(nu, n)"""
    feedback: Floats
    """(nx, n) Gives the error that the gain multiplies."""
    feedforward: Floats
    """(nu, n) Gives the rest of the command."""
    filter_gains: Floats
    """(nu, 1)"""

    def compute_law(self, gain: Floats) -> Floats:
        """Return the map (nu, n) from the loop's state to the command."""
        return np.asarray((self.filter_gains * gain) @ self.feedback + self.feedforward)

    def close(self, gain: Floats) -> Floats:
        """Return the closed loop's transition matrix (n, n)."""
        return np.asarray(self.transition + self.command @ self.compute_law(gain))


class LinearLoop:
    """One plant and one observer, to be closed by any feedback gain (nu, nx).

    The loop's state is the plant's error, the commands in its delay line, and then the observer's
    estimate and its command history. `parameters` are factors as in `StateLayout`.
    """

    def __init__(
        self, plant: Plant, observer: LinearObserver | None, parameters: Floats | float = 1.0
    ) -> None:
        nx, nu = plant.task.nx, plant.task.nu
        whole_delay = math.floor(plant.actuation.delay)
        a, b_newer, b_older = _linearize_plant(
            plant, parameters, plant.actuation.delay - whole_delay
        )
        history_length = math.floor(observer.delay_periods) + 2 if observer else 0
        estimate_count = len(observer.a) if observer else 0

        # Each variable is a matrix that gives it from (loop state, command, plant input).
        sizes = [nx, *[nu] * (whole_delay + 1), estimate_count, *[nu] * history_length, nu, nu]
        error, *variables, command, applied = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
        delay_line = [applied, *variables[: whole_delay + 1]]
        (estimate, *command_history) = variables[whole_delay + 1 :]
        next_error = a @ error + b_newer @ delay_line[-2] + b_older @ delay_line[-1]
        feedback: Floats = error
        feedforward: Floats = np.zeros(command.shape)
        filter_gains: Floats = np.ones((nu, 1))
        rows: list[np.ndarray] = [next_error, *delay_line[:-1]]
        excluded, initial_state = _find_excluded_states(plant, a), error.T
        if observer:
            padding = (0, estimate_count - nx), (0, 0)
            updated, feedback = _update_observer(
                observer, np.pad(error, padding), delay_line[-1], estimate, command_history
            )
            feedback, constants = feedback[:nx], feedback[nx:]
            if observer.compensation:
                shifts = observer.compensation @ constants[: len(observer.compensation[0])]
                feedback, feedforward = feedback - shifts[:nx], shifts[nx:]

            if observer.filter_gains:
                filter_gains = np.array(observer.filter_gains)[:, None]
                feedforward = filter_gains * feedforward + (1 - filter_gains) * command_history[0]

            # The stored estimate is that of the previous sample.
            previous_errors = np.linalg.pinv(observer.a)[:, :nx] * ~excluded
            initial_state = initial_state + estimate.T @ previous_errors

            # The estimate of an excluded state is taken relative to that state.
            updated -= np.pad(next_error * excluded[:, None], padding)
            rows += [updated, command, *command_history[:-1]]

            # No reading corrects the estimate of an undetectable excluded state, so it drifts too.
            is_drifting = excluded & ~np.any(observer.gain[:nx], axis=1)
            excluded = np.r_[excluded, np.zeros(nu * (whole_delay + 1), bool), is_drifting]

        transition = np.vstack(rows)
        kept_indices = np.delete(np.arange(len(transition)), np.flatnonzero(excluded))
        self._injection = transition[kept_indices, -nu:]
        self.open_loop = OpenLoop(
            transition=transition[np.ix_(kept_indices, kept_indices)],
            command=transition[kept_indices, -2 * nu : -nu] + self._injection,
            error=error[:, kept_indices],
            initial_state=initial_state[kept_indices],
            previous_command=delay_line[1][:, kept_indices],
            feedback=feedback[:, kept_indices],
            feedforward=feedforward[:, kept_indices],
            filter_gains=filter_gains,
        )

    def compute_spectral_radius(self, gain: Floats) -> float:
        """Return the largest magnitude of a closed-loop eigenvalue. Below 1 is stable."""
        return float(np.abs(np.linalg.eigvals(self.open_loop.close(gain))).max())

    def compute_disk_margin(self, gain: Floats) -> float:
        """Return the symmetric disk margin m of the worst input, or 0 if the loop is unstable.

        The loop then tolerates a gain factor of (2 + m) / (2 - m) either way, or a phase shift of
        2 atan(m / 2). See Seiler, Packard and Gahinet, "An Introduction to Disk Margins", 2020.
        """
        if self.compute_spectral_radius(gain) >= 1:
            return 0.0
        return float(1 / np.abs(self._compute_response(gain, _COARSE_POINT_COUNT) + 0.5).max())

    def compute_margins(self, gain: Floats) -> LoopMargins:
        """Return the classical margins of a stable loop."""
        # A factor g on the plant input puts a pole on the unit circle where (g - 1) response = 1.
        response = self._compute_response(gain, _FINE_POINT_COUNT)
        real_responses = np.r_[
            _interpolate_zeros(response.imag, response), response[[0, -1]].ravel()
        ]
        with np.errstate(divide="ignore"):
            factors = 1 + 1 / real_responses.real
        rotations = 1 + 1 / _interpolate_zeros(response.real + 0.5, response)  # of magnitude 1
        decrease = factors[factors < 1].max(initial=0)
        return LoopMargins(
            gain_increase=float(factors[factors > 1].min(initial=math.inf)),
            gain_decrease=float(decrease) if decrease > 1e-4 else 0.0,
            phase_deg=math.degrees(np.abs(np.angle(rotations)).min(initial=math.inf)),
        )

    def _compute_response(self, gain: Floats, point_count: int) -> np.ndarray:
        """(frequencies, nu) From an addition to each plant input to that input's own command."""
        closed = self.open_loop.close(gain)
        resonances = np.abs(np.angle(np.linalg.eigvals(closed)))
        grid = np.geomspace(_LOWEST_FREQUENCY, math.pi, point_count)
        points = np.exp(1j * np.sort(np.r_[0, grid, resonances]))
        states = [
            np.linalg.solve(chunk[:, None, None] * np.eye(len(closed)) - closed, self._injection)
            for chunk in np.array_split(points, 1 + len(points) * closed.size // 2**20)
        ]
        return np.asarray(
            np.einsum("us,fsu->fu", self.open_loop.compute_law(gain), np.concatenate(states))
        )


def _interpolate_zeros(signal: Floats, values: np.ndarray) -> np.ndarray:
    """Return `values` where `signal`, of the same shape, changes sign along the first axis."""
    crosses = signal[:-1] * signal[1:] < 0
    before, after = signal[:-1][crosses], signal[1:][crosses]
    return np.asarray(
        (values[:-1][crosses] * after - values[1:][crosses] * before) / (after - before)
    )


def _linearize_plant(
    plant: Plant, parameters: Floats | float, delay_fraction: float
) -> tuple[Floats, Floats, Floats]:
    """Return A, and B for the newer and the older command, which acts for `delay_fraction`."""
    task, dynamics = plant.task, plant.smooth_dynamics
    identity = np.eye(task.nx + task.nu)
    substep = identity.copy()
    substep[: task.nx] = dynamics.linearize_substep(task.goal, task.equilibrium_input, parameters)
    period = np.linalg.matrix_power(substep, dynamics.substeps)

    # A fraction of a substep comes from the binomial series, which is exact for a free mass.
    count, fraction = divmod((1 - delay_fraction) * dynamics.substeps, 1)
    change = substep - identity
    partial = identity + fraction * change + fraction * (fraction - 1) / 2 * change @ change
    b_newer = (np.linalg.matrix_power(substep, int(count)) @ partial)[: task.nx, task.nx :]
    return period[: task.nx, : task.nx], b_newer, period[: task.nx, task.nx :] - b_newer


def _find_excluded_states(plant: Plant, a: Floats) -> Bools:
    """(nx,) The ignored states that may drift: a wheel's angle, and any with no effect."""
    relevant, joint_count = plant.task.active_state_mask, len(plant.layout.joints)
    is_wheel_angle = np.zeros(len(a), bool)
    is_wheel_angle[:joint_count] = ~relevant[:joint_count] & relevant[plant.layout.velocities]
    for _ in range(len(a)):
        relevant = relevant | ((np.abs(a[relevant]) > 1e-9).any(axis=0) & ~is_wheel_angle)
    return ~relevant


def _update_observer(
    observer: LinearObserver,
    error: Floats,
    last_input: Floats,
    estimate: Floats,
    command_history: Sequence[Floats],
) -> tuple[Floats, Floats]:
    """Return the new estimate and its prediction over the delay, as in `mbgen_run_observer`."""
    a, b, gain = map(np.array, (observer.a, observer.b, observer.gain))
    whole_delay, fraction = len(command_history) - 2, observer.delay_periods % 1

    def predict(state: Floats, age: int) -> Floats:
        return np.asarray(
            a @ state
            + b @ (fraction * command_history[age] + (1 - fraction) * command_history[age - 1])
        )

    prior = predict(estimate, whole_delay + 1)
    innovation = np.array(observer.c or np.eye(len(a))[: gain.shape[1]]) @ (error - prior)
    if observer.d:
        innovation += np.array(observer.d) @ (last_input - command_history[whole_delay])
    estimate = prediction = prior + gain @ innovation
    for age in range(whole_delay, 0, -1):
        prediction = predict(prediction, age)
    return estimate, prediction + fraction * (a @ prediction - prediction + b @ command_history[0])
