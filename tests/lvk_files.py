"""Synthetic events and injections, written in the layouts of the LVK's releases.

The cosmology here is astropy's, so that the readers' own is checked by an independent route.
"""

import io
import json
import tarfile
from functools import cache

import h5py
import numpy as np
from astropy.cosmology import FlatLambdaCDM
from scipy.interpolate import CubicSpline

from sirenkit.catalog import Injections, Samples
from sirenkit.catalog.lvk_events import RUN_WINDOWS_GPS

LAL = FlatLambdaCDM(67.9, 0.3065)
YEAR_S = 31_557_600
INJECTION_LAYOUTS = ("o3", "o1+o2+o3", "o4-cartesian", "o4-polar", "o4a")
RUN_TIMES_GPS = {"O1": 1.13e9, "O2": 1.18e9, "O3a": 1.245e9, "O3b": 1.26e9, "O4a": 1.38e9, "O4b": 1.41e9}
AXES = [f"spin{i}{axis}" for i in (1, 2) for axis in "xyz"]
ANGLES = [f"spin{i}_{part}" for i in (1, 2) for part in ("magnitude", "polar_angle", "azimuthal_angle")]


@cache
def _build_redshift_spline():
    z = np.geomspace(1e-4, 30, 3000)
    return CubicSpline(LAL.luminosity_distance(z).value, z)


def compute_redshift_and_slope(d_l_mpc):
    """Return z and dd_L/dz."""
    z = _build_redshift_spline()(d_l_mpc)
    return z, d_l_mpc / (1 + z) + (1 + z) * LAL.hubble_distance.value / LAL.efunc(z)


def compute_source_frame_prior(d_l_mpc):
    z, slope = compute_redshift_and_slope(d_l_mpc)
    return LAL.differential_comoving_volume(z).value / (1 + z) / slope


def make_synthetic_samples(n, seed=0):
    rng = np.random.default_rng(seed)
    m1, d_l_mpc = rng.uniform(20, 60, n), rng.uniform(300, 6000, n)
    return Samples(m1, m1 * rng.uniform(0.4, 1, n), d_l_mpc, d_l_mpc**2)


def make_synthetic_injections(n=60):
    samples = make_synthetic_samples(n, seed=1000)
    return Injections(
        Samples(samples.m1_det, samples.m2_det, samples.d_l_mpc, samples.prior * 1e-14), 5000.5, 2.0
    )


