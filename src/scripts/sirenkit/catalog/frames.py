"""The fixed cosmology under which a file was made. It is never the one that a fit samples."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from sirenkit._internal.types import Floats
from sirenkit.cosmology import LCDM
from sirenkit.cosmology.interpolation import DistanceSplines


class Cosmology(NamedTuple):
    """Flat LCDM with ``h0`` in km/s/Mpc. The methods take and return NumPy arrays of any length."""

    h0: float
    om0: float

    def __str__(self) -> str:
        return f"H0 = {self.h0:g}, Om0 = {self.om0:g}"

    def compute_distance_mpc(self, z: Floats) -> Floats:
        """Return the luminosity distance."""
        return np.exp(_build_splines(self)[0](np.log(z)))

    def compute_distance_derivative_mpc(self, z: Floats) -> Floats:
        """Return dd_L/dz."""
        return _build_splines(self)[0](np.log(z), 1) * self.compute_distance_mpc(z) / z

    def compute_redshift(self, d_l_mpc: Floats) -> Floats:
        """Return the inverse of ``compute_distance_mpc``."""
        return np.exp(_build_splines(self)[1](np.log(d_l_mpc)))


LAL_PLANCK15 = Cosmology(67.9, 0.3065)
"""The cosmology of the LVK's releases. It is not astropy's ``Planck15``."""


@cache
def _build_splines(cosmology: Cosmology) -> tuple[CubicSpline, CubicSpline]:
    """Return ln d_L of ln z, and its inverse. JAX would instead compile once for each file's length."""
    spline = DistanceSplines.from_draws(LCDM, {"H0": cosmology.h0, "Om0": cosmology.om0}, 4000).ln_distance
    ln_z, (ln_d,) = spline.x, spline(spline.x)
    return CubicSpline(ln_z, ln_d), CubicSpline(ln_d, ln_z)
