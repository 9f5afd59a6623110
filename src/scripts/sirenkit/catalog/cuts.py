"""Cutting events and injections by row rule."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sirenkit._internal.arguments import require_type
from sirenkit.catalog.checks import check_events, check_injections, get_source_name
from sirenkit.catalog.lvk_events import RUN_WINDOWS_GPS, find_lvk_event
from sirenkit.catalog.selection import Detection, Selection, expand_runs
from sirenkit.catalog.statistics import Statistics, complete_detections
from sirenkit.catalog.types import Events, Injections
from sirenkit.errors import InputError

_TIME_FIELDS = ("runs", "min_gps_time", "max_gps_time")


def select(
    events: Events,
    injections: Injections,
    *,
    min_snr: float | None = None,
    max_far_per_yr: float | None = None,
    runs: str | Sequence[str] | None = None,
    min_gps_time: float | None = None,
    max_gps_time: float | None = None,
    exclude: str | Sequence[str] = (),
) -> tuple[Events, Injections]:
    """Cut events and found injections by row rule. All limits are inclusive, and None sets no limit.

    A cut by run or time scales ``analysis_time_yr`` and ``total_generated`` by the same factor, so that
    each injection keeps its weight.

    Args:
        events: The events to cut.
        injections: The found injections to cut.
        min_snr: The minimum network signal-to-noise ratio, in every run.
        max_far_per_yr: The maximum false-alarm rate, per year. O1 and O2 are exempt if their injections
            have none.
        runs: The observing runs, as a sequence or a comma-separated string.
        min_gps_time: The start of the observation, in GPS seconds.
        max_gps_time: The end of the observation, in GPS seconds.
        exclude: The names of events to omit, in the same form as ``runs``.

    Returns:
        The events and the injections that meet every condition, each with a record of the rule.

    Raises:
        InputError: If an event or injection lacks a statistic that the rule needs, or none passes.
    """
    require_type("events", events, Events)
    require_type("injections", injections, Injections)
    check_events(events)
    check_injections(injections)
    rule = Selection(
        min_snr=min_snr,
        max_far_per_yr=max_far_per_yr,
        runs=None if runs is None else _split_names(runs),
        min_gps_time=min_gps_time,
        max_gps_time=max_gps_time,
        exclude=_split_names(exclude),
    )
    statistics = Statistics.from_injections(injections)
    selected_injections = _select_injections(injections, statistics, replace(rule, exclude=()))
    return _select_events(events, rule, statistics.unsearched_runs), selected_injections


def declare_selection(injections: Injections, selection: Selection) -> Injections:
    """Return ``injections`` with a record of ``selection``, which their record and statistics must allow."""
    source = get_source_name(injections)
    recorded = (injections.selection or Selection()).intersect(None).get_conditions()
    stated = selection.intersect(None).get_conditions()
    if any(recorded.get(name, value) != value for name, value in stated.items()):
        raise InputError(f"{source}: records the selection ({injections.selection}), not ({selection})")
    for condition in Statistics.from_injections(injections).evaluate(selection):
        if not condition.passed.all():
            raise InputError(
                f"{source}: the stated selection ({selection}) is contradicted by {condition.statistic} in "
                f"{np.sum(~condition.passed):,} injections; to apply that cut, use `sirenkit select`"
            )
    return replace(injections, selection=selection.intersect(injections.selection))


def _split_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(str.strip, names.split(","))) if isinstance(names, str) else tuple(names)


def _select_injections(injections: Injections, statistics: Statistics, rule: Selection) -> Injections:
    source = get_source_name(injections)
    kept, in_time = np.ones((2, len(injections.samples)), bool)
    for condition in statistics.evaluate(rule):
        if not condition.known.all():
            raise InputError(
                f"{source}: {np.sum(~condition.known):,} of {len(kept):,} injections lack the "
                f"{condition.statistic} that the cut on {condition.field} needs, and cutting the events "
                f"alone would bias H0; use injections that have it"
            )
        kept &= condition.passed
        if condition.field in _TIME_FIELDS:
            in_time &= condition.passed
    present = expand_runs(np.unique(statistics.observing_run))
    if absent := [run for run in rule.runs or () if not expand_runs([run]) & present]:
        raise InputError(f"{source}: has no injections in {absent[0]}, only in {', '.join(sorted(present))}")
    if not kept.any():
        raise InputError(f"{source}: no injection passes the selection ({rule})")
    selection = rule.intersect(injections.selection)
    fraction = 1.0
    if not in_time.all():
        before, after = (_compute_duration_s(cut, present) for cut in (injections.selection, selection))
        fraction = after / before if after else float(in_time.mean())
        fraction = min(1.0, max(fraction, (kept.sum() + 0.5) / injections.total_generated))
    return replace(
        injections,
        samples=injections.samples.take(kept),
        total_generated=fraction * injections.total_generated,
        analysis_time_yr=fraction * injections.analysis_time_yr,
        origin=None,
        selection=selection,
    )


def _compute_duration_s(selection: Selection | None, runs: frozenset[str]) -> float:
    """Return the calendar time of ``runs`` that ``selection`` keeps, or zero unless all are the LVK's."""
    selection = selection or Selection()
    if not runs.issubset(RUN_WINDOWS_GPS):
        return 0.0
    windows = [RUN_WINDOWS_GPS[run] for run in runs & expand_runs(selection.runs or runs)]
    clipped = np.clip(np.reshape(windows, (-1, 2)), selection.min_gps_time or 0, selection.max_gps_time)
    return float(np.diff(clipped).sum())


def _select_events(events: Events, rule: Selection, unsearched_runs: frozenset[str]) -> Events:
    source, detections = get_source_name(events), complete_detections(events)
    keys = list(map(_normalize_name, events.names))
    if absent := [name for name in rule.exclude if _normalize_name(name) not in keys]:
        raise InputError(f"{source}: has no event {absent[0]!r} to exclude")
    kept = ~np.isin(keys, list(map(_normalize_name, rule.exclude)))
    conditions = list(Statistics.from_detections(detections, unsearched_runs).evaluate(rule))
    for condition in conditions:
        kept &= condition.passed
    for condition in conditions:
        if (unknown := kept & ~condition.known).any():
            raise InputError(
                f"{source}, event {events.names[unknown.argmax()]}: lacks the attribute "
                f"{condition.statistic} that the cut on {condition.field} needs "
                f"({unknown.sum():,} of {len(events):,} events)"
            )
    if not kept.any():
        raise InputError(f"{source}: no event passes the selection ({rule})")
    known = {name: row for name, row in zip(events.names, detections, strict=True) if row != Detection()}
    return replace(events, detections=known, selection=rule.intersect(events.selection)).take(kept)


def _normalize_name(name: str) -> str:
    return (published.name if (published := find_lvk_event(name)) else name).casefold()
