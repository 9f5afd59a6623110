"""The per-sample estimator: the population evaluated at every posterior sample and injection.

It supports any model. Its streaming form holds one batch of samples in memory at a time.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.devices import ONE_DEVICE, Devices
from sirenkit._internal.parallel import (
    is_cpu_backend,
    jit_single_threaded,
    map_in_batches,
    map_in_threads,
    map_over_batch,
)
from sirenkit._internal.types import Floats, Indices, Params
from sirenkit.catalog.dataset import COLUMN_PRIOR, Dataset
from sirenkit.cosmology.interpolation import DistanceSeries, evaluate_chebyshev
from sirenkit.likelihood.poisson import Integrals
from sirenkit.populations import Model, Sources

_BLOCK_SIZE = 128  # samples of one group that are summed together
_CHUNK_SIZE = 64  # blocks in one step of the loop: few enough to stay in a CPU's cache
_BATCH_SIZE = 2**21  # samples in memory at once, of 48 bytes each
_MAX_KEPT_BATCHES, _ACCELERATOR_DRAW_COUNT = 2, 16  # between passes, and parameter sets in one call

MomentsFn = Callable[[Array], tuple[Array, ...]]
"""From the terms to the quantities that are summed."""


class PaddedSamples(NamedTuple):
    """Samples in blocks that are padded with zero weights. ``weight`` includes a factor d_L^2."""

    ln_m1_det: Array
    ln_m2_det: Array
    m1_det: Array
    m2_det: Array
    distance_coordinate: Array
    weight: Array
    columns: dict[str, Array]

    def compute_terms(self, model: Model, params: Params, coefficients: tuple[Array, Array]) -> Array:
        """Return each sample's term, given the coefficients of the distance series."""
        # The barriers keep XLA from fusing all this into one loop that it cannot vectorise.
        ln_m1, ln_m2, m1, m2, coordinate, weight, columns = jax.lax.optimization_barrier(self)
        series = tuple(evaluate_chebyshev(values, coordinate) for values in coefficients)
        s, ln_volume = jax.lax.optimization_barrier(series)
        scale = jnp.exp(-s)
        sources = Sources(m1 * scale, m2 * scale, 1 / scale - 1, ln_m1 - s, ln_m2 - s, s, columns)
        return model.evaluate_unit_rate(sources, params) * jnp.exp(ln_volume) * weight


def _compute_powers(terms: Array) -> tuple[Array, Array]:
    return terms, terms**2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ExactEstimator:
    """``samples`` of shape (chunks, blocks, 128), and the ``group`` of each block."""

    samples: PaddedSamples
    group: Array
    group_count: int = field(metadata={"static": True})
    series: DistanceSeries = field(metadata={"static": True})

    @staticmethod
    def supports(model: Model, dataset: Dataset) -> bool:
        """Return True: this is the fallback for every model."""
        return True

    @staticmethod
    def choose_resolution(model: Model, dataset: Dataset) -> float:
        """Return 1, since there is nothing to refine."""
        return 1.0

    @classmethod
    def build(cls, model: Model, dataset: Dataset, *_: Any) -> "ExactEstimator":
        """Return the estimator of all the samples at once, on one device."""
        return _Batching.from_dataset(dataset, 1).build_batch(0)[1]

    def map_terms(self, map_fn: Callable[[Array], Any], model: Model, params: Params) -> Any:
        """Apply ``map_fn`` to each chunk's terms, and stack the results."""
        coefficients = self.series.compute_coefficients(model.cosmology, params)

        @jax.checkpoint  # a gradient then stores no intermediate value of every sample
        def map_chunk(chunk: PaddedSamples) -> Any:
            return map_fn(chunk.compute_terms(model, params, coefficients))

        return jax.lax.map(map_chunk, self.samples)

    def sum_moments(self, moments_fn: MomentsFn, model: Model, params: Params) -> list[Array]:
        """Return the sum of each moment in each group."""
        sums = self.map_terms(lambda x: [y @ jnp.ones(_BLOCK_SIZE) for y in moments_fn(x)], model, params)
        return [jax.ops.segment_sum(values.ravel(), self.group, self.group_count) for values in sums]

    def integrate(self, model: Model, params: Params) -> Integrals:
        """Return the integrals."""
        return Integrals.from_groups(*self.sum_moments(_compute_powers, model, params))


