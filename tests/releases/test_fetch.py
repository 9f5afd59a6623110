"""Whole catalogues, from the loopback server to the files that a fit reads."""

import csv
import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lvk_files
import sirenkit
from mirror import POWER_LAW_PEAK, write_to_bytes
from sirenkit._internal.files import reserve_output
from sirenkit.catalog.selection import Detection, Selection
from sirenkit.catalog.types import REQUIRED_FIELDS, SPIN_COLUMNS
from sirenkit.cli import main
from sirenkit.errors import InputError
from sirenkit.releases import CATALOGS, check_event_list, gwosc_events, powerlawpeak, registry
from sirenkit.releases.cache import CacheEntry, DownloadCache
from sirenkit.releases.eventlist import select_event_names

FILES = ["GW170817_GWTC-1.hdf5", "events.h5", "injections.h5", "lvk_powerlawpeak.h5"]
NAMES = ("GW150914_095045", "GW151012_095443", "GW190521_030229", "GW190521_074359", "GW200129_065458")
O4_NAME = "GW231123_135430"
GWOSC = """name,catalog,gps,far,network_matched_filter_snr,mass_2_source
GW150914,GWTC-1-confident,1126259462.4,1e-7,25,30
GW151012,GWTC-1-confident,1128678900.4,0.01,10,14
GW151012,GWTC-2.1-confident,1128678900.4,0.01,9,14
GW190521,GWTC-2.1-confident,1242442967.4,0.5,14,60
GW190521_074359,GWTC-2.1-confident,1242459857.5,1e-5,25,33
GW190814,GWTC-2.1-confident,1249852257,1e-5,25,2.6
GW200129_065458,GWTC-3-confident,1264316116.4,1e-5,26,29
GW200210_092254,GWTC-3-confident,1265361792.9,1.2,8,5
GW200301_000000,GWTC-3-confident,1267056018,0.1,8,
170720,GWTC-1-marginal,1184625889.8,10.75,13,
GW190531_023648,GWTC-2.1-marginal,1243305426.3,0.41,10,
GW200105_162426,GWTC-3-marginal,1262276684,0.2,13.7,1.9
"""
PLG = {
    "H0": 75, "Om0": 0.3, "alpha": 3.4, "beta": 1.1, "mmin": 4, "mmax": 110, "delta_m": 4, "mu_g": 34,
    "sigma_g": 4, "lambda_peak": 0.04, "gamma": 2.7, "kappa": 3, "zp": 2, "R0": 17,
}  # fmt: skip


