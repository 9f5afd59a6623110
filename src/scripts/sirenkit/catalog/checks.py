"""The validation of events and injections, whether they come from a file or from memory."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Floats, Mask
from sirenkit.catalog.types import Events, Injections, Samples
from sirenkit.errors import InputError

COLUMNS = {
    "m1_det": "mass_1_detector",
    "m2_det": "mass_2_detector",
    "d_l_mpc": "luminosity_distance",
    "prior": "prior",
}
"""The dataset that holds each field of ``Samples``. Messages use the datasets' names."""

MAX_EVENTS = 200_000
MAX_SAMPLES = 50_000_000  # that are held in memory, as when converting or simulating
MAX_STORED_SAMPLES = 500_000_000  # in an events file
MAX_INJECTIONS = 20_000_000
MAX_TEXT_BYTES = 2_000_000_000
MASS_RANGE_MSUN = (0.01, 1e5)
MAX_DISTANCE_MPC = 1e6

MASS_ROUNDING = 1e-6
"""The fraction by which m2 may exceed m1: a few float32 roundings of an equal-mass binary."""

# Smaller medians mean Gpc: the nearest known merger is at 40 Mpc, and detectors reach farther still.
MIN_EVENT_MEDIAN_MPC = 10.0
MIN_INJECTION_MEDIAN_MPC = 30.0


def check_events(events: Events, *, source: str | None = None) -> None:
    """Raise ``InputError`` for the first invalid name, count or sample.

    Args:
        events: The events to check.
        source: The start of the error message. By default, the name of the events' file.
    """
    source = source or get_source_name(events)
    check_count(len(events), MAX_EVENTS, "events", source)
    _check_event_names(events.names, source)
    counts = np.asarray(events.counts)
    if counts.shape != (len(events),) or counts.dtype.kind not in "iu":
        raise InputError(f"{source}: counts must be {len(events)} integers, not {_describe_array(counts)}")
    total = _count_rows(events.samples, source)
    if counts.sum() != total:
        raise InputError(f"{source}: counts add up to {counts.sum():,}, but there are {total:,} samples")
    check_count(total, MAX_STORED_SAMPLES, "samples", source)
    # Among thousands of simulated catalogues, one has an event nearer than MIN_EVENT_MEDIAN_MPC.
    distances = events.samples.d_l_mpc[:: 1 + total // 10**6]
    is_in_mpc = events.simulated and np.median(distances) > MIN_EVENT_MEDIAN_MPC
    for count, (name, samples) in zip(counts, events.items(), strict=True):
        check_count(count, MAX_SAMPLES, "samples", f"{source}, event {name}")
        check_values(samples, f"{source}, event {name}", 0.0 if is_in_mpc else MIN_EVENT_MEDIAN_MPC)


def check_injections(injections: Injections, *, source: str | None = None) -> None:
    """Raise ``InputError`` for the first invalid total or sample.

    Args:
        injections: The injections to check.
        source: The start of the error message. By default, the name of the injections' file.
    """
    source = source or get_source_name(injections)
    found = _count_rows(injections.samples, source)
    check_count(found, MAX_INJECTIONS, "injections", source)
    check_positive(injections.total_generated, f"{source}: total_generated")
    check_positive(injections.analysis_time_yr, f"{source}: analysis_time_yr")
    if injections.total_generated < found:
        raise InputError(
            f"{source}: total_generated is {injections.total_generated:,.10g}, below the {found:,} found "
            "injections; it must count the missed ones too"
        )
    check_values(injections.samples, source, MIN_INJECTION_MEDIAN_MPC)


def check_count(count: int, limit: int, item_name: str, error_context: str) -> None:
    """Raise ``InputError`` unless ``count`` is from 1 to ``limit``."""
    if count < 1:
        raise InputError(f"{error_context}: holds no {item_name}")
    if count > limit:
        raise InputError(f"{error_context}: {count:,} {item_name} exceed the limit of {limit:,}")


def check_file_size(path: Path) -> None:
    """Raise ``InputError`` for a text or JSON file that is empty or above the limit."""
    check_count(path.stat().st_size, MAX_TEXT_BYTES, "bytes", str(path))


def check_positive(value: float, error_context: str) -> None:
    """Raise ``InputError`` unless ``value`` is one finite, positive number."""
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "fiu" or not 0 < value < np.inf:
        raise InputError(f"{error_context} must be a finite, positive number, not {value!r}")


def get_common_length(lengths: Mapping[str, int], error_context: str) -> int:
    """Return the length that all the named columns share."""
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"{error_context}: unequal lengths: {listed}")
    return next(iter(lengths.values()))


