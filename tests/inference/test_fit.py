"""Whole fits: against quadrature and known truths, and what happens when they cannot succeed."""

import json
import re
from dataclasses import replace
from pathlib import Path

import arviz
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.distributions import Uniform
from scipy.special import softmax
from threadpoolctl import threadpool_limits

import lvk
import sirenkit
from reference import PEAK, PEAK_TRUTH, PLG, TYPICAL, compute_h0_quantiles
from sirenkit.catalog.dataset import Dataset
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.cli import main
from sirenkit.inference.coverage import assess_coverage
from sirenkit.inference.fit import _assess_penalties
from sirenkit.inference.posterior import Evaluation, Posterior
from sirenkit.likelihood.estimators.lattice import LatticeEstimator
from sirenkit.likelihood.guards import MonteCarloDiagnostics
from sirenkit.plots import run_bands, total_rate
from sirenkit.populations.marginals import find_bins
from sirenkit.simulation import Survey

QUICK = sirenkit.Sampler(chains=2, warmup=150, min_ess=200, max_rhat=1.05)
PLAIN_SUM = sirenkit.Guards(smooth_selection=False)  # which is faster with few injections


@pytest.fixture(scope="module")
def data():
    return Survey(30, 300, 20_000).simulate(PEAK, PEAK_TRUTH, 0)


@pytest.fixture(scope="module")
def run(data):
    return sirenkit.fit(*data, PEAK, replace(QUICK, min_ess=1500), progress=False)


@pytest.fixture(scope="module")
def noisy_data(data):
    events, injections = data
    samples, generated_count = injections.samples.take(slice(1000)), injections.total_generated / 20
    return events, replace(injections, samples=samples, total_generated=generated_count)


@pytest.fixture(scope="module")
def raw_run(noisy_data):
    guards = sirenkit.Guards(0, 0, 0, smooth_selection=False)
    return sirenkit.fit(*noisy_data, PEAK, QUICK, guards, progress=False)


@pytest.fixture
def compilations():
    """The duration of each compilation by XLA."""
    durations = []

    def record_event(event, duration, **_):
        if event == "/jax/core/compile/backend_compile_duration":
            durations.append(duration)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    yield durations
    jax.monitoring.unregister_event_duration_listener(record_event)


@pytest.fixture(scope="module")
def quadrature(data):
    return compute_h0_quantiles(PEAK, data, PEAK_TRUTH, np.linspace(30, 140, 221))


def read_gwtc3(directory):
    return sirenkit.read_events(directory / "events.h5"), sirenkit.read_injections(
        directory / "injections.h5"
    )


def test_the_posterior_matches_quadrature(run, quadrature):
    found, half_width = run.summary()["H0"], np.ptp(quadrature) / 2
    assert half_width < 15, "the data should measure H0"
    assert_allclose([found["low"], found["median"], found["high"]], quadrature, atol=0.12 * half_width)
    assert found["ess"] >= 1500


def test_a_coarse_lattice_refines_itself_and_gives_the_same_answer(data, quadrature, monkeypatch):
    monkeypatch.setattr(LatticeEstimator, "choose_resolution", lambda *_: 0.15)
    run = sirenkit.fit(*data, PEAK, replace(QUICK, min_efficiency=0.99), progress=False)
    assert run.record["resolution"] > 0.15
    assert run.record["reweighting_efficiency"] >= 0.99
    assert np.median(run.posterior["H0"]) == pytest.approx(quadrature[1], abs=0.15 * np.ptp(quadrature))


def test_the_seed_alone_decides_the_draws_and_a_repeated_fit_compiles_nothing(data, run, compilations):
    compilations.clear()

    def fit_with_threads(seed, thread_count):
        with threadpool_limits(thread_count):
            return sirenkit.fit(*data, PEAK, QUICK, seed=seed, progress=False)

    first, again, other = map(fit_with_threads, (3, 3, 4), (1, 2, 1))
    assert_array_equal(first.posterior["H0"], again.posterior["H0"])
    assert not np.isin(first.posterior["H0"], other.posterior["H0"]).any()
    assert compilations == []


def test_without_smoothing_a_stored_likelihood_is_the_plain_sum(noisy_data, raw_run):
    params = {name: draws[1, 7] for name, draws in raw_run.posterior.items()}
    expected = sirenkit.log_likelihood(*noisy_data, PEAK, params)
    assert raw_run.stats["exact_log_likelihood"][1, 7] == pytest.approx(expected)
    assert raw_run.record["smooth_selection"] is None
    assert raw_run.record["raw_sums"]["shifts"]["H0"] == pytest.approx(0, abs=1e-6)