@pytest.fixture(scope="module")
def bands(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bands")
    (directory / "archive").write_bytes(write_to_bytes(lvk_files.write_power_law_peak, POWER_LAW_PEAK))
    powerlawpeak.reduce_power_law_peak(directory / "archive", directory / "reduced.h5")
    with h5py.File(directory / "reduced.h5") as file:
        return {name: values[()] for name, values in file["bands"].items()}


@pytest.fixture
def server(server, bands, monkeypatch):
    """The mirror, with the bands of its Power Law + Peak file compiled and computed only once."""
    monkeypatch.setattr(powerlawpeak, "compute_bands", lambda samples: bands)
    return server


@pytest.fixture
def events(server, monkeypatch):
    """Both catalogues, reduced to a few synthetic events, with a mock file for GW170817."""
    samples = {
        name: lvk_files.make_synthetic_samples(30, seed) for seed, name in enumerate((*NAMES, O4_NAME))
    }
    for name, event_names in (("gwtc-3", NAMES), ("gwtc-4.0", tuple(samples))):
        monkeypatch.setitem(CATALOGS, name, replace(CATALOGS[name], events=event_names))
        server.publish_catalog(name, samples, lvk_files.make_synthetic_injections(), b"stand-in")
    mock_file = replace(registry.GW170817, checksum=f"sha256:{hashlib.sha256(b'stand-in').hexdigest()}")
    monkeypatch.setitem(sirenkit.releases.assemble._AUXILIARY_FILES, mock_file.name, CacheEntry(mock_file))
    server.publish_gwosc(csv.DictReader(GWOSC.splitlines()))
    return samples


def run_fetch(out, *options, name="gwtc-3"):
    return main(["fetch", name, "--out", str(out), *options])


def test_a_second_run_needs_no_network(server, events, tmp_path):
    assert run_fetch(tmp_path / "a") == 0
    server.requests.clear()
    assert run_fetch(tmp_path / "a") == run_fetch(tmp_path / "b") == 0
    assert server.requests == []
    assert sorted(path.name for path in (tmp_path / "a").iterdir()) == FILES
    assert all((tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes() for name in FILES)
    read = sirenkit.read_events(tmp_path / "a/events.h5")
    assert read.names == NAMES
    for name, samples in read.items():
        for field in REQUIRED_FIELDS:
            assert_array_equal(getattr(samples, field), getattr(events[name], field))
        assert read.provenance[name]["source_label"] == "C01:IMRPhenomXPHM"
        assert read.provenance[name]["source_file"] == registry.get_samples_file(name)[0].name
    with h5py.File(tmp_path / "a/lvk_powerlawpeak.h5") as file:
        assert_array_equal(file["hyperposterior/rate_lvk"], POWER_LAW_PEAK["rate"])


def test_gwtc4_reuses_earlier_events_and_has_its_own_prior(server, events, tmp_path, capsys):
    run_fetch(tmp_path / "3")
    capsys.readouterr()
    assert main(["fetch", "GWTC-4.0", "--dry-run"]) == 0
    listed = [line.split("MB  ")[1] for line in capsys.readouterr().out.splitlines()]
    assert listed == [
        CATALOGS["gwtc-4.0"].injections.name,
        registry.get_samples_file(O4_NAME)[0].name,
        "in all",
    ]
    assert run_fetch(tmp_path / "4", name="GWTC-4.0") == 0
    read = dict(sirenkit.read_events(tmp_path / "4/events.h5").items())
    ratio = read[O4_NAME].prior / lvk_files.compute_source_frame_prior(read[O4_NAME].d_l_mpc)
    assert_allclose(ratio, ratio[0], rtol=1e-6)
    assert_array_equal(read[NAMES[0]].prior, events[NAMES[0]].prior)


def test_the_cosmo_and_nocosmo_files_have_separate_cache_entries(server, events, tmp_path, monkeypatch):
    run_fetch(tmp_path / "nocosmo")
    original_fn, (remote_file, labels) = registry.get_samples_file, registry.get_samples_file(NAMES[0])
    cosmo_file = replace(remote_file, name=remote_file.name.replace("nocosmo", "cosmo"))
    server.publish(cosmo_file, write_to_bytes(lvk_files.write_pesummary, {"C01:Mixed": events[NAMES[0]]}))
    monkeypatch.setattr(
        registry,
        "get_samples_file",
        lambda name: (cosmo_file, labels) if name == NAMES[0] else original_fn(name),
    )
    run_fetch(tmp_path / "cosmo")
    provenance = sirenkit.read_events(tmp_path / "cosmo/events.h5").provenance
    assert [provenance[name]["source_prior"].split()[0] for name in NAMES[:2]] == [
        "source-frame",
        "euclidean",
    ]


def test_other_files_are_replaced_only_when_asked(events, tmp_path, capsys):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/injections.h5").write_text("mine")
    assert run_fetch(tmp_path / "out") == 1
    assert "injections.h5: exists with other content" in capsys.readouterr().err
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]
    assert run_fetch(tmp_path / "out", "--overwrite", "--samples", "7") == 0
    assert list(sirenkit.read_events(tmp_path / "out/events.h5").counts) == [7] * 5


@pytest.mark.parametrize("name", ["gwtc-3", "gwtc-4.0"])
def test_fetched_injections_keep_their_masses_and_weights(events, tmp_path, name):
    assert run_fetch(tmp_path / "out", name=name) == 0
    actual = sirenkit.read_injections(tmp_path / "out/injections.h5")
    expected = lvk_files.make_synthetic_injections()
    for field in REQUIRED_FIELDS:
        assert_allclose(getattr(actual.samples, field), getattr(expected.samples, field), rtol=1e-5)
    assert actual.total_generated == expected.total_generated
    assert actual.analysis_time_yr == pytest.approx(expected.analysis_time_yr)


def test_thresholds_cut_events_and_injections_alike(server, events, tmp_path):
    assert run_fetch(tmp_path / "out", "--max-far", "0.001", "--min-snr", "10.4") == 0
    fetched_events = sirenkit.read_events(tmp_path / "out/events.h5")
    injections = sirenkit.read_injections(tmp_path / "out/injections.h5")
    assert fetched_events.names == (NAMES[0], *NAMES[3:])
    assert len(injections.samples) == 20
    assert fetched_events.selection == injections.selection
    assert (injections.selection.max_far_per_yr, injections.selection.min_snr_o1_o2) == (0.001, 10.4)
    assert not [path for path in server.requests if "gwosc" in path]


def test_events_carry_their_statistics_and_the_selection(events, tmp_path):
    assert run_fetch(tmp_path / "out") == 0
    fetched = sirenkit.read_events(tmp_path / "out/events.h5")
    assert tuple(fetched.detections) == NAMES
    assert fetched.detections["GW190521_030229"] == Detection(14.3, 0.0013, 1242442967.4, "O3a")
    assert fetched.selection == Selection(max_far_per_yr=1, min_snr_o1_o2=10, runs=("O1", "O2", "O3"))


def test_events_stored_without_spins_are_reused_until_deleted(server, events, tmp_path, capsys):
    run_fetch(tmp_path / "before")
    remote_file, labels = registry.get_samples_file(NAMES[0])
    values = {"a_1": 0.5, "a_2": 0.25, "cos_tilt_1": 0.5, "cos_tilt_2": -1.0, "ra": 2.0, "dec": -0.3}
    samples = replace(events[NAMES[0]], columns={name: np.full(30, value) for name, value in values.items()})
    path = server.publish(remote_file, write_to_bytes(lvk_files.write_pesummary, {labels[0]: samples}))
    assert run_fetch(tmp_path / "before") == 0
    assert server.requests.count(path) == 1
    assert f"5 of 5 events, such as {NAMES[0]}, are stored without spins" in capsys.readouterr().err

    for reduced_path in (DownloadCache().directory / remote_file.record).glob(
        f"{remote_file.name}*.reduced.h5"
    ):
        reduced_path.unlink()
    assert run_fetch(tmp_path / "after") == 0
    assert f"4 of 5 events, such as {NAMES[1]}, are stored without spins" in capsys.readouterr().err
    fetched = dict(sirenkit.read_events(tmp_path / "after/events.h5").items())
    columns, q = fetched[NAMES[0]].columns, samples.m2_det / samples.m1_det
    assert set(columns) == {*SPIN_COLUMNS, "ra", "dec"}
    for name, expected in (values | {"chi_eff": 0.25 * (1 - q) / (1 + q)}).items():
        assert_allclose(columns[name], expected)
    assert np.isnan(fetched[NAMES[1]].get_column("chi_eff")).all()


def test_a_rate_equal_to_the_threshold_passes():
    names = select_event_names("gwtc-3", sirenkit.Thresholds(max_far_per_yr=0.25))
    assert len(names) == 62
    assert "GW191127_050227" in names


def test_the_second_of_two_writers_fails_before_any_download(server, events, tmp_path, capsys):
    with reserve_output(tmp_path / "injections.h5", overwrite=False), ThreadPoolExecutor() as executor:
        assert executor.submit(run_fetch, tmp_path, "--overwrite").result() == 1
    assert "injections.h5: is being written by another process" in capsys.readouterr().err
    assert server.requests == []


def test_a_link_to_a_stored_file_is_not_overwritten(events, tmp_path, capsys):
    run_fetch(tmp_path / "a")
    stored_path = DownloadCache().get_path(CacheEntry(CATALOGS["gwtc-3"].injections))
    content = stored_path.read_bytes()
    (tmp_path / "injections.h5").symlink_to(stored_path)
    assert run_fetch(tmp_path, "--overwrite") == 1
    assert "is the same file as the input" in capsys.readouterr().err
    assert stored_path.read_bytes() == content


def test_a_binary_black_hole_of_a_marginal_list_is_named(server, events):
    rows = GWOSC + "GW200102_030405,GWTC-3-marginal,1261969463,0.2,9,20"
    server.publish_gwosc(csv.DictReader(rows.splitlines()))
    with pytest.raises(InputError, match=r"sirenkit's: none\. Only in GWOSC's: GW200102_030405$"):
        check_event_list("gwtc-3")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gwtc-4", [], "unknown catalogue 'gwtc-4'; did you mean gwtc-4.0?"),
        ("gwtc-3", ["--max-far", "2"], "looser thresholds"),
        ("gwtc-3", ["--min-snr", "nan"], "min_snr must be a number above 0, not nan"),
        ("gwtc-3", ["--exclude", "GW231123"], "gwtc-3: has no event 'GW231123' to exclude"),
        ("gwtc-3", ["--exclude", "GW190828"], "did you mean GW190828_063405 or GW190828_065509?"),
        ("gwtc-3", ["--exclude", ",".join(CATALOGS["gwtc-3"].events)], "lists every event"),
        ("gwtc-3", ["--label", " "], "must not be empty"),
        ("gwtc-3", ["--preset", "cosmology"], "is for gwtc-4.0 and gwtc-5.0, not gwtc-3"),
        ("gwtc-5.0", ["--preset", "cosmo"], "unknown preset 'cosmo'; did you mean cosmology?"),
        ("gwtc-5.0", ["--preset", "cosmology", "--min-snr", "11"], "sets the thresholds"),
        ("gwtc-3", ["--samples", "0"], "max_samples must be an integer from 1 to 50,000, not 0"),
    ],
)
def test_an_invalid_request_downloads_nothing(server, tmp_path, capsys, name, options, message):
    assert run_fetch(tmp_path / "out", *options, name=name) == 1
    assert message in capsys.readouterr().err
    assert server.requests == []


