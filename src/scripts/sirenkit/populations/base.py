"""A population model: a product of factors in a cosmology, with priors on the parameters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, product
from types import MappingProxyType
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import LogUniform

from sirenkit._internal.types import Arrays, Params
from sirenkit.catalog.dataset import Dataset
from sirenkit.cosmology import LCDM, CosmologyModel, split_name
from sirenkit.errors import InputError
from sirenkit.populations.binned.bins import Bins
from sirenkit.populations.joint import (
    Marginal,
    UpperLimit,
    build_ordering,
    expand_priors,
    find_vectors,
    list_joint_priors,
)
from sirenkit.populations.priors import COSMOLOGY_DOMAINS, COSMOLOGY_PRIORS, Prior, check_prior, get_domain
from sirenkit.populations.slopes import ScaledNormal
from sirenkit.populations.sources import Sources

Rate = Array | tuple[Array, ...] | list[tuple[Array, ...]]
"""An array, a tuple of arrays to multiply, or a list of such products to add."""
RateFn = Callable[[Sources, Params], Rate]


def _to_product(value: Any) -> tuple[Array, ...]:
    return tuple(jnp.asarray(x, float) for x in (value if isinstance(value, tuple) else (value,)))


class LatentBlock(NamedTuple):
    """Consecutive latent variables: their number, the name of their kernel's length, and their scale."""

    size: int
    length_name: str
    scale: Array


class BinnedRate(NamedTuple):
    """A rate of exp(field[mass bin + redshift_stride * redshift bin] + log_n_z[redshift bin]) / (m1 m2).

    It is constant in each bin, or interpolated between their centres, as ``bins`` says.
    """

    bins: Bins
    field_name: str
    redshift_stride: int


