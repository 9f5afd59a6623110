"""One mode of a density, or several that overlap: the points known there, and the surrogate of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from sirenkit._internal.types import Floats, Indices
from sirenkit.sampling.importance import find_tempering_step
from sirenkit.sampling.surrogate.annealing import evaluate_surrogate
from sirenkit.sampling.surrogate.evaluation import EXCLUDED, Evaluations, concatenate_rows
from sirenkit.sampling.surrogate.network import MAX_POINTS, Gaussian, Points, Reference, fit_surrogate

_ROUND_EFFICIENCY = 0.12  # of the weights that take one round's draws to the next temperature
_MAX_ERROR = 1.5  # in the potential, that half the draws must stay within before the temperature falls
_MAX_TYPICAL_ERROR = 4.0
_TEMPERED_STEPS, _MIN_FINAL_STEPS = 1500, 4000  # of training; at the end there is one for each point
_RESTART_INVERSE_TEMPERATURE = 0.5


class Region(NamedTuple):
    """The state of learning. Tempering multiplies the potential's excess over the reference's.

    Attributes:
        points: The latest of the ``point_count`` that have been evaluated.
        typical: Draws at about this temperature, which set the scales.
        typical_excess: Their typical excess over the reference's potential.
        surrogate: The ``Surrogate``, if any, from when there were ``fitted_count`` points.
    """

    reference: Reference
    points: Evaluations
    typical: Evaluations
    point_count: int
    inverse_temperature: float = 0.0
    typical_excess: float = 0.0
    surrogate: Any = None
    fitted_count: int = 0

    @classmethod
    def from_draws(cls, reference: Reference, draws: Evaluations) -> "Region":
        """Start from draws that lie near a mode, at a temperature that lets them move."""
        region = cls(reference, draws, draws, len(draws.position), _RESTART_INVERSE_TEMPERATURE)
        return region._replace(typical_excess=float(np.median(region._compute_excess(draws))))

    @property
    def gaussian(self) -> Gaussian:
        """The mean and covariance of the typical draws."""
        return Gaussian.from_draws(self.typical.position)

    def _compute_excess(self, points: Evaluations) -> Floats:
        return points.potential - self.reference.compute_potential(points.position)

    def add_points(self, points: Evaluations) -> "Region":
        """Return the region with more points to fit."""
        latest = concatenate_rows(self.points, points).take(slice(-MAX_POINTS, None))
        return self._replace(points=latest, point_count=self.point_count + len(points.position))

    def compute_potential(self, position: Floats) -> Floats:
        """Return the surrogate of the tempered potential at positions of shape (n, size)."""
        if self.surrogate is None:
            return self.reference.compute_potential(position)
        return evaluate_surrogate(self.surrogate, position) + self.inverse_temperature * self.typical_excess

    def compute_log_weight(self, points: Evaluations) -> Floats:
        """Return ln of the tempered density over the surrogate's, which is 0 for a perfect fit."""
        tempered = self.reference.compute_potential(
            points.position
        ) + self.inverse_temperature * self._compute_excess(points)
        return self.compute_potential(points.position) - tempered

    def advance(self, draws: Evaluations) -> "Region | None":
        """Take the scales from the surrogate's ``draws`` and lower the temperature, if it fits them."""
        log_weight = self.compute_log_weight(draws)
        if np.median(abs(log_weight)) > _MAX_ERROR:
            return None
        typical = draws.take((log_weight > -_MAX_TYPICAL_ERROR) & (draws.potential < EXCLUDED))
        excess, max_step = self._compute_excess(typical), 1 - self.inverse_temperature
        step = max_step and find_tempering_step(-excess, max_step, _ROUND_EFFICIENCY)
        inverse_temperature, typical_excess = (
            1.0 if step == max_step else self.inverse_temperature + step,
            softmax(-step * excess) @ excess,
        )
        return self._replace(
            typical=typical, inverse_temperature=inverse_temperature, typical_excess=float(typical_excess)
        )

    def fit(self, rng: np.random.Generator, step_count: int = 0) -> "Region":
        """Return the region with a new surrogate of its points, by default trained to suit them."""
        position, excess = self.points.position, self._compute_excess(self.points) - self.typical_excess
        gradient = self.points.gradient - self.reference.compute_gradient(position)
        points = Points(position, self.inverse_temperature * excess, self.inverse_temperature * gradient)
        step_count = step_count or (
            _TEMPERED_STEPS if self.inverse_temperature < 1 else max(_MIN_FINAL_STEPS, len(position))
        )
        surrogate = fit_surrogate(self.reference, points, self.typical.position, step_count, rng)
        return self._replace(surrogate=surrogate, fitted_count=self.point_count)


def assign_regions(regions: Sequence[Region], position: Floats) -> Indices:
    """Return the index of each position's region, by the densities of Cauchy distributions."""
    costs = [
        (position.shape[1] + 1) / 2 * np.log1p(gaussian.compute_radii(position) ** 2)
        + np.log(gaussian.factor.diagonal()).sum()
        for gaussian in (region.gaussian for region in regions)
    ]
    return np.argmin(costs, axis=0)
