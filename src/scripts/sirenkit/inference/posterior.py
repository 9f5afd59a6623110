"""The posterior density on an unconstrained vector, under any estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, biject_to

from sirenkit._internal.parallel import jit_single_threaded
from sirenkit._internal.types import Floats
from sirenkit.catalog.dataset import Normalization
from sirenkit.likelihood.guards import Guards, MonteCarloDiagnostics
from sirenkit.likelihood.poisson import FLOOR, Estimator, compute_event_terms, compute_log_likelihood
from sirenkit.populations import Model
from sirenkit.populations.coordinates import ScalarCoordinates, constrain_scalar
from sirenkit.populations.priors import get_bounds

MAX_STORED_EVENTS = 5000  # whose terms a run keeps, at 4 bytes for each draw


class Evaluation(NamedTuple):
    """The posterior at one position. exp(``log_prior``) integrates to one over the positions.

    ``event_terms`` holds ln of each event's density given its detection, or is empty for very many events.
    """

    log_prior: Array
    log_likelihood: Array
    params: dict[str, Array]
    diagnostics: MonteCarloDiagnostics
    event_terms: Array

    @property
    def log_density(self) -> Array:
        """The density that is sampled, which includes the guards' penalty."""
        return self.log_prior + self.log_likelihood - self.diagnostics.guard_penalty


@dataclass(frozen=True, eq=False)
class Posterior:
    """A bound model's posterior. A position holds the free scalars, unconstrained, then any latent vectors.

    The amplitude's coordinate is measured from the value that would predict the observed number N of
    events, in units of 1 / sqrt(N). That makes it nearly independent of every other parameter.
    """

    model: Model
    guards: Guards

    def __post_init__(self) -> None:
        self._scalars.log_allowed_mass  # noqa: B018

    @cached_property
    def _scalars(self) -> ScalarCoordinates:
        return ScalarCoordinates(self.model)

    @cached_property
    def evaluate_compiled(self) -> Callable[[Any, Estimator, Normalization], Evaluation]:
        """``evaluate``, compiled."""
        return jit_single_threaded(self.evaluate)

    @cached_property
    def constrain_compiled(self) -> Callable[[Any], dict[str, Array]]:
        """``constrain``, compiled."""
        return jit_single_threaded(self.constrain)

    @property
    def free(self) -> dict[str, Distribution]:
        """The priors of the scalars that are sampled, in the order of a position."""
        return self._scalars.free

    @property
    def size(self) -> int:
        """The length of a position."""
        return len(self.free) + sum(self.model.latent_sizes.values())

    @property
    def cosmological(self) -> list[str]:
        """The free parameters of the cosmology, which come first in a position."""
        return [name for name in self.free if name in self.model.cosmology.parameters]

    def constrain_with_prior(self, position: Array) -> tuple[dict[str, Array], Array]:
        """Return ``constrain``, and the log prior density of all coordinates but the amplitude's."""
        sampled, log_prior = self._scalars.constrain({name: position[i] for i, name in enumerate(self.free)})
        start = len(self.free)
        log_prior -= 0.5 * (jnp.sum(position[start:] ** 2) + (self.size - start) * np.log(2 * np.pi))
        for name, size in self.model.latent_sizes.items():
            sampled[name], start = position[start : start + size], start + size
        return self.model.derive(sampled), log_prior

    def constrain(self, position: Array) -> dict[str, Array]:
        """Return the parameters that the integrals depend on: all but a free amplitude."""
        return self.constrain_with_prior(position)[0]

    def evaluate(self, position: Array, estimator: Estimator, normalization: Normalization) -> Evaluation:
        """Return the prior, the likelihood, the parameters and the Monte Carlo diagnostics."""
        amplitude, (params, log_prior) = self.model.amplitude, self.constrain_with_prior(position)
        integrals, event_count = estimator.integrate(self.model, params), len(normalization.sample_counts)
        if amplitude in self.free:
            low, high = get_bounds(self.free[amplitude])
            best = event_count / (integrals.selection.total + FLOOR)
            inside = jnp.clip(best, 1.05 * low + FLOOR, 0.95 * high) if high > 2 * low else (low + high) / 2
            origin = biject_to(self.free[amplitude].support).inv(inside)
            coordinate = origin + position[list(self.free).index(amplitude)] / np.sqrt(event_count)
            params[amplitude], term = constrain_scalar(self.free[amplitude], coordinate)
            log_prior += term - 0.5 * np.log(event_count)
        arguments = integrals, params[amplitude], normalization
        terms = (
            compute_event_terms(integrals.events.total, integrals.selection.total) + normalization.log_offsets
        )
        terms = terms[: event_count * (event_count <= MAX_STORED_EVENTS)].astype(jnp.float32)
        return Evaluation(
            log_prior, compute_log_likelihood(*arguments), params, self.guards.assess(*arguments), terms
        )

    def draw_initial_positions(self, rng: np.random.Generator, count: int) -> Floats:
        """Return draws from the prior, with the amplitude at its best value, of shape (count, size)."""
        positions = rng.standard_normal((count, self.size))
        key = jax.random.key(rng.integers(2**31), impl="rbg")
        coordinates = self._scalars.draw(key, count)[1]
        positions[:, : len(self.free)] = np.transpose([coordinates[name] for name in self.free])
        if self.model.amplitude in self.free:
            positions[:, list(self.free).index(self.model.amplitude)] = 0.0
        return positions


get_posterior = lru_cache(maxsize=4)(Posterior)
"""Returns the same object for the same arguments, so that repeated fits reuse its compiled code."""
