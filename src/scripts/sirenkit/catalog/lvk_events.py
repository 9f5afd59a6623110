"""The LVK's observing runs, and its events with their published detection statistics."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sirenkit.catalog.selection import Detection

_NUMERIC_COLUMNS = ("snr", "far_per_yr", "total_mass_det_msun", "d_l_mpc")

RUN_WINDOWS_GPS = {
    "O1": (1_126_051_217, 1_137_254_417),
    "O2": (1_164_556_817, 1_187_733_618),
    "O3a": (1_238_166_018, 1_253_977_218),
    "O3b": (1_256_655_618, 1_269_363_618),
    "O4a": (1_368_975_618, 1_389_456_018),
    "O4b": (1_396_969_218, 1_422_118_818),
}
"""The first and last GPS second of each run, as GWOSC and the GWTC-5.0 sensitivity release define them."""


@dataclass(frozen=True)
class LvkEvent:
    """An event with a false-alarm rate of at most 1 per year.

    ``name`` is the long name, such as GW150914_095045. ``short_name`` is the date alone, or empty
    if that is ambiguous. The mass and the distance are posterior medians, or None if unknown.
    ``is_catalog_member`` is true for the binary black holes of the catalogues that ``fetch`` writes.
    """

    name: str
    short_name: str
    detection: Detection
    total_mass_det_msun: float | None
    d_l_mpc: float | None
    is_catalog_member: bool


def find_observing_runs(gps_times: ArrayLike) -> NDArray[np.str_]:
    """Return the run whose window contains each GPS time, or an empty string where none does."""
    times = np.asarray(gps_times, dtype=np.float64)
    masks = [(start <= times) & (times <= end) for start, end in RUN_WINDOWS_GPS.values()]
    return np.select(masks, list(RUN_WINDOWS_GPS), default="")


def find_lvk_event(name: str) -> LvkEvent | None:
    """Return the event with this long or short name, in any letter case, or None if the table has none."""
    return _EVENTS_BY_ALIAS.get(name.strip().upper())


def _read_events() -> Iterator[LvkEvent]:
    lines = files(__package__).joinpath("lvk_events.csv").read_text(encoding="utf-8").splitlines()
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        snr, far_per_yr, mass, distance = (float(row[key]) if row[key] else None for key in _NUMERIC_COLUMNS)
        gps_time, is_member = float(row["gps_time"]), row["is_catalog_member"] == "1"
        detection = Detection(snr, far_per_yr, gps_time, str(find_observing_runs(gps_time)) or None)
        yield LvkEvent(row["name"], row["short_name"], detection, mass, distance, is_member)


LVK_EVENTS = {event.name: event for event in _read_events()}
"""The events by long name, in time order."""

_EVENTS_BY_ALIAS = {event.short_name: event for event in LVK_EVENTS.values() if event.short_name} | LVK_EVENTS
