"""Files that pesummary and bilby wrote, and the prior that each is given."""

import shutil
from operator import attrgetter
from pathlib import Path

import bilby
import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import FlatLambdaCDM
from numpy.testing import assert_allclose, assert_array_equal

import lvk_files
from sirenkit.catalog import import_events, read_events
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.cli import main
from sirenkit.errors import InputError

get_fields = attrgetter("m1_det", "m2_det", "d_l_mpc", "prior")
DATA = Path(__file__).parent / "data"
D_L_MPC = np.array([500.0, 1000.0, 5000.0, 7000.0])  # of the files in DATA
O3 = "IGWN-GWTC3p0-v2-GW200129_065458_PEDataRelease_mixed_{}.h5"
O4 = "IGWN-GWTC{}-GW231123_135430-combined_PEDataRelease.hdf5"
SAMPLES = lvk_files.make_synthetic_samples(20)


def assert_proportional(actual, expected, rtol=1e-6):
    assert_allclose(actual / actual[0], expected / expected[0], rtol=rtol)


@pytest.fixture
def copy_data_file(tmp_path):
    return lambda original, name: Path(shutil.copy(DATA / original, tmp_path / name))


def test_the_release_cosmology_matches_astropy():
    z = np.geomspace(1e-3, 20, 50)
    d_l_mpc = lvk_files.LAL.luminosity_distance(z).value
    assert_allclose(LAL_PLANCK15.compute_distance_mpc(z), d_l_mpc, rtol=1e-8)
    assert_allclose(LAL_PLANCK15.compute_redshift(d_l_mpc), z, rtol=1e-8)
    assert_allclose(
        LAL_PLANCK15.compute_distance_derivative_mpc(z),
        lvk_files.compute_redshift_and_slope(d_l_mpc)[1],
        rtol=1e-7,
    )


@pytest.mark.parametrize(
    ("original", "name", "prior_fn"),
    [
        ("o3.h5", O3.format("nocosmo"), np.square),
        ("o3.h5", O3.format("nocosmo").replace("3p0", "2p1"), np.square),
        # It records PowerLaw(alpha=2), which its samples no longer follow.
        ("o3.h5", O3.format("cosmo"), lvk_files.compute_source_frame_prior),
        ("o4.h5", O4.format("4p0-0f954158d_720"), lvk_files.compute_source_frame_prior),
        ("o4.h5", O4.format("4p1-18965dda8_5"), lvk_files.compute_source_frame_prior),
        ("o4.h5", O4.format("5p0-29ebe06b7_25"), lvk_files.compute_source_frame_prior),
    ],
)
def test_each_release_gets_its_prior_and_the_mixture(copy_data_file, original, name, prior_fn):
    events = import_events(copy_data_file(original, name))
    assert events.names[0] in ("GW200129_065458", "GW231123_135430")
    assert events.provenance[events.names[0]]["source_label"].endswith(":Mixed")
    assert_array_equal(get_fields(events.samples)[:3], [40 + np.arange(4), 20 + np.arange(4), D_L_MPC])
    assert_proportional(events.samples.prior, prior_fn(D_L_MPC))


def test_the_source_frame_prior_matches_reference_values(tmp_path):
    # d_c^2 / [(1 + z) E dd_L/dz] at z = 0.1 and 1, from astropy. The column of redshifts is not used.
    (tmp_path / "a.txt").write_text("m1_det m2_det distance redshift\n30 20 474.31 3\n30 20 6785.9 3")
    near, far = import_events(tmp_path / "a.txt", prior="source-frame").samples.prior
    assert far / near == pytest.approx(
        3392.97**2 / (2 * 1.77356 * 8371.9) / (431.19**2 / (1.1 * 1.0495 * 5058.8)), rel=1e-4
    )


@pytest.mark.parametrize(
    ("original", "name", "label", "message"),
    [
        ("o4.h5", O4.format("9p0-abc"), (), "records no prior"),
        ("o3.h5", "GW200129.h5", (), "records no prior"),
        ("o3.h5", "GW200129.h5", "C01:IMRPhenomXPHM", "PowerLaw.*which reweighted"),
    ],
)
def test_an_unknown_prior_must_be_stated(copy_data_file, original, name, label, message):
    path = copy_data_file(original, name)
    with pytest.raises(InputError, match=f"{name}.*prior is unknown.*{message}.*--prior"):
        import_events(path, labels=label)
    assert_array_equal(import_events(path, labels=label, prior="Euclidean").samples.prior, D_L_MPC**2)


