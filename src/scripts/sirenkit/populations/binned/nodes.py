"""An interpolated rate as a weighted sum of its values at nodes, which a table can hold.

The logarithm of the rate is linear between the bins' centres. Between nodes that are twice as dense in mass,
the rate itself is nearly linear, and a sample's term is the mean of the rate at a random node around it.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.types import Floats
from sirenkit.populations.binned.bins import Bins
from sirenkit.populations.binned.interpolation import find_index, unfold_triangles


def _insert_midpoints(values: Array) -> Array:
    """Interpolate along the last axis, from n values to 2 n - 1."""
    following = jnp.concatenate([values[..., 1:], values[..., -1:]], axis=-1)
    return jnp.stack([values, (values + following) / 2], axis=-1).reshape(*values.shape[:-1], -1)[..., :-1]


def _compute_squared_steps(values: Array) -> Array:
    """Return the mean of the squared differences from both neighbours along the last axis."""
    squares = jnp.pad(jnp.diff(values) ** 2, [(0, 0)] * (values.ndim - 1) + [(1, 1)], mode="edge")
    return (squares[..., 1:] + squares[..., :-1]) / 2


@dataclass(frozen=True)
class Nodes:
    """The centres of ``bins``, the points midway between them in both masses, and the first redshift edge."""

    bins: Bins

    @property
    def _side(self) -> int:
        return 2 * len(self.bins.ln_mass_centres) - 1

    @property
    def _ln_1pz(self) -> Floats:
        return np.log1p(np.append(self.bins.redshift_edges[0], self.bins.redshift_centres))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of mass nodes, which form a square, and of redshift nodes."""
        return self._side**2, len(self._ln_1pz)

    def locate(self, ln_m1: Array, ln_m2: Array, ln_1pz: Array, *uniforms: Array) -> tuple[Array, ...]:
        """Return ``Bins.locate`` for nodes that two ``uniforms`` draw with linear interpolation's weights.

        The masses share one of them, which keeps their order.
        """
        bins, (lightest, heaviest) = self.bins, np.log(self.bins.mass_edges[[0, -1]])
        first, second = (
            (2 * find_index(bins.ln_mass_centres, ln_m) + uniforms[0]).astype(int) for ln_m in (ln_m1, ln_m2)
        )
        redshift_node = (find_index(self._ln_1pz, ln_1pz) + uniforms[1]).astype(int)
        return first * self._side + second, redshift_node, (ln_m2 > lightest) & (ln_m1 <= heaviest)

    def _extrapolate(self, values: Array) -> Array:
        """Add the first redshift edge to a first axis of redshift bins. One of length 1 stays as it is."""
        if len(values) == 1:
            return values
        edge, first, second = self._ln_1pz[:3]
        return jnp.concatenate(
            [values[:1] + (values[1:2] - values[:1]) * (edge - first) / (second - first), values]
        )

    def compute_rates(self, log_n_m: Array, log_n_z: Array) -> tuple[Array, Array]:
        """Return both factors at the nodes, so that their linear interpolation is right on average.

        Across a change of d in the logarithm it is too high by a factor of about 1 + d^2 / 12.
        """
        square = unfold_triangles(self._extrapolate(log_n_m.reshape(-1, self.bins.shape[0])), self.bins)
        field = _insert_midpoints(_insert_midpoints(square).swapaxes(1, 2)).swapaxes(1, 2)
        field, log_n_z = jax.lax.optimization_barrier(field), self._extrapolate(log_n_z)
        padded = jnp.pad(field, ((0, 0), (1, 1), (1, 1)), mode="edge")
        side = self._side  # the six neighbours share a simplex with the node
        neighbors = (padded[:, i : i + side, j : j + side] for i in range(3) for j in range(3) if i + j != 2)
        gain = 1 + sum((neighbor - field) ** 2 for neighbor in neighbors) / 48
        return (jnp.exp(field) / gain).ravel(), jnp.exp(log_n_z) / (1 + _compute_squared_steps(log_n_z) / 12)
