"""Sources drawn from a broad known density, and those of them that an instrument detects.

Events and injections both come from ``draw_detections``, so they pass the same selection.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from sirenkit._internal.resampling import compute_effective_size
from sirenkit._internal.types import Floats, Indices, Params
from sirenkit.catalog import Detection, Events, Injections, Samples, Selection
from sirenkit.catalog.dataset import find_prior_columns
from sirenkit.catalog.spins import add_spin_priors
from sirenkit.errors import InputError
from sirenkit.populations import Model
from sirenkit.populations.joint import expand_lists
from sirenkit.simulation.spins import MAX_SPINS, draw_spins

_BATCH_SIZE = 200_000
_OBSERVING_RUN = "SIM"  # an instrument's sensitivity is constant, so a simulation is one run


@partial(jax.jit, static_argnums=0)
def _compute_density(
    model: Model, m1_det: Floats, m2_det: Floats, d_l_mpc: Floats, columns: Params, params: Params
) -> Array:
    """Return the detector-frame density, in the model's further ``columns`` too."""
    density = model.compute_detector_density(m1_det, m2_det, d_l_mpc, params)
    if not columns:
        return density
    sources = model.locate_sources(m1_det, m2_det, d_l_mpc, params)[0]._replace(columns=columns)
    return density * model.select_column_factors().evaluate_unit_rate(sources, params)


class Proposal(NamedTuple):
    """A density of detector-frame masses and distance that is independent of population and cosmology.

    Attributes:
        min_mass_msun, max_mass_msun: The range of both masses.
        mode_mass_msun: The mode of the triangular density of ln m1.
        ratio_slope: The density of ln q is proportional to q to this power.
        break_mpc: The density of distance rises as d_L below it, and falls as 1 / d_L above it.
        has_spins: Whether sources have spins, which are isotropic and uniform in magnitude.
    """

    min_mass_msun: float
    max_mass_msun: float
    mode_mass_msun: float
    ratio_slope: float
    break_mpc: float = 1e15
    has_spins: bool = False

    def draw(self, rng: np.random.Generator, max_mpc_fn: Callable[..., Floats], count: int) -> Samples:
        """Return ``count`` sources, at distances up to ``max_mpc_fn(m1_det, m2_det)``."""
        low, high, mode = np.log([self.min_mass_msun, self.max_mass_msun, self.mode_mass_msun])
        ln_m1 = rng.triangular(low, mode, high, count)
        m1 = np.exp(ln_m1)
        triangle = np.minimum((ln_m1 - low) / (mode - low), (high - ln_m1) / (high - mode))
        min_power = (self.min_mass_msun / m1) ** self.ratio_slope
        power = rng.uniform(min_power, 1)
        m2 = m1 * power ** (1 / self.ratio_slope)
        span = np.log1p((max_mpc_fn(m1, m2) / self.break_mpc) ** 2)
        d_l_mpc = self.break_mpc * np.sqrt(np.expm1(span * (1 - rng.uniform(size=count))))
        per_mpc = 2 * d_l_mpc / (self.break_mpc**2 + d_l_mpc**2) / span
        per_msun2 = 2 / (high - low) * triangle / m1 * self.ratio_slope * power / (1 - min_power) / m2
        return Samples(
            m1, m2, d_l_mpc, per_msun2 * per_mpc, draw_spins(rng, m2 / m1) if self.has_spins else {}
        )


class Instrument(Protocol):
    """A detector of sources. A source's latent state holds every random variable that its detection used."""

    @property
    def threshold(self) -> float:
        """The minimum measured SNR of a detection."""

    @property
    def proposal(self) -> Proposal:
        """The density from which sources are drawn, over the searched masses."""

    def compute_max_distance_mpc(self, m1_det: Floats, m2_det: Floats) -> Floats:
        """Return the distance beyond which an optimally oriented source cannot be detected."""

    def observe(self, rng: np.random.Generator, sources: Samples) -> tuple[NDArray[Any], Floats]:
        """Return the latent state and the measured SNR of each source."""

    def sample_posterior(
        self, rng: np.random.Generator, m1_det: float, m2_det: float, state: Any, snr: float, count: int, /
    ) -> Samples:
        """Measure one detected source, and return ``count`` posterior samples."""


