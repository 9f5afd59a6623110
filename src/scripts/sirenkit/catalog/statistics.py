"""Detection statistics as columns, and the evaluation of a ``Selection`` on them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Floats, Mask
from sirenkit.catalog.lvk_events import find_lvk_event
from sirenkit.catalog.selection import EARLY_RUNS, Detection, Selection, expand_runs
from sirenkit.catalog.types import Events, Injections

_NUMERIC = ("snr", "far_per_yr", "gps_time")


class Condition(NamedTuple):
    """One field of a ``Selection``, evaluated on rows. ``passed`` is true where ``known`` is false."""

    field: str
    statistic: str
    known: Mask
    passed: Mask


@dataclass(frozen=True, eq=False)
class Statistics:
    """The fields of ``Detection`` as columns of shape (n,), with NaN or "" for an unknown value.

    ``unsearched_runs`` are those of O1 and O2 in which no injection has a finite false-alarm rate.
    """

    snr: Floats
    far_per_yr: Floats
    gps_time: Floats
    observing_run: NDArray[np.str_]
    unsearched_runs: frozenset[str]

    @classmethod
    def from_injections(cls, injections: Injections) -> Self:
        """Return one row for each found injection."""
        snr, far_per_yr, gps_time = map(injections.samples.get_column, _NUMERIC)
        labels = injections.samples.columns.get("observing_run", np.full(len(snr), ""))
        searched_runs = expand_runs(np.unique(labels[np.isfinite(far_per_yr)]))
        return cls(snr, far_per_yr, gps_time, labels, EARLY_RUNS - searched_runs)

    @classmethod
    def from_detections(cls, detections: list[Detection], unsearched_runs: frozenset[str]) -> Self:
        """Return one row for each detection."""
        snr, far, time = (np.array([getattr(row, name) for row in detections], float) for name in _NUMERIC)
        labels = np.array([row.observing_run or "" for row in detections], str)
        return cls(snr, far, time, labels, unsearched_runs)

    @cached_property
    def is_unsearched(self) -> Mask:
        """The rows that are exempt from a limit on the false-alarm rate."""
        return self.match_runs(self.unsearched_runs)

    def match_runs(self, runs: frozenset[str], *, partly: bool = False) -> Mask:
        """Return which rows' runs lie within the expanded ``runs`` or, with ``partly``, overlap them."""
        parts = {label: expand_runs([label]) for label in np.unique(self.observing_run)}
        matches = [label for label, part in parts.items() if part & runs and (partly or part <= runs)]
        return np.isin(self.observing_run, matches)

    def evaluate(self, selection: Selection) -> Iterator[Condition]:
        """Yield each condition of ``selection`` on the rows."""
        for name, limit in selection.get_conditions().items():
            if name == "runs":
                inside = self.match_runs(expand_runs(limit))
                overlapping = self.match_runs(expand_runs(limit), partly=True)
                known = (self.observing_run != "") & (inside == overlapping)
                yield Condition(name, "observing_run", known, inside | ~known)
                continue
            statistic = name[4:].removesuffix("_o1_o2")
            values = getattr(self, statistic)
            exempt = self.is_unsearched if name == "max_far_per_yr" else False
            if name == "min_snr_o1_o2":
                exempt = ~self.match_runs(EARLY_RUNS)
            # A value that was stored in single precision still equals the limit that it was written as.
            limits = (limit, limit if statistic == "gps_time" else float(np.float32(limit)))
            failed = values < min(limits) if name.startswith("min") else values > max(limits)
            yield Condition(name, statistic, exempt | ~np.isnan(values), exempt | ~failed)


def complete_detections(events: Events) -> list[Detection]:
    """Return each event's statistics. Missing values come from the LVK event of that name, if any."""
    detections = []
    for name in events.names:
        detection = events.detections.get(name, Detection())
        if not events.simulated and (published := find_lvk_event(name)):
            recorded = {key: value for key, value in asdict(detection).items() if value is not None}
            detection = Detection(**(asdict(published.detection) | recorded))
        detections.append(detection)
    return detections
