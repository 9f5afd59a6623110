"""The likelihood of a bright siren: an event whose host galaxy has a measured redshift.

With distance samples d_i drawn under the prior pi, and a host velocity v with error sigma,

    L = mean_i [Normal(v; c z_i, sigma) g(z_i) d_i^2 / pi(d_i)] / <g>,    z_i = z(d_i, cosmology).

The sources are distributed in distance as d^2 g(z), and <g> is the selection term: the mean of g under
d^2 P(detected | d). For a siren without a horizon g = 1, and this is the likelihood of arXiv:1710.05835.

Redshift depends on H0 and d only through their product, here called the *scaled distance*, in km/s. So the
splines of a cosmology are taken at H0 = 1, and serve every H0.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from sirenkit._internal.types import Floats, Params
from sirenkit.catalog.bright import NEAR_REDSHIFT, BrightSiren
from sirenkit.catalog.frames import LAL_PLANCK15, Cosmology
from sirenkit.cosmology import LCDM, SPEED_OF_LIGHT_KM_S, CosmologyModel
from sirenkit.cosmology.interpolation import MAX_REDSHIFT, DistanceSplines
from sirenkit.errors import InputError
from sirenkit.likelihood.poisson import compute_event_terms

_TAIL_SIGMAS, _REDSHIFT_NODE_COUNT = 8, 257
_CELLS_PER_WIDTH = 40  # changes the likelihood by about 1e-4
_MIN_WIDTH = 1e-3  # in ln d
_RELATIVE_FLOOR = 1e-13  # of the peak; above the truncated tails, so that the logarithm is smooth
_OM0_NODE_COUNT = 7


@cache
def tabulate_detection_probability() -> tuple[Floats, Floats]:
    """Return distances as fractions of the horizon, and the probability of detection at each.

    A source is detected if that fraction is under its amplitude in one L-shaped detector, relative to that
    of a source which is overhead and face-on.
    """
    nodes = (np.arange(16) + 0.5) / 16
    zenith, tilt, azimuth, polarization = np.meshgrid(nodes, nodes, nodes * np.pi / 2, nodes * np.pi)
    response = (1 + zenith**2) / 2 * np.cos(azimuth) + 1j * zenith * np.sin(azimuth)
    response *= np.exp(1j * polarization)
    amplitudes = np.sort(np.hypot(response.real * (1 + tilt**2) / 2, response.imag * tilt), axis=None)
    fractions = (np.arange(200) + 0.5) / 200
    return fractions, 1 - np.searchsorted(amplitudes, fractions) / len(amplitudes)


def _compute_source_density(splines: DistanceSplines, ln_z: Floats, rate_index: float) -> Floats:
    """Return the mergers per ln z and detector time, of shape (cosmologies, n)."""
    return np.exp(splines.ln_volume(ln_z) + ln_z + (rate_index - 1) * np.log1p(np.exp(ln_z)))


def _integrate_selection(splines: DistanceSplines, rate_index: float, scaled_horizon: Floats) -> Floats:
    """Return <g> up to a constant, of shape (cosmologies,). Sirens share its error, so its grid is fine."""
    ln_z = np.linspace(np.log(1e-7), np.log(MAX_REDSHIFT), 2000)
    fractions = np.exp(splines.ln_distance(ln_z)) / np.reshape(scaled_horizon, (-1, 1))
    probability = np.interp(fractions, *tabulate_detection_probability(), right=0)
    return np.vecdot(_compute_source_density(splines, ln_z, rate_index), probability) / scaled_horizon**3


class _Integrand(NamedTuple):
    """The numerator of L as a quadrature over ``ln_z``, with the samples' density tabulated in ``ln_d``."""

    siren: BrightSiren
    ln_z: Floats
    host_weights: Floats
    ln_d: Floats
    density: Floats
    width: float

    @classmethod
    def from_siren(cls, siren: BrightSiren) -> "_Integrand":
        """The samples are smoothed over one step of the quadrature, which is taken off the host's error.

        Where that error is too small to bridge the gaps between samples, they are smoothed further, up to
        Silverman's bandwidth h in total. Smoothing their likelihood instead would bias H0 by 3 h^2.
        """
        z, error = siren.redshift, siren.velocity_error_km_s / siren.velocity_km_s
        low, high = np.clip(z * (1 + _TAIL_SIGMAS * error * np.array([-1, 1])), z / 100, MAX_REDSHIFT)
        ln_z, z_step = np.linspace(np.log(low), np.log(high), _REDSHIFT_NODE_COUNT, retstep=True)
        sigma = z * np.sqrt(error**2 - z_step**2)
        host_weights = np.exp(-0.5 * ((np.exp(ln_z) - z) / sigma) ** 2)
        host_weights *= z_step / (np.sqrt(2 * np.pi) * sigma * SPEED_OF_LIGHT_KM_S)

        ln_d = np.log(siren.d_l_mpc)
        spread = min(ln_d.std(), np.ptp(np.quantile(ln_d, [0.25, 0.75])) / 1.34)
        width = max(error, 0.9 * spread * len(ln_d) ** -0.2, _MIN_WIDTH)
        step, bandwidth = min(width, 0.1) / _CELLS_PER_WIDTH, np.sqrt(width**2 - error**2 + z_step**2)
        margin = _TAIL_SIGMAS * bandwidth + 2 * step
        nodes = np.arange(ln_d.min() - margin, ln_d.max() + margin, step)
        weights = siren.d_l_mpc**2 / siren.prior.compute_distance_density(siren.d_l_mpc) / (len(ln_d) * step)
        cell, fraction = np.divmod((ln_d - nodes[0]) / step, 1)
        cells = np.r_[cell, cell + 1].astype(int)
        density = np.bincount(cells, np.r_[weights * (1 - fraction), weights * fraction], len(nodes))
        density = gaussian_filter1d(density, bandwidth / step, mode="constant", truncate=_TAIL_SIGMAS)
        return cls(siren, ln_z, host_weights, nodes, density, min(width, 0.1))

    def integrate(self, splines: DistanceSplines, ln_h0: Floats) -> Floats:
        """Return the numerator of L at ``ln_h0``, which has shape (..., cosmologies), as the result does."""
        ln_scaled = splines.ln_distance(self.ln_z)
        if self.siren.horizon_mpc is None:
            weights = self.host_weights * splines.ln_distance(self.ln_z, 1)
        else:
            sources = _compute_source_density(splines, self.ln_z, self.siren.rate_index)
            weights = self.host_weights * sources * np.exp(-3 * ln_scaled)
        return np.vecdot(np.interp(ln_scaled - ln_h0[..., None], self.ln_d, self.density), weights)

    def interpolate(self, splines: DistanceSplines, ln_host_distance: Floats) -> tuple[Floats, Floats]:
        """Return the numerator at n distances of the host, of shape (n, cosmologies), and its peaks."""
        margin = np.ptp(splines.ln_distance(self.ln_z))
        nodes = np.arange(self.ln_d[0] - margin, self.ln_d[-1] + margin, self.width / 4)
        values = self.integrate(splines, splines.ln_distance(np.log(self.siren.redshift)) - nodes[:, None])
        spline = CubicSpline(nodes, np.log(values + _RELATIVE_FLOOR * values.max(axis=0)))
        return np.exp(spline(ln_host_distance.clip(nodes[0], nodes[-1]))), values.max(axis=0)


