"""The readers against files made directly with h5py, and the writers against h5py's view of them."""

import hashlib
import subprocess
import sys
from collections.abc import Callable
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sirenkit.catalog import checks, read_events, read_injections, write_events, write_injections
from sirenkit.errors import InputError

# Integers, so that every storage type holds them exactly.
TABLE = {
    "mass_1_detector": np.array([30.0, 41.0, 25.0, 60.0]),
    "mass_2_detector": np.array([20.0, 41.0, 11.0, 35.0]),
    "luminosity_distance": np.array([400.0, 900.0, 1500.0, 2000.0]),
    "prior": np.array([1.0, 2.0, 3.0, 4.0]),
}
ROWS = np.array(list(TABLE.values()))
COUNTS = {"GW_b": 4, "GW_a": 3}


@pytest.fixture
def events(tmp_path: Path) -> Path:
    with h5py.File(tmp_path / "events.h5", "w", track_order=True) as file:
        for event, count in COUNTS.items():
            for name, values in TABLE.items():
                file[f"{event}/{name}"] = values[:count]
    return tmp_path / "events.h5"


@pytest.fixture
def injections(tmp_path: Path) -> Path:
    with h5py.File(tmp_path / "injections.h5", "w") as file:
        file.update(TABLE)
        file.attrs.update(total_generated=100.5, analysis_time_yr=2.0)
    return tmp_path / "injections.h5"


def set_member(path: Path, name: str, value: Any) -> None:
    """Replace a dataset or link, or with None remove it."""
    with h5py.File(path, "a") as file:
        if name in file:
            del file[name]
        if value is not None:
            file[name] = value


def set_attribute(path: Path, name: str, value: Any) -> None:
    with h5py.File(path, "a") as file:
        file.attrs.pop(name, None)
        if value is not None:
            file.attrs[name] = value


def test_events_are_sorted_and_concatenated(events: Path) -> None:
    read = read_events(events)
    assert (read.names, list(read.counts), read.simulated) == (("GW_a", "GW_b"), [3, 4], False)
    assert_array_equal(astuple(read.samples)[:4], np.hstack([ROWS[:, :3], ROWS]))
    assert read.origin is not None
    assert astuple(read.origin) == ("events.h5", hashlib.sha256(events.read_bytes()).hexdigest())


@pytest.mark.parametrize("simulated", [False, True])
def test_written_files_have_the_layout(events: Path, injections: Path, simulated: bool) -> None:
    write_events(replace(read_events(events), simulated=simulated), events)
    write_injections(replace(read_injections(injections), simulated=simulated), injections)
    attributes = {"format_version": 1, "simulated": simulated}
    with h5py.File(events) as file:
        assert dict(file.attrs) == attributes
        for event, count in COUNTS.items():
            assert_array_equal([file[event][name] for name in TABLE], ROWS[:, :count])
    with h5py.File(injections) as file:
        assert dict(file.attrs) == attributes | {"total_generated": 100.5, "analysis_time_yr": 2.0}
        assert_array_equal([file[name] for name in TABLE], ROWS)
    assert read_events(events).simulated is read_injections(injections).simulated is simulated


def test_invalid_data_are_not_written(injections: Path, tmp_path: Path) -> None:
    with pytest.raises(InputError, match="total_generated"):
        write_injections(replace(read_injections(injections), total_generated=1), tmp_path / "out.h5")
    assert list(tmp_path.iterdir()) == [injections]


SPELLINGS = st.sampled_from([str.lower, str.upper, str.title, " {} ".format])
STORAGE = st.tuples(
    SPELLINGS, st.sampled_from(["<f8", ">f8", "<f4", ">i4", "<u2"]), st.sampled_from([(4,), (4, 1), (1, 4)])
)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(STORAGE, min_size=4, max_size=4), SPELLINGS, st.sampled_from([(), (1,), (1, 1)]))
def test_storage_does_not_change_the_result(
    tmp_path_factory: pytest.TempPathFactory,
    storage: list[tuple[Callable[[str], str], str, tuple[int, ...]]],
    attribute_case_fn: Callable[[str], str],
    attribute_shape: tuple[int, ...],
) -> None:
    directory = tmp_path_factory.mktemp("storage")
    with h5py.File(directory / "e.h5", "w") as nested, h5py.File(directory / "i.h5", "w") as flat:
        nested["notes"] = "not an event"
        for group in (nested.create_group("GW_a"), flat):
            group["spin"] = [0.1]
            for (name, values), (case_fn, dtype, shape) in zip(TABLE.items(), storage, strict=True):
                group[case_fn(name)] = values.astype(dtype).reshape(shape)
        flat.attrs[attribute_case_fn("total_generated")] = np.full(attribute_shape, 100)
        flat.attrs[attribute_case_fn("analysis_time_yr")] = np.full(attribute_shape, 0.5, dtype=">f4")
    injections = read_injections(directory / "i.h5")
    assert (injections.total_generated, injections.analysis_time_yr) == (100, 0.5)
    for samples in (injections.samples, read_events(directory / "e.h5").samples):
        assert_array_equal(astuple(samples)[:4], ROWS)
        assert {column.dtype for column in astuple(samples)[:4]} == {np.dtype(float)}


