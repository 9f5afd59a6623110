"""Ensembles: their catalogues, their summary, and resuming them."""

import contextlib
import io
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import sirenkit
from sirenkit._internal.files import reserve_output
from sirenkit.cli import main
from sirenkit.cli.options import load_config
from sirenkit.ensemble import SimulatedCatalog, build_simulator, estimate_fraction
from sirenkit.simulation import HEAVY_PEAK, Campaign, load_scenario

SCENARIO = 'base = "mdc-control-quick"\nn_events = 25\nsamples_per_event = 400\nn_injections = 10000'
FIXED = "\n".join(f"{name} = {value}" for name, value in HEAVY_PEAK.items() if name not in ("H0", "R0"))
GUARDS = "[guards]\nsmooth_selection = false"  # which is faster with few injections
SETTINGS = f"[sampler]\nchains = 2\nwarmup = 150\nmin_ess = 100\nmax_rhat = 1.1\n{GUARDS}\n[priors]\n{FIXED}"


def run_command(directory, *options):
    files = [
        directory / "scenario.toml",
        "--config",
        directory / "settings.toml",
        "--out",
        directory / "runs",
    ]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(["ensemble", *map(str, files), "--model", "plg", "--quiet", *options])
    return status, output.getvalue()


@pytest.fixture(scope="module", autouse=True)
def _reuse_config():
    """Give every command the same model object, so that the fits share their compiled code."""
    configs = []

    def load_config_once(args):
        if not configs:
            configs.append(load_config(args))
        return configs[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sirenkit.cli.ensemble.load_config", load_config_once)
        yield


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ensemble")
    (directory / "scenario.toml").write_text(SCENARIO)
    (directory / "settings.toml").write_text(SETTINGS)
    status, output = run_command(directory, "--size", "4", "--json")
    assert status == 0
    return directory, json.loads(output)


@pytest.fixture
def copied(fitted, tmp_path):
    return shutil.copytree(fitted[0], tmp_path / "copy")


@pytest.fixture
def mock_fit(fitted, monkeypatch):
    """Replace simulating and fitting by loading the run of that seed. Seed 1 fails. Return the seeds used."""
    seeds = []

    def fit(*_, seed, progress):
        seeds.append(seed)
        if seed == 1:
            raise sirenkit.InputError("a guard fails")
        return sirenkit.load_run(fitted[0] / f"runs/{seed % 5:04d}.nc")

    catalog = SimulatedCatalog(None, None, HEAVY_PEAK)
    monkeypatch.setattr("sirenkit.ensemble.build_simulator", lambda *_: lambda index: catalog)
    monkeypatch.setattr("sirenkit.ensemble.fit", fit)
    return seeds


def test_the_summary_follows_from_the_draws_and_recovers_the_truth(fitted):
    directory, summary = fitted
    runs = sirenkit.load_ensemble(directory / "runs").runs
    low, median, high = np.transpose([np.quantile(run.posterior["H0"], [0.16, 0.5, 0.84]) for run in runs])
    errors = median / HEAVY_PEAK["H0"] - 1
    assert (summary["catalogues"], summary["converged"], len(set(median))) == (4, 4, 4)
    assert (summary["events"], summary["frame"]) == ({"min": 25, "max": 25}, "detector")
    assert summary["bias"] == pytest.approx({"mean": errors.mean(), "error": errors.std(ddof=1) / 2})
    assert summary["precision"]["mean"] == pytest.approx(np.mean((high - low) / 2 / median))
    limits = np.transpose([np.quantile(run.posterior["H0"], [0.15, 0.17, 0.83, 0.85]) for run in runs])
    counts = (limits < HEAVY_PEAK["H0"]).sum(axis=1)  # a truth on a limit may count either way
    assert counts[1] - counts[2] <= summary["coverage"]["68"]["count"] <= counts[0] - counts[3]
    assert abs(errors.mean()) < 1.5 * summary["precision"]["mean"] < 0.4


def test_only_the_missing_catalog_is_fitted_again_and_to_the_same_draws(fitted, copied):
    (copied / "runs/0002.nc").unlink()
    before = {path: path.stat().st_mtime_ns for path in (copied / "runs").iterdir()}
    assert json.loads(run_command(copied, "--size", "4", "--json")[1]) == fitted[1]
    assert all(path.stat().st_mtime_ns == time for path, time in before.items())
    assert "2 SIMULATED catalogues" in (text := run_command(copied, "--size", "2")[1])
    assert re.search(r"Bias of the median of H0: [+-][\d.]+% \+- [\d.]+%", text)


def test_a_directory_of_other_runs_is_an_error_and_is_unchanged(copied, capsys):
    before = {path: path.read_bytes() for path in (copied / "runs").iterdir()}
    assert run_command(copied, "--seed", "5")[0] == 1
    assert "0000.nc: is from another ensemble: its seed differs" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in (copied / "runs").iterdir()}


