"""The smooth selection function against an analytic one, on draws with edges and gaps."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from reference import compute_astropy_frame, compute_rms, seeded
from sirenkit.catalog.dataset import WeightedSamples
from sirenkit.likelihood.smoothing.quadrature import draw_quadrature
from sirenkit.likelihood.smoothing.regression import PoissonRegression
from sirenkit.likelihood.smoothing.selection import smooth_selection

MAX_MPC, MASS_RANGE_MSUN = 9000.0, (4.0, 100.0)  # of the draw, in the source frame
PEAKS_MSUN = np.geomspace(20, 60, 12)
DISTANCES_MPC = np.linspace(1e-3, MAX_MPC, 400) + 0.1
LN_1PZ = np.log1p(compute_astropy_frame(DISTANCES_MPC, 67.9, 0.3065)[0])


def compute_ln_1pz(samples):
    return np.interp(samples.d_l_mpc, DISTANCES_MPC, LN_1PZ)


def place_sources(uniforms):
    """Return sources with log-uniform source-frame masses and uniform distances, and their probabilities."""
    ln_m2, ln_m1 = np.log(MASS_RANGE_MSUN[0]) + np.ptp(np.log(MASS_RANGE_MSUN)) * np.sort(
        uniforms.T[:2], axis=0
    )
    source = WeightedSamples(ln_m1, ln_m2, MAX_MPC * uniforms[:, 2] + 1e-3, np.ones(len(uniforms)), {})
    ln_m1, ln_m2 = ln_m1 + compute_ln_1pz(source), ln_m2 + compute_ln_1pz(source)
    samples = WeightedSamples(ln_m1, ln_m2, source.d_l_mpc, np.exp(ln_m1 + ln_m2) / len(uniforms), {})
    chirp_mass = np.exp(samples.ln_chirp_mass_det)
    horizon_mpc = 150 * chirp_mass**0.8 / (1 + (chirp_mass / 120) ** 2)
    return samples, special.ndtr(3 * (1 - samples.d_l_mpc / horizon_mpc))


def draw_injections(seed, count=80_000):
    rng = np.random.default_rng(seed)
    samples, probability = place_sources(rng.random((count, 3)))
    return samples.take(rng.random(count) < probability)


@cache
def get_analytic_nodes():
    samples, probability = place_sources(stats.qmc.Sobol(3, rng=1).random_base2(20))
    return samples._replace(weight=samples.weight * probability)


@cache
def get_selection(seed):
    return smooth_selection(draw_injections(seed))


def integrate_peaks(samples, peaks_msun=PEAKS_MSUN, width=0.03):
    ln_m1 = samples.ln_m1_det - compute_ln_1pz(samples)
    weight = samples.weight * samples.d_l_mpc**2 * np.exp(2 * (samples.ln_m2_det - samples.ln_m1_det))
    weight = weight * np.exp(-samples.ln_m1_det - samples.ln_m2_det)
    return np.array([weight @ np.exp(-0.5 * ((ln_m1 - np.log(peak)) / width) ** 2) for peak in peaks_msun])


def test_smoothing_equals_ten_times_the_injections_for_a_moving_peak():
    expected = integrate_peaks(get_analytic_nodes())
    raw, smooth = (
        np.log([integrate_peaks(samples_fn(seed)) / expected for seed in range(3)])
        for samples_fn in (draw_injections, lambda seed: get_selection(seed).nodes)
    )
    assert smooth.var(axis=1).mean() < raw.var(axis=1).mean() / 10
    assert compute_rms(smooth) < compute_rms(raw) / 2


def test_the_stated_errors_match_the_actual_ones():
    expected, scores = integrate_peaks(get_analytic_nodes()), []
    for seed in range(3):
        leading, *perturbed = map(integrate_peaks, get_selection(seed).perturbations)
        actual = np.log(integrate_peaks(get_selection(seed).nodes) / expected)
        scores.append(actual / (np.linalg.norm(perturbed, axis=0) / leading))
    assert 0.4 < compute_rms(scores) < 1.8


def test_the_scaled_squares_are_those_of_the_injections():
    def sum_squares(samples):
        return integrate_peaks(samples._replace(weight=samples.weight**2), [30.0], 0.3)

    selection = get_selection(0)
    assert_allclose(
        selection.variance_scale * sum_squares(selection.nodes), sum_squares(draw_injections(0)), 0.15
    )


def test_no_sensitivity_leaks_across_the_edge_of_the_draw_or_is_lost_beside_it():
    nodes = get_selection(0).nodes
    assert (nodes.ln_m1_det - compute_ln_1pz(nodes)).max() < np.log(MASS_RANGE_MSUN[1]) + 1e-3
    assert (nodes.ln_m2_det - compute_ln_1pz(nodes)).min() > np.log(MASS_RANGE_MSUN[0]) - 1e-3
    assert (nodes.ln_m2_det <= nodes.ln_m1_det).all()
    at_edge = [integrate_peaks(get_selection(seed).nodes, MASS_RANGE_MSUN[1:]) for seed in range(3)]
    assert_allclose(np.mean(at_edge), integrate_peaks(get_analytic_nodes(), MASS_RANGE_MSUN[1:]), rtol=0.1)


def test_no_sensitivity_is_invented_in_a_gap_of_the_draw():
    injections = draw_injections(0)
    nodes = smooth_selection(injections.take(abs(injections.ln_m1_det - np.log(40)) > 0.4)).nodes
    assert abs(nodes.ln_m1_det - np.log(40)).min() > 0.1


@settings(seeded, max_examples=4)
@given(st.integers(0, 99), st.integers(5000, 20_000), st.floats(0, 1.5), st.floats(-30, 30))
def test_few_injections_with_scattered_weights_keep_their_sum(seed, count, scatter, ln_scale):
    injections = draw_injections(seed, count)
    factors = np.random.default_rng(seed).lognormal(ln_scale, scatter, len(injections.weight))
    injections = injections._replace(weight=injections.weight * factors)
    terms = injections.weight * np.exp(-injections.ln_m1_det - injections.ln_m2_det)
    nodes = smooth_selection(injections).nodes
    total = nodes.weight @ np.exp(-nodes.ln_m1_det - nodes.ln_m2_det)
    assert total == pytest.approx(terms.sum(), rel=0, abs=np.linalg.norm(terms))


@settings(seeded, max_examples=10)
@given(st.floats(1, 3), st.floats(1, 3), st.floats(0.3, 1))
def test_the_quadrature_integrates_a_polynomial(a, b, power):
    nodes, volumes = draw_quadrature(np.random.default_rng(0).beta(a, b, (50_000, 3)), 13, power)
    assert volumes @ np.prod(30 * (nodes * (1 - nodes)) ** 2, axis=1) == pytest.approx(1, abs=0.02)


def test_cross_validation_keeps_a_real_term_and_shrinks_a_spurious_one():
    rng, nodes = np.random.default_rng(0), np.linspace(-1, 1, 2001)
    points = rng.uniform(-1, 1, 40_000)
    basis = np.polynomial.chebyshev.chebvander(points[rng.random(40_000) < np.exp(points - 1)], 12)
    degrees, exposure = np.outer([1, 0, 0], np.arange(13)), np.full(2001, 40_000 / 2001)
    at_nodes = np.polynomial.chebyshev.chebvander(nodes, 12)
    regression = PoissonRegression(basis.sum(axis=0), basis.T @ basis, at_nodes, exposure, degrees)
    (fitted, _), free = regression.fit(), regression.maximize(np.zeros(13), np.zeros(13))
    assert_allclose(fitted[:2], [-1, 1], atol=0.04)
    assert np.linalg.norm(fitted[4:]) < np.linalg.norm(free[4:]) / 10
