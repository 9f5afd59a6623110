"""Recorded priors and weights, the files of PyCBC, cogwheel and gwpopulation, and the names of events."""

import json
import os
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import FlatLambdaCDM
from numpy.testing import assert_allclose, assert_array_equal

import lvk_files
from sirenkit.catalog import (
    events_from_arrays,
    from_gwpopulation,
    import_events,
    import_injections,
    read_events,
    write_events,
)
from sirenkit.catalog.selection import Detection, Selection
from sirenkit.cli import main
from sirenkit.errors import InputError

S = lvk_files.make_synthetic_samples(20)
Q = S.m2_det / S.m1_det
Z, SLOPE = lvk_files.compute_redshift_and_slope(S.d_l_mpc)
NOISE = np.random.default_rng(2).uniform(0.1, 0.9, (4, 20))
BARE = {"mass_1": S.m1_det, "mass_2": S.m2_det, "luminosity_distance": S.d_l_mpc}
SPINS = dict(zip(("a_1", "a_2", "cos_tilt_1", "cos_tilt_2"), NOISE, strict=True))
FLAT_MASSES = {"mass_1": "Uniform(minimum=5, maximum=90)", "mass_2": "Uniform(minimum=5, maximum=90)"}
FLAT_CHIRP = {"chirp_mass": "Uniform(minimum=5, maximum=90)", "mass_ratio": "Uniform(minimum=0.1, maximum=1)"}
EUCLIDEAN = {"luminosity_distance": "PowerLaw(alpha=2, minimum=10, maximum=9000)"}
ISOTROPIC = {
    "a_1": "Uniform(minimum=0, maximum=0.99)",
    "a_2": "Uniform(minimum=0, maximum=0.9)",
    "tilt_1": "Sine(name='tilt_1', minimum=0, maximum=3.141592653589793)",
    "tilt_2": "Sine(name='tilt_2')",
}


def write_bilby(directory, priors, extra=None, **entries):
    content = {name: values.tolist() for name, values in (BARE | (extra or {})).items()}
    path = directory / "result.json"
    path.write_text(json.dumps({"priors": priors, "posterior": {"content": content}} | entries))
    return path


def write_pesummary(path, priors, extra=None, label="run"):
    with h5py.File(path, "w") as file:
        file[f"{label}/posterior_samples"] = lvk_files.build_compound_array(BARE | (extra or {}))
        file.create_group(f"{label}/priors/analytic").update(priors)
    return path


@pytest.mark.parametrize(
    ("priors", "stated", "message"),
    [
        (FLAT_CHIRP, "euclidean", r"flat in chirp mass and mass ratio: state euclidean\+chirp"),
        (EUCLIDEAN, "flat", "prior on distance is euclidean"),
        (FLAT_MASSES | {"luminosity_distance": "LogUniform(minimum=10)"}, "euclidean", "No --prior name"),
        (FLAT_MASSES | {"redshift": "Uniform(minimum=0, maximum=2)"}, "flat", "No --prior name"),
        (EUCLIDEAN | FLAT_CHIRP | {"chirp_mass": "LogUniform(minimum=5)"}, "euclidean", "No --prior name"),
    ],
)
def test_a_partly_recognized_record_contradicts_the_stated_prior(tmp_path, priors, stated, message):
    with pytest.raises(InputError, match=f"{stated} was stated, but it records.*{message}"):
        import_events(write_bilby(tmp_path, priors), prior=stated)
    with pytest.raises(InputError, match=f"{stated} was stated, but"):
        import_events(write_pesummary(tmp_path / "a.h5", priors), prior=stated)


@pytest.mark.parametrize("distance", ["Interped(xx=[1, 2])", "DeltaFunction(peak=600)"])
def test_an_uninformative_distance_record_accepts_the_stated_prior(tmp_path, distance):
    path = write_bilby(tmp_path, FLAT_MASSES | {"luminosity_distance": distance})
    assert_array_equal(import_events(path, prior="euclidean").samples.prior, S.d_l_mpc**2)


