"""The delayed rate and the drifting, windowed masses, against Monte Carlo of formation times."""

import jax
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from scipy.integrate import quad

from sirenkit.populations import Sources, model
from sirenkit.populations.delays import compute_age_gyr, delayed_rate
from sirenkit.populations.drifting import (
    compute_drifted_params,
    drifting_power_law_peak,
    metallicity_population,
    metallicity_window,
    windowed_power_law_peak,
)
from sirenkit.populations.mass.mixtures import power_law_peak
from sirenkit.simulation.scenarios import MDC_TABLE_1

COSMOLOGY = FlatLambdaCDM(H0=MDC_TABLE_1["H0"], Om0=MDC_TABLE_1["Om0"])
Z = np.expm1(np.linspace(0, 8, 8001))
AGE = COSMOLOGY.age(Z).value
VARIANTS = [MDC_TABLE_1, {**MDC_TABLE_1, "d": 1.28, "td_min_gyr": 0.05, "dz_mu_g": -6.0}]


def compile_density(function):
    return jax.jit(lambda m1, m2, z, p: function(Sources.from_values(m1, m2, z), p))


RATE, WINDOW = compile_density(delayed_rate), compile_density(metallicity_window)
PLAIN, DRIFTING, WINDOWED = (
    compile_density(lambda sources, p, f=f: jax.numpy.multiply(*f(sources, p)))
    for f in (power_law_peak, drifting_power_law_peak, windowed_power_law_peak)
)


def redshift_at(age):
    return np.interp(-age, -AGE, Z)


def star_formation(z):
    return (1 + z) ** 2.7 / (1 + ((1 + z) / 2.9) ** 5.6)


def draw_delays(rng, p, longest, n):
    power = 1 - p["d"]
    return (p["td_min_gyr"] ** power + rng.random(n) * (longest**power - p["td_min_gyr"] ** power)) ** (
        1 / power
    )


def test_ages_match_astropy():
    np.testing.assert_allclose(compute_age_gyr(np.log1p(Z), MDC_TABLE_1), AGE, rtol=1e-7)


@pytest.mark.parametrize("p", VARIANTS)
def test_rate_matches_mergers_of_binaries_formed_at_random(p):
    rng = np.random.default_rng(0)
    formed = rng.uniform(0, AGE[0], 2_000_000)
    formed = formed[rng.uniform(0, 10, len(formed)) < star_formation(redshift_at(formed))]
    edges = np.linspace(0, AGE[0], 21)
    counts, _ = np.histogram(formed + draw_delays(rng, p, AGE[0], len(formed)), edges)
    ages = (np.arange(1000) + 0.5) / 1000 * AGE[0]
    expected = np.array(RATE(1.0, 1.0, redshift_at(ages), p)).reshape(20, -1).sum(axis=1)
    expected *= counts.sum() / expected.sum()
    assert np.all(np.abs(counts - expected) < 4 * np.sqrt(expected) + 1)


@pytest.mark.parametrize("p", VARIANTS)
def test_rate_matches_quadrature_with_and_without_its_table(p):
    def integral(z):
        age = COSMOLOGY.age(z).value
        return quad(
            lambda t: t ** -p["d"] * star_formation(redshift_at(age - t)), p["td_min_gyr"], age, epsrel=1e-5
        )[0]

    z = np.array([0.0, 0.1, 0.5, 1.0])
    expected = np.array([integral(x) for x in z]) / integral(0.0)
    np.testing.assert_allclose(RATE(1.0, 1.0, z, p), expected, rtol=1e-4)
    np.testing.assert_allclose(RATE(1.0, 1.0, np.tile(z, 250), p)[:4], expected, rtol=1e-3)


def test_nothing_merges_before_the_shortest_delay():
    first = redshift_at(np.array(MDC_TABLE_1["td_min_gyr"]))
    rate = RATE(1.0, 1.0, first * np.array([0.9, 0.99, 1.01, 100]), MDC_TABLE_1)
    assert (rate > 0).tolist() == [True, True, False, False]


