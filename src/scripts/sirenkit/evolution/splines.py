"""Quadratic B-splines on uniform knots, with linear extrapolation, and the redshift as one of them.

A basis is computed once, for values, slopes and sums. SciPy's ``BSpline`` takes ten times as long.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.types import Floats, Indices
from sirenkit.cosmology import LCDM
from sirenkit.cosmology.interpolation import DISTANCE_SCALE_MPC

# Within a cell, the weights of 1, t and t^2 (rows) in each of its three non-zero B-splines (columns).
_POWERS = np.array([[0.5, 0.5, 0.0], [-1.0, 1.0, 0.0], [0.5, -1.0, 0.5]])


class Knots(NamedTuple):
    """``cell_count`` cells of one ``width``, from ``start``."""

    start: float
    width: float
    cell_count: int

    @classmethod
    def from_interval(cls, low: float, high: float, width: float) -> "Knots":
        """Return the fewest cells of this width that cover an interval."""
        return cls(float(low), width, max(1, int(np.ceil((high - low) / width))))

    @property
    def size(self) -> int:
        """The number of a spline's coefficients."""
        return self.cell_count + 2

    def build_basis(self, x: Floats, *, extrapolate: bool = True) -> "SplineBasis":
        """Return the basis at ``x``, of shape (n,). Unless ``extrapolate``, it is constant past the knots."""
        position = (x - self.start) * (1 / self.width)
        cell = position.clip(0, self.cell_count - 1).astype(np.intp)
        clipped = (offset := position - cell).clip(0, 1)
        offset = offset if extrapolate else clipped
        return SplineBasis(self, cell, offset, clipped, clipped * (2 * offset - clipped))


class SplineBasis(NamedTuple):
    """For each point: its cell, its offset t in that cell, t clipped to [0, 1], and t^2 or its tangent."""

    knots: Knots
    cell: Indices
    offset: Floats
    clipped_offset: Floats
    square: Floats

    def evaluate(self, coefficients: Floats) -> Floats:
        """Return the spline at each point."""
        constant, linear, square = (np.correlate(coefficients, row).take(self.cell) for row in _POWERS)
        return constant + linear * self.offset + square * self.square

    def differentiate(self, coefficients: Floats) -> Floats:
        """Return the spline's derivative at each point."""
        linear, square = (np.correlate(coefficients, row) / self.knots.width for row in _POWERS[1:])
        return linear.take(self.cell) + (2 * square).take(self.cell) * self.clipped_offset

    def sum_groups(self, weight: Floats, group: Indices | None = None) -> Floats:
        """Return the weighted sum of each B-spline in each group, or in one: shape (groups, size)."""
        cells = self.knots.cell_count
        index, group_count = (self.cell, 1) if group is None else (self.cell + cells * group, group.max() + 1)
        powers = (weight, weight * self.offset, weight * self.square)
        parts = _POWERS.T @ np.array([np.bincount(index, power, group_count * cells) for power in powers])
        total = np.zeros((group_count, self.knots.size))
        for first, part in enumerate(parts):
            total[:, first : first + cells] += part.reshape(group_count, cells)
        return total


DISTANCE_KNOTS = Knots(0.0, 0.04, 165)  # in compute_log_distance, up to 1e6 Mpc


@jax.jit
def compute_redshift_coefficients(om0: float, ln_h0: float) -> Array:
    """Return ln(1 + z) and its derivatives by Om0 and ln H0, on ``DISTANCE_KNOTS``: shape (3, size)."""
    d_l_mpc = DISTANCE_SCALE_MPC * np.expm1((np.arange(1, DISTANCE_KNOTS.size) - 0.5) * DISTANCE_KNOTS.width)

    def tabulate(params: Array) -> Array:
        return jnp.log1p(LCDM.redshift_and_volume(d_l_mpc, {"H0": jnp.exp(params[1]), "Om0": params[0]})[0])

    params = jnp.array([om0, ln_h0])
    table = jnp.vstack([tabulate(params), jax.jacfwd(tabulate)(params).T])
    return jnp.hstack([-table[:, :1], table])


def compute_ln_1pz(log_distance: Floats, h0: float, om0: float) -> Floats:
    """Return ln(1 + z) in flat LCDM, for values of ``compute_log_distance`` of shape (n,)."""
    coefficients = np.asarray(compute_redshift_coefficients(om0, float(np.log(h0))))
    return DISTANCE_KNOTS.build_basis(log_distance).evaluate(coefficients[0])
