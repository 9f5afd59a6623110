"""The estimator for a rate in the masses and the redshift: weights deposited once on a lattice of nodes.

The axes are distance and the two masses, each mass divided by 1 + z in a fixed reference cosmology. The
lattice therefore does not move with the sampled cosmology, yet a feature of the mass spectrum stays
nearly parallel to the distance axis, which can be coarse. The weights form a block-sparse matrix from
4 x 4 tiles of nodes to events. Errors fall at least with the square of the spacing.
"""

from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial.chebyshev import chebval

from sirenkit._internal.devices import ONE_DEVICE, Devices
from sirenkit._internal.parallel import map_in_threads
from sirenkit._internal.types import Floats, Indices, Params
from sirenkit.catalog.dataset import Dataset, LazySequence, WeightedSamples
from sirenkit.cosmology.interpolation import DistanceSeries, compute_log_distance
from sirenkit.likelihood.estimators.blocks import BlockMatrix
from sirenkit.likelihood.estimators.sparse import get_padded_size, round_up, skip_zero_cotangent, take
from sirenkit.likelihood.poisson import Integrals, Sums
from sirenkit.populations import Model, Sources

_TILE = 4  # nodes along each side
_NODE_MULTIPLE = 16  # to which the mass axis is padded
_MASS_STEP = 0.04  # in ln m at 10 Msun, at unit resolution
_DISTANCE_STEP = 0.25  # in ln(1 + d_L / 1500 Mpc), at unit resolution
_WARP = 0.15  # the mass spacing grows as m^0.15: heavier events are measured less well
_PIVOT_MSUN = 10.0
_REFERENCE_OM0 = 0.3


def _warp_mass(ln_m: Any) -> Any:
    """Return the coordinate in which mass nodes are evenly spaced."""
    return -np.exp(-_WARP * (ln_m - np.log(_PIVOT_MSUN))) / _WARP


