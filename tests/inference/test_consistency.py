"""The tests from the data: the distances against the horizon, and posteriors piled against a limit."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.distributions import Uniform
from scipy.stats import truncnorm

import sirenkit
from reference import PLG, TYPICAL, make_catalog, seeded
from sirenkit.catalog.dataset import Dataset
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.inference.consistency import (
    Consistency,
    _find_prior_limit,
    assess_consistency,
    check_pilot_limits,
)
from sirenkit.inference.mass_frame import check_mass_frame
from sirenkit.simulation import Survey

TRUE_DRAWS = {name: np.full(1, float(value)) for name, value in TYPICAL.items()}
FIXED = PLG.with_priors(**TYPICAL)


@pytest.fixture(scope="module")
def catalog():
    events, injections = Survey(600, 100, 20_000).simulate(PLG, TYPICAL, 0)
    snr = np.array([events.detections[name].snr for name in events.names])
    return replace(events, detections={}), injections, snr


def convert_to_source_frame(events):
    samples = events.samples
    factor = 1 + LAL_PLANCK15.compute_redshift(samples.d_l_mpc)
    return replace(
        events, samples=replace(samples, m1_det=samples.m1_det / factor, m2_det=samples.m2_det / factor)
    )


def test_the_horizon_score_of_sound_catalogs_is_standard_normal(catalog):
    events, injections, _ = catalog
    parts = [events.take(np.arange(600) % 12 == index) for index in range(12)]
    scores = [
        assess_consistency(FIXED, Dataset.from_catalog(part, injections), TRUE_DRAWS).horizon_score
        for part in parts
    ]
    assert abs(np.mean(scores)) < 3 / 12**0.5
    assert 0.55 < np.std(scores) < 1.6


def test_an_snr_cut_of_either_file_fails(catalog):
    events, injections, snr = catalog
    loud_events = assess_consistency(
        FIXED, Dataset.from_catalog(events.take(snr > 13), injections), TRUE_DRAWS
    )
    loud = injections.samples.take(injections.samples.columns["snr"] > 13)
    loud_injections = assess_consistency(
        FIXED, Dataset.from_catalog(events, replace(injections, samples=loud)), TRUE_DRAWS
    )
    assert loud_events.horizon_score < 0 < loud_injections.horizon_score
    for result in (loud_events, loud_injections):
        assert "cannot produce the events' distances" in result.list_problems()[0]


def test_a_significant_but_small_shift_passes():
    assert Consistency(horizon_score=8.0, horizon_shift=0.05).list_problems() == []


@pytest.mark.parametrize(
    ("peak", "fails"), [(6.0, False), (12.0, False), (13.0, False), (16.0, True), (-4.0, False)]
)
def test_the_limit_ratio_matches_a_truncated_gaussian(peak, fails):
    """Each of 100 events measures gamma to 10, so the likelihood has a width of 1."""
    rng = np.random.default_rng(0)
    measured = rng.standard_normal(100)
    measured = peak + 10 * (measured - measured.mean()) / measured.std()
    posterior = truncnorm(-peak, 12 - peak, loc=peak)
    draws = {"gamma": posterior.ppf(rng.permutation(np.linspace(0.0005, 0.9995, 1000)))}
    log_densities = -0.5 * ((draws["gamma"][:100, None] - measured) / 10) ** 2
    points = [{"gamma": value} for value in draws["gamma"][:100]]
    model = FIXED.replace(priors={**TYPICAL, "gamma": PLG.priors["gamma"]}, user_priors=frozenset())
    limit = _find_prior_limit(model, draws, points, log_densities)
    assert bool(Consistency(prior_limit=limit).list_problems()) == fails
    if fails:
        assert limit.limit == 12
        assert limit.ratio == pytest.approx(abs(posterior.mean() - limit.limit), rel=0.15)
        chosen = model.with_priors(gamma=Uniform(0.0, 12.0))
        assert _find_prior_limit(chosen, draws, points, log_densities) is None


def test_warm_up_draws_stop_a_fit_only_if_they_are_far_more_piled():
    rng, dataset = np.random.default_rng(0), Dataset.from_catalog(*make_catalog())
    model = FIXED.replace(priors={**TYPICAL, "gamma": PLG.priors["gamma"]}, user_priors=frozenset())

    def check_peak(peak):
        gamma = truncnorm(-peak, 12 - peak, loc=peak).ppf(rng.permutation(np.linspace(0.005, 0.995, 100)))
        log_densities = -0.5 * ((gamma[:, None] - rng.normal(12, 10, 100)) / 10) ** 2
        return check_pilot_limits(model, dataset, {"H0": gamma, "gamma": gamma}, log_densities)

    assert check_peak(16.0) is None
    with pytest.raises(sirenkit.InputError, match="cannot be fitted by plg: gamma is piled against 12"):
        check_peak(22.0)


@pytest.mark.parametrize("tail_count", [20, 200])
def test_a_cutoff_just_inside_its_limit_is_not_piled(tail_count):
    """The absence of events sets a cutoff, so the events' scores understate what the data say of it."""
    rng = np.random.default_rng(0)
    mmax = rng.permutation(np.r_[rng.normal(58, 2, 1000 - tail_count), rng.uniform(60, 200, tail_count)])
    model = FIXED.replace(priors={**TYPICAL, "mmax": PLG.priors["mmax"]}, user_priors=frozenset())
    assert (
        _find_prior_limit(model, {"mmax": mmax}, [{"mmax": x} for x in mmax[:100]], np.zeros((100, 50)))
        is None
    )