def test_a_saved_run_comes_back_whole_and_arviz_reads_it(run, tmp_path):
    run.save(tmp_path / "run.nc")
    loaded = sirenkit.load_run(tmp_path / "run.nc")
    assert loaded.summary() == run.summary()
    assert loaded.record == run.record
    assert list(loaded.constants["event_names"]) == list(run.constants["event_names"])
    ess = arviz.ess(arviz.from_netcdf(tmp_path / "run.nc"), var_names=["H0"])["H0"]
    assert float(ess) == pytest.approx(run.summary()["H0"]["ess"])


def test_an_unconverged_run_gives_no_number(data):
    short = sirenkit.fit(*data, PEAK, replace(QUICK, min_ess=1000, max_draws=50), progress=False)
    for ask_fn in (short.summary, short.h0_density, lambda: short.posterior):
        with pytest.raises(sirenkit.ConvergenceError, match="H0 has an effective sample size"):
            ask_fn()


def test_progress_says_why_the_chains_go_on(data, capsys):
    sirenkit.fit(*data, PEAK, replace(QUICK, min_ess=100, max_rhat=1.001, max_draws=100))
    assert re.search(r"sampling.* (H0|R0) has R-hat 1\.\d+, not under 1\.001", capsys.readouterr().err)


def test_injections_that_stop_short_of_the_detectable_sources_are_noticed(data):
    events, injections = data

    def assess_truncated(max_mass_det):
        kept = injections.samples.take(injections.samples.m1_det < max_mass_det)
        draws = {name: np.array([value]) for name, value in PEAK_TRUTH.items()}
        return assess_coverage(PEAK, Dataset.from_catalog(events, replace(injections, samples=kept)), draws)

    assert assess_truncated(np.inf) == ((), (), ())
    assert not (coverage := assess_truncated(75)).problems
    assert PEAK_TRUTH["H0"] < min(coverage.uncovered_h0) < 140
    assert "greatest detector-frame mass" in assess_truncated(45).problems[0]


def test_a_noisy_likelihood_is_noted_with_its_cause_and_widens_the_interval(run, raw_run):
    error = raw_run.record["monte_carlo_shift"]
    assert re.match(r"Monte Carlo noise moves H0 .* interval includes", raw_run.record["notes"][0])
    assert error["from_injections"] > 3 * error["from_samples"] and error["injections"] > 1000
    assert not run.record["notes"]
    h0, log_weight, added = (raw_run.proposal[x].ravel() for x in ("H0", "log_weight", "noise_log_weight"))
    plain, widened = (np.cov(h0, aweights=softmax(x)) for x in (log_weight, log_weight + added))
    assert widened / plain - 1 == pytest.approx(error["from_injections"] ** 2, rel=0.5)
    assert abs(raw_run.posterior["H0"].var() - widened) < abs(raw_run.posterior["H0"].var() - plain)


def test_smoothing_lowers_the_error_and_the_raw_checks_are_still_reported(noisy_data, raw_run):
    run = sirenkit.fit(*noisy_data, PEAK, QUICK, sirenkit.Guards(0, 0, 0), progress=False)
    smooth, raw = (x.record["monte_carlo_shift"]["from_injections"] for x in (run, raw_run))
    assert smooth < raw / 2
    reported, expected = run.summary()["raw_sums"], raw_run.summary()
    key = "median_log_likelihood_variance"
    assert reported[key] == pytest.approx(expected[key], rel=0.3)


def test_a_selection_that_is_not_smooth_gives_no_number(data):
    events, injections = data
    samples = injections.samples
    ln_m1 = np.log(samples.m1_det / (1 + LAL_PLANCK15.compute_redshift(samples.d_l_mpc)))
    is_missed = (abs(ln_m1 - np.log(30)) < 0.06) & (samples.d_l_mpc > 1000)
    notched = replace(injections, samples=samples.take(~is_missed))
    run = sirenkit.fit(events, notched, PEAK, QUICK, progress=False)
    assert any("set smooth_selection = false" in problem for problem in run.problems)