def build_compound_array(columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


def write_pesummary(target, analyses):
    """Write the layout of tests/catalog/data, which pesummary wrote, with these samples under each label."""
    with h5py.File(target, "w") as file:
        file.create_group("history")
        file.create_group("version")
        for label, samples in analyses.items():
            z = compute_redshift_and_slope(samples.d_l_mpc)[0]
            columns = {
                "mass_2": samples.m2_det,
                "mass_1_source": samples.m1_det / (1 + z),
                "redshift": z,
                "mass_1": samples.m1_det,
            } | {name: values for name, values in samples.columns.items() if not name.endswith("prior")}
            file[f"{label}/posterior_samples"] = build_compound_array(
                columns | {"luminosity_distance": samples.d_l_mpc}
            )


def write_gwtc1(target, analyses):
    with h5py.File(target, "w") as file:
        for label, samples in analyses.items():
            masses = {"m1_detector_frame_Msun": samples.m1_det, "m2_detector_frame_Msun": samples.m2_det}
            file[label] = build_compound_array({"luminosity_distance_Mpc": samples.d_l_mpc} | masses)


def get_injection_runs(n, layout):
    """Return the run of each of the first ``n`` rows that ``write_lvk_injections`` writes."""
    row = np.arange(n)
    searched = np.where(row % 4 < 2, "O3a", "O3b")
    if layout.startswith("o4"):
        searched = np.where((row % 2 == 1) | (layout == "o4a"), "O4a", searched)
    # In these two layouts, rows of O4 have both false-alarm rates.
    if layout in ("o4-gwtc-4.0", "o4-gwtc-5.0"):
        searched = np.where(row % 7 == 0, "O4a", searched)
    if layout == "o4-gwtc-5.0":
        searched = np.where(row % 5 == 0, "O4b", searched)
    semi_analytic = (row % 3 == 0) & (layout not in ("o3", "o4a"))
    return np.where(semi_analytic, np.where(row % 2, "O2", "O1"), searched)


def write_lvk_injections(target, injections, layout):
    """Write each found injection, with spins and a weight, and then a missed copy of it.

    Of the found ones, every third is semi-analytic (SNR 10.5) where the layout has such rows. The others
    alternate between two searches: gstlal at 0.1 false alarms a year, and cwb at 0.5. Their optimal SNR
    is 30, and their observed one, in the layout of O4a, is 31.
    """
    n, rng = len(injections.samples), np.random.default_rng(1)
    samples, found = injections.samples.take(np.tile(np.arange(n), 2)), np.arange(2 * n) < n
    z, slope = compute_redshift_and_slope(samples.d_l_mpc)
    a, cos, phi = rng.uniform([[[0.01]], [[-1]], [[0]]], [[[0.99]], [[1]], [[2 * np.pi]]], (3, 2, 2 * n))
    sin = np.sqrt(1 - cos**2)
    cartesian = dict(
        zip(
            AXES,
            np.stack([a * sin * np.cos(phi), a * sin * np.sin(phi), a * cos], 1).reshape(6, -1),
            strict=True,
        )
    )
    polar = dict(zip(ANGLES, np.stack([a, np.arccos(cos), phi], 1).reshape(6, -1), strict=True))
    weight = rng.uniform(0.4, 5, 2 * n)
    density = samples.prior * (1 + z) ** 2 * slope * weight
    in_cartesian = density / np.prod(4 * np.pi * a**2 * 0.998, axis=0)
    in_polar = density * np.prod(sin / 2 / (2 * np.pi) / 0.998, axis=0)

    runs = get_injection_runs(2 * n, layout)
    in_o1_o2 = np.isin(runs, ["O1", "O2"])
    gps_time = np.array([*RUN_TIMES_GPS.values()])[np.searchsorted([*RUN_TIMES_GPS], runs)]
    gps_time += np.arange(2 * n)
    sky = {"right_ascension": np.full(2 * n, 4.0), "declination": np.full(2 * n, -0.5)}
    snr = np.where(in_o1_o2, np.where(found, 10.5, 9.0), 0.0)
    far = {
        search: np.where(in_o1_o2 | (np.arange(2 * n) % 2 != parity), np.inf, np.where(found, rate, 1.5))
        for search, parity, rate in (("gstlal", 0, 0.1), ("cwb", 1, 0.5))
    }
    columns = {"mass1_source": samples.m1_det / (1 + z), "mass2_source": samples.m2_det / (1 + z)}
    total, seconds = injections.total_generated, injections.analysis_time_yr * YEAR_S
    with h5py.File(target, "w") as file:
        if not layout.startswith("o4"):
            columns |= cartesian | {"redshift": z, "sampling_pdf": in_cartesian, "mixture_weight": weight}
            columns |= {f"ifar_{k}": 1 / v for k, v in far.items()} | {f"far_{k}": v for k, v in far.items()}
            # A loud O3 injection that no search found is still missed.
            columns["optimal_snr_net"] = np.where(in_o1_o2, snr, 30.0)
            if layout == "o3":
                columns |= sky | {"distance": samples.d_l_mpc, "gps_time": gps_time}
            else:
                columns["name"] = np.char.lower(runs).astype("S2")
            file.create_group("injections").update(columns)
            file["injections" if layout == "o3" else "/"].attrs.update(
                total_generated=total, analysis_time_s=seconds
            )
            return
        columns |= {
            "luminosity_distance": samples.d_l_mpc,
            "dluminosity_distance_dredshift": slope,
            "weights": weight,
            "time_geocenter": gps_time,
            "estimated_optimal_snr_net": np.full(2 * n, 30.0),
        }
        if layout.startswith("o4-gwtc"):  # with the ranges of SNR and time that the real events have
            columns["time_geocenter"] = rng.uniform(*np.transpose([RUN_WINDOWS_GPS[run] for run in runs]))
            columns["estimated_optimal_snr_net"] = rng.uniform(6, 30, 2 * n)
        if layout == "o4a":
            parts = ["mass1_source", "mass2_source_GIVEN_mass1_source", "z", *ANGLES]
            columns |= polar | cartesian | {"z": z, "lnpdraw_inclination": sin[0]}
            columns |= sky | {"observed_phase_maximized_snr_net": np.full(2 * n, 31.0)}
            columns |= {f"lnpdraw_{part}": np.log(in_polar) / len(parts) for part in parts}
        else:
            spins, joint = (polar, in_polar) if layout == "o4-polar" else (cartesian, in_cartesian)
            columns |= spins | {"redshift": z, "semianalytic_observed_phase_maximized_snr_net": snr}
            columns["_".join(["lnpdraw_mass1_source_mass2_source_redshift", *spins])] = np.log(joint)
        far = {"o3_gstlal": far["gstlal"], "o4a_cwb-bbh": far["cwb"]}
        file["events"] = build_compound_array(
            columns | {f"{search}_far": rate for search, rate in far.items()}
        )
        file.attrs.update(total_generated=total, total_analysis_time=seconds, searches=list(far))


def write_power_law_peak(target, samples):
    """Write the archive, with a refit of a similar name before the expected member."""
    stem = "analyses/PowerLawPeak/o1o2o3_mass_c_iid_mag_iid_tilt_powerlaw_redshift"
    with tarfile.open(fileobj=target, mode="w:gz") as archive:
        for name, factor in ((f"{stem}_no_190521_result.json", 2), (f"{stem}_result.json", 1)):
            content = {key: (factor * np.array(values, float)).tolist() for key, values in samples.items()}
            text = json.dumps({"posterior": {"__dataframe__": True, "content": content}}).encode()
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
