"""The labels, excluded events and presets of a fetch, and the releases of O4, on the loopback server."""

import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lvk_files
import sirenkit
from mirror import write_to_bytes
from sirenkit.catalog import Events, Samples
from sirenkit.catalog.lvk_events import LVK_EVENTS
from sirenkit.catalog.matching import match_selections
from sirenkit.cli import main
from sirenkit.errors import InputError
from sirenkit.releases import CATALOGS, assemble, list_pending_downloads, registry
from sirenkit.releases.cache import DownloadCache
from sirenkit.releases.download import DownloadError

XPHM, SPIN_TAYLOR = "C01:IMRPhenomXPHM", "C00:IMRPhenomXPHM-SpinTaylor"
O1_NAME, HEAVY_NAME, PART_2_NAME = "GW150914_095045", "GW231123_135430", "GW250114_082203"
LABELS = {
    O1_NAME: ("C01:Mixed", XPHM),
    HEAVY_NAME: ("C00:NRSur7dq4", "C00:Mixed", SPIN_TAYLOR),
    "GW240925_005809": ("C01:IMRPhenomXPHM-SpinTaylor", "C01:SEOBNRv5PHM"),
    "GW241009_022835": (SPIN_TAYLOR,),  # 0.97 false alarms a year
    PART_2_NAME: ("C00:NRSur7dq4", SPIN_TAYLOR),
}


def make_analysis(event, label):
    return lvk_files.make_synthetic_samples(10, [*(event + label).encode()])


def publish_injections(server, name):
    layout = f"o4-{name}"
    content = write_to_bytes(lvk_files.write_lvk_injections, lvk_files.make_synthetic_injections(120), layout)
    server.publish(CATALOGS[name].injections, content)


@pytest.fixture
def server(server, monkeypatch):
    """The mirror, for fetches of only the events and the injections."""
    monkeypatch.setattr(assemble, "_AUXILIARY_FILES", {})
    return server


@pytest.fixture
def paths(server, monkeypatch):
    """The server's path of each event of a gwtc-5.0 that is reduced to ``LABELS``."""
    monkeypatch.setitem(CATALOGS, "gwtc-5.0", replace(CATALOGS["gwtc-5.0"], events=tuple(LABELS)))
    publish_injections(server, "gwtc-5.0")
    paths = {}
    for event, labels in LABELS.items():
        file = registry.get_samples_file(event)[0]
        analyses = {label: make_analysis(event, label) for label in labels}
        file = replace(file, record="20348006") if event == PART_2_NAME else file
        paths[event] = server.publish(file, write_to_bytes(lvk_files.write_pesummary, analyses))
    return paths


def fetch_labels(output_directory, *options):
    """Fetch gwtc-5.0, check that each event has the samples of its recorded label, and return the labels."""
    assert main(["fetch", "gwtc-5.0", "--out", str(output_directory), "--overwrite", *options]) == 0
    events = sirenkit.read_events(output_directory / "events.h5")
    labels = {name: events.provenance[name]["source_label"] for name in events.names}
    for name, samples in events.items():
        assert_array_equal(samples.m1_det, make_analysis(name, labels[name]).m1_det)
    return labels


def test_gwtc5_reads_both_records_with_the_default_labels_and_its_prior(paths, tmp_path):
    assert fetch_labels(tmp_path) == {event: labels[0] for event, labels in LABELS.items()}
    samples = dict(sirenkit.read_events(tmp_path / "events.h5").items())[PART_2_NAME]
    ratio = samples.prior / lvk_files.compute_source_frame_prior(samples.d_l_mpc)
    assert_allclose(ratio, ratio[0], rtol=1e-6)
    assert list_pending_downloads("gwtc-5.0") == {}


def test_a_file_in_neither_record_is_reported(paths, monkeypatch):
    monkeypatch.setitem(CATALOGS, "gwtc-5.0", replace(CATALOGS["gwtc-5.0"], events=("GW240413_022019",)))
    with pytest.raises(DownloadError, match=r"20348005 or 20348006 has no file .*GW240413_022019"):
        list_pending_downloads("gwtc-5.0")


def test_other_labels_give_other_samples_without_a_request(server, paths, tmp_path, capsys):
    fetch_labels(tmp_path)
    server.requests.clear()
    labels = ["C00:Mixed", "c01:seobnrv5phm", SPIN_TAYLOR, XPHM]
    actual = fetch_labels(tmp_path, *(f"--label={label}" for label in labels))
    assert list(actual.values()) == [XPHM, "C00:Mixed", "C01:SEOBNRv5PHM", SPIN_TAYLOR, SPIN_TAYLOR]
    assert fetch_labels(tmp_path)[O1_NAME] == "C01:Mixed"
    assert main(["fetch", "gwtc-5.0", "--dry-run", "--label", XPHM]) == 1
    assert f"has no analysis {XPHM}; add a --label from {SPIN_TAYLOR}, C00:Mixed" in capsys.readouterr().err
    assert server.requests == []


def test_a_mistyped_label_stops_at_the_first_event_and_keeps_its_download(server, paths, tmp_path):
    with pytest.raises(InputError, match=f"{O1_NAME}.*: has no analysis XPHM; add a --label from {XPHM}"):
        sirenkit.fetch("gwtc-5.0", tmp_path, labels="XPHM")
    assert paths[HEAVY_NAME] not in server.requests
    fetch_labels(tmp_path)
    assert server.requests.count(paths[O1_NAME]) == 1


