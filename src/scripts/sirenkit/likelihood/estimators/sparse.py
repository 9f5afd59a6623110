"""Sparse sums in forms that XLA runs quickly on a CPU: ragged data in blocks, and gathers for scatters."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from sirenkit._internal.types import Indices, Mask

_BLOCK_SIZE = 16
_MAX_GATHERED = 2**18  # items; in any order, more would miss the cache, and a scatter reads them in turn


def round_up(count: int, unit: int) -> int:
    """Return the next multiple of ``unit``. Such sizes let similar catalogues share compiled code."""
    return -(-count // unit) * unit


def get_padded_size(count: int) -> int:
    """Return ``count``, rounded up to a multiple of 256 and to one of four sizes in each octave."""
    return round_up(count, max(256, 2 ** (count.bit_length() - 3)))


def pack_blocks(segment: NDArray[np.integer], size: int) -> tuple[Indices, Indices]:
    """Put items into blocks of ``size`` so that each block holds one segment.

    Returns the segment of each block, and each item's slot among the concatenated blocks.
    """
    counts = np.bincount(segment)
    blocks = -(-counts // size)
    padding_before = np.cumsum(blocks * size - counts) - (blocks * size - counts)
    order = np.argsort(segment, kind="stable")
    slot = np.empty_like(order)
    slot[order] = np.arange(len(segment)) + padding_before[segment[order]]
    return np.repeat(np.arange(len(counts)), blocks), slot


def take(values: Array, index: Array) -> Array:
    """Return ``values[index]``, for indices known to be in range."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class Segments(NamedTuple):
    """Items that each belong to a segment, indexed both ways, so that their sums need no long scatter.

    ``segment`` has shape (items,). ``members``, of shape (16, blocks), lists the items in blocks that
    each belong to ``block_segment``. Blocks are padded with an unused item, whose value must be zero.
    """

    segment: Any
    members: Any
    block_segment: Any

    @classmethod
    def from_indices(
        cls, segment: Indices, used: Mask, block_count: int = 0, segment_count: int = 0
    ) -> "Segments":
        """List the items, of which at least one is not ``used``, padded to ``block_count`` blocks.

        By default that is the most that these items can need in ``segment_count`` segments.
        """
        block_count = block_count or segment.size // _BLOCK_SIZE + segment_count
        items = np.flatnonzero(used)
        block_segment, slot = pack_blocks(segment.ravel()[items], _BLOCK_SIZE)
        members = np.full(block_count * _BLOCK_SIZE, np.flatnonzero(~used)[0], np.int32)
        members[slot] = items
        padded = np.pad(block_segment, (0, block_count - len(block_segment))).astype(np.int32)
        return cls(
            segment.ravel().astype(np.int32), members.reshape(block_count, _BLOCK_SIZE).T.copy(), padded
        )


_SegmentFn = Callable[[Array, Segments], Array]


def _gather(values: Array, index: Array) -> Array:
    """Gather between barriers: if fused, it would keep its neighbours from being vectorised."""
    return jax.lax.optimization_barrier(take(jax.lax.optimization_barrier(values), index))


def _broadcast(values: Array, segments: Segments) -> Array:
    return _gather(values, segments.segment)


def _sum(values: Array, segments: Segments, count: int) -> Array:
    if len(values) > _MAX_GATHERED:
        return jax.ops.segment_sum(values, segments.segment, count, mode="promise_in_bounds")
    sums = _gather(values, segments.members.ravel()).reshape(_BLOCK_SIZE, -1).sum(axis=0)
    return jax.ops.segment_sum(sums, segments.block_segment, count, mode="promise_in_bounds")


def _apply_linear(
    forward_fn: _SegmentFn, transpose_fn: _SegmentFn, values: Array, segments: Segments
) -> Array:
    wrapped = jax.custom_vjp(forward_fn)
    wrapped.defvjp(
        lambda x, segments: (forward_fn(x, segments), segments),
        lambda segments, cotangent: (transpose_fn(cotangent, segments), None),
    )
    return wrapped(values, segments)


def sum_segments(values: Array, segments: Segments, count: int) -> Array:
    """Return the sum of the items' values in each of ``count`` segments."""
    return _apply_linear(partial(_sum, count=count), _broadcast, values, segments)


def broadcast_segments(values: Array, segments: Segments) -> Array:
    """Return the value of each item's segment. Items that are not used must not affect the result."""
    return _apply_linear(_broadcast, partial(_sum, count=len(values)), values, segments)


def skip_zero_cotangent(value_fn: Callable[[Any, Any], Any], argument: Any, constants: Any) -> Any:
    """Return ``value_fn(argument, constants)``, and skip its backward pass whenever the cotangent is zero.

    The sums of squares affect the posterior only near a guard's limit, yet would cost half of each gradient.
    ``constants`` get no gradient, and ``value_fn`` may close over no traced value.
    """

    def backward(inputs: tuple[Any, Any], cotangent: Any) -> tuple[Any, None]:
        def pull_back() -> Any:
            return jax.vjp(lambda x: value_fn(x, inputs[1]), inputs[0])[1](cotangent)[0]

        is_needed = jnp.array([leaf.any() for leaf in jax.tree.leaves(cotangent)]).any()
        return jax.lax.cond(is_needed, pull_back, lambda: jax.tree.map(jnp.zeros_like, inputs[0])), None

    wrapped = jax.custom_vjp(value_fn)
    wrapped.defvjp(lambda *inputs: (value_fn(*inputs), inputs), backward)
    return wrapped(argument, constants)