def test_weights_of_pesummary_and_bilby(tmp_path):
    priors, weights = FLAT_MASSES | EUCLIDEAN, {"weights": NOISE[0]}
    expected = S.d_l_mpc**2 * NOISE[0].mean() / NOISE[0]
    path = write_pesummary(tmp_path / "a.h5", priors, weights)
    assert_allclose(import_events(path, prior="euclidean").samples.prior, expected)
    path = write_bilby(tmp_path, priors, weights)
    with pytest.raises(InputError, match=r"--ignore-column weights.*--weight-column weights"):
        import_events(path)
    assert_allclose(import_events(path, weight_column="weights").samples.prior, expected)
    assert_allclose(import_events(path, ignore_columns="weights").samples.prior, S.d_l_mpc**2)
    path = write_bilby(tmp_path, priors, weights, meta_data={"reweighted_using_rejection_sampling": True})
    assert_allclose(import_events(path).samples.prior, S.d_l_mpc**2)


@pytest.mark.parametrize(
    ("priors", "expected"),
    [
        (ISOTROPIC, 1 / (4 * 0.99 * 0.9)),
        (ISOTROPIC | {"tilt_2": "Uniform(minimum=0, maximum=3.14159)"}, np.nan),
        (ISOTROPIC | {"tilt_2": "Sine(minimum=0, maximum=1.5)"}, np.nan),
        (ISOTROPIC | {"a_2": "Uniform(minimum=0, maximum=0.05)"}, np.nan),
        ({}, np.nan),
    ],
)
def test_the_spin_prior_comes_only_from_a_record(tmp_path, priors, expected):
    samples = import_events(write_bilby(tmp_path, FLAT_MASSES | EUCLIDEAN | priors, SPINS)).samples
    assert_allclose(samples.get_column("spin_prior"), np.full(20, expected))
    assert_array_equal(samples.columns["cos_tilt_2"], NOISE[3])


@pytest.mark.parametrize(("max_magnitude", "limit"), [(0.9, 0.99), (0.995, 1.0)])
def test_the_spin_prior_of_a_release(tmp_path, max_magnitude, limit):
    path = tmp_path / "IGWN-GWTC3p0-v2-GW200129_065458_PEDataRelease_mixed_nocosmo.h5"
    write_pesummary(path, {}, SPINS | {"a_1": np.linspace(0, max_magnitude, 20)}, "C01:Mixed")
    assert_allclose(import_events(path).samples.columns["spin_prior"], 1 / (4 * limit**2))


