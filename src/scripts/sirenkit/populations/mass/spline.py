"""A tapered power law in the primary mass, times the exponential of a cubic spline in its logarithm."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.polynomial import legendre
from numpyro.distributions import Normal

from sirenkit._internal.types import Params
from sirenkit.populations.joint import list_element_names
from sirenkit.populations.mass.mixtures import MASS_MODELS, Component, pair_masses
from sirenkit.populations.priors import Prior
from sirenkit.populations.sources import Sources

_KNOT_COUNT, _FIRST_KNOT_MSUN, _KNOT_STEP = 14, 6.0, 0.2  # in ln m, so the last knot is at 81 Msun
_NODES, _WEIGHTS = legendre.leggauss(96)


def _evaluate_spline(ln_m: Array, coefficients: Array) -> Array:
    """Return the sum of a cubic B-spline at each knot, which is zero two steps beyond the outer ones."""
    position = jnp.clip((ln_m - np.log(_FIRST_KNOT_MSUN)) / _KNOT_STEP + 2, 0, _KNOT_COUNT + 3)
    jumps = jnp.diff(jnp.pad(coefficients, 4), 4) / 6  # of the cubic term, at each knot
    return jnp.asarray(
        sum(jumps[knot] * jnp.maximum(position - knot, 0) ** 3 for knot in range(_KNOT_COUNT + 3))
    )


def power_law_spline(sources: Sources, p: Params) -> tuple[Array, Array]:
    """Return m1^-alpha up to mmax, modulated by the B-splines with the coefficients ``spline``."""

    def evaluate_shape(ln_m: Array) -> Array:
        return jnp.exp(_evaluate_spline(ln_m, p["spline"]) - p["alpha"] * ln_m)

    def integrate_above(mass: ArrayLike) -> Array:
        half = jnp.maximum(jnp.log(p["mmax"] / mass), 0.0) / 2
        ln_m = jnp.log(mass) + half * (_NODES + 1)
        return half * _WEIGHTS @ (evaluate_shape(ln_m) * jnp.exp(ln_m))

    component = Component(lambda s: evaluate_shape(s.ln_m1) * s.below(s.m1, p["mmax"]), integrate_above)
    return pair_masses(sources, [(1.0, component)], p, p["delta_m"])


SPLINE_PRIORS: dict[str, Prior] = {
    name: MASS_MODELS["plg"][1][name] for name in ("alpha", "beta", "mmin", "mmax", "delta_m")
} | dict.fromkeys(list_element_names("spline", _KNOT_COUNT), Normal(0.0, 1.5))  # for about unit variance
