"""Siren files, and the commands that take them."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lvk_files
import sirenkit
from sirenkit.catalog import write_bright_siren
from sirenkit.cli import main
from sirenkit.plots import h0_figure

RUN = str(Path(__file__).parents[1] / "data" / "run-format-1.nc")
DISTANCES_MPC = np.random.default_rng(0).lognormal(np.log(460), 0.15, 300).round(3)
KEYS = {
    "name": "A", "samples": "d.txt", "prior": "euclidean", "redshift": 0.1, "redshift_error": 1e-4,
    "peculiar_velocity_error_km_s": 300, "horizon_mpc": 900,
}  # fmt: skip


def format_toml(keys):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None)


def write_siren_file(path="a.toml", **changes):
    Path(path).write_text(format_toml(KEYS | changes))
    return path


def format_rows(template, values=DISTANCES_MPC):
    return "".join(template.format(value) for value in values)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("d.txt", DISTANCES_MPC)


@pytest.mark.parametrize(
    ("text", "column"),
    [
        (format_rows("{}\n"), None),
        ("# the distance samples\n\n" + format_rows("{:e}\n"), None),
        ("# luminosity_distance\n" + format_rows("{}\n"), None),
        ("\ufeffLuminosity Distance (Mpc)\r\n" + format_rows("{}\r\n") + "\r\n", None),
        ("ra;distance\n" + format_rows("1.5;{}\n").replace(".", ","), None),
        (",d_L,z\n" + format_rows("7,{},\n"), None),
        ("distance mine\n" + format_rows("1 {}\n"), "Mine"),
        ("event,dl\n" + format_rows("B,9{}\n") + format_rows("A,{}\n"), None),
    ],
    ids=["bare", "comment", "numpy", "excel", "decimal commas", "pandas", "own name", "by event"],
)
def test_text_dialects_are_read(text, column):
    Path("d.txt").write_text(text, newline="")
    (siren,) = sirenkit.read_bright_sirens(write_siren_file(column=column))
    assert_allclose(siren.d_l_mpc, DISTANCES_MPC)


def test_samples_are_found_beside_the_siren_file_and_keep_their_simulated_flag():
    Path("elsewhere").mkdir()
    with h5py.File("elsewhere/d.h5", "w") as file:
        file["luminosity_distance"], file["pe/far"], file.attrs["simulated"] = (
            DISTANCES_MPC,
            1.1 * DISTANCES_MPC,
            True,
        )
    (siren,) = sirenkit.read_bright_sirens(write_siren_file("elsewhere/a.toml", samples="d.h5"))
    assert siren.simulated and np.array_equal(siren.d_l_mpc, DISTANCES_MPC)
    (siren,) = sirenkit.read_bright_sirens(write_siren_file(samples="elsewhere/d.h5", column="pe/far"))
    assert_allclose(siren.d_l_mpc, 1.1 * DISTANCES_MPC)


def test_a_release_gives_its_own_prior():
    name = "IGWN-GWTC3p0-v2-GW200129_065458_PEDataRelease_mixed_cosmo.h5"
    samples = lvk_files.make_synthetic_samples(200)
    lvk_files.write_pesummary(name, {"C01:Mixed": samples})
    (siren,) = sirenkit.read_bright_sirens(write_siren_file(samples=name, prior=None, horizon_mpc=9000))
    assert siren.prior.name == "source-frame"
    assert_allclose(siren.d_l_mpc, samples.d_l_mpc)
    with pytest.raises(sirenkit.InputError, match="its prior is source-frame, but euclidean was stated"):
        sirenkit.read_bright_sirens(write_siren_file(samples=name))


@pytest.fixture(params=["real", "synthetic"])
def gw170817_path(request):
    if request.param == "real":
        return request.getfixturevalue("gwtc3") / "GW170817_GWTC-1.hdf5"
    fields = "luminosity_distance_Mpc,m1_detector_frame_Msun,m2_detector_frame_Msun"
    rows = np.rec.fromarrays([DISTANCES_MPC / 11, DISTANCES_MPC / 300, DISTANCES_MPC / 350], names=fields)
    with h5py.File("GW170817_GWTC-1.hdf5", "w") as file:
        file["IMRPhenomPv2NRT_lowSpin_posterior"] = file["IMRPhenomPv2NRT_highSpin_posterior"] = rows
    return Path("GW170817_GWTC-1.hdf5")


def test_gw170817_from_a_siren_file_matches_the_built_in_one(gw170817_path):
    """Velocities compound as (1 + z)(1 + v / c), where the published ones were subtracted: 3 km/s apart."""
    host = {"redshift": 3327 / 299_792.458, "redshift_error": 72 / 299_792.458, "peculiar_velocity_km_s": 310}
    keys = host | {"samples": str(gw170817_path), "peculiar_velocity_error_km_s": 150, "horizon_mpc": None}
    with pytest.raises(sirenkit.InputError, match="choose with the key label from"):
        sirenkit.read_bright_sirens(write_siren_file(**keys))
    path = write_siren_file(label="IMRPhenomPv2NRT_lowSpin_posterior", **keys)
    actual, expected = (
        sirenkit.bright_alone(sirenkit.read_bright_sirens(item)) for item in (path, gw170817_path)
    )
    assert_allclose(actual.mode_and_shortest(), expected.mode_and_shortest(), atol=0.15)


def test_peculiar_velocity_compounds_with_the_expansion():
    observed = 1.1 * (1 + 600 / 299_792.458) - 1
    path = write_siren_file(redshift=observed, redshift_error=0, peculiar_velocity_km_s=600)
    (siren,) = sirenkit.read_bright_sirens(path)
    assert siren.velocity_error_km_s == pytest.approx(330, abs=1)
    assert siren.redshift == pytest.approx(0.1, abs=1e-12)


@pytest.mark.parametrize(
    ("changes", "text", "cause"),
    [
        ({"redshfit": 0.1}, None, "did you mean redshift"),
        ({"redshift_error": None}, None, "redshift_error is required"),
        ({"redshift": 3017}, None, "redshift must be a number from"),
        ({"redshift": "0.1"}, None, "redshift must be a number"),
        ({"redshift_error": 0, "peculiar_velocity_error_km_s": 0}, None, "cannot both be zero"),
        ({"redshift": 0.001, "peculiar_velocity_km_s": 400}, None, "leaves no redshift"),
        ({"horizon_mpc": None}, None, "so give horizon_mpc"),
        ({"horizon_mpc": 1.2}, None, "far beyond its horizon"),
        ({"redshift": 0.01, "horizon_mpc": None, "rate_index": 2}, None, "rate_index needs horizon_mpc"),
        ({"prior": None}, None, "needs prior"),
        ({"prior": "uniform"}, None, "unknown prior 'uniform'"),
        ({"samples": "absent.csv"}, None, "absent.csv: no such file"),
        ({"samples": 3}, None, "samples must be a valid string, not 3"),
        ({"simulated": "no"}, None, "simulated must be true or false"),
        ({"format_version": 2}, None, "needs a newer sirenkit"),
        ({"label": "C01:Mixed"}, None, "label chooses among"),
        ({}, format_rows("{}\n", DISTANCES_MPC / 1000), "in Gpc"),
        ({}, format_rows("{}\n", DISTANCES_MPC[:20]), "has 20 different distances"),
        ({}, format_rows("{}\n") + "nan\n", "row 300: nan is not finite"),
        ({}, "chirp_mass\n" + format_rows("{}\n"), "header that names its columns"),
        ({}, "# chirp_mass\n" + format_rows("{}\n"), "header that names its columns"),
        ({}, format_rows("1.4 {}\n"), "header that names its columns"),
        ({}, "dl,weight\n" + format_rows("{0},{0}\n"), "weights are not applied"),
        ({}, "event,dl\n" + format_rows("B,{}\n"), "has no rows for A; it has B"),
    ],
)
def test_invalid_input_names_the_file_and_the_cause(changes, text, cause, capsys):
    if text:
        Path("d.txt").write_text(text)
    assert main(["summary", RUN, "--bright", write_siren_file(**changes)]) == 1
    out, err = capsys.readouterr()
    assert not out and err.startswith("sirenkit: error: a.toml: ") and cause in err


def test_samples_alone_are_no_siren_file():
    with pytest.raises(sirenkit.InputError, match=r"d\.txt: is not valid TOML.*expected a siren file"):
        sirenkit.read_bright_sirens("d.txt")
    lvk_files.write_pesummary("pe.h5", {"C01:Mixed": lvk_files.make_synthetic_samples(200)})
    with pytest.raises(sirenkit.InputError, match=r"pe\.h5.*expected a siren file"):
        sirenkit.read_bright_sirens("pe.h5")


def test_weights_and_a_recorded_prior_are_not_ignored():
    with h5py.File("plain.h5", "w") as file:
        file["luminosity_distance"], file["weights"] = DISTANCES_MPC, DISTANCES_MPC / DISTANCES_MPC.sum()
    with pytest.raises(sirenkit.InputError, match="weights are not applied"):
        sirenkit.read_bright_sirens(write_siren_file(samples="plain.h5"))

    priors = {"luminosity_distance": "PowerLaw(alpha=2, minimum=10, maximum=5000)"}
    content = {"luminosity_distance": DISTANCES_MPC.tolist()}
    Path("result.json").write_text(json.dumps({"posterior": {"content": content}, "priors": priors}))
    assert_allclose(
        sirenkit.read_bright_sirens(write_siren_file(samples="result.json"))[0].d_l_mpc, DISTANCES_MPC
    )
    with pytest.raises(sirenkit.InputError, match="the stated prior flat contradicts the file"):
        sirenkit.read_bright_sirens(write_siren_file(samples="result.json", prior="flat"))

    priors |= dict.fromkeys(("mass_1", "mass_2"), "Uniform(minimum=1, maximum=3)")
    content["weights"] = DISTANCES_MPC.tolist()
    Path("result.json").write_text(json.dumps({"posterior": {"content": content}, "priors": priors}))
    with pytest.raises(sirenkit.InputError, match="weights are not applied"):
        sirenkit.read_bright_sirens(write_siren_file(samples="result.json"))


def test_no_siren_counts_twice():
    np.savetxt("copy.txt", DISTANCES_MPC[::-1], fmt="%.1f")
    np.savetxt("other.txt", 1.05 * DISTANCES_MPC)
    for second in ({}, {"name": " a", "samples": "other.txt"}, {"name": "B", "samples": "copy.txt"}):
        with pytest.raises(sirenkit.InputError, match=r"appears twice, as siren A of a\.toml and .* b\.toml"):
            sirenkit.read_bright_sirens([write_siren_file(), write_siren_file("b.toml", **second)])
    run, (siren,) = sirenkit.load_run(RUN), sirenkit.read_bright_sirens("a.toml")
    with pytest.raises(sirenkit.InputError, match="appears twice"):
        run.summary([siren, siren])
    with pytest.raises(sirenkit.InputError, match=r"appears twice, as .* in the run"):
        run.summary(sirenkit.read_bright_sirens(write_siren_file(name=str(run.constants["event_names"][0]))))


def test_a_siren_with_a_horizon_cannot_be_written_as_hdf5():
    with pytest.raises(sirenkit.InputError, match="holds no prior or horizon"):
        write_bright_siren(*sirenkit.read_bright_sirens(write_siren_file()), "a.h5")


def test_every_siren_of_every_file_is_combined(capsys):
    np.savetxt("b.txt", 1.05 * DISTANCES_MPC)
    shared = format_toml(KEYS | {"name": None, "Simulated": True})
    Path("two.toml").write_text(f'{shared}[[siren]]\nname = "$A"\n[[siren]]\nname = "B"\nsamples = "b.txt"\n')
    write_bright_siren(sirenkit.BrightSiren("near", DISTANCES_MPC / 11, 3017.0, 166.0), "near.h5")

    def run_summary(*files):
        assert main(["summary", RUN, "--json", *(f"--bright={file}" for file in files)]) == 0
        return json.loads(capsys.readouterr().out)

    one, three = run_summary("near.h5"), run_summary("near.h5", "two.toml")
    assert three["bright_sirens"] == ["GW170817", "$A", "B"]
    assert three["notes"] == [*one["notes"], "the data are SIMULATED for $A, B"]
    widths = [item["combined"]["high"] - item["combined"]["low"] for item in (one, three)]
    assert widths[1] < 0.75 * widths[0]
    assert main(["summary", RUN, "--bright", "two.toml"]) == 0
    assert "H0 with $A, B: mode" in capsys.readouterr().out
    figure = h0_figure({"run": sirenkit.load_run(RUN)}, sirenkit.read_bright_sirens("two.toml"))
    assert figure.axes[0].get_legend().get_texts()[-1].get_text() == r"\$A, B (simulated)"
