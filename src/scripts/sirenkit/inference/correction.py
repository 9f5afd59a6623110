"""The linear part of an estimator's error, measured so that it can be removed.

The error in ln L grows with the number of events, but the posterior shrinks, and across it the error is
nearly linear. Once that slope is added to the approximate likelihood, the residual no longer grows.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.devices import Devices
from sirenkit._internal.parallel import jit_single_threaded
from sirenkit._internal.types import Floats, Params
from sirenkit.catalog.dataset import Dataset
from sirenkit.likelihood.estimators.exact import differentiate_exactly
from sirenkit.likelihood.poisson import Estimator, Integrals, compute_event_terms
from sirenkit.populations import Model

_SATURATION = (
    8.0  # standard deviations, beyond which the correction is constant so that the posterior is proper
)


class LinearCorrection(NamedTuple):
    """A term in the log density, linear near the posterior in each of some features. Shapes (features,)."""

    center: Any
    scale: Any
    slope: Any

    @classmethod
    def zeros(cls, feature_count: int) -> "LinearCorrection":
        """Return the correction that is zero everywhere."""
        return cls(np.zeros(feature_count), np.ones(feature_count), np.zeros(feature_count))

    @classmethod
    def fit(cls, features: Floats, error: Floats, known_slopes: Floats) -> "LinearCorrection":
        """Fit the ``error`` at ``features`` of shape (draws, n), the last of which have ``known_slopes``."""
        center, scale = features.mean(axis=0), _SATURATION * features.std(axis=0) + 1e-12
        free, known = np.hsplit(
            scale * np.tanh((features - center) / scale), [len(scale) - len(known_slopes)]
        )
        solution = np.linalg.lstsq(
            np.column_stack([free, np.ones(len(error))]), error - known @ known_slopes
        )[0]
        return cls(center, scale, np.append(solution[:-1], known_slopes))

    def evaluate(self, features: Any) -> Array:
        """Return the correction at features of shape (..., n)."""
        return jnp.tanh((features - self.center) / self.scale) @ (self.scale * self.slope)


def _sum_event_terms(integrals: Integrals) -> Array:
    return compute_event_terms(integrals.events.total, integrals.selection.total).sum()


def compute_error_slopes(
    model: Model, dataset: Dataset, estimator: Estimator, params: Params, devices: Devices
) -> Floats:
    """Return the gradient of the exact ln L minus the estimator's, in the model's concatenated vectors.

    A vector has too many elements for its slopes to be fitted to a few draws.
    """
    if not model.vector_sizes:
        return np.zeros(0)
    gradient_fn = jax.grad(
        lambda vectors, estimator: _sum_event_terms(estimator.integrate(model, {**params, **vectors}))
    )
    gradient = jit_single_threaded(gradient_fn)(
        {name: params[name] for name in model.vector_sizes}, estimator
    )
    approximate = np.concatenate([gradient[name] for name in model.vector_sizes])
    return differentiate_exactly(_sum_event_terms, model, dataset, params, devices) - approximate
