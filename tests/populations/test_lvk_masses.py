"""The LVK's later mass models and the spline, against gwpopulation or a transcription on a fine grid."""

import jax
import numpy as np
import pytest
from gwpopulation.models.mass import MultiPeakSmoothedMassDistribution
from numpy.testing import assert_allclose
from scipy import interpolate, stats

import sirenkit
from reference import TYPICAL, compile_sums, get_exact_estimator, get_lattice, taper

PEAKS = {"mu_g_low": 9.5, "sigma_g_low": 0.9, "mu_g_high": 31.0, "sigma_g_high": 5.0}
PARAMS = {
    "multi-peak": PEAKS | {"lambda_peak": 0.3, "lambda_low": 0.8},
    "broken-two-peaks": PEAKS
    | {"alpha_1": 1.5, "alpha_2": 5.0, "m_break": 37.0, "mmax": 300.0, "lambda_0": 0.4, "lambda_1": 0.5}
    | {"mmin_2": 3.5, "delta_m_2": 6.0},
    "fullpop-4": PEAKS
    | {
        "alpha_1": 2.5,
        "alpha_2": 1.8,
        "beta_1": 1.3,
        "beta_2": 2.6,
        "mmin": 1.0,
        "delta_m": 0.3,
        "mmax": 90.0,
    }
    | {"delta_mmax": 4.0, "lambda_peak": 0.18, "lambda_low": 0.7, "gap_depth": 0.6, "gap_low": 2.3}
    | {"gap_high": 7.2, "delta_gap_low": 0.2, "delta_gap_high": 0.5},
    "spline": {f"spline[{k}]": float(x) for k, x in enumerate(np.random.default_rng(0).normal(size=14))},
}
EDGES = np.geomspace(0.9, 300, 20_001)
GRID, WIDTHS = np.sqrt(EDGES[1:] * EDGES[:-1]), np.diff(EDGES)
FIRST, SECOND = -np.sort(-np.random.default_rng(1).integers(len(GRID), size=(2, 2000)), axis=0)


def compute_density(name, p):
    rate_fn = jax.jit(sirenkit.model(name).rate)
    return np.asarray(rate_fn(GRID[FIRST], GRID[SECOND], 0.0, TYPICAL | p | {"R0": 1.0}))


def normalize(values):
    return values / (values @ WIDTHS)


def compute_taper(x, width):
    return taper(x, {"mmin": 0.0, "delta_m": width})


def compute_gaussian(p, suffix, high=None):
    mean, width = p[f"mu_g_{suffix}"], p[f"sigma_g_{suffix}"]
    return normalize(
        stats.norm.pdf(GRID, mean, width) * (p["mmin"] < GRID) * ((high or mean + 5 * width) > GRID)
    )


def compute_broken_power_law(p, break_mass):
    slopes = np.where(break_mass > GRID, p["alpha_1"], p["alpha_2"])
    return normalize((GRID / break_mass) ** -slopes * (p["mmin"] < GRID) * (p["mmax"] > GRID))


def pair_conditionally(primary, secondary):
    below = np.cumsum(secondary * WIDTHS) - secondary * WIDTHS / 2
    return (normalize(primary) / (below + 1e-300))[FIRST] * secondary[SECOND]


def check_density(name, p, expected, rtol):
    assert np.mean(expected > 1e-12) > 0.2
    assert_allclose(compute_density(name, p), expected, rtol=rtol, atol=1e-12)


def test_multi_peak_is_gwpopulations():
    p = TYPICAL | PARAMS["multi-peak"]
    masses = MultiPeakSmoothedMassDistribution(2, 100, normalization_shape=(4000, 2000), cache=False)
    inside = (GRID[FIRST] > 7) & (GRID[FIRST] < 55) & (GRID[SECOND] > 5.5)  # below either code's cuts
    dataset = {"mass_1": GRID[FIRST][inside], "mass_ratio": (GRID[SECOND] / GRID[FIRST])[inside]}
    names = {"lam": "lambda_peak", "lam_1": "lambda_low", "mpp_1": "mu_g_low", "mpp_2": "mu_g_high"}
    names |= {"sigpp_1": "sigma_g_low", "sigpp_2": "sigma_g_high"}
    arguments = {k: p[names.get(k, k)] for k in (*names, "alpha", "beta", "mmin", "mmax", "delta_m")}
    expected = masses(dataset, **arguments) / dataset["mass_1"]
    assert_allclose(compute_density("multi-peak", p)[inside], expected, rtol=0.003)


def test_broken_two_peaks_matches_its_definition():
    p = TYPICAL | PARAMS["broken-two-peaks"]
    mixture = 0.4 * compute_broken_power_law(p, 37) + 0.5 * compute_gaussian(p, "low", 100)
    mixture += 0.1 * compute_gaussian(p, "high", 100)
    secondary = GRID ** p["beta"] * compute_taper(GRID - 3.5, 6.0)
    check_density("broken-two-peaks", p, pair_conditionally(mixture * taper(GRID, p), secondary), 0.002)


@pytest.mark.parametrize("change", [{}, {"mmax": 52.0, "sigma_g_high": 8.0, "beta_1": -2.0}])
def test_fullpop_matches_its_definition(change):
    p, break_mass = TYPICAL | PARAMS["fullpop-4"] | change, (2.3 + 0.2 + 7.2 - 0.5) / 2
    spectrum = 0.82 * compute_broken_power_law(p, break_mass)
    spectrum += 0.18 * (0.7 * compute_gaussian(p, "low") + 0.3 * compute_gaussian(p, "high"))
    spectrum *= taper(GRID, p) * compute_taper(max(p["mmax"], 31 + 5 * p["sigma_g_high"]) - GRID, 4.0)
    spectrum *= 1 - 0.6 * compute_taper(GRID - 2.3, 0.2) * compute_taper(7.2 - GRID, 0.5)
    beta, cells = np.where(break_mass >= GRID, p["beta_1"], p["beta_2"]), spectrum * WIDTHS
    total = sum(cells[i] * (cells[i:] @ (GRID[i] / GRID[i:]) ** beta[i]) for i in range(2, len(GRID), 5)) * 5
    expected = spectrum[FIRST] * spectrum[SECOND] * (GRID[SECOND] / GRID[FIRST]) ** beta[SECOND] / total
    check_density("fullpop-4", p, expected, 0.003)


def test_the_spline_matches_scipys_b_splines():
    p, knots = TYPICAL | PARAMS["spline"], np.log(6) + 0.2 * np.arange(-5, 19)
    spline = interpolate.BSpline(knots, np.pad(list(PARAMS["spline"].values()), 3), 3, extrapolate=False)
    primary = np.exp(np.nan_to_num(spline(np.log(GRID)))) * GRID ** -p["alpha"]
    window = taper(GRID, p) * (p["mmax"] > GRID)
    expected = pair_conditionally(primary * window, GRID ** p["beta"] * window)
    is_resolved = GRID[FIRST] > 5.3
    assert_allclose(compute_density("spline", p)[is_resolved], expected[is_resolved], rtol=0.002, atol=1e-12)


@pytest.mark.parametrize("name", ["broken-two-peaks", "fullpop-4", "spline"])
def test_the_lattice_follows_the_exact_sums(name):
    sums_fn, p = compile_sums(sirenkit.model(name)), TYPICAL | PARAMS[name]
    assert_allclose(sums_fn(get_lattice(), p).total, sums_fn(get_exact_estimator(), p).total, rtol=0.03)
