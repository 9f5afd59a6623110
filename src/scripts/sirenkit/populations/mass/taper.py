"""The smooth low-mass turn-on S, and the pairing of a secondary with a tapered primary.

With t = (m - mmin) / delta_m, S = 1 / (1 + exp(1/t + 1/(t - 1))) for 0 < t < 1.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.polynomial import chebyshev, legendre
from scipy.special import log_expit

from sirenkit._internal.types import Floats
from sirenkit.populations.sources import Sources

_TABLE = np.linspace(0, 1, 257)
_CHEBYSHEV = (chebyshev.chebpts1(28) + 1) / 2
_GAUSS_NODES, _GAUSS_WEIGHTS = legendre.leggauss(64)
_T_MIN = 1e-3  # S underflows below this
_RESOLVED_SPACINGS = 2.0  # the narrowest taper that a lattice can resolve


def integrate_power_law(slope: ArrayLike, ln_low: ArrayLike, ln_high: ArrayLike) -> Array:
    """Return the integral of m^slope between two masses given as logarithms, smooth through slope -1."""
    span = jnp.subtract(ln_high, ln_low)
    x = (slope + 1) * span
    small = jnp.abs(x) < 1e-4
    safe = jnp.where(small, 1.0, x)
    return (
        jnp.exp((slope + 1) * ln_low)
        * span
        * jnp.where(small, 1 + x / 2 + x**2 / 6, (jnp.exp(safe) - 1) / safe)
    )


def _compute_logit(t: Array | Floats) -> Array | Floats:
    return (2 * t - 1) / (t * (1 - t))


@cache
def _build_cumulative_matrix() -> Floats:
    """Return the matrix from f at the Chebyshev points to (integral of f S up to t) / (t^2 S) at each t.

    That ratio is smooth and tends to f(0), although the integral vanishes faster than any power of t.
    """
    top = _TABLE.clip(1e-7, 1 - 1e-12)[:, None]
    bottom = 1 / (1 / top + 40)  # S has fallen by e^40 here
    t = bottom + (top - bottom) * (_GAUSS_NODES + 1) / 2
    weights = (
        np.exp(log_expit(_compute_logit(t)) - log_expit(_compute_logit(top)))
        * (top - bottom)
        * _GAUSS_WEIGHTS
        / 2
    )
    degree = len(_CHEBYSHEV) - 1
    moments = np.einsum("tq,tqc->tc", weights / top**2, chebyshev.chebvander(2 * t - 1, degree))
    return moments @ np.linalg.inv(chebyshev.chebvander(2 * _CHEBYSHEV - 1, degree))


class Taper(NamedTuple):
    """A turn-on from 0 at ``start`` to 1 at ``start + width``, in Msun."""

    start: Array
    width: Array

    @classmethod
    def from_sources(cls, sources: Sources, mmin: ArrayLike, delta_m: ArrayLike) -> "Taper":
        """Return the taper, widened about its middle if the sources are a lattice too coarse for it."""
        if sources.spacing_fn is None:
            return cls(jnp.asarray(mmin), jnp.maximum(delta_m, 1e-10))
        middle = jnp.asarray(mmin) + delta_m / 2
        width = sources.resolved(delta_m, middle, _RESOLVED_SPACINGS)
        return cls(jnp.maximum(middle - width / 2, mmin / 2), width)

    @property
    def end(self) -> Array:
        """The mass above which S = 1."""
        return self.start + self.width

    def __call__(self, mass: Array) -> Array:
        """Return S at each mass."""
        t = (mass - self.start) / self.width
        return jnp.where(t > _T_MIN, jax.nn.sigmoid(_compute_logit(t.clip(_T_MIN, 1 - _T_MIN))), 0.0)

    def build_quadrature(self) -> tuple[Array, Array]:
        """Return masses and weights, each of shape (64,), that integrate f S across the taper."""
        t = (_GAUSS_NODES + 1) / 2
        return self.start + self.width * t, self.width * (
            np.exp(log_expit(_compute_logit(t))) * _GAUSS_WEIGHTS / 2
        )

    def compute_pairing(self, sources: Sources, beta: ArrayLike, mmax: ArrayLike) -> tuple[Array, Array]:
        """Return S(m1) p(m2 | m1) as a factor per mass, where p is m2^beta S(m2) up to min(m1, mmax)."""
        ratio = _build_cumulative_matrix() @ jnp.exp(beta * jnp.log(self.start + self.width * _CHEBYSHEV))
        smooth = ratio * jnp.exp(-jnp.log(self.start + self.width * _TABLE) * beta)

        t = (sources.m1 - self.start) / self.width
        inside = t.clip(_T_MIN, 1.0)
        position = inside * (len(_TABLE) - 1)
        cell = jnp.minimum(position.astype(jnp.int32), len(_TABLE) - 2)
        # Without the barriers, XLA fuses the look-up into the caller's loop, which it then cannot vectorise.
        cell, smooth = jax.lax.optimization_barrier((cell, smooth))
        left, right = jax.lax.optimization_barrier(
            (smooth[:-1].take(cell, mode="clip"), smooth[1:].take(cell, mode="clip"))
        )
        # The secondary's integral is divided by S(m1), so that nothing is 0 / 0 near the start.
        ln_end = jnp.log(self.end)
        ln_top = jnp.minimum(sources.ln_m1, jnp.maximum(jnp.log(mmax), ln_end))
        within = inside**2 * jnp.exp(beta * ln_top) * (left + (position - cell) * (right - left))
        beyond = ratio[-1] + integrate_power_law(beta, ln_end, jnp.maximum(ln_top, ln_end)) / self.width
        integral = self.width * jnp.where(t < 1, within, beyond)

        secondary = jnp.exp(beta * sources.ln_m2) * self(sources.m2) * sources.below(sources.m2, mmax)
        return jnp.where(t > _T_MIN, 1 / integral, 0.0), secondary