def check_rows(values: NDArray[Any], invalid: Mask, cause: str, error_context: str) -> None:
    """Raise ``InputError`` with the index and value of the first row where ``invalid`` is true."""
    if invalid.any():
        row, counts = invalid.argmax(), f"{invalid.sum():,} of {len(invalid):,} rows"
        value = f"{values[row]:.8g}" if values.dtype.kind in "fiu" else repr(str(values[row]))
        raise InputError(f"{error_context}, row {row}: {value} {cause} ({counts})")


def check_column(values: Floats, error_context: str, low: float = 0.0, high: float = np.inf) -> None:
    """Raise ``InputError`` unless all values, of shape (n,), are finite, positive and in [low, high]."""
    check_rows(values, ~np.isfinite(values), "is not finite", error_context)
    check_rows(values, values <= 0, "is not positive", error_context)
    cause = f"is outside the limits {low:g} to {high:g}; check the units"
    check_rows(values, (values < low) | (values > high), cause, error_context)


def check_distances(d_l_mpc: Floats, error_context: str, min_median: float = MIN_EVENT_MEDIAN_MPC) -> None:
    """Raise ``InputError`` for distances, of shape (n,), that are invalid or evidently not in Mpc."""
    check_column(d_l_mpc, error_context, high=MAX_DISTANCE_MPC)
    if (median := np.median(d_l_mpc)) < min_median:
        cause = "the distances seem to be in Gpc, and must be in Mpc"
        raise InputError(f"{error_context}: the median is {median:.3g}, under {min_median:g} Mpc; {cause}")


def get_source_name(data: Events | Injections) -> str:
    """Return the name of the file that the data came from, or else "events" or "injections"."""
    return data.origin.name if data.origin else type(data).__name__.lower()


def _describe_array(values: Any) -> str:
    return f"{values.dtype} of shape {values.shape}" if hasattr(values, "dtype") else type(values).__name__


def _check_event_names(names: tuple[str, ...], source: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not isinstance(name, str) or not name.strip(" .") or "/" in name or "\0" in name:
            raise InputError(f"{source}: {name!r} cannot name an event; use text without '/'")
        key = name.strip().casefold()
        if key in seen:
            raise InputError(f"{source}: the same event appears twice, as {seen[key]!r} and {name!r}")
        seen[key] = name


def _count_rows(samples: Samples, error_context: str) -> int:
    """Return the number of rows, once every column is known to be a 1-D array of real numbers."""
    columns = {name: getattr(samples, field) for field, name in COLUMNS.items()}
    for name, values in columns.items():
        if not hasattr(values, "dtype") or values.ndim != 1 or values.dtype.kind not in "fiu":
            actual = _describe_array(values)
            raise InputError(f"{error_context}, {name}: expected a real array of shape (n,), not {actual}")
    lengths = {name: len(values) for name, values in {**columns, **samples.columns}.items()}
    return get_common_length(lengths, error_context)


def check_values(samples: Samples, error_context: str, min_median_mpc: float = 0.0) -> None:
    """Raise ``InputError`` for invalid samples, or a median distance below ``min_median_mpc``."""
    check_column(samples.m1_det, f"{error_context}, mass_1_detector", *MASS_RANGE_MSUN)
    check_column(samples.m2_det, f"{error_context}, mass_2_detector", *MASS_RANGE_MSUN)
    check_distances(samples.d_l_mpc, f"{error_context}, luminosity_distance", min_median_mpc)
    check_column(samples.prior, f"{error_context}, prior")
    is_swapped = samples.m2_det > samples.m1_det * (1 + MASS_ROUNDING)
    cause = "exceeds mass_1_detector; the heavier mass must come first"
    check_rows(samples.m2_det, is_swapped, cause, f"{error_context}, mass_2_detector")
