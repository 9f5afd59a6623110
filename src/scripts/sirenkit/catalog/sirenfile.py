"""Siren files: TOML that describes each bright siren and names the file of its distance samples."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import StrictBool

from sirenkit._internal.files import to_path_list
from sirenkit._internal.toml import read_toml
from sirenkit._internal.types import Floats
from sirenkit._internal.validation import (
    FiniteNumber,
    TextLine,
    check_range,
    resolve_keys,
    validated_dataclass,
)
from sirenkit.catalog import checks
from sirenkit.catalog.bright import MAX_SIRENS, BrightSiren, read_gw170817, validate_sirens
from sirenkit.catalog.convert import is_hdf5
from sirenkit.catalog.formats import hdf5
from sirenkit.catalog.formats.posteriors import Posterior, is_json, read_bilby_json, read_hdf5_posterior
from sirenkit.catalog.formats.text import read_tables
from sirenkit.catalog.priors import SamplePrior, parse_distance_prior
from sirenkit.catalog.tables.columns import Columns
from sirenkit.catalog.tables.names import DISTANCES, WEIGHTS, canonicalize_name, is_weight_like
from sirenkit.errors import InputError

_FORMAT_VERSION = 1
_MIN_SAMPLE_COUNT = 100
_EXPECTED = "a siren file (TOML with the keys samples and redshift), or GW170817_GWTC-1.hdf5"


@validated_dataclass
class _Entry:
    """The keys of one siren. ``BrightSiren.from_redshift`` checks the ranges of the numbers."""

    name: TextLine
    samples: TextLine
    redshift: FiniteNumber
    redshift_error: FiniteNumber
    peculiar_velocity_error_km_s: FiniteNumber
    peculiar_velocity_km_s: FiniteNumber = 0.0
    column: TextLine | None = None
    label: TextLine | None = None
    prior: TextLine | None = None
    horizon_mpc: FiniteNumber | None = None
    rate_index: FiniteNumber = 0.0
    simulated: StrictBool = False


_KEYS = tuple(field.name for field in fields(_Entry))


def read_bright_sirens(paths: str | Path | Iterable[str | Path]) -> tuple[BrightSiren, ...]:
    """Read every bright siren of these files, and check that no merger appears twice.

    Args:
        paths: One or more files, each a siren file in TOML or ``GW170817_GWTC-1.hdf5``.
    """
    sirens: list[BrightSiren] = []
    for path in to_path_list(paths):
        try:
            content = read_gw170817(path) if is_hdf5(path) else read_toml(path)
        except InputError as error:
            raise InputError(f"{error}; expected {_EXPECTED}") from error
        sirens += [content] if isinstance(content, BrightSiren) else _parse_document(content, path)
    return validate_sirens(sirens)


def _parse_document(document: dict[str, Any], path: Path) -> Iterator[BrightSiren]:
    """Yield a file's sirens. Top-level keys describe the only one, or are defaults for each ``[[siren]]``."""
    error_context, load_tables, compute_origin = str(path), cache(_load_tables), cache(hdf5.compute_origin)
    try:
        version = document.pop("format_version", _FORMAT_VERSION)
        check_range("format_version", version, 1, np.inf, integer=True)
        if version > _FORMAT_VERSION:
            raise InputError(f"has format_version {version}, which needs a newer sirenkit")
        defaults = resolve_keys(document, (*_KEYS, "siren"), "key")
        entries = defaults.pop("siren", {})
        entries = entries if isinstance(entries, list) else [entries]
        checks.check_count(len(entries), MAX_SIRENS, "sirens", "siren")
        for number, entry in enumerate(entries, 1):
            error_context = f"{path}, siren {number}" if len(entries) > 1 else str(path)
            keys = asdict(_Entry(**defaults | resolve_keys(entry, _KEYS, "key")))
            name, source, column = keys["name"], path.parent / keys.pop("samples"), keys.pop("column")
            tables, simulated = load_tables(source, column, keys.pop("label"))
            if (posterior := tables.get(None, tables.get(name))) is None:
                raise InputError(f"{source}: has no rows for {name}; it has {', '.join(list(tables)[:8])}")
            keys["prior"] = _resolve_prior(posterior, keys["prior"], source)
            keys["simulated"] |= simulated
            keys["d_l_mpc"] = _get_distances(posterior, source, column)
            keys["samples_key"] = name if None not in tables else column if _is_custom(column) else None
            keys["origin"], keys["samples_origin"] = compute_origin(path), compute_origin(source)
            yield BrightSiren.from_redshift(**keys)
    except InputError as error:
        raise InputError(f"{error_context}: {error}".replace("with --label", "with the key label")) from error


