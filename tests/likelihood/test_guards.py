"""The Monte Carlo variances against resampling, and the limits that are set on them."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from reference import (
    PLG,
    TYPICAL,
    compile_sums,
    compute_naive_terms,
    get_dataset,
    get_exact_estimator,
    is_finite,
    make_catalog,
    plg_rate,
    seeded,
)
from sirenkit.catalog.dataset import Normalization
from sirenkit.errors import InputError
from sirenkit.likelihood.guards import Guards
from sirenkit.likelihood.poisson import Integrals, Sums

GUARDS = Guards(event_neff=4, injection_neff_per_detection=2, variance=5)
NORMALIZATION = Normalization(np.array([1000.0, 1000.0]), 1e6, 0.0)


def make_integrals(neff):
    """Two events and the injections, each with a sum of one and these effective numbers of terms."""
    return Integrals.from_groups(np.ones(3), 1 / np.array(neff, float) + [1e-3, 1e-3, 1e-6])


@pytest.mark.parametrize("found", [1.0, 0.6, 0.05])
def test_a_sums_variance_matches_the_scatter_of_repeated_draws(found):
    """Missed injections are terms of zero. With none missed, the squares alone give 5 times too much."""
    rng = np.random.default_rng(0)
    terms = rng.gamma(4, size=(4000, 1000)) * (rng.uniform(size=(4000, 1000)) < found)
    sums = Sums(terms.sum(axis=1), (terms**2).sum(axis=1))
    estimated = sums.compute_relative_variance(1000.0)
    assert_allclose(estimated.mean(), sums.total.var() / sums.total.mean() ** 2, rtol=0.07)


def test_the_variance_of_the_likelihood_matches_a_bootstrap():
    (events, injections), rng, repeats = make_catalog(), np.random.default_rng(0), 3000
    per_event = np.split(
        compute_naive_terms(events.samples, plg_rate, TYPICAL), np.cumsum(events.counts)[:-1]
    )
    ln_means = np.array([np.log(rng.choice(w, (repeats, len(w))).mean(axis=1)) for w in per_event])
    terms = compute_naive_terms(injections.samples, plg_rate, TYPICAL) * injections.analysis_time_yr
    generated = injections.total_generated
    counts = rng.binomial(int(generated), len(terms) / generated, repeats)
    expected = np.array([rng.choice(terms, count).sum() for count in counts]) / generated

    diagnostics = GUARDS.assess(
        Integrals.from_groups(*compile_sums(PLG)(get_exact_estimator(), TYPICAL)),
        TYPICAL["R0"],
        get_dataset().normalization,
    )
    assert 0.2 < expected.var() / ln_means.sum(axis=0).var() < 5, "both shares should matter"
    assert_allclose(diagnostics.log_likelihood_variance, (ln_means.sum(axis=0) - expected).var(), rtol=0.08)
    assert_allclose(diagnostics.expected_detections, expected.mean(), rtol=0.005)
    assert_allclose(diagnostics.injection_neff, expected.mean() ** 2 / expected.var(), rtol=0.08)
    assert_allclose(diagnostics.min_event_neff, 1 / ln_means.var(axis=1).max(), rtol=0.1)
    assert diagnostics.worst_event == ln_means.var(axis=1).argmax()


def test_duplicating_every_event_quadruples_the_selection_share_of_the_variance():
    """The amplitude doubles with the events, so that it still predicts their number."""
    sums = make_integrals([50, 100, 400])
    once = GUARDS.assess(sums, 2.0, NORMALIZATION)
    doubled = GUARDS.assess(
        sums._replace(events=Sums(*np.tile(sums.events, 2))),
        4.0,
        NORMALIZATION._replace(sample_counts=np.full(4, 1000.0)),
    )
    assert_allclose(
        [once.log_likelihood_variance, doubled.log_likelihood_variance], [0.03 + 0.01, 0.06 + 0.04]
    )


@pytest.mark.parametrize(
    ("limit", "expected", "neff_fn"),
    [
        ("event_neff", 2.0, lambda x: [500, 4 * x, 1e4]),
        ("injection_neff_per_detection", 2.0, lambda x: [500, 500, 4 * x]),
        ("variance", 100.0, lambda x: [1e5, 1e5, 2000 * x]),
    ],
)
def test_each_guard_trips_at_its_limit_unless_it_is_off(limit, expected, neff_fn):
    def assess(x, guards=GUARDS):
        return guards.assess(make_integrals(neff_fn(x)), expected, NORMALIZATION)

    results = [assess(x) for x in (50, 1.01, 0.99, 0.5)]
    assert [bool(diagnostics.passes_guards) for diagnostics in results] == [True, True, False, False]
    assert 0 == results[0].guard_penalty <= results[1].guard_penalty < results[2].guard_penalty
    assert results[2].guard_penalty < results[3].guard_penalty
    off = assess(0.5, Guards(**vars(GUARDS) | {limit: 0}))
    assert off.passes_guards
    assert off.guard_penalty == 0


penalty_and_gradient = jax.jit(
    jax.value_and_grad(lambda sums: GUARDS.assess(sums, 2.0, NORMALIZATION).guard_penalty)
)


@seeded
@given(total=st.lists(st.just(0.0) | st.floats(-200, 60).map(lambda x: 10**x), min_size=3, max_size=3))
def test_the_penalty_and_its_gradient_are_finite_for_vanishing_and_huge_sums(total):
    assert is_finite(penalty_and_gradient(Integrals.from_groups(np.array(total), np.array(total) ** 2 / 2)))


def test_an_event_outside_the_population_fails():
    diagnostics = GUARDS.assess(
        Integrals.from_groups(np.array([1.0, 0.0, 1.0]), np.array([0.01, 0.0, 1e-4])), 2.0, NORMALIZATION
    )
    assert not diagnostics.passes_guards
    assert diagnostics.worst_event == 1


def test_the_guards_are_on_by_default():
    assert Guards().assess(make_integrals([500, 500, 1e4]), 2.0, NORMALIZATION).passes_guards
    assert not Guards().assess(make_integrals([500, 1.5, 1e4]), 2.0, NORMALIZATION).passes_guards
    assert not Guards(variance=0).assess(make_integrals([500, 500, 3]), 2.0, NORMALIZATION).passes_guards
    assert not Guards().assess(make_integrals([500, 500, 1e4]), 1000.0, NORMALIZATION).passes_guards


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "4", True])
@pytest.mark.parametrize("name", ["event_neff", "injection_neff_per_detection", "variance"])
def test_bad_limits_are_rejected(name, value):
    with pytest.raises(InputError, match=f"{name} must be a number of at least 0"):
        Guards(**{name: value})
