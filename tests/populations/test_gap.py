"""The spectrum from neutron stars to black holes: against its definition, on a lattice, and in figures."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from reference import (
    PLG,
    build_quadrature,
    check_log_likelihood_gradient,
    compile_sums,
    compute_rms,
    draw_from_priors,
    is_finite,
    seeded,
)
from sirenkit.likelihood.binding import bind_catalog
from sirenkit.likelihood.estimators.exact import ExactEstimator
from sirenkit.likelihood.estimators.lattice import LatticeEstimator
from sirenkit.plots import rate_bands
from sirenkit.populations import model
from sirenkit.simulation import Campaign, load_scenario

SCENARIO = replace(load_scenario("neutron-stars"), n_events=30, samples_per_event=400)
MODEL, TRUTH = SCENARIO.model, dict(SCENARIO.truth)
FREE = {name: prior for name, prior in MODEL.priors.items() if name not in ("R0", "edge_width")}

density = jax.jit(lambda m1, m2, p: MODEL.rate(m1, m2, 0.0, p | {"R0": 1.0}))


def draw_params(count, seed, edge_probability=0.3):
    return [TRUTH | p for p in draw_from_priors(FREE, count, seed, edge_probability)]


def build_panels(p):
    """Masses between which the density is smooth and slow."""
    steps = np.exp(p["edge_width"] * np.array([-20, -6, -2, 0, 2, 6, 20]))
    edges = np.outer([p["mmin"], p["gap_low"], p["gap_high"], p["mmax"]], steps).ravel()
    knots = [
        *edges,
        *np.geomspace(p["mmin"], p["mmax"], 12),
        *(p["mu_g"] + p["sigma_g"] * np.arange(-6, 7, 2)),
    ]
    return np.sort(np.clip(knots, edges[0], edges[-1]))


def evaluate_definition(m1, m2, p):
    """The definition, with each edge as a power of mass and the pairing case by case."""
    top, q = p["gap_high"], m2 / m1

    def window(m, low, high):
        return 1 / (1 + (low / m) ** (1 / p["edge_width"])) / (1 + (m / high) ** (1 / p["edge_width"]))

    def power_law(m):
        return np.where(m < top, (m / top) ** -p["alpha_ns"], (m / top) ** -p["alpha"])

    def spectrum(m):
        nodes, weights = build_quadrature(build_panels(p))
        notched = power_law(m) * (1 - p["gap_depth"] * window(m, p["gap_low"], top))
        notched /= weights @ (power_law(nodes) * window(nodes, top, p["mmax"]))
        peak = stats.norm.pdf(m, p["mu_g"], p["sigma_g"])
        return ((1 - p["lambda_peak"]) * notched + p["lambda_peak"] * peak) * window(m, p["mmin"], p["mmax"])

    mixed = (m2 / top) ** p["beta_ns"] * (top / m1) ** p["beta"]
    return (
        spectrum(m1)
        * spectrum(m2)
        * np.select([m1 < top, m2 > top], [q ** p["beta_ns"], q ** p["beta"]], mixed)
    )


@cache
def draw_masses():
    m2, m1 = np.sort(np.exp(np.random.default_rng(1).uniform(np.log(0.7), np.log(220), (2, 500))), axis=0)
    return m1, m2


@cache
def simulate_catalog():
    campaign = Campaign.observe(SCENARIO, 0)
    assert min(campaign.sources()["m1_source"]) < 2 and max(campaign.sources()["m2_source"]) > 25
    return campaign.events(), campaign.injections()


@pytest.mark.parametrize("edge_width", [0.01, 0.02, 0.03])
def test_the_density_integrates_to_one(edge_width):
    for p in draw_params(30, seed=0):
        p["edge_width"] = edge_width
        m1, outer = build_quadrature(build_panels(p), 8)
        m2, inner = build_quadrature(np.minimum(build_panels(p), m1[:, None]), 8)
        assert_allclose(
            outer @ (density(m1[:, None], m2, p) * inner).sum(axis=1), 1, rtol=2e-3, err_msg=str(p)
        )


def test_the_density_matches_its_definition():
    for p in draw_params(40, seed=1):
        expected = evaluate_definition(*draw_masses(), p)
        found = np.asarray(density(*draw_masses(), p))
        assert_allclose(found / found.sum(), expected / expected.sum(), rtol=1e-3, atol=1e-30, err_msg=str(p))


@seeded
@given(beta_ns=st.floats(-4, 12), beta=st.floats(-4, 12), m1=st.floats(20, 70))
def test_each_kind_of_secondary_has_its_own_slope(beta_ns, beta, m1):
    m2 = np.array([1.3, 2.0, 7.0, 19.0])
    paired, unpaired = ({"beta_ns": a, "beta": b} for a, b in ((beta_ns, beta), (0.0, 0.0)))
    pairing = density(m1, m2, TRUTH | paired) / density(m1, m2, TRUTH | unpaired)
    assert_allclose((np.diff(np.log(pairing)) / np.diff(np.log(m2)))[::2], [beta_ns, beta], atol=1e-9)


def test_gradients_are_finite_over_the_whole_prior():
    gradient_fn = jax.jit(jax.value_and_grad(lambda p: density(*draw_masses(), p).sum()))
    for p in draw_params(200, seed=2, edge_probability=0.5):
        assert is_finite(gradient_fn(p)), p


def test_the_lattice_converges_to_the_exact_sums():
    dataset = bind_catalog(*simulate_catalog(), MODEL)[1]
    points = [
        TRUTH | {"H0": h0, "edge_width": width} for h0 in (45.0, 70.0, 110.0) for width in (0.02, 0.005)
    ]
    exact, coarse, fine = (
        np.log([compile_sums(MODEL)(estimator, p).total for p in points])
        for estimator in (
            ExactEstimator.build(PLG, dataset),
            LatticeEstimator.build(PLG, dataset, 1),
            LatticeEstimator.build(PLG, dataset, 4),
        )
    )
    assert compute_rms(coarse - exact) < 0.03 and compute_rms(fine - exact) < 0.002


def test_gradients_on_the_lattice_match_finite_differences():
    check_log_likelihood_gradient(
        MODEL, LatticeEstimator.build(PLG, bind_catalog(*simulate_catalog(), MODEL)[1]), TRUTH
    )


def test_automatic_bins_resolve_and_cover_both_ends():
    binned = bind_catalog(*simulate_catalog(), "bgp")[0].factors[0].layout
    ln_m = np.log([[1.5, 8.0, 40.0], [1.3, 1.5, 30.0]])
    index, _, inside = binned.bins.locate(*ln_m, np.zeros(3))
    assert inside.all() and (binned.bins.areas[index] < 0.0101).all()
    assert (binned.mass_caps[index] == index).all()


def test_the_bands_reach_the_neutron_stars():
    bands = rate_bands(
        model("mass-gap+power-law"), {name: np.array([value]) for name, value in TRUTH.items()}
    )
    assert bands["z"].median[0] == pytest.approx(TRUTH["R0"], rel=0.003)
    assert TRUTH["mmin"] < bands["m2"].x[bands["m2"].median.argmax()] < 1.3