def test_a_recorded_cosmological_prior_is_trusted(copy_data_file):
    events = import_events(
        copy_data_file("o4.h5", "mine.h5"), labels=["absent", "c00:imrphenomxphm-spintaylor"]
    )
    assert (events.names, events.samples.m1_det[0]) == (("mine",), 30)
    assert_proportional(events.samples.prior, lvk_files.compute_source_frame_prior(D_L_MPC))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "euclidean"}, "its prior is source-frame, but euclidean was stated"),
        ({"prior": "d2"}, "unknown prior 'd2'"),
        (
            {"labels": "C01:NRSur"},
            "has no analysis C01:NRSur; choose with --label from C01:IMRPhenomXPHM, C01:M",
        ),
    ],
)
def test_conflicting_options_are_rejected(copy_data_file, options, message):
    with pytest.raises(InputError, match=message):
        import_events(copy_data_file("o3.h5", O3.format("cosmo")), **options)


def test_gwtc1(tmp_path):
    path, other = tmp_path / "GW150914_GWTC-1.hdf5", SAMPLES.take(slice(3))
    lvk_files.write_gwtc1(
        path, {"IMRPhenomPv2_posterior": other, "Overall_posterior": SAMPLES, "prior": other}
    )
    events = import_events(path)
    assert events.names == ("GW150914",)
    assert_array_equal(get_fields(events.samples), get_fields(SAMPLES))


def test_the_real_gwtc1_file(gwtc3):
    with pytest.raises(InputError, match="several analyses"):
        import_events(gwtc3 / "GW170817_GWTC-1.hdf5")
    events = import_events(gwtc3 / "GW170817_GWTC-1.hdf5", labels="IMRPhenomPv2NRT_lowSpin_posterior")
    assert (events.counts[0], round(np.median(events.samples.d_l_mpc), 1)) == (8078, 40.0)


def save_bilby(directory, priors, **options):
    m1, q = SAMPLES.m1_det, SAMPLES.m2_det / SAMPLES.m1_det
    chirp = bilby.gw.conversion.component_masses_to_chirp_mass(m1, SAMPLES.m2_det)
    posterior = pd.DataFrame({"chirp_mass": chirp, "mass_ratio": q, "luminosity_distance": SAMPLES.d_l_mpc})
    result = bilby.result.Result(
        "run", str(directory), priors=priors, search_parameter_keys=[], posterior=posterior
    )
    result.save_to_file(**options)
    return next(directory.glob("run_result.*")), posterior


@pytest.mark.parametrize(
    ("distance", "in_components", "options"),
    [
        (("UniformSourceFrame", "Planck15"), True, {"extension": "json"}),
        (("UniformSourceFrame", "Planck18"), False, {"extension": "hdf5"}),
        (("UniformComovingVolume", FlatLambdaCDM(50, 0.5)), True, {"extension": "hdf5"}),
        (("PowerLaw", 2), False, {"extension": "json", "gzip": True}),
    ],
)
def test_bilby_results_get_the_density_that_bilby_gives(tmp_path, distance, in_components, options):
    gw, core = bilby.gw.prior, bilby.core.prior
    kind, argument = distance
    priors = {
        "mass_1": core.Constraint(1, 200),
        "chirp_mass": (gw.UniformInComponentsChirpMass if in_components else core.Uniform)(5, 80),
        "mass_ratio": (gw.UniformInComponentsMassRatio if in_components else core.Uniform)(0.1, 1),
        "luminosity_distance": core.PowerLaw(argument, 100, 8000)
        if kind == "PowerLaw"
        else getattr(gw, kind)(100, 8000, cosmology=argument, name="luminosity_distance"),
    }
    path, posterior = save_bilby(tmp_path, priors, **options)
    samples = import_events(path).samples
    assert_allclose(get_fields(samples)[:3], get_fields(SAMPLES)[:3])
    density = np.prod([priors[name].prob(posterior[name].to_numpy()) for name in posterior], axis=0)
    assert_proportional(
        samples.prior, density * posterior.chirp_mass.to_numpy() / SAMPLES.m1_det**2, rtol=1e-3
    )


