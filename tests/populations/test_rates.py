"""The rate models against their formulas, and the way that they combine with mass models."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from reference import TYPICAL, madau_dickinson, mass_density, seeded
from sirenkit.errors import InputError
from sirenkit.populations import Sources, model
from sirenkit.populations.mass.mixtures import MASS_MODELS
from sirenkit.populations.rates import RATE_MODELS, madau_dickinson_rate, power_law_rate

Z = np.append(0, np.geomspace(0.001, 10, 20))


@seeded
@given(gamma=st.floats(0, 12), kappa=st.floats(0, 6), zp=st.floats(0, 4))
def test_rates_match_their_formulas_and_are_one_today(gamma, kappa, zp):
    sources, p = Sources.from_values(30.0, 20.0, Z), {"gamma": gamma, "kappa": kappa, "zp": zp}
    assert_allclose(power_law_rate(sources, p), (1 + Z) ** gamma, rtol=1e-12)
    assert_allclose(madau_dickinson_rate(sources, p), madau_dickinson(Z, p), rtol=1e-12)
    assert_allclose([rate_fn(sources, p)[0] for rate_fn, _ in RATE_MODELS.values()], 1, rtol=1e-14)


def test_madau_dickinson_rises_with_gamma_and_falls_with_kappa():
    sources = Sources.from_values(30.0, 20.0, np.array([0.0, 0.1, 1e5, 1e6]))
    rate = madau_dickinson_rate(sources, {"gamma": 2.7, "kappa": 2.9, "zp": 50.0})
    assert_allclose((np.diff(np.log(rate)) / np.diff(sources.ln_1pz))[[0, 2]], [2.7, -2.9], rtol=1e-6)


@pytest.mark.parametrize("rate", RATE_MODELS)
@pytest.mark.parametrize("mass", MASS_MODELS)
def test_a_combined_model_has_the_parameters_of_both_parts(mass, rate):
    expected = {"H0", "Om0", "R0", *MASS_MODELS[mass][1], *RATE_MODELS[rate][1]}
    assert model(f"{mass}+{rate}").priors.keys() == expected


def test_a_combined_model_is_the_product_of_its_parts():
    m1, m2 = np.linspace(6, 80, len(Z)), np.full(len(Z), 12.0)
    p = {key: TYPICAL[key] for key in ("R0", "alpha", "beta", "mmin", "mmax", "gamma")}
    expected = p["R0"] * mass_density("truncated", m1, m2, p) * (1 + Z) ** p["gamma"]
    assert_allclose(jax.jit(model("truncated+power-law").rate)(m1, m2, Z, p), expected, rtol=1e-8)


@pytest.mark.parametrize("name", ["plp", "plg+", "plg+constant", "madau-dickinson"])
def test_an_unknown_model_is_rejected(name):
    with pytest.raises(InputError, match=r"unknown model .* choose"):
        model(name)
