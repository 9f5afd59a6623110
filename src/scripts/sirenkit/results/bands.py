"""Credible bands of a population's merger rate, and of its cosmology's distances."""

from typing import NamedTuple

import numpy as np

from sirenkit._internal.types import Floats, Params
from sirenkit.cosmology import LCDM
from sirenkit.errors import InputError
from sirenkit.populations import Model
from sirenkit.populations.marginals import compute_rate_curves
from sirenkit.results.run import Run

_REDSHIFT_COUNT = 101


class Band(NamedTuple):
    """A curve's median and credible limits, of shape (n,), at the n points or n + 1 bin edges ``x``."""

    x: Floats
    low: Floats
    median: Floats
    high: Floats

    @classmethod
    def from_curves(cls, x: Floats, curves: Floats, level: float) -> "Band":
        """Return the equal-tailed band with the fraction ``level`` of ``curves``, of shape (draws, n)."""
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, not {level}")
        return cls(x, *np.quantile(curves, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0))


def rate_bands(
    model: Model, draws: Params, *, z: float = 0.0, z_max: float = 1.5, level: float = 0.9
) -> dict[str, Band]:
    """Return equal-tailed bands of the rate per Gpc^3 and year.

    ``"m1"`` and ``"m2"`` are dR/dln m against source-frame mass in Msun, and ``"z"`` is the rate of all
    masses. A binned model is given on its bins, and any other from 1 to 400 Msun.

    Args:
        model: The population.
        draws: Its parameters by name, each of shape (draws, ...).
        z: The redshift of the mass spectra.
        z_max: The end of the band against redshift.
        level: The probability inside each band.
    """
    curves = compute_rate_curves(model, draws, z, z_max)
    return {name: Band.from_curves(x, values, level) for name, (x, values) in curves.items()}


def run_bands(
    run: Run, model: Model | str | None = None, *, z: float = 0.0, z_max: float = 1.5, level: float = 0.9
) -> dict[str, Band]:
    """Return ``rate_bands`` of up to 1000 evenly spaced draws.

    Args:
        run: A converged run.
        model: The model that was fitted, if it is not built in and the redshifts are not the defaults.
        z, z_max, level: As in ``rate_bands``.
    """
    curves = run.compute_rate_curves(model, z, z_max)[1]
    return {name: Band.from_curves(x, values, level) for name, (x, values) in curves.items()}


def distance_bands(run: Run, *, z_max: float = 1.5, level: float = 0.9) -> dict[str, Band]:
    """Return equal-tailed bands against redshift, from up to 1000 evenly spaced draws.

    ``"d_l_mpc"`` is the luminosity distance that gravitational waves measure, ``"over_lcdm"`` its ratio to
    that of flat LCDM with each draw's own H0 and Om0, and ``"hubble_rate"`` is H(z) in km/s/Mpc.

    Args:
        run: A converged run.
        z_max: The end of the bands.
        level: The probability inside each band.
    """
    if not 0 < z_max <= 100:
        raise InputError(f"expected 0 < z_max <= 100, not {z_max}")
    cosmology = run.cosmology
    _, draws = run.thin_draws()
    z = np.linspace(1e-9 * z_max, z_max, _REDSHIFT_COUNT)
    params = {name: draws[name][:, None] for name in cosmology.parameters}
    d_l_mpc = cosmology.luminosity_distance_mpc(z, params)
    curves = {
        "d_l_mpc": d_l_mpc,
        "over_lcdm": d_l_mpc / LCDM.luminosity_distance_mpc(z, params),
        "hubble_rate": cosmology.hubble_rate(z, params),
    }
    return {name: Band.from_curves(z, np.asarray(values), level) for name, values in curves.items()}
