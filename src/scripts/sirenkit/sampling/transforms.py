"""A change of variables, estimated during warm-up, that makes a posterior nearly a unit Gaussian."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.types import Floats

_MIN_EXPLAINED_VARIANCE = 0.2  # the fraction of a scalar's variance that the shear must explain to be applied
_PRIOR_DRAW_COUNT = 20  # for each scalar: the weight of a covariance from the curvature at a mode


def _center_chains(values: Any) -> Floats:
    """Pool the chains about their own means, so that chains in different modes do not inflate a spread."""
    return np.concatenate(values - values.mean(axis=1, keepdims=True))


class ShearTransform(NamedTuple):
    """A shear and a linear map of the leading coordinates, the scalars. Its Jacobian is constant.

    A scalar that is degenerate with a driver follows it along a curve, which no linear map can straighten.
    ``shear_matrix`` times the target's shear basis is that curve. It is zero for the drivers, which makes
    the transform invertible. ``covariance_factor`` is a square root of the covariance of the residuals.

    Latent variables keep their unit prior scale. The directions that the data constrain rotate with the
    hyperparameters, so a fixed mass matrix cannot follow them, and one that tries mixes several times slower.
    """

    covariance_factor: Any
    inverse_factor: Any
    shear_matrix: Any

    @classmethod
    def from_factor(cls, factor: Floats, term_count: int) -> "ShearTransform":
        """Return the linear map with this covariance factor, and no shear."""
        return cls(factor, np.linalg.inv(factor), np.zeros((len(factor), term_count)))

    def estimate_from_draws(self, position: Floats, basis: Any, driver_count: int) -> "ShearTransform":
        """Fit draws of shape (chains, draws, size), given the shear ``basis`` at each."""
        count = len(self.covariance_factor)
        scalars, basis = _center_chains(position[..., :count]), _center_chains(np.asarray(basis))
        shear = np.linalg.lstsq(basis, scalars, rcond=1e-4)[0].T
        shear[(basis @ shear.T).var(axis=0) <= _MIN_EXPLAINED_VARIANCE * scalars.var(axis=0)] = 0.0
        shear[:driver_count] = 0.0
        residuals = scalars - basis @ shear.T
        covariance, shrinkage = residuals.T @ residuals / len(residuals), count / sum(residuals.shape)
        factor = np.linalg.cholesky(
            (1 - shrinkage) * covariance + np.diag(shrinkage * covariance.diagonal() + 1e-10)
        )
        return ShearTransform(factor, np.linalg.inv(factor), shear)

    def shrink_toward_draws(self, position: Floats) -> "ShearTransform":
        """Return a transform without shear, between this one and that of the draws."""
        factor = self.covariance_factor
        scalars, weight = _center_chains(position[..., : len(factor)]), _PRIOR_DRAW_COUNT * len(factor)
        covariance = (scalars.T @ scalars + weight * factor @ factor.T) / (len(scalars) + weight)
        return self.from_factor(np.linalg.cholesky(covariance), self.shear_matrix.shape[1])

    def to_position(self, whitened: Array, basis_fn: Callable[[Any], Array]) -> Array:
        """Return the position with these whitened coordinates."""
        count = len(self.covariance_factor)
        residuals = self.covariance_factor @ whitened[:count]
        return jnp.concatenate([residuals + self.shear_matrix @ basis_fn(residuals), whitened[count:]])

    def to_whitened(self, position: Array, basis_fn: Callable[[Any], Array]) -> Array:
        """Return the inverse of ``to_position``."""
        count = len(self.covariance_factor)
        residuals = position[:count] - self.shear_matrix @ basis_fn(position)
        return jnp.concatenate([self.inverse_factor @ residuals, position[count:]])
