"""Catalogues in memory: mergers arrive at random, and those that are detected are measured."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sirenkit._internal.types import Floats, Params
from sirenkit.catalog import Events, Injections, Samples
from sirenkit.catalog.checks import MAX_EVENTS, MAX_SAMPLES
from sirenkit.errors import InputError
from sirenkit.populations import Model
from sirenkit.simulation.detector import Detector
from sirenkit.simulation.scenario import Scenario
from sirenkit.simulation.selection import DetectedSources, build_weight_fn, check_weights, draw_detections

_BATCH_SIZE = 50_000  # detected sources that are thinned at a time
_MAX_THINNED_COUNT = 100_000_000


def _create_rng(seed: int, stream_name: str) -> np.random.Generator:
    """Return a generator from whose output neither the seed nor any other stream can be derived."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(f"{seed} {stream_name}".encode()).digest()))


def _check_event_count(scenario: Scenario, weights: Floats, generated_count: int) -> None:
    """Raise ``InputError`` if the weights of a pilot batch predict too many events."""
    expected = scenario.n_events or (scenario.years or 0.0) * weights.sum() / generated_count
    thinning_limit = _MAX_THINNED_COUNT * weights.mean() / weights.max()
    limit = min(MAX_EVENTS, MAX_SAMPLES // scenario.samples_per_event, thinning_limit)
    if expected + (0 if scenario.n_events else 4 * expected**0.5) > limit:
        raise InputError(f"about {expected:,.0f} events are expected, too many for the limit of {limit:,.0f}")


@dataclass(frozen=True, eq=False)
class Campaign:
    """The true parameters and detected sources that a scenario and a seed give.

    Each event and the injections have their own random stream, so they can be generated in any order.

    Attributes:
        scenario: The population, the instrument and the sizes.
        seed: The seed of every random stream.
        parameters: The true value of each parameter of the model.
        detections: The detected sources, in order of arrival.
        time_yr: Their arrival times in years, of shape (events,).
    """

    scenario: Scenario
    seed: int
    parameters: dict[str, float]
    detections: DetectedSources
    time_yr: Floats

    @classmethod
    def observe(cls, scenario: Scenario, seed: int) -> "Campaign":
        """Draw the parameters, and then the events by thinning a Poisson process of detected sources.

        Args:
            scenario: The population, the instrument and the sizes.
            seed: A non-negative integer of any size.
        """
        parameters, rng = scenario.draw_truth(_create_rng(seed, "truth")), _create_rng(seed, "sources")
        weight_fn = build_weight_fn(scenario.model, parameters)
        pilot = draw_detections(rng, scenario.instrument, _BATCH_SIZE)
        weights = weight_fn(pilot.sources)
        check_weights(scenario.model, weights, min_effective_size=20)
        _check_event_count(scenario, weights, pilot.generated_count)
        draws_per_yr, end_yr = 1.5 * float(weights.max()), scenario.years or np.inf
        parts, times, elapsed_yr = [], np.empty(0), 0.0
        while elapsed_yr < end_yr and len(times) < (scenario.n_events or np.inf):
            batch = draw_detections(rng, scenario.instrument, _BATCH_SIZE)
            # The rare weight above draws_per_yr gives more than one copy, which keeps the mean exact.
            copies = (weight_fn(batch.sources) / draws_per_yr + rng.random(_BATCH_SIZE)).astype(int)
            parts.append(batch.take(np.repeat(np.arange(_BATCH_SIZE), copies)))
            span_yr = rng.gamma(batch.generated_count) / draws_per_yr
            times = np.append(times, elapsed_yr + span_yr * np.sort(rng.random(copies.sum())))
            elapsed_yr += span_yr
        if not len(index := np.flatnonzero(times < end_yr)[: scenario.n_events]):
            raise InputError(f"nothing was detected in {scenario.years:g} years; observe for longer")
        return cls(scenario, seed, parameters, DetectedSources.concatenate(parts).take(index), times[index])

    def __len__(self) -> int:
        return len(self.time_yr)

    @property
    def duration_yr(self) -> float:
        """The observing time."""
        return float(self.scenario.years or self.time_yr[-1])

    @property
    def names(self) -> tuple[str, ...]:
        """The events in order of arrival, each ending in its year of observation: ``SIM00130_Y2``."""
        return tuple(f"SIM{index:05d}_Y{int(time) + 1}" for index, time in enumerate(self.time_yr))

    def sources(self) -> dict[str, list[Any]]:
        """Return the true values of each event, as columns of JSON values."""
        sources = self.detections.sources
        z = np.asarray(self.scenario.model.cosmology.redshift_and_volume(sources.d_l_mpc, self.parameters)[0])
        columns = {"m1_source": sources.m1_det / (1 + z), "m2_source": sources.m2_det / (1 + z), "z": z}
        columns |= {"d_l_mpc": sources.d_l_mpc, "snr": self.detections.snr, "time_yr": self.time_yr}
        columns |= {name: x for name, x in sources.columns.items() if not name.endswith("_prior")}
        return {"name": list(self.names)} | {name: values.tolist() for name, values in columns.items()}

    def sample_posterior(self, index: int) -> Samples:
        """Return the posterior samples of the event at ``index``."""
        rng = _create_rng(self.seed, f"event {index}")
        return self.detections.sample_posterior(rng, index, self.scenario.samples_per_event)

    def events(self, posteriors: list[Samples] | None = None) -> Events:
        """Return all events.

        Args:
            posteriors: The result of ``sample_posterior`` for each event, if it is already computed.
        """
        posteriors = posteriors or [self.sample_posterior(index) for index in range(len(self))]
        return self.detections.to_events(self.names, posteriors)

    def injections(self) -> Injections:
        """Return the found injections. Only the observing time depends on the truth."""
        rng, count = _create_rng(self.seed, "injections"), self.scenario.n_injections
        return draw_detections(rng, self.scenario.instrument, count).to_injections(self.duration_yr)


@dataclass(frozen=True)
class Survey:
    """A short form of ``Campaign``, which resamples a fixed number of events from one pool of detections.

    Attributes:
        n_events: The number of events.
        samples_per_event: The number of posterior samples of each.
        n_injections: The number of found injections.
        detector: The instrument.
    """

    n_events: int = 69
    samples_per_event: int = 2000
    n_injections: int = 40_000
    detector: Detector = field(default_factory=Detector)

    def simulate(self, model: Model, truth: Params, seed: int) -> tuple[Events, Injections]:
        """Return a catalogue whose observing time makes ``n_events`` the expected number.

        Args:
            model: The population.
            truth: The value of each of its parameters.
            seed: The random seed.
        """
        pool_rng, event_rng, injection_rng = np.random.default_rng(seed).spawn(3)
        detector = self.detector.adapt_to(model)
        pool = draw_detections(pool_rng, detector, max(300_000, 1000 * self.n_events))
        weights = build_weight_fn(model, truth)(pool.sources)
        check_weights(model, weights, min_effective_size=5 * self.n_events)
        detections = pool.take(event_rng.choice(len(weights), self.n_events, p=weights / weights.sum()))
        indices, years = range(self.n_events), self.n_events * pool.generated_count / weights.sum()
        posteriors = [detections.sample_posterior(event_rng, i, self.samples_per_event) for i in indices]
        events = detections.to_events(tuple(f"SIM{index:05d}" for index in indices), posteriors)
        return events, draw_detections(injection_rng, detector, self.n_injections).to_injections(years)


def one_year(events: Events, injections: Injections, year: int) -> tuple[Events, Injections]:
    """Return the events and injections of one year of a campaign.

    Args:
        events: The campaign's events, whose names end in their year.
        injections: Its injections.
        year: The year of observation, counted from 1.
    """
    mask = np.array([name.endswith(f"_Y{year}") for name in events.names])
    if not mask.any():
        raise InputError(f"no event is from year {year}: none has a name that ends in _Y{year}")
    duration_yr = min(1.0, injections.analysis_time_yr - year + 1)
    return events.take(mask), replace(injections, analysis_time_yr=duration_yr, origin=None)
