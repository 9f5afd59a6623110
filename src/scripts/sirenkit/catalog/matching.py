"""Checks, before any fit, that the events and the injections passed the same selection.

The selection term divides by the fraction of mergers that the injections say is detected. If the events
were cut otherwise, the fit explains their distances by a wrong cosmology.
"""

from dataclasses import replace

import numpy as np

from sirenkit._internal.types import Arrays, Floats, Mask
from sirenkit._internal.validation import prefix_errors
from sirenkit.catalog.checks import get_source_name
from sirenkit.catalog.formats.lvk_injections import Thresholds
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.catalog.lvk_events import LVK_EVENTS, LvkEvent, find_lvk_event
from sirenkit.catalog.priors import SamplePrior
from sirenkit.catalog.selection import Selection, expand_runs
from sirenkit.catalog.statistics import Statistics, complete_detections
from sirenkit.catalog.types import Events, Injections, Samples
from sirenkit.errors import InputError

_Published = list[LvkEvent | None]  # for each event, the LVK event of that name

_DEFAULTS = Thresholds()
_LVK_SELECTION = Selection(max_far_per_yr=_DEFAULTS.max_far_per_yr, min_snr_o1_o2=_DEFAULTS.min_snr_o1_o2)
_GWTC3_RUNS = ("O1", "O2", "O3a", "O3b")
_MAX_OUTLIER_FRACTION = 0.075  # of a catalogue: 5 of GWTC-3's 69 events
_MIN_P_VALUE = 0.002  # for each test that the absent events are a random subset
_MAX_EXPECTED_IN_GAP = 10.0  # events; the reference population can misjudge this by a factor of about 1.5
_MIN_FRAME_EVENTS = 3

_CUT_HINT = "cut the complete files by one rule with `sirenkit select`"
_DECLARE_HINT = (
    "If the injections were cut to match, state their selection, as in --injection-selection min_snr=11 "
    f"max_far_per_yr=0.25 runs=O3a,O3b; otherwise {_CUT_HINT}"
)


def describe_selection(events: Events, injections: Injections) -> str:
    """Describe the selection that the two files record. For LVK events, the default one is assumed."""
    recorded = (injections.selection or Selection()).intersect(events.selection)
    if recorded.get_conditions() or not _is_lvk_catalog(_find_published(events)):
        return str(recorded)
    return f"assumed {recorded.intersect(_LVK_SELECTION)}"


def match_selections(events: Events, injections: Injections) -> list[str]:
    """Compare the two selections by every record and statistic that is known, and return any notes.

    Raises:
        InputError: If they disagree, or if the events were cut and the injections' selection is unknown.
    """
    found = Statistics.from_injections(injections)
    observed = Statistics.from_detections(complete_detections(events), found.unsearched_runs)
    published, selection = _find_published(events), injections.selection or Selection()
    if "" not in (runs := np.unique(found.observing_run).tolist()):
        selection = selection.intersect(Selection(runs=tuple(runs)))
    sources = f"{get_source_name(events)} and {get_source_name(injections)}"
    with prefix_errors(f"{sources} differ in their selection, which would bias H0:"):
        _check_events_pass(events, observed, selection)
        tails = _find_empty_tails(observed, found)
        if is_lvk_catalog := _is_lvk_catalog(published):
            selection = _assume_lvk_selection(selection, found, published)
        _check_event_record(events.selection or Selection(), selection, found)
        if not is_lvk_catalog:
            _check_gaps(events, injections.samples, observed, found, selection, tails)
            return []
        notes = _check_completeness(published, selection, found.unsearched_runs)
    _check_mass_frame(events, published)
    return notes


def compute_reference_weights(samples: Samples) -> Floats:
    """Return the injections' weights for a population uniform in volume, source time and log masses."""
    volume = SamplePrior("source-frame").compute_distance_density(samples.d_l_mpc)
    return volume / (samples.m1_det * samples.m2_det * samples.prior)


def _find_published(events: Events) -> _Published:
    return [None if events.simulated else find_lvk_event(name) for name in events.names]


def _is_lvk_catalog(published: _Published) -> bool:
    """Return whether most of the events are binary black holes of the LVK's catalogues."""
    return 2 * sum(event is not None and event.is_catalog_member for event in published) > len(published)


def _count_allowed_outliers(event_count: int) -> int:
    return max(1, round(_MAX_OUTLIER_FRACTION * event_count))


