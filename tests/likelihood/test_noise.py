"""The Monte Carlo error of a posterior, against a bootstrap and against Gaussian algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

from reference import PLG, TYPICAL, compute_naive_terms, get_dataset, make_catalog, plg_rate, seeded
from sirenkit.likelihood.noise import (
    LinearResponse,
    MonteCarloError,
    compute_noise_components,
    compute_normal_scores,
    describe_errors,
)


def test_the_variance_of_a_difference_matches_a_bootstrap():
    (events, injections), rng = make_catalog(), np.random.default_rng(0)
    pair = TYPICAL, TYPICAL | {"H0": 85.0, "mu_g": 31.0, "alpha": 3.0}

    def resample_sums(samples):
        terms = np.array([compute_naive_terms(samples, plg_rate, p) for p in pair])
        return rng.poisson(1.0, (2000, len(samples))) @ terms.T

    from_samples = sum(np.diff(np.log(resample_sums(part))).var() for _, part in events.items())
    detections = resample_sums(injections.samples) * injections.analysis_time_yr / injections.total_generated
    repeated = get_dataset().select_events([index % 6 for index in range(240)])
    components = compute_noise_components(PLG, repeated, [], pair)
    assert np.sum(np.diff(components.samples, axis=0) ** 2) == pytest.approx(40 * from_samples, rel=0.3)
    assert np.sum(np.diff(components.selection, axis=0) ** 2) == pytest.approx(
        40**2 * np.diff(detections).var(), rel=0.35
    )


@settings(seeded, max_examples=8)
@given(st.floats(0, 0.7), st.floats(-0.9, 0.9))
def test_a_gaussian_posterior_widens_by_its_displacement_in_quadrature(error, correlation):
    rng, covariance = np.random.default_rng(0), np.array([[1, correlation], [correlation, 1]])
    draws = rng.multivariate_normal([0, 0], covariance, 20_000)
    scores = compute_normal_scores(np.exp(draws))
    response = LinearResponse.from_scores(scores[:4000])
    # A slope along the first parameter moves each by its covariance with it. Other noise moves neither.
    factor = response.estimate_slope_factor(
        np.column_stack([error * draws[:4000, 0], rng.normal(size=(4000, 30))])
    )
    assert_allclose(response.compute_errors(factor), error * abs(covariance[0]), atol=0.06)
    assert_allclose(response.compute_shifts(error * draws[:4000, 0]), error * covariance[0], atol=0.03)
    weights = softmax(response.compute_log_weight(factor, scores, np.zeros(len(draws))))
    assert_allclose(weights @ draws**2, 1 + (error * covariance[0]) ** 2, rtol=0.08)


@pytest.mark.parametrize("errors", [(0.06, 1.2), (0.6, 0.9), (0.09, 0.1)])
def test_the_advised_sizes_bring_the_error_to_a_quarter(errors):
    error = MonteCarloError.from_errors("H0", errors, get_dataset())
    present = get_dataset().normalization.sample_counts.mean(), 6000
    growth = np.divide([error.samples_per_event, error.injections], present)
    assert growth.min() > 0.95
    assert np.sqrt(np.sum(np.square(errors) / growth)) == pytest.approx(min(0.25, error.total), rel=0.03)


@pytest.mark.parametrize(
    ("h0", "width", "expected"),
    [(0.1, 0.5, ["sigma_g"]), (0.1, 0.2, []), (0.6, 0.5, ["H0"]), (0.3, 0.5, ["H0", "sigma_g"])],
)
def test_notes_name_the_first_and_the_worst_parameter_if_they_need_more_points(h0, width, expected):
    errors = {"H0": h0, "alpha": 0.05, "sigma_g": width}
    notes = describe_errors([MonteCarloError(name, 0.0, x, 1000, 10_000) for name, x in errors.items()])
    assert [note.split()[4] for note in notes] == expected