def test_spins_follow_their_bodies(events: Path) -> None:
    set_member(events, "GW_b/mass_1_detector", [20, 41, 25, 35])
    set_member(events, "GW_b/mass_2_detector", [30, 41, 11, 60])
    set_member(events, "GW_b/A_1", [0.1, 0.2, 0.3, 0.4])
    set_member(events, "GW_b/a_2", [0.5, 0.6, 0.7, 0.8])
    assert_array_equal(read_events(events).samples.columns["a_1"], [np.nan] * 3 + [0.5, 0.2, 0.3, 0.8])


def test_weights_and_found_flags_are_applied(events: Path, injections: Path) -> None:
    set_member(events, "GW_a/weights", [3.0, 0.0, 1.0])
    read = read_events(events)
    assert list(read.counts) == [2, 4]
    assert_array_equal(read.samples.prior, [ROWS[3, 0] / 1.5, ROWS[3, 2] / 0.5, *ROWS[3]])
    set_member(injections, "found", [True, False, False, True])
    assert_array_equal(read_injections(injections).samples.prior, ROWS[3, [0, 3]])
    set_member(injections, "passed_my_cut", [1, 0, 1, 1])
    with pytest.raises(InputError, match="column passed_my_cut has two values"):
        read_injections(injections)


def test_swapped_masses_are_sorted(events: Path, injections: Path) -> None:
    for path, group in ((events, "GW_b"), (injections, "")):
        set_member(path, f"{group}/mass_1_detector", [20, 41, 25, 35])
        set_member(path, f"{group}/mass_2_detector", [30, 41, 11, 60])
    assert_array_equal(astuple(read_injections(injections).samples)[:4], ROWS)
    assert_array_equal(astuple(dict(read_events(events).items())["GW_b"])[:4], ROWS)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("prior", None, "dataset prior is missing; found .*luminosity_distance"),
        ("Prior", [1, 1, 1, 1], "prior is ambiguous"),
        ("prior", [1, 1, 1], "unequal lengths.*prior has 3"),
        ("prior", np.empty(0), "unequal lengths.*prior has 0"),
        ("prior", h5py.Empty("f8"), "unequal lengths.*prior has 0"),
        ("prior", np.ones((4, 2)), r"prior: expected one column.*\(4, 2\)"),
        ("prior", 1.0, "prior: expected one column"),
        ("prior", list("abcd"), "prior: is not numeric.*text"),
        ("prior", np.ones(4, dtype=complex), "prior: is not numeric.*complex"),
        ("prior", [1, 1, np.nan, 1], "prior, row 2: nan is not finite"),
        ("prior", [1, 0, 0, 1], r"prior, row 1: 0 is not positive \(2 of 4"),
        ("mass_1_detector", [np.inf, 50, 50, 50], "mass_1_detector, row 0: inf is not finite"),
        ("mass_1_detector", ROWS[0] * 2e30, "mass_1_detector, row 0.*outside the limits"),
        ("mass_2_detector", [5, 5, 5, -5], "mass_2_detector, row 3: -5 is not positive"),
        ("mass_2_detector", [5, 5, 5, 0.001], "mass_2_detector, row 3.*outside the limits"),
        ("luminosity_distance", ROWS[2] / 1e3, "luminosity_distance.*in Gpc"),
        ("luminosity_distance", ROWS[2] * 1e6, "luminosity_distance, row 0.*outside the limits"),
    ],
)
def test_invalid_dataset_is_named(
    events: Path, injections: Path, name: str, value: Any, message: str
) -> None:
    set_member(events, f"GW_b/{name}", value)
    set_member(injections, name, value)
    with pytest.raises(InputError, match=rf"events\.h5, event GW_b.*{message}"):
        read_events(events)
    with pytest.raises(InputError, match=rf"injections\.h5.*{message}"):
        read_injections(injections)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("total_generated", None, "is missing"),
        ("total_generated", 3, "below the 4 found"),
        ("total_generated", np.nan, "finite, positive"),
        ("total_generated", "many", "not numeric"),
        ("total_generated", [10, 20], "one number, not 2"),
        ("Total_Generated", 10, "ambiguous"),
        ("analysis_time_yr", None, "is missing"),
        ("analysis_time_yr", 0, "finite, positive"),
        ("simulated", 2, "true or false"),
        ("format_version", 2, "newer than version 1.*upgrade"),
        ("format_version", 0, "positive integer"),
    ],
)
def test_invalid_attribute_is_named(injections: Path, name: str, value: Any, message: str) -> None:
    set_attribute(injections, name, value)
    with pytest.raises(InputError, match=rf"injections\.h5.*{name.lower()}.*{message}"):
        read_injections(injections)


