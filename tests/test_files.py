import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sirenkit
from sirenkit._internal.files import compute_sha256, reserve_output, write_atomically
from sirenkit.errors import InputError


def reserve_and_release(path: Path) -> None:
    with reserve_output(path, overwrite=True):
        pass


def test_file_appears_atomically(tmp_path: Path) -> None:
    path = tmp_path / "run.nc"
    with write_atomically(path) as temporary:
        temporary.write_text("new")
        assert (temporary.parent, temporary.suffix) == (tmp_path, ".nc")
        assert not path.exists()
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("failure", "expected_type", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (OSError(errno.ENOSPC, "full"), InputError, "run.nc: cannot be written: No space left"),
    ],
)
def test_failure_keeps_the_old_file(
    tmp_path: Path, failure: BaseException, expected_type: type[BaseException], message: str | None
) -> None:
    path = tmp_path / "run.nc"
    path.write_text("old")
    with pytest.raises(expected_type, match=message), write_atomically(path) as temporary:
        temporary.write_text("half")
        raise failure
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_are_those_of_an_ordinary_file(tmp_path: Path) -> None:
    (tmp_path / "ordinary").write_text("x")
    with write_atomically(tmp_path / "atomic") as temporary:
        temporary.write_text("x")
    assert (tmp_path / "atomic").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_symbolic_link_is_written_through(tmp_path: Path) -> None:
    (tmp_path / "link").symlink_to("target")
    with write_atomically(tmp_path / "link") as temporary:
        temporary.write_text("x")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_text() == "x"


def test_a_reservation_changes_nothing(tmp_path: Path) -> None:
    old = tmp_path / "old.nc"
    old.write_text("old")
    reserve_and_release(old)
    reserve_and_release(tmp_path / "new.nc")
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "old"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent/run.nc", "no directory"),
        (".", "is a directory"),
        ("pipe", "not a regular"),
        ("x" * 300, "too long"),
    ],
)
def test_a_reservation_names_the_cause(tmp_path: Path, name: str, message: str) -> None:
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=message):
        reserve_and_release(tmp_path / name)


def test_sha256_matches_the_standard_vector(tmp_path: Path) -> None:
    (tmp_path / "abc").write_bytes(b"abc")
    assert (
        compute_sha256(tmp_path / "abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    )
    with pytest.raises(InputError, match="absent: cannot be read"):
        compute_sha256(tmp_path / "absent")


WRITER_SCRIPT = """
import sys
from sirenkit._internal.files import write_atomically
with write_atomically(sys.argv[1]) as temporary:
    temporary.write_text("first")
    print(temporary, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def writer(tmp_path):
    """A process that is writing ``out.h5`` until its standard input closes, and its temporary file."""
    with subprocess.Popen(
        [sys.executable, "-c", WRITER_SCRIPT, tmp_path / "out.h5"],
        env={"PYTHONPATH": str(Path(sirenkit.__file__).parents[1])},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield process, Path(process.stdout.readline().strip())


@pytest.mark.parametrize("name", ["in.csv", "symbolic", "hard", "directory/../in.csv"])
def test_output_that_is_an_input_is_rejected(tmp_path, name):
    source = tmp_path / "in.csv"
    source.write_text("data")
    (tmp_path / "symbolic").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    (tmp_path / "directory").mkdir()
    with (
        pytest.raises(InputError, match=r"same file as the input .*in\.csv"),
        reserve_output(tmp_path / name, overwrite=True, inputs=[None, tmp_path / "absent", source]),
    ):
        pass
    assert source.read_text() == "data"


def test_reservation_is_reentrant_and_leaves_only_the_output(tmp_path):
    path = tmp_path / "out.h5"
    with reserve_output(path, overwrite=False):
        with reserve_output(path, overwrite=False), write_atomically(path) as temporary:
            temporary.write_text("new")
        with ThreadPoolExecutor() as pool, pytest.raises(InputError, match="being written"):
            pool.submit(reserve_and_release, path).result()
    with pytest.raises(InputError, match="exists already"), reserve_output(path, overwrite=False):
        pass
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "new"


def test_host_lock_excludes_a_second_job_and_leaves_the_directory_empty(tmp_path):
    def reserve_on_host():
        return reserve_output(tmp_path / "run.nc", overwrite=False, lock_on_host=True)

    with reserve_on_host(), ThreadPoolExecutor() as pool:
        assert list(tmp_path.iterdir()) == []
        with pytest.raises(InputError, match=r"run\.nc: is being written"):
            pool.submit(reserve_on_host().__enter__).result()


def test_reservation_passes_errors_of_the_job_unchanged(tmp_path):
    with pytest.raises(BrokenPipeError), reserve_output(tmp_path / "out.h5", overwrite=False):
        raise BrokenPipeError
    assert list(tmp_path.iterdir()) == []


def test_live_writer_excludes_a_second_and_keeps_its_temporary_file(tmp_path, writer):
    process, _ = writer
    (tmp_path / "link").symlink_to("out.h5")
    for name in ("out.h5", "link"):
        with (
            pytest.raises(InputError, match="being written"),
            reserve_output(tmp_path / name, overwrite=True),
        ):
            pass
    with reserve_output(tmp_path / "other.h5", overwrite=False):
        pass
    process.communicate()
    assert (tmp_path / "out.h5").read_text() == "first"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "out.h5"]


@pytest.mark.parametrize("name", ["out.h5", "other.h5"])
def test_killed_writer_releases_its_lock_and_its_files_are_removed(tmp_path, writer, name):
    process, temporary = writer
    process.kill()
    process.wait()
    assert temporary.read_text() == "first"
    with reserve_output(tmp_path / name, overwrite=False):
        pass
    assert list(tmp_path.iterdir()) == []