class DetectedSources(NamedTuple):
    """The sources that were detected out of ``generated_count``, with their latent states and SNRs."""

    instrument: Instrument
    sources: Samples
    latent_state: NDArray[Any]
    snr: Floats
    generated_count: int

    def take(self, index: Indices) -> "DetectedSources":
        """Return the sources at ``index``."""
        columns = self.sources.take(index), self.latent_state[index], self.snr[index]
        return DetectedSources(self.instrument, *columns, self.generated_count)

    @classmethod
    def concatenate(cls, parts: list["DetectedSources"]) -> "DetectedSources":
        """Return the sources of all ``parts``, which are from one instrument."""
        instruments, sources, states, snrs, counts = zip(*parts, strict=True)
        return cls(instruments[0], Samples.join(sources), np.concat(states), np.concat(snrs), sum(counts))

    def sample_posterior(self, rng: np.random.Generator, index: int, count: int) -> Samples:
        """Return ``count`` posterior samples of the source at ``index``."""
        m1, m2, state = self.sources.m1_det[index], self.sources.m2_det[index], self.latent_state[index]
        return self.instrument.sample_posterior(rng, m1, m2, state, self.snr[index], count)

    def to_events(self, names: tuple[str, ...], posteriors: list[Samples]) -> Events:
        """Return the sources as events, with their SNRs and these posterior samples."""
        snrs = zip(names, self.snr.tolist(), strict=True)
        detections = {name: Detection(snr, observing_run=_OBSERVING_RUN) for name, snr in snrs}
        counts = np.array(list(map(len, posteriors)))
        return Events(names, counts, Samples.join(posteriors), simulated=True, detections=detections)

    def to_injections(self, years: float) -> Injections:
        """Return the sources as the injections found in ``years``, with their SNRs and the threshold."""
        columns = {
            **self.sources.columns,
            "snr": self.snr,
            "observing_run": np.full(len(self.snr), _OBSERVING_RUN),
        }
        samples, rule = replace(self.sources, columns=columns), Selection(min_snr=self.instrument.threshold)
        return Injections(samples, float(self.generated_count), float(years), simulated=True, selection=rule)


def draw_detections(rng: np.random.Generator, instrument: Instrument, count: int) -> DetectedSources:
    """Draw sources from the instrument's proposal until ``count`` are detected."""
    parts, remaining = [], count
    while remaining:
        sources = instrument.proposal.draw(rng, instrument.compute_max_distance_mpc, _BATCH_SIZE)
        latent_state, snr = instrument.observe(rng, sources)
        index = np.flatnonzero(snr >= instrument.threshold)[:remaining]
        remaining -= len(index)
        generated_count = _BATCH_SIZE if remaining else int(index[-1]) + 1
        parts.append(DetectedSources(instrument, sources, latent_state, snr, generated_count).take(index))
    detections = DetectedSources.concatenate(parts)
    return detections._replace(sources=add_spin_priors(detections.sources, MAX_SPINS))


def build_weight_fn(model: Model, truth: Params) -> Callable[..., Floats]:
    """Return the function that gives the mergers per detector-frame year over the density of the samples.

    Its second argument replaces ``truth``.
    """
    model = model.get_cache_key()
    priors = find_prior_columns(model.columns)

    def compute_weights(x: Samples, params: Params = truth) -> Floats:
        if missing := [name for name in model.columns if name not in x.columns]:
            raise InputError(
                f"model {model.name} reads {missing[0]}; "
                "only spins can be simulated, and only by the scatter detector"
            )
        density = _compute_density(
            model,
            x.m1_det,
            x.m2_det,
            x.d_l_mpc,
            {k: x.columns[k] for k in model.columns},
            expand_lists(params),
        )
        return np.asarray(density) / math.prod((x.columns[name] for name in priors), start=x.prior)

    return compute_weights


def check_weights(model: Model, weights: Floats, min_effective_size: float) -> None:
    """Raise ``InputError`` if a weight is invalid, or their effective size is below the minimum."""
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError(f"model {model.name} has a negative or undefined rate at these parameters")
    if weights.max() == 0 or compute_effective_size(weights / weights.max()) < min_effective_size:
        raise InputError(f"model {model.name} is too narrow or too far from the searched masses to simulate")
