"""What follows a fit of a user's own model, from the command line, against quadrature in H0."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import arviz
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro.distributions import Normal, Uniform
from popsummary import PopulationResult
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax

import sirenkit
from reference import PEAK, PEAK_TRUTH, compute_astropy_frame
from sirenkit.catalog.dataset import Dataset
from sirenkit.cli import main
from sirenkit.likelihood.estimators.exact import integrate_exactly
from sirenkit.plots import run_bands
from sirenkit.simulation import Detector, Survey

H0 = np.linspace(30.25, 139.75, 220)
CATALOG = ["--events", "events.h5", "--injections", "injections.h5"]
OLD_RUN = Path(__file__).parents[1] / "data" / "run-format-1.nc"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("analysis")
    events, injections = Survey(30, 300, 20_000).simulate(PEAK, PEAK_TRUTH, 0)
    sirenkit.write_events(events, directory / "events.h5")
    sirenkit.write_injections(injections, directory / "injections.h5")
    (directory / "mine.py").write_text("from reference import PEAK\nopen('imported', 'w').close()\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        assert main(["fit", *CATALOG, "--model", "mine.py:PEAK", "--out", "run.nc", "--quiet"]) == 0
    (directory / "imported").unlink()
    return directory


@pytest.fixture(autouse=True)
def _enter_directory(directory, monkeypatch):
    monkeypatch.chdir(directory)


@pytest.fixture(scope="module")
def run(directory):
    return sirenkit.load_run(directory / "run.nc")


@pytest.fixture(scope="module")
def data(directory):
    return sirenkit.read_events(directory / "events.h5"), sirenkit.read_injections(
        directory / "injections.h5"
    )


def compute_terms(events, injections):
    """Return ln of each event's density given its detection, of shape (H0, events), from the plain sums."""
    dataset = Dataset.from_catalog(events, injections)
    sums, selection = integrate_exactly(PEAK, dataset, [PEAK_TRUTH | {"H0": x} for x in H0])
    return np.log(sums.total / selection.total[:, None]) + dataset.normalization.log_offsets


@pytest.fixture(scope="module")
def terms(data):
    return compute_terms(*data)


@pytest.fixture(scope="module")
def log_evidence(terms):
    """The rate integrates to a gamma function under its log-uniform prior."""
    return logsumexp(terms.sum(axis=1)) - np.log(len(H0)) + gammaln(30) - np.log(np.log(1e5))