def compute_log_likelihood_at_draws(
    sirens: Sequence[BrightSiren], cosmology: CosmologyModel, draws: Params
) -> Floats:
    """Return the sirens' total ln L, up to a constant, at each of the flattened ``draws``."""
    splines = DistanceSplines.from_draws(cosmology, {**draws, "H0": np.ones_like(draws["H0"])})
    h0 = np.ravel(draws["H0"])

    @cache
    def get_selection(horizon_mpc: float | None, rate_index: float) -> Floats | float:
        return 1.0 if horizon_mpc is None else _integrate_selection(splines, rate_index, h0 * horizon_mpc)

    total = np.zeros(len(h0))
    for siren in sirens:
        numerator = _Integrand.from_siren(siren).integrate(splines, np.log(h0))
        total += compute_event_terms(numerator, get_selection(siren.horizon_mpc, siren.rate_index))
    return total


@lru_cache(maxsize=16)
def _build_lcdm_splines(*om0: float) -> DistanceSplines:
    return DistanceSplines.from_draws(LCDM, {"H0": 1.0, "Om0": om0})


@lru_cache(maxsize=256)
def _tabulate_lcdm_selection(om0: float, rate_index: float) -> CubicSpline:
    """Return ln <g> as a function of ln(H0 horizon / km s^-1)."""
    ln_horizon = np.linspace(3, 20, 86)
    selection = _integrate_selection(_build_lcdm_splines(om0), rate_index, np.exp(ln_horizon))
    return CubicSpline(ln_horizon, np.log(selection))


