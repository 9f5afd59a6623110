"""A small neural network that imitates a potential, fitted to its values and gradients.

Its gradient is a thousand times cheaper than a likelihood's. It only makes proposals, so an error of the
fit lowers their acceptance rate.
"""

import math
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from sirenkit._internal.parallel import jit_once, map_in_threads
from sirenkit._internal.types import Floats

_NETWORK_COUNT, _WIDTHS = 2, (64, 64)
MAX_POINTS, _MAX_STEPS = 2**14, 2**14  # fixed shapes, so that training is compiled once
_BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY = 128, 0.02, 0.05
_MIN_PROBABILITY = 0.3  # relative, with which a point far above the typical values joins a batch
_TANH_SCALE = 6.0  # in the reference's scales: gentle enough that a network can correct its tails
_DAMPING = 0.92  # of the potential. It widens the proposals, since too narrow ones trap a chain.


class Reference(NamedTuple):
    """Independent logistic distributions. A uniform prior is one, in unconstrained coordinates.

    Positions have shape (..., size), and are NumPy or JAX arrays.
    """

    location: Any
    scale: Any

    @classmethod
    def from_draws(cls, draws: Floats) -> "Reference":
        """Match the quartiles of draws of shape (n, size). A constant coordinate gets unit scale."""
        low, median, high = np.quantile(draws, [0.25, 0.5, 0.75], axis=0)
        return cls(median, np.where(high > low, (high - low) / (2 * np.log(3)), 1.0))

    def compute_potential(self, position: Any) -> Any:
        """Return minus the log density, up to a constant."""
        xp, distance = position.__array_namespace__(), abs(position - self.location) / self.scale
        return (distance + 2 * xp.log1p(xp.exp(-distance))).sum(axis=-1)

    def compute_gradient(self, position: Floats) -> Floats:
        """Return the gradient of the potential."""
        return np.tanh((position - self.location) / (2 * self.scale)) / self.scale

    def to_cube(self, position: Any) -> Any:
        """Map positions into a cube, on whose faces a likelihood is still finite and smooth."""
        xp = position.__array_namespace__()
        return xp.tanh((position - self.location) / (_TANH_SCALE * self.scale))


class Gaussian(NamedTuple):
    """A mean, and a square root of a covariance."""

    mean: Any
    factor: Any

    @classmethod
    def from_draws(cls, draws: Floats) -> "Gaussian":
        """Fit draws of shape (n, size)."""
        covariance = np.atleast_2d(np.cov(draws.T))
        jitter = np.diag(1e-6 * covariance.diagonal() + 1e-20)
        return cls(draws.mean(axis=0), np.linalg.cholesky(covariance + jitter))

    def compute_radii(self, position: Floats) -> Floats:
        """Return the Mahalanobis distances of positions of shape (..., size)."""
        return np.linalg.norm((position - self.mean) @ np.linalg.inv(self.factor).T, axis=-1)


class Points(NamedTuple):
    """Positions of shape (n, size), with the excess of a potential over the reference's, and its gradient."""

    position: Floats
    excess: Floats
    gradient: Floats


def _apply_layers(layers: Any, features: Array) -> Array:
    values = features
    for weights, biases in layers[:-1]:
        values = jax.nn.silu(jnp.matmul(values, weights, precision="highest") + biases)
    return (values * layers[-1]).sum(axis=-1) + jnp.sqrt(1 + features**2).sum(axis=-1)


class Surrogate(NamedTuple):
    """The reference's potential plus a mixture of networks of the features: the position in a cube, whitened.

    Beyond ``radius`` in the features there are no points to fit, and the potential rises. It is damped
    about ``pivot``, its typical value.
    """

    reference: Reference
    center: Any
    whitening: Any
    radius: Any
    pivot: Any
    networks: Any

    def compute_potential(self, position: Array) -> Array:
        """Return the potential at positions of shape (..., size)."""
        features = ((self.reference.to_cube(position) - self.center) @ self.whitening).astype(jnp.float32)
        outside = jnp.maximum(jnp.sqrt((features**2).sum(axis=-1) + 1e-6) - self.radius, 0.0)
        log_sum = reduce(jnp.logaddexp, (-_apply_layers(layers, features) for layers in self.networks))
        excess = math.log(len(self.networks)) - log_sum
        return (
            self.pivot
            + _DAMPING * (self.reference.compute_potential(position) + excess - self.pivot)
            + outside**2
        )