@pytest.mark.parametrize("read", [read_events, read_injections])
def test_unreadable_file_is_named(read: Callable[[Path], object], events: Path, tmp_path: Path) -> None:
    (tmp_path / "directory").mkdir()
    (tmp_path / "empty").touch()
    (tmp_path / "page").write_text("<html>403</html>")
    (tmp_path / "partial").write_bytes(events.read_bytes()[:-100])
    causes = {"absent": "no such", "directory": "is a directory", "empty": "is empty", "page": "not an HDF5"}
    for name, cause in (causes | {"partial": "truncated"}).items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read(tmp_path / name)


def test_swapped_files(events: Path, injections: Path) -> None:
    with pytest.raises(InputError, match=r"injections\.h5: .*files swapped"):
        read_events(injections)
    with pytest.raises(InputError, match=r"events\.h5: .*files swapped"):
        read_injections(events)


def test_empty_files_are_rejected(events: Path, injections: Path) -> None:
    for name in TABLE:
        set_member(events, f"GW_b/{name}", np.empty(0))
        set_member(injections, name, np.empty(0))
    with pytest.raises(InputError, match="event GW_b: holds no samples"):
        read_events(events)
    with pytest.raises(InputError, match="holds no injections"):
        read_injections(injections)
    h5py.File(events, "w").close()
    with pytest.raises(InputError, match="holds no events"):
        read_events(events)


def test_oversized_files_are_rejected_before_loading(events: Path, injections: Path) -> None:
    with h5py.File(events, "a") as nested, h5py.File(injections, "w") as flat:
        for group in (nested.create_group("GW_c"), flat):
            for name in TABLE:
                group.create_dataset(name, shape=(10**13,), dtype=float, chunks=(1000,))
    with pytest.raises(InputError, match="samples exceed the limit of 50,000,000"):
        read_events(events)
    with pytest.raises(InputError, match="injections exceed the limit of 20,000,000"):
        read_injections(injections)


def test_too_many_events(events: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(checks, "MAX_EVENTS", 1)
    with pytest.raises(InputError, match=r"2 events.*exceed the limit of 1"):
        read_events(events)


def test_links_within_the_file_are_followed(events: Path) -> None:
    set_member(events, "shared_prior", [7, 7, 7])
    set_member(events, "GW_a/prior", h5py.SoftLink("/shared_prior"))
    assert_array_equal(read_events(events).samples.prior, [7, 7, 7, 1, 2, 3, 4])


def test_other_files_are_never_opened(events: Path, injections: Path) -> None:
    set_member(injections, "elsewhere", h5py.ExternalLink(events, "GW_b"))
    for link in (h5py.ExternalLink(events, "GW_b/prior"), h5py.SoftLink("/elsewhere/prior")):
        with h5py.File(injections, "a") as file:
            del file["prior"]
            file["prior"] = link
        with pytest.raises(InputError, match="external links are not followed"):
            read_injections(injections)

    layout = h5py.VirtualLayout((4,), float)
    layout[:] = h5py.VirtualSource(events, "GW_b/prior", (4,))
    with h5py.File(injections, "a") as file:
        del file["prior"]
        file.create_virtual_dataset("prior", layout)
    with pytest.raises(InputError, match="prior is stored elsewhere"):
        read_injections(injections)


@pytest.mark.parametrize("target", ["/GW_c", "/absent"])
def test_dangling_and_circular_links_are_rejected(events: Path, target: str) -> None:
    set_member(events, "GW_c", h5py.SoftLink(target))
    with pytest.raises(InputError, match="dangling or circular"):
        read_events(events)


def test_real_gwtc3(gwtc3: Path) -> None:
    events, injections = read_events(gwtc3 / "events.h5"), read_injections(gwtc3 / "injections.h5")
    assert (len(events), events.names[0], len(injections.samples)) == (69, "GW150914_095045", 40_969)
    assert np.median(events.samples.d_l_mpc[: events.counts[0]]) == pytest.approx(436, abs=1)
    assert not events.simulated and not injections.simulated


@pytest.mark.parametrize(
    ("names", "rows", "message"),
    [
        (["copy"], [4], "as GW_b and as copy, with the same samples"),
        (["GW150914", "GW150914_095045"], [1, 2], "as GW150914 and as GW150914_095045$"),
    ],
)
def test_an_event_under_two_names_is_rejected(
    events: Path, names: list[str], rows: list[int], message: str
) -> None:
    for event, count in zip(names, rows, strict=True):
        for name, values in TABLE.items():
            set_member(events, f"{event}/{name}", values[:count])
    with pytest.raises(InputError, match=rf"events\.h5: the same event appears twice, {message}"):
        read_events(events)


def test_a_full_disk_gives_one_line_and_no_file(events: Path) -> None:
    """A limit on the size of files fails a write just as a full disk does."""
    out = events.with_name("out.h5")
    script = (
        "import resource, sys; from sirenkit.cli import main; "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); sys.exit(main())"
    )
    command = [sys.executable, "-B", "-c", script, "convert", "events", str(events), "--out", str(out)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(checks.__file__).parents[2])
    assert result.stderr == f"sirenkit: error: {out}: cannot be written: File too large\n"
    assert (result.returncode, list(events.parent.iterdir())) == (1, [events])
