"""A catalogue as the likelihood reads it: weighted samples for each event, and for the injections.

An event's arrays are computed on access, so a catalogue on disk is in memory only while it is in use.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sirenkit._internal.arguments import require_type
from sirenkit._internal.types import Floats, Indices, Mask
from sirenkit.catalog.masses import compute_chirp_mass
from sirenkit.catalog.types import COMPONENT_SPINS, Events, Injections, Samples
from sirenkit.errors import InputError

LARGE_EVENT_COUNT = 300
COLUMN_PRIOR = "column_prior"  # the column with the joint density under which the further ones were drawn

_CHUNK_SIZE = 2**18  # samples


def require_catalog(events: object, injections: object) -> None:
    """Raise ``InputError`` unless the arguments are events and injections, in that order."""
    require_type("events", events, Events)
    require_type("injections", injections, Injections)


class WeightedSamples(NamedTuple):
    """The samples of one Monte Carlo integral. Each array has shape (n,), and masses are in Msun.

    ``weight`` includes one over the prior, in the masses, the distance and the further ``columns``.
    """

    ln_m1_det: Floats
    ln_m2_det: Floats
    d_l_mpc: Floats
    weight: Floats
    columns: Mapping[str, Floats]

    @property
    def ln_chirp_mass_det(self) -> Floats:
        """The logarithm of the detector-frame chirp mass."""
        return np.log(compute_chirp_mass(np.exp(self.ln_m1_det), np.exp(self.ln_m2_det)))

    def take(self, index: Indices | Mask | slice) -> "WeightedSamples":
        """Return the samples that an index, mask or slice selects."""
        ln_m1_det, ln_m2_det, d_l_mpc, weight = (values[index] for values in self[:4])
        columns = {name: values[index] for name, values in self.columns.items()}
        return WeightedSamples(ln_m1_det, ln_m2_det, d_l_mpc, weight, columns)

    def marginalize(self) -> "WeightedSamples":
        """Return the samples for a population whose further columns follow their prior."""
        return self._replace(weight=self.weight * self.columns.get(COLUMN_PRIOR, 1.0), columns={})

    def iterate_chunks(self, size: int = _CHUNK_SIZE) -> Iterator["WeightedSamples"]:
        """Yield the samples in chunks that bound the memory of work on one."""
        for start in range(0, len(self.weight), size):
            yield self.take(slice(start, start + size))


@dataclass(frozen=True)
class LazySequence[Item](Sequence[Item]):
    """The items that ``item_fn`` computes for ``keys``, on each access."""

    item_fn: Callable[[Any], Item]
    keys: Sequence[Any]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: Any) -> Any:
        return self.item_fn(self.keys[index])


class Normalization(NamedTuple):
    """The constants of the likelihood.

    Attributes:
        sample_counts: The number of each event's posterior samples, dropped ones included; shape (events,).
        generated_count: The number of injections, missed ones included.
        log_offsets: Each event's prior is divided by its median, and these terms restore that scale to ln L.
        selection_variance_scale: The factor on the injections' squared terms, if a quadrature replaces them.
    """

    sample_counts: Floats
    generated_count: float
    log_offsets: Floats
    selection_variance_scale: float = 1.0


def find_prior_columns(column_names: Sequence[str]) -> list[str]:
    """Return the names of the columns whose product is the density under which these were drawn."""
    if 0 < len(spins := set(COMPONENT_SPINS).intersection(column_names)) < len(COMPONENT_SPINS):
        raise InputError(
            f"a model that reads {min(spins)} must be a density in all of {', '.join(COMPONENT_SPINS)}, "
            "since spin_prior is their joint density"
        )
    return sorted({"spin_prior" if name in spins else f"{name}_prior" for name in column_names})


def _check_column(samples: Samples, name: str, error_context: str, lower_bound: float) -> None:
    if name not in samples.columns:
        raise InputError(f"{error_context}: lacks the column {name}, which the model needs")
    values = samples.columns[name]
    if not (valid := np.isfinite(values) & (values > lower_bound)).all():
        raise InputError(
            f"{error_context}, {name}, row {valid.argmin()}: {values[valid.argmin()]} is invalid"
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    """The weighted samples of each event and of the found injections. ``source`` names the events' file."""

    events: Sequence[WeightedSamples]
    injections: WeightedSamples
    normalization: Normalization
    event_names: tuple[str, ...]
    source: str

    @classmethod
    def from_catalog(cls, events: Events, injections: Injections, columns: Sequence[str] = ()) -> "Dataset":
        """Weight a catalogue for a population in the masses, the distance and any further ``columns``.

        Each further column ``x`` needs the density that it was drawn under, as the column ``x_prior``.
        """
        source = events.origin.name if events.origin else "events"
        prior_columns, event_samples = find_prior_columns(columns), [part for _, part in events.items()]
        contexts = [f"{source}, event {name}" for name in events.names]
        contexts.append(injections.origin.name if injections.origin else "injections")
        for samples, error_context in zip([*event_samples, injections.samples], contexts, strict=True):
            for name in (*columns, *prior_columns):
                _check_column(samples, name, error_context, 0.0 if name in prior_columns else -np.inf)

        def weight_samples(samples: Samples, scale: float) -> WeightedSamples:
            weight, further = scale / samples.prior, {name: samples.columns[name] for name in columns}
            if columns:
                further[COLUMN_PRIOR] = np.prod([samples.columns[name] for name in prior_columns], axis=0)
                weight /= further[COLUMN_PRIOR]
            return WeightedSamples(
                np.log(samples.m1_det), np.log(samples.m2_det), samples.d_l_mpc, weight, further
            )

        medians = np.array([np.median(part.prior) for part in event_samples])
        counts, generated_count = np.asarray(events.counts, float), float(injections.total_generated)
        return cls(
            LazySequence(
                lambda i: weight_samples(event_samples[i], medians[i] / counts[i]), range(len(counts))
            ),
            weight_samples(injections.samples, injections.analysis_time_yr / generated_count),
            Normalization(counts, generated_count, -np.log(medians)),
            events.names,
            source,
        )

    def map_events(self, transform_fn: Callable[[WeightedSamples], WeightedSamples]) -> "Dataset":
        """Return the dataset with each event's samples transformed, lazily."""
        return replace(self, events=LazySequence(transform_fn, self.events))

    def marginalize(self) -> "Dataset":
        """Return the dataset for a population in the masses and the distance alone."""
        if not self.injections.columns:
            return self
        return replace(self.map_events(WeightedSamples.marginalize), injections=self.injections.marginalize())

    def select_events(self, indices: Sequence[int]) -> "Dataset":
        """Return these events, as if observed in a proportional time, and with no ``log_offsets``."""
        counts = self.normalization.sample_counts[indices]
        return Dataset(
            LazySequence(self.events.__getitem__, indices),
            self.injections._replace(weight=self.injections.weight * len(indices) / len(self.events)),
            self.normalization._replace(sample_counts=counts, log_offsets=0 * counts),
            tuple(self.event_names[index] for index in indices),
            self.source,
        )

    @property
    def is_large(self) -> bool:
        """Whether there are so many events that the posterior is narrow and its gradient costly."""
        return len(self.events) > LARGE_EVENT_COUNT

    @property
    def groups(self) -> Sequence[WeightedSamples]:
        """Each event's samples and then the injections, for code that integrates them alike."""
        count = len(self.events)
        return LazySequence(lambda i: self.events[i] if i < count else self.injections, range(count + 1))

    @cached_property
    def group_sizes(self) -> Indices:
        """The number of samples in each of ``groups``."""
        return np.array([len(samples.weight) for samples in self.groups])

    @cached_property
    def distance_range_mpc(self) -> tuple[float, float]:
        """The minimum and maximum distance of any sample or injection."""
        limits = np.array([(samples.d_l_mpc.min(), samples.d_l_mpc.max()) for samples in self.groups])
        return limits.min(), limits.max()