class _Batching(NamedTuple):
    """The blocks of all groups, split into batches of one shape. Group i ends before block ``ends[i]``."""

    dataset: Dataset
    ends: Indices
    shape: tuple[int, int]

    @classmethod
    def from_dataset(cls, dataset: Dataset, batch_count: int) -> "_Batching":
        ends = np.cumsum(-(-dataset.group_sizes // _BLOCK_SIZE))
        block_count = -(-int(ends[-1]) // batch_count)
        chunk_size = _CHUNK_SIZE if is_cpu_backend() else block_count
        return cls(dataset, ends, (-(-block_count // chunk_size), chunk_size))

    def build_batch(self, index: int, device: Any = None) -> tuple[int, ExactEstimator]:
        """Return a batch's first group, and the batch with its groups counted from that one."""
        block_count = math.prod(self.shape)
        names = [name for name in self.dataset.injections.columns if name != COLUMN_PRIOR]
        # A power of two lets similar catalogues share compiled code.
        series = DistanceSeries(float(2 ** np.ceil(np.log2(self.dataset.distance_range_mpc[1]))))
        find_group = partial(np.searchsorted, self.ends[:-1], side="right")
        group = find_group(index * block_count + np.arange(block_count))
        starts = np.arange(0, self.ends[-1], block_count)
        table, end = np.empty((6 + len(names), block_count * _BLOCK_SIZE)), 0
        for i, count in Counter(group.tolist()).items():
            samples, size = self.dataset.groups[i], count * _BLOCK_SIZE
            rows = (
                (index * block_count - (self.ends[i - 1] if i else 0)) * _BLOCK_SIZE + end + np.arange(size)
            )
            # Padding repeats a real sample with no weight, since a model may be undefined elsewhere.
            ln_m1, ln_m2, d_l_mpc, weight, columns = samples.take(np.minimum(rows, len(samples.weight) - 1))
            weight = np.where(rows < len(samples.weight), weight * d_l_mpc**2, 0.0)
            masses, further = (ln_m1, ln_m2, np.exp(ln_m1), np.exp(ln_m2)), map(columns.get, names)
            table[:, end : end + size], end = (
                (*masses, series.to_coordinate(d_l_mpc), weight, *further),
                end + size,
            )
        arrays: Any = table.reshape(-1, *self.shape, _BLOCK_SIZE)
        padded = PaddedSamples._make([*arrays[:6], dict(zip(names, arrays[6:], strict=True))])
        group_count = int((find_group(starts + block_count - 1) - find_group(starts)).max()) + 1
        padded, local_group = jax.device_put((padded, group - group[0]), device)
        return int(group[0]), ExactEstimator(padded, local_group, group_count, series)


@lru_cache(maxsize=8)
def _compile_moments(moments_fn: MomentsFn, model: Model) -> Callable[..., Array]:
    return jit_single_threaded(
        lambda batch, draws: map_over_batch(
            lambda x: jnp.array(batch.sum_moments(moments_fn, model, x)), draws
        )
    )


class Summation:
    """Sums over a dataset's samples, on all cores. A dataset that fits in two batches is packed only once."""

    def __init__(self, model: Model, dataset: Dataset, devices: Devices = ONE_DEVICE) -> None:
        self._model, self._dataset, self._devices = model, dataset, devices
        self._batch_count = -(-int(dataset.group_sizes.sum()) // (_BATCH_SIZE * devices.size)) * devices.size
        self._batching = _Batching.from_dataset(dataset, self._batch_count)
        self._packed: dict[int, list[tuple[int, ExactEstimator]]] = {}

    def iterate_batches(self) -> Iterator[list[tuple[int, ExactEstimator]]]:
        """Yield this process's batches with their first groups, one for each of its devices at a time."""
        for start in range(0, self._batch_count, self._devices.size):
            local = self._devices.local.items()
            batches = self._packed.get(start) or [self._batching.build_batch(start + i, x) for i, x in local]
            if self._batch_count <= _MAX_KEPT_BATCHES * self._devices.size:
                self._packed[start] = batches
            yield batches

    def sum_moments(self, moments_fn: MomentsFn, draws: Sequence[Params]) -> Floats:
        """Return sums of shape (draws, moments, groups), from one pass over the samples."""
        sum_fn, group_count = _compile_moments(moments_fn, self._model), len(self._dataset.groups)
        totals, size = np.empty(0), 1 if is_cpu_backend() else _ACCELERATOR_DRAW_COUNT
        for batches in self.iterate_batches():
            results = map_in_threads(lambda x: map_in_batches(partial(sum_fn, x[1]), draws, size), batches)
            for (first, batch), sums in zip(batches, map(np.array, results), strict=True):
                totals = totals if totals.size else np.zeros((*sums.shape[:2], group_count))
                totals[..., first : first + batch.group_count] += sums[..., : group_count - first]
        return self._devices.all_gather(totals).sum(axis=0)

    def integrate(self, draws: Sequence[Params]) -> Integrals:
        """Return the integrals with a leading axis of ``draws``."""
        sums = self.sum_moments(_compute_powers, draws)
        return Integrals.from_groups(sums[:, 0], sums[:, 1])


def integrate_exactly(
    model: Model, dataset: Dataset, draws: Sequence[Params], devices: Devices = ONE_DEVICE
) -> Integrals:
    """Return the integrals with a leading axis of ``draws``."""
    return Summation(model, dataset, devices).integrate(draws)


def differentiate_exactly(
    value_fn: Callable[[Integrals], Array], model: Model, dataset: Dataset, params: Params, devices: Devices
) -> Floats:
    """Return the gradient of a function of the integrals' totals, in the model's concatenated vectors."""
    summation = Summation(model, dataset, devices)
    total, squares = summation.sum_moments(_compute_powers, [params])[0]
    cotangent = np.asarray(jax.jit(jax.grad(lambda x: value_fn(Integrals.from_groups(x, squares))))(total))

    @jit_single_threaded
    @jax.grad
    def differentiate_batch(vectors: list[Array], batch: ExactEstimator, weights: Array) -> Array:
        updated = {**params, **dict(zip(model.vector_sizes, vectors, strict=True))}
        return batch.sum_moments(_compute_powers, model, updated)[0] @ weights

    vectors, gradients = [params[name] for name in model.vector_sizes], []
    for batches in summation.iterate_batches():
        for first, batch in batches:
            weights = np.pad(cotangent[first:], (0, batch.group_count))[: batch.group_count]
            gradients.append(np.concatenate(differentiate_batch(vectors, batch, weights)))
    return devices.all_gather(np.sum(gradients, axis=0)).sum(axis=0)
