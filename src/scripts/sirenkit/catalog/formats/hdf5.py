"""Checked HDF5 access that accepts any storage layout and never opens a second file."""

import io
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sirenkit._internal.files import check_path, compute_sha256, path_exists, write_atomically
from sirenkit._internal.types import Arrays
from sirenkit.catalog import checks
from sirenkit.catalog.types import Origin
from sirenkit.errors import InputError

FORMAT_VERSION = 1
_MAX_LINK_DEPTH = 16
_MAX_ITEM_BYTES = 10_000_000  # of one string, or one row of a compound dataset
_MAX_BUFFER_BYTES = 1_000_000_000  # of one column, or one chunk
_MAX_UNWRITTEN_BYTES = 32_000_000  # of a dataset that consists partly or wholly of its fill value


def check_readable(path: Path) -> None:
    """Raise ``InputError`` for a path that is not a readable regular file."""
    if not path_exists(path):
        raise InputError(f"{path}: no such file")
    if not path.is_file():
        raise InputError(f"{path}: is a directory or a stream, not a file")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: cannot be read: permission denied")


@contextmanager
def open_for_reading(path: str | Path) -> Iterator[h5py.File]:
    """Open a file of a known format version. Failures of HDF5 inside the block become ``InputError``."""
    check_path(path)
    try:
        check_readable(Path(path))
        if not h5py.is_hdf5(path):
            raise InputError(f"{path}: {'is not an HDF5 file' if Path(path).stat().st_size else 'is empty'}")
        with h5py.File(path, "r") as file:
            _check_version(file, str(path))
            yield file
    except (PermissionError, BlockingIOError) as error:
        raise InputError(
            f"{path}: cannot be read: permission denied, or locked by another program"
        ) from error
    # h5py maps the library's errors onto all of these, according to where the damage lies.
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: cannot be read, and may be truncated or damaged: {error}") from error


@contextmanager
def open_for_writing(path: str | Path, *, simulated: bool) -> Iterator[h5py.File]:
    """Create a file atomically, with its format version and the attribute ``simulated``."""
    # On a full disk HDF5 fails inside destructors, where no error can be raised. So it writes to memory.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["simulated"] = bool(simulated)
        yield file
    with write_atomically(path) as temporary:
        temporary.write_bytes(image.getbuffer())


def compute_origin(path: str | Path) -> Origin:
    """Return the base name and checksum of a file."""
    return Origin(Path(path).name, compute_sha256(path))


def is_simulated(file: h5py.File, error_context: str) -> bool:
    """Return the root attribute ``simulated``. A file without it holds real data."""
    flag = read_number(file, "simulated", error_context, default=0)
    if flag not in (0, 1):
        raise InputError(f"{error_context}: attribute simulated must be true or false (1 or 0), not {flag:g}")
    return bool(flag)


def find_name(names: Iterable[str], expected: str, error_context: str) -> str | None:
    """Return the name that equals ``expected`` apart from letter case and surrounding spaces, or None."""
    matches = [name for name in names if name.strip().lower() == expected.lower()]
    if len(matches) > 1:
        raise InputError(f"{error_context}: {expected} is ambiguous: {matches[0]!r} or {matches[1]!r}")
    return matches[0] if matches else None


def get_member(group: h5py.Group, path: str, error_context: str, depth: int = 0) -> h5py.HLObject:
    """Return ``group[path]``, or raise ``InputError`` if a link on the path targets another file."""
    node = group.file if path.startswith("/") else group
    for name in (part for part in path.split("/") if part not in ("", ".")):
        link = node.get(name, getlink=True) if isinstance(node, h5py.Group) else None
        if isinstance(link, h5py.ExternalLink):
            raise InputError(f"{error_context}: {name} is in another file; external links are not followed")
        if link is None or depth > _MAX_LINK_DEPTH:
            raise InputError(f"{error_context}: the link to {path} is dangling or circular")
        is_soft_link = isinstance(link, h5py.SoftLink)
        node = get_member(node, link.path, error_context, depth + 1) if is_soft_link else node[name]
    return node


def get_size(group: h5py.Group, name: str, error_context: str) -> int:
    """Return the number of elements of a dataset, or 0 for any other member."""
    return getattr(get_member(group, name, error_context), "size", 0) or 0


def get_dataset(group: h5py.Group, name: str, error_context: str) -> h5py.Dataset:
    """Return the dataset with exactly this name, if its values are in this file and of bounded size."""
    dataset, prefix = get_member(group, name, error_context), f"{error_context}: {name}"
    if not isinstance(dataset, h5py.Dataset):
        raise InputError(f"{prefix} is not a dataset")
    if dataset.is_virtual or dataset.external:
        raise InputError(f"{prefix} is stored elsewhere; external and virtual data are not read")
    item_bytes = dataset.id.get_type().get_size()
    _check_bytes(item_bytes, _MAX_ITEM_BYTES, "one item", prefix)
    _check_bytes(math.prod(dataset.chunks or ()) * item_bytes, _MAX_BUFFER_BYTES, "one chunk", prefix)
    return dataset


