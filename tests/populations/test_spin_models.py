"""The spin densities against gwpopulation and SciPy, and the names that select them."""

import numpy as np
import pytest
from gwpopulation.conversions import mu_var_max_to_alpha_beta_max
from gwpopulation.models import spin
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import sirenkit
from reference import seeded
from sirenkit.populations.spins import SPIN_MODELS

A_1, A_2, T_1, T_2 = np.random.default_rng(0).uniform([0, 0, -1, -1], 1, (200, 4)).T
COLUMNS = {"a_1": A_1, "a_2": A_2, "cos_tilt_1": T_1, "cos_tilt_2": T_2, "chi_eff": T_1}
SOURCES = sirenkit.Sources.from_values(20 + 40 * A_2, 20 + 10 * T_2, 0.3)._replace(columns=COLUMNS)
FRACTIONS, WIDTHS = st.floats(0, 1), st.floats(0.07, 4)


def evaluate_density(name, **params):
    return sirenkit.model(f"plg+{name}").select_column_factors().evaluate_unit_rate(SOURCES, params)


def compute_truncated_normal(x, mean, width, low):
    return stats.truncnorm.pdf(x, (low - mean) / width, (1 - mean) / width, mean, width)


@seeded
@given(mean=st.floats(-1, 1), width=st.floats(0.005, 1))
def test_chi_eff_is_a_truncated_normal(mean, width):
    actual = evaluate_density("chi-eff", mu_chi_eff=mean, sigma_chi_eff=width)
    assert_allclose(actual, compute_truncated_normal(T_1, mean, width, -1), rtol=1e-8, atol=1e-200)


@seeded
@given(mean=st.floats(0.1, 0.9), fraction=st.floats(0.1, 0.99), xi=FRACTIONS, width=WIDTHS)
def test_default_spins_are_gwpopulations(mean, fraction, xi, width):
    variance = fraction * float(
        limit := SPIN_MODELS["default-spins"].limits["sigma_chi"].limit_fn({"mu_chi": mean})
    )
    assert min(mu_var_max_to_alpha_beta_max(mean, float(limit), 1.0)[:2]) == pytest.approx(1)
    alpha, beta, _ = mu_var_max_to_alpha_beta_max(mean, variance, 1.0)
    expected = spin.iid_spin(COLUMNS, xi_spin=xi, sigma_spin=width, amax=1, alpha_chi=alpha, beta_chi=beta)
    actual = evaluate_density("default-spins", mu_chi=mean, sigma_chi=variance, xi_spin=xi, sigma_spin=width)
    assert_allclose(actual, expected, rtol=1e-7, atol=1e-200)


@seeded
@given(mean=FRACTIONS, width=WIDTHS, xi=FRACTIONS, tilt=st.floats(-1, 1), fraction=FRACTIONS)
def test_the_transition_mixes_two_gaussian_magnitudes_by_each_mass(mean, width, xi, tilt, fraction):
    p = {"xi_spin": xi, "mu_spin": tilt, "sigma_spin": width}
    tilts = (1 - xi) / 4 + xi * compute_truncated_normal(np.array([T_1, T_2]), tilt, width, -1).prod(axis=0)
    low, high = (compute_truncated_normal(np.array([A_1, A_2]), x, width, 0) for x in (mean, 0.8))
    actual = evaluate_density("gaussian-spins", mu_a=mean, sigma_a=width, **p)
    assert_allclose(actual, low.prod(axis=0) * tilts, rtol=1e-8, atol=1e-200)
    weight = fraction * special.expit((35 - np.array([SOURCES.m1, SOURCES.m2])) / 3)
    p |= {"mu_a_low": mean, "sigma_a_low": width, "mu_a_high": 0.8, "sigma_a_high": width}
    actual = evaluate_density(
        "spin-transition", lambda_a_low=fraction, m_transition=35, transition_width=3, **p
    )
    assert_allclose(actual, (weight * low + (1 - weight) * high).prod(axis=0) * tilts, rtol=1e-7, atol=1e-200)


@pytest.mark.parametrize("base", ["bgp", "bgp-steps", "fullpop-4", "plg+power-law"])
def test_spins_combine_with_any_model_and_cosmology(base):
    model = sirenkit.model(f"{base}+Chi-Eff+xi0")
    assert (model.name, model.columns, model.is_built_in) == (f"{base}+chi-eff+xi0", ("chi_eff",), True)
    assert model.priors.keys() - sirenkit.model(base).priors.keys() == {
        "mu_chi_eff",
        "sigma_chi_eff",
        "Xi0",
        "n",
    }


def test_invalid_spin_settings_are_errors():
    with pytest.raises(sirenkit.InputError, match="already has spins"):
        sirenkit.model("plg+chi-eff+default-spins")
    with pytest.raises(sirenkit.InputError, match="mu_chi must lie between 0 and 1"):
        sirenkit.model("plg+default-spins").with_priors(mu_chi=1.5)
