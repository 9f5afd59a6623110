"""Events and injections, in the detector frame, where nothing depends on cosmology."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Arrays, Floats, Mask
from sirenkit.catalog.selection import Detection, Selection

REQUIRED_FIELDS = ("m1_det", "m2_det", "d_l_mpc", "prior")
COMPONENT_SPINS = ("a_1", "a_2", "cos_tilt_1", "cos_tilt_2")  # which have the joint density spin_prior
SPIN_COLUMNS = (*COMPONENT_SPINS, "chi_eff", "spin_prior", "chi_eff_prior")
SKY_COLUMNS = ("ra", "dec")
DETECTION_COLUMNS = ("snr", "far_per_yr", "gps_time", "observing_run")

_BODY_COLUMNS = (("a_1", "a_2"), ("cos_tilt_1", "cos_tilt_2"))


@dataclass(frozen=True)
class Origin:
    """The file that data were read from.

    Attributes:
        name: Its base name.
        sha256: Its SHA-256, in hexadecimal.
    """

    name: str
    sha256: str


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples with the density that they were drawn under. Each array has shape (n,).

    Attributes:
        m1_det: The detector-frame primary mass in Msun.
        m2_det: The detector-frame secondary mass in Msun, at most ``m1_det``.
        d_l_mpc: The luminosity distance in Mpc.
        prior: The density in those three variables, in Msun^-2 Mpc^-1.
        columns: Any of ``SPIN_COLUMNS``, ``SKY_COLUMNS`` (radians) and, for injections,
            ``DETECTION_COLUMNS``. All are float64 with NaN for an unknown value, except ``observing_run``,
            which holds strings.
    """

    m1_det: Floats
    m2_det: Floats
    d_l_mpc: Floats
    prior: Floats
    columns: Arrays = field(default_factory=dict)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Samples":
        """Return the samples with these ``arrays``: ``REQUIRED_FIELDS`` and any optional columns, by name."""
        columns = {name: values for name, values in arrays.items() if name not in REQUIRED_FIELDS}
        return cls(arrays["m1_det"], arrays["m2_det"], arrays["d_l_mpc"], arrays["prior"], columns)

    @classmethod
    def join(cls, parts: Sequence["Samples"]) -> "Samples":
        """Concatenate ``parts``. A column that only some of them have is NaN in the others."""
        names = (*REQUIRED_FIELDS, *dict.fromkeys(name for part in parts for name in part.columns))
        return cls.from_arrays({name: np.concatenate([x.get_column(name) for x in parts]) for name in names})

    def __len__(self) -> int:
        return len(self.prior)

    def get_column(self, name: str) -> NDArray[Any]:
        """Return the required field or optional column ``name``, or NaN for every row if it is absent."""
        if name in REQUIRED_FIELDS:
            return getattr(self, name)
        return self.columns[name] if name in self.columns else np.full(len(self), np.nan)

    def take(self, index: NDArray[np.integer] | Mask | slice) -> "Samples":
        """Return the samples that ``index``, an integer array, mask or slice, selects."""
        names = (*REQUIRED_FIELDS, *self.columns)
        return Samples.from_arrays({name: self.get_column(name)[index] for name in names})

    def swap_bodies(self, mask: Mask) -> "Samples":
        """Exchange the masses and spins of the two bodies in the rows where ``mask`` is true."""
        if not mask.any():
            return self
        columns = dict(self.columns)
        for first, second in _BODY_COLUMNS:
            if first in columns or second in columns:
                one, two = self.get_column(first), self.get_column(second)
                columns[first], columns[second] = np.where(mask, two, one), np.where(mask, one, two)
        m1_det, m2_det = np.where(mask, self.m2_det, self.m1_det), np.where(mask, self.m1_det, self.m2_det)
        return replace(self, m1_det=m1_det, m2_det=m2_det, columns=columns)


@dataclass(frozen=True, eq=False)
class Events:
    """The posterior samples of all events, concatenated.

    Attributes:
        names: The events' names.
        counts: The number of samples of each event; shape (events,).
        samples: The samples, of which the first ``counts[0]`` belong to ``names[0]``.
        origin: The file that the events were read from, if any.
        simulated: Whether the events are simulated.
        provenance: The source file, analysis and prior of each converted event, by name.
        detections: The detection statistics of the events that have any, by name.
        selection: The rule that selected the events, if it is recorded.
    """

    names: tuple[str, ...]
    counts: NDArray[np.int64]
    samples: Samples
    origin: Origin | None = None
    simulated: bool = False
    provenance: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    detections: Mapping[str, Detection] = field(default_factory=dict)
    selection: Selection | None = None

    @classmethod
    def from_samples(cls, samples: Mapping[str, Samples]) -> "Events":
        """Return unchecked events, sorted by name, from ``samples`` by event name."""
        names = tuple(sorted(samples, key=str))
        parts = [samples[name] for name in names]
        return cls(names, np.array([len(part) for part in parts]), Samples.join(parts))

    def __len__(self) -> int:
        return len(self.names)

    def items(self) -> Iterator[tuple[str, Samples]]:
        """Yield each event's name and samples."""
        for name, count, stop in zip(self.names, self.counts, np.cumsum(self.counts), strict=True):
            yield name, self.samples.take(slice(stop - count, stop))

    def take(self, mask: Mask) -> "Events":
        """Return the events where ``mask``, of shape (events,), is true. They have no ``origin``."""
        names = tuple(name for name, keep in zip(self.names, mask, strict=True) if keep)
        return replace(
            self,
            names=names,
            counts=self.counts[mask],
            samples=self.samples.take(np.repeat(mask, self.counts)),
            origin=None,
            provenance={name: self.provenance[name] for name in names if name in self.provenance},
            detections={name: self.detections[name] for name in names if name in self.detections},
        )


@dataclass(frozen=True, eq=False)
class Injections:
    """The found injections of a sensitivity estimate.

    Attributes:
        samples: The found injections, with their normalised draw density as ``prior``.
        total_generated: The number of injections drawn, missed ones included.
        analysis_time_yr: The time that they cover, in years.
        origin: The file that the injections were read from, if any.
        simulated: Whether they belong to a simulated catalogue.
        provenance: The file that they were converted from, and the options of the conversion.
        selection: The rule by which they count as found, if it is recorded.
    """

    samples: Samples
    total_generated: float
    analysis_time_yr: float
    origin: Origin | None = None
    simulated: bool = False
    provenance: Mapping[str, str] = field(default_factory=dict)
    selection: Selection | None = None
