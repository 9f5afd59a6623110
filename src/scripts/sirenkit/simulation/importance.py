"""Adaptive importance sampling in a few dimensions, from a mixture of Student's t distributions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from sirenkit._internal.resampling import compute_effective_size, resample_systematic
from sirenkit._internal.types import Floats

_DOF = 7.0  # degrees of freedom; heavy tails keep the weights bounded
_DEFENSIVE_WEIGHT = 0.03  # in a fitted mixture, that of one broad component that covers all the others
_FIT_POINT_COUNT = 2000
_FIT_STEP_COUNT = 8
_TARGET_EFFICIENCY = 0.12  # weights are tempered to it before a fit
_MAX_ADAPTATIONS = 20


def _temper_weights(ln_weights: Floats) -> Floats:
    """Return normalised weights, raised to the largest power up to 1 that gives the target efficiency."""

    def surplus_fn(power: float) -> float:
        return compute_effective_size(softmax(power * ln_weights)) - _TARGET_EFFICIENCY * len(ln_weights)

    return softmax(ln_weights * (1.0 if surplus_fn(1.0) >= 0 else brentq(surplus_fn, 0, 1, rtol=0.01)))


class Mixture(NamedTuple):
    """The weights (k,), centres (k, d) and Cholesky factors of the scale matrices (k, d, d) of k components.

    Its densities omit a constant that depends only on d.
    """

    weights: Floats
    centres: Floats
    factors: Floats

    @classmethod
    def from_widths(cls, centre: list[float], widths: list[float]) -> "Mixture":
        """Return one component, with these widths along the axes."""
        return cls(np.ones(1), np.array([centre]), np.diag(widths)[None])

    @classmethod
    def from_moments(cls, points: Floats, memberships: Floats) -> "Mixture":
        """Return a component for each row of weights (k, n) on the points (n, d), except the nearly empty."""
        sizes = memberships.sum(axis=1)
        is_kept = sizes >= min(2 * points.shape[1], sizes.max())
        memberships, sizes = memberships[is_kept], sizes[is_kept]
        centres = memberships @ points / sizes[:, None]
        offsets = points.T - centres[..., None]
        scales = (offsets * memberships[:, None]) @ offsets.swapaxes(1, 2) / sizes[:, None, None]
        # Fewer points give a less certain covariance, which is widened to match.
        scales += np.eye(points.shape[1]) * (scales / sizes[:, None, None] + 1e-14)
        return cls(sizes / sizes.sum(), centres, np.linalg.cholesky(scales))

    @classmethod
    def fit(cls, rng: np.random.Generator, points: Floats, ln_weights: Floats, size: int) -> "Mixture":
        """Fit up to ``size`` components, and a defensive one, by expectation-maximisation."""
        is_finite = np.isfinite(ln_weights)
        points, weights = points[is_finite], _temper_weights(ln_weights[is_finite])
        scale = min(compute_effective_size(weights), _FIT_POINT_COUNT) / _FIT_POINT_COUNT
        index, counts = np.unique_counts(resample_systematic(weights, _FIT_POINT_COUNT, rng.random()))
        points, weights = points[index], counts * scale
        broad = cls.from_moments(points, weights[None])
        # The initial centres are spread along the longest axis, so that separate modes each get one.
        order = np.argsort(points @ np.linalg.svd(broad.factors[0])[0][:, 0])
        centres = points[order[resample_systematic(weights[order], size, rng.random())]]
        mixture = cls(np.full(size, 1 / size), centres, broad.factors.repeat(size, axis=0) / 2)
        for _ in range(_FIT_STEP_COUNT):
            densities = mixture.evaluate_components(points)
            mixture = cls.from_moments(points, densities * (weights / densities.sum(axis=0)))
        mixture = mixture._replace(weights=mixture.weights * (1 - _DEFENSIVE_WEIGHT))
        defensive = cls(np.array([_DEFENSIVE_WEIGHT]), broad.centres, 1.5 * broad.factors)
        return cls(*map(np.concatenate, zip(mixture, defensive, strict=True)))

    def evaluate_components(self, points: Floats) -> Floats:
        """Return each component's density times its weight, of shape (k, n)."""
        inverse = np.linalg.inv(self.factors)
        scaled = inverse @ points.T - inverse @ self.centres[..., None]
        kernel = (1 + np.einsum("kdn,kdn->kn", scaled, scaled) / _DOF) ** (-(_DOF + points.shape[1]) / 2)
        return (self.weights * np.linalg.det(inverse))[:, None] * kernel

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Return independent points (count, d), and the log density at each."""
        index = rng.choice(len(self.weights), count, p=self.weights)
        steps = rng.standard_normal((count, self.centres.shape[1]))
        steps *= np.sqrt(_DOF / rng.chisquare(_DOF, (count, 1)))
        points = self.centres[index] + np.einsum("nij,nj->ni", self.factors[index], steps)
        return points, np.log(self.evaluate_components(points).sum(axis=0))

    def adapt(
        self, rng: np.random.Generator, ln_target_fn: Callable[[Floats], Floats], count: int, size: int
    ) -> "Mixture":
        """Refit ``size`` components to ``count`` weighted draws until they reach the target efficiency."""
        mixture = self
        for _ in range(_MAX_ADAPTATIONS):
            points, ln_density = mixture.draw(rng, count)
            ln_weights = ln_target_fn(points) - ln_density
            mixture = Mixture.fit(rng, points, ln_weights, size)
            if compute_effective_size(softmax(ln_weights)) > _TARGET_EFFICIENCY * count:
                break
        return mixture