class _Axes(NamedTuple):
    """The coordinates of the nodes, and the coefficients of the reference cosmology's distance series."""

    series: DistanceSeries
    reference: Floats
    distance: Floats
    mass: Floats

    @classmethod
    def from_dataset(cls, dataset: Dataset, resolution: float, h0: float) -> "_Axes":
        nearest, farthest = dataset.distance_range_mpc
        series = DistanceSeries(1.001 * farthest)
        reference = series.compute_lcdm_coefficients(h0, _REFERENCE_OM0)
        distance_count = int(compute_log_distance(farthest) / _DISTANCE_STEP * resolution) + 2
        distance = np.linspace(series.to_coordinate(0.999 * nearest), 1, distance_count)
        coarse, low, high = np.linspace(-1, 1, 200), np.inf, -np.inf
        shifts = chebval(coarse, reference[0])
        for ln_m1_det, ln_m2_det, d_l_mpc, *_ in dataset.groups:
            shift = np.interp(series.to_coordinate(d_l_mpc), coarse, shifts)
            low = min(low, (ln_m2_det - shift).min() - 0.01)
            high = max(high, (ln_m1_det - shift).max() + 0.01)
        low, high = _warp_mass(low), _warp_mass(high)
        step = min(_MASS_STEP / resolution, -high / (_NODE_MULTIPLE + 2))  # the last nodes have finite mass
        mass = low + step * np.arange(round_up(int((high - low) / step) + 2, _NODE_MULTIPLE))
        return cls(series, reference, distance, mass)

    def deposit_chunk(self, samples: WeightedSamples) -> tuple[Indices, Floats]:
        """Return the occupied tiles, and the weights and squared weights on them, of shape (2, tiles, 16).

        Each sample goes to the four corners of the simplex around it, never to a node with m2 > m1.
        """
        ln_m1_det, ln_m2_det, d_l_mpc, weight, _ = samples
        coordinate = self.series.to_coordinate(d_l_mpc)
        shift, ln_volume = chebval(coordinate, self.reference.T)
        weight = weight * d_l_mpc**2 * np.exp(ln_volume + 2 * shift - ln_m1_det - ln_m2_det)
        values = coordinate, _warp_mass(ln_m1_det - shift), _warp_mass(ln_m2_det - shift)
        axes = zip(values, (self.distance, self.mass, self.mass), strict=True)
        position = np.array([(x - axis[0]) / (axis[1] - axis[0]) for x, axis in axes])
        cell = position.astype(np.intp)
        order = np.argsort(cell - position, axis=0, kind="stable")
        fractions = -np.diff(
            np.take_along_axis(position - cell, order, axis=0), axis=0, prepend=1.0, append=0.0
        )
        distance, first, second = cell[:, None] + (np.argsort(order, axis=0)[:, None] < np.arange(4)[:, None])
        side = len(self.mass) // _TILE
        tile = (distance * side + first // _TILE) * side + second // _TILE
        tiles, inverse = np.unique(tile.ravel(), return_inverse=True)
        node = inverse * _TILE**2 + (first % _TILE * _TILE + second % _TILE).ravel()
        sums = [np.bincount(node, (fractions * weight**k).ravel(), len(tiles) * _TILE**2) for k in (1, 2)]
        return tiles, np.reshape(sums, (2, len(tiles), _TILE**2))

    def deposit_weights(self, samples: WeightedSamples) -> tuple[Indices, Floats]:
        """Return ``deposit_chunk`` of any number of samples."""
        chunks = map(self.deposit_chunk, samples.iterate_chunks())
        tiles, sums = next(chunks)
        for chunk_tiles, chunk_sums in chunks:
            union = np.union1d(tiles, chunk_tiles)
            merged = np.zeros((2, len(union), _TILE**2))
            merged[:, union.searchsorted(tiles)] = sums
            merged[:, union.searchsorted(chunk_tiles)] += chunk_sums
            tiles, sums = union, merged
        return tiles, sums


def _is_joint(factor: Array) -> bool:
    return min((1, 1, *factor.shape)[-2:]) > 1


def _evaluate_terms(model: Model, sources: Sources, params: Params) -> list[list[Array]]:
    """Return the model's terms on the nodes. A factor in both masses is never evaluated at m2 > m1."""
    terms = model.evaluate_terms(sources, params)
    if model.is_smooth or not any(map(_is_joint, chain(*terms))):
        return terms
    ln_m2 = jnp.minimum(sources.ln_m2, sources.ln_m1 - 1e-9)
    ordered = model.evaluate_terms(sources._replace(m2=jnp.exp(ln_m2), ln_m2=ln_m2), params)
    return jax.tree.map(lambda old, new: new if _is_joint(old) else old, terms, ordered)


def _deconvolve(values: Array, axis: int) -> Array:
    """Return positive node values that undo the smoothing of deposition along an axis.

    Deposition adds a twelfth of the second difference on average, so each value is divided by that gain.
    """
    values = jnp.moveaxis(values, axis, 0)
    neighbors = jnp.concatenate([2 * values[:1], values[:-2] + values[2:], 2 * values[-1:]])
    return jnp.moveaxis(values * (12 * values / (10 * values + neighbors + 1e-150)), 0, axis)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LatticeEstimator:
    """The nodes and the weights on them.

    Attributes:
        d_l_mpc, reference_volume: For each distance node; shape (distances,).
        ln_m_det: The mass nodes at each distance; shape (distances, masses).
        tiles: The distance, primary block and secondary block of each tile in use; shape (3, tiles).
        selection: The injections' weights and squared weights; shape (2, tiles, 16). Most tiles hold
            injections alone, and would leave a block of events nearly empty.
        events: The events' weights and squared weights.
        step: The mass spacing in ln m at 10 Msun.
    """

    d_l_mpc: Array
    reference_volume: Array
    ln_m_det: Array
    tiles: Array
    selection: Array
    events: BlockMatrix
    step: float = field(metadata={"static": True})

    @staticmethod
    def supports(model: Model, dataset: Dataset) -> bool:
        """Return whether the rate has no steps."""
        return not model.has_steps

    @staticmethod
    def choose_resolution(model: Model, dataset: Dataset) -> float:
        """Return the lowest resolution that usually suffices."""
        # In a large catalogue, the linear correction removes the part of the error that keeps growing.
        if model.is_smooth:
            return float(np.clip(0.55 * (len(dataset.events) / 70) ** 0.25, 0.55, 2 ** (1 / 3)))
        return 1.0 if dataset.is_large else max(1.0, len(dataset.events) / 250) ** 0.25

    @classmethod
    def build(
        cls,
        model: Model,
        dataset: Dataset,
        resolution: float = 1.0,
        h0: float = 70.0,
        devices: Devices = ONE_DEVICE,
    ) -> "LatticeEstimator":
        """Deposit the dataset on a lattice whose spacings are inversely proportional to ``resolution``."""
        axes, count = _Axes.from_dataset(dataset, resolution, h0), len(dataset.events)
        deposits = LazySequence(axes.deposit_weights, dataset.events)
        shards = [map_in_threads(deposits.__getitem__, range(i, count, devices.size)) for i in devices.local]
        injection_tiles, injection_weights = axes.deposit_weights(dataset.injections)
        shape = len(axes.distance), len(axes.mass) // _TILE, len(axes.mass) // _TILE
        occupied = np.zeros(np.prod(shape), bool)
        for tiles, _ in chain(*shards, [(injection_tiles, injection_weights)]):
            occupied[tiles] = True
        used = np.flatnonzero(devices.all_gather(occupied).any(axis=0))
        shards = [[(used.searchsorted(tiles), weights) for tiles, weights in shard] for shard in shards]
        selection = np.zeros((2, get_padded_size(len(used)), _TILE**2))
        selection[:, np.searchsorted(used, injection_tiles)] = injection_weights
        tile_index = np.unravel_index(np.pad(used, (0, selection.shape[1] - len(used)), mode="edge"), shape)

        shift, ln_volume = chebval(axes.distance, axes.reference.T)
        d_l_mpc = axes.series.to_distance_mpc(axes.distance)
        ln_m_det = np.log(_PIVOT_MSUN) - np.log(-_WARP * axes.mass) / _WARP + shift[:, None]
        volume = d_l_mpc**2 * np.exp(ln_volume + 2 * shift)
        arrays = devices.replicate((d_l_mpc, volume, ln_m_det, np.array(tile_index, np.int32), selection))
        step = round(float(axes.mass[1] - axes.mass[0]), 12)
        return cls(*arrays, events=BlockMatrix.from_shards(shards, count, devices), step=step)  # type: ignore[misc]

    def _gather_tiles(self, factors: list[Array], *, is_smooth: bool) -> Array:
        """Return the factors' product on each tile, of shape (tiles, 16), gathering each on its own axes."""
        (distance_count, mass_count), (distance, first, second) = self.ln_m_det.shape, self.tiles
        products: dict[tuple[bool, bool], Array] = {}
        for factor in factors:
            _, first_size, second_size = (1, 1, 1, *factor.shape)[-3:]
            key = (first_size > 1 or second_size == 1, second_size > 1)
            products[key] = products[key] * factor if key in products else factor
        gathered = []
        for (has_first, has_second), factor in products.items():
            shape = distance_count, mass_count if has_first else 1, mass_count if has_second else 1
            values = jnp.broadcast_to(factor, shape)
            if not (is_smooth and has_first and has_second):
                for axis in np.flatnonzero([False, has_first, has_second]):
                    values = _deconvolve(values, int(axis))
            size = (_TILE if has_first else 1, _TILE if has_second else 1)
            blocks = values.reshape(distance_count, -1, size[0], shape[2] // size[1], size[1]).swapaxes(2, 3)
            index = (distance * blocks.shape[1] + first * has_first) * blocks.shape[2] + second * has_second
            gathered.append(take(blocks.reshape(-1, size[0] * size[1]), index).reshape(-1, *size))
        return reduce(jnp.multiply, gathered).reshape(-1, _TILE**2)

    def integrate(self, model: Model, params: Params) -> Integrals:
        """Return the integrals."""
        z, volume = model.cosmology.redshift_and_volume(self.d_l_mpc, params)
        s = jnp.log1p(z)
        ln_m = self.ln_m_det - s[:, None]
        m, m_det = jnp.exp(ln_m), jnp.exp(self.ln_m_det)
        sources = Sources(
            m[:, :, None], m[:, None], z[:, None, None], ln_m[:, :, None], ln_m[:, None], s[:, None, None],
            {}, lambda mass: self.step * (jnp.asarray(mass) / _PIVOT_MSUN) ** _WARP,
        )  # fmt: skip
        jacobian = (m_det * (volume / self.reference_volume)[:, None])[:, :, None], m_det[:, None]
        terms = _evaluate_terms(model, sources, params)
        values = reduce(
            jnp.add, (self._gather_tiles([*jacobian, *x], is_smooth=model.is_smooth) for x in terms)
        )

        def contract(power: int, values: Array, lattice: LatticeEstimator) -> tuple[Array, Array]:
            powers = values**power
            return lattice.events.multiply(powers, power), jnp.vdot(lattice.selection[power - 1], powers)

        squares = skip_zero_cotangent(partial(contract, 2), values, self)
        return Integrals(*map(Sums, contract(1, values, self), squares))
