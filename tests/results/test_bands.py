"""The marginal rates, against closed forms and against the LVK's own curves."""

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lvk
import sirenkit
from sirenkit.plots import rate_bands, total_rate
from sirenkit.populations.marginals import find_bins
from sirenkit.simulation import GWTC3_LIKE


def make_single_draw(params):
    return {name: np.array([value]) for name, value in params.items()}


@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32))
def test_binned_rates_are_sums_over_bins(seed):
    rng = np.random.default_rng(seed)
    edges, redshift_edges = 3 * np.cumprod(rng.uniform(1.1, 2, 5)), (0.01, 0.3, 1.0, 2.0, 3.0)
    model = sirenkit.binned_gp(sirenkit.Binning(tuple(edges), redshift_edges, interpolate=False))
    params = {"n0": 2.0, "log_n_m": rng.normal(size=10), "log_n_z": rng.normal(size=4)}
    bands = rate_bands(model, make_single_draw(params))

    per_bin, n_z = 2 * np.exp(params["log_n_m"]) * find_bins(model).areas, np.exp(params["log_n_z"])
    for name, index in zip(("m1", "m2"), find_bins(model).pairs, strict=True):
        np.testing.assert_array_equal(bands[name].x, edges)
        expected = n_z[0] * np.bincount(index, per_bin) / np.diff(np.log(edges))
        np.testing.assert_allclose(bands[name].median, expected, rtol=1e-10)
    np.testing.assert_array_equal(bands["z"].x, redshift_edges[:4])
    np.testing.assert_allclose(bands["z"].median, per_bin.sum() * n_z[:3], rtol=1e-10)


def test_a_normalised_model_gives_its_rate_and_quantiles():
    rates, model = np.linspace(10, 30, 21), sirenkit.model("plg+power-law")
    draws = {name: np.full(21, value) for name, value in GWTC3_LIKE.items()} | {"R0": rates}
    band = rate_bands(model, draws)["z"]
    np.testing.assert_allclose(band[1:], np.outer([11, 20, 29], (1 + band.x) ** 2.7), rtol=0.003)
    np.testing.assert_allclose(total_rate(model, draws, 0.2), rates * 1.2**2.7, rtol=0.003)


def test_values_above_the_diagonal_are_ignored():
    model = sirenkit.Population("root", {}, lambda s, p: (s.m1 - s.m2) ** 0.5 * np.e ** (-s.m1 / 10))
    band = rate_bands(model, make_single_draw({"R0": 1.0}))["m1"]
    inside = (band.x > 10) & (band.x < 100)
    expected = band.x * 2 / 3 * (band.x - 1) ** 1.5 * np.exp(-band.x / 10)
    np.testing.assert_allclose(band.median[inside], expected[inside], rtol=0.003)


def test_the_lvk_samples_give_the_lvk_curves(gwtc3):
    """So the stored band is dR/dln m1 at z = 0, as the article takes it to be. There are only 100 samples."""
    path = gwtc3 / "lvk_powerlawpeak.h5"
    ours, masses = rate_bands(lvk.MODEL, lvk.read_draws(path))["m1"], [10, 15, 20, 33, 60]
    with h5py.File(path) as file:
        theirs = np.interp(masses, file["bands/ms"], file["bands/Rm_med"])
    assert np.interp(masses, ours.x, ours.median) == pytest.approx(theirs, rel=0.15)
