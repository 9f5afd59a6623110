"""Priors that several scalars share: a distribution over a vector, and upper limits that depend on others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, biject_to, constraints

from sirenkit._internal.types import Floats, Params
from sirenkit.errors import InputError

_DRAW_COUNT = 2**13  # that define the quantiles of each scalar
_RANGE_WIDTH = 7.0  # in standard deviations to either side, for a scalar without limits
_MAX_OUTSIDE_FRACTION = 1e-3  # of the draws, beyond a scalar's domain


class UpperLimit(NamedTuple):
    """A limit on one scalar that depends on others. The prior is truncated there and normalised again.

    Attributes:
        limit_fn: Returns the limit, given the other scalars.
        description: The condition as text, for run files and messages.
        is_conditional: Whether to normalise at each value of the others, which then keep their own priors.
    """

    limit_fn: Callable[[Params], Any]
    description: str
    is_conditional: bool = False


def build_ordering(*names: str, is_conditional: bool = False) -> dict[str, UpperLimit]:
    """Return the limits that keep scalars in increasing order, each after the one that it depends on."""
    return {
        lower: UpperLimit(lambda p, upper=upper: p[upper], f"{lower} < {upper}", is_conditional)  # type: ignore[misc]
        for lower, upper in zip(names[-2::-1], names[:0:-1], strict=True)
    }


@dataclass(frozen=True, eq=False)
class JointPrior:
    """A distribution over a vector whose elements are ``names``. The last of a simplex may be unnamed."""

    names: tuple[str, ...]
    distribution: Distribution

    @classmethod
    def from_distribution(cls, names: Sequence[str], distribution: Any) -> "JointPrior":
        """Return the prior, or raise ``InputError`` if the distribution does not suit the names."""
        shape: tuple[int, ...] = distribution.shape() if isinstance(distribution, Distribution) else ()
        if len(shape) != 1 or distribution.is_discrete:
            raise InputError(f"{', '.join(names)} need a continuous distribution over a vector")
        joint = cls(tuple(names), distribution.to_event(1) if distribution.batch_shape else distribution)
        if not len(joint.free_names) == len(set(joint.free_names)) == joint._size or len(names) > shape[0]:
            raise InputError(
                f"{', '.join(names)} are not the {shape[0]} distinct names that their prior needs"
            )
        return joint

    @cached_property
    def _size(self) -> int:
        return biject_to(self.distribution.support).inverse_shape(self.distribution.shape())[0]

    @property
    def free_names(self) -> tuple[str, ...]:
        """The names that have a coordinate: all but the last element of a simplex."""
        return self.names[: self._size]

    @cached_property
    def draws(self) -> Floats:
        """Fixed draws, of shape (draws, elements)."""
        return np.asarray(self.distribution.sample(jax.random.key(0), (_DRAW_COUNT,)))

    def constrain(self, coordinates: Params) -> tuple[dict[str, Array], Array]:
        """Return the values at the ``free_names``' unconstrained coordinates, and their log density."""
        transform, position = biject_to(self.distribution.support), self._stack(coordinates, self.free_names)
        values = transform(position)
        log_density = self.distribution.log_prob(values) + transform.log_abs_det_jacobian(position, values)
        return dict(zip(self.names, values, strict=False)), log_density

    def draw(self, key: Array, count: int) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the values and the coordinates of ``count`` draws."""
        values = jnp.asarray(self.distribution.sample(key, (count,)))
        position = jnp.asarray(biject_to(self.distribution.support).inv(values))
        pairs = zip(self.names, values.T, strict=False), zip(self.free_names, position.T, strict=True)
        return dict(pairs[0]), dict(pairs[1])

    def compute_log_density(self, params: Params) -> Array:
        """Return the log density at one value of each name, which is -inf outside the support."""
        values = self._stack(params, self.names)
        if len(values) < self.distribution.shape()[0]:
            values = jnp.append(values, 1 - values.sum())
        return jnp.where(self.distribution.support(values), self.distribution.log_prob(values), -jnp.inf)

    @staticmethod
    def _stack(params: Params, names: Sequence[str]) -> Array:
        return jnp.array([params[name] for name in names])


class Marginal(Distribution):
    """One scalar of a ``JointPrior``. Its ``support`` is the range that holds practically all its mass."""

    def __init__(self, joint: JointPrior, name: str, domain: tuple[float, float]) -> None:
        self.joint, self.name, self._draws = joint, name, joint.draws[:, joint.names.index(name)]
        if (outside := np.mean(self._draws != self._draws.clip(*domain))) > _MAX_OUTSIDE_FRACTION:
            limits = f"{domain[0]:g} and {domain[1]:g}"
            raise InputError(
                f"{name} must lie between {limits}, but {outside:.1%} of its joint prior does not"
            )
        support = getattr(joint.distribution.support, "base_constraint", joint.distribution.support)
        bounds = (0.0, 1.0) if support == constraints.simplex else domain
        bounds = (
            np.min(getattr(support, "lower_bound", bounds[0])),
            np.max(getattr(support, "upper_bound", bounds[1])),
        )
        self._range = self._draws.mean() + _RANGE_WIDTH * self._draws.std() * np.array([-1, 1])
        self._range = self._range.clip(*bounds).clip(*domain)
        super().__init__()

    @property
    def support(self) -> constraints.Constraint:
        return constraints.interval(*self._range.tolist())

    def icdf(self, q: Any) -> Array:
        return jnp.quantile(self._draws, q)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return jax.random.choice(key, self._draws, sample_shape)


def list_element_names(name: str, size: int) -> tuple[str, ...]:
    """Return the names of the scalars that a vector parameter consists of."""
    return tuple(f"{name}[{index}]" for index in range(size))


def find_vectors(names: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """Return the names of the elements of each vector parameter among ``names``."""
    vectors = [name.removesuffix("[0]") for name in names if name.endswith("[0]")]
    return {x: list_element_names(x, sum(name.startswith(f"{x}[") for name in names)) for x in vectors}


def expand_priors(
    priors: Mapping[Any, Any], domain_fn: Callable[[str], tuple[float, float]]
) -> dict[str, Any]:
    """Return a prior for each scalar. A key may be a tuple of names, and a prior or value may be a vector."""
    expanded: dict[str, Any] = {}
    for key, prior in priors.items():
        shape = prior.shape() if isinstance(prior, Distribution) else np.shape(np.array(prior, object))
        if isinstance(key, str) and len(shape) != 1:
            expanded[key] = prior
            continue
        names = list_element_names(key, shape[0]) if isinstance(key, str) else key
        if isinstance(prior, Distribution) or shape != (len(names),):
            joint = JointPrior.from_distribution(names, prior)
            prior = [Marginal(joint, name, domain_fn(name)) for name in names]
        expanded |= dict(zip(names, prior.tolist() if hasattr(prior, "tolist") else prior, strict=True))
    return expanded


def expand_lists(table: Any) -> Any:
    """Return a table of settings with each list of values replaced by an entry for each element."""
    if not isinstance(table, Mapping):
        return table
    entries = (
        zip(list_element_names(key, len(x)), x, strict=True)
        if np.ndim(np.array(x, object)) == 1
        else [(key, x)]
        for key, x in table.items()
    )
    return {name: value for pairs in entries for name, value in pairs}


def list_joint_priors(priors: Mapping[str, Any]) -> list[JointPrior]:
    """Return each joint prior once, or raise ``InputError`` if only some of its scalars still have it."""
    joints = list(dict.fromkeys(prior.joint for prior in priors.values() if isinstance(prior, Marginal)))
    for joint in joints:
        if any(getattr(priors.get(name), "joint", None) is not joint for name in joint.names):
            raise InputError(f"{', '.join(joint.names)} share a prior, so replace it for all of them or none")
    return joints