def test_a_small_json_file_allocates_under_50_mb(tmp_path):
    path = write_bilby(tmp_path, FLAT_MASSES | EUCLIDEAN)
    tracemalloc.start()
    try:
        import_events(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


PYCBC_COSMOLOGY = FlatLambdaCDM(67.74, 0.3089)
PYCBC_D_L_MPC = PYCBC_COSMOLOGY.luminosity_distance(Z).value


def write_pycbc(path, mass_name, **attributes):
    masses = {f"{mass_name}1": S.m1_det / (1 + Z), f"{mass_name}2": S.m2_det / (1 + Z), "q": 1 / Q}
    spins = {"spin1_a": NOISE[0], "spin2_a": NOISE[1], "spin1_polar": NOISE[2], "spin2_polar": NOISE[3]}
    with h5py.File(path, "w") as file:
        file.attrs.update({"filetype": "posterior_file"} | attributes)
        file.create_group("samples").update(masses | spins | {"redshift": Z, "distance": PYCBC_D_L_MPC})
    return path


@pytest.mark.parametrize(
    ("name", "mass_name", "attributes", "prior"),
    [
        ("H1L1V1-EXTRACT_POSTERIOR_150914_09H_50M_45UTC-0-1.hdf", "mass", {}, None),
        ("GW150914_095045-PYCBC-POSTERIOR-IMRPhenomXPHM.hdf", "srcmass", {}, None),
        ("GW150914_095045.hdf", "srcmass", {"variable_params": ["srcmchirp", "q", "comoving_volume"]}, None),
        ("GW150914_095045.hdf", "mass", {"remapped_params": [("srcmass1", "mass1")]}, "comoving"),
    ],
)
def test_pycbc_posteriors(tmp_path, name, mass_name, attributes, prior):
    events = import_events(write_pycbc(tmp_path / name, mass_name, **attributes), prior=prior)
    assert events.names == ("GW150914_095045",)
    assert_allclose([events.samples.m1_det, events.samples.m2_det], [S.m1_det, S.m2_det])
    slope = (PYCBC_COSMOLOGY.luminosity_distance(Z + 1e-7).value - PYCBC_D_L_MPC) / 1e-7
    ratio = (
        events.samples.prior * slope * (1 + Z) ** 2 / PYCBC_COSMOLOGY.differential_comoving_volume(Z).value
    )
    assert_allclose(ratio, ratio[0], rtol=1e-5)
    assert_allclose(events.samples.columns["cos_tilt_1"], np.cos(NOISE[2]))
    assert ("spin_prior" in events.samples.columns) == ("PYCBC" in name)


@pytest.mark.parametrize(
    ("mass_name", "attributes", "message"),
    [
        ("srcmass", {}, "prior is unknown: it is a PyCBC file"),
        ("mass", {}, "mass1 could be in either frame"),
        ("mass", {"filetype": "dynesty_file"}, "run pycbc_inference_extract_samples"),
    ],
)
def test_pycbc_files_without_enough_metadata_are_rejected(tmp_path, mass_name, attributes, message):
    with pytest.raises(InputError, match=message):
        import_events(write_pycbc(tmp_path / "a.hdf", mass_name, **attributes))


def test_cogwheel_feather_tables(tmp_path):
    table = {"m1": S.m1_det, "m2": S.m2_det, "d_luminosity": S.d_l_mpc, "weights": NOISE[0]}
    path = tmp_path / "samples.feather"
    pd.DataFrame(table | {"n_qmc": [2048, 4096] * 10, "lnl": NOISE[1]}).to_feather(path)
    samples = import_events(path, prior="euclidean").samples
    assert_allclose([samples.m2_det, samples.prior], [S.m2_det, S.d_l_mpc**2 * NOISE[0].mean() / NOISE[0]])
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"samples\.feather: is not a Feather table, or is truncated"):
        import_events(path, prior="euclidean")


IN_MASSES = {"mass_1_source": S.m1_det / (1 + Z), "redshift": Z, "prior": S.prior * (1 + Z) ** 2 * SLOPE}
IN_RATIO = IN_MASSES | {"mass_ratio": Q, "prior": IN_MASSES["prior"] * IN_MASSES["mass_1_source"]}


def write_gwpopulation(path, table):
    with h5py.File(path, "w") as file:
        file.update(table | {"total": [1000.0], "analysis_time": 2.0})
    return path


@pytest.mark.parametrize(
    "table",
    [
        IN_RATIO,
        IN_MASSES | {"mass_2_source": S.m2_det / (1 + Z)},
        IN_RATIO | SPINS | {"prior": IN_RATIO["prior"] / (2 * 0.998) ** 2},
        {"mass_1_detector": S.m1_det, "q": Q, "luminosity_distance": S.d_l_mpc, "prior": S.prior * S.m1_det},
    ],
    ids=["ratio", "masses", "spins", "detector frame"],
)
def test_gwpopulation_injection_files(tmp_path, table):
    injections = import_injections(write_gwpopulation(tmp_path / "found.h5", table))
    samples = injections.samples
    assert (injections.total_generated, injections.analysis_time_yr) == (1000, 2)
    assert_allclose([samples.m2_det, samples.d_l_mpc, samples.prior], [S.m2_det, S.d_l_mpc, S.prior])


