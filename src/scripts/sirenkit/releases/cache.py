"""The download cache: a directory, outside any checkout, with the required part of each remote file."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pooch
from filelock import FileLock, Timeout

from sirenkit._internal.files import convert_os_errors
from sirenkit.errors import InputError
from sirenkit.releases.download import download_file, get_partial_path, resolve_files
from sirenkit.releases.registry import RemoteFile

REDUCED_SUFFIX = ".reduced.h5"
MAX_REDUCED_BYTES = 6_000_000  # of one file: 50,000 samples of 13 float64 columns


class CacheEntry(NamedTuple):
    """A remote file to cache. ``reduce_fn(download_path, cache_path)``, if set, writes a part of it.

    ``reduced_suffix`` ends the name of ``cache_path``, and ``reduced_bytes`` estimates the size written.
    """

    file: RemoteFile
    reduce_fn: Callable[[Path, Path], None] | None = None
    reduced_suffix: str = REDUCED_SUFFIX
    reduced_bytes: int = MAX_REDUCED_BYTES


class DownloadCache:
    """A directory of entries. Each is written atomically, so a cache hit needs no network."""

    def __init__(self, directory: str | Path | None = None) -> None:
        default = os.environ.get("SIRENKIT_STORE") or pooch.os_cache("sirenkit") / "data"
        self.directory = Path(directory or default).expanduser()

    def get_path(self, entry: CacheEntry) -> Path:
        """Return the path of ``entry``, which is unique to its record and file name."""
        suffix = entry.reduced_suffix if entry.reduce_fn else ""
        return self.directory / entry.file.record / (entry.file.name + suffix)

    def list_missing(self, entries: Sequence[CacheEntry]) -> list[CacheEntry]:
        """Return the entries that are not cached, with their sizes and checksums."""
        missing = [entry for entry in entries if not self.get_path(entry).exists()]
        files = resolve_files(entry.file for entry in missing)
        return [entry._replace(file=file) for entry, file in zip(missing, files, strict=True)]

    def populate(self, entries: Sequence[CacheEntry], *, progress: bool) -> None:
        """Download and reduce the missing entries one at a time, under an exclusive lock on the cache."""
        incoming = self.directory / ".incoming"
        with convert_os_errors(self.directory, "written"):
            if all(self.get_path(entry).exists() for entry in entries):
                return
            incoming.mkdir(parents=True, exist_ok=True)
            try:
                with FileLock(self.directory / ".lock", timeout=0):
                    self._download_entries(self.list_missing(entries), incoming, progress)
            except Timeout as error:
                raise InputError(f"{self.directory}: another sirenkit process is writing to it") from error

    def _download_entries(self, entries: list[CacheEntry], incoming: Path, progress: bool) -> None:
        # A partial download is resumed, and a complete one that was not yet reduced is reused.
        reusable = {incoming / entry.file.name for entry in entries}
        reusable |= {get_partial_path(entry.file, incoming) for entry in entries}
        for stale_path in set(incoming.iterdir()) - reusable:
            stale_path.unlink()
        sizes = [entry.file.size for entry in entries]
        cached_sizes = [entry.reduced_bytes if entry.reduce_fn else entry.file.size for entry in entries]
        required_bytes = max(sizes, default=0) + sum(cached_sizes)
        print_progress(
            f"{len(entries)} files to download, {sum(sizes) / 1e9:.1f} GB in all, "
            f"using up to {required_bytes / 1e9:.1f} GB of disk in {self.directory}",
            progress,
        )
        downloaded_bytes = sum(path.stat().st_size for path in incoming.iterdir())
        if (free_bytes := shutil.disk_usage(incoming).free + downloaded_bytes) < required_bytes:
            raise InputError(
                f"{self.directory}: needs {required_bytes / 1e9:.2f} GB, but has {free_bytes / 1e9:.2f} GB "
                "free; free disk space, or set SIRENKIT_STORE"
            )
        for number, entry in enumerate(entries, 1):
            print_progress(f"[{number}/{len(entries)}] {entry.file.name}", progress)
            download_path = download_file(entry.file, incoming, progress=progress)
            self.get_path(entry).parent.mkdir(exist_ok=True)
            (entry.reduce_fn or os.replace)(download_path, self.get_path(entry))
            download_path.unlink(missing_ok=True)


def print_progress(text: str, progress: bool) -> None:
    """Print ``text`` to standard error if ``progress`` is true."""
    if progress:
        print(text, file=sys.stderr, flush=True)