def _is_custom(column: str | None) -> bool:
    """Return whether ``column`` is set, and is not a standard name of the distance."""
    return column is not None and canonicalize_name(column) not in DISTANCES


def _load_tables(path: Path, column: str | None, label: str | None) -> tuple[dict[Any, Posterior], bool]:
    """Return the tables of a file, by event or under None, and whether it is marked as simulated."""
    if label and (_is_custom(column) or not is_hdf5(path)):
        raise InputError("label chooses among the analyses of a PESummary or GWTC-1 file, without column")
    if is_hdf5(path):
        with hdf5.open_for_reading(path) as file:
            posterior = (
                None if _is_custom(column) else read_hdf5_posterior(file, path, [label] if label else [])
            )
            simulated = hdf5.is_simulated(file, str(path))
            if posterior is not None:
                return {None: posterior}, simulated
            name = column or DISTANCES[0]
            dataset = hdf5.find_dataset(file, [column] if column else list(file), name, str(path))
            length = hdf5.get_column_length(dataset, f"{path}, {name}")
            checks.check_count(length, checks.MAX_SAMPLES, "samples", str(path))
            tables: dict[str | None, Any] = {None: {name: dataset[()].ravel()}}
            if not _is_custom(column) and any(map(is_weight_like, file)):
                tables[None] |= hdf5.load_table(file, "/", is_weight_like, str(path))
    elif is_json(path):
        return {None: read_bilby_json(path)}, False
    else:
        names = [canonicalize_name(column)] if column else DISTANCES
        tables, simulated = read_tables(path, [*names, *WEIGHTS]), False
    return {key: Posterior(table, "", None, "it records none") for key, table in tables.items()}, simulated


def _get_distances(posterior: Posterior, path: Path, column: str | None) -> Floats:
    columns = Columns(posterior.table, str(path))
    columns.check_unweighted("resample the rows, or name a file that holds only equally weighted distances")
    name = columns.require(*([canonicalize_name(column)] if column else DISTANCES))
    d_l_mpc = columns.get_positive(name)
    checks.check_distances(d_l_mpc, f"{path}, {name}")
    if (count := len(np.unique(d_l_mpc))) < _MIN_SAMPLE_COUNT:
        raise InputError(f"{path}: has {count} different distances, and {_MIN_SAMPLE_COUNT} are needed")
    return d_l_mpc


def _resolve_prior(posterior: Posterior, declared: str | None, path: Path) -> SamplePrior:
    """Return the distance prior that the file records, or else the ``declared`` one. There is no default."""
    if posterior.prior is not None:
        recorded = replace(posterior.prior, name=posterior.prior.name.partition("+")[0])
        if declared is not None and parse_distance_prior(declared).name != recorded.name:
            raise InputError(f"{path}: its prior is {recorded.name}, but {declared} was stated")
        return recorded
    reason = posterior.ambiguity_reason
    if declared is None:
        raise InputError(f"needs prior (euclidean, source-frame, comoving or flat) for {path}: {reason}")
    if (prior := parse_distance_prior(declared)).name not in posterior.record.distances:
        raise InputError(f"{path}: the stated prior {declared} contradicts the file: {reason}")
    return replace(prior, cosmology=posterior.record.cosmology or prior.cosmology)
