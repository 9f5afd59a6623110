"""Selecting a catalogue's events from the committed table, and checking that table against GWOSC's lists."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import compress

import numpy as np

from sirenkit.catalog import Thresholds
from sirenkit.catalog.lvk_events import LVK_EVENTS, RUN_WINDOWS_GPS, find_lvk_event
from sirenkit.errors import InputError
from sirenkit.releases.download import DownloadError, build_url
from sirenkit.releases.registry import get_catalog

_MIN_SECONDARY_MSUN = 3.0
"""The lowest median source-frame mass of a black hole. It excludes GW190814, at 2.6."""

_O1_O2_LIST_PREFIX = "GWTC-1-"  # Its SNRs are the searches'. GWTC-2.1 repeats O1 and O2 with others.
_O2_END_GPS = RUN_WINDOWS_GPS["O2"][1]
_LEAP_SECOND_GPS = 1_167_264_018
_GWOSC_COLUMNS = ("GPS", "network_matched_filter_snr", "far", "mass_2_source")


def gwosc_events(name: str, thresholds: Thresholds | None = None) -> list[str]:
    """Rebuild a catalogue's list of binary black holes from GWOSC. Requires the extra ``gwosc``.

    Args:
        name: The catalogue: ``"gwtc-3"``, ``"gwtc-4.0"`` or ``"gwtc-5.0"``.
        thresholds: The limits that select the events; by default the LVK's.

    Returns:
        The sorted long names of the events.
    """
    rows = _query_gwosc(name)
    statistics = {event: row[:3] for event, row in rows.items() if row[3] >= _MIN_SECONDARY_MSUN}
    return _filter_detected(statistics, thresholds or Thresholds())


def check_event_list(name: str) -> list[str]:
    """Compare a catalogue's committed events with GWOSC's lists, and return their sorted names.

    Args:
        name: The catalogue.

    Raises:
        InputError: If the lists differ. The message names each event that only one of them has.
    """
    committed, rebuilt = set(get_catalog(name).events), set(gwosc_events(name))
    if committed != rebuilt:
        extra, missing = (", ".join(sorted(x)) or "none" for x in (committed - rebuilt, rebuilt - committed))
        raise InputError(f"{name}: the lists differ. Only in sirenkit's: {extra}. Only in GWOSC's: {missing}")
    return sorted(committed)


def select_event_names(name: str, thresholds: Thresholds) -> list[str]:
    """Return the events of the catalogue ``name`` whose committed statistics pass ``thresholds``."""
    detections = {event: LVK_EVENTS[event].detection for event in get_catalog(name).events}
    default = Thresholds()
    if thresholds.max_far_per_yr > default.max_far_per_yr or thresholds.min_snr_o1_o2 < default.min_snr_o1_o2:
        raise InputError(
            f"{name} lists no event with a false-alarm rate above {default.max_far_per_yr:g} per year or, in "
            f"O1 and O2, an SNR below {default.min_snr_o1_o2:g}; looser thresholds would not match its events"
        )
    statistics = {event: [row.gps_time, row.snr, row.far_per_yr] for event, row in detections.items()}
    if not (selected := _filter_detected(statistics, thresholds)):
        raise InputError(f"{name}: no event passes the thresholds")
    return selected


def resolve_excluded_events(name: str, exclude: Iterable[str]) -> tuple[str, ...]:
    """Return the sorted long names of the events ``exclude``, which the catalogue ``name`` must have."""
    members, long_names = get_catalog(name).events, set()
    for event_name in exclude:
        if (event := find_lvk_event(event_name)) is None or event.name not in members:
            same_date = [member for member in members if member[:8] == event_name[:8].upper()]
            hint = f"; did you mean {' or '.join(same_date)}?" if same_date else ""
            raise InputError(f"{name}: has no event {event_name!r} to exclude{hint}")
        long_names.add(event.name)
    return tuple(sorted(long_names))


def _filter_detected(statistics: Mapping[str, Sequence[float | None]], thresholds: Thresholds) -> list[str]:
    """Return the sorted names of the events whose GPS time, SNR and FAR pass ``thresholds``."""
    gps_time, snr, far_per_yr = np.array(list(statistics.values()), float).reshape(-1, 3).T
    return sorted(compress(statistics, thresholds.find_detected(gps_time <= _O2_END_GPS, snr, far_per_yr)))


def _query_gwosc(name: str) -> dict[str, list[float]]:
    """Return the ``_GWOSC_COLUMNS`` of each candidate by its long name, with NaN for missing values."""
    try:
        from gwpy.table import EventTable
    except ImportError as error:
        raise InputError("reading GWOSC's lists needs gwpy, from sirenkit's extra [gwosc]") from error
    rows, host = {}, build_url("gwosc.org")
    for list_name in get_catalog(name).gwosc_lists:
        try:
            table = EventTable.fetch_open_data(list_name, host=host)
            columns = [np.ma.filled(table[key].data.astype(float), np.nan) for key in _GWOSC_COLUMNS]
            for common_name, row in zip(table["commonName"], np.transpose(columns).tolist(), strict=True):
                if (row[0] <= _O2_END_GPS) == list_name.startswith(_O1_O2_LIST_PREFIX):
                    rows[str(common_name) if "_" in common_name else _format_long_name(row[0])] = row
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise DownloadError(f"{host}: the list {list_name} cannot be read: {error}") from error
    return rows


def _format_long_name(gps_time: float) -> str:
    """Return the name with date and UTC time, which the files use where GWOSC has the date alone."""
    leap_seconds = 18 if gps_time >= _LEAP_SECOND_GPS else 17
    return f"GW{datetime(1980, 1, 6) + timedelta(seconds=gps_time - leap_seconds):%y%m%d_%H%M%S}"