@pytest.mark.parametrize("p", VARIANTS)
@pytest.mark.parametrize("z", [0.0, 0.7])
def test_window_matches_random_formation_times(p, z):
    age = COSMOLOGY.age(z).value
    limits = p["mu_g"] + p["dz_mu_g"] * redshift_at(
        age - draw_delays(np.random.default_rng(1), p, age, 200_000)
    )
    m1 = np.linspace(10, 150, 57)
    np.testing.assert_allclose(WINDOW(m1, m1, z, p), (m1[:, None] < limits).mean(axis=1), atol=0.004)


@pytest.mark.parametrize("z", [0.0, 0.33, 1.7])
def test_drifting_masses_are_the_plain_ones_at_each_redshift(z):
    rng = np.random.default_rng(2)
    m1 = np.exp(rng.uniform(np.log(6), np.log(140), 1000))
    m2 = 6 + (m1 - 6) * rng.random(1000) ** 0.3
    shifted = {name: value + z * MDC_TABLE_1.get(f"dz_{name}", 0) for name, value in MDC_TABLE_1.items()}
    expected = PLAIN(m1, m2, z, shifted)
    assert (expected > 0).sum() > 500
    np.testing.assert_allclose(
        DRIFTING(m1, m2, np.full(1000, z), MDC_TABLE_1), expected, rtol=1e-3, atol=1e-14
    )


@pytest.mark.parametrize("p", VARIANTS)
@pytest.mark.parametrize("z", [0.0, 0.9])
def test_windowed_masses_integrate_to_one(p, z):
    start = p["mmin"] + z * p["dz_mmin"]
    nodes, weights = np.polynomial.legendre.leggauss(120)
    m1 = np.linspace(start, 140, 3000)[:, None]
    density = WINDOWED(m1, start + (m1 - start) * (nodes + 1) / 2, z, p)
    assert np.trapezoid(density @ weights * (m1[:, 0] - start) / 2, m1[:, 0]) == pytest.approx(1, abs=5e-4)


def test_the_window_alone_multiplies_static_masses():
    m1, z = np.linspace(15, 70, 12), 0.8
    p = MDC_TABLE_1 | {"gamma": 0.0, "dz_mu_g": 8.0}
    rates = [jax.jit(model(f"{name}+power-law").rate)(m1, 14.0, z, p) for name in ("plg-window", "plg")]
    ratio = np.divide(*rates)
    window = WINDOW(m1, m1, z, p)
    assert window[-1] < 0.99 * window[0]
    np.testing.assert_allclose(ratio / ratio[0], window / window[0], rtol=1e-3)


def test_drifting_parameters_stay_meaningful():
    at = compute_drifted_params({**MDC_TABLE_1, "dz_sigma_g": -5.0, "dz_mmax": -50.0}, np.array([3.0, 100.0]))
    assert (at["sigma_g"] > 0).all() and (at["mmax"] > at["mmin"]).all() and (at["lambda_peak"] >= 0).all()


def test_gradients_match_differences_and_are_finite_across_the_prior():
    population, rng = metallicity_population(), np.random.default_rng(3)
    m1 = np.exp(rng.uniform(0, 6, 400))
    m2, z = m1 * rng.uniform(0.2, 1, 400), np.exp(rng.uniform(-5, 3.5, 400))
    total = jax.jit(jax.value_and_grad(lambda p: (population.rate(m1, m2, z, p) * m1**2).sum()))
    assert population.priors.keys() == MDC_TABLE_1.keys()
    _, gradient = total(MDC_TABLE_1)
    for name, value in MDC_TABLE_1.items():
        up, down = (total({**MDC_TABLE_1, name: value + step})[0] for step in (1e-6, -1e-6))
        assert float(gradient[name]) == pytest.approx(float(up - down) / 2e-6, rel=1e-4, abs=1e-5), name
    for _ in range(200):
        p = {name: rng.uniform(prior.low, prior.high) for name, prior in population.priors.items()}
        value, gradient = total(p)
        assert value >= 0 and np.isfinite([value, *gradient.values()]).all(), p
