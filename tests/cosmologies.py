"""Cosmologies beyond LCDM by astropy and SciPy, sharing no code with the library; and made-up runs."""

from dataclasses import asdict

import numpy as np
from astropy.cosmology import Flatw0waCDM, FlatwCDM
from scipy.interpolate import CubicSpline

import sirenkit
from reference import TYPICAL

C_KM_S = 299_792.458
EXAMPLES = {
    "wcdm": {"w0": -0.55},
    "w0wa": {"w0": -1.7, "wa": 1.2},
    "flexible": {"h_mode_1": 0.3, "h_mode_2": -0.2, "h_mode_3": 0.1, "h_mode_4": 0.05},
    "xi0": {"Xi0": 2.5, "n": 1.9},
    "w0wa+xi0": {"w0": -0.8, "wa": -0.9, "Xi0": 0.5, "n": 3.0},
}

_Z = np.expm1(np.linspace(0, 5, 5001))


def hubble_rate(z, p):
    cosmology = FlatwCDM(p["H0"], p["Om0"], w0=p.get("w0", -1))
    if "wa" in p:
        cosmology = Flatw0waCDM(p["H0"], p["Om0"], w0=p["w0"], wa=p["wa"])
    modes = [p.get(f"h_mode_{k}", 0) * np.sin((k - 0.5) * np.pi * z / (1 + z)) for k in (1, 2, 3, 4)]
    return cosmology.H(z).value * np.exp(sum(modes))


def distance_and_volume(z, p):
    """The distance of gravitational waves in Mpc, and dVc/dz in Gpc^3."""
    comoving = CubicSpline(_Z, C_KM_S / hubble_rate(_Z, p)).antiderivative()(z)
    ratio = p.get("Xi0", 1) + (1 - p.get("Xi0", 1)) / (1 + z) ** p.get("n", 0)
    return (1 + z) * comoving * ratio, 4e-9 * np.pi * comoving**2 * C_KM_S / hubble_rate(z, p)


def frame(d_l_mpc, p):
    """The redshift, and (dVc/dz) / [(1 + z)^3 dd_L/dz]."""
    inverse = CubicSpline(distance_and_volume(_Z, p)[0], _Z)
    z = inverse(d_l_mpc)
    return z, distance_and_volume(z, p)[1] * inverse(d_l_mpc, 1) / (1 + z) ** 3


def make_synthetic_run(name, free, fixed=None):
    """A converged run of a ``plg`` model, with these draws of shape (chains, draws)."""
    rng, shape = np.random.default_rng(0), next(iter(free.values())).shape
    posterior = {key: np.full(shape, value) for key, value in (TYPICAL | (fixed or {})).items()} | free
    noise = ("min_event_neff", "injection_neff", "expected_detections", "log_likelihood_variance")
    stats = {key: rng.uniform(1, 9, shape) for key in (*noise, "exact_log_likelihood")}
    record = {
        "model": name,
        "problems": [],
        "notes": [],
        "simulated": True,
        "h0_range": [20, 140] if "H0" in free else [posterior["H0"][0, 0]] * 2,
        "mixing": {key: {"ess": 1000.0, "rhat": 1.005} for key in free},
        "sampler": asdict(sirenkit.Sampler()),
        "guards": asdict(sirenkit.Guards(variance=10)),
        "divergences": 0,
        "reweighting_efficiency": 0.9,
        "share_passing_guards": 1.0,
    }
    stats["diverging"], proposal = np.zeros(shape, bool), {"log_weight": rng.normal(0, 0.3, shape)}
    return sirenkit.Run(posterior, stats, proposal, {"event_names": np.array(["dark"])}, record)
