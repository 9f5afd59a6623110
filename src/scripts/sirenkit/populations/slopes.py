"""A prior for slopes in redshift that favours no cosmology.

The data constrain how much a parameter changes between their distances. At a lower H0 those distances span
less redshift, so a wider range of slopes fits, and each slope with a fixed prior adds a preference for it.
"""

import jax
from jax import Array
from numpyro.distributions import Normal

from sirenkit._internal.types import Params
from sirenkit.cosmology import LCDM, CosmologyModel

_REFERENCE_PARAMS = {"H0": 70.0, "Om0": 0.3}
_REFERENCE_MPC = 3000.0  # a typical distance of detections


class ScaledNormal(Normal):
    """Gaussian with this scale at H0 = 70 and Om0 = 0.3, and wider wherever 3 Gpc is a lower redshift."""

    def compute_scale(self, cosmology: CosmologyModel, params: Params) -> Array:
        """Return the factor on the scale in the cosmology of ``params``."""
        with jax.ensure_compile_time_eval():
            reference = LCDM.redshift_and_volume(_REFERENCE_MPC, _REFERENCE_PARAMS)[0]
        z = cosmology.redshift_and_volume(_REFERENCE_MPC, params)[0]
        return self._compute_change(reference) / self._compute_change(z)

    @staticmethod
    def _compute_change(z: Array) -> Array:
        """Return the observed change of a parameter for each unit of its slope."""
        return z


class ScaledMassNormal(ScaledNormal):
    """The same for the slope of a mass, whose change is observed in the detector frame."""

    @staticmethod
    def _compute_change(z: Array) -> Array:
        return z * (1 + z)
