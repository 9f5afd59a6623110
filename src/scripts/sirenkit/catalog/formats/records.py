"""The optional parts of the native format: further columns, detection statistics and the selection."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Arrays
from sirenkit._internal.validation import parse_settings
from sirenkit.catalog import checks
from sirenkit.catalog.formats import hdf5
from sirenkit.catalog.selection import Detection, Selection
from sirenkit.catalog.tables.names import is_irrelevant
from sirenkit.catalog.types import DETECTION_COLUMNS
from sirenkit.errors import InputError

_MAX_RUN_NAME_BYTES = 64


def locate_columns(
    group: h5py.Group, names: Sequence[str], row_count: int, error_context: str
) -> dict[str, str]:
    """Return the paths of those datasets in ``names`` that the group has, with one value for each row.

    A detection statistic of another shape is an error. Any other such dataset is not a column.
    """
    members, paths = list(group), {}
    for name in names:
        if hdf5.find_name(members, name, error_context) is None:
            continue
        dataset = hdf5.find_dataset(group, members, name, error_context)
        if name == "observing_run":
            if not h5py.check_string_dtype(dataset.dtype) or dataset.dtype.itemsize > _MAX_RUN_NAME_BYTES:
                raise InputError(
                    f"{error_context}, {name}: expected text of at most {_MAX_RUN_NAME_BYTES} bytes, "
                    f"such as O3a, but found {dataset.dtype}"
                )
            checks.get_common_length({"prior": row_count, name: dataset.size or 0}, error_context)
        elif name in DETECTION_COLUMNS:
            length = hdf5.get_column_length(dataset, f"{error_context}, {name}")
            checks.get_common_length({"prior": row_count, name: length}, error_context)
        elif dataset.size != row_count or dataset.dtype.kind not in "fiu":
            continue
        paths[name] = dataset.name
    return paths


def locate_other_columns(
    group: h5py.Group, names: Sequence[str], row_count: int, error_context: str
) -> dict[str, str]:
    """Return the paths of the datasets in ``names`` that could be weights or found flags."""
    paths = {}
    for name in (name for name in names if not is_irrelevant(name)):
        if isinstance(hdf5.get_member(group, name, error_context), h5py.Dataset):
            dataset = hdf5.get_dataset(group, name, error_context)
            if dataset.size == row_count and dataset.dtype.kind in "fiub":
                paths[name] = dataset.name
    return paths


def load_column(dataset: h5py.Dataset) -> NDArray[Any]:
    """Load a dataset as float64, or as text without surrounding spaces, with shape (n,)."""
    if not h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset[()], float).ravel()
    labels, inverse = np.unique(np.ravel(dataset[()]), return_inverse=True)
    return np.array([label.decode()[:_MAX_RUN_NAME_BYTES].strip() for label in labels])[inverse]


def store_columns(group: h5py.Group, columns: Arrays) -> None:
    """Write every column that has a known value."""
    for name, values in columns.items():
        if name == "observing_run":
            labels, inverse = np.unique(values, return_inverse=True)
            group[name] = np.array([str(label).encode() for label in labels])[inverse]
        elif not np.isnan(values).all():
            group.create_dataset(name, data=values, dtype=np.float64)


def read_detection(group: h5py.Group, error_context: str) -> Detection | None:
    """Read an event's detection statistics, or None if it has none. NaN and "" mean unknown."""
    if not len(group.attrs):
        return None
    values: dict[str, Any] = {
        name: number
        for name in ("snr", "far_per_yr", "gps_time")
        if not math.isnan(number := hdf5.read_number(group, name, error_context, default=math.nan))
    }
    if run := _read_text_attribute(group, "observing_run", error_context):
        values["observing_run"] = run
    return Detection(**values) if values else None


def store_detection(group: h5py.Group, detection: Detection | None) -> None:
    """Write the known statistics as attributes."""
    group.attrs.update({k: v for k, v in asdict(detection or Detection()).items() if v is not None})


def read_selection(file: h5py.File, error_context: str) -> Selection | None:
    """Read the recorded selection, or else the thresholds in the provenance of converted injections."""
    try:
        if text := _read_text_attribute(file, "selection", error_context):
            return parse_settings(Selection, json.loads(text), f"{error_context}: attribute selection:")
        if "searches" in file.attrs and "min_snr" in file.attrs:
            max_far_per_yr, min_snr = float(file.attrs["max_far_per_yr"]), float(file.attrs["min_snr"])
            return Selection(max_far_per_yr=max_far_per_yr, min_snr_o1_o2=min_snr)
    except ValueError as error:
        raise InputError(f"{error_context}: attribute selection is not valid JSON: {error}") from error
    return None


def store_selection(file: h5py.File, selection: Selection | None) -> None:
    """Write the conditions that are set, as a JSON object."""
    if selection is not None:
        file.attrs["selection"] = json.dumps({k: v for k, v in asdict(selection).items() if v})


def _read_text_attribute(group: h5py.Group, name: str, error_context: str) -> str:
    if (key := hdf5.find_name(group.attrs, name, error_context)) is None:
        return ""
    values = np.ravel(group.attrs[key]).tolist()
    if len(values) != 1 or not isinstance(values[0], str | bytes):
        raise InputError(f"{error_context}: attribute {name} must be one string, not {values[:3]}")
    return (values[0].decode() if isinstance(values[0], bytes) else values[0]).strip()
