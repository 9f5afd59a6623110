"""Latent variables that stay standard normal however strongly the data constrain a Gaussian process.

Near its mode, the likelihood acts as if a few combinations of the model's vectors f had been measured:
y = B f + unit noise. The process is f = A x with standard normal x, where A depends on the kernel's
parameters. With G = B A and L L^T = 1 + G G^T, the posterior of x is then that of

    x = u + G^T L^-T [L^-1 y - (L + 1)^-1 G u],    with u standard normal and dx/du = 1 / det L.

The sampler moves in u. This is a change of variables, so a poor B or y costs time and no accuracy.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from sirenkit._internal.devices import Devices
from sirenkit._internal.parallel import jit_single_threaded
from sirenkit._internal.types import Floats, Params
from sirenkit.inference.posterior import Posterior
from sirenkit.inference.projection import Projection, linearize_process, pull_back_loadings
from sirenkit.likelihood.poisson import FLOOR, Estimator, compute_event_terms

_STEP = 3e-3  # of finite differences in a log rate or a cosmological parameter: far above rounding
_RANK_FACTOR = 4  # combinations are kept up to this many times the root of the number of events
_MAX_RANK = 248  # not a power of two, at which a matrix's columns would collide in the cache
_PROBE_COUNT = 400  # random sums of the events, whose scores span the combinations


class Whitening(NamedTuple):
    """G, and y as ``offset`` plus ``slopes`` times the cosmological parameters."""

    projection: Projection
    offset: Any
    slopes: Any

    def _factorize(self, posterior: Posterior, position: Array) -> tuple[Callable, Callable, Array, Array]:
        """Return G, G^T, L and L^-1 y."""
        params = posterior.constrain(position)
        project_fn, gram = self.projection.evaluate(posterior.model, params)
        factor = jnp.linalg.cholesky(jnp.eye(len(gram)) + gram)
        measured = self.offset + self.slopes @ jnp.array([params[name] for name in posterior.cosmological])
        transpose_fn = jax.linear_transpose(project_fn, position[len(posterior.free) :])
        return project_fn, transpose_fn, factor, solve_triangular(factor, measured, lower=True)

    def to_unwhitened(self, posterior: Posterior, position: Array) -> tuple[Array, Array]:
        """Return the position with u replaced by x, and the logarithm of the Jacobian."""
        project_fn, transpose_fn, factor, measured = self._factorize(posterior, position)
        start = len(posterior.free)
        shrunk = solve_triangular(factor + jnp.eye(len(factor)), project_fn(position[start:]), lower=True)
        (change,) = transpose_fn(solve_triangular(factor, measured - shrunk, lower=True, trans=1))
        return position.at[start:].add(change), -jnp.log(factor.diagonal()).sum()

    def to_whitened(self, posterior: Posterior, position: Array) -> Array:
        """Return the inverse of ``to_unwhitened``."""
        project_fn, transpose_fn, factor, measured = self._factorize(posterior, position)
        start = len(posterior.free)
        residual = position[start:] - transpose_fn(solve_triangular(factor, measured, lower=True, trans=1))[0]
        expanded = solve_triangular(factor + jnp.eye(len(factor)), project_fn(residual), lower=True, trans=1)
        return position.at[start:].set(residual + transpose_fn(expanded)[0])


class Whitener:
    """Estimates a ``Whitening`` from the events' scores.

    The scores J, of shape (events, elements of f), are never formed. With U the leading left singular
    vectors of J A, B is U^T J.
    """

    def __init__(self, posterior: Posterior, rng: np.random.Generator, devices: Devices) -> None:
        model, names = posterior.model, posterior.cosmological

        def compute_terms(values: Array, params: Params, estimator: Estimator) -> Array:
            cosmology, *vectors = jnp.split(
                values, np.cumsum([len(names), *model.vector_sizes.values()])[:-1]
            )
            updated = dict(zip([*names, *model.vector_sizes], [*cosmology, *vectors], strict=True))
            integrals = estimator.integrate(model, {**params, **updated})
            return compute_event_terms(integrals.events.total, integrals.selection.total)

        self._terms_fn = jit_single_threaded(compute_terms)
        self._score_fn = jit_single_threaded(
            jax.grad(lambda x, weights, *data: compute_terms(x, *data) @ weights)
        )
        self._process_fn = jit_single_threaded(
            lambda params, x: jax.vmap(linearize_process(model, params))(x)
        )
        self._posterior, self._rng, self._devices = posterior, rng, devices

    def estimate(self, position: Floats, estimator: Estimator) -> Whitening:
        """Return the Gauss-Newton approximation of the likelihood about an unwhitened position."""
        posterior, model, n = self._posterior, self._posterior.model, len(self._posterior.cosmological)

        def flatten(params: Params) -> Floats:
            return np.hstack([params[name] for name in (*posterior.cosmological, *model.vector_sizes)])

        params = jax.device_get(posterior.constrain_compiled(position))
        scalars = {name: x for name, x in params.items() if name not in model.vector_sizes}
        values = flatten(params)
        terms = np.asarray(self._terms_fn(values, params, estimator))

        def differentiate_terms(direction: Floats) -> Floats:
            step = _STEP / (np.abs(direction).max() + FLOOR)
            return (np.asarray(self._terms_fn(values + step * direction, params, estimator)) - terms) / step

        def sum_scores(weights: Floats) -> Floats:
            """Return weighted sums of the rows of J, for weights of shape (sums, events)."""
            rows = self._devices.map(
                lambda w: np.asarray(self._score_fn(values, w, params, estimator)), weights
            )
            return np.array(rows)[:, n:]

        probes = sum_scores(self._rng.standard_normal((min(_PROBE_COUNT, len(terms)), len(terms))))
        latents = np.linalg.svd(pull_back_loadings(model, scalars, probes), full_matrices=False)[2]
        changes = self._devices.map(
            differentiate_terms, np.pad(self._process_fn(scalars, latents), ((0, 0), (n, 0)))
        )
        rank = min(int(_RANK_FACTOR * np.sqrt(len(terms))), _MAX_RANK)
        weights = np.linalg.svd(changes, full_matrices=False)[2][:rank]
        loadings, slopes = sum_scores(weights), np.zeros((len(weights), n))
        # G stays at this cosmology, so y absorbs the whole effect of a change at fixed latent variables.
        for index, step in enumerate(_STEP * np.eye(n, len(position))):
            change = flatten(posterior.constrain_compiled(position + step)) - values
            slopes[:, index] = -weights @ differentiate_terms(change) / (change[index] + FLOOR)
        offset = loadings @ values[n:] + weights.sum(axis=1) - slopes @ values[:n]
        return self._devices.replicate(
            Whitening(Projection.tabulate(model, loadings, scalars), offset, slopes)
        )
