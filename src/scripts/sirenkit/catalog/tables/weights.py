"""Weights and found flags: the columns that give each row's contribution to a Monte Carlo sum.

Every sum over rows has terms proportional to 1 / prior, so dividing ``prior`` by a weight applies it exactly.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Floats, Mask
from sirenkit.catalog.tables import names
from sirenkit.catalog.tables.columns import Columns, Table, decode_texts
from sirenkit.catalog.tables.names import canonicalize_name
from sirenkit.catalog.types import Samples

_MIN_RELATIVE_WEIGHT = 1e-100  # relative to the maximum; dividing by a smaller weight could overflow
_TRUE_TEXTS = ("1", "1.0", "true", "t", "yes", "y")
_FALSE_TEXTS = ("0", "0.0", "false", "f", "no", "n")


def apply_weights(samples: Samples, table: Table, error_context: str, *, injections: bool) -> Samples:
    """Divide ``samples.prior`` by the weights of ``compute_weights``, and drop the rows of weight zero."""
    weights = compute_weights(Columns(table, error_context, len(samples)), injections=injections)
    if weights is None:
        return samples
    kept = samples.take(weights > 0)
    return replace(kept, prior=kept.prior / weights[weights > 0])


def compute_weights(columns: Columns, *, injections: bool) -> Floats | None:
    """Return the weight of each row, with shape (n,), or None if no column gives one.

    An event's non-zero weights are normalised to mean 1. Those of injections are absolute, and zero for a
    missed injection. An unknown column that resembles a weight or a found flag raises ``InputError``.
    """
    candidates = {}
    for name in columns.table:
        if canonicalize_name(name) in names.WEIGHTS + names.LOG_WEIGHTS:
            candidates[name] = _read_weights(columns, name, injections)
        elif not names.is_irrelevant(name) and (names.is_weight_like(name) or not names.is_used(name)):
            _check_unknown_column(columns, name, injections)
    first, weights = next(iter(candidates.items()), ("", None))
    for name, other in candidates.items():
        if name != first and not np.allclose(other, candidates[first], rtol=1e-4, atol=1e-12 * other.max()):
            raise columns.build_error(f"{first} and {name} give different weights; keep one or their product")
    flags = [name for name in columns.table if canonicalize_name(name) in names.FLAGS]
    if injections and flags:
        found = [_read_found_flags(columns, name) for name in flags]
        if any((other != found[0]).any() for other in found):
            raise columns.build_error(f"the found flags {' and '.join(flags)} disagree; keep one")
        weights = found[0] * (1.0 if weights is None else weights)
        if not weights.any():
            raise columns.build_error("marks no injection as found", flags[0])
    return weights


def _read_weights(columns: Columns, name: str, injections: bool) -> Floats:
    values, is_log = columns.get_numbers(name), canonicalize_name(name) in names.LOG_WEIGHTS
    zero = -np.inf if is_log else 0.0
    columns.check_rows(name, ~((values >= zero) & (values < np.inf)), "gives no finite, non-negative weight")
    if (values == zero).all():
        raise columns.build_error("all weights are zero", name)
    if injections:
        return np.exp(values) if is_log else values
    weights = np.exp(values - values.max()) if is_log else values / values.max()
    weights[weights < _MIN_RELATIVE_WEIGHT] = 0
    return weights / weights[weights > 0].mean()


def _read_found_flags(columns: Columns, name: str) -> Mask:
    values = columns.get_array(name)
    if values.dtype.kind in "fiub":
        true, false = values == 1, values == 0
    else:
        texts = np.strings.lower(decode_texts(values))
        true, false = np.isin(texts, _TRUE_TEXTS), np.isin(texts, _FALSE_TEXTS)
    columns.check_rows(name, ~(true | false), "is not 1 or 0, or true or false")
    return false if canonicalize_name(name) in names.MISSED_FLAGS else true


def _check_unknown_column(columns: Columns, name: str, injections: bool) -> None:
    values = np.asarray(columns.table[name])
    if values.shape != (columns.row_count,) or not len(values):
        return
    hint = "or, if it is not, remove it or convert with --ignore-column"
    if injections and _is_binary(values):
        raise columns.build_error(
            f"column {name} has two values, and may be a found flag. Name it 'found', with 1 and 0, {hint}"
        )
    # A constant factor changes nothing for an event, but scales the sensitivity for injections.
    neutral = 1 if injections and names.is_weight_like(name) else values[0]
    has_effect = values.dtype.kind in "fiu" and (values != neutral).any()
    if has_effect and (names.is_weight_like(name) or _is_normalized(values)):
        raise columns.build_error(
            f"column {name} may be a weight. Name it 'weight' or 'log_weight' (base e) to apply it, {hint}"
        )


def _is_binary(values: NDArray[Any]) -> bool:
    """Return whether a column holds two different strings, or two of -1, 0, 1 and NaN."""
    if values.dtype.kind not in "fiub":
        return len(set(map(str, values.tolist()))) == 2
    is_flag = np.isin(values, (-1, 0, 1)) | np.isnan(values)
    return bool(is_flag.all()) and len(np.unique(values)) == 2


def _is_normalized(values: NDArray[Any]) -> bool:
    """Return whether the values, or their exponentials, sum to 1, or have mean 1 without being integers."""
    if (values == np.round(values)).all():
        return False
    values = np.exp(values) if values.max() <= 0 else values
    total = values.sum(dtype=float)
    return bool(values.min() >= 0 and (abs(total - 1) < 1e-3 or abs(total / len(values) - 1) < 1e-6))
