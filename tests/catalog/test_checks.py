"""Errors that only objects built in memory can have. The readers' tests cover the rest."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sirenkit.catalog import Events, Injections, Origin, Samples, check_events, check_injections
from sirenkit.errors import InputError


def make_samples(n: int) -> Samples:
    return Samples(np.full(n, 30.0), np.full(n, 20.0), np.full(n, 1000.0), np.ones(n))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"counts": np.array([2, 2])}, "counts add up to 4, but there are 5"),
        ({"counts": np.array([5])}, "counts must be 2 integers"),
        ({"counts": np.array([2.0, 3.0])}, "counts must be 2 integers"),
        ({"counts": np.array([-1, 6])}, "event a: holds no samples"),
        ({"names": ("a", "A ")}, "appears twice"),
        ({"names": ("a", "O3/b")}, "cannot name an event"),
        ({"samples": replace(make_samples(5), m2_det=np.full(5, 31.0))}, "heavier mass must come first"),
        ({"samples": replace(make_samples(5), prior=np.ones(4))}, "unequal lengths"),
        ({"samples": replace(make_samples(5), prior=np.ones((5, 1)))}, r"prior: .*shape \(5, 1\)"),
    ],
)
def test_inconsistent_events(change: dict[str, Any], message: str) -> None:
    events = Events(("a", "b"), np.array([2, 3]), make_samples(5))
    check_events(events)
    with pytest.raises(InputError, match=f"^events.*{message}"):
        check_events(replace(events, **change))


def test_message_starts_with_the_origin() -> None:
    with pytest.raises(InputError, match=r"^o3\.h5: analysis_time_yr"):
        check_injections(Injections(make_samples(5), 10, -1, Origin("o3.h5", "")))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 6), min_size=1, max_size=5),
    st.sampled_from(["m1_det", "m2_det", "d_l_mpc", "prior"]),
    st.sampled_from([np.nan, np.inf, -np.inf, 0.0, -1.0]),
    st.data(),
)
def test_any_invalid_value_is_reported_with_its_event_and_row(
    counts: list[int], field: str, value: float, data: st.DataObject
) -> None:
    event = data.draw(st.integers(0, len(counts) - 1))
    row = data.draw(st.integers(0, counts[event] - 1))
    events = Events(tuple(f"e{i}" for i in range(len(counts))), np.array(counts), make_samples(sum(counts)))
    getattr(events.samples, field)[sum(counts[:event]) + row] = value
    with pytest.raises(InputError, match=rf"event e{event}, \w+, row {row}:"):
        check_events(events)
