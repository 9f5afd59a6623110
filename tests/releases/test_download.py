"""Each download failure ends in the correct file or a clear error, and an interrupted download resumes."""

import errno
import os
import shutil
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
from filelock import FileLock
from tqdm import tqdm

from mirror import PAGE
from sirenkit.errors import InputError, SirenkitError
from sirenkit.releases.cache import CacheEntry, DownloadCache
from sirenkit.releases.download import DownloadError, resolve_files
from sirenkit.releases.registry import RemoteFile

CONTENT = bytes(range(256)) * 40
ENTRY, RECORD = CacheEntry(RemoteFile("1", "o1+o2.hdf5")), "zenodo.org/api/records/1"
TRUNCATED = (200, {"Content-Length": len(CONTENT)}, CONTENT[:999])


@pytest.fixture
def path(server):
    return server.publish(ENTRY.file, CONTENT)


def populate_cache(*entries):
    DownloadCache().populate(entries or [ENTRY], progress=True)
    return DownloadCache().get_path((entries or [ENTRY])[0]).read_bytes()


def list_cached_files():
    return sorted(
        path.name for path in DownloadCache().directory.rglob("*") if path.is_file() and path.name != ".lock"
    )


@pytest.mark.parametrize(
    "failures",
    [
        [],
        [(503, {}, PAGE)],
        [TRUNCATED, TRUNCATED],
        [(200, {}, PAGE)],
        [(200, {}, CONTENT[::-1])],
        [(200, {}, 2 * CONTENT)],
    ],
    ids=["none", "503", "truncated", "page", "corrupt", "too long"],
)
def test_transient_failures_are_retried(server, path, failures):
    server.queued_responses[path] = list(failures)
    assert populate_cache() == CONTENT
    assert server.requests.count(path) == len(failures) + 1
    assert list_cached_files() == [ENTRY.file.name]


def test_a_redirect_is_followed_and_its_page_is_not_saved(server, path):
    server.files["moved"] = CONTENT
    server.queued_responses[path] = [(302, {"Location": "/moved"}, PAGE)]
    assert populate_cache() == CONTENT
    assert server.requests[-1] == "moved"


def test_429_waits_as_long_as_the_server_asks(server, path, sleep_durations):
    for target in (RECORD, path):
        server.queued_responses[target] = [(429, {"Retry-After": 37}, PAGE)] * 2
    assert populate_cache() == CONTENT
    assert sleep_durations == [37] * 4


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ((403, {}, PAGE), "HTTP status 403 Forbidden"),
        ((302, {}, PAGE), "HTTP status 302"),
        ((429, {}, PAGE), "HTTP status 429"),
        ((200, {}, PAGE), "did not match the checksum md5:"),
        (TRUNCATED, "4 transfers failed"),
    ],
    ids=["403", "302", "429", "page", "truncated"],
)
def test_persistent_failures_leave_no_file_under_its_final_name(server, path, failure, message):
    server.queued_responses[path] = [failure] * 50
    with pytest.raises(DownloadError, match=rf"o1\+o2.hdf5.*{message}"):
        populate_cache()
    assert list_cached_files() == ([f"{ENTRY.file.name}.partial"] if failure is TRUNCATED else [])


@pytest.mark.parametrize(
    ("failures", "expected_offsets"),
    [
        ([TRUNCATED], [0, 999]),
        ([TRUNCATED, (206, {"Content-Length": len(CONTENT) - 999}, CONTENT[999:5000])], [0, 999, 5000]),
        ([TRUNCATED, (503, {}, PAGE)], [0, 999, 999]),
        ([TRUNCATED, (302, {"Location": "/moved"}, PAGE)], [0, 999, 999]),
        ([TRUNCATED, (416, {}, PAGE)], [0, 999, 0]),
        ([TRUNCATED, (206, {}, CONTENT)], [0, 999, 0]),
        ([(*TRUNCATED[:2], bytes(999))], [0, 999, 0]),
    ],
    ids=["once", "twice", "503", "redirect", "416", "wrong range", "corrupt prefix"],
)
def test_a_truncated_download_resumes_at_its_offset(server, path, failures, expected_offsets):
    server.queued_responses[path], server.files["moved"] = list(failures), CONTENT
    assert populate_cache() == CONTENT
    assert server.ranges[1:] == [f"bytes={offset}-" if offset else None for offset in expected_offsets]
    assert list_cached_files() == [ENTRY.file.name]


