"""The filter's Riccati equation, on states whose units differ by many decades."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mbgen.estimation.kalman import solve_prior_covariance


@given(st.integers(0, 2**32 - 1))
def test_prior_covariance_matches_the_iterated_filter_in_any_units(seed):
    rng = np.random.default_rng(seed)
    a, c, factor = 0.4 * rng.normal(size=(3, 4, 4))
    covariance, variances = factor @ factor.T + 0.1 * np.eye(4), rng.uniform(0.1, 1, 4)
    expected = covariance
    for _ in range(300):
        information = np.linalg.inv(expected) + c.T / variances @ c
        expected = a @ np.linalg.solve(information, a.T) + covariance

    units, reading_units = 10 ** rng.uniform(-9, 9, (2, 4))
    products = np.outer(units, units)
    prior = solve_prior_covariance(
        units[:, None] * a / units,
        reading_units[:, None] * c / units,
        products * covariance,
        reading_units**2 * variances,
    )
    assert prior / products == pytest.approx(expected, rel=1e-5, abs=1e-7)


def test_pendubot_at_500_hz_with_exact_angles_has_a_filter():
    a, covariance = (
        np.array(
            [
                [
                    0.9999310945666684,
                    5.363987375556589e-05,
                    0.0019999540622156003,
                    3.576121501108319e-08,
                ],
                [
                    5.054595103077201e-05,
                    0.9998509360167993,
                    3.369852492547225e-08,
                    0.00199990062124089,
                ],
                [
                    -0.06890419006406158,
                    0.05363792499450699,
                    0.9999310945666684,
                    5.363987375556588e-05,
                ],
                [
                    0.05054411467333567,
                    -0.14905982773648993,
                    5.0545951030772036e-05,
                    0.9998509360167993,
                ],
            ]
        ),
        np.array(
            [
                [
                    1.708552153423505e-09,
                    -4.158284318660825e-09,
                    1.698880058409782e-06,
                    -4.1546340863421405e-06,
                ],
                [
                    -4.158284318660825e-09,
                    1.0491688748706695e-08,
                    -4.153047453699078e-06,
                    1.0446542994089226e-05,
                ],
                [
                    1.698880058409782e-06,
                    -4.153047453699078e-06,
                    0.0017055398294081744,
                    -0.004149570030301054,
                ],
                [
                    -4.1546340863421405e-06,
                    1.0446542994089226e-05,
                    -0.004149570030301054,
                    0.010471849106769996,
                ],
            ]
        ),
    )
    variances = np.array(
        [7.659821151048997e-10, 7.659821151048997e-10, 0.010000095591453543, 0.010000193937242018]
    )
    prior = solve_prior_covariance(a, np.eye(4), covariance, variances)
    posterior = np.linalg.inv(np.linalg.inv(prior) + np.diag(1 / variances))
    assert prior == pytest.approx(a @ posterior @ a.T + covariance, rel=1e-6)
