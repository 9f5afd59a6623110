"""What a run refuses: damaged files, its own inputs as outputs, a truncated interval and a wrong model."""

import json
import os
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

import sirenkit
from cosmologies import distance_and_volume, make_synthetic_run
from sirenkit import InputError
from sirenkit.catalog.formats.hdf5 import compute_origin
from sirenkit.cli import main
from sirenkit.plots import run_bands
from sirenkit.populations.drifting import metallicity_population

SIREN = sirenkit.BrightSiren("near", 50 - np.random.default_rng(0).gamma(4, 2.5, 2000), 3017.0, 166.0)


@pytest.fixture(autouse=True)
def run_file(tmp_path, monkeypatch):
    shutil.copyfile(Path(__file__).parents[1] / "data/run-format-1.nc", tmp_path / "run.nc")
    monkeypatch.chdir(tmp_path)


def make_flat_run(name, low, high):
    draws = np.random.default_rng(0).permutation(np.linspace(low, high, 1000)).reshape(4, -1)
    run = make_synthetic_run(name, {"H0": draws}, {"w0": -1.0})
    return replace(run, record={**run.record, "h0_range": [low, high]})


def test_a_run_of_format_1_states_its_catalog():
    summary = sirenkit.load_run("run.nc").summary()
    assert [summary[key] for key in ("events", "selection", "frame")] == [12, "not recorded", "detector"]


@pytest.mark.parametrize(
    ("name", "low", "high", "edge"),
    [("plg", 80, 140, 80), ("plg", 20, 65, 65), ("plg", 55, 85, 85), ("plg+wcdm", 66, 140, 66)],
)
def test_an_interval_that_the_prior_cuts_off_is_not_quoted(name, low, high, edge):
    run = make_flat_run(name, low, high)
    for quote_fn in (run.summary, run.h0_density):
        with pytest.raises(InputError, match=f"cuts off the combined posterior at {edge},.*widen the prior"):
            quote_fn(SIREN)


@pytest.mark.parametrize(
    ("name", "limits"), [("plg", (20, 140)), ("plg", (10, 250)), ("plg+wcdm", (20, 140))]
)
def test_a_default_prior_gives_the_interval_of_the_siren(name, limits):
    combined = make_flat_run(name, *limits).summary(SIREN)["combined"]
    _, low, high = sirenkit.bright_alone(SIREN, *limits).mode_and_shortest()
    assert_allclose(
        [combined["low"], combined["high"]], [low, high], atol=1.5
    )  # the run's draws are smoothed


def test_with_h0_fixed_the_prior_of_xi0_may_not_cut_it_off():
    fixed = {"H0": 70.0, "Om0": 0.3, "n": 2.0}
    d_l_mpc = distance_and_volume(0.5, fixed | {"Xi0": 2.0})[0] * np.random.default_rng(0).lognormal(
        0, 0.1, 999
    )
    siren = sirenkit.BrightSiren("far", d_l_mpc, 149_896.0, 300.0, horizon_mpc=9000)
    with pytest.raises(InputError, match="widen the prior on Xi0"):
        make_synthetic_run("plg+xi0", {"Xi0": np.linspace(2.1, 6, 1000).reshape(4, -1)}, fixed).summary(siren)


def test_only_the_built_in_rate_counts_as_built_in():
    plg = sirenkit.model("plg")
    variants = [plg.with_priors(H0=70.0), plg.with_cosmology("wcdm"), metallicity_population()]
    variants += map(sirenkit.model, (" PLG", "bgp", "bgp-correlated+xi0"))
    assert all(variant.is_built_in for variant in variants)
    assert not sirenkit.Population("plg", plg.priors, lambda sources, _: 1 / sources.m1).is_built_in
    assert not plg.with_factor("power-law", {}, lambda sources, _: 1 + sources.z).is_built_in
    run = make_flat_run("plg", 20, 140)
    with pytest.raises(InputError, match="plg is not built in"):
        run_bands(replace(run, record={**run.record, "built_in_model": False}))


