"""Weighted histograms of samples in source-frame bins, at every node of a grid in (H0, Om0)."""

from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.parallel import jit_single_threaded
from sirenkit._internal.types import Floats, Indices
from sirenkit.catalog.dataset import Dataset, WeightedSamples
from sirenkit.cosmology.interpolation import DistanceSeries
from sirenkit.populations.base import Model
from sirenkit.populations.binned.bins import Bins
from sirenkit.populations.binned.nodes import Nodes
from sirenkit.populations.equivalent import compute_lcdm_h0_range
from sirenkit.populations.priors import get_likely_range

_LN_H0_STEP = 0.08  # at unit resolution
_OM0_STEP = 0.25
_BATCH_SIZE, _CHUNK_SIZE = 256, 2**18  # samples
_UNIFORM_STEPS = np.array([0.6180339887, 0.4142135624])  # of an evenly spread sequence in the unit square


class CosmologyGrid(NamedTuple):
    """Even nodes in ln H0 and Om0, with the distance series at each: shape (2, nodes, degree + 1)."""

    ln_h0: Floats
    om0: Floats
    series: DistanceSeries
    coefficients: Floats

    @classmethod
    def from_priors(cls, model: Model, dataset: Dataset, resolution: float = 1.0) -> "CosmologyGrid":
        """Return a grid that spans the model's priors."""

        def build_axis(low: float, high: float, *, step: float) -> Floats:
            return np.linspace(low, max(high, low + 1e-6), int((high - low) * resolution / step) + 2)

        ln_h0 = build_axis(*np.log(compute_lcdm_h0_range(model, dataset)), step=_LN_H0_STEP)
        om0 = build_axis(*get_likely_range(model.priors["Om0"]), step=_OM0_STEP * np.sqrt(resolution))
        series = DistanceSeries(float(dataset.distance_range_mpc[1]))
        nodes = np.meshgrid(np.exp(ln_h0), om0, indexing="ij")
        return cls(ln_h0, om0, series, series.compute_lcdm_coefficients(*map(np.ravel, nodes)))

    def compute_basis(self, d_l_mpc: Floats) -> Floats:
        """Return the polynomials of the series at each distance, of shape (n, degree + 1)."""
        coordinate = self.series.to_coordinate(d_l_mpc)
        return np.asarray(np.polynomial.chebyshev.chebvander(coordinate, self.series.degree), float)

    def compute_ln_1pz(self, d_l_mpc: Floats, nodes: slice | list[int] = slice(None)) -> Floats:
        """Return ln(1 + z) of each distance at these nodes, of shape (nodes, n)."""
        return np.einsum("gc,nc->gn", self.coefficients[0, nodes], self.compute_basis(d_l_mpc))


@lru_cache(maxsize=4)
def _compile_binning(bins: Bins | Nodes) -> Callable[..., tuple[Array, Array]]:
    """Compile a function that returns each sample's cell and term at each node: (samples, nodes)."""

    def bin_batch(batch: Array, coefficients: Array) -> tuple[Array, Array]:
        ln_m1_det, ln_m2_det, weight, *uniforms = batch[:, :5].T[..., None]
        s, ln_volume = (batch[:, 5:] @ series for series in coefficients)
        sources = ln_m1_det - s, ln_m2_det - s, s
        mass_bin, redshift_bin, inside = bins.locate(*sources, *(uniforms if isinstance(bins, Nodes) else ()))
        cell = jnp.where(inside, redshift_bin * bins.shape[0] + mass_bin, 0).astype(int)
        return cell, jnp.where(inside, jnp.exp(ln_volume + 2 * s) * weight, 0.0)

    return jit_single_threaded(bin_batch)


def _build_batches(samples: WeightedSamples, grid: CosmologyGrid, copy_count: int) -> Floats:
    """Return each copy's ln masses, weight, two uniforms and polynomials, padded: (batches, 256, k)."""
    ln_m1_det, ln_m2_det, d_l_mpc, weight, _ = samples.take(np.arange(len(samples.weight)).repeat(copy_count))
    weight = weight * d_l_mpc**2 * np.exp(-ln_m1_det - ln_m2_det) / copy_count
    uniforms = np.outer(np.arange(len(weight)), _UNIFORM_STEPS) % 1
    table = np.column_stack([ln_m1_det, ln_m2_det, weight, uniforms, grid.compute_basis(d_l_mpc)])
    table = np.pad(table, ((0, -len(table) % _BATCH_SIZE), (0, 0)), mode="edge")
    table[len(weight) :, 2] = 0.0
    return table.reshape(-1, _BATCH_SIZE, table.shape[1])


def compute_histogram(
    samples: WeightedSamples, bins: Bins | Nodes, grid: CosmologyGrid, copy_count: int = 1
) -> tuple[Indices, Floats]:
    """Return the occupied cells, and the sums of weights and of squared weights in them.

    Cell c is redshift bin ``c // mass bins`` and mass bin ``c % mass bins``. The sums have shape
    (2, H0 nodes, Om0 nodes, cells). Each sample is divided into ``copy_count`` parts, which ``Nodes``
    locates separately.
    """
    node_count, coefficients = grid.coefficients.shape[1], jax.device_put(grid.coefficients.swapaxes(1, 2))
    # Each cell gets a row of sums when it is first occupied. Cell 0 also takes the samples in no bin.
    occupied, row = np.zeros(np.prod(bins.shape), bool), np.full(np.prod(bins.shape), -1)
    sums = np.zeros((2, 0, node_count))
    chunks = samples.iterate_chunks(_CHUNK_SIZE // copy_count)
    for batch in chain.from_iterable(_build_batches(chunk, grid, copy_count) for chunk in chunks):
        cell, term = map(np.asarray, _compile_binning(bins)(batch, coefficients))
        occupied[cell] = True
        count = np.count_nonzero(occupied)
        row[occupied & (row < 0)] = np.arange(row.max() + 1, count)
        if count > sums.shape[1]:
            sums = np.concatenate([sums, np.zeros((2, count, node_count))], axis=1)
        index = ((row * node_count).take(cell) + np.arange(node_count)).ravel()
        np.add.at(sums[0].reshape(-1), index, term.ravel())
        np.add.at(sums[1].reshape(-1), index, term.ravel() ** 2)
    cells = np.flatnonzero(occupied)
    sums[1] *= copy_count
    return cells, np.moveaxis(sums[:, row[cells]].reshape(2, -1, len(grid.ln_h0), len(grid.om0)), 1, -1)
