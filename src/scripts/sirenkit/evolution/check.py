"""The test of a catalogue for a mass spectrum that changes with redshift."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from sirenkit._internal.validation import check_range
from sirenkit.catalog import Events, Injections, check_events, check_injections
from sirenkit.catalog.checks import check_count
from sirenkit.catalog.dataset import Dataset, require_catalog
from sirenkit.catalog.matching import describe_selection, match_selections
from sirenkit.errors import ConvergenceError, InputError
from sirenkit.evolution.drifts import DRIFT_SCALES
from sirenkit.evolution.limits import Interval, compute_limits
from sirenkit.evolution.null_model import H0_DOMAIN, LN_H0, Bounds, NullModel, fit_null_model
from sirenkit.evolution.samples import GroupedSamples
from sirenkit.evolution.score_test import Scores
from sirenkit.inference.mass_frame import check_mass_frame
from sirenkit.likelihood.poisson import FLOOR

H0_RANGE, OM0_RANGE = (10.0, 250.0), (0.1, 0.9)
THRESHOLD = 0.02
"""The maximum p-value of a detection. It keeps false alarms under 5%, as the p-value is approximate."""

MAX_EVENTS = 20_000
"""The test keeps six million samples in all, and too few of each event can mimic a drift."""

_MIN_EVENTS, _MIN_INJECTIONS = 20, 1000
_MAX_EXCLUDED_FRACTION = 0.1
_MIN_NEFF_PER_EVENT, _RECOMMENDED_NEFF_PER_EVENT = 0.5, 4.0  # of the injections
_RECOMMENDED_EVENT_NEFF = 20
_DETECTION_NOTE = "no static population fits in flat LCDM, so H0 from a model without evolution may be biased"


@dataclass(frozen=True)
class EvolutionCheck:
    """The result of ``check_evolution``.

    Attributes:
        evolution_detected: Whether ``p_value`` is at most ``threshold``.
        statistic: The score statistic of all drifts together.
        p_value: The probability of so large a statistic if the masses are static. It is at least 1e-4.
        threshold: The maximum p-value of a detection.
        drifts: The evidence for each kind of drift alone, in standard deviations. Positive means heavier,
            or more equal, masses at higher redshift. ``all_masses`` is None if H0 was free to absorb it.
        h0_range: The bounds on H0 in the static fit, in km/s/Mpc.
        om0_range: The bounds on Om0.
        events: The number of events tested.
        selection: The selection that the files record.
        frame: The frame in which the masses were read, which is always "detector".
        left_out: The names of the excluded events, which lie outside the range of the injections.
        effective_injections: The effective sample size of the injections under the static fit.
        simulated: Whether the events or the injections are simulated.
        notes: The interpretation of the result, and any warnings.
        drift_limits: The 90% limits (low, high) on each drift of ``drifts``, per unit of ln(1 + z), for any
            H0 and Om0 allowed. None means no limit. ``all_masses`` is k in m ~ (1 + z)^k. Each of the others
            is approximate, and additional to that: a change of ln m for a shift, of the power of m1 for
            ``mass_slope``, and of d ln(density) / dq for ``mass_ratio``. A strong shift can be overstated.
        h0_bias_limits: The 90% limits on H0_static / H0_true - 1 from the drift of all masses, for a static
            fit within ``om0_range``. The upper limit is None if H0_static can exceed 500 km/s/Mpc.
    """

    evolution_detected: bool
    statistic: float
    p_value: float
    threshold: float
    drifts: Mapping[str, float | None]
    h0_range: Bounds
    om0_range: Bounds
    events: int
    left_out: tuple[str, ...]
    effective_injections: float
    simulated: bool
    notes: tuple[str, ...]
    selection: str
    frame: str = "detector"
    drift_limits: Mapping[str, Interval] = field(default_factory=dict)
    h0_bias_limits: Interval = (-1.0, None)

    def summary(self) -> dict[str, Any]:
        """Return every attribute, for ``json.dumps``."""
        return asdict(self)


def _format_changes(low: float | None, high: float | None) -> str:
    """Return an interval of fractional changes as percentages. They cannot be under -100%."""
    text = f"{-1.0 if low is None else low:+,.0%}"
    return f"{text} or higher, with no upper limit," if high is None else f"{text} to {high:+,.0%}"


def describe_limits(drift_limits: Mapping[str, Interval], h0_bias_limits: Interval) -> str:
    """Return a clause that states the limits on the drift of all masses, and on the bias of H0."""
    changes = (None if k is None else 2**k - 1 for k in drift_limits.get("all_masses", (None, None)))
    return (
        f"the data allow all masses to change by {_format_changes(*changes)} from z = 0 to 1, "
        f"which would bias H0 by {_format_changes(*h0_bias_limits)} at 90% confidence"
    )


def _parse_bounds(name: str, value: float | Sequence[float], minimum: float, maximum: float) -> Bounds:
    bounds = np.ravel(np.array(value, dtype=object)).tolist()
    for bound in bounds:
        check_range(name, bound, minimum, maximum)
    if len(bounds) not in (1, 2) or bounds[0] > bounds[-1]:
        raise InputError(f"{name} must be one value, or a low and then a high one, not {value!r}")
    return float(bounds[0]), float(bounds[-1])


def _prepare_samples(events: Events, injections: Injections) -> tuple[GroupedSamples, tuple[str, ...]]:
    """Validate a catalogue. Return the samples within the injections' range, and the excluded events."""
    require_catalog(events, injections)
    source = events.origin.name if events.origin else "events"
    check_count(len(events), MAX_EVENTS, "events", source)
    check_events(events)
    check_injections(injections)
    if len(events) < _MIN_EVENTS:
        raise InputError(f"{source}: the test needs at least {_MIN_EVENTS} events, not {len(events)}")
    if (found := len(injections.samples)) < _MIN_INJECTIONS:
        error_context = injections.origin.name if injections.origin else "injections"
        raise InputError(
            f"{error_context}: the test needs at least {_MIN_INJECTIONS:,} injections, not {found}"
        )
    match_selections(events, injections)
    check_mass_frame(dataset := Dataset.from_catalog(events, injections))
    samples, is_kept = GroupedSamples.from_dataset(dataset).restrict_to_injections()
    excluded = tuple(compress(events.names, ~is_kept))
    if len(excluded) > _MAX_EXCLUDED_FRACTION * len(events) or not len(samples.group):
        raise InputError(
            f"{source}: {len(excluded)} of {len(events)} events, such as {excluded[0]}, lie outside the "
            "masses and distances of the found injections; use the injections made for these events"
        )
    return samples, excluded


