"""Columns that change the meaning of a table's rows, and the optional ones that are kept."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lvk_files
from sirenkit.catalog import events_from_arrays, import_events, import_injections
from sirenkit.catalog.formats import text_rows
from sirenkit.catalog.selection import Detection
from sirenkit.errors import InputError

S = lvk_files.make_synthetic_samples(12)
Z = lvk_files.compute_redshift_and_slope(S.d_l_mpc)[0]
MASSES = {"mass_1_detector": S.m1_det, "mass_2_detector": S.m2_det, "luminosity_distance": S.d_l_mpc}
TABLE = MASSES | {"prior": S.prior}
BARE = {"mass_1": S.m1_det, "mass_2": S.m2_det, "luminosity_distance": S.d_l_mpc}
SOURCE = BARE | {"mass_1": S.m1_det / (1 + Z), "mass_2": S.m2_det / (1 + Z)}
HEADER = ",".join(TABLE)
NOISE = np.random.default_rng(1).uniform(0.1, 0.9, (4, 12))


@pytest.fixture
def write_table(tmp_path):
    def write(table, name="table.csv", **options):
        if isinstance(table, str):
            (tmp_path / name).write_text(table, encoding="utf-8")
        else:
            pd.DataFrame(table).to_csv(tmp_path / name, **{"index": False} | options)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("column", "events"),
    [
        ("Event ID", ("07", "7")),
        ("gw_name", ("a", "b")),
        ("ID", ("GW170817", "GW170817A")),
        ("event", ("#1", "#2")),
        ("name", ("èvt", "évt")),
    ],
)
def test_event_columns_separate_the_rows(write_table, column, events):
    result = dict(import_events(write_table({column: events * 6} | TABLE)).items())
    assert tuple(result) == events
    assert_array_equal([result[name].m1_det for name in events], [S.m1_det[::2], S.m1_det[1::2]])


@pytest.mark.parametrize(
    "extra",
    [
        {"merger": ["first", "second"] * 6},
        {"label": ["GW150914_XPHM", "GW151226_XPHM"] * 6},
        {"ID": np.repeat([3, 4, 9], 4)},
        {"k": np.repeat([0.25, 0.75], 6)},
        {"geocent_time": np.repeat([1.2e9, 1.3e9], 6) + NOISE[0]},
    ],
    ids=lambda extra: next(iter(extra)),
)
def test_an_unknown_grouping_column_is_an_error_unless_ignored(write_table, extra):
    (name,) = extra
    with pytest.raises(InputError, match=f"column {name} divides the rows"):
        import_events(write_table(TABLE | extra))
    with pytest.raises(InputError, match=f"column {name} divides the rows"):
        events_from_arrays([TABLE | extra])
    events = import_events(write_table(TABLE | extra), ignore_columns=name.upper())
    assert_array_equal(events.samples.m1_det, S.m1_det)


def test_concatenated_data_frames_are_not_pooled(write_table):
    first = pd.DataFrame(TABLE)
    second = first.assign(mass_1_detector=S.m1_det * 8, mass_2_detector=S.m2_det * 8)
    with pytest.raises(InputError, match="divides the rows"):
        import_events(write_table(pd.concat([first, second]), index=True))
    with pytest.raises(InputError, match="divides the rows"):
        events_from_arrays([pd.concat({"a": first, "b": second})])
    assert import_events(write_table(pd.concat([first, first * 1.01]), index=True)).counts == [24]


def test_irrelevant_columns_are_accepted(write_table):
    extra = {
        "log_likelihood": np.round(40 * NOISE[0], -1),
        "phase": NOISE[1],
        "sample": np.arange(12),
        "ID": np.arange(12)[::-1],
        "chain": [0, 1] * 6,
        "walker_id": np.repeat([0, 1, 2], 4),
        "analysis": ["IMRPhenomXPHM", "SEOBNRv4PHM"] * 6,
        "note": ["", "", "checked"] * 4,
        "other": NOISE[2],
    }
    assert_array_equal(import_events(write_table(TABLE | extra, index=True)).samples.prior, S.prior)


def test_weights_are_normalized_for_each_event(write_table):
    weights = np.r_[0, NOISE[0, 1:6], 1000 * NOISE[0, 6:]]
    path = write_table(TABLE | {"event": np.repeat(["a", "b"], 6), "mult": weights})
    with pytest.raises(InputError, match="mult may be a weight"):
        import_events(path)
    events = dict(import_events(path, weight_column="mult").items())
    for name, index in (("a", slice(1, 6)), ("b", slice(6, 12))):
        assert_allclose(S.prior[index] / events[name].prior, weights[index] / weights[index].mean())


def test_injections_keep_the_found_rows_with_their_statistics(write_table):
    found = np.arange(12) % 3 == 0
    extra = {
        "Found": found,
        "weight": NOISE[0],
        "snr": np.where(found, 20 * NOISE[1], np.nan),
        "ifar": np.where(found, 4.0, 0.0),
        "run": ["o3a", "O3B"] * 6,
        "gps_time": 1.24e9 + 1e4 * np.arange(12),
    }
    path = write_table(TABLE | extra | {"prior": S.prior * found})
    samples = import_injections(path, total_generated=12, analysis_time_yr=1).samples
    assert_allclose(samples.prior, (S.prior / NOISE[0])[found])
    assert_allclose(samples.columns["snr"], 20 * NOISE[1, found])
    assert_array_equal(samples.columns["far_per_yr"], [0.25] * 4)
    assert_array_equal(samples.columns["gps_time"], extra["gps_time"][found])
    assert samples.columns["observing_run"].tolist() == ["O3a", "O3b"] * 2


def test_only_constant_statistics_describe_the_detection(write_table):
    extra = {"event": ["a", "b"] * 6, "snr": 10 + NOISE[0], "far": [0.5, 1e-5] * 6, "observing_run": "o3a"}
    assert import_events(write_table(TABLE | extra)).detections == {
        "a": Detection(far_per_yr=0.5, observing_run="O3a"),
        "b": Detection(far_per_yr=1e-5, observing_run="O3a"),
    }
    assert events_from_arrays({"a": TABLE | {"snr": 12.5}}).detections == {"a": Detection(snr=12.5)}


def test_spins_follow_their_bodies_and_get_no_assumed_prior():
    a_light, a_heavy, tilt_light, tilt_heavy = NOISE
    table = MASSES | {"mass_1_detector": S.m2_det, "mass_2_detector": S.m1_det}
    table |= {"a_1": a_light, "tilt_1": tilt_light, "ra": 100 + NOISE[0], "dec": -NOISE[1]}
    table |= {
        "spin_2x": a_heavy * np.sin(tilt_heavy),
        "spin_2y": 0.0,
        "spin_2z": a_heavy * np.cos(tilt_heavy),
    }
    columns = events_from_arrays([table], prior="euclidean").samples.columns
    momentum = S.m1_det * a_heavy * np.cos(tilt_heavy) + S.m2_det * a_light * np.cos(tilt_light)
    expected = {
        "a_1": a_heavy,
        "a_2": a_light,
        "cos_tilt_1": np.cos(tilt_heavy),
        "cos_tilt_2": np.cos(tilt_light),
        "chi_eff": momentum / (S.m1_det + S.m2_det),
        "ra": np.radians(100 + NOISE[0]),
        "dec": np.radians(-NOISE[1]),
    }
    assert set(columns) == set(expected)
    for name, values in expected.items():
        assert_allclose(columns[name], values)


@pytest.mark.parametrize(
    ("table", "frame"),
    [
        (BARE, "detector"),
        (BARE | {"redshift": Z}, "detector"),
        (SOURCE | {"redshift": Z}, "source"),
        (BARE | {"mass_1_source": SOURCE["mass_1"], "redshift": Z}, None),
        (BARE | {"log_likelihood": NOISE[0], "log_prior": NOISE[1]}, None),
        ({"m1": S.m1_det, "m2": S.m2_det, "d_luminosity": S.d_l_mpc}, None),
        ({"m1_source": SOURCE["mass_1"], "m2_source": SOURCE["mass_2"], "z": Z, "dl": S.d_l_mpc}, None),
        ({"mass1": S.m1_det, "q": S.m1_det / S.m2_det, "distance": S.d_l_mpc}, "detector"),
    ],
)
def test_every_determined_frame_gives_detector_frame_masses(write_table, table, frame):
    samples = import_events(write_table(table), prior="euclidean", frame=frame).samples
    assert_allclose([samples.m1_det, samples.m2_det, samples.prior], [S.m1_det, S.m2_det, S.d_l_mpc**2])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (BARE, {}, "mass_1 could be in either frame. State it with --frame"),
        (BARE, {"frame": "lab"}, "frame must be 'detector' or 'source'"),
        (SOURCE, {"frame": "source"}, "Add a column 'redshift'"),
        (MASSES, {"frame": "source"}, "is in the detector frame, but the source frame was stated"),
        (SOURCE | {"mass_1_source": SOURCE["mass_1"]}, {"frame": "detector"}, "is in the source frame, but"),
        (SOURCE | {"z": Z, "prior": S.prior}, {"frame": "source", "prior": "column"}, "needs a Jacobian"),
        (
            "m1,m2,dl\n(source frame),(source frame),Mpc\n30,20,400",
            {"frame": "detector"},
            "line 2.*source frame",
        ),
        ("m1_det m2_det dl\n# in the source frame\n30 20 400", {}, "line 2.*source frame"),
        ("m1_det,m2_det,dl\nMsun,Msun,kpc\n30,20,400000", {}, "line 2: says that dl is in kpc"),
        ("m1_det,q,dl\n30,0.8,400\n30,1.5,500", {}, "q, row 1: 1.5 is above 1"),
        ("chirp_mass_detector,q,dl\n30,1.5,500", {"prior": "flat+chirp"}, "1.5 is above 1"),
        (MASSES | {"luminosity_distance": 600.0}, {}, "luminosity_distance: is fixed at 600 Mpc"),
        (MASSES | {"ra": 12.0, "dec": 0.1}, {}, "ra, row 0: 12 is outside the range"),
        (f"{HEADER}\n#N/A,20,400,1\n30,20,400,1", {}, "line 2, mass_1_detector: '#N/A' is not a number"),
        (f"{HEADER}\n30,20,400,1\n#DIV/0!,20,400,1", {}, "line 3, mass_1_detector: '#DIV/0!' is not a"),
        (f",{HEADER}\n0,30,20,400,1\n1,31,20,500,1\nTotal,61,40,900,2", {}, "last row is labelled 'Total'"),
        (f"event,{HEADER}\na,30,20,400,1\n#a,31,20,400,1", {}, "#a may be comments or an event"),
        (f'{HEADER},note\n30,20,400,1,"a\n31,20,400,1,b', {}, "line 2: has a quote that is not closed"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_ambiguous_tables_are_rejected(write_table, table, options, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}|{message}, not 'lab'"):
        import_events(write_table(table), **{"prior": "euclidean"} | options)


def test_text_must_be_utf8(tmp_path):
    (tmp_path / "a.csv").write_bytes(f"event,{HEADER}\né,30,20,400,1\nè,31,20,400,1".encode("cp1252"))
    with pytest.raises(InputError, match="0xe9 is not UTF-8"):
        import_events(tmp_path / "a.csv")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    values=st.lists(st.floats(20, 1e5), min_size=1, max_size=9, unique=True),
    filler=st.sampled_from(["", "\n", "# remark, 1\n", "#30,20,400,1\n", ",,,\n"]),
    ending=st.sampled_from(["", ",,", " # remark"]),
    block_lines=st.integers(1, 5),
)
def test_values_and_line_numbers_do_not_depend_on_blocks(
    tmp_path_factory, values, filler, ending, block_lines
):
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    text = HEADER + "\n" + "".join(f"{filler}30,20,{value!r},1{ending}\n" for value in values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_rows, "_BLOCK_LINES", block_lines)
        path.write_text(text)
        assert import_events(path).samples.d_l_mpc.tolist() == values
        path.write_text(text + "30,20,x,1\n")
        with pytest.raises(InputError, match=f"line {len(text.splitlines()) + 1}, luminosity_distance: 'x'"):
            import_events(path)