def test_a_job_with_one_catalog_fits_only_that_one(copied, mock_fit, capsys):
    shutil.rmtree(copied / "runs")
    assert run_command(copied, "--only", "3") == (0, "")
    assert [path.name for path in (copied / "runs").iterdir()] == ["0003.nc"]
    assert mock_fit == [3]
    with pytest.raises(sirenkit.InputError, match="lacks catalogue 0 of the first 4"):
        sirenkit.load_ensemble(copied / "runs", 4)
    assert run_command(copied, "--only", "0", "--seed", "5")[0] == run_command(copied, "--only", "-1")[0] == 1
    assert re.search("its seed differs.*from 0 to 9,999, not -1", capsys.readouterr().err, re.DOTALL)


def test_an_input_error_counts_as_a_failed_fit_and_the_next_catalog_is_fitted(copied, mock_fit, capsys):
    for name in ("0001.nc", "0002.nc"):
        (copied / "runs" / name).unlink()
    summary = json.loads(run_command(copied, "--size", "4", "--json")[1])
    assert (summary["catalogues"], summary["converged"], summary["refused"]) == (4, 3, {"1": "a guard fails"})
    assert "Catalogue 1 counts as a failed fit: a guard fails" in capsys.readouterr().err
    assert "Catalogue 1 gave no run: a guard fails" in run_command(copied, "--size", "4")[1]
    assert mock_fit == [1, 2]
    assert sirenkit.load_ensemble(copied / "runs").summary() == summary
    with pytest.raises(sirenkit.ConvergenceError, match="only 1 of its 2 runs converged: a guard fails"):
        sirenkit.load_ensemble(copied / "runs", 2).summary()
    (copied / "runs/0001.refused").write_text("[")
    with pytest.raises(sirenkit.InputError, match="is damaged; delete it"):
        sirenkit.load_ensemble(copied / "runs")


def test_a_catalog_reserved_by_another_job_fails_and_a_distinct_one_runs(copied, mock_fit, capsys):
    with reserve_output(copied / "runs/0004.nc", overwrite=False), ThreadPoolExecutor() as pool:
        assert [pool.submit(run_command, copied, "--only", index).result()[0] for index in "45"] == [1, 0]
    assert "0004.nc: is being written" in capsys.readouterr().err
    assert sorted(path.name for path in (copied / "runs").iterdir()) == [f"000{i}.nc" for i in "01235"]


def test_a_custom_model_with_a_built_in_name_does_not_resume_its_ensemble(copied):
    config = sirenkit.configure("plg", copied / "settings.toml")
    model = sirenkit.Population("plg", config.model.priors, lambda sources, _: 1 / sources.m1)
    own = config._replace(model=model)
    with pytest.raises(sirenkit.InputError, match="its built_in_model differs"):
        sirenkit.fit_ensemble(copied / "scenario.toml", own, copied / "runs", size=2)


def test_unconverged_runs_are_excluded(fitted):
    runs = sirenkit.load_ensemble(fitted[0] / "runs").runs
    failed = [replace(run, record={**run.record, "problems": ["R-hat is 2"]}) for run in runs]
    partial = sirenkit.Ensemble((runs[0], failed[1], runs[2]))
    assert list(partial.rows()) == [0, 2]
    assert (partial.summary()["catalogues"], partial.summary()["converged"]) == (3, 2)
    with pytest.raises(sirenkit.ConvergenceError, match="only 1 of its 3 runs converged: R-hat is 2"):
        sirenkit.Ensemble((runs[0], *failed[:2])).summary()
    with pytest.raises(sirenkit.ConvergenceError, match="only 0 of its 2 runs converged: no"):
        sirenkit.Ensemble((), refused={0: "no", 1: "no"}).summary()


def test_catalogs_are_those_of_their_seeds_and_share_injections(fitted):
    scenario = load_scenario(fitted[0] / "scenario.toml")
    first, third = map(build_simulator(scenario, seed=3), (0, 2))
    own = Campaign.observe(scenario, 5)
    np.testing.assert_array_equal(third.events.samples.d_l_mpc, own.events().samples.d_l_mpc)
    assert third.injections.samples is first.injections.samples
    assert third.injections.analysis_time_yr == own.time_yr[-1] != first.injections.analysis_time_yr


def test_a_fraction_has_the_wilson_interval():
    # At one standard deviation its ends are (k + 1/2 -+ sqrt(k (n - k) / n + 1/4)) / (n + 1).
    actual = estimate_fraction([True] * 7 + [False] * 3)
    assert (actual["low"], actual["high"]) == pytest.approx(
        (7.5 + np.array([-1, 1]) * 2.35**0.5) / 11, abs=1e-3
    )
