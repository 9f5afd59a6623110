"""Cutting both files by one rule, and detecting files that were cut differently."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sirenkit
from sirenkit import Detection, Events, Injections, InputError, Samples, Selection, select
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.catalog.lvk_events import LVK_EVENTS, RUN_WINDOWS_GPS
from sirenkit.catalog.matching import compute_reference_weights, describe_selection, match_selections
from sirenkit.cli import main

MEMBERS = [event for event in LVK_EVENTS.values() if event.is_catalog_member and event.name < "GW23"]


def make_samples(rng, count, total_mass=60.0, d_l_mpc=1000.0):
    m1, m2, d_l = np.array([[0.55 * total_mass], [0.45 * total_mass], [d_l_mpc]]) * rng.uniform(
        0.98, 1.02, (3, count)
    )
    return Samples(m1, m2, d_l, d_l**2)


def draw_statistics(rng, count, runs=("O3a", "O3b")):
    labels = rng.choice(runs, count)
    start, end = np.transpose([RUN_WINDOWS_GPS.get(run, (1e9, 2e9)) for run in labels])
    return {
        "snr": 8 / rng.random(count) ** (1 / 3),
        "far_per_yr": 10 ** rng.uniform(-4, 0, count),
        "gps_time": rng.uniform(start, end),
        "observing_run": labels,
    }


def make_catalog(seed=0, runs=("O3a", "O3b"), event_count=80):
    """Unnamed events and injections whose statistics follow one distribution."""
    rng = np.random.default_rng(seed)
    events = Events.from_samples({f"E{i:03}": make_samples(rng, 5) for i in range(event_count)})
    rows = zip(*(values.tolist() for values in draw_statistics(rng, event_count, runs).values()), strict=True)
    detections = {name: Detection(*row) for name, row in zip(events.names, rows, strict=True)}
    samples = replace(make_samples(rng, 4000), columns=draw_statistics(rng, 4000, runs))
    return replace(events, detections=detections), Injections(samples, 1e6, 2.0)


def make_lvk_catalog(keep_fn=lambda event: True, redshift_power=0):
    """Synthetic samples about the published medians, and injections that record nothing."""
    rng, samples = np.random.default_rng(0), {}
    for event in filter(keep_fn, MEMBERS):
        factor = (1 + LAL_PLANCK15.compute_redshift(np.array(event.d_l_mpc))) ** redshift_power
        samples[event.name] = make_samples(rng, 5, event.total_mass_det_msun * factor, event.d_l_mpc)
    return Events.from_samples(samples), Injections(make_samples(rng, 100), 1e6, 2.0)


def get_statistic(events, name):
    return np.array([getattr(events.detections[event], name) for event in events.names])


def write_catalog(directory, events, injections):
    directory.mkdir(exist_ok=True)
    sirenkit.write_events(events, directory / "events.h5")
    sirenkit.write_injections(injections, directory / "injections.h5")
    return ["--events", str(directory / "events.h5"), "--injections", str(directory / "injections.h5")]


def read_catalog(directory):
    return sirenkit.read_events(directory / "events.h5"), sirenkit.read_injections(
        directory / "injections.h5"
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(8, 12), st.floats(0.01, 1), st.sampled_from([None, ["o3a"], ["O3B"], ["O3"]]))
def test_select_keeps_the_rows_that_pass_and_their_weights(min_snr, max_far, runs):
    events, injections = make_catalog()
    cut_events, cut_injections = select(
        events, injections, min_snr=min_snr, max_far_per_yr=max_far, runs=runs
    )

    def passes(snr, far, run):
        return snr >= min_snr and far <= max_far and run.lower().startswith((runs or [""])[0].lower())

    expected = [k for k, d in events.detections.items() if passes(d.snr, d.far_per_yr, d.observing_run)]
    assert list(cut_events.names) == expected
    assert_array_equal(cut_events.samples.prior[:5], dict(events.items())[expected[0]].prior)
    columns = injections.samples.columns
    mask = list(map(passes, columns["snr"], columns["far_per_yr"], columns["observing_run"]))
    assert_array_equal(cut_injections.samples.prior, injections.samples.prior[mask])
    assert cut_injections.analysis_time_yr / cut_injections.total_generated == pytest.approx(2e-6, rel=1e-12)
    assert match_selections(cut_events, cut_injections) == []


def test_cuts_by_run_and_time_scale_the_observing_time():
    events, injections = make_catalog()
    o3a_days, o3b_days = 183.0, 147.083
    by_run = select(events, injections, runs="O3a")
    assert by_run[1].analysis_time_yr == pytest.approx(2 * o3a_days / (o3a_days + o3b_days), rel=1e-4)
    by_time = select(*by_run, max_gps_time=RUN_WINDOWS_GPS["O3a"][0] + 61 * 86400)
    assert by_time[1].analysis_time_yr == pytest.approx(by_run[1].analysis_time_yr / 3)
    assert select(events, injections, min_snr=10)[1].analysis_time_yr == 2
    other = select(*make_catalog(runs=("A", "B", "C", "D")), runs="a")[1]
    assert other.analysis_time_yr == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize("missing", [np.nan, np.inf])
def test_unsearched_early_runs_are_cut_on_snr_alone(missing):
    events, injections = make_catalog(runs=("O2", "O3a"))
    columns = dict(injections.samples.columns)
    early = columns["observing_run"] == "O2"
    searched = select(events, injections, min_snr=9, max_far_per_yr=0.01)[1]
    assert searched.samples.columns["far_per_yr"].max() <= 0.01
    columns["far_per_yr"] = np.where(early, missing, columns["far_per_yr"])
    injections = replace(injections, samples=replace(injections.samples, columns=columns))
    cut_events, cut_injections = select(events, injections, min_snr=9, max_far_per_yr=0.01)
    assert len(cut_injections.samples) == np.sum(
        (columns["snr"] >= 9) & (early | (columns["far_per_yr"] <= 0.01))
    )
    snr, far, run = (get_statistic(events, name) for name in ("snr", "far_per_yr", "observing_run"))
    assert len(cut_events) == np.sum((snr >= 9) & ((run == "O2") | (far <= 0.01)))


def test_a_limit_includes_its_value_in_single_precision():
    events, injections = make_catalog()
    columns = {"far_per_yr": np.full(4000, np.float32(0.1), float)}
    injections = replace(injections, samples=replace(injections.samples, columns=columns))
    assert len(select(events, injections, max_far_per_yr=0.1)[1].samples) == 4000


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"runs": "O4a"}, "has no injections in O4a, only in O3a, O3b"),
        ({"min_snr": 1e5}, "no injection passes"),
        ({"min_snr": -1}, "min_snr must be a number above 0, not -1"),
        ({"exclude": "E001,E999"}, "has no event 'E999' to exclude"),
    ],
)
def test_an_impossible_rule_is_an_error(rule, message):
    with pytest.raises(InputError, match=message):
        select(*make_catalog(), **rule)


def test_a_missing_statistic_is_an_error():
    events, injections = make_catalog()
    with pytest.raises(InputError, match="4,000 of 4,000 injections lack the snr"):
        select(events, replace(injections, samples=replace(injections.samples, columns={})), min_snr=9)
    with pytest.raises(InputError, match="event E000: lacks the attribute snr"):
        select(replace(events, detections={}), injections, min_snr=9)
    whole_run = replace(injections.samples, columns={"observing_run": np.full(4000, "O3")})
    with pytest.raises(InputError, match="injections lack the observing_run"):
        select(events, replace(injections, samples=whole_run), runs="O3a")
    assert len(select(events, replace(injections, samples=whole_run), runs="O3a,O3b")[0]) == 80


def test_named_events_are_cut_by_their_published_statistics():
    events, injections = make_lvk_catalog()[0], make_catalog(runs=("O1", "O2", "O3a", "O3b"))[1]
    cut = select(events, injections, max_far_per_yr=0.25, exclude="gw190521")
    assert len(cut[0]) == 61
    assert {"GW190521_074359", "GW191127_050227"} <= set(cut[0].names)
    assert match_selections(*cut) == []
    with pytest.raises(InputError, match=r"events were cut to FAR <= 0\.25/yr"):
        match_selections(cut[0], injections)
    with pytest.raises(InputError, match="7 of 69 events fail the injections' selection"):
        match_selections(events, cut[1])


def test_the_command_writes_the_rule_and_every_column(tmp_path, capsys):
    events, injections = make_catalog()
    spins = {"chi_eff": np.repeat(np.where(np.arange(80) % 2, 0.1, np.nan), 5)}
    events = replace(events, samples=replace(events.samples, columns=spins))
    files = write_catalog(tmp_path / "all", events, injections)
    rule = ["--min-snr", "9", "--runs", "O3b", "--exclude", "E000", "--exclude", "E001"]
    assert main(["select", *files, *rule, "--out", str(tmp_path / "cut"), "--json"]) == 0
    expected = select(events, injections, min_snr=9, runs=["O3b"], exclude=["E000", "E001"])
    printed = json.loads(capsys.readouterr().out)
    assert (printed["events"], printed["selection"]) == (
        len(expected[0]),
        "SNR >= 9; runs O3b; without E000, E001",
    )
    written = read_catalog(tmp_path / "cut")
    assert written[0].detections == expected[0].detections
    for actual, reference in zip(written, expected, strict=True):
        assert actual.selection == reference.selection
        np.testing.assert_equal(dict(actual.samples.columns), dict(reference.samples.columns))
    assert main(["select", *files, *rule, "--out", str(tmp_path / "all"), "--overwrite"]) == 1
    assert "same file as the input" in capsys.readouterr().err
    assert len(read_catalog(tmp_path / "all")[0]) == 80


def test_thresholds_in_the_provenance_are_the_selection(tmp_path):
    write_catalog(tmp_path, *make_lvk_catalog())
    with h5py.File(tmp_path / "injections.h5", "a") as file:
        file.attrs.update({"max_far_per_yr": "0.25", "min_snr": "11.0", "searches": "gstlal"})
    injections = read_catalog(tmp_path)[1]
    assert injections.selection == Selection(max_far_per_yr=0.25, min_snr_o1_o2=11)
    assert injections.provenance["min_snr"] == "11.0"


@pytest.mark.parametrize(
    ("name", "keep_fn", "message"),
    [
        ("snr", lambda x: x > 10, "no event has snr below 10"),
        ("far_per_yr", lambda x: x < 0.01, "no event has far_per_yr above 0.00"),
        ("observing_run", lambda x: x == "O3b", "no event (is from O3a|has gps_time below)"),
        ("gps_time", lambda x: x < 1.26e9, "no event has gps_time above 12"),
    ],
)
def test_an_unrecorded_cut_of_either_file_is_detected(name, keep_fn, message):
    events, injections = make_catalog()
    with pytest.raises(InputError, match=message):
        match_selections(events.take(keep_fn(get_statistic(events, name))), injections)
    cut = injections.samples.take(keep_fn(injections.samples.columns[name]))
    with pytest.raises(InputError, match=r"events (have|fail)"):
        match_selections(events, replace(injections, samples=cut))


def test_an_empty_run_is_detected_among_hundreds_of_short_ones():
    events, injections = make_catalog(runs=("A",))
    labels = np.array(["A"] * 1800 + [f"B{index:03}" for index in range(200)] + ["C"] * 2000)
    injections = replace(injections, samples=replace(injections.samples, columns={"observing_run": labels}))
    with pytest.raises(InputError, match="no event is from C, but injections predict"):
        match_selections(events, injections)


def test_a_statistic_that_only_some_injections_have_is_not_compared():
    events, injections = make_catalog(runs=("O2", "O3a"))
    columns = dict(injections.samples.columns)
    columns["gps_time"] = np.where(columns["observing_run"] == "O2", np.nan, columns["gps_time"])
    injections = replace(injections, samples=replace(injections.samples, columns=columns))
    assert match_selections(events, injections) == []


def test_matching_catalogs_pass():
    assert all(match_selections(*make_catalog(seed, event_count=30)) == [] for seed in range(40))


def test_a_recorded_cut_asks_for_the_selection_of_injections_that_record_none(tmp_path):
    events, injections = select(*make_catalog(), min_snr=10)
    write_catalog(tmp_path, events, Injections(replace(injections.samples, columns={}), 1e6, 2.0))
    with pytest.raises(InputError, match=r"record neither that cut nor their snr.*--injection-selection"):
        match_selections(*read_catalog(tmp_path))
    stated = sirenkit.read_injections(tmp_path / "injections.h5", selection=Selection(min_snr=10))
    assert match_selections(events, stated) == []


@pytest.mark.parametrize(("is_recorded", "message"), [(True, "records the"), (False, "contradicted by snr")])
def test_a_stated_selection_must_not_contradict_the_file(tmp_path, is_recorded, message):
    write_catalog(tmp_path, *select(*make_catalog(), min_snr=9 if is_recorded else None))
    with pytest.raises(InputError, match=message):
        sirenkit.read_injections(tmp_path / "injections.h5", selection=Selection(min_snr=10))


@pytest.mark.parametrize(
    ("keep_fn", "selection"),
    [
        (lambda event: event.detection.snr > 11, Selection(min_snr=11)),
        (lambda event: event.detection.snr >= 9, Selection(min_snr=9)),
        (lambda event: event.detection.far_per_yr <= 0.25, Selection(max_far_per_yr=0.25)),
        (lambda event: event.name < "GW19", Selection(runs=("O1", "O2"))),
        (lambda event: event.name > "GW16", Selection(runs=("O2", "O3"))),
        (lambda event: event.name < "GW1911", Selection(runs=("O1", "O2", "O3a"))),
        (lambda event: event.detection.gps_time < 1.262e9, Selection(max_gps_time=1.262e9)),
    ],
)
def test_absent_lvk_events_need_a_matching_selection(keep_fn, selection):
    events, injections = make_lvk_catalog(keep_fn)
    with pytest.raises(InputError, match=r"LVK binary black holes .* are absent.*--injection-selection"):
        match_selections(events, injections)
    assert match_selections(events, replace(injections, selection=selection)) == []


def test_outliers_and_random_subsets_of_the_lvk_events_pass():
    heaviest = sorted(MEMBERS, key=lambda event: -event.total_mass_det_msun)[:5]
    assert match_selections(*make_lvk_catalog()) == []
    assert match_selections(*make_lvk_catalog(lambda event: event not in heaviest)) == []
    (note,) = match_selections(*make_lvk_catalog(lambda event: MEMBERS.index(event) % 2))
    assert note.startswith("35 of the 69")


def test_the_description_separates_a_record_from_an_assumption():
    assert describe_selection(*make_catalog()) == "not recorded"
    assert describe_selection(*select(*make_catalog(), max_far_per_yr=0.5)) == "FAR <= 0.5/yr"
    assert describe_selection(*make_lvk_catalog()) == "assumed FAR <= 1/yr; SNR >= 10 in O1 and O2"


def test_injections_looser_than_the_lvk_catalog_are_rejected():
    events, injections = make_lvk_catalog()
    with pytest.raises(InputError, match="FAR <= 1/yr"):
        match_selections(events, replace(injections, selection=Selection(max_far_per_yr=10)))


@pytest.mark.parametrize(("power", "message"), [(-1, "in the source frame"), (1, "redshifted twice")])
def test_lvk_masses_in_another_frame_are_rejected(power, message):
    with pytest.raises(InputError, match=message):
        match_selections(*make_lvk_catalog(redshift_power=power))


@pytest.mark.parametrize("command", [["fit", "--model", "plg", "--out", "run.nc"], ["check-evolution"]])
def test_commands_stop_at_a_mismatch(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    events, injections = make_catalog()
    files = write_catalog(tmp_path, select(events, injections, min_snr=9)[0], injections)
    assert main([*command, *files]) == 1
    assert "events.h5 and injections.h5 differ in their selection" in capsys.readouterr().err
    assert main([*command, *files, "--injection-selection", "min-snr=9"]) == 1
    assert "contradicted by snr" in capsys.readouterr().err
    assert not (tmp_path / "run.nc").exists()


def test_reference_weights_follow_the_comoving_volume():
    from astropy.cosmology import FlatLambdaCDM

    cosmology, z = FlatLambdaCDM(67.9, 0.3065), np.linspace(0.01, 2, 400)
    d_l_mpc = cosmology.luminosity_distance(z).value
    expected = 4 * np.pi * cosmology.differential_comoving_volume(z).value / (1 + z) / np.gradient(d_l_mpc, z)
    ratio = compute_reference_weights(Samples(*np.ones((2, 400)), d_l_mpc, np.ones(400))) / expected
    assert ratio.max() / ratio.min() < 1.02


def test_the_real_catalog_passes_and_its_high_snr_events_do_not(gwtc3):
    events, injections = read_catalog(gwtc3)
    assert match_selections(events, injections) == []
    has_high_snr = np.array([LVK_EVENTS[name].detection.snr >= 12 for name in events.names])
    with pytest.raises(InputError, match="their median snr"):
        match_selections(events.take(has_high_snr), injections)
