"""The import of events and injections from files in any supported format."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from sirenkit._internal.files import to_path_list
from sirenkit.catalog import checks
from sirenkit.catalog.duplicates import DuplicateDetector
from sirenkit.catalog.event_names import decode_file_name, name_events
from sirenkit.catalog.formats import gwpopulation, hdf5, native, text
from sirenkit.catalog.formats.lvk_injections import Thresholds, read_lvk_injections
from sirenkit.catalog.formats.posteriors import is_json, read_bilby_json, read_hdf5_posterior
from sirenkit.catalog.selection import Detection
from sirenkit.catalog.tables import conversion
from sirenkit.catalog.tables.columns import Columns
from sirenkit.catalog.tables.conversion import TableOptions
from sirenkit.catalog.tables.grouping import split_events
from sirenkit.catalog.types import Events, Injections, Samples
from sirenkit.errors import InputError


def import_events(
    paths: str | Path | Iterable[str | Path],
    *,
    labels: str | Sequence[str] = (),
    prior: str | None = None,
    frame: str | None = None,
    ignore_columns: str | Sequence[str] = (),
    weight_column: str | None = None,
    max_samples: int | None = None,
) -> Events:
    """Read PESummary, GWTC-1, bilby and PyCBC files, tables and sirenkit's events files into one catalogue.

    Args:
        paths: The files. One that holds a single event gives it the GW name in its own name, or its stem,
            or the name of its directory if stems repeat.
        labels: Analyses in order of preference, for files that hold several. By default, the LVK's mixture.
        prior: The prior of files that do not record it, such as "euclidean"; docs/converting.md lists all.
        frame: "detector" or "source", for tables that do not determine the frame of a bare ``mass_1``.
        ignore_columns: Columns that are not read, such as one that only resembles an event identifier.
        weight_column: A column to apply as the weights, if its name or the format is ambiguous.
        max_samples: The maximum number of samples per event. The random subset is reproducible.
    """
    if max_samples is not None:
        checks.check_positive(max_samples, "max_samples (--samples)")
    options = TableOptions(prior, frame, ignore_columns, weight_column)
    files, labels = to_path_list(paths), [labels] if isinstance(labels, str) else labels
    default_names, detector = name_events(files), DuplicateDetector()
    detections: dict[str, Detection] = {}
    samples, provenance, selections, sample_count, simulated = {}, {}, set(), 0, False
    for path in files:
        if max_samples is None and is_hdf5(path):
            native.check_size_limits(path, "converting without --samples", samples=checks.MAX_SAMPLES)
        events = _read_events(path, default_names[path], labels, options)
        for name, event_samples in events.items():
            detector.add(name, event_samples, f"{name} in {path}")
            samples[name] = _thin_samples(event_samples, max_samples)
            provenance[name] = dict(events.provenance.get(name, {}))
            sample_count += len(samples[name])
            checks.check_count(sample_count, checks.MAX_SAMPLES, "samples", f"the files up to {path}")
        detections.update(events.detections)
        selections.add(events.selection)
        simulated |= events.simulated
    checks.check_count(len(samples), checks.MAX_EVENTS, "events", "the list of files")
    events = replace(Events.from_samples(samples), provenance=provenance, detections=detections)
    return replace(events, simulated=simulated, selection=selections.pop() if len(selections) == 1 else None)


def import_injections(
    path: str | Path,
    *,
    thresholds: Thresholds | None = None,
    searches: Sequence[str] = (),
    total_generated: float | None = None,
    analysis_time_yr: float | None = None,
    prior: str | None = None,
    frame: str | None = None,
    ignore_columns: str | Sequence[str] = (),
    weight_column: str | None = None,
    cosmology: tuple[float, float] | None = None,
) -> Injections:
    """Read an LVK injection file of any era, one of gwpopulation, or a table of injections.

    An LVK file takes only ``thresholds`` and ``searches``, and the other formats only the other options.

    Args:
        path: The file.
        thresholds: The limits for an injection to count as found. By default, ``Thresholds()``.
        searches: The searches whose false-alarm rates are used. By default, all in the file.
        total_generated: The number of injections drawn. A gwpopulation file may record it.
        analysis_time_yr: The time that they cover, in years. A gwpopulation file may record it.
        prior: "column" or "column-q", if the columns do not determine the variables of the density.
        frame: "detector" or "source", for tables that do not determine the frame of a bare ``mass_1``.
        ignore_columns: Columns that are not read.
        weight_column: A column to apply as the weights, if its name is ambiguous.
        cosmology: (H0 in km/s/Mpc, Om0) for the redshifts of a gwpopulation file. By default, the LVK's.
    """
    path, source = Path(path), str(path)
    options = TableOptions(prior, frame, ignore_columns, weight_column)
    totals = (total_generated, analysis_time_yr)
    if is_hdf5(path):
        with hdf5.open_for_reading(path) as file:
            if "injections" in file or "events" in file:
                table_options = (*totals, prior, frame, weight_column, cosmology, ignore_columns or None)
                if any(value is not None for value in table_options):
                    raise InputError(f"{path}: records total, time and density; those options are for tables")
                injections = read_lvk_injections(file, source, thresholds or Thresholds(), tuple(searches))
            elif not Columns(file, source).find("prior"):
                raise InputError(f"{path}: has no member injections or events (LVK), or prior (gwpopulation)")
            elif "format_version" in file.attrs:
                raise InputError(f"{path}: is an injections file of sirenkit, and needs no conversion")
            else:
                _check_no_thresholds(path, thresholds, searches)
                injections = gwpopulation.read_injections(file, source, options, cosmology, *totals)
            injections = replace(injections, simulated=hdf5.is_simulated(file, source))
    else:
        table = text.read_table(path, options)
        if total_generated is None or analysis_time_yr is None:
            raise InputError(f"{path}: a table of injections needs --total-generated and --analysis-time-yr")
        if cosmology is not None:
            raise InputError(f"{path}: --cosmology is for gwpopulation's HDF5 files, not for tables")
        _check_no_thresholds(path, thresholds, searches)
        samples = conversion.convert_injection_table(table, source, options)
        injections = Injections(samples, total_generated, analysis_time_yr)
    checks.check_injections(injections, source=source)
    return replace(injections, provenance=_describe_source(path) | dict(injections.provenance))


def is_hdf5(path: Path) -> bool:
    """Return whether a file has the signature or the suffix of HDF5, so a damaged one is reported as such."""
    hdf5.check_readable(path)
    if path.suffix.lower() in (".pkl", ".pickle", ".inj"):
        raise InputError(f"{path}: pickles can run code, and are never opened; save it as HDF5, JSON or text")
    return path.suffix.lower() in (".h5", ".hdf", ".hdf5") or h5py.is_hdf5(path)


def _check_no_thresholds(path: Path, thresholds: Thresholds | None, searches: Sequence[str]) -> None:
    if thresholds or searches:
        hint = "mark its found injections in a column 'found', or run `sirenkit select` on the converted file"
        raise InputError(f"{path}: thresholds do not apply to a table; {hint}")


def _describe_source(path: Path) -> dict[str, str]:
    return {"source_file": decode_file_name(path.name), "source_sha256": hdf5.compute_origin(path).sha256}


def _read_events(path: Path, default_name: str, labels: Sequence[str], options: TableOptions) -> Events:
    """Return the checked events of one file. ``default_name`` names the event of a single-event file."""
    if is_hdf5(path):
        with hdf5.open_for_reading(path) as file:
            posterior = read_hdf5_posterior(file, path, labels)
    else:
        posterior = read_bilby_json(path) if is_json(path) else text.read_table(path, options)
    if posterior is None:
        return native.read_events(path)
    error_context, tables = f"{path}, {posterior.label}" if posterior.label else str(path), {}
    for name, rows in split_events(options.drop_ignored(posterior.table), error_context).items():
        event_context = f"{error_context}, event {name}" if name else error_context
        converted = conversion.convert_table(posterior._replace(table=rows), event_context, options)
        tables[default_name if name is None else name] = converted
    single_rows = [name for name, table in tables.items() if len(table.samples) == 1]
    if 0 < len(single_rows) < len(tables):
        raise InputError(f"{path}, event {single_rows[0]!r}: has one row; is it a total, or a mistyped name?")
    source = _describe_source(path)
    source |= {"source_label": posterior.label} if posterior.ambiguity_reason else {}
    provenance = {name: source | {"source_prior": str(table.prior)} for name, table in tables.items()}
    events = replace(conversion.build_events(tables), provenance=provenance)
    checks.check_events(events, source=str(path))
    return events


def _thin_samples(samples: Samples, limit: int | None) -> Samples:
    """Return a random subset, since files may be ordered by likelihood or by waveform."""
    if limit is None or len(samples) <= limit:
        return samples
    return samples.take(np.sort(np.random.default_rng(0).choice(len(samples), limit, replace=False)))
