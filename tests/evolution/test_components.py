"""The components of the test for evolution, each against an independent implementation."""

from functools import cache

import numpy as np
import pytest
from scipy.interpolate import BSpline

import reference
from sirenkit.cosmology.interpolation import compute_log_distance
from sirenkit.evolution.drifts import DRIFT_SCALES, Drifts
from sirenkit.evolution.null_model import NullModel
from sirenkit.evolution.samples import GroupedSamples
from sirenkit.evolution.score_test import Scores
from sirenkit.evolution.splines import Knots, compute_ln_1pz
from sirenkit.likelihood.poisson import compute_event_terms


@cache
def build_problem():
    """Return a small catalogue, its null model, and random parameters that are not the best fit."""
    samples = GroupedSamples.from_dataset(reference.get_dataset())
    model = NullModel(samples, (10.0, 250.0), (0.1, 0.9))
    initial = model.get_initial_params()
    return samples, model, initial + np.random.default_rng(0).normal(0, 0.2, len(initial))


def test_splines_match_scipy_and_extrapolate_linearly():
    rng, knots = np.random.default_rng(0), Knots.from_interval(1.0, 2.9, 0.3)
    coefficients, x = rng.normal(size=knots.size), rng.uniform(0, 4, 300)
    spline = BSpline(knots.start + knots.width * np.arange(-2, knots.size + 1), coefficients, 2)
    inside, basis = x.clip(knots.start, knots.start + knots.width * knots.cell_count), knots.build_basis(x)
    expected = spline(inside) + spline(inside, 1) * (x - inside)
    assert basis.evaluate(coefficients) == pytest.approx(expected)
    assert knots.build_basis(x, extrapolate=False).evaluate(coefficients) == pytest.approx(spline(inside))
    assert basis.differentiate(coefficients) == pytest.approx(spline(inside, 1))
    weight, group = rng.normal(size=300), rng.integers(0, 4, 300)
    assert basis.sum_groups(weight, group) @ coefficients == pytest.approx(
        np.bincount(group, weight * expected)
    )


@pytest.mark.parametrize(("h0", "om0"), [(10.0, 0.9), (70.0, 0.3), (250.0, 0.1)])
def test_redshifts_match_astropy(h0, om0):
    d_l_mpc = np.geomspace(10, 40_000, 50)
    ln_1pz = compute_ln_1pz(compute_log_distance(d_l_mpc), h0, om0)
    assert ln_1pz == pytest.approx(np.log1p(reference.compute_astropy_frame(d_l_mpc, h0, om0)[0]), abs=1e-3)


def test_the_gradient_matches_finite_differences():
    samples, model, params = build_problem()
    gradient = model.compute_objective(samples, params)[1]
    for direction in [*np.eye(len(params))[-2:], *np.random.default_rng(1).normal(size=(4, len(params)))]:
        up, down = (model.compute_objective(samples, params + step * direction)[0] for step in (1e-6, -1e-6))
        assert gradient @ direction == pytest.approx((up - down) / 2e-6, rel=1e-4, abs=1e-6)
    assert model.compute_precision(params) @ params == pytest.approx(model.compute_penalty(params)[1])


@pytest.mark.parametrize("ln_amplitude", [0.0, 2000.0, -2000.0])
def test_the_integrals_give_the_hierarchical_likelihood_at_any_amplitude(ln_amplitude):
    def rate(m1, m2, z, p):
        return m1**-2.5 * m2**0.5 * (1 + z) ** 2

    (events, injections), cosmology = reference.make_catalog(), {"H0": 70.0, "Om0": 0.3}
    samples = build_problem()[0]
    m1 = np.exp(samples.ln_m1_det)
    m2 = np.exp(samples.ln_m2_det)
    d_l_mpc = 1500 * np.expm1(samples.log_distance)
    z, volume = reference.compute_astropy_frame(d_l_mpc, 70.0, 0.3)
    density = rate(m1 / (1 + z), m2 / (1 + z), z, None) * volume * m1 * m2 / d_l_mpc**2
    integration = samples.integrate(np.log(density) + ln_amplitude)
    means, detections = reference.compute_naive_means(events, injections, rate, cosmology)
    assert np.exp(integration.ln_selection - ln_amplitude) == pytest.approx(detections)
    terms = compute_event_terms(*(sums.total for sums in integration.integrals))
    log_offset = reference.get_dataset().normalization.log_offsets.sum()
    assert terms.sum() + log_offset == pytest.approx(np.log(means / detections).sum())


def test_thinning_preserves_every_integral():
    samples, model, params = build_problem()
    full = model.integrate(samples, params)
    thinned = samples.thin(full.fraction, 100, 1000)
    assert len(thinned.group) <= 1600 < len(samples.group)
    integrals, ln_scale, _ = model.integrate(thinned, params)
    for actual, expected in zip(integrals, full.integrals, strict=True):
        assert np.log(actual.total) + ln_scale == pytest.approx(
            np.log(expected.total) + full.ln_scale, abs=0.05
        )


def test_selection_alone_gives_the_slope_and_the_ratio_no_score():
    samples, model, params = build_problem()
    injections = samples.take(samples.injection_slice)
    injections = injections._replace(group=0 * injections.group)
    evaluation = model.evaluate(injections, params)
    fraction = injections.integrate(evaluation.ln_density).fraction
    assert np.cov(evaluation.ln_m1, evaluation.ln_1pz, aweights=fraction)[0, 1] != pytest.approx(0, abs=1e-4)
    drifts, static_change = Drifts(evaluation, fraction), 1 + 0.3 * evaluation.ln_m1 - evaluation.ratio
    means = dict(
        zip(
            DRIFT_SCALES,
            drifts.sum_groups(evaluation, fraction * static_change, injections.group)[0],
            strict=False,
        )
    )
    assert [means["mass_slope"], means["mass_ratio"]] == pytest.approx([0, 0], abs=1e-9)


@pytest.mark.parametrize("step_bounds", [(-np.inf, np.inf), (-0.05, 0.05), (0.0, 0.0)])
def test_p_values_are_calibrated_on_correlated_scores_with_shared_noise(step_bounds, monkeypatch):
    monkeypatch.setattr("sirenkit.evolution.score_test._BOOTSTRAP_COUNT", 1000)
    rng, p_values = np.random.default_rng(0), []
    mixing, noise = rng.normal(size=(4, 4)), 3.0
    for _ in range(150):
        per_event = rng.standard_t(5, (20, 4)) @ mixing
        total = per_event.sum(axis=0) + noise * rng.normal(size=4)
        scores = Scores(total, per_event, noise**2 * np.eye(4), mixing.T @ mixing[:, -1] * 33, np.ones(4))
        p_values.append(scores.run_test(step_bounds).p_value)
    assert 0.1 < np.mean(np.array(p_values) < 0.2) < 0.28