def test_the_list_is_checked_by_membership_not_length(events, monkeypatch):
    assert check_event_list("gwtc-3") == list(NAMES)
    monkeypatch.setitem(
        CATALOGS, "gwtc-3", replace(CATALOGS["gwtc-3"], events=(*NAMES[1:], "GW190814_211039"))
    )
    with pytest.raises(InputError, match=r"sirenkit's: GW190814_211039\. Only in GWOSC's: GW150914_095045$"):
        check_event_list("gwtc-3")


def test_a_failure_of_gwosc_is_reported(server, capsys):
    assert main(["fetch", "gwtc-3", "--check-events"]) == 1
    assert "the list GWTC-1-marginal cannot be read: 404" in capsys.readouterr().err


def test_the_committed_lists_hold_each_run_and_no_neutron_star():
    names = CATALOGS["gwtc-5.0"].events
    assert list(names) == sorted(set(names))
    run_starts = np.searchsorted(names, ["GW", "GW16", "GW19", "GW1911", "GW23", "GW2404", "GW26"])
    assert np.diff(run_starts).tolist() == [3, 7, 36, 23, 84, 104]
    others = ("170817", "190425", "190426", "190814", "190917", "200105", "200115", "230518", "230529")
    assert not [name for name in names if name[2:8] in others]
    assert CATALOGS["gwtc-3"].events == names[:69]
    assert CATALOGS["gwtc-4.0"].events == names[:153]