@pytest.mark.parametrize("target", ["run.nc", "events.h5"])
@pytest.mark.parametrize("link_fn", [os.link, os.symlink])
def test_no_writer_replaces_the_run_or_its_catalog(target, link_fn):
    Path("events.h5").write_text("samples")
    run = sirenkit.load_run("run.nc")
    run = replace(run, record={**run.record, "inputs": {"events": asdict(compute_origin("events.h5"))}})
    link_fn(target, "out.pdf")
    before = Path(target).read_bytes()
    with pytest.raises(InputError, match=f"the input {target}"):
        run.save("out.pdf", overwrite=True)
    with pytest.raises(InputError, match=f"the input {target}|the run itself"):
        sirenkit.export_popsummary(run, "out.pdf", overwrite=True)
    assert Path(target).read_bytes() == before


def test_a_report_replaces_no_input(monkeypatch):
    monkeypatch.setattr("sirenkit.plots.report.report_figures", lambda *_, **__: sirenkit.Report())
    np.savetxt("samples.txt", SIREN.d_l_mpc)
    Path("siren.toml").write_text(
        'name = "a"\nsamples = "samples.txt"\nprior = "euclidean"\nredshift = 0.01\n'
        "redshift_error = 0.001\npeculiar_velocity_error_km_s = 0"
    )
    report = sirenkit.plot(sirenkit.load_run("run.nc"), bright=sirenkit.read_bright_sirens("siren.toml"))
    for name in ("run.nc", "siren.toml", "samples.txt"):
        Path(f"{name}.pdf").symlink_to(name)
        with pytest.raises(InputError, match=f"the input {name}"):
            report.save(f"{name}.pdf", overwrite=True)


def test_a_damaged_record_entry_gives_an_error_or_the_same_summary(capsys):
    record = dict(sirenkit.load_run("run.nc").record)
    assert main(["summary", "run.nc"]) == 0
    expected = capsys.readouterr().out
    used = ("model", "problems", "notes", "mixing", "simulated", "divergences", "reweighting_efficiency")
    damaged = [{key: value for key, value in record.items() if key != name} for name in used]
    damaged += [record | {name: [None]} for name in used]
    damaged += [[], record | {"mixing": {}}, record | {"mixing": {"H0": {"ess": 1.0}}}]
    for text in [*map(json.dumps, damaged), "{", 3, json.dumps(record | {"seconds": "unused"})]:
        with h5py.File("run.nc", "r+") as file:
            file.attrs["record"] = text
        status, output = main(["summary", "run.nc"]), capsys.readouterr()
        if "unused" in str(text):
            assert (status, output.out) == (0, expected)
        else:
            assert (status, output.out) == (1, "") and "run.nc: is damaged" in output.err


@pytest.mark.parametrize(
    "name", ["posterior/H0", "posterior/n0", "sample_stats/min_event_neff", "constant_data/mass_edges"]
)
def test_a_missing_array_is_named(name):
    with h5py.File("run.nc", "r+") as file:
        del file[name]
    with pytest.raises(InputError, match=f"is damaged: it lacks {name}"):
        sirenkit.load_run("run.nc")


def test_declared_arrays_are_rejected_before_they_are_loaded():
    with h5py.File("run.nc", "r+") as file:
        file["posterior"].create_dataset("huge", (10**12,), float, chunks=(1000,))
    with pytest.raises(InputError, match=r"8,000,000,0.* declared bytes exceed the limit for a run"):
        sirenkit.load_run("run.nc")
    with h5py.File("linked.nc", "w") as file:
        file.attrs["sirenkit_run_format"] = 1
        file["posterior"] = h5py.ExternalLink("run.nc", "posterior")
    with pytest.raises(InputError, match="posterior is a soft or external link"):
        sirenkit.load_run("linked.nc")


def test_an_inaccessible_path_is_not_reported_as_missing():
    Path("loop").symlink_to("loop")  # unlike a denied permission, this stops the superuser too
    for read_fn in (sirenkit.load_run, sirenkit.read_events, sirenkit.load_ensemble):
        with pytest.raises(InputError, match="cannot be read: Too many levels of symbolic links"):
            read_fn("loop/file")
