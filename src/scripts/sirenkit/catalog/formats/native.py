"""sirenkit's native HDF5 format: four datasets in one group per event, or at the root for injections."""

from collections.abc import Iterator, Mapping
from math import inf
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from sirenkit.catalog import checks, spool
from sirenkit.catalog.checks import COLUMNS, check_count, check_events, check_injections
from sirenkit.catalog.cuts import declare_selection
from sirenkit.catalog.duplicates import check_distinct
from sirenkit.catalog.formats import hdf5, records
from sirenkit.catalog.selection import Selection
from sirenkit.catalog.tables.weights import apply_weights
from sirenkit.catalog.types import DETECTION_COLUMNS, SKY_COLUMNS, SPIN_COLUMNS, Events, Injections, Samples
from sirenkit.errors import InputError

_SOURCE_ATTRIBUTES = ("source_file", "source_sha256", "source_label", "source_prior")
_PROVENANCE_ATTRIBUTES = (*_SOURCE_ATTRIBUTES, "max_far_per_yr", "min_snr", "searches")


class _TableLayout(NamedTuple):
    """The paths of the datasets of ``Samples`` and of any others, by name, and their common length."""

    paths: dict[str, str]
    other_paths: dict[str, str]
    length: int


def read_events(path: str | Path) -> Events:
    """Read and check an events file.

    Args:
        path: An HDF5 file in sirenkit's format; see docs/catalogues.md.

    Returns:
        The events, sorted by name, with float64 samples. Above four million samples, the arrays are
        read-only memory maps of temporary files.
    """
    source, layouts, provenance, detections = str(path), {}, {}, {}
    with hdf5.open_for_reading(path) as file:
        for key in _list_event_groups(file, source):
            group, name, error_context = file[key], key.strip(), f"{source}, event {key.strip()}"
            layouts[key] = _locate_table(group, error_context)
            check_count(layouts[key].length, checks.MAX_SAMPLES, "samples", error_context)
            if attributes := _read_provenance(group):
                provenance[name] = attributes
            if detection := records.read_detection(group, error_context):
                detections[name] = detection
        samples, counts = _load_events(file, layouts, source)
        origin, simulated = hdf5.compute_origin(path), hdf5.is_simulated(file, source)
        names, selection = tuple(map(str.strip, layouts)), records.read_selection(file, source)
    events = Events(names, np.array(counts), samples, origin, simulated, provenance, detections, selection)
    check_events(events, source=source)
    check_distinct(events, source)
    return events


def read_injections(path: str | Path, *, selection: Selection | None = None) -> Injections:
    """Read and check an injections file. The arrays are float64.

    Args:
        path: An HDF5 file in sirenkit's format; see docs/catalogues.md.
        selection: The rule by which the injections were found, for a file that does not record it.
    """
    source = str(path)
    with hdf5.open_for_reading(path) as file:
        if not _has_columns(file, source) and _has_event(file, source):
            raise InputError(f"{source}: holds events, not injections; are the two files swapped?")
        if not _has_columns(file, source) and {"injections", "events"} & set(file):
            raise InputError(f"{source}: seems to be an LVK file; first run `sirenkit convert injections`")
        layout = _locate_table(file, source, DETECTION_COLUMNS)
        check_count(layout.length, checks.MAX_INJECTIONS, "injections", source)
        injections = Injections(
            total_generated=hdf5.read_number(file, "total_generated", source),
            analysis_time_yr=hdf5.read_number(file, "analysis_time_yr", source),
            samples=_load_samples(file, layout, source, injections=True),
            origin=hdf5.compute_origin(path),
            simulated=hdf5.is_simulated(file, source),
            provenance=_read_provenance(file),
            selection=records.read_selection(file, source),
        )
    check_injections(injections, source=source)
    return injections if selection is None else declare_selection(injections, selection)


def write_events(events: Events, path: str | Path) -> None:
    """Check events and write them atomically.

    Args:
        events: The events to write.
        path: The HDF5 file to create or replace.
    """
    check_events(events)
    with hdf5.open_for_writing(path, simulated=events.simulated) as file:
        records.store_selection(file, events.selection)
        for name, samples in events.items():
            group = file.create_group(name)
            _store_samples(group, samples, events.provenance.get(name, {}))
            records.store_detection(group, events.detections.get(name))


def write_injections(injections: Injections, path: str | Path) -> None:
    """Check injections and write them atomically.

    Args:
        injections: The injections to write.
        path: The HDF5 file to create or replace.
    """
    check_injections(injections)
    with hdf5.open_for_writing(path, simulated=injections.simulated) as file:
        file.attrs["total_generated"] = float(injections.total_generated)
        file.attrs["analysis_time_yr"] = float(injections.analysis_time_yr)
        records.store_selection(file, injections.selection)
        _store_samples(file, injections.samples, injections.provenance)


