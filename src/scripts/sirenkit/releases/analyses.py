"""The cache entries of an event's samples: one reduced file per analysis, and an index of their labels.

Every analysis of a download is reduced, so a fetch with other labels needs no second download.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

import h5py

from sirenkit._internal.files import convert_os_errors, write_atomically
from sirenkit.catalog import import_events, write_events
from sirenkit.catalog.formats import hdf5
from sirenkit.errors import InputError
from sirenkit.releases import registry
from sirenkit.releases.cache import MAX_REDUCED_BYTES, REDUCED_SUFFIX, CacheEntry, DownloadCache

CACHED_SAMPLE_COUNT = 50_000

_INDEX_SUFFIX = ".labels.json"
_EVENT_BYTES = 4 * MAX_REDUCED_BYTES  # Files of O4 have up to six analyses, but with fewer samples.


def find_samples_entry(cache: DownloadCache, event: str, labels: Sequence[str]) -> CacheEntry:
    """Return the entry of the first of ``labels`` that the event's file has; by default, of the registry's.

    Until the file has been downloaded its analyses are unknown, and the entry is that of their index.

    Raises:
        InputError: If the index has none of the labels.
    """
    file, default_labels = registry.get_samples_file(event)
    reduce_fn = partial(_reduce_analyses, labels=labels or default_labels)
    entry = CacheEntry(file, reduce_fn, reduced_bytes=_EVENT_BYTES)
    index_entry = entry._replace(reduced_suffix=_INDEX_SUFFIX)
    with convert_os_errors(cache.directory, "read"):
        # Earlier versions cached only the default analysis, with no label in the file name.
        if not labels and cache.get_path(entry).exists():
            return entry
        if not (index_path := cache.get_path(index_entry)).exists():
            return index_entry
        label = _choose_label(_read_index(index_path), labels or default_labels, file.name)
    return entry._replace(reduced_suffix=_format_suffix(label))


def _reduce_analyses(download_path: Path, cache_path: Path, labels: Sequence[str]) -> None:
    """Write each analysis and then the index, in the directory of ``cache_path``."""
    with hdf5.open_for_reading(download_path) as file:
        members = {name: hdf5.get_member(file, name, str(download_path)) for name in file}
        groups = {name: member for name, member in members.items() if isinstance(member, h5py.Group)}
        available = [name for name, group in groups.items() if "posterior_samples" in group]

    def reduce_analysis(label: str) -> None:
        events = import_events(download_path, labels=label, max_samples=CACHED_SAMPLE_COUNT)
        write_events(events, cache_path.with_name(download_path.name + _format_suffix(label)))

    chosen_label = _choose_label(available, labels, download_path.name)
    reduce_analysis(chosen_label)
    for label in available:
        if label != chosen_label:
            with suppress(InputError):  # An unreadable analysis is reported by the fetch that chooses it.
                reduce_analysis(label)
    with write_atomically(cache_path.with_name(download_path.name + _INDEX_SUFFIX)) as index_path:
        index_path.write_text(json.dumps(available), encoding="utf-8")


def _read_index(path: Path) -> list[str]:
    with suppress(ValueError):
        if isinstance(labels := json.loads(path.read_bytes()), list):
            return list(map(str, labels))
    raise InputError(f"{path}: is not a JSON list of labels; delete it and fetch again")


def _choose_label(available: Sequence[str], labels: Sequence[str], error_context: str) -> str:
    """Return the member of ``available`` that comes first in ``labels``, in any letter case."""
    spellings = {label.casefold(): label for label in available}
    for label in labels:
        if label.casefold() in spellings:
            return spellings[label.casefold()]
    raise InputError(
        f"{error_context}: has no analysis {' or '.join(labels)}; add a --label from {', '.join(available)}"
    )


def _format_suffix(label: str) -> str:
    """Return the end of an analysis's file name. It is percent-encoded, since labels contain colons."""
    return f".{quote(label, safe='')}{REDUCED_SUFFIX}"
