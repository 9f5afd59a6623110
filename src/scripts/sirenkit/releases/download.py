"""HTTP requests to Zenodo and the DCC. A file gets its final name only after its checksum is verified."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from http import HTTPStatus
from operator import itemgetter
from pathlib import Path

import pooch
import requests
import urllib3
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from sirenkit import __version__
from sirenkit.errors import SirenkitError
from sirenkit.releases.registry import RemoteFile

_TIMEOUT_S = 120
_CHUNK_BYTES = 1 << 20
_MAX_ATTEMPTS = 4  # for a transfer that is interrupted or corrupt
# Waits for as long as Retry-After asks, or else for two minutes in all, which outlasts Zenodo's quota.
_RETRY = Retry(
    total=7, connect=2, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False
)
_RESUME_HINT = "The downloaded bytes are kept, so run the command again to resume"
_progress_bar = partial(tqdm, unit="B", unit_scale=True, leave=False)


class DownloadError(SirenkitError):
    """A server was unreachable, or sent an error status or unexpected content."""


def build_url(address: str) -> str:
    """Return the URL of ``host/path``, which is below ``$SIRENKIT_MIRROR`` if that is set."""
    mirror = os.environ.get("SIRENKIT_MIRROR")
    return f"{mirror.rstrip('/')}/{address}" if mirror else f"https://{address}"


def resolve_files(files: Iterable[RemoteFile]) -> list[RemoteFile]:
    """Return ``files`` with their addresses, sizes and checksums, at one request per Zenodo record."""
    fetch_listing = cache(_fetch_listing)

    def resolve_file(file: RemoteFile) -> RemoteFile:
        records = (file.record, *file.other_records)
        for listing in map(fetch_listing, records):
            if file.name in listing:
                return replace(listing[file.name], record=file.record)  # which determines the cache path
        raise DownloadError(f"Zenodo record {' or '.join(records)} has no file {file.name}")

    return [file if file.address else resolve_file(file) for file in files]


def get_partial_path(file: RemoteFile, directory: Path) -> Path:
    """Return the path that holds an incomplete download between attempts and between processes."""
    return directory / f"{file.name}.partial"


def download_file(file: RemoteFile, directory: Path, *, progress: bool) -> Path:
    """Download a resolved file into ``directory``, verify it and return its path.

    An existing file is only verified, and an incomplete one is resumed. After a checksum mismatch, the
    next attempt starts at byte 0.
    """
    url, partial_path = build_url(str(file.address)), get_partial_path(file, directory)

    def transfer_file(url: str, unverified_path: str, _: object) -> None:
        _complete_partial_file(url, file, partial_path, progress=progress)
        partial_path.replace(unverified_path)

    checksums, urls = {file.name: file.checksum}, {file.name: url}
    fetcher = pooch.Pooch(directory, "", checksums, urls, retry_if_failed=_MAX_ATTEMPTS - 1)
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(fetcher.fetch(file.name, downloader=transfer_file))
    except requests.RequestException as error:
        raise DownloadError(f"{url}: {_MAX_ATTEMPTS} transfers failed: {error}. {_RESUME_HINT}") from error
    except ValueError as error:
        raise DownloadError(
            f"{url}: {_MAX_ATTEMPTS} downloads did not match the checksum {file.checksum}; "
            f"the server or a proxy may be sending a web page. {_RESUME_HINT}"
        ) from error


def _complete_partial_file(url: str, file: RemoteFile, path: Path, *, progress: bool) -> None:
    """Append the missing bytes to ``path``, or rewrite it if the server ignores the range request."""
    offset = path.stat().st_size if path.exists() else 0
    if offset and offset >= file.size:
        return
    with _send_request(url, offset) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # The checksum rejects the incomplete file.
        offset = offset if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
        bar = _progress_bar(desc=file.name, total=file.size, initial=offset, disable=not progress or None)
        with bar, path.open("ab" if offset else "wb") as stream:
            try:
                # Unlike iter_content, read1 does not discard the bytes that arrived just before a disconnect.
                for chunk in iter(partial(response.raw.read1, _CHUNK_BYTES, decode_content=True), b""):
                    bar.update(stream.write(chunk))
                    stream.flush()
                    if stream.tell() > file.size:
                        return  # The checksum rejects the oversized file.
            except urllib3.exceptions.HTTPError as error:
                raise requests.ConnectionError(error) from error  # the type that pooch retries


def _send_request(url: str, offset: int = 0) -> requests.Response:
    """Send a GET from byte ``offset``, with redirects and retries. The response body is not yet read."""
    session = requests.Session()
    session.mount("http://", HTTPAdapter(max_retries=_RETRY))
    session.mount("https://", HTTPAdapter(max_retries=_RETRY))
    # Zenodo rejects the default user agent. Byte offsets are valid only without compression.
    headers = {"User-Agent": f"sirenkit/{__version__}", "Accept-Encoding": "identity"}
    expected_statuses = [HTTPStatus.OK]
    if offset:
        headers["Range"] = f"bytes={offset}-"
        expected_statuses += [HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE]
    response = session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_S)
    if response.status_code not in expected_statuses:
        response.close()
        raise DownloadError(f"{url}: HTTP status {response.status_code} {response.reason}. {_RESUME_HINT}")
    return response


def _fetch_listing(record: str) -> dict[str, RemoteFile]:
    """Return the files of a Zenodo record by name."""
    address = f"zenodo.org/api/records/{record}"
    try:
        with _send_request(build_url(address)) as response:
            entries = map(itemgetter("key", "size", "checksum"), response.json()["files"])
        return {
            name: RemoteFile(record, name, f"{address}/files/{name}/content", int(size), checksum)
            for name, size, checksum in entries
        }
    except (requests.JSONDecodeError, KeyError, TypeError) as error:
        raise DownloadError(f"{build_url(address)}: is not a Zenodo record: {error!r}") from error
    except (requests.RequestException, ValueError) as error:
        raise DownloadError(f"{build_url(address)}: cannot be reached: {error}. {_RESUME_HINT}") from error