def run_json(capsys, *words):
    capsys.readouterr()
    assert main([*words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_stored_evidence_matches_quadrature(log_evidence, capsys):
    result = run_json(capsys, "evidence", "run.nc", *CATALOG)
    assert 0 < result["log_evidence_error"] < 0.05
    assert result["log_evidence"] == pytest.approx(log_evidence, abs=0.06)


def test_annealing_matches_quadrature_under_the_recorded_prior(run, data, terms, log_evidence):
    narrow = sirenkit.reweight(run, {"H0": Uniform(30.0, 70.0)})
    result = sirenkit.evidence(narrow, *data, PEAK, progress=False)
    expected = log_evidence + np.log(softmax(terms.sum(axis=1))[H0 < 70].sum() * 110 / 40)
    assert 0.01 < result["log_evidence_error"] < 0.2
    assert result["log_evidence"] == pytest.approx(expected, abs=3 * result["log_evidence_error"])
    with pytest.raises(sirenkit.InputError, match="not built in"):
        sirenkit.evidence(narrow, *data)


def test_the_evidence_omits_what_a_guard_excludes(run, data, terms, log_evidence):
    """The limit is at the median, so the penalty acts on every draw and half the posterior is excluded."""
    guards = sirenkit.Guards(np.median(run.stats["min_event_neff"]), smooth_selection=False)
    dataset = Dataset.from_catalog(*data)
    sums = integrate_exactly(PEAK, dataset, [PEAK_TRUTH | {"H0": x} for x in H0]).events
    passes = (1 / sums.compute_relative_variance(300.0)).min(axis=1) >= guards.event_neff
    expected = log_evidence + np.log(softmax(terms.sum(axis=1))[passes].sum())
    result = sirenkit.fit(*data, PEAK, guards=guards, progress=False).record["evidence"]
    assert expected < log_evidence - 0.4 and result["guard_correction"] > 0.5
    assert result["log_evidence"] == pytest.approx(expected, abs=max(0.1, 3 * result["log_evidence_error"]))


def test_leave_one_out_matches_quadrature_and_arviz(run, terms, capsys):
    total = terms.sum(axis=1)
    without = total[:, None] - terms
    expected = np.sum(logsumexp(total) - logsumexp(without, axis=0))
    (row,) = run_json(capsys, "compare", "run.nc")["runs"]
    tree = arviz.from_netcdf("run.nc")
    smoothing = run.record["evidence"]["smooth_log_evidence"] - run.record["evidence"]["log_evidence"]
    assert row["loo"] == pytest.approx(expected + smoothing, abs=0.15)
    assert row["loo"] == pytest.approx(arviz.loo(tree).elpd, abs=0.01)
    worse = tree.copy(deep=True)
    worse["log_likelihood"]["events"] = worse["log_likelihood"]["events"] - 0.1
    assert list(arviz.compare({"worse": worse, "fitted": tree}).index) == ["fitted", "worse"]
    assert (arviz.bfmi(tree)["energy"] > 0.5).all()
    assert (
        arviz.psense(tree, var_names=["H0"], group="likelihood")["H0"]
        > arviz.psense(tree, var_names=["H0"])["H0"]
    )
    assert_allclose(run.log_prior["H0"], -np.log(110))

    shifts = dict(
        zip(run.constants["event_names"], H0 @ softmax(total) - H0 @ softmax(without, axis=0), strict=True)
    )
    rows = run_json(capsys, "influence", "run.nc", "--plot", "influence.png")["events"]
    assert_allclose([row["shift"] for row in rows], [shifts[row["name"]] for row in rows], rtol=0.2, atol=0.2)
    assert abs(rows[0]["shift"]) > 1.5 and Path("influence.png").stat().st_size


def test_compare_weights_h0_by_the_evidence(run):
    evidence = {
        key: value - np.log(3) * key.endswith("evidence") for key, value in run.record["evidence"].items()
    }
    posterior = {**run.posterior, "H0": run.posterior["H0"] + 1000}
    other = replace(run, unchecked_posterior=posterior, record={**run.record, "evidence": evidence})
    result = sirenkit.compare({"<b>$x_1$ & 5%": other, "best": run})
    assert [(row["label"][:4], row["weight"]) for row in result["runs"]] == [
        ("best", pytest.approx(0.75)),
        ("<b>$", pytest.approx(0.25)),
    ]
    assert result["H0"]["median"] == pytest.approx(np.quantile(run.posterior["H0"], 2 / 3), abs=0.1)
    assert result["H0"]["high"] > 1000
    assert r"\textless{}b\textgreater{}\$x\_1\$ \& 5\% &" in result.table.format_latex()
    assert (
        "<td>&lt;b&gt;$x_1$ &amp; 5%</td>" in result._repr_html_()
        and "SIMULATED" in result.table.format_text()
    )
    assert len(sirenkit.plots.comparison_figure(result).axes) == 3
    without = replace(other, record={**run.record, "evidence": None})
    assert [row["weight"] for row in sirenkit.compare([run, without])["runs"]] == pytest.approx([0.5, 0.5])


def test_compare_and_evidence_reject_other_data_and_failed_runs(run, data, capsys):
    assert main(["compare", "run.nc", str(OLD_RUN)]) == 1
    assert "are fits of different data" in capsys.readouterr().err
    with pytest.raises(sirenkit.InputError, match="their injections differ"):
        sirenkit.compare([run, replace(run, record={**run.record, "injections_digest": "0"})])
    with pytest.raises(sirenkit.InputError, match="not the injections that"):
        sirenkit.evidence(run, data[0], replace(data[1], analysis_time_yr=1.0, origin=None))
    failed = replace(run, record={**run.record, "problems": ["R-hat is <high>"]})
    for call_fn in (sirenkit.compare, sirenkit.influence, lambda x: sirenkit.evidence(x, *data)):
        with pytest.raises(sirenkit.ConvergenceError):
            call_fn(failed)
    assert "&lt;high&gt;" in failed._repr_html_() and "median" not in failed._repr_html_()


def test_reweighting_matches_quadrature(run, terms, capsys):
    Path("prior.toml").write_text("[priors]\nH0 = {truncated-normal = [70, 8, 30, 140]}")
    words = "reweight", "run.nc", "--config", "prior.toml", "--out", "new.nc", "--plot", "new.pdf"
    density = softmax(terms.sum(axis=1) + stats.norm.logpdf(H0, 70, 8))
    expected = np.interp(0.5, density.cumsum() - density / 2, H0)
    assert run_json(capsys, *words)["H0"]["median"] == pytest.approx(expected, abs=1)
    assert abs(expected - run.summary()["H0"]["median"]) > 3
    assert run_bands(sirenkit.load_run("new.nc"))["z"].median[0] != run_bands(run)["z"].median[0]


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"H0": Normal(70.0, 0.2)}, r"\d+ effective draws remain"),
        ({"H0": Uniform(138.0, 139.0)}, "0 effective draws remain"),
        ({"Om0": Uniform(0.1, 0.5)}, "Om0 is fixed"),
        ({"H0": 70.0}, "H0 is fixed"),
    ],
)
def test_reweighting_is_refused(run, priors, message):
    with pytest.raises(sirenkit.SirenkitError, match=message):
        sirenkit.reweight(run, priors)