def test_an_unreadable_analysis_fails_only_the_fetch_that_chooses_it(server, paths, tmp_path):
    samples = make_analysis(O1_NAME, "C01:Mixed")
    analyses = {"C01:Mixed": samples, XPHM: replace(samples, m1_det=-samples.m1_det)}
    server.publish(registry.get_samples_file(O1_NAME)[0], write_to_bytes(lvk_files.write_pesummary, analyses))
    assert fetch_labels(tmp_path)[O1_NAME] == "C01:Mixed"
    with pytest.raises(InputError, match=f"{O1_NAME}.*{XPHM}"):
        sirenkit.fetch("gwtc-5.0", tmp_path, preset="cosmology", overwrite=True)


def test_an_earlier_cache_serves_only_the_default_labels_of_the_same_release(paths, tmp_path):
    o1_file, heavy_file = (registry.get_samples_file(event)[0] for event in (O1_NAME, HEAVY_NAME))
    first_version = f"16053484/IGWN-GWTC4p0-0f954158d_720-{HEAVY_NAME}-combined_PEDataRelease.hdf5"
    for event, stem in ((O1_NAME, f"{o1_file.record}/{o1_file.name}"), (HEAVY_NAME, first_version)):
        path = DownloadCache().directory / f"{stem}.reduced.h5"
        path.parent.mkdir(parents=True)
        sirenkit.write_events(Events.from_samples({event: make_analysis(event, LABELS[event][0])}), path)
    assert {o1_file.name, heavy_file.name} & set(list_pending_downloads("gwtc-5.0")) == {heavy_file.name}
    assert fetch_labels(tmp_path, "--preset", "cosmology")[O1_NAME] == XPHM


def test_a_damaged_index_is_reported(paths, tmp_path):
    fetch_labels(tmp_path)
    next(DownloadCache().directory.glob("*/*.labels.json")).write_text("[")
    with pytest.raises(InputError, match=r"labels\.json: is not a JSON list of labels; delete it"):
        list_pending_downloads("gwtc-5.0")


def test_excluded_events_are_recorded_and_not_downloaded(server, paths, tmp_path, capsys):
    options = ["--exclude", "gw250114, GW150914,", "--exclude", PART_2_NAME]
    assert main(["fetch", "gwtc-5.0", "--dry-run", *options]) == 0
    assert re.findall(r"GW\d+_\d+", capsys.readouterr().out) == list(LABELS)[1:-1]
    assert list(fetch_labels(tmp_path, *options)) == list(LABELS)[1:-1]
    assert not {paths[O1_NAME], paths[PART_2_NAME]} & set(server.requests)
    assert sirenkit.read_events(tmp_path / "events.h5").selection.exclude == (O1_NAME, PART_2_NAME)
    assert sirenkit.read_injections(tmp_path / "injections.h5").selection.exclude == ()


def test_exclusions_add_to_the_preset_and_labels_replace_its_own(paths, tmp_path):
    expected = {O1_NAME: XPHM, "GW240925_005809": "C01:IMRPhenomXPHM-SpinTaylor", PART_2_NAME: SPIN_TAYLOR}
    assert fetch_labels(tmp_path, "--preset", "cosmology") == expected
    options = ["--exclude", "GW240925_005809", "--label", "C01:Mixed", "--label", "C00:NRSur7dq4"]
    actual = fetch_labels(tmp_path, "--preset", "cosmology", *options)
    assert actual == {O1_NAME: "C01:Mixed", PART_2_NAME: "C00:NRSur7dq4"}


@pytest.mark.parametrize(("name", "expected_count"), [("gwtc-4.0", 137), ("gwtc-5.0", 231)])
def test_the_cosmology_preset_has_the_published_count_and_matching_selections(
    server, tmp_path, monkeypatch, name, expected_count
):
    """The events' files are empty, and their reduction is stubbed by samples at the published medians."""

    def import_medians(paths, max_samples):
        samples = {}
        for event in (LVK_EVENTS[re.search(r"GW\d+_\d+", path.name)[0]] for path in paths):
            m_det, d_l_mpc = np.outer([event.total_mass_det_msun / 2, event.d_l_mpc], [0.99, 1.01])
            samples[event.name] = Samples(m_det, m_det, d_l_mpc, d_l_mpc**2)
        return Events.from_samples(samples)

    publish_injections(server, name)
    for event in CATALOGS[name].events:
        server.publish(registry.get_samples_file(event)[0], b"")
    assert len(list_pending_downloads(name, preset="cosmology")) == expected_count + 1

    download_fn = DownloadCache.populate
    monkeypatch.setattr(DownloadCache, "populate", lambda self, x, **kw: download_fn(self, x[:1], **kw))
    monkeypatch.setattr(assemble, "import_events", import_medians)
    events_path, injections_path = sirenkit.fetch(name, tmp_path, preset="cosmology", progress=False)
    events, injections = sirenkit.read_events(events_path), sirenkit.read_injections(injections_path)
    assert len(events) == expected_count
    assert events.selection == replace(injections.selection, exclude=(HEAVY_NAME,))
    assert (injections.selection.max_far_per_yr, injections.selection.min_snr_o1_o2) == (0.25, 10)
    assert injections.selection.runs[-1] == ("O4b" if name == "gwtc-5.0" else "O4a")
    assert match_selections(events, injections) == []


@pytest.mark.parametrize("options", [{"labels": 3}, {"exclude": None}, {"exclude": [150914]}])
def test_names_must_be_strings(server, options):
    with pytest.raises(InputError, match="must be a string or a sequence of strings"):
        list_pending_downloads("gwtc-3", **options)


def test_check_events_rejects_a_selection(server, capsys):
    assert main(["fetch", "gwtc-5.0", "--check-events", "--preset", "cosmology"]) == 1
    assert "--check-events takes no --label, --exclude or --preset" in capsys.readouterr().err
