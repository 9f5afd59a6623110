"""Text tables, arrays and data frames."""

from operator import attrgetter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lvk_files
from sirenkit.catalog import (
    events_from_arrays,
    from_gwpopulation,
    import_events,
    import_injections,
    injections_from_arrays,
)
from sirenkit.errors import InputError

get_fields = attrgetter("m1_det", "m2_det", "d_l_mpc", "prior")
NAMES = ["mass_1_detector", "mass_2_detector", "luminosity_distance", "prior"]
ROWS = [[30.5, 20.25, 400.0, 1e-7], [41.0, 41.0, 1900.5, 2.5]]
HEADER = ",".join(NAMES)
S = lvk_files.make_synthetic_samples(20)
TABLE = dict(zip(NAMES, get_fields(S), strict=True))
Z, SLOPE = lvk_files.compute_redshift_and_slope(S.d_l_mpc)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    separator=st.sampled_from([",", ", ", ";", "\t", " ", "   ", "|"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    case_fn=st.sampled_from([str, str.upper, str.title]),
    above=st.sampled_from(
        [[], ["Samples of m1 and m2", "Saved 2024-01-01", ""], ["# m1 m2 in Msun", "sep=;"]]
    ),
    between=st.sampled_from([[], [""], ["# m1 and m2 again: 3"]]),
    order=st.permutations(range(4)),
    flags=st.fixed_dictionaries(dict.fromkeys(["bom", "quoted", "comma", "empty row"], st.booleans())),
)
def test_text_dialects_give_the_same_samples(
    tmp_path_factory, separator, newline, case_fn, above, between, order, flags
):
    def format_line(cells):
        return separator.join(f'"{cells[i]}"' if flags["quoted"] else cells[i] for i in order)

    mark = "," if flags["comma"] and ("," not in separator or flags["quoted"]) else "."
    rows = [format_line([str(value).replace(".", mark) for value in row]) for row in ROWS]
    lines = [*above, format_line(list(map(case_fn, NAMES))), *between, rows[0], *between, rows[1]]
    path = tmp_path_factory.getbasetemp() / "GW200101_000000.csv"
    text = newline.join([*lines, 3 * separator * flags["empty row"]])
    path.write_bytes(text.encode("utf-8-sig" if flags["bom"] else "utf-8"))
    assert_array_equal(get_fields(import_events(path).samples), np.transpose(ROWS))


def test_tables_of_numpy_and_pandas(tmp_path):
    np.savetxt(tmp_path / "a.dat", np.transpose(get_fields(S)), header=HEADER)
    assert_array_equal(get_fields(import_events(tmp_path / "a.dat").samples), get_fields(S))
    pd.DataFrame(TABLE | {"Event": ["b", "a"] * 10, "note": "x, y"}).to_csv(tmp_path / "b.csv")
    events = dict(import_events(tmp_path / "b.csv").items())
    assert_array_equal([events["a"].m1_det, events["b"].m1_det], [S.m1_det[1::2], S.m1_det[::2]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\n30,20,400,1\n\n30,x,400,1", "line 4, mass_2_detector: 'x' is not a number"),
        (f"{HEADER}\n30,,400,1", "line 2, mass_2_detector: '' is not a number"),
        (f"{HEADER}\n30,20,400,1\n30,20,4", "line 3: has 3 values, but the header names 4"),
        (f"{HEADER}\n30,5,20,400,1", "line 2: has 5 values"),
        (f'{HEADER}\n30.5,20,"1,400",1', "'1,400' is ambiguous"),
        (f"{HEADER},PRIOR\n30,20,400,1,1", "column prior appears twice"),
        (f"{HEADER}\n", "holds no samples"),
        (f"{HEADER}\n30,20,inf,1", "luminosity_distance, row 0: inf is not finite"),
        (f"{HEADER}\n30,20,400,0", "prior, row 0: 0 is not positive"),
        (f"{HEADER}\n30,20,0.4,1", "seem to be in Gpc"),
        (f"event,{HEADER}\na,30,20,400,1\nb,-30,20,400,1", "event b, mass_1_detector, row 0: -30 is not"),
        (f"event,{HEADER}\n,30,20,400,1", "cannot name an event"),
        (f"event,{HEADER}\na,30,20,400,1\na,31,21,500,1\nTotal,61,41,900,2", "'Total': has one row"),
        (f"{HEADER},weight\n30,20,400,1,1\n30,20,400,1,-2", "weight, row 1: -2 gives no finite"),
        (f"{HEADER},mass_ratio\n30,15,400,1,0.5", "prior is unknown.*density in mass_ratio too"),
        (f"{HEADER},a_1\n30,15,400,1,0.5", "prior is unknown.*density in a_1 too"),
        ("m1,m2,distance\n30,20,400", "prior is unknown: there is no column 'prior'"),
        ("mass_1,mass_2,redshift,distance\n30,20,0.1,400", "mass_1 could be in either frame"),
        ("m1,m1_source,m2,z,distance\n30,30,20,0.1,400", "m1 could be in either frame"),
        ("m1,m1_source,m2,z,distance\n33,30,20,0.1,400", "prior is unknown"),
        ("chirp_mass,q,z,distance\n30,0.5,0.1,400", "chirp_mass could be in either frame"),
        ("mass_1_source,mass_2_source,distance\n30,20,400", "column mass_1_detector is missing"),
        ("mass_1_detector,mass_2,distance,prior\n30,20,400,1", "column mass_2_detector is missing"),
        ("m1,m2,prior\n30,20,1", "column luminosity_distance is missing"),
    ],
)
def test_an_invalid_table_is_named(tmp_path, text, message):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(InputError, match=rf"bad\.csv.*{message}"):
        import_events(tmp_path / "bad.csv")


def test_a_table_of_injections(tmp_path):
    pd.DataFrame(TABLE).to_csv(tmp_path / "found.csv")
    with pytest.raises(InputError, match="needs --total-generated"):
        import_injections(tmp_path / "found.csv")
    with pytest.raises(InputError, match=r"found\.csv: total_generated is 5, below the 20"):
        import_injections(tmp_path / "found.csv", total_generated=5, analysis_time_yr=2)
    injections = import_injections(tmp_path / "found.csv", total_generated=50, analysis_time_yr=2)
    assert_array_equal(get_fields(injections.samples), get_fields(S))


Q = S.m2_det / S.m1_det
IN_Q = {
    "mass_1_detector": S.m1_det,
    "mass_ratio": Q,
    "luminosity_distance": S.d_l_mpc,
    "prior": S.prior * S.m1_det,
}
SOURCE = {
    "mass_1": S.m1_det / (1 + Z),
    "mass_ratio": Q,
    "redshift": Z,
    "prior": S.prior * S.m1_det * (1 + Z) * SLOPE,
}


@pytest.mark.parametrize(
    ("table_fn", "prior"),
    [
        (lambda: TABLE, None),
        (lambda: TABLE | {"mass_1_detector": list(S.m2_det), "mass_2_detector": list(S.m1_det)}, None),
        (lambda: IN_Q, None),
        (lambda: IN_Q | {"mass_1": SOURCE["mass_1"], "mass_2_detector": S.m2_det, "redshift": Z}, "column-q"),
        (lambda: from_gwpopulation(pd.DataFrame(SOURCE), h0=67.9, om0=0.3065), None),
    ],
    ids=["native", "swapped", "q", "both frames", "source frame"],
)
def test_every_convention_gives_the_same_samples(table_fn, prior):
    events = events_from_arrays([pd.DataFrame(table_fn())], prior=prior)
    injections = injections_from_arrays(table_fn(), total_generated=50, analysis_time_yr=1, prior=prior)
    for samples in (events.samples, injections.samples):
        assert_allclose(get_fields(samples), get_fields(S), rtol=1e-7)


def test_the_prior_does_not_depend_on_mass_at_one_distance():
    table = {"mass_1": [15, 45], "mass_2": [10, 10], "luminosity_distance": [2914, 2914]}
    for name in ("euclidean", "source-frame", "comoving", "flat"):
        light, heavy = events_from_arrays({"a": table}, prior=name).samples.prior
        assert light == heavy


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (TABLE, "one data frame or dictionary of arrays for each event"),
        ([], "holds no events"),
        ({"a": TABLE | {"prior": [1, 2]}}, "event a: unequal lengths.*prior has 2"),
        ({"a": TABLE | {"prior": ["x"] * 20}}, "event a, prior: expected real numbers"),
        ({"a": TABLE | {"prior": np.ones((4, 5))}}, r"event a, prior: expected shape \(n,\)"),
        ({"a": SOURCE}, "from_gwpopulation"),
        ({"a": TABLE, "A": TABLE}, "appears twice"),
        ([TABLE, TABLE], "appears twice.*with the same samples"),
    ],
)
def test_invalid_arrays_are_named(tables, message):
    with pytest.raises(InputError, match=message):
        events_from_arrays(tables)
