"""The events' weights on a lattice: a block-sparse matrix from tiles of nodes to events, sharded by event."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.devices import Devices
from sirenkit._internal.types import Floats, Indices
from sirenkit.errors import InputError
from sirenkit.likelihood.estimators.sparse import Segments, get_padded_size, pack_blocks, sum_segments, take
from sirenkit.likelihood.poisson import FLOOR

# Past this many events the time goes to reading memory. Longer blocks in float32 halve it.
_MAX_DOUBLE_PRECISION_EVENTS = 1500
_BLOCK_SIZE, _LONG_BLOCK_SIZE = 8, 32  # events that are multiplied with one tile at a time
_SINGLE_PRECISION_FLOOR = 1e-30  # relative to the maximum value; one over it must be finite in float32
# A sum is quickest along an outer axis. The weights are summed both ways, but their squares seldom are.
_AXES = "brn", "bnr"  # of blocks, their rows or events, and a tile's nodes

Shard = Sequence[tuple[Indices, Floats]]
"""For each event, the tiles that it occupies, and its weights and their squares there: (2, tiles, nodes)."""


class _LocalMatrix(NamedTuple):
    """One device's arrays, for one power of the weights.

    Attributes:
        tile, event: The tile and the events of each block.
        weights: Along that power's ``_AXES``, and divided by each event's ``scale``.
    """

    tile: Array
    event: Segments
    weights: Array
    scale: Array

    def multiply(self, values: Array, axes: str) -> Array:
        maximum = jnp.ones(())
        if self.weights.dtype != values.dtype:
            maximum = jax.lax.stop_gradient(values.max()) + FLOOR**2
            values = (values / maximum + _SINGLE_PRECISION_FLOOR).astype(self.weights.dtype)
        per_block = jnp.einsum(f"{axes},bn->br", self.weights, take(values, self.tile), precision="highest")
        return sum_segments(per_block.ravel(), self.event, len(self.scale)) * (self.scale * maximum)


def _build_arrays(
    shard: Shard, packed: tuple[Indices, Indices], shape: tuple[int, int], events: int
) -> tuple[object, ...]:
    """Return the fields of one device's ``BlockMatrix``, padded to this shape and number of events."""
    (block_tile, slot), is_single = packed, shape[1] == _LONG_BLOCK_SIZE
    event, scale, start = np.full(np.prod(shape), -1), np.ones((2, events)), 0
    weights = np.zeros((2, len(event), shard[0][1].shape[-1]), np.float32 if is_single else float)
    for index, (tiles, values) in enumerate(shard):
        slots, start = slot[start : start + len(tiles)], start + len(tiles)
        if is_single:
            scale[:, index] = values.max(axis=(1, 2))
        event[slots], weights[:, slots] = index, values / scale[:, index, None, None]
    return (
        np.pad(block_tile, (0, shape[0] - len(block_tile))).astype(np.int32),
        Segments.from_indices(event.clip(0), event >= 0, segment_count=events),
        tuple(
            np.einsum(f"brn->{axes}", w.reshape(*shape, -1)) for axes, w in zip(_AXES, weights, strict=True)
        ),
        tuple(scale),
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BlockMatrix:
    """Every device's part, for weights and their squares. Device d of n has events d, d + n, and so on."""

    tile: Array
    event: Segments
    weights: tuple[Array, Array]
    scale: tuple[Array, Array]
    event_count: int = field(metadata={"static": True})
    devices: Devices = field(metadata={"static": True})

    @classmethod
    def from_shards(cls, shards: Sequence[Shard], event_count: int, devices: Devices) -> "BlockMatrix":
        """Build the matrix from one shard for each of this process's devices."""
        if event_count < devices.size:
            raise InputError(f"{event_count} events cannot be sharded across {devices.size} devices")
        length = _LONG_BLOCK_SIZE if event_count > _MAX_DOUBLE_PRECISION_EVENTS else _BLOCK_SIZE
        packed = [pack_blocks(np.concatenate([tiles for tiles, _ in shard]), length) for shard in shards]
        block_count = devices.all_gather(np.array([len(block_tile) for block_tile, _ in packed])).max()
        sizes = (get_padded_size(int(block_count) + 1), length), -(-event_count // devices.size)
        parts = [_build_arrays(*pair, *sizes) for pair in zip(shards, packed, strict=True)]
        tile, event, weights, scale = devices.shard(parts)
        return cls(tile, event, weights, scale, event_count, devices)

    def multiply(self, values: Array, power: int) -> Array:
        """Return each event's sum of weight^power x ``values``, of shape (tiles, nodes of a tile)."""
        parts = _LocalMatrix(self.tile, self.event, self.weights[power - 1], self.scale[power - 1])
        sums = self.devices.map_shards(partial(_LocalMatrix.multiply, axes=_AXES[power - 1]), parts, values)
        return sums.reshape(self.devices.size, -1).T.ravel()[: self.event_count]