def check_evolution(
    events: Events,
    injections: Injections,
    *,
    h0: float | Sequence[float] = H0_RANGE,
    om0: float | Sequence[float] = OM0_RANGE,
) -> EvolutionCheck:
    """Test whether any population with static masses, at any flat LCDM allowed, fits the catalogue.

    The result is deterministic. It includes limits on each drift, and on the bias of H0 from a static model.

    Args:
        events: The posterior samples.
        injections: The found injections.
        h0: H0 in km/s/Mpc, as a value or (low, high). Only a narrow range can reveal a drift of all masses.
        om0: Om0, as a value or (low, high).

    Raises:
        InputError: For an invalid catalogue, selections that disagree, under 20 or over 20,000 events, or
            under 1000 injections.
        ConvergenceError: If the static fit does not converge or has too few effective injections.
    """
    h0, om0 = _parse_bounds("H0", h0, *H0_DOMAIN), _parse_bounds("Om0", om0, 0.01, 1.0)
    samples, excluded = _prepare_samples(events, injections)
    model, count = NullModel(samples, h0, om0), samples.event_count
    params, samples = fit_null_model(model, samples)
    integrals, _, fraction = model.integrate(samples, params)
    event_neff, injection_neff = (sums.total**2 / (sums.squares + FLOOR**2) for sums in integrals)
    neff_message = f"the static fit has {injection_neff:,.0f} effective injections for {count:,} events"
    if not injection_neff >= _MIN_NEFF_PER_EVENT * count:
        raise ConvergenceError(f"there is no verdict, because {neff_message}; use more injections")
    result = Scores.from_fit(model, samples, params, fraction).run_test(tuple(model.get_step_bounds(params)))
    limits = compute_limits(model, samples, params, fraction)

    is_detected = result.p_value <= THRESHOLD
    notes = [_DETECTION_NOTE if is_detected else describe_limits(*limits)]
    if is_detected and result.is_h0_at_bound:
        allowed = " to ".join(f"{bound:g}" for bound in sorted(set(h0)))
        notes.append(f"an H0 other than {allowed} km/s/Mpc could also explain some or all of this")
    if excluded:
        notes.append(f"excluded, because they lie outside the range of the injections: {', '.join(excluded)}")
    if injection_neff < _RECOMMENDED_NEFF_PER_EVENT * count:
        notes.append(f"{neff_message}; the test allows for their noise, and more would give it more power")
    if (median := np.median(event_neff)) < _RECOMMENDED_EVENT_NEFF:
        notes.append(f"the median event has only {median:.0f} effective samples, which can mimic a drift")
    drifts: dict[str, float | None] = dict(zip(DRIFT_SCALES, result.z_scores.tolist(), strict=False))
    return EvolutionCheck(
        evolution_detected=is_detected,
        statistic=result.statistic,
        p_value=result.p_value,
        threshold=THRESHOLD,
        drifts=drifts | {"all_masses": float(result.z_scores[LN_H0]) if result.is_h0_at_bound else None},
        h0_range=h0,
        om0_range=om0,
        events=count,
        left_out=excluded,
        effective_injections=float(injection_neff),
        simulated=bool(events.simulated or injections.simulated),
        notes=tuple(notes),
        selection=describe_selection(events, injections),
        drift_limits=limits.drifts,
        h0_bias_limits=limits.h0_bias,
    )
