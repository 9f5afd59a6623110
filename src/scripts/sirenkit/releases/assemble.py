"""Assembly of a named catalogue's input files from the download cache."""

import filecmp
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sirenkit._internal.files import create_directory, reserve_output, write_atomically
from sirenkit._internal.validation import check_range
from sirenkit.catalog import Thresholds, import_events, import_injections, write_events, write_injections
from sirenkit.catalog.lvk_events import LVK_EVENTS
from sirenkit.catalog.selection import Selection
from sirenkit.errors import InputError
from sirenkit.releases import registry
from sirenkit.releases.analyses import CACHED_SAMPLE_COUNT, find_samples_entry
from sirenkit.releases.cache import CacheEntry, DownloadCache, print_progress
from sirenkit.releases.eventlist import resolve_excluded_events, select_event_names
from sirenkit.releases.powerlawpeak import reduce_power_law_peak

_AUXILIARY_FILES = {
    registry.GW170817.name: CacheEntry(registry.GW170817),
    "lvk_powerlawpeak.h5": CacheEntry(registry.POWER_LAW_PEAK, reduce_power_law_peak),
}


@dataclass(frozen=True)
class _Request:
    """The validated arguments of a fetch. ``event_names`` pass ``thresholds`` and are not in ``exclude``."""

    injection_entry: CacheEntry
    event_names: list[str]
    thresholds: Thresholds | None
    labels: tuple[str, ...]
    exclude: tuple[str, ...]

    def list_event_entries(self, cache: DownloadCache) -> list[CacheEntry]:
        """Return the entries of the events' samples, which depend on the analyses that ``cache`` knows."""
        return [find_samples_entry(cache, event, self.labels) for event in self.event_names]

    def list_entries(self, cache: DownloadCache) -> list[CacheEntry]:
        """Return every entry that the fetch reads."""
        return [self.injection_entry, *_AUXILIARY_FILES.values(), *self.list_event_entries(cache)]


def fetch(
    name: str,
    out: str | Path,
    *,
    thresholds: Thresholds | None = None,
    labels: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    preset: str | None = None,
    max_samples: int = 4000,
    store: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> list[Path]:
    """Write a named catalogue to a directory, and download the files that the cache lacks.

    Args:
        name: The catalogue: ``"gwtc-3"``, ``"gwtc-4.0"`` or ``"gwtc-5.0"``.
        out: The output directory, which is created if necessary.
        thresholds: The limits that select both the events and the found injections, and that both files
            record. By default the LVK's; looser ones are an error.
        labels: The analyses to read, in order of preference, in place of the defaults or the preset's.
            Each event must have one of them.
        exclude: The names of events to omit, as a sequence or a comma-separated string, in addition to the
            preset's. They are not downloaded, and the events file records them.
        preset: ``"cosmology"`` sets the thresholds, excluded events and labels of the LVK's cosmology papers
            on GWTC-4.0 and GWTC-5.0. It cannot be combined with ``thresholds``.
        max_samples: The maximum number of posterior samples of each event, up to 50,000.
        store: The cache directory. By default ``$SIRENKIT_STORE``, or else the user's cache.
        overwrite: Whether to replace files that have other content. If not, no file is written.
        progress: Whether to report progress on standard error.

    Returns:
        The paths of events.h5, injections.h5, GW170817_GWTC-1.hdf5 and lvk_powerlawpeak.h5.
    """
    check_range("max_samples", max_samples, 1, CACHED_SAMPLE_COUNT, integer=True)
    request, cache = _resolve_request(name, thresholds, labels, exclude, preset), DownloadCache(store)
    entries = request.list_entries(cache)
    targets = [Path(out, file_name) for file_name in ("events.h5", "injections.h5", *_AUXILIARY_FILES)]
    create_directory(Path(out))
    with ExitStack() as stack:
        for target in targets:
            # An existing file is compared below, since identical content needs no overwrite.
            stack.enter_context(reserve_output(target, overwrite=True, inputs=map(cache.get_path, entries)))
        cache.populate(entries, progress=progress)
        injections = import_injections(cache.get_path(request.injection_entry), thresholds=request.thresholds)
        event_entries = request.list_event_entries(cache)  # Every file's analyses are known by now.
        events = import_events(map(cache.get_path, event_entries), max_samples=int(max_samples))
        detections = {event: LVK_EVENTS[event].detection for event in events.names}
        spinless = [key for key, samples in events.items() if np.isnan(samples.get_column("chi_eff")).all()]
        if spinless:
            print_progress(
                f"{len(spinless)} of {len(events)} events, such as {spinless[0]}, are stored without spins. "
                f"To add them, delete their .reduced.h5 files in {cache.directory} and fetch again",
                progress,
            )
        staged = [stack.enter_context(write_atomically(target)) for target in targets]
        selection = replace(injections.selection or Selection(), exclude=request.exclude)
        write_events(replace(events, detections=detections, selection=selection), staged[0])
        write_injections(injections, staged[1])
        for entry, path in zip(_AUXILIARY_FILES.values(), staged[2:], strict=True):
            shutil.copyfile(cache.get_path(entry), path)
        for target, path in zip(targets, staged, strict=True):
            if target.exists() and not overwrite and not filecmp.cmp(target, path, shallow=False):
                raise InputError(f"{target}: exists with other content; use another --out, or --overwrite")
    return targets


def list_pending_downloads(
    name: str,
    *,
    thresholds: Thresholds | None = None,
    labels: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    preset: str | None = None,
    store: str | Path | None = None,
) -> dict[str, int]:
    """Return the sizes in bytes, by file name, of the files that ``fetch`` would download.

    Args:
        name: The catalogue.
        thresholds: The limits that select its events.
        labels: The analyses to read, in order of preference.
        exclude: The names of events to omit.
        preset: A published selection, as in ``fetch``.
        store: The cache directory, as in ``fetch``.
    """
    request, cache = _resolve_request(name, thresholds, labels, exclude, preset), DownloadCache(store)
    return {entry.file.name: entry.file.size for entry in cache.list_missing(request.list_entries(cache))}


def _resolve_request(
    name: str,
    thresholds: Thresholds | None,
    labels: str | Sequence[str],
    exclude: str | Sequence[str],
    preset_name: str | None,
) -> _Request:
    """Validate the arguments of ``fetch``, and combine them with the preset."""
    labels = _parse_names("labels", labels)
    if "" in labels:
        raise InputError("labels (--label) must not be empty strings")
    exclude = [part.strip() for text in _parse_names("exclude", exclude) for part in text.split(",")]
    if preset_name is not None:
        preset = registry.get_preset(preset_name, name)
        if thresholds is not None:
            raise InputError(f"the preset {preset_name} sets the thresholds; omit --max-far and --min-snr")
        thresholds, labels, exclude = preset.thresholds, labels or preset.labels, [*exclude, *preset.exclude]
    detected = select_event_names(name, thresholds or Thresholds())
    excluded = resolve_excluded_events(name, filter(None, exclude))
    if not (event_names := [event for event in detected if event not in excluded]):
        raise InputError(f"{name}: exclude (--exclude) lists every event that passes the thresholds")
    return _Request(
        CacheEntry(registry.get_catalog(name).injections), event_names, thresholds, labels, excluded
    )


def _parse_names(argument_name: str, value: object) -> tuple[str, ...]:
    """Return a string, or the strings of a sequence, without surrounding whitespace."""
    names = [value] if isinstance(value, str) else value
    if not (isinstance(names, Sequence) and all(isinstance(name, str) for name in names)):
        raise InputError(f"{argument_name} must be a string or a sequence of strings, not {value!r}")
    return tuple(name.strip() for name in names)
