"""Distributions of spins, each a normalised density in the columns that it reads."""

from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erf, gammaln
from jax.typing import ArrayLike
from numpyro.distributions import Uniform

from sirenkit._internal.types import Params
from sirenkit.catalog.types import COMPONENT_SPINS
from sirenkit.populations.base import RateFn
from sirenkit.populations.joint import UpperLimit
from sirenkit.populations.priors import Prior, build_uniform_priors
from sirenkit.populations.sources import Sources

_MIN_MAGNITUDE = 1e-9  # from either end, where the logarithm of a beta distribution is infinite
_RESOLVED_SPACINGS = 0.16  # the scale of a logistic distribution with the variance of one spacing


def _evaluate_truncated_normal(x: Array, mean: ArrayLike, width: ArrayLike, low: float) -> Array:
    """Return a Gaussian that is normalised between ``low`` and 1, with its mean between them."""
    scale = 1 / (np.sqrt(2) * width)
    mass = erf((1 - mean) * scale) - erf((low - mean) * scale)
    return jnp.exp(-(((x - mean) * scale) ** 2)) * (2 / np.sqrt(np.pi) * scale / mass)


def _evaluate_tilts(sources: Sources, p: Params, mean: ArrayLike) -> Array:
    """Return a mixture of isotropic spins and, with the fraction ``xi_spin``, two nearly aligned ones."""
    first, second = (
        _evaluate_truncated_normal(sources.columns[f"cos_tilt_{body}"], mean, p["sigma_spin"], -1)
        for body in "12"
    )
    return (1 - p["xi_spin"]) / 4 + p["xi_spin"] * first * second


def effective_spin(sources: Sources, p: Params) -> Array:
    """Return a Gaussian in chi_eff, cut to [-1, 1]."""
    return _evaluate_truncated_normal(sources.columns["chi_eff"], p["mu_chi_eff"], p["sigma_chi_eff"], -1)


def default_spins(sources: Sources, p: Params) -> Array:
    """Return GWTC-3's Default model: magnitudes with a beta distribution of variance ``sigma_chi``."""
    total = p["mu_chi"] * (1 - p["mu_chi"]) / p["sigma_chi"] - 1
    alpha, beta = p["mu_chi"] * total, (1 - p["mu_chi"]) * total
    first, second = (
        jnp.clip(sources.columns[f"a_{body}"], _MIN_MAGNITUDE, 1 - _MIN_MAGNITUDE) for body in "12"
    )
    log_density = (alpha - 1) * jnp.log(first * second) + (beta - 1) * jnp.log((1 - first) * (1 - second))
    log_scale = jnp.where(total > 0, 2 * (gammaln(total) - gammaln(alpha) - gammaln(beta)), jnp.nan)
    return jnp.exp(log_density + log_scale) * _evaluate_tilts(sources, p, 1.0)


def _compute_max_variance(p: Params) -> Array:
    """Return the variance at which the lesser shape parameter of the beta distribution is 1."""
    nearer = jnp.minimum(p["mu_chi"], 1 - p["mu_chi"])
    return nearer**2 * (1 - nearer) / (1 + nearer)


def _evaluate_magnitude(sources: Sources, p: Params, body: str, suffix: str = "") -> Array:
    return _evaluate_truncated_normal(
        sources.columns[f"a_{body}"], p[f"mu_a{suffix}"], p[f"sigma_a{suffix}"], 0
    )


def gaussian_spins(sources: Sources, p: Params) -> Array:
    """Return GWTC-4.0's model: truncated Gaussians in the magnitudes, and tilts about ``mu_spin``."""
    first, second = (_evaluate_magnitude(sources, p, body) for body in "12")
    return first * second * _evaluate_tilts(sources, p, p["mu_spin"])


def spin_transition(sources: Sources, p: Params) -> list[tuple[Array, ...]]:
    """Return ``gaussian_spins`` with magnitudes that change where a body's mass passes ``m_transition``.

    There is a term for each pair of distributions, so that no factor has both masses and spins.
    """
    width = sources.resolved(p["transition_width"], p["m_transition"], _RESOLVED_SPACINGS)

    def list_components(body: str, mass: Array) -> list[tuple[Array, Array]]:
        weight = p["lambda_a_low"] * jax.nn.sigmoid((p["m_transition"] - mass) / width)
        low, high = (_evaluate_magnitude(sources, p, body, suffix) for suffix in ("_low", "_high"))
        return [(weight, low), (1 - weight, high)]

    pairs = product(list_components("1", sources.m1), list_components("2", sources.m2))
    tilts = _evaluate_tilts(sources, p, p["mu_spin"])
    return [(*first, *second, tilts) for first, second in pairs]


class SpinModel(NamedTuple):
    """A density, the columns that it reads, and its default priors and their limits."""

    density_fn: RateFn
    columns: tuple[str, ...]
    priors: dict[str, Prior]
    limits: dict[str, UpperLimit] = {}  # noqa: RUF012

    @property
    def domains(self) -> dict[str, tuple[float, float]]:
        """The values that its parameters can take: any positive width or mass, and otherwise the defaults."""
        return {
            name: (1e-4, np.inf)
            if name.startswith(("sigma", "m_", "transition"))
            else (prior.low, prior.high)
            for name, prior in self.priors.items()
            if isinstance(prior, Uniform)
        }


_TILT_PRIORS = build_uniform_priors(xi_spin=(0, 1), sigma_spin=(0.1, 4))
_FREE_TILT_PRIORS = _TILT_PRIORS | build_uniform_priors(mu_spin=(-1, 1))
_MEAN_RANGE, _WIDTH_RANGE = (0, 1), (0.07, 0.5)  # of a magnitude; that is a variance of 0.005 to 0.25

SPIN_MODELS = {
    "chi-eff": SpinModel(
        effective_spin, ("chi_eff",), build_uniform_priors(mu_chi_eff=(-1, 1), sigma_chi_eff=(0.005, 1))
    ),
    "default-spins": SpinModel(
        default_spins,
        COMPONENT_SPINS,
        build_uniform_priors(mu_chi=(0, 1), sigma_chi=(0.005, 0.25)) | _TILT_PRIORS,
        {"sigma_chi": UpperLimit(_compute_max_variance, "a beta distribution with both shapes above 1")},
    ),
    "gaussian-spins": SpinModel(
        gaussian_spins,
        COMPONENT_SPINS,
        build_uniform_priors(mu_a=_MEAN_RANGE, sigma_a=_WIDTH_RANGE) | _FREE_TILT_PRIORS,
    ),
    "spin-transition": SpinModel(
        spin_transition,
        COMPONENT_SPINS,
        build_uniform_priors(mu_a_low=_MEAN_RANGE, sigma_a_low=_WIDTH_RANGE, lambda_a_low=(0, 1))
        | build_uniform_priors(mu_a_high=_MEAN_RANGE, sigma_a_high=_WIDTH_RANGE)
        | build_uniform_priors(m_transition=(10, 100), transition_width=(1, 10))
        | _FREE_TILT_PRIORS,
    ),
}
