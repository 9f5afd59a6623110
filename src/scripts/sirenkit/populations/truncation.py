"""Truncation of any scalar distribution that has a CDF. NumPyro truncates only a few symmetric families."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, biject_to, constraints


class Truncated(Distribution):
    """``base_dist`` from ``low`` to ``high``, where its CDF is ``below`` and ``below + mass``."""

    arg_constraints: ClassVar[dict[str, Any]] = {"low": constraints.dependent, "high": constraints.dependent}
    pytree_data_fields = ("base_dist", "below", "mass")
    pytree_aux_fields = ("low", "high")

    def __init__(self, base_dist: Distribution, low: float, high: float, below: float, mass: float) -> None:
        self.base_dist, self.low, self.high, self.below, self.mass = base_dist, low, high, below, mass
        super().__init__()

    @property
    def support(self) -> constraints.Constraint:
        if math.isinf(self.high):
            return constraints.greater_than(self.low)
        return constraints.interval(self.low, self.high)

    def log_prob(self, value: Any) -> Array:
        return jnp.where(self.support(value), self.base_dist.log_prob(value) - jnp.log(self.mass), -jnp.inf)

    def cdf(self, value: Any) -> Array:
        return jnp.clip((self.base_dist.cdf(value) - self.below) / self.mass, 0, 1)

    def icdf(self, q: Any) -> Array:
        """Bisects in the unconstrained coordinate, since many distributions lack an inverse CDF."""
        transform = biject_to(self.support)

        def bisect(step: Array, coordinate: Array) -> Array:
            return coordinate + jnp.sign(q - self.cdf(transform(coordinate))) * 0.5 ** (step - 4)

        return jnp.asarray(transform(jax.lax.fori_loop(0, 56, bisect, jnp.zeros(jnp.shape(q)))))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.icdf(jax.random.uniform(key, sample_shape))
