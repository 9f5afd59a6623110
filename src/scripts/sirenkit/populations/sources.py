"""The points at which a population is evaluated."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from sirenkit._internal.types import Params

# A logistic edge of this scale, in lattice spacings, moves between nodes without oscillation.
_EDGE_SCALE = 0.25


class Sources(NamedTuple):
    """Source-frame masses and redshifts, in shapes that broadcast against each other.

    Attributes:
        m1, m2: The masses in Msun. ``ln_m1`` and ``ln_m2`` are their logarithms.
        z: The redshift. ``ln_1pz`` is ln(1 + z).
        columns: The further columns that the model's factors declare, by name.
        spacing_fn: For the nodes of a lattice, the distance in ln m between neighbours at a given mass.
            It is None for samples, at which edges are sharp.
    """

    m1: Array
    m2: Array
    z: Array
    ln_m1: Array
    ln_m2: Array
    ln_1pz: Array
    columns: Params
    spacing_fn: Callable[[ArrayLike], Array] | None = None

    @classmethod
    def from_values(cls, m1: ArrayLike, m2: ArrayLike, z: ArrayLike) -> "Sources":
        """Return the sources with these masses and redshifts."""
        m1, m2, z = (jnp.asarray(x, float) for x in (m1, m2, z))
        return cls(m1, m2, z, jnp.log(m1), jnp.log(m2), jnp.log1p(z), {})

    def below(self, mass: ArrayLike, edge: ArrayLike) -> Array:
        """Return 1 where ``mass <= edge`` and 0 elsewhere. Unlike a comparison, it has a gradient."""
        if self.spacing_fn is None:
            return jnp.where(jnp.less_equal(mass, edge), 1.0, 0.0)
        return jax.nn.sigmoid((jnp.log(edge) - jnp.log(mass)) / (_EDGE_SCALE * self.spacing_fn(edge)))

    def above(self, mass: ArrayLike, edge: ArrayLike) -> Array:
        """Return 1 where ``mass > edge`` and 0 elsewhere."""
        return 1 - self.below(mass, edge)

    def resolved(self, width: ArrayLike, mass: ArrayLike, spacings: float = 0.5) -> Array:
        """Return the ``width`` in Msun of a feature at ``mass``, raised on a lattice to ``spacings`` nodes.

        The default suits the standard deviation of a peak, which could otherwise lie between the nodes.
        """
        if self.spacing_fn is None:
            return jnp.asarray(width)
        return (jnp.asarray(width) ** 4 + (spacings * self.spacing_fn(mass) * mass) ** 4) ** 0.25