def _check_events_pass(events: Events, observed: Statistics, selection: Selection) -> None:
    """Require that every event passes the injections' selection.

    A few may fail by a published SNR or FAR, since those differ between searches and releases.
    """
    for _, statistic, _, passed in observed.evaluate(selection):
        failed = [events.names[index] for index in np.flatnonzero(~passed)]
        is_approximate = statistic in ("snr", "far_per_yr") and all(
            getattr(events.detections.get(name), statistic, None) is None for name in failed
        )
        if len(failed) > is_approximate * _count_allowed_outliers(len(events)):
            value = getattr(observed, statistic)[~passed][0]
            raise InputError(
                f"{len(failed):,} of {len(events):,} events fail the injections' selection ({selection}), "
                f"such as {failed[0]} with {statistic} = {value}; {_CUT_HINT}"
            )


def _assume_lvk_selection(selection: Selection, found: Statistics, published: _Published) -> Selection:
    """Complete ``selection`` by the injections' extreme statistics, and then by the LVK's default one."""
    if not (selection.min_snr or selection.max_far_per_yr):
        far_per_yr = found.far_per_yr[np.isfinite(found.far_per_yr)]
        min_snr, max_far = (x if x > 0 else None for x in (found.snr.min(), far_per_yr.max(initial=0)))
        selection = selection.intersect(Selection(min_snr=min_snr, max_far_per_yr=max_far))
    if all(event and event.is_catalog_member for event in published):
        # The catalogues list no event beyond their thresholds, so looser injections cannot match them.
        conditions = selection.get_conditions()
        limits = {k: v for k, v in _LVK_SELECTION.get_conditions().items() if k in conditions}
        _check_event_record(Selection(**limits), selection, found)
    event_runs = (event.detection.observing_run or "" for event in published if event)
    runs = selection.runs or tuple(expand_runs([*_GWTC3_RUNS, *event_runs]))
    return selection.intersect(replace(_LVK_SELECTION, runs=runs))


def _check_event_record(record: Selection, selection: Selection, found: Statistics) -> None:
    """Require that every cut in the events' ``record`` holds for the injections."""
    selection = selection.intersect(None)
    for name, limit in record.get_conditions().items():
        cut = Selection(**{name: limit})
        if selection.intersect(cut) == selection:
            continue
        (condition,) = found.evaluate(cut)
        if not condition.passed.all():
            raise InputError(
                f"the events were cut to {cut}, and {np.mean(~condition.passed):.1%} of the injections fail "
                f"that cut; {_CUT_HINT}"
            )
        if not condition.known.all():
            raise InputError(
                f"the events were cut to {cut}, and the injections record neither that cut nor their "
                f"{condition.statistic}. {_DECLARE_HINT}"
            )


def _find_empty_tails(observed: Statistics, found: Statistics) -> dict[str, Mask]:
    """Return the injections beyond each extreme of the events' statistics, by a description of the range.

    Raises:
        InputError: If several events lie beyond an extreme of the injections' statistics.
    """
    tails = {}
    for name, sign in (("snr", 1), ("far_per_yr", -1), ("gps_time", 1), ("gps_time", -1)):
        values, reference = sign * getattr(observed, name), sign * getattr(found, name)
        if name == "far_per_yr":
            values = values[~observed.is_unsearched]
            reference = np.where(found.is_unsearched, np.inf, reference)
        if not len(values) or np.isnan(values).any() or np.isnan(reference).any():
            continue
        side, limit = f"{name} {'below' if sign > 0 else 'above'}", sign * reference.min()
        if (count := np.sum(values < sign * limit)) > 2 + _MAX_EXPECTED_IN_GAP * len(values) / len(reference):
            raise InputError(f"{count:,} events have {side} {limit:.10g}, and no injection has; {_CUT_HINT}")
        tails[f"has {side} {sign * values.min():.10g}"] = reference < values.min()
    return tails


