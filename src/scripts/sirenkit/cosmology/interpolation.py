"""Interpolants of a cosmology's distances and volumes, for evaluation at millions of points.

``DistanceSeries`` is for compiled, differentiable code, and ``DistanceSplines`` for NumPy.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev
from scipy.interpolate import CubicSpline

from sirenkit._internal.types import Floats, Params
from sirenkit.cosmology.models import LCDM, CosmologyModel

MAX_REDSHIFT = 100.0
DISTANCE_SCALE_MPC = 1500.0

_DEGREE_FACTORS = {"lcdm": 1, "flexible": 3}  # any other expansion needs twice the degree of LCDM
_PROPAGATION_DEGREE_FACTOR = 4  # Xi0 can bend z(d_L) sharply near zero


def compute_log_distance(d_l_mpc: Any) -> Any:
    """Return ln(1 + d_L / 1500 Mpc), in which ln(1 + z) is nearly linear."""
    return np.log1p(d_l_mpc / DISTANCE_SCALE_MPC)


class DistanceSeries(NamedTuple):
    """Chebyshev series of ln(1 + z) and ln(volume factor / d_L^2), from zero to ``max_distance_mpc``.

    In flat LCDM they are accurate to 1e-6 for H0 up to 140 km/s/Mpc, and to 1e-5 up to 250, for Om0 from 0.1
    to 0.9. In other cosmologies ln(1 + z) is accurate to 1e-5, and the volume to 1e-5 or, with Xi0, 2e-3.
    """

    max_distance_mpc: float

    @property
    def degree(self) -> int:
        """The degree of the series in flat LCDM, which grows with their range."""
        return 10 + int(3 * compute_log_distance(self.max_distance_mpc))

    def to_coordinate(self, d_l_mpc: Any) -> Floats:
        """Return each distance's coordinate in [-1, 1]."""
        return 2 * compute_log_distance(d_l_mpc) / compute_log_distance(self.max_distance_mpc) - 1

    def to_distance_mpc(self, coordinate: Floats) -> Floats:
        """Return the inverse of ``to_coordinate``."""
        return DISTANCE_SCALE_MPC * np.expm1(
            (coordinate + 1) / 2 * compute_log_distance(self.max_distance_mpc)
        )

    @partial(jax.jit, static_argnums=(0, 1))
    def compute_coefficients(self, cosmology: CosmologyModel, params: Params) -> tuple[Array, Array]:
        """Return the coefficients of both series, each of shape (..., degree + 1)."""
        factor = _DEGREE_FACTORS.get(cosmology.expansion, 2)
        degree = self.degree * (_PROPAGATION_DEGREE_FACTOR if cosmology.modified_propagation else factor)
        nodes = chebyshev.chebpts1(degree + 1)
        d_l_mpc = self.to_distance_mpc(nodes)
        z, volume = cosmology.redshift_and_volume(d_l_mpc, params)
        projection = np.linalg.inv(chebyshev.chebvander(nodes, degree)).T
        return jnp.log1p(z) @ projection, jnp.log(volume / d_l_mpc**2) @ projection

    def compute_lcdm_coefficients(self, h0: Any, om0: Any) -> Floats:
        """Return both series in flat LCDM as one NumPy array of shape (2, ..., degree + 1)."""
        params = {"H0": np.asarray(h0)[..., None], "Om0": np.asarray(om0)[..., None]}
        return np.array(self.compute_coefficients(LCDM, params))


def evaluate_chebyshev(coefficients: Array, x: Array) -> Array:
    """Evaluate a series by Clenshaw's recurrence, unrolled so that it fuses into one pass over ``x``."""
    current: Any = 0.0
    previous: Any = 0.0
    for k in range(len(coefficients) - 1, 0, -1):
        current, previous = coefficients[k] + 2 * x * current - previous, current
    return coefficients[0] + x * current - previous


@partial(jax.jit, static_argnums=0)
def _tabulate(cosmology: CosmologyModel, z: Array, draws: Params) -> tuple[Array, Array]:
    functions = cosmology.luminosity_distance_mpc, cosmology.comoving_volume_per_redshift_gpc3
    return jax.lax.map(lambda params: (functions[0](z, params), functions[1](z, params)), draws)


class DistanceSplines(NamedTuple):
    """ln(d_L / Mpc) and ln(dVc/dz / Gpc^3) as splines in ln z, from shape (n,) to (draws, n)."""

    ln_distance: CubicSpline
    ln_volume: CubicSpline

    @classmethod
    def from_draws(cls, cosmology: CosmologyModel, draws: Params, node_count: int = 600) -> "DistanceSplines":
        """Tabulate the cosmology at ``draws``, whose values broadcast and are then flattened."""
        ln_z = np.linspace(np.log(1e-8), np.log(MAX_REDSHIFT), node_count)
        columns = np.broadcast_arrays(*(np.asarray(draws[name], float) for name in cosmology.parameters))
        flattened = dict(zip(cosmology.parameters, map(np.ravel, columns), strict=True))
        tables = _tabulate(cosmology, np.exp(ln_z), flattened)
        return cls(*(CubicSpline(ln_z, np.log(table), axis=1) for table in tables))
