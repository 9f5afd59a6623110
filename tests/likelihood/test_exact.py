"""The exact likelihood against a naive one, and the mistakes that other codes have made in theirs."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from numpy.testing import assert_allclose
from scipy.integrate import quad

from reference import (
    BGP,
    MASS_EDGES,
    PLG,
    REDSHIFT_EDGES,
    TYPICAL,
    binned_rate,
    check_log_likelihood_gradient,
    compile_gradient,
    compile_sums,
    compute_astropy_frame,
    compute_naive_means,
    compute_naive_terms,
    draw_bgp_params,
    draw_from_priors,
    get_exact_estimator,
    is_finite,
    list_plg_test_points,
    make_catalog,
    plg_rate,
)
from sirenkit import log_likelihood
from sirenkit.catalog import Events, Injections, Samples
from sirenkit.catalog.dataset import Dataset
from sirenkit.likelihood.estimators.exact import ExactEstimator
from sirenkit.populations import Population

bgp_rate = partial(binned_rate, mass_edges=MASS_EDGES, redshift_edges=REDSHIFT_EDGES)

# With this rate, ratios of sums give the source-frame coordinates that the likelihood hands to a model.
PROBE = Population(
    "probe",
    {"a": 0.0, "b": 0.0, "c": 0.0},
    lambda s, p: s.m1 ** p["a"] * s.m2 ** p["b"] * s.z ** p["c"],
)


def compute_terms(m1_det, m2_det, d_l_mpc, h0=70.0, **powers):
    """The term of each point under a unit prior, each as an event of its own."""
    samples = Samples(*np.broadcast_arrays(*map(np.atleast_1d, (m1_det, m2_det, d_l_mpc, 1.0))))
    events = Events(tuple(map(str, range(len(samples)))), np.ones(len(samples), int), samples)
    estimator = ExactEstimator.build(PLG, Dataset.from_catalog(events, make_catalog()[1]))
    return compile_sums(PROBE)(
        estimator, {"H0": h0, "Om0": 0.3, "a": 0.0, "b": 0.0, "c": 0.0} | powers
    ).total[:-1]


@pytest.mark.parametrize(
    ("population", "rate_fn", "points"),
    [
        (PLG, plg_rate, [TYPICAL, *draw_from_priors(PLG.priors, 8, seed=2)]),
        (BGP, bgp_rate, draw_bgp_params(6, seed=0)),
    ],
    ids=["plg", "bgp"],
)
def test_the_likelihood_matches_a_naive_one(population, rate_fn, points):
    for p in points:
        means, expected = compute_naive_means(*make_catalog(), rate_fn, p)
        sums = compile_sums(population)(get_exact_estimator(), p)
        assert_allclose(p[population.amplitude] * sums.total[-1], expected, rtol=1e-5)
        actual = log_likelihood(*make_catalog(), population, p)
        assert_allclose(actual, np.log(means).sum() - expected, rtol=0, atol=2e-4 + 1e-6 * expected)


def test_each_row_has_the_naive_spread_of_terms():
    events, injections = make_catalog()
    terms = np.split(compute_naive_terms(events.samples, plg_rate, TYPICAL), np.cumsum(events.counts)[:-1])
    terms.append(compute_naive_terms(injections.samples, plg_rate, TYPICAL))
    sums = compile_sums(PLG)(get_exact_estimator(), TYPICAL)
    assert_allclose(sums.squares / sums.total**2, [(w**2).sum() / w.sum() ** 2 for w in terms], rtol=1e-5)


def test_expected_detections_match_a_count_in_the_source_frame():
    """A detector that finds everything out to z = 1, and a rate that is flat in masses from 10 to 20 Msun.

    The injections, which take several passes, lie on a grid in redshift. Their density is worked out here.
    """
    cosmology, z = FlatLambdaCDM(70, 0.3), (np.arange(20_000) + 0.5) / 20_000
    d_l_mpc = cosmology.luminosity_distance(z).value
    density = 1 / 50 / (1 + z) ** 2 / np.gradient(d_l_mpc, z, edge_order=2)
    injections = Injections(Samples(17 * (1 + z), 12 * (1 + z), d_l_mpc, density), len(z), 2.5)
    p = {"H0": 70.0, "Om0": 0.3, "a": 0.0, "b": 0.0, "c": 0.0}
    actual = compile_sums(PROBE)(
        ExactEstimator.build(PLG, Dataset.from_catalog(make_catalog()[0], injections)), p
    ).total[-1]
    per_steradian = quad(lambda z: cosmology.differential_comoving_volume(z).value / (1 + z), 0, 1)[0]
    assert_allclose(actual, 2.5 * 50 * 4e-9 * np.pi * per_steradian, rtol=1e-7)


def test_the_jacobian_depends_on_redshift_and_not_on_mass():
    """Two masses at z = 0.5, then z = 0.1 and 1, against the formula with its dilation of time."""
    cosmology, z = FlatLambdaCDM(70, 0.3), np.array([0.5, 0.5, 0.1, 1.0])
    d_l_mpc = cosmology.luminosity_distance(z).value
    slope_mpc = d_l_mpc / (1 + z) + (1 + z) * cosmology.hubble_distance.value / cosmology.efunc(z)
    per_year = 4e-9 * np.pi * cosmology.differential_comoving_volume(z).value / (1 + z)
    actual = compute_terms(np.array([10, 30, 10, 10]) * (1 + z), 8 * (1 + z), d_l_mpc)
    assert_allclose(actual, per_year / (1 + z) ** 2 / slope_mpc, rtol=1e-7)


@pytest.mark.parametrize("h0", [50.0, 100.0])
def test_source_frame_masses_and_redshift_follow_the_sampled_cosmology(h0):
    d_l_mpc = np.array([43.0, 1000.0, 3000.0, 9000.0])
    z, _ = compute_astropy_frame(d_l_mpc, h0, 0.3)
    actual = [
        compute_terms(40.0, 25.0, d_l_mpc, h0, **{key: 1.0}) / compute_terms(40.0, 25.0, d_l_mpc, h0)
        for key in "abc"
    ]
    assert_allclose(actual, [40 / (1 + z), 25 / (1 + z), z], rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_events_priors_only_shifts_the_likelihood(scale):
    events, injections = make_catalog()
    scaled = replace(events, samples=replace(events.samples, prior=scale * events.samples.prior))
    shift = log_likelihood(scaled, injections, PLG, TYPICAL) - log_likelihood(
        events, injections, PLG, TYPICAL
    )
    assert_allclose(shift, -len(events) * np.log(scale), rtol=1e-12)


def test_values_and_gradients_are_finite_over_the_whole_prior():
    impossible = 0
    for p in list_plg_test_points():
        (value, sums), gradient = compile_gradient(PLG)(get_exact_estimator(), p)
        assert is_finite((value, sums, gradient)), p
        assert min(sums.total) >= 0, p
        impossible += min(sums.total) == 0
    assert impossible > 0, "no point left an event wholly outside the population"


@pytest.mark.parametrize(
    "changes", [{}, {"alpha": 1.0, "beta": -1.0}, {"delta_m": 0.01, "mmax": 200.0}, {"H0": 200.0, "Om0": 0.8}]
)
def test_gradients_match_finite_differences(changes):
    check_log_likelihood_gradient(PLG, get_exact_estimator(), TYPICAL | changes)
