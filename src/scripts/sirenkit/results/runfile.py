"""The run file: netCDF groups in ArviZ's layout, and a JSON record in the root's attributes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from sirenkit._internal.files import check_path, path_exists, write_atomically
from sirenkit._internal.types import Arrays
from sirenkit.catalog.fingerprints import Fingerprints
from sirenkit.catalog.formats.hdf5 import check_readable, find_dataset
from sirenkit.errors import InputError

FORMAT_VERSION = 1
_MAX_EXCESS_BYTES = 1_000_000_000  # of the arrays over the size of the file, which is written uncompressed

# By the attribute of a run that holds each. The first four are required.
GROUPS = {
    "unchecked_posterior": "posterior",
    "stats": "sample_stats",
    "proposal": "proposal",
    "constants": "constant_data",
    "log_likelihood": "log_likelihood",
    "log_prior": "log_prior",
    "rates": "rates",
}
RATE_NAMES = ("m1", "m2", "z")
_AXES = {
    "events": "event",
    "log_n_m": "mass_bin",
    "mass_caps": "mass_bin",
    "log_n_mz": "cell",
    "log_n_z": "redshift_bin",
    "redshift_caps": "redshift_bin",
}
_REQUIRED_ARRAYS = {
    "posterior": ("H0", "Om0"),
    "sample_stats": (
        "diverging",
        "exact_log_likelihood",
        "expected_detections",
        "injection_neff",
        "log_likelihood_variance",
        "min_event_neff",
    ),
    "proposal": ("log_weight",),
    "constant_data": ("event_names",),
}


def _build_dataset(arrays: Arrays, leading: tuple[str, ...]) -> xr.Dataset:
    def get_axes(name: str, values: NDArray[Any]) -> tuple[str, ...]:
        if not leading and name.startswith("event_"):
            return ("event", f"{name}_index")[: values.ndim]
        further = ("curve", _AXES.get(name, f"{name}_index"))
        return (*leading, *further[2 + len(leading) - values.ndim :])

    dataset = xr.Dataset({name: (get_axes(name, values), values) for name, values in arrays.items()})
    return dataset.assign_coords({axis: np.arange(dataset.sizes[axis]) for axis in leading})


def write_run(path: str | Path, groups: Mapping[str, Arrays], record: Mapping[str, Any]) -> None:
    """Write the ``groups``, by the keys of ``GROUPS``, atomically."""
    nodes = {
        GROUPS[key]: _build_dataset(arrays, () if key in ("constants", "rates") else ("chain", "draw"))
        for key, arrays in groups.items()
        if arrays or GROUPS[key] in _REQUIRED_ARRAYS
    }
    if "log_likelihood" in nodes:
        nodes["log_likelihood"].coords["event"] = groups["constants"]["event_names"]
    root = xr.Dataset(
        attrs={"sirenkit_run_format": FORMAT_VERSION, "record": json.dumps(record, allow_nan=False)}
    )
    # On a full disk HDF5 fails where no error can be raised, so it writes to memory.
    image = xr.DataTree.from_dict({"/": root, **nodes}).to_netcdf(engine="h5netcdf")
    with write_atomically(path) as temporary:
        temporary.write_bytes(image)


def read_run(path: str | Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the groups, by the keys of ``GROUPS``, and the record."""
    from sirenkit.results.record import parse_record  # builds validators, which a fit does not need

    check_path(path)
    if not path_exists(path):
        raise InputError(f"{path}: there is no such file")
    check_readable(Path(path))
    try:
        with h5py.File(path, "r") as file:
            if (version := int(np.asarray(file.attrs["sirenkit_run_format"]).item())) > FORMAT_VERSION:
                raise InputError(f"{path}: has run format {version}, which needs a newer sirenkit")
            _check_declared_size(file, path)
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as tree:
            groups = {
                group: {str(name): x.to_numpy() for name, x in tree.children[group].data_vars.items()}
                for group in GROUPS.values()
                if group in _REQUIRED_ARRAYS or group in tree.children
            }
            record_text = tree.attrs["record"]
    except KeyError as error:
        raise InputError(f"{path}: is not a sirenkit run file: it lacks {error}") from error
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path}: is damaged, or is not a netCDF run file: {error}") from error
    record = parse_record(record_text, str(path))
    if cause := _find_damage(groups, record):
        raise InputError(f"{path}: is damaged: {cause}")
    return {key: groups.get(group, {}) for key, group in GROUPS.items()}, record


def _check_declared_size(file: h5py.File, path: str | Path) -> None:
    """Reject a file whose datasets exceed the limit or lie in other files, without loading any."""
    links: dict[str, object] = {}
    file.visititems_links(links.__setitem__)
    byte_count = 0
    for name, link in links.items():
        if not isinstance(link, h5py.HardLink):
            raise InputError(f"{path}: {name} is a soft or external link, which a run file may not have")
        if isinstance(file[name], h5py.Dataset):
            byte_count += find_dataset(file, [name], name.strip(), str(path)).nbytes
    if byte_count > Path(path).stat().st_size + _MAX_EXCESS_BYTES:
        raise InputError(
            f"{path}: {byte_count:,} declared bytes exceed the limit for a run, "
            f"which is {_MAX_EXCESS_BYTES:,} more than the size of its file"
        )


def _find_damage(groups: Mapping[str, Arrays], record: Mapping[str, Any]) -> str | None:
    """Return the first array that is missing or malformed, as the cause for an error message."""
    for group, names in _REQUIRED_ARRAYS.items():
        if missing := [name for name in names if name not in groups[group]]:
            return f"it lacks {group}/{missing[0]}"
    if not record["mixing"]:
        return "its record lists no free parameter"
    if missing := [name for name in record["mixing"] if name not in groups["posterior"]]:
        return f"it lacks posterior/{missing[0]}"
    shape = groups["posterior"]["H0"].shape
    for group in ("posterior", "sample_stats", "log_likelihood", "log_prior"):
        for name, values in groups.get(group, {}).items():
            if values.dtype.kind not in "fiub" or values.shape[:2] != shape or len(shape) != 2 or 0 in shape:
                return f"{group}/{name} is not numeric with shape (chains, draws, ...)"
    constants = groups["constant_data"]
    if record.get("binning") and (absent := {"mass_edges", "redshift_edges"} - constants.keys()):
        return f"it lacks constant_data/{min(absent)}"
    event_count = constants["event_names"].size
    stored, expected = (Fingerprints.from_constants(arrays, event_count) for arrays in (constants, {}))
    if constants["event_names"].ndim != 1 or [x.shape for x in stored] != [x.shape for x in expected]:
        return "the events' names and fingerprints in constant_data differ in shape"
    if (terms := groups.get("log_likelihood")) and np.shape(terms.get("events", ())) != (*shape, event_count):
        return "log_likelihood/events does not have shape (chains, draws, events)"
    for name in RATE_NAMES if (rates := groups.get("rates", {})) else ():
        x, curves, index = (rates.get(key, np.array("")) for key in (f"{name}_points", name, "index"))
        shapes = [(index.size, x.size), (index.size, x.size - 1)]
        if curves.shape not in shapes or {x.dtype.kind, curves.dtype.kind, index.dtype.kind} != {"f", "i"}:
            return f"rates/{name} does not match its points and its index"
    return None
