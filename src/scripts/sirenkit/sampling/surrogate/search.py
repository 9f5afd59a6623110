"""A search for separate modes, which tempering can lose, by descents from draws of the prior."""

from collections.abc import Sequence

import numpy as np

from sirenkit._internal.types import Floats
from sirenkit.sampling.optimization import estimate_covariance_factor, find_mode
from sirenkit.sampling.surrogate.learning import ROUND_SIZE, Learner
from sirenkit.sampling.surrogate.region import Region, assign_regions

_START_COUNT, _MAX_REGIONS = 24, 5
_MAX_MODE_ERROR = 3.0  # of a surrogate's potential at a mode that it covers
_MIN_LOG_MASS = -6.0  # of a further mode, relative to the first region, by Laplace's approximation


def _find_minima(learner: Learner, region: Region, starts: Floats) -> list[tuple[float, Floats]]:
    """Return the minima outside the region's core and under its typical potential, lowest first."""
    gaussian, evaluator = region.gaussian, learner.evaluator
    radius = np.median(gaussian.compute_radii(region.typical.position))

    def is_in_core(position: Floats) -> bool:
        return bool(gaussian.compute_radii(position) < radius)

    def descend(start: Floats) -> tuple[float, Floats, int]:
        gradient_count = 0

        def evaluate(position: Floats) -> tuple[float, Floats]:
            nonlocal gradient_count
            gradient_count += 1
            return evaluator.evaluate_one(position)

        return *find_mode(evaluate, start, gaussian.factor, is_in_core), gradient_count

    results, ceiling = (
        learner.map_jobs(descend, starts, gaussian, radius),
        np.median(region.typical.potential),
    )
    learner.algorithm.gradient_count += sum(int(result[2]) for result in results)
    minima = [(float(value), mode) for value, mode, _ in results if value < ceiling and not is_in_core(mode)]
    return sorted(minima, key=lambda minimum: minimum[0])


def _is_covered(regions: Sequence[Region], potential: float, mode: Floats) -> bool:
    region = regions[assign_regions(regions, mode[None])[0]]
    radii = region.gaussian.compute_radii(np.vstack([mode, region.typical.position]))
    error = region.compute_potential(mode[None])[0] - potential
    return bool(radii[0] <= radii[1:].max() and error < _MAX_MODE_ERROR)


def find_regions(learner: Learner, first: Region, prior_draws: Floats) -> list[Region] | None:
    """Return ``first`` and a region for each further mode of significant mass, if all can be learned."""
    regions, min_log_mass = [first], learner.log_masses.mean() + _MIN_LOG_MASS
    for potential, mode in _find_minima(learner, first, prior_draws[:_START_COUNT]):
        if _is_covered(regions, potential, mode):
            continue
        factor = estimate_covariance_factor(learner.evaluator.evaluate_one, mode, len(mode))
        if np.linalg.slogdet(np.sqrt(2 * np.pi) * factor)[1] - potential < min_log_mass:
            continue
        draws = mode + learner.algorithm.rng.standard_normal((ROUND_SIZE, len(mode))) @ factor.T
        region = learner.learn(Region.from_draws(first.reference, learner.evaluate(draws)))
        if region is None or len(regions) == _MAX_REGIONS:
            return None
        regions.append(region)
    return regions