def test_an_event_outside_the_model_is_named(data):
    events, injections = data
    first = np.arange(len(events.samples)) < events.counts[0]
    light = replace(
        events.samples,
        m1_det=np.where(first, 4.4, events.samples.m1_det),
        m2_det=np.where(first, 4.0, events.samples.m2_det),
        d_l_mpc=np.where(first, np.linspace(200, 300, len(first)), events.samples.d_l_mpc),
    )
    with pytest.raises(sirenkit.InputError, match="event SIM00000"):
        sirenkit.fit(replace(events, samples=light), injections, PEAK, QUICK, progress=False)


def test_the_documented_population_recovers_its_own_truth_with_few_compilations(compilations):
    text = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    scope = {}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], scope)
    truth = {"H0": 70.0, "Om0": 0.3, "R0": 20.0, "peak": 20.0, "width": 0.4, "gamma": 2.7}
    model = scope["population"].with_priors(H0=70.0, Om0=0.3)
    data = Survey(60, 300, 10_000).simulate(model, truth, 0)
    compilations.clear()
    run = sirenkit.fit(*data, model, QUICK, progress=False)
    assert 3 <= len(compilations) <= 40
    for name in ("R0", "peak", "width"):
        draws = run.posterior[name]
        assert abs(draws.mean() - truth[name]) < 3 * draws.std() < truth[name]


@pytest.mark.parametrize(
    ("source", "edge_count", "interpolate"), [("simulated", 7, False), ("gwtc3", 16, True)]
)
def test_bins_without_injections_do_not_give_a_precise_h0(source, edge_count, interpolate, request):
    """Without caps, the rate in such bins grows without bound, and fixes H0 to about 3 km/s/Mpc."""
    if source == "gwtc3":
        events, injections = read_gwtc3(request.getfixturevalue("gwtc3"))
    else:
        events, injections = Survey(20, 200, 5000).simulate(PLG, TYPICAL, 0)
        samples, found = events.samples, injections.samples
        m2_det = np.where((np.arange(len(samples)) % 10 == 0) & (samples.m1_det > 40), 9.0, samples.m2_det)
        events = replace(events, samples=replace(samples, m2_det=m2_det))
        injections = replace(injections, samples=found.take(found.m2_det > 0.3 * found.m1_det))
    binning = sirenkit.Binning(tuple(np.geomspace(4.5, 100, edge_count)), interpolate=interpolate)
    model = sirenkit.binned_gp(binning)
    model = model.with_priors(sigma_m=4.0, length_m=0.3, sigma_z=1.0, length_z=1.0)
    sampler = replace(QUICK, min_ess=100, max_draws=100, min_efficiency=0.5, spare_divergences=4)
    run = sirenkit.fit(events, injections, model, sampler, PLAIN_SUM, progress=False)
    assert run.unchecked_posterior["H0"].std() > 7
    assert run.unchecked_posterior["log_n_m"].max() < 30
    assert any("mass bins have under 4 effective injections" in note for note in run.record["notes"])


def test_gwtc3_at_a_fixed_cosmology_agrees_with_the_lvk(gwtc3):
    # The LVK's prior on mmax ends at 100, and a longer tail would steepen alpha.
    model = lvk.MODEL.with_priors(H0=67.9, Om0=0.3065, mmax=Uniform(30.0, 100.0))
    sampler = replace(QUICK, min_ess=100, max_rhat=1.1, min_efficiency=0.5, spare_divergences=4)
    run = sirenkit.fit(*read_gwtc3(gwtc3), model, sampler, progress=False)
    ours = {name: draws.ravel()[::4] for name, draws in run.posterior.items()}
    theirs = lvk.read_draws(gwtc3 / "lvk_powerlawpeak.h5")
    pairs = [(ours[name], theirs[name]) for name in ("alpha", "mu_g")]
    for found, published in [*pairs, (total_rate(model, ours, 0.2), total_rate(model, theirs, 0.2))]:
        assert abs(np.median(found) - np.median(published)) < published.std()


