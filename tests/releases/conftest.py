import time

import pytest

from mirror import serve_mirror


@pytest.fixture
def sleep_durations(monkeypatch):
    """The arguments of time.sleep, which is patched to return at once."""
    durations = []
    monkeypatch.setattr(time, "sleep", durations.append)
    return durations


@pytest.fixture
def server(monkeypatch, tmp_path, sleep_durations):
    with serve_mirror() as mirror:
        monkeypatch.setenv("SIRENKIT_MIRROR", mirror.url)
        monkeypatch.setenv("SIRENKIT_STORE", str(tmp_path / "store"))
        yield mirror
