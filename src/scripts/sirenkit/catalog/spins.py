"""The spin columns of samples whose spins are isotropic and uniform in magnitude."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

from sirenkit._internal.types import Floats
from sirenkit.catalog.types import COMPONENT_SPINS, Samples

MAX_SPIN = 0.998  # of the LVK's injections
_MIN_OFFSET = 1e-14  # The density is continuous at chi_eff = 0, where the closed form is 0 times infinity.
_TAIL_NODES = 12


def build_spin_columns(
    q: ArrayLike, spins: Iterable[ArrayLike], max_spins: Iterable[ArrayLike]
) -> dict[str, Floats]:
    """Return the ``SPIN_COLUMNS``, for isotropic spins with uniform magnitudes.

    ``spin_prior`` is the normalised density in ``COMPONENT_SPINS``, and ``chi_eff_prior`` that of chi_eff
    given q. All arrays broadcast to shape (n,).

    Args:
        q: The mass ratio, m2 / m1.
        spins: The four ``COMPONENT_SPINS``.
        max_spins: The maximum magnitude of each of the two bodies.
    """
    arrays = [np.array(values, float) for values in np.broadcast_arrays(q, *spins, *max_spins)]
    ratio, *components, limit_1, limit_2 = arrays
    chi_eff = compute_chi_eff(ratio, *components)
    return {
        **dict(zip(COMPONENT_SPINS, components, strict=True)),
        "chi_eff": chi_eff,
        "spin_prior": 1 / (4 * limit_1 * limit_2),
        "chi_eff_prior": compute_chi_eff_prior(chi_eff, ratio, limit_1, limit_2),
    }


def add_spin_priors(samples: Samples, max_spins: Sequence[tuple[float, float]]) -> Samples:
    """Add chi_eff, and the spin priors for the first pair of ``max_spins`` that bounds all magnitudes.

    Columns that ``samples`` has already are unchanged.
    """
    if not set(COMPONENT_SPINS) <= set(samples.columns):
        return samples
    q, spins = samples.m2_det / samples.m1_det, [samples.columns[name] for name in COMPONENT_SPINS]
    limits = next(((x, y) for x, y in max_spins if spins[0].max() <= x and spins[1].max() <= y), None)
    derived = build_spin_columns(q, spins, limits) if limits else {"chi_eff": compute_chi_eff(q, *spins)}
    return replace(samples, columns={**derived, **samples.columns})


def compute_chi_eff(q: Floats, a_1: Floats, a_2: Floats, cos_tilt_1: Floats, cos_tilt_2: Floats) -> Floats:
    """Return the effective spin of binaries with the mass ratio ``q``."""
    return (a_1 * cos_tilt_1 + q * a_2 * cos_tilt_2) / (1 + q)


def compute_chi_eff_prior(
    chi_eff: Floats, q: Floats, limit_1: Floats | float, limit_2: Floats | float
) -> Floats:
    """Return the normalised density of ``chi_eff`` given ``q``, with shape (n,). It is 0 outside the support.

    chi_eff is the sum of two independent terms, each with density -ln(|t| / w) / (2 w) on [-w, w], where
    w1 = limit_1 / (1 + q) and w2 = q limit_2 / (1 + q). Their convolution at x = |chi_eff| is the
    integral of ln(|t| / w1) ln(|x - t| / w2) / (4 w1 w2) over the t that both supports allow.
    """
    x, width_1, width_2 = np.broadcast_arrays(
        np.maximum(np.abs(chi_eff), _MIN_OFFSET), limit_1 / (1 + q), q * limit_2 / (1 + q)
    )
    low, high = np.maximum(-width_1, x - width_2), np.minimum(width_1, x + width_2)
    log_1, log_2 = np.log(x / width_1), np.log(x / width_2)
    integral = x * (
        _compute_antiderivative(high / x, log_1, log_2) - _compute_antiderivative(low / x, log_1, log_2)
    )
    # Towards the end of the support the closed form cancels to rounding error, but the integrand is smooth.
    tail = (high > low) & (high - low < np.minimum(width_1, width_2) / 2)
    integral[tail] = _integrate_tail(x[tail], width_1[tail], width_2[tail])
    return np.where(high <= low, 0.0, integral / (4 * width_1 * width_2))


def _compute_antiderivative(u: Floats, log_1: Floats, log_2: Floats) -> Floats:
    """Return an antiderivative of (ln|u| + log_1) (ln|1 - u| + log_2), continuous for all real ``u``."""
    v = 1 - u
    # Every term with ln|u| tends to 0 as u does, and likewise for v.
    log_u, log_v = (np.log(np.abs(np.where(value == 0, 1.0, value))) for value in (u, v))
    spence = scipy.special.spence(np.where(u < 0, v, u))
    dilogarithm = np.where(u < 0, np.pi**2 / 6 - log_u * log_v - spence, spence)  # Re Li2(1 - u)
    product = u * log_u * log_v - u * log_u + v * log_v + 2 * u + dilogarithm
    return product + log_2 * u * (log_u - 1) - log_1 * (v * log_v + u) + log_1 * log_2 * u


def _integrate_tail(x: Floats, width_1: Floats, width_2: Floats) -> Floats:
    """Return the convolution integral over [x - width_2, width_1], by Gauss-Legendre quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(_TAIL_NODES)
    half_length = (width_1 + width_2 - x) / 2
    log_1 = np.log1p(-np.outer(half_length / width_1, 1 - nodes))
    log_2 = np.log1p(-np.outer(half_length / width_2, 1 + nodes))
    return np.asarray(half_length * ((log_1 * log_2) @ weights))
