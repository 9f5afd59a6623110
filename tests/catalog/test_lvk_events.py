"""The committed table of the LVK's events."""

from collections import Counter
from datetime import datetime

import numpy as np
import pytest

from sirenkit.catalog.lvk_events import LVK_EVENTS, find_lvk_event, find_observing_runs


def test_members_of_each_run_number_as_published():
    members = [event for event in LVK_EVENTS.values() if event.is_catalog_member]
    counts = Counter(event.detection.observing_run for event in members)
    assert counts == {"O1": 3, "O2": 7, "O3a": 36, "O3b": 23, "O4a": 84, "O4b": 104}
    counts = Counter(event.detection.observing_run for event in members if event.detection.far_per_yr <= 0.25)
    assert (counts.total(), counts["O4a"], counts["O4b"]) == (232, 76, 94)


def test_gps_times_agree_with_the_names():
    for name, event in LVK_EVENTS.items():
        elapsed = datetime.strptime(name, "GW%y%m%d_%H%M%S") - datetime(1980, 1, 6)
        leap_seconds = 17 if name < "GW17" else 18
        assert abs(event.detection.gps_time - leap_seconds - elapsed.total_seconds()) < 1.5, name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gw150914", "GW150914_095045"),
        ("GW190521", "GW190521_030229"),
        ("Gw190521_074359", "GW190521_074359"),
        ("GW170817", "GW170817_124104"),
        ("GW190814", "GW190814_211039"),
        ("GW200105", "GW200105_162426"),
        ("GW250114", "GW250114_082203"),
    ],
)
def test_names_resolve(name, expected):
    assert find_lvk_event(name) is LVK_EVENTS[expected]


@pytest.mark.parametrize("name", ["GW170817A", "GW190814_192009", "GW190828", "GW191204", "GW200208", ""])
def test_other_events_and_ambiguous_dates_do_not_resolve(name):
    assert find_lvk_event(name) is None


def test_run_windows_are_closed_and_other_times_have_no_run():
    times = [1_238_166_018, 1_253_977_218, 1_255_000_000, 1_260_000_000, 1_400_000_000, np.nan]
    assert find_observing_runs(times).tolist() == ["O3a", "O3a", "", "O3b", "O4b", ""]
