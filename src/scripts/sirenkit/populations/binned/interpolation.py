"""A binned model's rate, with its logarithm interpolated between the centres of the bins.

Steps make the likelihood oscillate as samples cross them, and only a table in (H0, Om0) can represent that.
An interpolated rate is continuous, so a lattice serves it too, in any cosmology and at any size.
"""

import math
from itertools import product

import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.types import Floats
from sirenkit.populations.binned.bins import Bins
from sirenkit.populations.sources import Sources

_MAX_DOUBLE_PRECISION_NODES = 200_000  # on a larger lattice the time goes to moving rates through memory


def find_index(centres: Floats, x: Array) -> Array:
    """Return each x's fractional index among the centres, clipped, with a term per change of spacing."""
    slope_changes = np.diff(1 / np.diff(centres), prepend=0.0)
    position = sum(
        change * jnp.maximum(x - at, 0)
        for change, at in zip(slope_changes, centres, strict=False)
        if abs(change) > 1e-9
    )
    return jnp.minimum(position, len(centres) - 1)


def unfold_triangles(field: Array, bins: Bins) -> Array:
    """Return triangles of shape (layers, mass bins) as squares, linear across the diagonal."""
    side = len(bins.ln_mass_centres)
    index = np.zeros((side, side), int)
    index[bins.pairs] = index[bins.pairs[::-1]] = np.arange(bins.shape[0])
    mirrored, diagonal = field[:, index], field[:, index.diagonal()]
    return jnp.where(np.tri(side, dtype=bool), mirrored, diagonal[:, :, None] + diagonal[:, None] - mirrored)


def _interpolate_samples(values: Array, positions: tuple[Array, ...]) -> Array:
    """Interpolate multilinearly, with one position for each axis of the values."""
    axes = []
    for size, stride, position in zip(
        values.shape, np.empty(values.shape, bool).strides, positions, strict=True
    ):
        if size > 1:
            below = jnp.clip(position, 0, size - 2).astype(jnp.int32)
            axes.append(((below * stride, 1 - (position - below)), ((below + 1) * stride, position - below)))
    return jnp.asarray(
        sum(
            values.ravel().take(sum(index for index, _ in corner), mode="clip")
            * math.prod(weight for _, weight in corner)
            for corner in product(*axes)
        )
    )


def _compute_node_weights(position: Array, size: int) -> Array:
    """Return each centre's weight in the values at a lattice's nodes, of shape (..., nodes, size).

    A kink would alias with the nodes as the cosmology moves it. So each is rounded over one spacing, and
    that smoothing is then deconvolved.
    """
    spacing = jnp.asarray(jnp.gradient(position, axis=-1))[..., None] + 1e-9
    offsets = position[..., None] - np.arange(1, size - 1)
    ramps = jnp.maximum(offsets, 0) + jnp.maximum(spacing - jnp.abs(offsets), 0) ** 3 / (6 * spacing**2)
    unit = np.eye(size)
    weights = position[..., None] * (unit[1] - unit[0]) + unit[0] + ramps @ np.diff(unit, 2, axis=0)
    return weights.at[..., 1:-1, :].add(-jnp.diff(weights, 2, axis=-2) / 12)


def evaluate_interpolated_rate(
    bins: Bins, log_n_m: Array, log_n_z: Array, sources: Sources
) -> tuple[Array, ...]:
    """Return the factors of the rate. ``log_n_m`` has one triangle of mass bins, or one per redshift bin.

    Beyond the outer centres the rate is constant, except that it is extrapolated linearly down to the first
    redshift edge. It is zero beyond the outer mass edges.
    """
    square = unfold_triangles(log_n_m.reshape(-1, bins.shape[0]), bins)
    centres, nearest = np.log1p(bins.redshift_centres), np.log1p(bins.redshift_edges[0])
    extrapolation = (sources.ln_1pz.clip(nearest, centres[0]) - centres[0]) / (centres[1] - centres[0])
    redshift_index = find_index(centres, sources.ln_1pz) + extrapolation
    first, second = (find_index(bins.ln_mass_centres, ln_m) for ln_m in (sources.ln_m1, sources.ln_m2))
    if sources.spacing_fn is None:
        joint = _interpolate_samples(square, (redshift_index, first, second))
        by_redshift = _interpolate_samples(log_n_z, (redshift_index,))
    else:
        along_z = _compute_node_weights(redshift_index[:, 0, 0], len(centres))
        along_m = _compute_node_weights(first[..., 0], square.shape[1])
        layers = square[0] if len(square) == 1 else jnp.tensordot(along_z, square, 1)
        dtype = jnp.float32 if first.size * first.shape[1] > _MAX_DOUBLE_PRECISION_NODES else float
        pair = (factor.astype(dtype) for factor in (along_m @ layers, along_m))
        joint = jnp.einsum("sab,scb->sac", *pair, precision="highest")
        by_redshift = (along_z @ log_n_z)[:, None, None]
    return (
        jnp.exp(joint),
        jnp.exp(by_redshift),
        sources.below(sources.m1, bins.mass_edges[-1]) / sources.m1,
        sources.above(sources.m2, bins.mass_edges[0]) / sources.m2,
    )
