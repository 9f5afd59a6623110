"""The optional columns of a table: spins, sky positions and detection statistics."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Floats
from sirenkit.catalog.selection import Detection
from sirenkit.catalog.tables import names
from sirenkit.catalog.tables.columns import Columns, decode_texts
from sirenkit.catalog.types import DETECTION_COLUMNS

_RANGE_TOLERANCE = 1e-3
_HOURS_PER_TURN = 24


def read_optional_columns(columns: Columns) -> dict[str, NDArray[Any]]:
    """Return a table's columns for ``Samples.columns``. A scalar is broadcast to every row."""
    used = {name: values for name, values in columns.table.items() if names.is_used(name)}
    table = {name: x if np.ndim(x) else np.full(columns.row_count or 0, x) for name, x in used.items()}
    columns = replace(columns, table=table)
    far_per_yr = _read_column(columns, names.FARS, 0)
    if far_per_yr is None and (ifar_yr := _read_column(columns, names.INVERSE_FARS, 0)) is not None:
        with np.errstate(divide="ignore"):
            far_per_yr = 1 / ifar_yr
    optional = {
        **_read_spin(columns, "1"),
        **_read_spin(columns, "2"),
        "chi_eff": _read_column(columns, names.CHI_EFFS, -1, 1),
        **{name: _read_column(columns, [name], 0) for name in names.SPIN_PRIORS},
        **_read_sky_position(columns),
        "snr": _read_column(columns, names.SNRS, -np.inf),
        "far_per_yr": far_per_yr,
        "gps_time": _read_column(columns, names.GPS_TIMES, -np.inf),
        "observing_run": _read_runs(columns),
    }
    return {name: values for name, values in optional.items() if values is not None}


def pop_detection(optional: dict[str, NDArray[Any]]) -> Detection | None:
    """Remove an event's detection columns, and return the constant ones. The others are not the search's."""
    statistics = {name: optional.pop(name) for name in DETECTION_COLUMNS if name in optional}
    constants = {name: x[0].item() for name, x in statistics.items() if (x == x[0]).all() and x[0] != ""}
    return Detection(**constants) if constants else None


def _read_column(columns: Columns, aliases: Sequence[str], low: float, high: float = np.inf) -> Floats | None:
    """Return the first of these columns that the table has, clipped to its range. NaN means unknown."""
    if (name := columns.find(*aliases)) is None:
        return None
    values = columns.get_numbers(name)
    cause = f"is outside the range {low:.4g} to {high:.4g}; correct it, or use --ignore-column '{name}'"
    columns.check_rows(name, (values < low - _RANGE_TOLERANCE) | (values > high + _RANGE_TOLERANCE), cause)
    return np.clip(values, low, high)


def _read_spin(columns: Columns, body: str) -> dict[str, Floats | None]:
    def read_column(aliases: Sequence[str], low: float, high: float) -> Floats | None:
        return _read_column(columns, [name.replace("1", body) for name in aliases], low, high)

    # Codes with aligned spins store the signed component under the magnitude's name.
    magnitude = read_column(names.SPIN_MAGNITUDES, -1, 1)
    if magnitude is not None and (magnitude < 0).any():
        return {}
    cos_tilt = read_column(names.COS_TILTS, -1, 1)
    if cos_tilt is None and (tilt := read_column(names.TILTS, 0, np.pi)) is not None:
        cos_tilt = np.cos(tilt)
    for axes in names.CARTESIAN_SPINS if magnitude is None or cos_tilt is None else ():
        x, y, z = (read_column([axis], -1, 1) for axis in axes)
        if x is not None and y is not None and z is not None:
            magnitude, cos_tilt = np.sqrt(x**2 + y**2 + z**2), np.cos(np.arctan2(np.hypot(x, y), z))
    return {f"a_{body}": magnitude, f"cos_tilt_{body}": cos_tilt}


def _read_sky_position(columns: Columns) -> dict[str, Floats]:
    """Return ra and dec in radians. An ra above 24 is in degrees; one from 2 pi to 24 could be in hours."""
    if (ra := _read_column(columns, names.RIGHT_ASCENSIONS, -360, 360)) is None:
        return {}
    turn = 360 if (np.abs(ra) > _HOURS_PER_TURN).any() else 2 * np.pi
    ra = _read_column(columns, names.RIGHT_ASCENSIONS, -turn, turn)
    dec = _read_column(columns, names.DECLINATIONS, -turn / 4, turn / 4)
    if ra is None or dec is None:
        return {}
    return {"ra": ra % turn * (2 * np.pi / turn), "dec": dec * (2 * np.pi / turn)}


def _read_runs(columns: Columns) -> NDArray[np.str_] | None:
    """Return the observing runs, spelled as O3a. A column ``run`` is used only if all its values match."""
    if (name := columns.find(*names.RUNS)) is None:
        return None
    distinct, inverse = np.unique(decode_texts(columns.get_array(name)), return_inverse=True)
    is_explicit = names.canonicalize_name(name) == names.RUNS[0]
    pattern = r"o?(\d[a-z]?)(\.0)?" if is_explicit else r"o(\d[a-z]?)"
    matches = [re.fullmatch(pattern, text.lower()) for text in distinct]
    runs = [f"O{match[1]}" if match else text for text, match in zip(distinct, matches, strict=True)]
    return np.array(runs)[inverse] if is_explicit or all(matches) else None
