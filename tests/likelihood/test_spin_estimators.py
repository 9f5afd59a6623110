"""Simulated spins, their fast estimator and smooth selection function, and the differentiable likelihood."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest
from scipy import stats

import sirenkit
from reference import PEAK, PEAK_TRUTH, compute_finite_difference, make_catalog
from sirenkit.catalog.dataset import Dataset
from sirenkit.likelihood.estimators.compression import ColumnSettings, Compression
from sirenkit.likelihood.estimators.exact import integrate_exactly
from sirenkit.likelihood.smoothing.selection import smooth_selection
from sirenkit.populations.spins import SPIN_MODELS
from sirenkit.simulation import Detector, Survey
from sirenkit.simulation.selection import draw_detections

DETECTOR = Detector(chi_eff_error=0.1)
TRUTHS = {
    "chi-eff": {"mu_chi_eff": 0.2, "sigma_chi_eff": 0.15},
    "spin-transition": {"mu_a_low": 0.2, "sigma_a_low": 0.3, "mu_a_high": 0.7, "sigma_a_high": 0.3}
    | {"lambda_a_low": 0.8, "m_transition": 27.0, "transition_width": 2.0}
    | {"xi_spin": 0.6, "sigma_spin": 0.8, "mu_spin": 0.5},
}


@cache
def get_model(name, is_joint=False):
    density_fn, columns, priors, _ = SPIN_MODELS[name]
    if is_joint:  # one array that varies with both the masses and the spins
        return PEAK.with_factor(
            name, priors, get_model(name).select_column_factors().evaluate_unit_rate, columns
        )
    return PEAK.with_factor(name, priors, density_fn, columns)


@cache
def get_pool():
    return draw_detections(np.random.default_rng(0), DETECTOR, 300_000)


@cache
def get_catalog():
    pool, rng = get_pool(), np.random.default_rng(1)
    chosen = pool.take(np.flatnonzero(abs(pool.sources.m1_det - 40) < 5)[:30])
    posteriors = [chosen.sample_posterior(rng, index, 1500) for index in range(30)]
    return chosen.to_events(tuple(map(str, range(30))), posteriors), pool.take(
        np.arange(20_000)
    ).to_injections(1.0)


def draw_points(name, count=24):
    rng = np.random.default_rng(2)
    truth = PEAK_TRUTH | TRUTHS[name]
    return [{key: x * rng.uniform(0.85, 1.15) for key, x in truth.items()} for _ in range(count)]


def test_the_true_chi_eff_has_a_uniform_rank_under_the_sampling_prior():
    """Drawn under that prior in distance too, detections with a higher chi_eff are more frequent."""
    pool, rng = get_pool(), np.random.default_rng(3)
    weights = pool.sources.d_l_mpc**2 / pool.sources.prior * (abs(pool.sources.m1_det - 60) < 40)
    chosen = pool.take(rng.choice(len(weights), 200, p=weights / weights.sum()))
    truths = chosen.sources.columns["chi_eff"]
    ranks = [
        np.mean(chosen.sample_posterior(rng, i, 200).columns["chi_eff"] < x) for i, x in enumerate(truths)
    ]
    assert stats.kstest(ranks, "uniform").pvalue > 0.01
    assert np.average(pool.sources.columns["chi_eff"], weights=weights) > 0.03


def test_a_sum_of_products_gives_the_integrals_of_the_same_single_array():
    models, point = (
        [get_model("spin-transition", x) for x in (False, True)],
        draw_points("spin-transition")[0],
    )
    dataset = Dataset.from_catalog(*get_catalog(), models[0].columns)
    estimator = Compression.choose(models[0], dataset).build(models[0], dataset)
    first, second = (
        jax.jit(type(estimator).integrate, static_argnums=1)(estimator, x, point) for x in models
    )
    jax.tree.map(np.testing.assert_allclose, first, second)


def test_only_spins_can_be_simulated():
    model = PEAK.with_factor("sky", {}, lambda s, p: s.columns["ra"], "ra")
    with pytest.raises(sirenkit.InputError, match="reads ra; only spins can be simulated"):
        Survey(3, 10, 100).simulate(model, PEAK_TRUTH, 0)


@pytest.mark.parametrize(("name", "change_count"), [("chi-eff", 1), ("chi-eff", 3), ("spin-transition", 1)])
def test_the_column_estimator_follows_the_exact_likelihood(name, change_count):
    model, points = get_model(name), draw_points(name)
    dataset = Dataset.from_catalog(*get_catalog(), model.columns)
    reference = {key: np.array([point[key] for point in points[:12]]) for key in points[0]}
    settings = Compression.choose(model, dataset)._replace(
        resolution=2, columns=ColumnSettings(reference, change_count)
    )
    estimator, integrate_fn = settings.build(model, dataset), jax.jit(lambda x, p: x.integrate(model, p))
    actual = jax.tree.map(lambda *x: np.array(x), *(integrate_fn(estimator, point) for point in points[12:]))
    expected = integrate_exactly(model, dataset, points[12:])
    first, second = (
        np.log(x.events.total / x.selection.total[:, None]).sum(axis=1) for x in (actual, expected)
    )
    assert np.std(first - second) < (0.12 if name == "chi-eff" else 0.3) < 0.25 * np.std(second)
    assert np.median(abs(np.log(actual.events.squares / expected.events.squares))) < 0.2


@pytest.mark.parametrize("name", TRUTHS)
def test_smoothing_brings_the_spin_dependence_nearer_to_that_of_far_more_injections(name):
    model, points = get_model(name), draw_points(name)
    large = Dataset.from_catalog(get_catalog()[0], get_pool().to_injections(1.0), model.columns)
    subsets = [large.injections.take(slice(start, start + 5000)) for start in (0, 5000)]

    def compute_log_sums(injections):
        dataset = replace(large.select_events([0]), injections=injections)
        return np.log(integrate_exactly(model, dataset, points).selection.total)

    expected = compute_log_sums(large.injections)
    plain = np.mean([np.std(compute_log_sums(x) - expected) for x in subsets])
    smooth = np.mean([np.std(compute_log_sums(smooth_selection(x).nodes) - expected) for x in subsets])
    assert smooth < 0.6 * plain


def test_any_column_with_a_prior_is_read_from_a_file(tmp_path):
    injections = make_catalog()[1]
    columns = {"Chi_P": np.linspace(0, 1, 6000), "chi_p_prior": np.ones(6000), "other": np.ones(6000)}
    sirenkit.write_injections(
        replace(injections, samples=replace(injections.samples, columns=columns)), tmp_path / "x.h5"
    )
    assert sirenkit.read_injections(tmp_path / "x.h5").samples.columns.keys() == {"chi_p", "chi_p_prior"}


def test_the_public_likelihood_equals_loglike_and_is_differentiable():
    model, params = get_model("chi-eff"), {"H0": 70.0, "R0": 3.0} | TRUTHS["chi-eff"]
    value_fn = sirenkit.build_likelihood(*get_catalog(), model)
    assert value_fn(params) == pytest.approx(sirenkit.log_likelihood(*get_catalog(), model, params))
    expected = compute_finite_difference(value_fn, params, "mu_chi_eff")
    assert jax.jit(jax.grad(value_fn))(params)["mu_chi_eff"] == pytest.approx(expected, rel=1e-5)


def test_the_public_likelihood_can_be_compressed_and_guarded():
    value_fn = sirenkit.build_likelihood(
        *get_catalog(), PEAK, guards=sirenkit.Guards(0, variance=1e3, smooth_selection=False), compress=True
    )
    values = jax.vmap(value_fn)({"H0": np.array([70.0, 70.0]), "R0": np.array([1.0, 1e9])})
    assert values[0] == pytest.approx(
        sirenkit.log_likelihood(*get_catalog(), PEAK, PEAK_TRUTH | {"R0": 1.0}), abs=0.5
    )
    assert values[1] == -np.inf
