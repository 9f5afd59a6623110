"""The mass models against quadrature and a plain transcription of their definitions."""

from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

from reference import (
    TYPICAL,
    build_mass_panels,
    build_quadrature,
    compute_finite_difference,
    draw_from_priors,
    mass_density,
    seeded,
)
from sirenkit.populations import Sources
from sirenkit.populations.mass.mixtures import MASS_MODELS
from sirenkit.populations.mass.taper import integrate_power_law

POINTS = 2048  # every call is padded to a multiple of this, so that each model compiles once

each_model = pytest.mark.parametrize("name", ["plg", "truncated", "broken", "two-peaks"])


def evaluate_joint(name, m1, m2, p):
    first, second = MASS_MODELS[name][0](Sources.from_values(m1, m2, 0.0), p)
    return first * second


@cache
def compile_joint(name):
    return jax.jit(lambda m1, m2, p: evaluate_joint(name, m1, m2, p))


def evaluate_density(name, m1, m2, p):
    m1, m2 = np.broadcast_arrays(m1, m2)
    chunks = (np.resize(m, (-(-m.size // POINTS), POINTS)) for m in (m1, m2))
    p = {key: float(p[key]) for key in MASS_MODELS[name][1]}
    return np.ravel([compile_joint(name)(*pair, p) for pair in zip(*chunks, strict=True)])[: m1.size].reshape(
        m1.shape
    )


def evaluate_primary(name, m1, p):
    """The density integrated over m2."""
    m2, weights = build_quadrature(np.minimum(build_mass_panels(name, p), m1[:, None]), 12)
    return (evaluate_density(name, m1[:, None], m2, p) * weights).sum(axis=1)


def draw_params(name, count):
    """Points of the prior. A peak on its edge can lie wholly below mmin, so two peaks stay inside."""
    return draw_from_priors(
        MASS_MODELS[name][1], count, seed=0, edge_probability=0.0 if name == "two-peaks" else 0.3
    )


def draw_masses(count=500):
    rng = np.random.default_rng(1)
    m1 = np.exp(rng.uniform(np.log(1.8), np.log(220), count))
    return m1, m1 * rng.uniform(size=count) ** 0.4


@each_model
def test_models_integrate_to_one(name):
    for p in draw_params(name, 15):
        m1, weights = build_quadrature(build_mass_panels(name, p), 12)
        assert_allclose(weights @ evaluate_primary(name, m1, p), 1, rtol=1e-4, err_msg=str(p))


@each_model
def test_models_match_their_definitions(name):
    for p in draw_params(name, 40):
        expected = mass_density(name, *draw_masses(), p)
        assert_allclose(
            evaluate_density(name, *draw_masses(), p), expected, rtol=2e-4, atol=1e-25, err_msg=str(p)
        )


@pytest.mark.parametrize("delta_m", [0.0, 1e-9, 1e-3, 3.0])
@pytest.mark.parametrize("offset", [0.0, 1e-9, 3e-5, -1e-4])
def test_slopes_of_minus_one_and_vanishing_tapers(offset, delta_m):
    p = TYPICAL | {"alpha": 1 + offset, "beta": -1 + offset, "delta_m": delta_m, "mmax": 200.0}
    assert_allclose(
        evaluate_density("plg", *draw_masses(), p),
        mass_density("plg", *draw_masses(), p),
        rtol=2e-5,
        atol=1e-25,
    )


def test_slope_minus_one_by_hand():
    m1 = np.array([5.5, 20.0, 49.0])
    p = {"alpha": 1.0, "beta": -1.0, "mmin": 5.0, "mmax": 50.0}
    assert_allclose(
        evaluate_density("truncated", m1, 5.2, p), 1 / (m1 * np.log(10)) / (5.2 * np.log(m1 / 5)), rtol=1e-8
    )


@pytest.mark.parametrize("mu_g", [12.0, 5.0], ids=["bounds around the mean", "bounds above the mean"])
def test_the_peak_is_a_truncated_normal(mu_g):
    p = TYPICAL | {"lambda_peak": 1.0, "delta_m": 0.0, "mmin": 9.0, "mu_g": mu_g, "sigma_g": 2.0}
    m1 = np.linspace(9.1, 25, 30)
    assert_allclose(
        evaluate_primary("plg", m1, p), stats.truncnorm.pdf(m1, (9 - mu_g) / 2, 5, mu_g, 2), rtol=1e-6
    )


def test_the_peak_passes_mmax_but_the_secondary_does_not():
    p = TYPICAL | {"mmax": 50.0, "mu_g": 60.0, "sigma_g": 4.0}
    found = evaluate_density("plg", np.array([79.0, 79.0, 81.0]), np.array([49.0, 51.0, 49.0]), p)
    assert list(found > 0) == [True, False, False]


@each_model
def test_gradients_match_finite_differences(name):
    """The masses include some outside the support, which must not spoil the gradient."""

    def ln_total(p):
        return np.log(evaluate_density(name, *draw_masses(), p).sum())

    gradient_fn = jax.jit(jax.grad(lambda p: jax.numpy.log(evaluate_joint(name, *draw_masses(), p).sum())))
    typical = draw_from_priors(MASS_MODELS[name][1], 3, seed=2)
    slopes = {key: 1.0 for key in typical[0] if key.startswith("alpha")} | {"beta": -1.0}
    for p in [*typical, typical[0] | slopes]:
        for key, slope in gradient_fn(p).items():
            assert_allclose(
                slope, compute_finite_difference(ln_total, p, key), rtol=1e-4, atol=1e-5, err_msg=key
            )
    for p in draw_from_priors(MASS_MODELS[name][1], 100, seed=3, edge_probability=0.5):
        assert ln_total(p) == -np.inf or np.isfinite(list(gradient_fn(p).values())).all(), p


integral_and_slope = jax.jit(jax.value_and_grad(integrate_power_law))


@seeded
@given(
    slope=st.floats(-12, 12) | st.floats(-1.001, -0.999), low=st.floats(1, 10), ratio=st.floats(1.001, 100)
)
def test_the_power_law_integral_matches_quadrature(slope, low, ratio):
    ends = float(np.log(low)), float(np.log(low * ratio))
    value, derivative = integral_and_slope(slope, *ends)
    assert_allclose(value, integrate.quad(lambda x: np.exp((slope + 1) * x), *ends)[0], rtol=1e-10)
    assert_allclose(derivative, integrate.quad(lambda x: x * np.exp((slope + 1) * x), *ends)[0], rtol=1e-6)
