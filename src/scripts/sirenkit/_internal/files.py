"""Atomic and exclusive writes, checksums, and file system errors as ``InputError``."""

import hashlib
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from stat import S_ISREG

from sirenkit.errors import InputError

_KEY_LENGTH = 16
_PARTIAL_PREFIX = ".partial-"
_LOCK_TIMEOUT_S = 0.1  # remove_stale_partials holds the lock of another output for less than this

_held_locks: set[tuple[int, int, Path]] = set()  # process id, thread id, lock file


@contextmanager
def reserve_output(
    path: str | Path,
    *,
    overwrite: bool,
    inputs: Iterable[str | Path | None] = (),
    input_hashes: Mapping[str, str] | None = None,
    lock_on_host: bool = False,
) -> Iterator[None]:
    """Hold the exclusive right to write ``path`` for the block, which should span the whole job.

    The reservation is re-entrant for the thread that holds it, and ends with its process. Temporary files
    that killed writers left in the directory of ``path`` are removed.

    Args:
        path: The output file.
        overwrite: Whether a non-empty file at ``path`` may be replaced.
        inputs: The files that the job reads. ``None`` entries are skipped.
        input_hashes: The names, by SHA-256, of further inputs whose paths are unknown.
        lock_on_host: Whether to keep the lock in the temporary directory, so that a killed job leaves
            nothing beside ``path``. It then excludes only such jobs on this host, so the final write needs
            a reservation of its own.

    Raises:
        InputError: ``path`` is one of ``inputs``, exists without ``overwrite``, cannot be written, or is
            reserved by another writer.
    """
    check_path(path)
    for input_path in inputs:
        if input_path is not None and is_same_file(path, input_path):
            raise InputError(f"{path}: is the same file as the input {input_path}; choose another output")
    with ExitStack() as stack:
        target = stack.enter_context(_lock_output(path))
        if not overwrite and target.exists() and target.stat().st_size:
            raise InputError(f"{path}: exists already; choose another name, or ask to overwrite it")
        if input_hashes and target.exists() and (name := input_hashes.get(compute_sha256(path))):
            raise InputError(f"{path}: is the input {name}, or a copy of it; choose another output")
        remove_stale_partials(target.parent)
        if lock_on_host:
            with stack.pop_all():  # releases the lock beside path once the other one is held
                stack.enter_context(_lock_output(path, Path(tempfile.gettempdir(), _hash_name(target))))
        yield


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield an empty temporary file beside ``path``, with its suffix, that replaces ``path`` on success.

    If the block raises, the temporary file is removed and ``path`` is unchanged.
    An ``OSError``, from the block or from the renaming, becomes an ``InputError``.
    """
    with _lock_output(path) as target, convert_os_errors(path, "written"):
        # Files from the tempfile module are private to their owner; touch() follows the umask.
        temporary = _get_partial_path(target)
        temporary.touch(exist_ok=False)
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def is_same_file(first: str | Path, second: str | Path) -> bool:
    """Return whether both paths refer to one existing file, through any symbolic or hard links."""
    try:
        return Path(first).samefile(second)
    except (OSError, ValueError):  # the reader or the writer reports an inaccessible path
        return False


def check_path(path: object) -> None:
    """Raise ``InputError`` unless ``path`` is a string or a path-like object."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the name of a file, as a str or a Path, not {type(path).__name__}")


def to_path_list(paths: str | Path | Iterable[str | Path]) -> list[Path]:
    """Convert one path, or an iterable of paths, to a list."""
    arguments = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    for path in arguments:
        check_path(path)
    return [Path(path) for path in arguments]


def create_directory(path: Path) -> None:
    """Create a directory and its parents, unless it exists."""
    with convert_os_errors(path, "made a directory"):
        path.mkdir(parents=True, exist_ok=True)


def path_exists(path: str | Path) -> bool:
    """Return whether ``path`` exists. Unlike ``Path.exists``, raise ``InputError`` if that is unknown."""
    with convert_os_errors(path, "read"):
        try:
            Path(path).stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
        except ValueError as error:  # a null byte, or a character that the locale cannot encode
            raise InputError(f"{path}: is not a valid file name here: {error}") from error
    return True


def compute_sha256(path: str | Path) -> str:
    """Return the SHA-256 of a file's bytes, in hexadecimal."""
    with convert_os_errors(path, "read"), Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def convert_os_errors(path: str | Path, participle: str) -> Iterator[None]:
    """Convert an ``OSError`` in the block to the ``InputError`` "``path``: cannot be ``participle``"."""
    try:
        yield
    except (OSError, UnicodeEncodeError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(f"{path}: cannot be {participle}: {cause}") from error


@contextmanager
def _lock_output(path: str | Path, proxy_path: Path | None = None) -> Iterator[Path]:
    """Lock the output ``path``, or ``proxy_path`` in its stead, and yield ``path`` with links resolved."""
    check_path(path)
    with ExitStack() as stack:
        with convert_os_errors(path, "written"):
            target = Path(os.path.realpath(path))
            try:  # exists() would hide other errors, such as a name too long
                if not S_ISREG(target.stat().st_mode):
                    raise OSError("it is a directory" if target.is_dir() else "it is not a regular file")
            except (FileNotFoundError, NotADirectoryError):
                if not target.parent.is_dir():
                    raise OSError(f"there is no directory {target.parent}") from None
            try:
                stack.enter_context(_lock_partial(_get_partial_path(proxy_path or target), _LOCK_TIMEOUT_S))
            except TimeoutError:
                raise InputError(
                    f"{path}: is being written by another process; wait for it, or choose another output"
                ) from None
        yield target


@contextmanager
def _lock_partial(partial_path: Path, timeout_s: float) -> Iterator[None]:
    """Hold the lock that guards ``partial_path``, or raise ``TimeoutError``. Remove a stale file there."""
    from filelock import FileLock  # slow to import, and only writers need it

    key = partial_path.name.removeprefix(_PARTIAL_PREFIX)[:_KEY_LENGTH]
    lock_path = partial_path.with_name(f".lock-{key}")
    holder = (os.getpid(), threading.get_ident(), lock_path)
    if holder in _held_locks:
        yield
        return
    with FileLock(lock_path, timeout=timeout_s, mode=0o666):  # any user may take over a killed writer's lock
        try:
            _held_locks.add(holder)
            partial_path.unlink(missing_ok=True)
            yield
        finally:
            _held_locks.discard(holder)
            with suppress(OSError):  # unlinked before the release: filelock rejects an unlinked inode
                lock_path.unlink()


def _hash_name(name: str | Path) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:_KEY_LENGTH]


def _get_partial_path(target: Path) -> Path:
    """Return the temporary file of ``target``. The length of its stem is fixed."""
    return target.with_name(f"{_PARTIAL_PREFIX}{_hash_name(target.name)}{target.suffix}")


def remove_stale_partials(directory: Path) -> None:
    """Remove the temporary files in ``directory`` whose locks no process holds."""
    for partial_path in directory.glob(f"{_PARTIAL_PREFIX}{'[0-9a-f]' * _KEY_LENGTH}*"):
        with suppress(OSError), _lock_partial(partial_path, timeout_s=0):
            pass