def test_a_200_response_to_a_range_request_replaces_the_partial_file(server, path):
    server.queued_responses[path], server.accepts_ranges = [TRUNCATED], False
    assert populate_cache() == CONTENT
    assert server.ranges[1:] == [None, "bytes=999-"]


def test_a_complete_partial_file_is_only_verified(server, path):
    (DownloadCache().directory / ".incoming").mkdir(parents=True)
    (DownloadCache().directory / ".incoming" / f"{ENTRY.file.name}.partial").write_bytes(CONTENT)
    assert populate_cache() == CONTENT
    assert server.requests == [RECORD]


def test_the_download_of_a_killed_process_resumes(server, path):
    file = resolve_files([ENTRY.file])[0]
    partial_path = DownloadCache().directory / ".incoming" / f"{file.name}.partial"
    server.queued_responses[path] = [TRUNCATED]
    server.close_allowed.clear()
    code = f"from sirenkit.releases.cache import *; from {RemoteFile.__module__} import RemoteFile; "
    code += f"DownloadCache().populate([CacheEntry({file!r})], progress=False)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment) as process:
        while process.poll() is None and not (partial_path.exists() and partial_path.stat().st_size == 999):
            threading.Event().wait(0.02)  # time.sleep is patched
        process.kill()
    server.close_allowed.set()
    assert populate_cache() == CONTENT
    assert server.ranges[-1] == "bytes=999-"
    assert server.requests.count(path) == 2


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (PAGE, "not a Zenodo record"),
        (b'{"files": [{"title": "a"}]}', "not a Zenodo record"),
        (b'{"files": {"entries": 1}}', "not a Zenodo record"),
        (b'{"files": []}', "record 1 has no file o1"),
    ],
)
def test_an_invalid_record_is_reported(server, response, message):
    server.files[RECORD] = response
    with pytest.raises(DownloadError, match=message):
        populate_cache()


def test_without_a_server_the_error_is_clear(sleep_durations):
    with pytest.raises(DownloadError, match=r"^http://127\.0\.0\.1:.*cannot be reached"):
        populate_cache()


@pytest.mark.parametrize(
    ("interruption", "expected_type", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (OSError(errno.ENOSPC, "No space left"), InputError, "No space"),
    ],
)
def test_an_interrupted_fetch_resumes(server, path, monkeypatch, interruption, expected_type, message):
    second = CacheEntry(RemoteFile("1", "second"))
    server.publish(second.file, PAGE)

    def update(_, written):
        if written == len(PAGE):
            raise interruption

    with monkeypatch.context() as patch:
        patch.setattr(tqdm, "update", update)
        with pytest.raises(expected_type, match=message):
            populate_cache(ENTRY, second)
    assert list_cached_files() == [ENTRY.file.name, "second.partial"]
    (DownloadCache().directory / ".incoming" / "tmp-of-a-killed-run").write_bytes(CONTENT[:9])
    assert populate_cache(second, ENTRY) == PAGE
    assert server.requests.count(path) == 1
    assert list_cached_files() == [ENTRY.file.name, "second"]


def test_each_file_is_reduced_before_the_next_arrives(server, capsys):
    incoming_names = []

    def reduce_file(download_path, cache_path):
        incoming_names.append([path.name for path in download_path.parent.iterdir()])
        cache_path.write_bytes(b"small")

    entries = [CacheEntry(RemoteFile("1", name), reduce_file) for name in "abc"]
    for entry in entries:
        server.publish(entry.file, CONTENT)
    assert populate_cache(*entries) == b"small"
    assert incoming_names == [["a"], ["b"], ["c"]]
    assert capsys.readouterr().err.startswith("3 files to download, 0.0 GB in all")


def test_a_download_is_reused_after_its_reduction_failed(server, path):
    def fail(*_):
        raise InputError("not yet")

    with pytest.raises(SirenkitError):
        populate_cache(CacheEntry(ENTRY.file, fail))
    assert populate_cache(CacheEntry(ENTRY.file, shutil.copyfile)) == CONTENT
    assert server.requests.count(path) == 1


def test_insufficient_disk_space_is_reported_before_any_download(server, path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(InputError, match="free disk space"):
        populate_cache()
    assert server.requests == [RECORD]


def test_the_cache_lock_excludes_a_second_process(server, path):
    DownloadCache().directory.mkdir()
    with FileLock(DownloadCache().directory / ".lock"), pytest.raises(InputError, match="another sirenkit"):
        populate_cache()