def _check_gaps(
    events: Events, samples: Samples, observed: Statistics, found: Statistics, rule: Selection, tails: Arrays
) -> None:
    """Require that the injections' ``samples`` predict few events in each tail or run that has none."""
    in_empty_run = (found.observing_run != "") & (observed.observing_run != "").all()
    in_empty_run &= ~found.match_runs(expand_runs(np.unique(observed.observing_run)), partly=True)
    if not (tails or in_empty_run.any()):
        return
    # Only the events' own range of masses counts, since the injections may extend far beyond it.
    max_mass_det = max(np.median(event.m1_det) for _, event in events.items())
    weights = compute_reference_weights(samples) * (samples.m1_det <= max_mass_det)
    for condition in found.evaluate(rule):
        weights *= condition.passed
    # Run by run, since with many short runs some are empty by chance.
    runs, run_indices = np.unique(found.observing_run[in_empty_run], return_inverse=True)
    gaps = [(description, weights[tail].sum()) for description, tail in tails.items()]
    gaps += zip(
        (f"is from {run}" for run in runs), np.bincount(run_indices, weights[in_empty_run]), strict=True
    )
    total = weights.sum()
    for description, weight in gaps:
        if len(events) * weight > _MAX_EXPECTED_IN_GAP * total:
            raise InputError(
                f"no event {description}, but injections predict {weight / total:.0%} there; {_CUT_HINT}"
            )


def _check_completeness(published: _Published, selection: Selection, unsearched: frozenset[str]) -> list[str]:
    """Require that the absent LVK events that pass ``selection`` are a few outliers or a random subset."""
    from scipy.stats import hypergeom, mannwhitneyu  # slow to import

    members = [event for event in LVK_EVENTS.values() if event.is_catalog_member]
    table = Statistics.from_detections([event.detection for event in members], unsearched)
    present = np.array([event in published for event in members])
    expected = np.ones(len(members), bool)
    for condition in table.evaluate(selection):
        # Every member meets the default thresholds, even one whose statistics are not in the table.
        is_default = getattr(selection, condition.field) == getattr(_LVK_SELECTION, condition.field)
        expected &= is_default | (condition.passed & (condition.known | present))
    absent, present = expected & ~present, expected & present
    count = f"{absent.sum()} of the {expected.sum()} LVK binary black holes with ({selection}) are absent"
    for run in np.unique(table.observing_run[absent]):
        in_run = expected & (table.observing_run == run)
        p_value = hypergeom.pmf(0, expected.sum(), in_run.sum(), present.sum())
        if not present[in_run].any() and in_run.sum() > 1 and p_value < _MIN_P_VALUE:
            raise InputError(f"{count}, among them all of {run}. {_DECLARE_HINT}")
    if absent.sum() <= _count_allowed_outliers(int(expected.sum())):
        return []
    columns = {name: getattr(table, name) for name in ("snr", "far_per_yr", "gps_time")}
    columns["distance"] = np.array([event.d_l_mpc for event in members], float)
    columns["total mass"] = np.array([event.total_mass_det_msun for event in members], float)
    for name, values in columns.items():
        groups = [values[mask & ~np.isnan(values)] for mask in (absent, present)]
        if all(map(len, groups)) and mannwhitneyu(*groups).pvalue < _MIN_P_VALUE:
            medians = "{:.10g} against {:.10g}".format(*map(np.median, groups))
            raise InputError(f"{count}, and their median {name} is {medians} for the others. {_DECLARE_HINT}")
    return [f"{count}; they look like a random subset, so the merger rate is too low by that fraction"]


def _check_mass_frame(events: Events, published: _Published) -> None:
    """Raise ``InputError`` if the masses differ from the published ones by a factor 1 + z."""
    rows = [
        (np.median(samples.m1_det + samples.m2_det) / event.total_mass_det_msun, event.d_l_mpc)
        for event, (_, samples) in zip(published, events.items(), strict=True)
        if event and event.total_mass_det_msun and event.d_l_mpc
    ]
    if len(rows) < _MIN_FRAME_EVENTS:
        return
    ratios, d_l_mpc = np.transpose(rows)
    ln_ratios, ln_1pz = np.log(ratios), np.log1p(LAL_PLANCK15.compute_redshift(d_l_mpc))
    for sign, cause in ((-1, "they are in the source frame"), (1, "they were redshifted twice")):
        if np.median(np.abs(ln_ratios - sign * ln_1pz)) < 0.5 * np.median(np.abs(ln_ratios)):
            raise InputError(
                f"{get_source_name(events)}: the masses are {np.median(ratios):.2f} times the LVK's "
                f"detector-frame masses of these events, as if {cause}; a fit needs detector-frame masses"
            )
