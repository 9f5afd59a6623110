"""The estimator for factors that read further columns, such as spins, around an estimator of the others.

A group's sum is that of the other factors, with the column factors held at a reference, times the change of
those, averaged over a histogram of its columns. That is exact if either kind stays at the reference. To
follow their correlation, a group can be divided into parts. A column factor gets the masses of its
part's centre.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.devices import Devices
from sirenkit._internal.parallel import map_in_threads
from sirenkit._internal.types import Floats, Indices, Params
from sirenkit.catalog import Samples
from sirenkit.catalog.dataset import COLUMN_PRIOR, Dataset, LazySequence, WeightedSamples
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.catalog.matching import compute_reference_weights
from sirenkit.catalog.spins import compute_chi_eff
from sirenkit.catalog.types import COMPONENT_SPINS
from sirenkit.likelihood.estimators.sparse import skip_zero_cotangent
from sirenkit.likelihood.poisson import FLOOR, Estimator, Integrals
from sirenkit.populations import Model, Sources

_CELL_COUNT, _MAX_BIN_COUNT = 1300, 256  # in all columns, and in one
_INJECTION_PART_FACTOR = 32  # times as many parts as an event, for a factor that reads the masses
_MIN_PART_SIZE, _CHUNK_SIZE = 32, 2**11
_PRIOR_FRACTION = 0.01  # of a reference, so that no sample has zero weight


def _reads_masses(model: Model) -> bool:
    """Return whether the column factors depend on the masses or the redshift."""

    def evaluate(params: Params) -> Array:
        sources = Sources.from_values(*np.ones((3, 2, 1)))._replace(
            columns=dict.fromkeys(model.columns, jnp.ones((1, 1)))
        )
        return model.select_column_factors().evaluate_unit_rate(sources, params) * jnp.ones((1, 1))

    return jax.eval_shape(evaluate, dict.fromkeys(model.priors, 1.0)).size > 1


def _approximate_source_frame(samples: WeightedSamples) -> Floats:
    """Return ln m1, ln m2 and ln(1 + z) in a typical cosmology, of shape (3, n)."""
    shift = np.log1p(LAL_PLANCK15.compute_redshift(samples.d_l_mpc))
    return np.array([samples.ln_m1_det - shift, samples.ln_m2_det - shift, shift])


def _get_split_features(samples: WeightedSamples, names: Sequence[str], reads_masses: bool) -> Floats:
    """Return the quantities in which a part should be compact, of shape (n, features)."""
    if reads_masses:
        return _approximate_source_frame(samples).T
    if set(names) >= set(COMPONENT_SPINS):  # of which only chi_eff correlates with masses and distance
        spins = (samples.columns[name] for name in COMPONENT_SPINS)
        return compute_chi_eff(np.exp(samples.ln_m2_det - samples.ln_m1_det), *spins)[:, None]
    return np.column_stack([samples.columns[name] / (samples.columns[name].std() + FLOOR) for name in names])


def _split_rows(features: Floats, weights: Floats, rows: Indices, part_count: int) -> list[Indices]:
    """Halve the rows' weight along the principal axis of their ``features``, into so many parts."""
    if part_count < 2 or len(rows) < 2 * _MIN_PART_SIZE:
        return [rows]
    axis = np.linalg.eigh(np.atleast_2d(np.cov(features[rows].T)))[1][:, -1]
    rows = rows[np.argsort(features[rows] @ axis, kind="stable")]
    middle = np.searchsorted(weights[rows].cumsum(), weights[rows].sum() / 2)
    halves = np.split(rows, [middle.clip(_MIN_PART_SIZE, len(rows) - _MIN_PART_SIZE)])
    return [part for half in halves for part in _split_rows(features, weights, half, part_count // 2)]


@partial(jax.jit, static_argnums=0)
def _average_factors(model: Model, samples: WeightedSamples, draws: Params) -> Array:
    def evaluate(params: Params) -> Array:
        m1_det, m2_det = jnp.exp(samples.ln_m1_det), jnp.exp(samples.ln_m2_det)
        sources, volume = model.locate_sources(m1_det, m2_det, samples.d_l_mpc, params)
        rate = params[model.amplitude] * volume * model.marginalize().evaluate_unit_rate(sources, params)
        density = model.select_column_factors().evaluate_unit_rate(
            sources._replace(columns=samples.columns), params
        )
        return jnp.array(jnp.broadcast_arrays(rate, density))

    return jax.lax.map(evaluate, draws).mean(axis=0)


def _compute_reference(model: Model, samples: WeightedSamples, draws: Params | None) -> tuple[Floats, Floats]:
    """Return the factors without and with columns at each sample, averaged over ``draws``.

    Without draws, mergers are uniform in volume and in ln m, and the columns follow their prior.
    """
    m1_det, m2_det, count = np.exp(samples.ln_m1_det), np.exp(samples.ln_m2_det), len(samples.weight)
    rate = compute_reference_weights(Samples(m1_det, m2_det, samples.d_l_mpc, np.ones(count)))
    density = samples.columns[COLUMN_PRIOR]
    if draws is None:
        return rate, density
    chunks = np.resize(np.arange(count), (-(-count // _CHUNK_SIZE), _CHUNK_SIZE))
    means = np.hstack([_average_factors(model, samples.take(rows), draws) for rows in chunks])[:, :count]
    weight = samples.weight * density
    rate *= (means[0] @ weight + FLOOR) / (rate @ weight)
    return means[0] + _PRIOR_FRACTION * rate, means[1] + _PRIOR_FRACTION * density


class _Cells(NamedTuple):
    """The inner edges of each column's bins, and the mean value in each bin."""

    edges: dict[str, Floats]
    means: list[Floats]

    @classmethod
    def from_dataset(cls, dataset: Dataset, names: Sequence[str]) -> "_Cells":
        """Return bins of each column, between those of equal width and those of equal size."""
        count, edges, means = min(round(_CELL_COUNT ** (1 / len(names))), _MAX_BIN_COUNT), {}, []
        events = (dataset.events[i] for i in range(0, len(dataset.events), len(dataset.events) // 64 + 1))
        examples = [dataset.injections.take(slice(2**16)), *(event.take(slice(2**10)) for event in events)]
        for name in names:
            values = np.sort(np.concatenate([samples.columns[name] for samples in examples]))
            levels = np.linspace(0, 1, len(values)) + (values - values[0]) / (np.ptp(values) + FLOOR)
            limits = np.interp(np.linspace(0, levels[-1], count + 1), levels, values)
            edges[name], index = limits[1:-1], limits[1:-1].searchsorted(values)
            sizes, centers = np.bincount(index, None, count), (limits[1:] + limits[:-1]) / 2
            means.append(np.where(sizes, np.bincount(index, values, count) / sizes.clip(1), centers))
        return cls(edges, means)

    def summarize(self, samples: WeightedSamples, rate: Floats, density: Floats) -> tuple[Floats, Floats]:
        """Return the histograms of the terms without ``density`` and their squares, and the centre."""
        shape, weight = tuple(map(len, self.means)), samples.weight * rate
        weight = weight / (weight @ density)
        cell = np.ravel_multi_index(
            [x.searchsorted(samples.columns[k]) for k, x in self.edges.items()], shape
        )
        terms, coordinates = weight * density, _approximate_source_frame(samples)
        histograms = [np.bincount(cell, weight**k, np.prod(shape)) / np.sum(terms**k) for k in (1, 2)]
        center = coordinates @ terms
        width = np.sqrt(6 * np.sum((coordinates - center[:, None])[:2] ** 2 @ terms))  # of a uniform cell
        return np.array(histograms), np.array(
            [*center[:2] + center[2], LAL_PLANCK15.compute_distance_mpc(np.expm1(center[2])), width + 1e-6]
        )


def _average_cells(power: int, terms: list[list[Array]], histograms: Array) -> Array:
    """Return each part's sum of ``histograms`` times a power of a sum of products.

    Unless a factor varies with both the cell and the part, that is one matrix product.
    """
    if any(factor.ndim == 2 and factor.shape[1] > 1 for factor in chain(*terms)):
        return (histograms * sum(map(math.prod, terms)) ** power).sum(axis=0)
    products, ones = [[*chain(*choice)] for choice in product(terms, repeat=power)], jnp.ones(len(histograms))
    by_cell = jnp.array(
        [math.prod((x[:, 0] for x in factors if x.ndim == 2), start=ones) for factors in products]
    )
    sums = jax.lax.optimization_barrier(by_cell) @ histograms
    return jnp.asarray(
        sum(
            math.prod((x for x in factors if x.ndim < 2), start=row)
            for row, factors in zip(sums, products, strict=True)
        )
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ColumnEstimator:
    """The estimator of the parts, and their histograms.

    Attributes:
        marginal: That of the factors without columns. Its injections are the last part.
        group: That of each part; shape (parts,).
        columns: The values in each cell; shape (cells, 1).
        histograms: Of the weights and of their squares; each of shape (cells, parts).
        centers: Each part's mean ln m1_det, ln m2_det and distance, and its width in ln m; shape (4, parts).
    """

    marginal: Any
    group: Array
    columns: dict[str, Array]
    histograms: tuple[Array, Array]
    centers: Array
    group_count: int = field(metadata={"static": True})

    @classmethod
    def build(
        cls,
        model: Model,
        dataset: Dataset,
        reference: Params | None,
        part_count: int,
        build_fn: Callable[[Model, Dataset], Estimator],
        devices: Devices,
    ) -> "ColumnEstimator":
        """Compress ``part_count`` parts of each event by ``build_fn``, about some ``reference`` draws."""
        groups, cells, reads_masses = (
            dataset.groups,
            _Cells.from_dataset(dataset, model.columns),
            _reads_masses(model),
        )

        def divide_group(index: int) -> list[tuple[Any, ...]]:
            samples, factor = (
                groups[index],
                _INJECTION_PART_FACTOR if reads_masses and index == len(groups) - 1 else 1,
            )
            rate, density = _compute_reference(model, samples, reference)
            features = _get_split_features(samples, model.columns, reads_masses)
            # Parts in the masses do not follow the reference, so that a new one needs no compilation.
            weights = np.ones(len(rate)) if reads_masses else samples.weight * rate * density
            return [
                (index, rows, density[rows], *cells.summarize(samples.take(rows), rate[rows], density[rows]))
                for rows in _split_rows(features, weights, np.arange(len(rate)), factor * part_count)
            ]

        def get_part(part: tuple[Any, ...]) -> WeightedSamples:
            samples = groups[part[0]].take(part[1])
            return samples._replace(weight=samples.weight * part[2], columns={})

        parts = [part for group in map_in_threads(divide_group, range(len(groups))) for part in group]
        divided = replace(dataset, events=LazySequence(get_part, parts[:-1]), injections=get_part(parts[-1]))
        group, histograms, centers = (np.stack([part[i] for part in parts], axis=-1) for i in (0, 3, 4))
        columns = (values.reshape(-1, 1) for values in np.meshgrid(*cells.means, indexing="ij"))
        arrays = devices.replicate(
            (group, dict(zip(model.columns, columns, strict=True)), tuple(histograms), centers)
        )
        return cls(build_fn(model.marginalize(), divided), *arrays, group_count=len(groups))  # type: ignore[misc]

    def integrate(self, model: Model, params: Params) -> Integrals:
        """Return the integrals."""
        ln_m1_det, ln_m2_det, d_l_mpc, width = self.centers
        sources = model.locate_sources(jnp.exp(ln_m1_det), jnp.exp(ln_m2_det), d_l_mpc, params)[0]
        sources = sources._replace(columns=self.columns, spacing_fn=lambda mass: width)
        terms = jax.lax.optimization_barrier(model.select_column_factors().evaluate_terms(sources, params))
        changes = (
            _average_cells(1, terms, self.histograms[0]),
            skip_zero_cotangent(partial(_average_cells, 2), terms, self.histograms[1]),
        )
        parts = jax.tree.map(jnp.append, *self.marginal.integrate(model.marginalize(), params))
        sums = (
            jax.ops.segment_sum(x * y, self.group, self.group_count)
            for x, y in zip(parts, changes, strict=True)
        )
        return Integrals.from_groups(*sums)
