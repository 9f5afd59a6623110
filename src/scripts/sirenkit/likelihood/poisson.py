"""The hierarchical Poisson likelihood, and the Monte Carlo integrals that it is made of.

With N the merger density in detector-frame masses, distance and time,

    ln L = sum over events of ln mean(N / prior) - N_det,    N_det = T / generated * sum(N / prior).

Estimators differ only in how they compute those sums.
"""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from sirenkit._internal.types import Params
from sirenkit.catalog.dataset import Normalization
from sirenkit.populations import Model

FLOOR = 1e-120  # added to sums, so that an event outside the population has a finite logarithm


class Sums(NamedTuple):
    """The sum of an integral's terms at unit amplitude, and the sum of their squares."""

    total: Any
    squares: Any

    def compute_relative_variance(self, draw_count: Any) -> Array:
        """Return the variance of ``total`` over its square, which is 1 / N_eff.

        For a sum of ``draw_count`` = n independent terms w, the variance is sum(w^2) - (sum w)^2 / n.
        """
        scale = 1 / (self.total + FLOOR)
        return jnp.maximum((self.squares + FLOOR**2) * scale * scale - 1 / draw_count, 1e-12)


class Integrals(NamedTuple):
    """The sums of the events, of shape (..., events), and of the injections, of shape (...)."""

    events: Sums
    selection: Sums

    @classmethod
    def from_groups(cls, total: Any, squares: Any) -> "Integrals":
        """Split sums whose last axis follows ``Dataset.groups``."""
        return cls(Sums(total[..., :-1], squares[..., :-1]), Sums(total[..., -1], squares[..., -1]))


class Estimator(Protocol):
    """A pytree of arrays, built once from a dataset, that integrates a model over it."""

    def integrate(self, model: Model, params: Params) -> Integrals:
        """Return the integrals, differentiably in ``params``."""


def compute_log_likelihood(
    integrals: Integrals, amplitude: Any, normalization: Normalization, floor: float = FLOOR
) -> Array:
    """Return ln L, with all its constants."""
    event_terms = jnp.log(amplitude) + jnp.log(integrals.events.total + floor)
    return event_terms.sum() - amplitude * integrals.selection.total + normalization.log_offsets.sum()


def compute_event_terms(event_total: Any, selection_total: Any) -> Any:
    """Return each event's term in ln L once the amplitude is maximised or marginalised, up to a constant."""
    xp = event_total.__array_namespace__()
    return xp.log(event_total + FLOOR) - xp.log(selection_total + FLOOR)
