"""One merger under two names is rejected, and distinct mergers are accepted."""

from dataclasses import replace

import h5py
import numpy as np
import pytest

import sirenkit
from cosmologies import make_synthetic_run
from sirenkit import BrightSiren, InputError
from sirenkit.catalog import Origin, Samples
from sirenkit.catalog.bright import validate_sirens
from sirenkit.catalog.fingerprints import fingerprint_events

DISTANCES_MPC = np.random.default_rng(0).lognormal(np.log(400), 0.2, 5000)
SUBSETS = {
    "all": DISTANCES_MPC,
    "first rows": DISTANCES_MPC[:100],
    "last half": DISTANCES_MPC[2500:],
    "random third": np.random.default_rng(1).permutation(DISTANCES_MPC)[:1700],
    "float32": DISTANCES_MPC[::3].astype(np.float32).astype(float),
    "rounded": DISTANCES_MPC[:2000].round(3),
}


def make_siren(name, d_l_mpc, **changes):
    return replace(BrightSiren(name, d_l_mpc, 26_000.0, 300.0), **changes)


def make_gw170817(name, seed, velocity_km_s=3017.0, **changes):
    d_l_mpc = 50 - np.random.default_rng(seed).gamma(4, 2.5, 1000)
    return make_siren(name, d_l_mpc, velocity_km_s=velocity_km_s, **changes)


def make_constants(name, d_l_mpc, mass_det=30.0, **provenance):
    masses = np.full(len(d_l_mpc), mass_det)
    events = sirenkit.Events.from_samples({name: Samples(masses, masses, d_l_mpc, d_l_mpc**2)})
    events = replace(events, provenance={name: provenance})
    return {"event_names": np.array(events.names)} | fingerprint_events(events)


@pytest.mark.parametrize("subset", SUBSETS)
def test_shared_samples_are_rejected(subset):
    for first, second in ((DISTANCES_MPC, SUBSETS[subset]), (SUBSETS[subset], DISTANCES_MPC)):
        with pytest.raises(InputError, match="as siren a and as siren b, with the same samples"):
            validate_sirens([make_siren("a", first), make_siren("b", second)])
        with pytest.raises(InputError, match="as dark in the run and as siren b, with the same samples"):
            validate_sirens(make_siren("b", second), make_constants("dark", first))


@pytest.mark.parametrize("sample_count", [100, 3000])
@pytest.mark.parametrize("grid", ["float64", "float32", "0.1", "0.001", "logarithmic", "cubic", "repeats"])
def test_independent_samples_of_one_distribution_are_accepted(grid, sample_count):
    rng = np.random.default_rng(2)
    round_fn = {
        "float64": lambda x: x,
        "float32": lambda x: x.astype(np.float32),
        "0.1": lambda x: x.round(1),
        "0.001": lambda x: x.round(3),
        "logarithmic": lambda x: np.exp(np.log(x).round(3)),
        "cubic": lambda x: np.cbrt((x**3).round(-5)),
        "repeats": lambda x: np.repeat(x[::4], 4),
    }[grid]
    sirens = [make_siren(f"S{i}", round_fn(rng.lognormal(6, 0.3, sample_count))) for i in range(60)]
    assert validate_sirens(sirens) == tuple(sirens)


@pytest.mark.parametrize(
    ("first", "second"),
    [("GW170817", "AT 2017gfo"), ("GRB 170817A", "SSS17a"), ("GW170817", "gw170817_highspin"), ("a", "b")],
)
def test_gw170817_is_recognised_under_any_name(first, second):
    sirens = [make_gw170817(first, 0), make_gw170817(second, 1, velocity_km_s=3327.0)]
    with pytest.raises(InputError, match=r"appears twice.*GW170817"):
        validate_sirens(sirens)
    with pytest.raises(InputError, match=r"appears twice, as GW170817 in the run"):
        validate_sirens(sirens[1], {"event_names": np.array(["GW170817"])})
    dark = make_constants("dark", sirens[0].d_l_mpc, mass_det=1.1976 * 2**0.2)
    with pytest.raises(InputError, match="as dark in the run"):
        validate_sirens(sirens[1], dark)
    assert validate_sirens(sirens[1], dark, run_is_simulated=True) == (sirens[1],)


def test_mergers_that_only_resemble_gw170817_are_accepted():
    sirens = [
        make_gw170817("GW170817", 0),
        make_gw170817("GW170817-like", 1, simulated=True),
        make_gw170817("another host", 2, velocity_km_s=2000.0),
        make_siren("GW170817 at 400 Mpc", DISTANCES_MPC),
    ]
    assert validate_sirens(sirens, {"event_names": np.array(["GW170818"])}) == tuple(sirens)


def test_two_analyses_of_one_file_are_rejected_and_two_datasets_accepted(tmp_path):
    analyses = {"IMRPhenomPv2_posterior": DISTANCES_MPC[:2500], "SEOBNRv3_posterior": DISTANCES_MPC[2500:]}
    fields = "luminosity_distance_Mpc,m1_detector_frame_Msun,m2_detector_frame_Msun"
    with h5py.File(tmp_path / "samples.h5", "w") as file:
        for label, d_l_mpc in analyses.items():
            file[label] = np.rec.fromarrays([d_l_mpc, d_l_mpc / 10, d_l_mpc / 20], names=fields)
            file[f"mock/{label}"] = d_l_mpc

    def read_sirens(key, prefix):
        entries = [f'[[siren]]\nname = "{label}"\n{key} = "{prefix}{label}"\n' for label in analyses]
        (tmp_path / "sirens.toml").write_text(
            'samples = "samples.h5"\nprior = "euclidean"\nredshift = 0.09\nredshift_error = 0.001\n'
            f"peculiar_velocity_error_km_s = 0\nhorizon_mpc = 900\n{''.join(entries)}"
        )
        return sirenkit.read_bright_sirens(tmp_path / "sirens.toml")

    with pytest.raises(InputError, match="from the same source file"):
        read_sirens("label", "")
    assert [siren.name for siren in read_sirens("column", "mock/")] == list(analyses)


def test_a_saved_run_recognises_the_source_file_of_its_event(tmp_path):
    run = make_synthetic_run("plg", {"H0": np.random.default_rng(0).uniform(20, 140, (2, 500))})
    constants = make_constants("dark", DISTANCES_MPC[:2500], source_sha256="ab" * 32)
    replace(run, constants=constants).save(tmp_path / "run.nc")
    run, siren = sirenkit.load_run(tmp_path / "run.nc"), make_siren("bright", DISTANCES_MPC[2500:])
    assert run.summary(siren)["bright_sirens"] == ["bright"]
    with pytest.raises(InputError, match="as dark in the run and as siren bright, from the same source file"):
        run.summary(replace(siren, samples_origin=Origin("samples.h5", "ab" * 32)))