def test_a_prior_cannot_be_widened_where_it_cut_the_posterior(run):
    narrow = sirenkit.reweight(run, {"H0": Uniform(30.0, 70.0)})
    with pytest.raises(sirenkit.InputError, match="no draws of H0 beyond 70"):
        sirenkit.reweight(narrow, {"H0": Uniform(30.0, 140.0)})


def test_the_run_plots_and_exports_without_importing_its_model(run):
    assert (
        main(["plot", "run.nc", "--out", "figures"]) == main(["export", "run.nc", "--out", "export.h5"]) == 0
    )
    assert Path("figures/spectra.png").exists() and not Path("imported").exists()
    assert PopulationResult("export.h5").get_rates_on_grids("redshift")[1].shape == (200, 41)
    assert_allclose(run_bands(run)["m1"].median, run_bands(run, PEAK)["m1"].median, rtol=0.05)
    assert main(["export", "run.nc", "--out", "other.h5", "--redshift", "0.2"]) == 1
    assert "<td>H0</td>" in run._repr_html_() and pickle.loads(pickle.dumps(run.summary())) == run.summary()
    with pytest.raises(sirenkit.InputError, match="not built in"):
        replace(run, record={**run.record, "model": "mine.py:PEAK"}).model()
    assert not Path("imported").exists()


def test_source_properties_match_direct_weights(run, data, capsys):
    row = run_json(capsys, "sources", "run.nc", *CATALOG, "--model", "mine.py:PEAK", "--plot", "sources.svg")[
        "events"
    ][0]
    Path("imported").unlink()
    samples, redshifts, weights = dict(data[0].items())[row["name"]], [], []
    for h0 in np.quantile(run.posterior["H0"], np.linspace(0.025, 0.975, 20)):
        z, volume = compute_astropy_frame(samples.d_l_mpc, h0, 0.3)
        weight = (
            PEAK.rate(samples.m1_det / (1 + z), samples.m2_det / (1 + z), z, PEAK_TRUTH)
            * volume
            / samples.prior
        )
        redshifts, weights = np.append(redshifts, z), np.append(weights, weight / weight.sum())
    for name, values in {"z": redshifts, "m1_source": np.tile(samples.m1_det, 20) / (1 + redshifts)}.items():
        expected = np.quantile(values, [0.5, 0.16, 0.84], weights=weights, method="inverted_cdf")
        assert_allclose(list(row[name].values()), expected, atol=0.1 * np.ptp(expected))


def test_a_forecast_matches_a_larger_catalogue_of_the_same_detector(run, data, terms):
    years = 10 * data[1].analysis_time_yr
    result = sirenkit.forecast(run, Detector(), years, PEAK, simulated_events=200, progress=False)
    assert result["detections"]["median"] == pytest.approx(300, rel=0.1)
    assert result["detections"]["high"] - result["detections"]["low"] == pytest.approx(
        2 * 300 * (1 / 30 + 1 / 300) ** 0.5, rel=0.25
    )
    larger = compute_terms(*Survey(300, 300, 20_000).simulate(PEAK, PEAK_TRUTH, 1))
    density = softmax(terms.sum(axis=1) + larger.sum(axis=1))
    assert result["h0_error"]["median"] == pytest.approx(
        np.sqrt(np.cov(H0, aweights=density, bias=True)), rel=0.25
    )
    assert len(sirenkit.plots.forecast_figure(result).axes) == 2


@pytest.mark.parametrize(
    ("text", "reference", "message"),
    [
        ("x = 1\n1 / 0", "bad.py:x", r"bad\.py, line 2: ZeroDivisionError"),
        ("def (", "bad.py:x", r"bad\.py: SyntaxError.*line 1"),
        ("from reference import PEAK", "bad.py", r"choose from bad\.py:PEAK"),
        ("x = 1", "bad.py:x", "has no model"),
        ("", "absent.py:x", "there is no such file"),
    ],
)
def test_an_invalid_model_file_is_named(text, reference, message):
    Path("bad.py").write_text(text)
    with pytest.raises(sirenkit.InputError, match=message):
        sirenkit.configure(reference)