def test_gwpopulation_options_and_ambiguities(tmp_path):
    path = write_gwpopulation(tmp_path / "found.h5", IN_RATIO)
    expected = FlatLambdaCDM(50, 0.5).luminosity_distance(Z).value
    assert_allclose(import_injections(path, cosmology=(50, 0.5)).samples.d_l_mpc, expected)
    assert_allclose(from_gwpopulation(IN_RATIO, h0=50, om0=0.5)["luminosity_distance"], expected)
    with pytest.raises(InputError, match="its total is 1000, but --total-generated 50 was stated"):
        import_injections(path, total_generated=50)
    with pytest.raises(InputError, match="may be a density in chi_eff too"):
        import_injections(write_gwpopulation(path, IN_RATIO | {"chi_eff": NOISE[0]}))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (("GW170817.dat", "gw170817a_samples.dat"), ("GW170817", "GW170817A")),
        (("GW190814.dat", "GW190814_192009.dat"), ("GW190814", "GW190814_192009")),
        (("GW150914_pe/out/post.dat", "GW151226/out/post.dat"), ("GW150914", "GW151226")),
        (("a/out/post.dat", "b/out/post.dat", "c/other.dat"), ("a", "b", "other")),
        (("GW150914/a/post.dat", "GW150914/b/post.dat"), None),
        (("GW190814.dat", "GW190814_211039.dat"), None),
        (("GW150914_095046.dat", "GW150914_095045.dat"), None),
    ],
)
def test_names_of_events_in_lalinference_files(tmp_path, files, expected):
    paths = [tmp_path / name for name in files]
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"m1 m2 distance\n3{index} 20 400\n31 21 500\n")
    if expected is None:
        with pytest.raises(InputError, match="the same event appears twice"):
            import_events(paths, prior="euclidean")
    else:
        assert import_events(paths, prior="euclidean").names == expected


def test_merging_keeps_columns_detections_and_a_shared_selection(tmp_path):
    selection = Selection(min_snr=11.0)
    for index, name in enumerate("abc"):
        table = BARE | {"mass_1": S.m1_det + index, "ra": NOISE[0], "dec": NOISE[1], "snr": 12.0 + index}
        events = events_from_arrays({name: table}, prior="flat")
        write_events(replace(events, selection=None if name == "c" else selection), tmp_path / f"{name}.h5")
    merged = import_events([tmp_path / "a.h5", tmp_path / "b.h5"])
    assert (merged.selection, merged.detections) == (selection, {"a": Detection(12), "b": Detection(13)})
    assert_allclose(merged.samples.columns["ra"], np.tile(NOISE[0], 2))
    assert import_events([tmp_path / "a.h5", tmp_path / "c.h5"]).selection is None


def test_the_command_never_overwrites_its_input(tmp_path, capsys):
    path, link = tmp_path / "a.csv", tmp_path / "link.h5"
    pd.DataFrame(BARE).to_csv(path)
    link.symlink_to(path)
    content = path.read_bytes()
    command = [
        "convert",
        "events",
        str(path),
        "--prior",
        "flat",
        "--frame",
        "detector",
        "--overwrite",
        "--out",
    ]
    assert [main([*command, str(output)]) for output in (path, link, tmp_path / "out.h5")] == [1, 1, 0]
    assert path.read_bytes() == content


def test_accented_names_in_an_ascii_locale(tmp_path):
    (tmp_path / "évt.csv").write_text("m1_det,m2_det,dl\n30,20,400\n31,21,500\n")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = ["convert", "events", tmp_path / "évt.csv", "--prior", "flat", "--out", tmp_path / "out.h5"]
    subprocess.run([sys.executable, "-m", "sirenkit", *arguments], env=environment, check=True)
    events = read_events(tmp_path / "out.h5")
    assert (events.names, events.provenance["évt"]["source_file"]) == (("évt",), "évt.csv")
