"""The prior of a model's scalars, as a normalised density on unconstrained coordinates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, biject_to, constraints

from sirenkit._internal.types import Params
from sirenkit.errors import InputError
from sirenkit.populations.base import Model
from sirenkit.populations.joint import Marginal, list_joint_priors
from sirenkit.populations.priors import Prior, get_bounds
from sirenkit.populations.slopes import ScaledNormal

_LIMIT_DRAW_COUNT = 2**17  # which measure the mass within the limits to about 0.003 in its logarithm
_MIN_ALLOWED_MASS = 1e-3


def constrain_scalar(prior: Distribution, coordinate: Array, support: object = None) -> tuple[Array, Array]:
    """Return the value at a coordinate, by default on the prior's support, and its log density there."""
    transform = biject_to(support or prior.support)
    value = jnp.asarray(transform(coordinate))
    return value, prior.log_prob(value) + transform.log_abs_det_jacobian(coordinate, value)


@dataclass(frozen=True, eq=False)
class ScalarCoordinates:
    """A coordinate for each of the model's ``free`` scalars. It spans only what any limit allows."""

    model: Model

    @cached_property
    def free(self) -> dict[str, Distribution]:
        """The priors of the scalars that have a coordinate."""
        return {
            name: prior
            for name, prior in self.model.priors.items()
            if isinstance(prior, Distribution)
            and not (isinstance(prior, Marginal) and name not in prior.joint.free_names)
        }

    @cached_property
    def _independent(self) -> dict[str, Distribution]:
        return {name: prior for name, prior in self.free.items() if not isinstance(prior, Marginal)}

    @property
    def _fixed(self) -> dict[str, Array]:
        return {k: jnp.asarray(x) for k, x in self.model.priors.items() if not isinstance(x, Distribution)}

    def _compute_limit_term(self, values: Params, *, is_averaged: bool = False) -> Array:
        """Return ln of the factor by which the limits change the density, but for ``log_allowed_mass``.

        ``is_averaged`` integrates it over each scalar with a conditional limit, which leaves 1 or 0.
        """
        term = jnp.zeros(())
        for name, limit in self.model.limits.items():
            high = limit.limit_fn(values)
            if limit.is_conditional and (prior := self._independent.get(name)) is not None:
                mass = prior.cdf(jnp.clip(high, *get_bounds(prior)))
                if is_averaged:
                    term = jnp.where(mass > 0, term, -jnp.inf)
                    continue
                term -= jnp.log(jnp.maximum(mass, 1e-300))
            term = jnp.where(values[name] <= high, term, -jnp.inf)
        return term

    @cached_property
    def log_allowed_mass(self) -> float:
        """The logarithm of the mass that the limits leave. Read it once before JAX traces ``constrain``."""
        if not self.model.limits:
            return 0.0
        values = self._fixed | self.draw(jax.random.key(0, impl="rbg"), _LIMIT_DRAW_COUNT)[0]
        if (
            mass := np.exp(jax.jit(partial(self._compute_limit_term, is_averaged=True))(values)).mean()
        ) < _MIN_ALLOWED_MASS:
            conditions = " and ".join(limit.description for limit in self.model.limits.values())
            raise InputError(f"model {self.model.name} needs {conditions}, which its priors exclude")
        return float(np.log(mass))

    def constrain(self, coordinates: Params) -> tuple[dict[str, Array], Array]:
        """Return the values of all scalars but a free amplitude, and the log density of their coordinates."""
        values, log_density = self._fixed, jnp.asarray(-self.log_allowed_mass)
        for joint in list_joint_priors(self.model.priors):
            joint_values, term = joint.constrain(coordinates)
            values, log_density = values | joint_values, log_density + term
        limits = self.model.limits
        for name in [*(name for name in self._independent if name not in limits), *limits]:
            if name in self._independent and name != self.model.amplitude:
                prior, support = self.free[name], None
                if name in limits:
                    low, high = get_bounds(prior)
                    top = jnp.clip(limits[name].limit_fn(values), low + 1e-9, high)
                    support = constraints.interval(low, top) if low > -np.inf else constraints.less_than(top)
                values[name], term = constrain_scalar(prior, coordinates[name], support)
                log_density += term
        return values, log_density + self._compute_limit_term(values)

    @cached_property
    def draw(self) -> Callable[[Array, int], tuple[dict[str, Array], dict[str, Array]]]:
        """Given a key and a count, returns the values and coordinates of draws that ignore the limits."""

        def draw(key: Array, count: int) -> tuple[dict[str, Array], dict[str, Array]]:
            keys, values, coordinates = (
                dict(zip(self.free, jax.random.split(key, len(self.free)), strict=True)),
                {},
                {},
            )
            for name, prior in self._independent.items():
                values[name] = jnp.asarray(prior.sample(keys[name], (count,)))
                coordinates[name] = jnp.asarray(biject_to(prior.support).inv(values[name]))
            for joint in list_joint_priors(self.model.priors):
                joint_values, joint_coordinates = joint.draw(keys[joint.names[0]], count)
                values, coordinates = values | joint_values, coordinates | joint_coordinates
            return values, coordinates

        return jax.jit(draw, static_argnums=1)


def compute_log_priors(
    priors: Mapping[str, Prior], params: Params, model: Model | None = None
) -> dict[str, Array]:
    """Return the log density of each free prior at the values ``params``, without any limits.

    A joint prior is listed under its names, joined by commas. A scaled prior needs its ``model``.
    """
    terms = {",".join(joint.names): joint.compute_log_density(params) for joint in list_joint_priors(priors)}
    for name, prior in priors.items():
        if isinstance(prior, Distribution) and not isinstance(prior, Marginal):
            scale = (
                prior.compute_scale(model.cosmology, params)
                if model and isinstance(prior, ScaledNormal)
                else 1.0
            )
            value = params[name] / scale
            terms[name] = jnp.where(prior.support(value), prior.log_prob(value) - jnp.log(scale), -jnp.inf)
    return terms