def test_a_fit_finds_a_spectrum_that_grows_heavier_with_redshift(tmp_path, capsys):
    def moving_peak(s, p):
        def bump(ln_m):
            return jax.numpy.exp(-0.5 * ((ln_m - np.log(15) - 1.5 * s.ln_1pz) / 0.25) ** 2 - ln_m)

        return bump(s.ln_m1) * bump(s.ln_m2)

    truth = {"H0": 70.0, "Om0": 0.3}
    population = sirenkit.Population("moving", {}, moving_peak)
    data = Survey(150, 300, 30_000).simulate(population, truth | {"R0": 50.0}, 0)
    model = sirenkit.correlated_gp(sirenkit.Binning(mass_width=0.3, interpolate=False)).with_priors(
        **truth, sigma_z=1.0, length_z=1.0
    )
    sampler = replace(QUICK, min_ess=100, min_efficiency=0.5, spare_divergences=4)
    path = tmp_path / "run.nc"
    sirenkit.fit(*data, model, sampler, PLAIN_SUM, progress=False).save(path)

    run = sirenkit.load_run(path)
    ln_m, widths = find_bins(run.model()).ln_mass_centres, np.diff(np.log(run.constants["mass_edges"]))
    near, far = (np.average(ln_m, weights=run_bands(run, z=z)["m1"].median * widths) for z in (0.25, 0.7))
    # The prior pulls the shift towards zero, which is all that a separable model could give.
    assert 0.25 < (far - near) / (1.5 * np.log(1.7 / 1.25)) < 1.25
    assert main(["summary", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["length_mz"]["high"] < 2


@pytest.mark.parametrize(("slope", "fails"), [(0.3, False), (0.8, True)])
def test_a_guard_that_displaces_h0_fails_the_run(slope, fails):
    """A penalty that is linear in a Gaussian parameter moves it by the slope, in standard deviations."""
    score = np.random.default_rng(0).normal(size=(2, 500))
    ones = np.ones_like(score)
    diagnostics = MonteCarloDiagnostics(
        5 * ones, ones.astype(int), 1e4 * ones, ones, 0 * ones, 3 + slope * score, ones
    )
    draws = Evaluation(ones, ones, {"H0": 70 + 9 * score}, diagnostics, ones)
    notes, problems = _assess_penalties(draws, Posterior(PEAK, sirenkit.Guards()), ("first", "second"))
    assert (len(notes), len(problems)) == (not fails, fails)
    assert ("moves H0 by at least 0.8 " if fails else "penalised") in (message := (notes + problems)[0])
    assert "event second has 5.0 effective samples" in message


def test_an_accelerators_batches_and_lock_step_chains_give_the_result_of_quadrature(monkeypatch):
    for module in ("_internal.parallel", "sampling.hmc", "likelihood.estimators.exact"):
        monkeypatch.setattr(f"sirenkit.{module}.is_cpu_backend", lambda: False)
    monkeypatch.setattr("sirenkit.sampling.hmc._COPY_COUNT", 8)
    monkeypatch.setattr("sirenkit.sampling.surrogate.algorithm.SurrogateHmc.supports", lambda target: False)
    data, model = Survey(30, 100, 3000).simulate(PEAK, PEAK_TRUTH, 0), PEAK.replace()
    sampler, guards = sirenkit.Sampler(chains=2, warmup=150, max_rhat=1.02), sirenkit.Guards(0, 0, 0)
    run = sirenkit.fit(*data, model, sampler, guards, progress=False)
    assert run.posterior["H0"].shape[0] == 2 and run.record["iterations"] % (8 * 50) == 0
    expected = compute_h0_quantiles(PEAK, data, PEAK_TRUTH, np.linspace(30, 140, 221))
    actual = [run.summary()["H0"][name] for name in ("low", "median", "high")]
    assert_allclose(actual, expected, atol=0.1 * np.ptp(expected))


def test_a_refinement_that_does_not_help_is_replaced_by_the_exact_likelihood(monkeypatch):
    build_fn = LatticeEstimator.build
    # Every resolution gives the same coarse lattice.
    monkeypatch.setattr(LatticeEstimator, "build", lambda model, dataset, *_: build_fn(model, dataset, 0.25))
    data = Survey(60, 100, 3000).simulate(PEAK, PEAK_TRUTH, 0)
    sampler = sirenkit.Sampler(chains=2, min_efficiency=0.99, max_rhat=1.05)
    run = sirenkit.fit(*data, PEAK, sampler, sirenkit.Guards(0, 0, 0), progress=False)
    assert run.record["reweighting_efficiency"] == pytest.approx(1) and 1 < run.record["resolution"] < 2
    expected = compute_h0_quantiles(PEAK, data, PEAK_TRUTH, np.linspace(30, 140, 221))
    actual = [run.summary()["H0"][name] for name in ("low", "median", "high")]
    assert_allclose(actual, expected, atol=0.1 * np.ptp(expected))