def test_a_fit_of_only_the_loud_events_gives_no_number(catalog):
    events, injections, snr = catalog
    model = FIXED.with_priors(**{name: PLG.priors[name] for name in ("R0", "H0", "gamma")})
    sampler = sirenkit.Sampler(chains=2, warmup=150, min_ess=100, max_rhat=1.1, max_draws=300)
    run = sirenkit.fit(
        events.take(snr > 14), injections, model, sampler, sirenkit.Guards(0, 0, 0, False), progress=False
    )
    with pytest.raises(sirenkit.ConvergenceError, match="cannot produce the events' distances"):
        run.summary()


@pytest.mark.parametrize("source", ["simulated", "gwtc3"])
def test_source_frame_masses_are_rejected_and_detector_frame_ones_pass(source, catalog, request):
    events, injections, _ = catalog
    if source == "gwtc3":
        events = sirenkit.read_events(request.getfixturevalue("gwtc3") / "events.h5")
    for index in range(6):
        subset = events.take(np.arange(len(events)) // 10 == index)
        check_mass_frame(Dataset.from_catalog(subset, injections))
        with pytest.raises(sirenkit.InputError, match=r"in the source frame.*\(1 \+ z\)\^-[01]\.\d\d"):
            check_mass_frame(Dataset.from_catalog(convert_to_source_frame(subset), injections))


@pytest.mark.parametrize(
    "analyze_fn", [partial(sirenkit.fit, model="plg", progress=False), sirenkit.check_evolution]
)
def test_no_analysis_starts_on_source_frame_masses(analyze_fn, catalog):
    with pytest.raises(sirenkit.InputError, match="in the source frame"):
        analyze_fn(convert_to_source_frame(catalog[0]), catalog[1])


@seeded
@given(seed=st.integers(0, 2**32), sample_count=st.integers(1, 60), event_count=st.integers(1, 12))
def test_few_samples_that_are_independent_of_distance_pass(seed, sample_count, event_count, catalog):
    rng, size = np.random.default_rng(seed), sample_count * event_count
    m1_det, d_l_mpc = rng.lognormal(np.log([[40], [500]]), [[0.3], [0.2]], (2, size))
    samples = sirenkit.Samples(m1_det, 0.8 * m1_det, d_l_mpc, np.ones(size))
    events = sirenkit.Events(tuple(map(str, range(event_count))), np.full(event_count, sample_count), samples)
    assert check_mass_frame(Dataset.from_catalog(events, catalog[1])) is None
