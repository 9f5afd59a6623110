"""Catalogues on disk, and sums taken a batch at a time."""

import tempfile
import tracemalloc
from dataclasses import astuple, replace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reference import (
    PLG,
    TYPICAL,
    compile_sums,
    compute_naive_means,
    get_dataset,
    make_catalog,
    plg_rate,
    stack_groups,
)
from sirenkit import InputError, read_events
from sirenkit.catalog import dataset as dataset_module
from sirenkit.catalog import spool, write_events
from sirenkit.likelihood.estimators import exact
from sirenkit.likelihood.estimators.lattice import LatticeEstimator

OTHER = TYPICAL | {"H0": 90.0, "alpha": 2.0}


@pytest.fixture
def large_file(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MAX_SAMPLES_IN_MEMORY", 100)
    write_events(make_catalog()[0], tmp_path / "events.h5")
    return tmp_path / "events.h5"


def test_a_large_file_is_mapped_and_reads_the_same(large_file):
    events = read_events(large_file)
    assert isinstance(events.samples.prior.base, np.memmap)
    assert_array_equal(astuple(events.samples)[:4], astuple(make_catalog()[0].samples)[:4])


def test_an_error_in_a_large_file_is_named(large_file):
    with h5py.File(large_file, "a") as file:
        file["C/prior"][7] = np.nan
    with pytest.raises(InputError, match=r"events.h5, event C, prior, row 7: nan is not finite"):
        read_events(large_file)


def test_an_unusable_temporary_directory_is_named(large_file, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(large_file.parent / "gone"))
    with pytest.raises(InputError, match=r"cannot be copied to .*gone.* TMPDIR"):
        read_events(large_file)


@pytest.mark.parametrize(("batch", "chunk"), [(300, 1), (1000, 3), (5000, 64)])
def test_batches_of_any_size_give_the_naive_sums(batch, chunk, monkeypatch):
    monkeypatch.setattr(exact, "_BATCH_SIZE", batch)
    monkeypatch.setattr(exact, "_CHUNK_SIZE", chunk)
    sums = stack_groups(exact.integrate_exactly(PLG, get_dataset(), [TYPICAL, OTHER]))
    for p, total, squares in zip([TYPICAL, OTHER], *sums, strict=True):
        means, expected = compute_naive_means(*make_catalog(), plg_rate, p)
        assert p["R0"] * total[-1] == pytest.approx(expected, rel=1e-4)
        assert np.log(
            p["R0"] * total[:-1]
        ).sum() + get_dataset().normalization.log_offsets.sum() == pytest.approx(
            np.log(means).sum(), abs=1e-3
        )
        assert_allclose(
            [total, squares], compile_sums(PLG)(exact.ExactEstimator.build(PLG, get_dataset()), p), rtol=1e-12
        )


def test_a_pass_holds_only_a_few_batches_in_memory(monkeypatch):
    monkeypatch.setattr(exact, "_BATCH_SIZE", 2**16)
    many = replace(get_dataset(), events=[get_dataset().injections] * 319)
    exact.integrate_exactly(PLG, many, [TYPICAL])  # compiles
    tracemalloc.start()
    exact.integrate_exactly(PLG, many, [TYPICAL])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 5 * 48 * 2**16 < 48 * many.group_sizes.sum() / 5


def test_a_lattice_is_the_same_when_samples_come_in_chunks(monkeypatch):
    whole = LatticeEstimator.build(PLG, get_dataset())
    monkeypatch.setattr(dataset_module, "_CHUNK_SIZE", 200)
    assert_allclose(
        compile_sums(PLG)(LatticeEstimator.build(PLG, get_dataset()), TYPICAL),
        compile_sums(PLG)(whole, TYPICAL),
        rtol=1e-12,
    )