def test_real_gwosc_lists_give_the_committed_events(server, gwtc3):
    with (gwtc3 / "gwosc_event_versions.csv").open() as stream:
        server.publish_gwosc(csv.DictReader(stream))
    assert gwosc_events("gwtc-3") == list(CATALOGS["gwtc-3"].events)


def compute_log_likelihoods(events, injections):
    model = sirenkit.model("plg")
    return np.array([sirenkit.log_likelihood(events, injections, model, PLG | {"H0": h0}) for h0 in (55, 90)])


@pytest.fixture(scope="module")
def real_catalog(gwtc3):
    """Every ninth event, which covers each run from O1 to O3b, and all the injections."""
    events = sirenkit.read_events(gwtc3 / "events.h5")
    return events.take(np.arange(len(events)) % 9 == 0), sirenkit.read_injections(gwtc3 / "injections.h5")


def test_real_gwtc3_round_trip_gives_the_same_likelihood(server, gwtc3, real_catalog, tmp_path, monkeypatch):
    monkeypatch.setitem(CATALOGS, "gwtc-3", replace(CATALOGS["gwtc-3"], events=real_catalog[0].names))
    server.publish_catalog(
        "gwtc-3", dict(real_catalog[0].items()), real_catalog[1], (gwtc3 / FILES[0]).read_bytes()
    )
    out = sirenkit.fetch("gwtc-3", tmp_path / "out", progress=False)
    before = compute_log_likelihoods(*real_catalog)
    assert np.isfinite(before).all()
    after = compute_log_likelihoods(sirenkit.read_events(out[0]), sirenkit.read_injections(out[1]))
    assert_allclose(after, before, rtol=0, atol=1e-5)


