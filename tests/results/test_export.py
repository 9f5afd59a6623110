"""``sirenkit export``, read back with popsummary."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from popsummary import PopulationResult

import sirenkit
from sirenkit._internal.files import compute_sha256
from sirenkit.cli import main
from sirenkit.simulation import GWTC3_LIKE

RELEASED_RUN = Path(__file__).parents[1] / "data" / "run-format-1.nc"
EXPORT = ["export", "run.nc", "--out", "out.h5"]


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(RELEASED_RUN, "run.nc")
    return sirenkit.load_run("run.nc")


def export_run():
    assert Path("out.h5").exists()  # or popsummary would create it
    return PopulationResult("out.h5", verbose=False)


def test_a_binned_run_comes_back_whole(run, capsys):
    assert main([*EXPORT, "--redshift", "0.3"]) == 0
    assert "SIMULATED" in capsys.readouterr().out
    result, draws = export_run(), {name: np.concatenate(x) for name, x in run.posterior.items()}
    found = result.get_hyperparameter_samples(hyperparameters=["H0", "log_n_m[2]"])
    assert_array_equal(found.T, [draws["H0"], draws["log_n_m"][:, 2]])
    assert result.tex_result("H0", verbose=False).startswith(f"$H_0 = {np.median(draws['H0']):.2f}^")
    metadata = result.get_metadata()
    assert metadata["simulated"] and "SIMULATED" in metadata["references"][0]
    assert json.loads(metadata["sirenkit_record"]) == run.record
    assert_array_equal(metadata["events"], run.constants["event_names"])

    # The rate of each bin, from the file's own columns and edges.
    widths, shell = np.diff(np.log(metadata["mass_edges"])), np.digitize(0.3, metadata["redshift_edges"]) - 1
    first, second = np.tril_indices(len(widths))
    names = ["n0", f"log_n_z[{shell}]", *(f"log_n_m[{i}]" for i in range(len(first)))]
    n0, *logs = result.get_hyperparameter_samples(hyperparameters=names).T
    areas = widths[first] * widths[second] / (1 + (first == second))
    rates = n0[:, None] * np.exp(logs[0] + logs[1:]).T * areas
    for key, index in (("mass_1", first), ("mass_2", second)):
        _, found, attributes = result.get_rates_on_grids(key, return_attributes=True)
        rows = rates[attributes["hyperparameter_sample_idx_map"]]
        assert_allclose(found * np.diff(attributes["edges"]), rows @ np.eye(len(widths))[index])
    assert_allclose(result.get_rates_on_grids("redshift")[1][:, shell], rows.sum(axis=1))


def test_a_parametric_rate_is_per_solar_mass_and_integrates_to_r0(run):
    r0 = np.array([[10.0, 20.0], [30.0, 40.0]])
    posterior = {name: np.full((2, 2), value) for name, value in GWTC3_LIKE.items()} | {"R0": r0}
    record = {**run.record, "model": "plg+power-law", "simulated": False}
    sirenkit.export_popsummary(replace(run, unchecked_posterior=posterior, record=record), "out.h5", z_max=2)
    result = export_run()
    for key in ("mass_1", "mass_2"):
        (mass,), rates = result.get_rates_on_grids(key)
        assert_allclose(np.trapezoid(rates, mass), r0.ravel(), rtol=0.005)
    (z,), rates = result.get_rates_on_grids("redshift")
    assert z[-1] == 2
    assert_allclose(rates, np.outer(r0, (1 + z) ** GWTC3_LIKE["gamma"]), rtol=0.005)
    assert not result.get_metadata("simulated")


def test_thinned_rates_name_their_draws_and_an_own_model_is_taken(run, monkeypatch):
    monkeypatch.setattr("sirenkit.results.run._MAX_THINNED_DRAWS", 5)
    own = sirenkit.Population("own", {}, lambda s, p: (1 / s.m1, 2 / s.m2 / np.log(400) ** 2))
    posterior = dict.fromkeys(("H0", "Om0", "R0"), np.arange(1.0, 15.0).reshape(2, 7))
    run = replace(run, unchecked_posterior=posterior, record={**run.record, "model": "own"})
    with pytest.raises(sirenkit.InputError, match="own is not built in"):
        sirenkit.export_popsummary(run, "out.h5")
    with pytest.raises(sirenkit.InputError, match="is a fit of own, not of plg"):
        sirenkit.export_popsummary(run, "out.h5", model=sirenkit.model("plg"))
    sirenkit.export_popsummary(run, "out.h5", model=own)
    _, rates = export_run().get_rates_on_grids("redshift", 9, use_hyperparameter_sample_idx_map=True)
    assert_allclose(rates, export_run().get_hyperparameter_samples(9, "R0").item())


def test_an_own_model_with_a_built_in_name_is_never_exported_as_the_built_in(run):
    built_in = sirenkit.model("plg")
    own = sirenkit.Population("plg", built_in.priors, lambda s, p: (1 / s.m1, 2 / s.m2 / np.log(400) ** 2))
    posterior = {name: np.full((2, 2), value) for name, value in GWTC3_LIKE.items()}
    record = {**run.record, "model": "plg", "built_in_model": False, "selection": "SNR >= 11"}
    run = replace(run, unchecked_posterior=posterior, record=record)
    with pytest.raises(sirenkit.InputError, match="plg is not built in"):
        sirenkit.export_popsummary(run, "out.h5")
    with pytest.raises(sirenkit.InputError, match=r"is a fit of plg \(user-defined\), not of plg$"):
        sirenkit.export_popsummary(run, "out.h5", model=built_in)
    sirenkit.export_popsummary(run, "out.h5", model=own)
    assert_allclose(export_run().get_rates_on_grids("redshift")[1], GWTC3_LIKE["R0"])
    metadata = export_run().get_metadata()
    assert list(metadata["model_names"]) == ["plg (user-defined)"]
    assert [metadata[key] for key in ("event_count", "selection", "frame")] == [12, "SNR >= 11", "detector"]


def test_twenty_thousand_events_fit_in_the_metadata(run):
    names = np.array([f"SIM{i:05d}" for i in range(20_000)])
    sirenkit.export_popsummary(replace(run, constants={"event_names": names}), "out.h5", rates=False)
    assert_array_equal(export_run().get_metadata("events"), names)
    assert export_run().get_rates_on_grids_keys(verbose=False) is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            ["export", "failed.nc", "--out", "out.h5"],
            "failed.nc gives no result, because 9 iterations diverged",
        ),
        (["export", "run.nc", "--out", "failed.nc"], "failed.nc: exists already"),
        (["export", "run.nc", "--out", "./run.nc", "--overwrite"], "is the run itself"),
        (["export", "run.nc", "--out", "nowhere/out.h5"], "there is no directory"),
        ([*EXPORT, "--redshift", "19"], "the redshift of the mass spectra must be"),
        ([*EXPORT, "--max-redshift", "nan"], "the greatest redshift must be"),
    ],
)
def test_a_refusal_changes_no_file(run, arguments, cause, capsys):
    replace(run, record={**run.record, "problems": ["9 iterations diverged"]}).save("failed.nc")
    before = {path: compute_sha256(path) for path in Path().iterdir()}
    assert main(arguments) == 1
    assert cause in capsys.readouterr().err
    assert {path: compute_sha256(path) for path in Path().iterdir()} == before


def test_a_file_is_replaced_only_by_a_whole_one(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("out.h5").write_text("mine")
    with monkeypatch.context() as patch:
        patch.setattr(PopulationResult, "set_hyperparameter_samples", interrupt)
        assert main([*EXPORT, "--no-rates", "--overwrite"]) == 130
    assert Path("out.h5").read_text() == "mine" and len(list(Path().iterdir())) == 2
    assert main([*EXPORT, "--no-rates", "--overwrite"]) == 0
    assert list(export_run().get_metadata("model_names")) == ["bgp"]


def test_without_the_extra_the_message_names_it(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "popsummary", None)
    assert main(EXPORT) == 1
    assert "[export]" in capsys.readouterr().err