def find_dataset(group: h5py.Group, names: list[str], expected: str, error_context: str) -> h5py.Dataset:
    """Return the dataset whose name, among the ``names`` of a group, matches ``expected``."""
    if (name := find_name(names, expected, error_context)) is None:
        listed = ", ".join(map(str, names[:8])) + (", ..." if len(names) > 8 else "")
        raise InputError(f"{error_context}: dataset {expected} is missing; found {listed or 'nothing'}")
    return get_dataset(group, name, error_context)


def _check_allocation(dataset: h5py.Dataset, dtype: np.dtype[Any], error_context: str) -> None:
    """Raise ``InputError`` if a column of ``dtype`` is too large, or a large dataset was never written."""
    count = dataset.size or 0
    _check_bytes(count * dtype.itemsize, _MAX_BUFFER_BYTES, "one column", error_context)
    byte_count = count * dataset.dtype.itemsize
    if byte_count > _MAX_UNWRITTEN_BYTES and not _is_fully_written(dataset):
        _check_bytes(byte_count, _MAX_UNWRITTEN_BYTES, "a dataset that is not fully written", error_context)


def _is_fully_written(dataset: h5py.Dataset) -> bool:
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size())
    sizes = zip(dataset.shape, dataset.chunks, strict=True)
    return dataset.id.get_num_chunks() >= math.prod(-(-length // chunk) for length, chunk in sizes)


def _check_bytes(count: int, limit: int, unit: str, error_context: str) -> None:
    if count > limit:
        raise InputError(f"{error_context}: {count:,} declared bytes exceed the limit, {limit:,}, for {unit}")


def get_column_length(dataset: h5py.Dataset, error_context: str, field: str | None = None) -> int:
    """Return the length of a numeric dataset or field of shape (n,), (n, 1) or (1, n), without loading."""
    dtype = dataset.dtype if field is None else dataset.dtype[field]
    if dtype.kind not in "fiu":
        actual = "text" if h5py.check_string_dtype(dtype) else dtype
        raise InputError(f"{error_context}: is not numeric: expected real numbers, found {actual}")
    shape = (0,) if dataset.shape is None else dataset.shape
    if not (len(shape) == 1 or (len(shape) == 2 and 1 in shape)):
        raise InputError(f"{error_context}: expected one column of shape (n,), found shape {shape}")
    length = math.prod(shape)
    if length <= checks.MAX_SAMPLES:  # the caller rejects a greater length, with its own limit
        _check_allocation(dataset, dtype, error_context)
    return length


def load_table(group: h5py.Group, name: str, keep_fn: Callable[[str], object], error_context: str) -> Arrays:
    """Load the columns that ``keep_fn`` accepts from a compound dataset or a group, each of shape (n,)."""
    node = get_member(group, name, error_context)
    if is_group := isinstance(node, h5py.Group):
        datasets = {key: get_dataset(node, key, error_context) for key in node if keep_fn(key)}
    else:
        node = get_dataset(group, name, error_context)
        datasets = {key: node for key in node.dtype.names or () if keep_fn(key)}
    if not datasets:
        raise InputError(f"{error_context}: {name} has no known column")
    length = checks.get_common_length({key: x.size or 0 for key, x in datasets.items()}, error_context)
    checks.check_count(length, checks.MAX_SAMPLES, "rows", error_context)
    for key, dataset in datasets.items():
        _check_allocation(dataset, dataset.dtype if is_group else node.dtype[key], f"{error_context}, {key}")
    columns = datasets if is_group else node.fields(list(datasets))[()]
    return {key: np.ravel(columns[key][()]) for key in datasets}


def read_text(group: h5py.Group, name: str, error_context: str) -> str:
    """Return the string of a one-element dataset, or an empty string for any other member."""
    if get_size(group, name, error_context) != 1:
        return ""
    dataset = get_dataset(group, name, error_context)
    is_text = h5py.check_string_dtype(dataset.dtype)
    return str(np.ravel(dataset.asstr(errors="replace")[()])[0]) if is_text else ""


def read_number(file: h5py.Group, name: str, error_context: str, *, default: float | None = None) -> float:
    """Return an attribute that holds one number, as a scalar or as an array of one element."""
    if (key := find_name(file.attrs, name, error_context)) is None:
        if default is None:
            raise InputError(f"{error_context}: attribute {name} is missing")
        return default
    value = np.asarray(file.attrs[key])
    if value.size != 1:
        raise InputError(f"{error_context}: attribute {name} must be one number, not {value.size}")
    if value.dtype.kind not in "fiub":
        raise InputError(f"{error_context}: attribute {name} is not numeric: {value.item()!r}")
    return float(value.item())


def _check_version(file: h5py.File, error_context: str) -> None:
    version = read_number(file, "format_version", error_context, default=1)
    prefix = f"{error_context}: format_version {version:g}"
    if version < 1 or not float(version).is_integer():
        raise InputError(f"{prefix} is not a positive integer")
    if version > FORMAT_VERSION:
        raise InputError(f"{prefix} is newer than version {FORMAT_VERSION}; upgrade sirenkit")
