"""Runs beyond LCDM: bright sirens, summaries, ensembles, bands and figures."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sirenkit
from cosmologies import C_KM_S, EXAMPLES, distance_and_volume, frame, hubble_rate, make_synthetic_run
from sirenkit import BrightSiren
from sirenkit.cli import main
from sirenkit.cli.summary import format_summary
from sirenkit.cosmology import CosmologyModel
from sirenkit.likelihood.counterparts import (
    compute_log_likelihood_at_draws,
    compute_log_likelihood_on_grid,
    tabulate_detection_probability,
)
from sirenkit.plots import distance_bands, report_figures

TODAY = {"H0": 70.0, "Om0": 0.3}
EVEN = (np.arange(20_000) + 0.5) / 20_000


def make_siren(d_l_mpc, z, error_km_s=300.0, width=0.1, name="far", **others):
    """Its likelihood of distance is log-normal, and its samples are quantiles under a flat prior."""
    samples = stats.lognorm(width, scale=d_l_mpc * np.exp(width**2)).ppf(EVEN)
    return BrightSiren(name, samples, C_KM_S * z, error_km_s, prior="flat", **others)


def make_xi0_run():
    xi0 = np.random.default_rng(0).permutation(np.linspace(0.5, 4, 1000)).reshape(4, -1)
    return make_synthetic_run("plg+xi0", {"Xi0": xi0}, {"n": 2.0})


def integrate_directly(p, d_l_mpc, z, error_km_s, width, horizon_mpc, rate_index):
    """ln L as integrals over redshift."""
    hosts, everywhere = z + error_km_s / C_KM_S * np.linspace(-7, 7, 201), np.linspace(0, 6, 3001)
    (near, near_volume), (far, volume) = (distance_and_volume(x, p) for x in (hosts, everywhere))
    detected = np.interp(far / horizon_mpc, *tabulate_detection_probability(), right=0)
    signal = stats.norm.pdf(np.log(near / d_l_mpc), scale=width) * stats.norm.pdf(
        hosts, z, error_km_s / C_KM_S
    )
    numerator = signal @ (near_volume * (1 + hosts) ** (rate_index - 1))
    return np.log(numerator / (detected @ (volume * (1 + everywhere) ** (rate_index - 1))))


@pytest.mark.parametrize("name", ["flexible", "w0wa+xi0"])
@pytest.mark.parametrize(("error_km_s", "atol"), [(15_000.0, 0.003), (30.0, 0.03)])
def test_a_siren_at_each_draw_matches_an_integral_over_redshift(name, error_km_s, atol):
    rng, centre = np.random.default_rng(1), TODAY | EXAMPLES[name]
    draws = {key: value * rng.uniform(0.8, 1.2, 6) for key, value in centre.items()}
    d_l_mpc = distance_and_volume(0.5, centre)[0]
    siren = make_siren(d_l_mpc, 0.5, error_km_s, 0.2, horizon_mpc=6000, rate_index=2.7)
    points = [{key: x[i] for key, x in draws.items()} for i in range(6)]
    expected = np.array([integrate_directly(p, d_l_mpc, 0.5, error_km_s, 0.2, 6000, 2.7) for p in points])
    error = compute_log_likelihood_at_draws([siren], CosmologyModel.from_name(name), draws) - expected
    assert np.ptp(expected) > 0.3 and np.ptp(error) < atol


@pytest.mark.parametrize("horizon_mpc", [None, 300.0])
def test_at_w_of_minus_one_a_siren_has_its_likelihood_in_lcdm(horizon_mpc):
    samples = 50 - np.random.default_rng(0).gamma(4, 2.2, 1000)
    siren, h0 = BrightSiren("near", samples, 3017.0, 166.0, horizon_mpc=horizon_mpc), np.linspace(55, 120, 6)
    actual = compute_log_likelihood_at_draws(
        [siren], CosmologyModel("wcdm"), {"H0": h0, "Om0": 0 * h0 + 0.3, "w0": 0 * h0 - 1}
    )
    assert np.ptp(actual - compute_log_likelihood_on_grid(siren, h0, np.array([0.3]))) < 0.005


def test_a_siren_measures_xi0_where_h0_is_fixed():
    truth, grid = TODAY | {"Xi0": 2.0, "n": 2.0}, np.linspace(0.5, 4, 36)
    d_l_mpc = distance_and_volume(0.5, truth)[0]
    summary = make_xi0_run().summary(make_siren(d_l_mpc, 0.5, horizon_mpc=9000))
    density = np.exp([integrate_directly(truth | {"Xi0": x}, d_l_mpc, 0.5, 300, 0.1, 9000, 0) for x in grid])
    expected = np.interp([0.5, 0.16, 0.84], density.cumsum() / density.sum(), grid + 0.05)
    assert_allclose(list(summary["combined_cosmology"]["Xi0"].values()), expected, atol=0.015)
    assert "combined" not in summary and "Xi0 with far: median 2." in format_summary(summary)


def test_h0_from_a_siren_follows_the_runs_own_cosmology():
    h0 = np.random.default_rng(0).uniform(20, 140, (4, 500))
    run = make_synthetic_run("own+xi0", {"H0": h0}, EXAMPLES["xi0"])
    siren = make_siren(distance_and_volume(0.5, TODAY | EXAMPLES["xi0"])[0], 0.5, horizon_mpc=9000)
    combined = run.summary(siren)["combined"]
    assert combined["low"] < 70 < combined["high"] < combined["low"] + 20
    assert run.h0_density(siren).mode_and_shortest()[0] == combined["mode"]
    assert replace(run, record={**run.record, "model": "own"}).summary(siren)["combined"]["high"] < 55


@pytest.mark.parametrize(
    ("siren", "cause"),
    [
        (make_siren(400, 0.5, horizon_mpc=9000), "in conflict with the prior or the other data"),
        (make_siren(4000, 0.5, width=0.005, horizon_mpc=9000), "of 1,000 draws of the run agree, and 50 are"),
        (make_siren(4000, 0.5, name="dark", horizon_mpc=9000), "twice"),
    ],
)
def test_sirens_that_the_draws_cannot_carry_are_rejected(siren, cause):
    with pytest.raises(sirenkit.InputError, match=cause):
        make_xi0_run().summary(siren)


def test_bands_are_the_quantiles_of_each_draws_curves():
    bands, p = distance_bands(make_xi0_run(), z_max=2.0, level=0.8), TODAY | {"n": 2.0}
    z = bands["d_l_mpc"].x[1:]
    for curve, xi0 in zip(bands["d_l_mpc"][1:], (0.85, 2.25, 3.65), strict=True):
        assert_allclose(frame(curve[1:], p | {"Xi0": xi0})[0], z, rtol=1e-6)
    assert_allclose(bands["over_lcdm"].median[[0, -1]], [1, 2.25 - 1.25 / 9], rtol=1e-6)
    assert_allclose(bands["hubble_rate"].high[1:], hubble_rate(z, p), rtol=1e-10)


def test_a_run_with_h0_fixed_is_saved_summarised_and_drawn(tmp_path, capsys):
    make_synthetic_run("plg+xi0", {"Xi0": np.linspace(1, 2, 20).reshape(2, -1)}, {"n": 2.0}).save(
        tmp_path / "run.nc"
    )
    assert main(["summary", str(tmp_path / "run.nc")]) == 0
    assert "\nXi0 " in capsys.readouterr().out
    run = sirenkit.load_run(tmp_path / "run.nc")
    assert run.model().cosmology.parameters == ("H0", "Om0", "Xi0", "n")
    figures = report_figures({"run": run})
    assert list(figures) == ["corner", "spectra", "distances", "diagnostics-1"]
    assert figures["diagnostics-1"].axes[4].get_xlabel().endswith(r"(limit for $\Xi_0$)")


def test_an_ensemble_with_h0_fixed_reports_the_bias_of_w0_as_a_difference():
    runs = [
        make_synthetic_run("plg+wcdm", {"w0": w0 + np.linspace(-0.5, 0.5, 202).reshape(2, -1)})
        for w0 in (-1, -0.6)
    ]
    runs = [replace(run, record={**run.record, "truth": {"H0": 70.0, "w0": -1.0}}) for run in runs]
    summary = sirenkit.Ensemble(tuple(runs)).summary()
    assert (summary["parameter"], summary["relative"]) == ("w0", False)
    assert_allclose([summary["bias"]["mean"], summary["precision"]["mean"]], [0.2, 0.34])