class Factor(ABC):
    """One factor of the merger rate. Only ``evaluate`` is required.

    Attributes:
        columns: The further columns that it reads. It must then be a normalised density in them.
        is_parametric: Whether scalars alone determine it, so that it can be a simulation's truth.
        is_smooth: Whether it varies slowly in both masses, and is defined for m2 > m1 too.
        hyperparameters: The parameters that only ``derive`` reads.
        latent_sizes: The lengths of the vectors of standard normal variables that ``derive`` reads.
        vector_sizes: The lengths of the vectors that ``derive`` returns.
        bins: The bins on which its rates are reported, if any.
        binned_rate: Its form if it is given by one value in each bin.
    """

    columns: tuple[str, ...] = ()
    is_parametric: bool = True
    is_smooth: bool = False
    hyperparameters: tuple[str, ...] = ()
    latent_sizes: Mapping[str, int] = MappingProxyType({})
    vector_sizes: Mapping[str, int] = MappingProxyType({})
    bins: Bins | None = None
    binned_rate: BinnedRate | None = None

    @abstractmethod
    def evaluate(self, sources: Sources, params: Params) -> Rate:
        """Return the factor for m2 <= m1."""

    def derive(self, sampled: Params) -> dict[str, Array]:
        """Return the vectors that ``evaluate`` reads, which must be linear in the latent variables."""
        return {}

    def get_latent_blocks(self, scalars: Params) -> list[LatentBlock]:
        """Return all the latent variables, in order."""
        return []

    def restrict(self, dataset: Dataset) -> Dataset:
        """Return the dataset without the samples at which the factor is zero by definition."""
        return dataset

    def bind(self, model: "Model", dataset: Dataset) -> "Factor":
        """Return the factor with all that depends on the dataset fixed."""
        return self

    def restore(self, model: "Model", constants: Arrays) -> "Factor":
        """Return the factor, ready to evaluate without a dataset, from what ``describe`` stored."""
        return self

    def check_dataset(self, model: "Model", dataset: Dataset) -> list[str]:
        """Return notes for a fit, or raise ``InputError`` if the bound factor cannot describe the events."""
        return []

    def describe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the JSON entries and the constant arrays that a run file stores."""
        return {}, {}


@dataclass(frozen=True, eq=False)
class FunctionFactor(Factor):
    """A factor written as a JAX function."""

    rate_fn: RateFn
    columns: tuple[str, ...] = ()

    def evaluate(self, sources: Sources, params: Params) -> Rate:
        result = self.rate_fn(sources, params)
        return result if isinstance(result, list) else _to_product(result)


@dataclass(frozen=True, eq=False)
class Model:
    """A merger rate per Gpc^3, source-frame year and Msun^2, and the priors of its parameters.

    Attributes:
        label: The name, without the cosmology.
        priors: A NumPyro distribution or a fixed number for each scalar, those of the cosmology first. One
            given for a tuple of names, or for a vector, is divided among its scalars, such as ``weights[0]``.
        factors: Their product, times the amplitude, is the rate.
        cosmology: The relation between distance, redshift and volume.
        amplitude: The parameter to which the rate is proportional.
        user_priors: The parameters whose priors the user chose.
        is_built_in: Whether ``sirenkit.model(name)`` has the same rate, so that a run file can rebuild it.
        reusable: Whether later fits may reuse compiled code.
        limits: The upper limits of scalars that depend on others, each after those that it depends on.
        domains: The values that scalars can take, where their names alone do not say.
    """

    label: str
    priors: Mapping[str, Prior]
    factors: tuple[Factor, ...]
    cosmology: CosmologyModel = LCDM
    amplitude: str = "R0"
    user_priors: frozenset[str] = frozenset()
    is_built_in: bool = False
    reusable: bool = True
    limits: Mapping[str, UpperLimit] = field(default_factory=dict)
    domains: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        defaults = {name: COSMOLOGY_PRIORS[name] for name in self.cosmology.parameters}
        own = self.expand_priors(self.priors)
        given = {**defaults, self.amplitude: LogUniform(1e-2, 1e3), **own}
        priors = {name: self.check_prior(name, prior) for name, prior in given.items()}
        if isinstance(priors[self.amplitude], Marginal) or self.amplitude in self.limits:
            raise InputError(f"the prior of {self.amplitude} must be independent of the other parameters")
        list_joint_priors(priors)
        object.__setattr__(self, "user_priors", self.user_priors.intersection(own))
        object.__setattr__(self, "priors", MappingProxyType(priors))
        if "td_min_gyr" in priors and self.cosmology.expansion != "lcdm":
            raise InputError(
                f"model {self.name} has time delays, which need the ages of LCDM: "
                f"they can be combined with xi0, but not with {self.cosmology.expansion}"
            )

    @property
    def name(self) -> str:
        """The label and the cosmology, such as ``plg+wcdm``."""
        return self.label + self.cosmology.suffix

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the factors read besides the masses and the distance."""
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @property
    def is_parametric(self) -> bool:
        """Whether every factor is parametric."""
        return all(factor.is_parametric for factor in self.factors)

    @property
    def is_smooth(self) -> bool:
        """Whether every factor is smooth."""
        return all(factor.is_smooth for factor in self.factors)

    @property
    def binned_rates(self) -> list[BinnedRate]:
        """The forms of the factors that are given by one value in each bin."""
        return [factor.binned_rate for factor in self.factors if factor.binned_rate]

    @property
    def has_steps(self) -> bool:
        """Whether any factor is constant in bins."""
        return any(not rate.bins.interpolated for rate in self.binned_rates)

    @property
    def latent_sizes(self) -> dict[str, int]:
        """The lengths of the vectors of standard normal variables."""
        return {name: size for factor in self.factors for name, size in factor.latent_sizes.items()}

    @property
    def vector_sizes(self) -> dict[str, int]:
        """The lengths of the parameters that are vectors, such as the log rates in bins."""
        return {name: size for factor in self.factors for name, size in factor.vector_sizes.items()}

    @property
    def parameter_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the parameters that the likelihood depends on."""
        hidden = {name for factor in self.factors for name in factor.hyperparameters}
        shapes: dict[str, tuple[int, ...]] = {name: () for name in self.priors if name not in hidden}
        return shapes | {name: (size,) for name, size in self.vector_sizes.items()}

    def get_domain(self, name: str) -> tuple[float, float]:
        """Return the limits, which may be infinite, of a parameter under any prior."""
        if name in self.cosmology.parameters and name in COSMOLOGY_DOMAINS:
            return COSMOLOGY_DOMAINS[name]
        return self.domains.get(name) or get_domain(name)

    def expand_priors(self, priors: Mapping[Any, Any]) -> dict[str, Any]:
        """Return a prior for each scalar, from some that may be joint or for vectors."""
        return expand_priors(priors, self.get_domain)

    def check_prior(self, name: str, prior: Any) -> Prior:
        """Return the prior or value, or raise ``InputError`` if the parameter cannot have it."""
        return check_prior(name, prior, self.get_domain(name))

    def replace(self, **changes: Any) -> "Model":
        """Return a copy with other values of some attributes."""
        return Model(**vars(self) | changes)

    def _require_parameters(self, names: Iterable[str]) -> None:
        if unknown := sorted({*names} - self.priors.keys()):
            raise InputError(
                f"model {self.name} has no parameter {unknown[0]}; it has {', '.join(self.priors)}"
            )

    def with_priors(self, others: Mapping[Any, Any] | None = None, /, **priors: Any) -> "Model":
        """Return a copy in which these parameters have other priors, or are fixed to numbers.

        In the mapping ``others``, a tuple of names takes a distribution over a vector as their joint prior.
        """
        self._require_parameters(priors := self.expand_priors({**(others or {}), **priors}))
        return self.replace(priors={**self.priors, **priors}, user_priors=self.user_priors.union(priors))

    def with_ordering(self, *names: str) -> "Model":
        """Return a copy whose prior is zero unless these scalars increase, and is normalised again."""
        self._require_parameters(names)
        if len(set(names)) < max(len(names), 2):
            raise InputError(f"an ordering needs two or more distinct parameters, not {', '.join(names)}")
        ordering = build_ordering(*names)
        for name, limit in self.limits.items():
            if name in names[:-1] and limit.description != ordering[name].description:
                raise InputError(
                    f"{name} cannot be ordered, since its prior already needs {limit.description}"
                )
        return self.replace(limits={k: x for k, x in self.limits.items() if k not in ordering} | ordering)

    def with_cosmology(self, name: str) -> "Model":
        """Return a copy in another cosmology, such as ``wcdm+xi0``. New parameters get default priors."""
        cosmology = CosmologyModel.from_name(name)
        own = self.priors.keys() - self.cosmology.parameters
        if taken := sorted(own.intersection(cosmology.parameters)):
            raise InputError(f"model {self.name} has its own parameter {taken[0]}, which {name} needs too")
        priors = {key: prior for key, prior in self.priors.items() if key in (*own, *cosmology.parameters)}
        return self.replace(cosmology=cosmology, priors=priors)

    def with_factor(
        self, name: str, priors: Mapping[Any, Any], factor: RateFn | Factor, columns: Sequence[str] = ()
    ) -> "Model":
        """Return a copy whose rate is multiplied by one more factor.

        Args:
            name: Added to the model's name, after a plus sign.
            priors: A NumPyro distribution or a fixed number for each new parameter.
            factor: A ``Factor``, or a JAX function of ``(sources, params)``.
            columns: The names that the function reads from ``sources.columns``. It must be a normalised
                density in them. Events and injections need each column ``x``, and its prior as ``x_prior``.
        """
        priors = self.expand_priors(priors)
        if taken := sorted(priors.keys() & self.priors.keys()):
            raise InputError(f"model {self.name} already has the parameter {taken[0]}, which {name} adds")
        names = (columns,) if isinstance(columns, str) else tuple(columns)
        return self.replace(
            label=f"{self.label}+{name}",
            priors={**self.priors, **priors},
            factors=(*self.factors, factor if isinstance(factor, Factor) else FunctionFactor(factor, names)),
            user_priors=self.user_priors.union(priors),
            is_built_in=False,
            reusable=False,
        )

    def get_cache_key(self) -> "Model":
        """Return the object to compile for. JAX reuses compiled code only for the same object."""
        return self if self.reusable else self.replace()

    def _with_factors(self, factors: list[Factor]) -> "Model":
        if tuple(factors) == self.factors:
            return self
        model = copy(self)  # the priors cannot be validated again while JAX is tracing
        object.__setattr__(model, "factors", tuple(factors))
        return model

    def restrict(self, dataset: Dataset) -> Dataset:
        """Return the dataset without the samples at which the rate is zero by definition."""
        return reduce(lambda result, factor: factor.restrict(result), self.factors, dataset)

    def bind(self, dataset: Dataset) -> "Model":
        """Return the model with all that depends on the dataset, such as automatic bins, fixed."""
        return self._with_factors([factor.bind(self, dataset.marginalize()) for factor in self.factors])

    def restore(self, constants: Arrays) -> "Model":
        """Return the model, ready to evaluate without a dataset, from a run's ``constants`` or from none."""
        return self._with_factors([factor.restore(self, constants) for factor in self.factors])

    def marginalize(self) -> "Model":
        """Return the rate in the masses and the redshift alone, ready to evaluate without a dataset."""
        return self._with_factors([factor.restore(self, {}) for factor in self.factors if not factor.columns])

    def check_dataset(self, dataset: Dataset) -> list[str]:
        """Return the factors' notes for a fit, or raise ``InputError`` if one cannot describe the events."""
        return [note for factor in self.factors for note in factor.check_dataset(self, dataset.marginalize())]

    def describe_factors(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the JSON entries and the constant arrays that a run file stores for the factors."""
        entries, constants = zip(*(factor.describe() for factor in self.factors), strict=True)
        return reduce(dict.__or__, entries), reduce(dict.__or__, constants)

    def get_latent_blocks(self, scalars: Params) -> list[LatentBlock]:
        """Return all the latent variables, in order."""
        return [block for factor in self.factors for block in factor.get_latent_blocks(scalars)]

    def derive(self, sampled: Params) -> dict[str, Array]:
        """Return the scalars, scaled if their priors are, and the vectors that the latent variables give."""
        scalars = {name: value for name, value in sampled.items() if name in self.priors}
        for name, prior in self.priors.items():
            if isinstance(prior, ScaledNormal):
                scalars[name] *= prior.compute_scale(self.cosmology, sampled)
        return scalars | {name: x for factor in self.factors for name, x in factor.derive(sampled).items()}

    def _evaluate_each(self, sources: Sources, params: Params) -> list[list[tuple[Array, ...]]]:
        """Return each factor as a sum of products."""
        others = {name: value for name, value in params.items() if name != self.amplitude}
        for name, elements in find_vectors(self.priors).items():
            others[name] = jnp.array([others[element] for element in elements])
        try:
            results = [factor.evaluate(sources, others) for factor in self.factors]
        except KeyError as error:
            cause = "has no prior; if it is a column, declare it in columns"
            cause = "multiplies the rate already" if error.args == (self.amplitude,) else cause
            raise InputError(f"model {self.name} reads the parameter {error}, which {cause}") from error
        return [list(map(_to_product, x if isinstance(x, list) else [x])) for x in results]

    def evaluate_terms(self, sources: Sources, params: Params) -> list[list[Array]]:
        """Return the rate at unit amplitude, for m2 <= m1, as a sum of products of arrays."""
        return [list(chain(*terms)) for terms in product(*self._evaluate_each(sources, params))]

    def evaluate_factors(self, sources: Sources, params: Params) -> list[Array]:
        """Return arrays whose product is that rate."""
        sums = self._evaluate_each(sources, params)
        return [x for terms in sums for x in (terms[0] if len(terms) == 1 else [sum(map(math.prod, terms))])]  # type: ignore[misc]

    def select_column_factors(self) -> "Model":
        """Return the model with only the factors that ``marginalize`` omits."""
        return self._with_factors([factor for factor in self.factors if factor.columns])

    def evaluate_unit_rate(self, sources: Sources, params: Params) -> Array:
        """Return the rate at unit amplitude, for m2 <= m1."""
        return reduce(jnp.multiply, self.evaluate_factors(sources, params))

    def rate(self, m1: ArrayLike, m2: ArrayLike, z: ArrayLike, params: Params) -> Array:
        """Return mergers per Gpc^3, year and Msun^2 at source-frame masses in Msun, zero for m2 > m1."""
        sources = Sources.from_values(m1, m2, z)
        rate = params[self.amplitude] * self.marginalize().evaluate_unit_rate(sources, params)
        return jnp.where(sources.m2 <= sources.m1, rate, 0.0)

    def locate_sources(self, m1_det: Any, m2_det: Any, d_l_mpc: Any, params: Params) -> tuple[Sources, Array]:
        """Return the sources at detector-frame values, and the factor from their rate to their density."""
        z, volume = self.cosmology.redshift_and_volume(d_l_mpc, params)
        return Sources.from_values(m1_det / (1 + z), m2_det / (1 + z), z), volume

    def compute_detector_density(
        self, m1_det: ArrayLike, m2_det: ArrayLike, d_l_mpc: ArrayLike, params: Params
    ) -> Array:
        """Return mergers per detector-frame year, Msun^2 and Mpc of luminosity distance."""
        sources, volume = self.locate_sources(m1_det, m2_det, d_l_mpc, params)
        return self.rate(sources.m1, sources.m2, sources.z, params) * volume


class Population(Model):
    """A model written as a JAX function.

    Args:
        name: A label for the run file. An ending such as ``+wcdm`` chooses the cosmology.
        priors: A NumPyro distribution or a fixed number for each parameter. ``H0``, ``Om0`` and ``R0``
            have defaults. A distribution over a vector makes its parameter a vector or, under a tuple of
            names, is their joint prior.
        rate_fn: ``rate_fn(sources, params)`` is the rate divided by ``R0``, for m2 <= m1. It may return
            a tuple of factors, which is faster when each involves only one of the masses, or a list of
            such tuples to add.
        reusable: Whether later fits may reuse compiled code, and so miss any change to a variable or
            function that ``rate_fn`` reads.
    """

    def __init__(self, name: str, priors: Mapping[Any, Any], rate_fn: RateFn, reusable: bool = False) -> None:
        (label, cosmology), factors = split_name(name), (FunctionFactor(rate_fn),)
        super().__init__(label, priors, factors, cosmology, reusable=reusable)
        given = expand_priors(priors, self.get_domain)
        object.__setattr__(self, "user_priors", frozenset(given))
