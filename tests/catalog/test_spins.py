"""The spin columns, against quadrature and Monte Carlo."""

import numpy as np
import pytest
from scipy.integrate import quad

from sirenkit.catalog.spins import build_spin_columns, compute_chi_eff_prior
from sirenkit.catalog.types import SPIN_COLUMNS

CASES = [(1.0, 1.0, 1.0), (0.6, 0.99, 0.99), (0.02, 0.998, 0.4), (0.9, 0.4, 0.998), (2.0, 0.5, 0.8)]


@pytest.mark.parametrize(("q", "limit_1", "limit_2"), CASES)
def test_chi_eff_prior_equals_the_numerical_convolution(q, limit_1, limit_2):
    w1, w2 = limit_1 / (1 + q), q * limit_2 / (1 + q)
    values = np.array([0, w1, w2, w1 - w2, *((w1 + w2) * np.array([1e-6, -0.1, 0.5, 0.8, -0.99, 0.99999]))])

    def convolve(x):
        low, high = max(-w1, x - w2), min(w1, x + w2)
        singularities = [t for t in {0, x} if low < t < high] or None

        def integrand(t):
            return np.log(abs(t) / w1) * np.log(abs(x - t) / w2) / (4 * w1 * w2)

        return quad(integrand, low, high, points=singularities, epsabs=0, epsrel=1e-8, limit=200)[0]

    actual = compute_chi_eff_prior(values, np.full(len(values), q), limit_1, limit_2)
    np.testing.assert_allclose(actual, [convolve(x) for x in values], rtol=1e-7)


@pytest.mark.parametrize(("q", "limit_1", "limit_2"), CASES)
def test_draws_reweighted_by_their_prior_recover_a_known_density(q, limit_1, limit_2):
    rng, count = np.random.default_rng(3), 100_000
    spins = rng.uniform(0, limit_1, count), rng.uniform(0, limit_2, count)
    columns = build_spin_columns(q, [*spins, *rng.uniform(-1, 1, (2, count))], (limit_1, limit_2))
    assert tuple(columns) == SPIN_COLUMNS
    np.testing.assert_allclose(columns["spin_prior"], np.full(count, 0.25 / (limit_1 * limit_2)))
    uniform_density = ((columns["chi_eff"] > -0.1) & (columns["chi_eff"] < 0.3)) / 0.4
    assert np.mean(uniform_density / columns["chi_eff_prior"]) == pytest.approx(1, abs=0.015)


def test_chi_eff_prior_is_zero_outside_the_support_and_nan_for_nan():
    actual = compute_chi_eff_prior(np.array([0.5, -0.7, np.nan]), np.ones(3), 0.5, 0.5)
    np.testing.assert_array_equal(actual, [0, 0, np.nan])
