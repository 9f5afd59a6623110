"""Named sets of true parameters, and the built-in scenarios."""

from typing import Any

from sirenkit._internal.types import Params

# Each is a set of parameters of the `plg` model.
_COMMON = {"Om0": 0.3, "gamma": 2.7, "kappa": 2.9, "zp": 1.9}

GWTC3_LIKE: Params = _COMMON | {
    "H0": 70.0, "R0": 17.0, "alpha": 3.5, "beta": 1.1, "mmin": 5.0, "mmax": 87.0, "delta_m": 4.8,
    "mu_g": 33.5, "sigma_g": 4.0, "lambda_peak": 0.04,
}  # fmt: skip

# A peak 5% wide, which can align with bin edges.
NARROW_PEAK: Params = {**GWTC3_LIKE, "H0": 52.0, "mu_g": 35.0, "sigma_g": 1.75, "lambda_peak": 0.1}

# The blinded mock data challenge's population at z = 0, without its evolution or delays.
HEAVY_PEAK: Params = _COMMON | {
    "H0": 92.87, "R0": 53.6, "alpha": 3.64, "beta": -2.32, "mmin": 7.45, "mmax": 76.79, "delta_m": 4.8,
    "mu_g": 41.58, "sigma_g": 5.33, "lambda_peak": 0.393,
}  # fmt: skip

# Table 1 of the challenge, for `plg-metallicity`. Its Eq. 3 has t^-d, so long delays are favoured.
MDC_TABLE_1: Params = {
    **HEAVY_PEAK, "d": -1.28, "td_min_gyr": 1.841, "dz_alpha": -1.53, "dz_beta": 1.167, "dz_mmin": 2.44,
    "dz_mmax": 9.72, "dz_mu_g": 19.6, "dz_sigma_g": 1.859, "dz_lambda_peak": -0.021,
}  # fmt: skip

# Section 4 of the binned Gaussian process paper, for `plg+power-law`. It gives no taper, and no R0,
# which here sets only the observing time.
BGP_VALIDATION: Params = {
    "H0": 67.8, "Om0": 0.308, "R0": 20.0, "gamma": 3.0, "alpha": 3.14, "beta": 1.4, "mmin": 5.0, "mmax": 65.0,
    "delta_m": 0.0, "mu_g": 35.0, "sigma_g": 5.0, "lambda_peak": 0.01,
}  # fmt: skip

# For `mass-gap`. The slopes are chosen to make a third of the detections contain a neutron star.
_NEUTRON_STARS: Params = _COMMON | {
    "H0": 70.0, "R0": 500.0, "alpha_ns": 2.8, "alpha": 1.8, "beta_ns": 0.5, "beta": 2.0, "mmin": 1.15,
    "gap_low": 2.4, "gap_high": 6.0, "gap_depth": 0.9, "mmax": 80.0, "mu_g": 34.0, "sigma_g": 4.0,
    "lambda_peak": 0.1, "edge_width": 0.02,
}  # fmt: skip

# A challenge's hidden parameters. At z = 0 they lie within the default priors of `plg`.
_CHALLENGE_RANGES = {
    "H0": (40, 140), "Om0": (0.2, 0.5), "R0": (10, 100), "d": (-1.5, 1.5), "td_min_gyr": (0.05, 2),
    "alpha": (2, 5), "beta": (-2.5, 3), "mmin": (4, 8), "mmax": (60, 110), "delta_m": (1, 8),
    "mu_g": (25, 45), "sigma_g": (2, 8), "lambda_peak": (0.02, 0.4),
    "dz_alpha": (-2, 2), "dz_beta": (-1.5, 1.5), "dz_mmin": (0, 3), "dz_mmax": (0, 20),
    "dz_mu_g": (0, 20), "dz_sigma_g": (0, 2), "dz_lambda_peak": (-0.03, 0.03),
}  # fmt: skip

# Calibrated against the real waveforms and posteriors; see `benchmarks/simulation.py scatter`.
_O4_ERRORS = {"chirp_error": 0.06, "ratio_error": 0.03, "orientation_error": 0.26}
_O4_SCATTER = {"horizon_mpc": 4100.0, "threshold": 12.0, "turnover_msun": 300.0, **_O4_ERRORS}
_DESIGN_SCATTER = {"horizon_mpc": 4700.0, "threshold": 8.0, "turnover_msun": 200.0}

SCENARIOS: dict[str, dict[str, Any]] = {
    "bgp-validation": {
        "model": "plg+power-law",
        "truth": BGP_VALIDATION,
        "n_events": 144,
        "scatter": _DESIGN_SCATTER,
    },
    "mdc": {"model": "plg-metallicity", "truth": MDC_TABLE_1, "years": 2.0, "network": {}},
    # Without delays or drifts there are more detections. This R0 makes the expected number that of `mdc`.
    "mdc-control": {"base": "mdc", "model": "plg", "truth": {"R0": 11.1}},
    "mdc-short-delays": {"base": "mdc", "truth": {"d": 1.28}},
    "mdc-quick": {"base": "mdc", "scatter": _O4_SCATTER},
    "mdc-control-quick": {"base": "mdc-control", "scatter": _O4_SCATTER},
    "neutron-stars": {
        "model": "mass-gap",
        "truth": _NEUTRON_STARS,
        "n_events": 180,
        "samples_per_event": 1000,
        "scatter": _O4_SCATTER | {"horizon_mpc": 12_000.0, "turnover_msun": 90.0, "lightest_msun": 0.6},
    },
    "next-generation": {
        "model": "plg",
        "truth": HEAVY_PEAK,
        "n_events": 10_000,
        "samples_per_event": 2000,
        "n_injections": 4_000_000,
        "scatter": _O4_SCATTER,
    },
    "challenge": {
        "base": "mdc",
        "n_events": 222,
        "truth": {name: {"uniform": list(bounds)} for name, bounds in _CHALLENGE_RANGES.items()},
    },
}
"""The built-in scenarios, as the tables of a scenario file."""