def test_real_gwtc3_round_trip_in_the_o4_layouts(server, gwtc3, real_catalog, tmp_path, monkeypatch):
    """Under O4a's names the same samples get the source-frame prior, which is known up to a constant."""
    events = replace(real_catalog[0], names=CATALOGS["gwtc-4.0"].events[-len(real_catalog[0]) :])
    monkeypatch.setitem(CATALOGS, "gwtc-4.0", replace(CATALOGS["gwtc-4.0"], events=events.names))
    server.publish_catalog("gwtc-4.0", dict(events.items()), real_catalog[1], (gwtc3 / FILES[0]).read_bytes())
    out = sirenkit.fetch("gwtc-4.0", tmp_path / "out", progress=False)
    samples = replace(events.samples, prior=lvk_files.compute_source_frame_prior(events.samples.d_l_mpc))
    before = compute_log_likelihoods(replace(events, samples=samples), real_catalog[1])
    after = compute_log_likelihoods(sirenkit.read_events(out[0]), sirenkit.read_injections(out[1]))
    assert np.diff(after) == pytest.approx(np.diff(before), abs=1e-5)


def test_bands_integrate_to_the_merger_rate(bands):
    mean_rate = np.mean(POWER_LAW_PEAK["rate"])
    assert np.trapezoid(bands["Rm_med"] / bands["ms"], bands["ms"]) == pytest.approx(mean_rate, rel=0.02)
    assert np.trapezoid(bands["Rq_med"], bands["qs"]) == pytest.approx(mean_rate, rel=0.02)
    assert_allclose(bands["Rz_med"], (16 * (1 + bands["zs"]) ** 2.8 + 18 * (1 + bands["zs"]) ** 3) / 2)


def test_bands_match_those_of_the_lvk(gwtc3):
    with h5py.File(gwtc3 / "lvk_powerlawpeak.h5") as file:
        actual = powerlawpeak.compute_bands(
            {name: values[()] for name, values in file["hyperposterior"].items()}
        )
        expected = {name: values[()] for name, values in file["bands"].items()}
    assert actual.keys() == expected.keys()
    # From 100 samples, against all 11,184. The scatter of so few is several per cent.
    for name, rows in (("Rm_med", slice(70, 600)), ("Rq_med", slice(200, None)), ("Rz_med", slice(50))):
        assert_allclose(actual[name][rows], expected[name][rows], rtol=0.15)