def is_near(siren: BrightSiren) -> bool:
    """Return whether the siren needs only one Om0, since 0.1 in that changes its distance by under 0.15%."""
    return siren.horizon_mpc is None and siren.redshift <= NEAR_REDSHIFT


def compute_scaled_distance(siren: BrightSiren, om0: float) -> float:
    """Return H0 d in km/s at the host's redshift, in flat LCDM."""
    return float(Cosmology(1.0, om0).compute_distance_mpc(np.array(siren.redshift)))


def compute_log_likelihood_on_grid(siren: BrightSiren, h0: Floats, om0: Floats) -> Floats:
    """Return ln L in flat LCDM at increasing ``h0`` and evenly spaced ``om0``, broadcastable to (om0, h0)."""
    if not (np.isfinite(h0) & (h0 > 0)).all():
        raise InputError(f"H0 must be finite and positive, but the grid runs from {h0.min()} to {h0.max()}")
    om0, ln_h0 = np.array([LAL_PLANCK15.om0]) if is_near(siren) else om0, np.log(h0)
    # At a fixed distance of the host, L depends weakly on Om0, so a few nodes give all its other values.
    nodes = np.linspace(om0[0], om0[-1], min(len(om0), _OM0_NODE_COUNT))
    splines = _build_lcdm_splines(*nodes)
    ln_scaled = splines.ln_distance(np.log(siren.redshift))
    ln_d = np.linspace(ln_scaled.min() - ln_h0[-1], ln_scaled.max() - ln_h0[0], max(len(h0), 2000))
    numerator, selection = _Integrand.from_siren(siren).interpolate(splines, ln_d)[0], np.ones(1)
    if siren.horizon_mpc is not None:
        pairs = zip(nodes, ln_scaled + np.log(siren.horizon_mpc), strict=True)
        selection = np.exp(
            [_tabulate_lcdm_selection(node, siren.rate_index)(x - ln_d) for node, x in pairs]
        ).T
    at_nodes, at_om0 = (chebvander(np.linspace(-1, 1, len(x)), len(nodes) - 1) for x in (nodes, om0))
    basis = at_om0 @ np.linalg.inv(at_nodes)
    curves = zip(basis @ ln_scaled, basis @ compute_event_terms(numerator, selection).T, strict=True)
    return np.array([np.interp(x - ln_h0, ln_d, curve) for x, curve in curves])


def compute_log_likelihood_deficit(siren: BrightSiren, h0: float, om0: ArrayLike) -> float:
    """Return how far the numerator's logarithm is below its peak, at the best Om0 in the range of ``om0``."""
    low, median, high = np.quantile(np.asarray(om0), [0, 0.5, 1]).tolist()
    scaled = np.linspace(compute_scaled_distance(siren, low), compute_scaled_distance(siren, high), 50)
    values, peak = _Integrand.from_siren(siren).interpolate(_build_lcdm_splines(median), np.log(scaled / h0))
    return float(np.log(peak[0] / values.max()))
