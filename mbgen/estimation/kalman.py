"""The steady-state Kalman filter of one linear model."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, solve_discrete_are

from mbgen.arrays import Bools, Floats
from mbgen.errors import InputError
from mbgen.estimation.detectability import find_undetectable_states

_FALLBACK_SPECTRAL_RADIUS = 0.99
_MIN_CONTRIBUTION = 0.03  # of a gain, relative to the RMS correction of its state
_MIN_DECAY_RATIO = 0.8  # of the slowest mode with and without the negligible gains


@dataclass(frozen=True)
class FilterModel:
    """x' = a x + w and y = c x + v, with white noises w and v."""

    a: Floats
    """(n, n)"""
    c: Floats
    """(readings, n) A reading that the filter does not use has a zero row."""
    process_covariance: Floats
    """(n, n)"""
    variances: Floats
    """(readings,)"""
    is_required: Bools
    """(n,) False for an ignored state, which is estimated only if the readings reveal it."""

    def append_states(self, a: Floats, c: Floats, variances: Floats) -> FilterModel:
        """Return the model with the larger `a` and `c`, whose new states have these `variances`."""
        covariance = block_diag(self.process_covariance, np.diag(variances))
        is_required = np.r_[self.is_required, np.ones(len(variances), bool)]
        return FilterModel(a, c, covariance, self.variances, is_required)

    def select_readings(self, is_used: Bools) -> FilterModel:
        """Return the model that has only the readings of the mask `is_used` (readings,)."""
        return replace(self, c=self.c * is_used[:, None])

    def remove_unread_states(self, first_index: int) -> FilterModel:
        """Return the model without the states from `first_index` on that no reading depends on."""
        is_kept = self.c.any(axis=0) | (np.arange(len(self.a)) < first_index)
        block = np.ix_(is_kept, is_kept)
        covariance, is_required = self.process_covariance[block], self.is_required[is_kept]
        return FilterModel(
            self.a[block], self.c[:, is_kept], covariance, self.variances, is_required
        )

    def find_undetectable_states(self) -> Bools:
        """Return the mask (n,) of the states whose errors no reading corrects."""
        return find_undetectable_states(self.a, self.c)


@dataclass(frozen=True)
class KalmanFilter:
    model: FilterModel
    gain: Floats
    """(n, readings) An ignored state that no reading reveals has a zero row."""
    state_variances: Floats
    """(n,) Of the error after a correction."""
    innovation_variances: Floats
    """(readings,)"""

    @property
    def error_transition(self) -> Floats:
        """(n, n) From the estimate's error after one correction to that after the next."""
        return np.asarray(self.model.a - self.gain @ self.model.c @ self.model.a)

    def remove_negligible_gains(self) -> KalmanFilter:
        """Return the filter without the gains that hardly change a correction, if it stays fast."""
        contributions = np.abs(self.gain) * np.sqrt(self.innovation_variances)
        thresholds = _MIN_CONTRIBUTION * np.linalg.norm(contributions, axis=1, keepdims=True)
        pruned = replace(self, gain=self.gain * (contributions > thresholds))
        is_corrected = np.ix_(*[self.gain.any(axis=1)] * 2)
        decay, pruned_decay = (
            1 - np.abs(np.linalg.eigvals(variant.error_transition[is_corrected])).max(initial=0)
            for variant in (self, pruned)
        )
        return pruned if pruned_decay >= _MIN_DECAY_RATIO * decay else self


def solve_prior_covariance(a: Floats, c: Floats, covariance: Floats, variances: Floats) -> Floats:
    """Return the steady covariance before a correction, for readings `c` @ x with `variances`.

    At a high rate the variances span many decades, and SciPy's Schur reordering can fail. So each
    state and reading is solved for in units of its own noise.
    """
    scales = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    products = np.outer(scales, scales)
    a, c = a * scales / scales[:, None], c * scales / np.sqrt(variances)[:, None]
    return np.asarray(
        products * solve_discrete_are(a.T, c.T, covariance / products, np.eye(len(variances)))
    )


def solve_kalman_filter(model: FilterModel) -> KalmanFilter:
    """Return the optimal filter for `model`. Raise `InputError` if it is too ill-conditioned."""
    is_undetectable = model.find_undetectable_states()
    is_estimated = ~is_undetectable | model.is_required
    block, noise = np.ix_(is_estimated, is_estimated), np.diag(model.variances)
    a, c = model.a[block], model.c[:, is_estimated]

    # Away from the goal, a sector's centre may be a singular pose, such as a level pole that does
    # not load its cart. The plant only passes through it, so a discounted model is sufficient.
    if is_undetectable[is_estimated].any():
        a = a * _FALLBACK_SPECTRAL_RADIUS / np.abs(np.linalg.eigvals(a)).max()
    try:
        prior = solve_prior_covariance(a, c, model.process_covariance[block], model.variances)
    except (np.linalg.LinAlgError, ValueError) as error:
        raise InputError(
            "The sensors reveal the state too weakly for an estimator. Add a sensor, or remove "
            "rig.encoders and rig.sensors and pass your own estimate to _control."
        ) from error
    innovation_covariance = c @ prior @ c.T + noise
    gain, state_variances = np.zeros(model.c.T.shape), np.zeros(len(is_estimated))
    gain[is_estimated] = np.linalg.solve(innovation_covariance, c @ prior).T
    state_variances[is_estimated] = (prior - gain[is_estimated] @ c @ prior).diagonal()
    return KalmanFilter(model, gain, state_variances, innovation_covariance.diagonal())
