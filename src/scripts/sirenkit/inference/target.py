"""The posterior as a ``Target`` for sampling, with an optional whitening and linear correction."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import biject_to

from sirenkit._internal.types import Floats
from sirenkit.catalog.dataset import Normalization
from sirenkit.inference.correction import LinearCorrection
from sirenkit.inference.posterior import Posterior
from sirenkit.inference.whitening import Whitening
from sirenkit.likelihood.poisson import Estimator


class TargetData(NamedTuple):
    """The arrays that the potential reads. New values of the same shapes need no compilation."""

    estimator: Estimator
    normalization: Normalization
    correction: LinearCorrection | None = None
    whitening: Whitening | None = None


@dataclass(frozen=True)
class PosteriorTarget:
    """A position holds the posterior's scalars, and its latent variables, whitened if the data say so."""

    posterior: Posterior
    has_unit_latents: bool = False

    @property
    def size(self) -> int:
        """The length of a position."""
        return self.posterior.size

    @property
    def scalar_count(self) -> int:
        """The number of free scalars."""
        return len(self.posterior.free)

    @property
    def driver_count(self) -> int:
        """The number of free cosmological parameters."""
        return len(self.posterior.cosmological)

    def draw_initial_positions(self, rng: np.random.Generator, count: int) -> Floats:
        """Return draws from the prior, of shape (count, size)."""
        return self.posterior.draw_initial_positions(rng, count)

    def compute_shear_basis(self, position: Any) -> Array:
        """Return the functions of the cosmology that other parameters follow, of shape (..., terms)."""
        terms = [jnp.zeros(position.shape[:-1])]
        for index, name in enumerate(self.posterior.cosmological):
            value = biject_to(self.posterior.free[name].support)(position[..., index])
            terms += [jnp.log(value), jnp.sqrt(value / 70)] if name == "H0" else [value]
        return jnp.stack(terms, axis=-1)

    def compute_features(self, unwhitened: Array) -> Array:
        """Return what the linear correction depends on: the scalars' values, then the model's vectors.

        A coordinate is unbounded at the edge of a prior, where a slope along it would create a long tail.
        Only the amplitude, whose value needs the integrals, enters as its coordinate.
        """
        params = self.posterior.constrain(unwhitened)
        scalars = [params.get(name, unwhitened[index]) for index, name in enumerate(self.posterior.free)]
        return jnp.concatenate(
            [jnp.array(scalars), *(params[name] for name in self.posterior.model.vector_sizes)]
        )

    def evaluate(self, position: Array, data: TargetData) -> tuple[Array, Array]:
        """Return minus the log density, and the variance of ln L."""
        log_density = jnp.zeros(())
        if data.whitening is not None:
            position, log_density = data.whitening.to_unwhitened(self.posterior, position)
        if data.correction is not None:
            log_density += data.correction.evaluate(self.compute_features(position))
        evaluation = self.posterior.evaluate(position, data.estimator, data.normalization)
        return -log_density - evaluation.log_density, evaluation.diagnostics.log_likelihood_variance
