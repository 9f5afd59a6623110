"""One event's samples as the field's codes save them: PESummary, GWTC-1, bilby and PyCBC files."""

import gzip
import itertools
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import h5py

from sirenkit.catalog import checks
from sirenkit.catalog.formats import hdf5
from sirenkit.catalog.formats.pycbc import read_pycbc_posterior
from sirenkit.catalog.priors import SamplePrior, get_release_prior, parse_prior_record, parse_spin_limits
from sirenkit.catalog.tables.columns import Table
from sirenkit.catalog.tables.conversion import Posterior
from sirenkit.catalog.tables.names import is_used
from sirenkit.errors import InputError

# In order of preference: the LVK's mixture of waveforms, then the one waveform that every event has.
_DEFAULT_LABELS = (
    r"C\d\d:Mixed",
    "Overall_posterior",
    "PublicationSamples",
    r"C\d\d:IMRPhenomXPHM-SpinTaylor",
    r"C\d\d:IMRPhenomXPHM",
)
# The LVK's default analyses of black holes have isotropic spins, uniform in magnitude up to 0.99, or up to 1
# where SEOBNR waveforms contribute.
_RELEASE_MAX_SPINS = ((0.99, 0.99), (1.0, 1.0))
_RESAMPLED_FLAG = "reweighted_using_rejection_sampling"
_BLOCK_BYTES = 1_000_000


def read_hdf5_posterior(file: h5py.File, path: Path, labels: Sequence[str]) -> Posterior | None:
    """Read the first of ``labels`` that the file has, or its default analysis. None for an unknown layout."""
    if "samples" in file and "filetype" in file.attrs:
        return read_pycbc_posterior(file, path)
    source = str(path)
    groups = [name for name in file if isinstance(hdf5.get_member(file, name, source), h5py.Group)]
    if analyses := [name for name in groups if "posterior_samples" in file[name]]:
        return _read_pesummary_posterior(file, _choose_analysis(analyses, labels, source), path)
    if "posterior" in groups and "priors" in file:
        priors = hdf5.read_text(file, "priors", source)
        table = hdf5.load_table(file, "posterior", is_used, source)
        resampled = "meta_data" in groups and _RESAMPLED_FLAG in file["meta_data"]
        return _build_bilby_posterior(table, json.loads(priors) if priors.startswith("{") else {}, resampled)
    if analyses := [name for name in file if name.endswith("_posterior") and name not in groups]:
        label = _choose_analysis(analyses, labels, source)
        table = hdf5.load_table(file, label, is_used, f"{source}, {label}")
        known = SamplePrior("euclidean") if "m1_detector_frame_Msun" in table else None
        posterior = Posterior(table, label, known, "its columns are not those of GWTC-1", frame="detector")
        return _add_release_spins(posterior) if known else posterior
    return None


def is_json(path: Path) -> bool:
    """Return whether a file is named as JSON, compressed or not."""
    return path.name.lower().endswith((".json", ".json.gz"))


def read_bilby_json(path: Path) -> Posterior:
    """Read a bilby result in JSON, which may be gzipped. bilby's own reader would evaluate its text."""
    checks.check_file_size(path)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            # One read of MAX_TEXT_BYTES would allocate that many bytes, whatever the file's size.
            blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
            result = json.loads(b"".join(itertools.islice(blocks, -(-checks.MAX_TEXT_BYTES // _BLOCK_BYTES))))
        table = {name: values for name, values in result["posterior"]["content"].items() if is_used(name)}
        resampled = bool((result.get("meta_data") or {}).get(_RESAMPLED_FLAG))
        return _build_bilby_posterior(table, result.get("priors") or {}, resampled)
    except (ValueError, EOFError, RecursionError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path}: is not JSON, is truncated, or decompresses to over 2 GB: {error}"
        ) from error
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: is not a bilby result: it has no posterior.content") from error


def _choose_analysis(analyses: list[str], labels: Sequence[str], error_context: str) -> str:
    for pattern in map(re.escape, labels) if labels else _DEFAULT_LABELS:
        matches = [name for name in analyses if re.fullmatch(pattern, name, re.IGNORECASE)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            break
    if len(analyses) == 1 and not labels:
        return analyses[0]
    cause = f"has no analysis {' or '.join(labels)}" if labels else "holds several analyses"
    raise InputError(f"{error_context}: {cause}; choose with --label from {', '.join(analyses)}")


def _read_pesummary_posterior(file: h5py.File, label: str, path: Path) -> Posterior:
    analysis, records = file[label], {}
    table = hdf5.load_table(analysis, "posterior_samples", is_used, f"{path}, {label}")
    if "priors" in analysis and "analytic" in hdf5.get_member(analysis, "priors", str(path)):
        analytic = hdf5.get_member(analysis, "priors/analytic", str(path))
        records = {name: hdf5.read_text(analytic, name, str(path)) for name in analytic}
    posterior = _build_posterior(table, label, records)
    if official := get_release_prior(path.name):
        posterior = posterior._replace(prior=official)
        # A mixture may carry the record of one of its waveforms, whose limit the others exceed.
        has_usual_spins = "a_1" not in records or posterior.max_spins == _RELEASE_MAX_SPINS[:1]
        return _add_release_spins(posterior) if has_usual_spins else posterior
    # Samples that were reweighted to a cosmological prior keep the record of the one that they had.
    record = posterior.record.allow_reweighting()
    caveat = ", which reweighted ('cosmo') files record too" if posterior.prior else ""
    ambiguity_reason = f"its name is not that of a known release, and {posterior.ambiguity_reason}{caveat}"
    return posterior._replace(prior=record.get_prior(), ambiguity_reason=ambiguity_reason, record=record)


def _build_bilby_posterior(table: Table, priors: Mapping[str, Any], resampled: bool) -> Posterior:
    """Build a bilby posterior. If ``resampled``, its column ``weights`` has been applied already."""
    records = {name: _format_prior(prior) for name, prior in priors.items() if not name.startswith("__")}
    if resampled:
        table = {name: values for name, values in table.items() if name != "weights"}
    return _build_posterior(table, "", records)._replace(has_ambiguous_weights="weights" in table)


def _build_posterior(table: Table, label: str, records: Mapping[str, str]) -> Posterior:
    record, limits = parse_prior_record(records), parse_spin_limits(records)
    names = (name for name in records if re.search("mass|distance|redshift", name))
    listed = ", ".join(f"{name} ~ {records[name].partition('(')[0]}" for name in names)
    reason, max_spins = f"it records {listed or 'no prior'}", (limits,) if limits else ()
    return Posterior(table, label, record.get_prior(), reason, record, "detector", max_spins)


def _add_release_spins(posterior: Posterior) -> Posterior:
    if any(re.fullmatch(pattern, posterior.label, re.IGNORECASE) for pattern in _DEFAULT_LABELS):
        return posterior._replace(max_spins=_RELEASE_MAX_SPINS, is_spin_prior_bbh_only=True)
    return posterior


def _format_prior(prior: Any) -> str:
    if not isinstance(prior, dict):
        return str(prior)
    arguments = ", ".join(f"{name}={value!r}" for name, value in prior.get("kwargs", {}).items())
    return f"{prior.get('__name__')}({arguments})"