@pytest.mark.parametrize(("alpha", "second"), [(1, "mass_2"), (-2, "mass_2"), (2, "mass_ratio")])
def test_other_bilby_priors_are_not_guessed(tmp_path, alpha, second):
    uniform, distance = bilby.core.prior.Uniform(0.1, 90), bilby.core.prior.PowerLaw(alpha, 100, 8000)
    path, _ = save_bilby(
        tmp_path, {"mass_1": uniform, second: uniform, "luminosity_distance": distance}, extension="json"
    )
    with pytest.raises(InputError, match="prior is unknown: it records mass_1 ~ Uniform"):
        import_events(path)


@pytest.mark.parametrize(
    ("names", "seeds", "is_duplicate"),
    [
        (("GW150914_095045_a", "gw150914_095045_b"), (0, 1), True),
        (("GW150914", "GW150914_095045"), (0, 1), True),
        (("GW190521_030229", "GW190521"), (0, 1), True),
        (("first", "second"), (0, 0), True),
        (("GW190521", "GW190521_074359"), (0, 1), False),
        (("GW190828_063405", "GW190828_065509"), (0, 1), False),
    ],
)
def test_duplicate_events_are_detected(tmp_path, names, seeds, is_duplicate):
    paths = [tmp_path / f"{name}.hdf5" for name in names]
    for path, seed in zip(paths, seeds, strict=True):
        lvk_files.write_gwtc1(path, {"Overall_posterior": lvk_files.make_synthetic_samples(5, seed)})
    if is_duplicate:
        with pytest.raises(InputError, match=f"appears twice.*{names[0]}.*{names[1]}"):
            import_events(paths)
    else:
        assert import_events(paths).names == names


def test_thinning_is_random_and_reproducible(tmp_path):
    samples = lvk_files.make_synthetic_samples(2000)
    lvk_files.write_gwtc1(tmp_path / "a.h5", {"Overall_posterior": samples.take(np.argsort(samples.d_l_mpc))})
    first, second = (import_events(tmp_path / "a.h5", max_samples=400).samples.d_l_mpc for _ in range(2))
    assert_array_equal(first, second)
    assert len(set(first)) == 400
    assert first.mean() == pytest.approx(samples.d_l_mpc.mean(), rel=0.08)


def test_the_command_merges_records_and_never_overwrites(copy_data_file, tmp_path, capsys):
    first, out = tmp_path / "first.h5", tmp_path / "events.h5"
    assert (
        main(["convert", "events", str(copy_data_file("o3.h5", O3.format("nocosmo"))), "--out", str(first)])
        == 0
    )
    assert capsys.readouterr().out == "GW200129_065458: 4 samples, C01:Mixed, euclidean\n"
    command = [
        "convert",
        "events",
        str(first),
        str(copy_data_file("o4.h5", O4.format("4p0-a"))),
        "--out",
        str(out),
    ]
    assert main([*command, "--label", "C00:NRSur7dq4"]) == 0
    assert main([*command, "--label", "C00:IMRPhenomXPHM-SpinTaylor"]) == 1
    assert [provenance["source_label"] for provenance in read_events(out).provenance.values()] == [
        "C01:Mixed",
        "C00:NRSur7dq4",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("partial.h5", (DATA / "o3.h5").read_bytes()[:9000], "truncated"),
        ("page.hdf5", b"<html>403</html>", "is not an HDF5 file"),
        ("partial.json", b'{"posterior": {"content": {"mass_1": [1', "truncated"),
        ("partial.json.gz", b"\x1f\x8b\x08", "truncated"),
        ("other.json", b"[1, 2]", "is not a bilby result"),
        ("run.pkl", b"anything", "never opened"),
        ("empty.csv", b"", "holds no bytes"),
        ("noise.dat", bytes(range(256)), "is not an HDF5 file, a bilby result, or UTF-8 text"),
        ("absent.csv", None, "no such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_file_is_named_and_nothing_is_written(tmp_path, capsys, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert main(["convert", "events", str(tmp_path / name), "--out", str(tmp_path / "out.h5")]) == 1
    error = capsys.readouterr().err
    assert name in error and message in error
    assert [path.name for path in tmp_path.iterdir()] in ([name], [])


def test_an_invalid_sample_is_reported_with_its_analysis(copy_data_file):
    path = copy_data_file("o3.h5", O3.format("nocosmo"))
    with pytest.raises(InputError, match="sirenkit convert events"):
        read_events(path)
    with h5py.File(path, "a") as file:
        file["C01:Mixed/posterior_samples"][2, "mass_2"] = np.nan
    with pytest.raises(InputError, match=r"nocosmo\.h5, C01:Mixed, mass_2, row 2: nan is not finite"):
        import_events(path)
