"""The coordinates in which the detection probability is smooth, and the region that the injections cover."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from sirenkit._internal.types import Floats, Indices, Mask
from sirenkit.catalog.dataset import WeightedSamples
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.likelihood.smoothing.spins import SpinCoordinates

_HORIZON_DEGREES = (5, 2)  # in chirp mass and in mass ratio


def _compute_limit_coordinates(samples: WeightedSamples) -> Floats:
    """Return the quantities in which a draw may have an edge, of shape (limits, n).

    Source-frame masses are in the cosmology in which the LVK limits its injections.
    """
    ln_m1, ln_m2, d_l_mpc, *_ = samples
    masses = np.array([ln_m1, ln_m2, samples.ln_chirp_mass_det, np.logaddexp(ln_m1, ln_m2)])
    return np.vstack([masses, masses - np.log1p(LAL_PLANCK15.compute_redshift(d_l_mpc)), d_l_mpc])


class Coordinates(NamedTuple):
    """A map from the unit cube to ln m1, ln(m1 / m2), and the distance over a typical one for these masses.

    The signal-to-noise ratio falls as 1 / distance, so the detection probability is nearly a function of
    the third coordinate alone.

    Attributes:
        limits: The range of the injections in each of ``_compute_limit_coordinates``; shape (2, limits).
        max_ln_ratio: Their maximum ln(m1 / m2).
        horizon: The coefficients of ln of the distance at which the third coordinate is 1.
        spins: The further coordinates of injections with spins.
    """

    limits: Floats
    max_ln_ratio: float
    horizon: Floats
    spins: SpinCoordinates

    @classmethod
    def from_injections(cls, injections: WeightedSamples) -> "Coordinates":
        """Return the coordinates in which the injections just fit in the cube."""
        values = np.hstack([_get_range(_compute_limit_coordinates(x)).T for x in injections.iterate_chunks()])
        max_ln_ratio = float((injections.ln_m1_det - injections.ln_m2_det).max())
        partial = cls(
            _get_range(values), max_ln_ratio + 1e-9, np.empty(0), SpinCoordinates.from_injections(injections)
        )
        design = partial._build_horizon_basis(injections)
        ln_distance = np.log(injections.d_l_mpc)
        horizon = np.linalg.lstsq(design.T @ design, ln_distance @ design, rcond=1e-10)[0]
        horizon[0] += (ln_distance - design @ horizon).max() + 1e-9
        return partial._replace(horizon=horizon)

    def _scale(self, values: Floats, limit_index: int) -> Floats:
        low, high = self.limits[:, limit_index]
        return (values - low) / (high - low + 1e-9)

    def _build_mass_bases(self, samples: WeightedSamples, degrees: Indices) -> tuple[Floats, Floats]:
        """Return polynomials in ln(chirp mass), and in (ln q)^2, since the bodies are interchangeable."""
        chirp = self._scale(samples.ln_chirp_mass_det, 2).clip(0, 1)
        ratio = (samples.ln_m1_det - samples.ln_m2_det) / self.max_ln_ratio
        return chebvander(2 * chirp - 1, degrees[0]), chebvander(2 * ratio**2 - 1, degrees[1])

    def _build_horizon_basis(self, samples: WeightedSamples) -> Floats:
        chirp, ratio = self._build_mass_bases(samples, np.array(_HORIZON_DEGREES))
        return np.hstack([chirp, ratio[:, 1:]])

    def _compute_horizon_mpc(self, samples: WeightedSamples) -> Floats:
        return np.exp(self._build_horizon_basis(samples) @ self.horizon)

    def to_cube(self, samples: WeightedSamples) -> Floats:
        """Return the samples' coordinates, of shape (n, 3)."""
        ratio = (samples.ln_m1_det - samples.ln_m2_det) / self.max_ln_ratio
        distance = samples.d_l_mpc / self._compute_horizon_mpc(samples)
        return np.column_stack([self._scale(samples.ln_m1_det, 0), ratio, distance])

    def from_cube(self, points: Floats, volumes: Floats) -> WeightedSamples:
        """Return the ``points`` that lie within ``limits``, weighted by their volumes in Msun^2 Mpc."""
        (low, high), (mass, ratio, distance) = self.limits[:, 0], points.T[:3]
        ln_m1 = low + mass * (high - low)
        samples = WeightedSamples(ln_m1, ln_m1 - ratio * self.max_ln_ratio, distance, volumes, {})
        horizon_mpc = self._compute_horizon_mpc(samples)
        jacobian = (high - low) * self.max_ln_ratio * horizon_mpc * np.exp(ln_m1 + samples.ln_m2_det)
        samples = samples._replace(d_l_mpc=distance * horizon_mpc, weight=volumes * jacobian)
        return self.spins.add_columns(samples, points[:, 3:]).take(self._is_inside(samples))

    def _is_inside(self, samples: WeightedSamples) -> Mask:
        values = _compute_limit_coordinates(samples).T
        return ((self.limits[0] <= values) & (values <= self.limits[1])).all(axis=1)

    def build_basis(self, samples: WeightedSamples, degrees: Indices) -> Floats:
        """Return products of Chebyshev polynomials with ``degrees`` of shape (3 or 4, terms): (n, terms)."""
        top = degrees.max(axis=1)
        distance = chebvander(2 * samples.d_l_mpc / self._compute_horizon_mpc(samples) - 1, top[2])
        chirp, ratio = self._build_mass_bases(samples, top)
        basis = chirp.T[degrees[0]] * ratio.T[degrees[1]] * distance.T[degrees[2]]
        if len(degrees) > 3:
            basis *= self.spins.build_basis(samples).T[degrees[3]]
        return basis.T


def _get_range(values: Floats) -> Floats:
    return np.array([values.min(axis=1), values.max(axis=1)])
