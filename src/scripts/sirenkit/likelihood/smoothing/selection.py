"""The selection function as a fit to the injections, and the quadrature that replaces them in a likelihood.

The fit is log-linear, so it reproduces the injections' sum for any smooth population. It differs from that
sum only where a population has finer structure than the detection probability, and the sum is mostly noise.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sirenkit._internal.types import Floats
from sirenkit.catalog.dataset import Dataset, WeightedSamples
from sirenkit.likelihood.smoothing.coordinates import Coordinates
from sirenkit.likelihood.smoothing.quadrature import draw_quadrature
from sirenkit.likelihood.smoothing.regression import PoissonRegression

MIN_INJECTIONS = 1000

# Each term's degree in chirp mass, mass ratio and distance.
_DEGREES = np.array([x for x in product(range(11), range(5), range(11)) if np.dot(x, (1, 2, 1)) <= 10]).T
_DRAW_DEGREES = np.array([x for x in product(range(7), range(4), range(4)) if np.dot(x, (1, 2, 2)) <= 6]).T
_DRAW_PENALTY = 0.1  # times the squared degree; it bounds the polynomial where injections are sparse
_LOG2_NODE_COUNTS = (16, 20)
_LOG2_FIT_NODE_COUNT, _FIT_DENSITY_POWER = 15, 0.4  # nodes must outnumber the injections where those are few
_MAX_STEP = 0.5  # of the last Newton step, in ln(probability) at any node
_CHUNK_SIZE = 2**13
_PERTURBATION_COUNT, _PERTURBED_NODE_COUNT = 48, 2**12


class SmoothSelection(NamedTuple):
    """The fitted selection function.

    Attributes:
        nodes: A quadrature whose weights take the place of the injections' weights.
        variance_scale: The nodes' sum of squared terms, times this, is the one expected of the injections.
        perturbations: The leading nodes, and then copies whose weights hold independent errors of the fit.
            The squared sums of the copies add up to the variance of the first sum.
        parameter_count: The effective number of parameters that cross-validation chose.
    """

    nodes: WeightedSamples
    variance_scale: float
    perturbations: list[WeightedSamples]
    parameter_count: float

    def apply(self, dataset: Dataset) -> Dataset:
        """Return the dataset with the quadrature in place of its injections."""
        normalization = dataset.normalization._replace(selection_variance_scale=self.variance_scale)
        return replace(dataset, injections=self.nodes, normalization=normalization)

    def to_record(self) -> dict[str, Any]:
        """Return its size as JSON values."""
        return {"parameters": self.parameter_count, "nodes": len(self.nodes.weight)}


def _fit_draw_density(
    injections: WeightedSamples, coordinates: Coordinates
) -> Callable[[WeightedSamples], Floats]:
    """Return a smooth approximation of one over the injections' weights.

    The regression is unbiased with any such function, and most precise with one that equalises the weights.
    """

    def build_design(x: WeightedSamples) -> Floats:
        free = np.log(x.d_l_mpc), x.ln_m1_det, *coordinates.spins.list_draw_terms(x)
        return np.column_stack([*free, coordinates.build_basis(x, _DRAW_DEGREES)])

    penalty = _DRAW_PENALTY * _DRAW_DEGREES.sum(axis=0) ** 2
    gram = np.diag(np.append([1e-9] * (build_design(injections.take(slice(1))).size - len(penalty)), penalty))
    response = np.zeros(len(gram))
    for chunk in injections.iterate_chunks(_CHUNK_SIZE):
        design = build_design(chunk)
        gram, response = gram + design.T @ design, response - np.log(chunk.weight) @ design
    coefficients = np.linalg.solve(gram, response)
    return lambda x: np.exp(build_design(x) @ coefficients)


def smooth_selection(injections: WeightedSamples) -> SmoothSelection:
    """Fit the detection probability to at least ``MIN_INJECTIONS`` found injections. It is deterministic."""
    coordinates = Coordinates.from_injections(injections)
    points, density_fn = coordinates.to_cube(injections), _fit_draw_density(injections, coordinates)
    degrees, spin_count = _DEGREES, len(coordinates.spins.edges)
    if spin_count:
        degrees = np.hstack([np.pad(degrees, ((0, 1), (0, 0))), coordinates.spins.list_degrees()])

    def iterate_terms(samples: WeightedSamples) -> Iterator[tuple[Floats, Floats]]:
        for chunk in samples.iterate_chunks(_CHUNK_SIZE):
            yield coordinates.build_basis(chunk, degrees), chunk.weight * density_fn(chunk)

    moments, products = np.zeros(degrees.shape[1]), np.zeros((degrees.shape[1],) * 2)
    for basis, weight in iterate_terms(injections):
        basis *= weight[:, None]
        moments, products = moments + basis.sum(axis=0), products + basis.T @ basis
    scale = moments[0] / products[0, 0]  # makes the total weight equal to its variance, as for counts
    coarse = coordinates.from_cube(
        *draw_quadrature(points, _LOG2_FIT_NODE_COUNT, _FIT_DENSITY_POWER, spin_count)
    )
    basis, weight = map(np.concatenate, zip(*iterate_terms(coarse), strict=True))
    regression = PoissonRegression(scale * moments, scale**2 * products, basis, scale * weight, degrees)
    coefficients, penalty = regression.fit()
    covariance = np.linalg.inv(regression.differentiate(coefficients)[1] + np.diag(penalty))

    # A Newton step on the final nodes cancels the error of both quadratures for every smooth population.
    log2_count = int(np.clip(np.ceil(np.log2(len(points))), *_LOG2_NODE_COUNTS))
    nodes = coordinates.from_cube(*draw_quadrature(points, log2_count, extra_count=spin_count))
    fitted = sum(weight * np.exp(basis @ coefficients) @ basis for basis, weight in iterate_terms(nodes))
    step = covariance @ (scale * (moments - fitted) - penalty * coefficients)
    bases = (coordinates.build_basis(chunk, degrees) for chunk in nodes.iterate_chunks(_CHUNK_SIZE))
    ln_probability = np.concatenate(
        [x @ coefficients + (x @ step).clip(-_MAX_STEP, _MAX_STEP) for x in bases]
    )
    nodes = nodes._replace(weight=nodes.weight * np.exp(ln_probability))

    leading, rng = nodes.take(slice(_PERTURBED_NODE_COUNT)), np.random.default_rng(0)
    errors = rng.multivariate_normal(0 * penalty, covariance / _PERTURBATION_COUNT, _PERTURBATION_COUNT)
    factors = errors @ coordinates.build_basis(leading, degrees).T
    return SmoothSelection(
        nodes,
        float(2**log2_count / (scale * moments[0])),
        [leading, *(leading._replace(weight=leading.weight * factor) for factor in factors)],
        float(len(penalty) - penalty @ covariance.diagonal()),
    )
