"""A run in popsummary, the format in which the LVK releases population results."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sirenkit import __version__
from sirenkit._internal.arguments import require_type
from sirenkit._internal.files import is_same_file, reserve_output, write_atomically
from sirenkit._internal.types import Floats
from sirenkit._internal.validation import check_range
from sirenkit.errors import InputError, SirenkitError
from sirenkit.populations import Model
from sirenkit.populations.marginals import get_max_redshift
from sirenkit.results.labels import get_parameter_label
from sirenkit.results.run import Run

FORMAT_VERSION = 1

_GRIDS = {"m1": "mass_1", "m2": "mass_2", "z": "redshift"}


def export_popsummary(
    run: Run,
    path: str | Path,
    *,
    model: Model | str | None = None,
    rates: bool = True,
    z: float = 0.0,
    z_max: float = 1.5,
    overwrite: bool = False,
) -> None:
    """Write a converged run's draws, rates and record, atomically. Needs the ``export`` extra.

    Args:
        run: A converged run.
        path: The HDF5 file to write.
        model: The model that was fitted, if it is not built in and the redshifts are not the defaults.
        rates: Whether to write the rates on grids, for up to 1000 evenly spaced draws.
        z: The redshift of the two mass spectra.
        z_max: The end of the grid of redshifts.
        overwrite: Whether to replace an existing file.
    """
    try:
        from popsummary import PopulationResult
    except ImportError as error:
        raise SirenkitError(
            "exporting needs popsummary: in sirenkit's directory, pip install '.[export]'"
        ) from error
    require_type("run", run, Run)
    columns = _flatten_columns(run.posterior)
    with reserve_output(path, overwrite=overwrite, input_hashes=run.get_input_hashes()):
        if is_same_file(path, run.source):
            raise InputError(f"{path}: is the run itself; choose another name")
        grids = _build_grids(run, run.check_model(model), z, z_max) if rates else {}

        # On a full disk HDF5 fails where no error can be raised, so popsummary is pointed at memory.
        # Tracking the order lifts the limit of 64 kB on an attribute, which 4000 names would reach.
        image = io.BytesIO()
        with h5py.File(image, "w", track_order=True) as file:
            file.create_group("posterior")
            file.create_group("prior")
        with write_atomically(path) as temporary:
            result = PopulationResult(str(temporary), verbose=False)
            result.fname = image
            for field, value in _build_metadata(run, list(columns)).items():
                result.set_metadata(field, value)
            result.set_hyperparameter_samples(np.column_stack(list(columns.values())))
            for name, grid in grids.items():
                result.set_rates_on_grids(name, name, **grid)
            temporary.write_bytes(image.getbuffer())


def _flatten_columns(posterior: Mapping[str, Floats]) -> dict[str, Floats]:
    """Return each scalar, and each element of a vector, with the chains concatenated."""
    columns: dict[str, Floats] = {}
    for name, values in posterior.items():
        flat = np.concatenate(values)
        columns |= {name: flat} if flat.ndim == 1 else {f"{name}[{i}]": x for i, x in enumerate(flat.T)}
    return columns


def _build_grids(run: Run, model: Model | None, z: float, z_max: float) -> dict[str, dict[str, Any]]:
    """Return the arguments of ``set_rates_on_grids``, by the name of each grid."""
    if model or not run.rates or z:
        check_range(
            "the redshift of the mass spectra", z, 0, get_max_redshift(run.restore_model(model)) * (1 - 1e-6)
        )
    check_range("the greatest redshift", z_max, 0.01, 20)
    (index, curves), grids = run.compute_rate_curves(model, z, z_max), {}
    for key, (x, values) in curves.items():
        binned = len(x) > values.shape[1]
        attributes: dict[str, Any] = {"units": "Gpc-3 yr-1"} | ({"edges": x} if binned else {})
        if key != "z":
            values = values * (np.diff(np.log(x)) / np.diff(x) if binned else 1 / x)
            attributes |= {"units": "Gpc-3 yr-1 solMass-1", "redshift": z}
        grids[_GRIDS[key]] = {
            "positions": (x[1:] + x[:-1]) / 2 if binned else x,
            "rates": values,
            "hyperparameter_sample_idx_map": index,
            "attribute_keys": list(attributes),
            "attributes": list(attributes.values()),
        }
    return grids


def _build_metadata(run: Run, names: list[str]) -> dict[str, Any]:
    simulated, catalog = bool(run.record["simulated"]), run.describe_catalog()
    return {
        "hyperparameters": names,
        "hyperparameter_latex_labels": [get_parameter_label(name).partition(" [")[0] for name in names],
        "model_names": [run.describe_model()],
        "events": [str(name) for name in run.constants["event_names"]],
        "event_count": catalog["events"],
        "selection": catalog["selection"],
        "frame": catalog["frame"],
        "references": [f"sirenkit {__version__}" + (", fitted to SIMULATED data" if simulated else "")],
        "simulated": simulated,
        "sirenkit_export_format": FORMAT_VERSION,
        "sirenkit_record": json.dumps(dict(run.record)),
    } | {name: run.constants[name] for name in ("mass_edges", "redshift_edges") if name in run.constants}
