"""The event that each row of a table belongs to. Pooling two events as one would bias every result."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Floats
from sirenkit.catalog import checks
from sirenkit.catalog.tables import names
from sirenkit.catalog.tables.columns import Columns, Table, decode_texts, take_rows
from sirenkit.catalog.tables.names import canonicalize_name
from sirenkit.errors import InputError

_EVENT_NAME = re.compile(r"GWC?\d{6}(_\d{6}|[a-z])?|S\d{6}[a-z]+", re.IGNORECASE)
_WAVEFORM_NAME = re.compile(r"(C\d\d:)?(IMR|Phenom|[ST]?EOB|NR(Hyb)?Sur|(Spin)?Taylor|XPHM)", re.IGNORECASE)
_INDEX_COLUMN = re.compile(r"(sample|row)(_?(id|idx|index|no|num|number))?|index|idx|unnamed.*|level_[1-9]")
_MAX_TIME_SPAN_S = 100.0
_MIN_GPS_TIME = 6e8
_MIN_SEGMENT_ROWS = 5
# Chains of one posterior differ by less than their own scatter.
_MAX_SEGMENT_VARIANCE_RATIO = 4.0


def split_events(table: Table, error_context: str) -> dict[str | None, Table]:
    """Return one table per value of the event column, or the whole table under None if there is none.

    The event column is known by its name, or by values such as GW150914.
    """
    column = Columns(table, error_context).find(*names.EVENTS) or _find_column_of_event_names(table)
    if column is None:
        return {None: table}
    # pandas is slow to import, and only tables of several events need it.
    import pandas as pd

    codes, values = pd.factorize(np.asarray(table[column]), use_na_sentinel=False)
    events, merged = np.unique(decode_texts(values), return_inverse=True)
    checks.check_count(len(events), checks.MAX_EVENTS, "events", error_context)
    codes = merged[codes]
    indices = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    rest = {name: table[name] for name in table if name != column}
    return {str(name): take_rows(rest, rows, len(codes)) for name, rows in zip(events, indices, strict=True)}


def check_single_event(table: Table, reference: Floats, error_context: str) -> None:
    """Raise ``InputError`` for a table in which a column may divide the rows among several events.

    ``reference`` is a positive quantity of shape (n,) that differs between events, such as the chirp mass.
    """
    for name in table:
        values, key = np.asarray(table[name]), canonicalize_name(name)
        if values.shape != reference.shape or names.is_irrelevant(name) or names.is_weight_like(name):
            continue
        if key in names.EVENTS:
            is_grouping = len(set(values.tolist())) > 1
        elif key in names.GPS_TIMES:
            is_grouping = values.dtype.kind in "fiu" and _spans_several_mergers(values)
        elif _INDEX_COLUMN.fullmatch(key) and values.dtype.kind in "fiu":
            is_grouping = _has_distinct_segments(values, np.log(reference))
        else:
            is_parameter = key in names.REQUIRED_NUMBERS or key in names.SPINS + names.SPIN_PRIORS
            is_grouping = not is_parameter and _has_groups(values, reference)
        if is_grouping:
            raise InputError(
                f"{error_context}: column {name} divides the rows into groups, which may be events. "
                "Put each row's event in a column 'event', or pass one table per event in Python. "
                f"If the rows are all samples of one event, convert with --ignore-column '{name}'"
            )


def _find_column_of_event_names(table: Table) -> str | None:
    for name in table:
        values = np.asarray(table[name])
        is_text = values.dtype.kind in "OU" and values.ndim == 1 and len(values)
        if is_text and all(_EVENT_NAME.fullmatch(str(value).strip()) for value in values[[0, -1]]):
            return name
    return None


def _spans_several_mergers(times: NDArray[Any]) -> bool:
    gps_times = times[times > _MIN_GPS_TIME]
    return bool(len(gps_times) and np.ptp(gps_times) > _MAX_TIME_SPAN_S)


def _has_groups(values: NDArray[Any], reference: Floats) -> bool:
    """Return whether a column has at least two values, each on two rows or more on average."""
    if values.dtype.kind not in "fiub":
        texts = set(decode_texts(values).tolist()) - {""}
        return 1 < len(texts) <= (len(values) + 1) / 2 and not all(map(_WAVEFORM_NAME.match, texts))
    numbers = values[np.isfinite(values)].astype(float)
    group_count = len(np.unique(numbers))
    if not 1 < group_count <= (len(values) + 1) / 2:
        return False
    if (numbers == np.round(numbers)).all():
        return True
    # Rounding repeats real numbers too, but not in contiguous blocks. Rejected MCMC steps repeat whole rows.
    is_contiguous = np.count_nonzero(np.diff(numbers)) + 1 == group_count
    return bool(is_contiguous) and 2 * group_count <= len(np.unique(reference))


def _has_distinct_segments(index: NDArray[Any], values: Floats) -> bool:
    """Return whether a sample index restarts, and ``values`` has another distribution after it does."""
    segments = np.concatenate([[0], np.cumsum(index[1:] <= index[:-1])])
    counts = np.bincount(segments)
    if len(counts) == 1 or counts.mean() < _MIN_SEGMENT_ROWS:
        return False
    means = (np.bincount(segments, values) / counts)[segments]
    return bool(means.var() > _MAX_SEGMENT_VARIANCE_RATIO * (values - means).var())