def check_size_limits(path: str | Path, job: str, *, events: float = inf, samples: float = inf) -> None:
    """Raise ``InputError`` if a file has more events or samples than ``job`` allows, without loading any."""
    source, sample_count, events = str(path), 0, min(events, checks.MAX_EVENTS)
    with hdf5.open_for_reading(path) as file:
        if len(file) <= events and samples == inf:
            return
        for event_count, name in enumerate(_iterate_groups(file, source), 1):
            if event_count > events:
                raise InputError(f"{path}: has over {events:,} events, the limit for {job}")
            if samples < inf and (key := hdf5.find_name(file[name], COLUMNS["prior"], source)):
                sample_count += hdf5.get_size(file[name], key, source)
            if sample_count > samples:
                raise InputError(f"{path}: has over {samples:,} samples, the limit for {job}")


def _iterate_groups(file: h5py.File, source: str) -> Iterator[str]:
    return (name for name in file if isinstance(hdf5.get_member(file, name, source), h5py.Group))


def _list_event_groups(file: h5py.File, source: str) -> list[str]:
    """Return the sorted names of the groups at the root. Datasets at the root are ignored."""
    if len(file) > 2 * checks.MAX_EVENTS:
        raise InputError(f"{source}: {len(file):,} entries exceed the limit of {checks.MAX_EVENTS:,} events")
    names = list(_iterate_groups(file, source))
    if _has_columns(file, source) and not _has_event(file, source):
        raise InputError(f"{source}: has no event groups, and may be injections; are the two files swapped?")
    has_analyses = "history" in names or any(name.endswith("posterior") for name in file)
    if has_analyses and not _has_event(file, source):
        raise InputError(f"{source}: seems to hold one event's analyses; first run `sirenkit convert events`")
    check_count(len(names), checks.MAX_EVENTS, "events (groups at the root)", source)
    return sorted(names, key=str.strip)


def _has_columns(group: h5py.Group, error_context: str) -> bool:
    names = list(group)
    return any(hdf5.find_name(names, column, error_context) for column in COLUMNS.values())


def _has_event(file: h5py.File, source: str) -> bool:
    return any(_has_columns(file[name], source) for name in _iterate_groups(file, source))


def _locate_table(group: h5py.Group, error_context: str, statistics: tuple[str, ...] = ()) -> _TableLayout:
    """Find and measure the datasets without loading them."""
    names, paths, lengths = list(group), {}, {}
    for field, column in COLUMNS.items():
        dataset = hdf5.find_dataset(group, names, column, error_context)
        paths[field] = dataset.name
        lengths[column] = hdf5.get_column_length(dataset, f"{error_context}, {column}")
    length = checks.get_common_length(lengths, error_context)
    if len(names) == len(COLUMNS):
        return _TableLayout(paths, {}, length)
    keys = [name.strip().lower() for name in names]
    # Any other dataset x is a column if x_prior is there too.
    further = [name for key in keys if f"{key}_prior" in keys for name in (key, f"{key}_prior")]
    optional = tuple(dict.fromkeys((*SPIN_COLUMNS, *SKY_COLUMNS, *statistics, *further)))
    others = [name for name in names if name.strip().lower() not in (*COLUMNS.values(), *optional)]
    paths |= records.locate_columns(group, optional, length, error_context)
    return _TableLayout(paths, records.locate_other_columns(group, others, length, error_context), length)


def _load_events(file: h5py.File, layouts: dict[str, _TableLayout], source: str) -> tuple[Samples, list[int]]:
    """Return the events' concatenated samples, on disk if they are large, and their row counts."""
    counts: list[int] = []
    row_count = sum(layout.length for layout in layouts.values())
    check_count(row_count, checks.MAX_STORED_SAMPLES, "samples", source)
    is_large = row_count > spool.MAX_SAMPLES_IN_MEMORY

    def load_event(name: str) -> Samples:
        error_context = f"{source}, event {name.strip()}"
        samples = _load_samples(file, layouts[name], error_context, injections=False)
        if is_large:  # An invalid file must be rejected before its copy fills the disk.
            checks.check_values(samples, error_context)
        counts.append(len(samples))
        return samples

    if not is_large:
        return Samples.join([load_event(name) for name in layouts]), counts
    names = dict.fromkeys(name for layout in layouts.values() for name in layout.paths)
    return spool.spool_samples(map(load_event, layouts), list(names), source), counts


def _load_samples(file: h5py.File, layout: _TableLayout, error_context: str, *, injections: bool) -> Samples:
    """Load a table, with the heavier mass first and any weights or found flags applied."""
    samples = Samples.from_arrays({name: records.load_column(file[x]) for name, x in layout.paths.items()})
    # Invalid rows are not swapped, so that the error message names the right dataset.
    (low, high), m1_det, m2_det = checks.MASS_RANGE_MSUN, samples.m1_det, samples.m2_det
    samples = samples.swap_bodies((m2_det > m1_det) & (m1_det >= low) & (m2_det <= high))
    others = {name: records.load_column(file[path]) for name, path in layout.other_paths.items()}
    return apply_weights(samples, others, error_context, injections=injections)


def _read_provenance(group: h5py.Group) -> dict[str, str]:
    return {name: str(group.attrs[name]) for name in _PROVENANCE_ATTRIBUTES if name in group.attrs}


def _store_samples(group: h5py.Group, samples: Samples, provenance: Mapping[str, str]) -> None:
    group.attrs.update(provenance)
    for field, column in COLUMNS.items():
        group.create_dataset(column, data=getattr(samples, field), dtype=np.float64)
    records.store_columns(group, samples.columns)