class _Examples(NamedTuple):
    """Each value and its gradient is fitted with its weight, and otherwise only kept above its floor."""

    features: Any
    values: Any
    gradients: Any
    floors: Any
    weights: Any


def _compute_loss(layers: Any, examples: _Examples) -> Array:
    features, values, gradients, floors, weights = examples
    predicted, pullback_fn = jax.vjp(partial(_apply_layers, layers), features)
    slope_errors = pullback_fn(jnp.ones_like(predicted))[0] - gradients
    # Both terms grow linearly with a large error, so that the cliffs of a likelihood do not dominate.
    errors = jnp.sqrt(0.25 + (predicted - values) ** 2) + jnp.sqrt(1 + (slope_errors**2).sum(axis=1))
    return (weights * errors + (1 - weights) * jax.nn.relu(floors - predicted)).mean()


def _train(layers: Any, examples: _Examples, batches: Array, step_count: Array) -> Any:
    def compute_learning_rate(step: Any) -> Array:
        return (_LEARNING_RATE * (1 + jnp.cos(jnp.pi * step / step_count)) / 2).astype(jnp.float32)

    adam = optax.adamw(compute_learning_rate, b2=0.99, weight_decay=_WEIGHT_DECAY)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), adam)

    def update(step: Array, state: tuple[Any, Any]) -> tuple[Any, Any]:
        layers, moments = state
        gradient = jax.grad(_compute_loss)(layers, jax.tree.map(lambda x: x[batches[step]], examples))
        changes, moments = optimizer.update(gradient, moments, layers)
        return optax.apply_updates(layers, changes), moments

    return jax.lax.fori_loop(0, step_count, update, (layers, optimizer.init(layers)))[0]


def fit_surrogate(
    reference: Reference, points: Points, typical: Floats, step_count: int, rng: np.random.Generator
) -> Surrogate:
    """Fit up to ``MAX_POINTS`` points, whose excess is near zero at the ``typical`` positions."""
    size, step_count = typical.shape[1], min(step_count, _MAX_STEPS)
    position, excess, gradient = points
    center, factor = gaussian = Gaussian.from_draws(reference.to_cube(typical))
    whitening, cube = np.linalg.inv(factor).T, reference.to_cube(position)
    features = (cube - center) @ whitening
    slopes = np.maximum(1 - cube**2, 1e-12) / (_TANH_SCALE * reference.scale)
    # Three standard deviations above the typical values, the excess starts to grow as its logarithm.
    threshold, softening = 2 + 3 * np.sqrt(size / 2), size + 5
    growth = 1 + np.maximum(excess - threshold, 0) / softening
    values = np.minimum(excess, threshold) + softening * np.log(growth)
    radii, frequency = np.linalg.norm(features, axis=1), np.maximum(growth**-2, _MIN_PROBABILITY)
    radius = 2 * gaussian.compute_radii(reference.to_cube(typical)).max()
    probability = frequency / (1 + (radii / radius) ** 4)
    gradients, floors = gradient / slopes @ factor / growth[:, None], np.minimum(values, 2 * threshold)
    examples = jax.tree.map(
        lambda x: np.resize(x.clip(-1e9, 1e9).astype(np.float32), (MAX_POINTS, *x.shape[1:])),
        _Examples(features, values, gradients, floors, growth**-2 / frequency),
    )

    def train_network(rng: np.random.Generator) -> Any:
        batches, shape = np.zeros((_MAX_STEPS, _BATCH_SIZE), np.int32), (step_count, _BATCH_SIZE)
        batches[:step_count] = rng.choice(len(values), shape, p=probability / probability.sum())
        sizes = pairwise((size, *_WIDTHS))
        hidden = [(rng.normal(0, m**-0.5, (m, n)), rng.normal(0, 0.5, n)) for m, n in sizes]
        layers = jax.tree.map(np.float32, [*hidden, np.zeros(_WIDTHS[-1])])
        return jax.device_get(jit_once(_train)(layers, examples, batches, step_count))

    networks = map_in_threads(train_network, rng.spawn(_NETWORK_COUNT))
    return Surrogate(
        reference,
        center,
        whitening,
        np.float32(radius),
        reference.compute_potential(typical).mean(),
        networks,
    )
