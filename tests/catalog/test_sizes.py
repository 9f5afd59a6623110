"""Files that declare more data than the limits allow."""

import h5py
import numpy as np
import pytest

import lvk_files
import sirenkit
from sirenkit.catalog import checks
from sirenkit.catalog.formats import hdf5


def test_too_many_samples_are_rejected_unless_thinned(tmp_path, monkeypatch):
    events = sirenkit.Events.from_samples(
        {f"e{seed}": lvk_files.make_synthetic_samples(40, seed) for seed in range(3)}
    )
    sirenkit.write_events(events, path := tmp_path / "events.h5")
    monkeypatch.setattr(checks, "MAX_SAMPLES", 120)
    assert len(sirenkit.import_events(path).samples) == 120
    monkeypatch.setattr(checks, "MAX_SAMPLES", 119)
    with pytest.raises(sirenkit.InputError, match="over 119 samples, the limit for converting without"):
        sirenkit.import_events(path)
    assert len(sirenkit.import_events(path, max_samples=30).samples) == 90


def test_compressed_samples_are_counted_by_their_shape(tmp_path, monkeypatch):
    with h5py.File(path := tmp_path / "events.h5", "w") as file:
        for name in ("a", "b"):
            for column in checks.COLUMNS.values():
                file.create_dataset(f"{name}/{column.upper()}", data=np.ones(50_000), compression="gzip")
    monkeypatch.setattr(checks, "MAX_SAMPLES", 99_999)
    with pytest.raises(sirenkit.InputError, match="over 99,999 samples"):
        sirenkit.import_events(path)


@pytest.mark.parametrize("chunks", [None, (1000,)])
def test_unwritten_samples_are_rejected_even_if_thinned(tmp_path, chunks):
    with h5py.File(path := tmp_path / "events.h5", "w") as file:
        for column in checks.COLUMNS.values():
            file.create_dataset(f"a/{column}", (5_000_000,), float, chunks=chunks, fillvalue=30.0)
    with pytest.raises(sirenkit.InputError, match=r"40,000,000 declared bytes exceed .* not fully written"):
        sirenkit.import_events(path, max_samples=10)


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ({"shape": (1,), "dtype": "S1000000000"}, "for one item"),
        ({"shape": (10**6,), "dtype": [("x", float, (10**5,))]}, "for one column"),
        ({"shape": (10**7,), "dtype": [("x", float)]}, "not fully written"),
        ({"shape": (1,), "dtype": [("x", float)], "maxshape": (None,), "chunks": (4 * 10**8,)}, "one chunk"),
    ],
)
def test_a_table_size_is_limited_in_bytes(tmp_path, layout, cause):
    with h5py.File(tmp_path / "table.h5", "w") as file:
        file.create_dataset("table", **layout)
        with pytest.raises(sirenkit.InputError, match=f"table.h5.*exceed the limit.*{cause}"):
            hdf5.load_table(file, "table", bool, "table.h5")
