"""PyCBC's posterior files, as in the Open Gravitational-wave Catalogs 2-OGC to 4-OGC."""

import re
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from sirenkit.catalog.formats import hdf5
from sirenkit.catalog.priors import PLANCK15, PriorRecord
from sirenkit.catalog.tables.columns import decode_texts
from sirenkit.catalog.tables.conversion import Posterior
from sirenkit.catalog.tables.names import is_used
from sirenkit.errors import InputError

_OGC_2_NAME = re.compile(r".*-EXTRACT_POSTERIOR_\d{6}_\d\dH_\d\dM_\d\dUTC-\d+-1\.hdf")
_OGC_3_4_NAME = re.compile(r"GW\d{6}_\d{6}-PYCBC-POSTERIOR-.*\.hdf")
_OGC_MAX_SPINS = ((0.99, 0.99),)


def read_pycbc_posterior(file: h5py.File, path: Path) -> Posterior:
    """Read the samples, with the prior that the file's name or sampled parameters imply.

    The configuration in the file is a pickle, and is not read. An analysis that samples source-frame
    masses, or the comoving volume, is taken to be uniform in them, as all of the catalogues' analyses are.
    """
    if (filetype := "".join(_read_attribute(file, "filetype"))) != "posterior_file":
        hint = "run pycbc_inference_extract_samples"
        raise InputError(f"{path}: is a PyCBC {filetype}, not a posterior_file; {hint}")
    table = hdf5.load_table(file, "samples", is_used, str(path))
    remapped = _read_attribute(file, "remapped_params")
    expressions = dict(zip(remapped[1::2], remapped[::2], strict=True))
    is_ogc_2, is_ogc_3_4 = _OGC_2_NAME.fullmatch(path.name), _OGC_3_4_NAME.fullmatch(path.name)
    frame = "source" if is_ogc_2 else None
    if not is_ogc_2 and (expression := expressions.get("mass1") or expressions.get("mchirp")):
        frame = "source" if _is_source_frame(expression) else "detector"

    sampled = _read_attribute(file, "variable_params") or [*expressions.values(), *file["samples"]]
    record, is_official = PriorRecord(cosmology=PLANCK15), is_ogc_2 or is_ogc_3_4
    if is_official or any(re.search(r"\bsrcm", name) for name in sampled if "redshift" not in name):
        record = replace(record, masses=("+source-mass",), usual_name="comoving+source-mass")
    if is_official or "comoving_volume" in sampled:
        record = replace(record, distances=("comoving",))
    reason = (
        "it is a PyCBC file, whose prior is known only if it records sampling in comoving volume and "
        "source-frame masses, as in 2-OGC to 4-OGC (comoving+source-mass)"
    )
    posterior = Posterior(table, "", record.get_prior(), reason, record, frame, is_spin_prior_bbh_only=True)
    return posterior._replace(max_spins=_OGC_MAX_SPINS) if is_ogc_3_4 else posterior


def _read_attribute(file: h5py.File, name: str) -> list[str]:
    return [str(text) for text in decode_texts(np.ravel(file.attrs.get(name, [])))]


def _is_source_frame(expression: str) -> bool:
    """Return whether a mass is defined by only a source-frame parameter, or by dividing by 1 + z."""
    if "redshift" in expression:
        return bool(re.search(r"/\s*\([^/*]*redshift", expression))
    return "src" in expression
