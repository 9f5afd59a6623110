"""Cosmology from bright sirens, alone or together with a dark-siren posterior."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from sirenkit._internal.resampling import compute_effective_size, resample_systematic
from sirenkit._internal.types import Floats, Params
from sirenkit._internal.validation import check_range
from sirenkit.catalog.bright import BrightSiren, Sirens, validate_sirens
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.cosmology import CosmologyModel
from sirenkit.errors import InputError
from sirenkit.likelihood.counterparts import (
    compute_log_likelihood_at_draws,
    compute_log_likelihood_deficit,
    compute_log_likelihood_on_grid,
    compute_scaled_distance,
    is_near,
)
from sirenkit.results.density import Density, Kernel, build_prior_grid

_NOTABLE_DEFICIT, _MAX_DEFICIT = 7.0, 25.0  # of ln L below its peak: 3.7 and 7 standard deviations
_OM0_SLICE_COUNT = 101
# Of the peak. At this density, a sixth of GW170817's long upper tail lies beyond the limit of the prior.
_MAX_EDGE_DENSITY = 0.25
_MIN_OVERLAPPING_DRAWS = 10
_MIN_REWEIGHTED_DRAWS = 50  # more, since these carry the whole result, with no smoothing between them


def _compute_joint_likelihood(sirens: Sequence[BrightSiren], grid: Floats, om0s: Floats) -> Floats:
    """Return the product of the likelihoods, of shape (len(om0s), len(grid)) and with a peak of 1."""
    total = np.zeros((len(om0s), len(grid)))
    for siren in sirens:
        total += compute_log_likelihood_on_grid(siren, grid, om0s)
    return np.exp(total - total.max())


def _compute_deficits(sirens: Sequence[BrightSiren], h0: ArrayLike, om0: ArrayLike) -> list[float]:
    """Return how far each siren's ln L is below its peak. ``h0`` is one number, or one for each."""
    pairs = zip(sirens, np.broadcast_to(h0, len(sirens)), strict=True)
    return [compute_log_likelihood_deficit(siren, value, om0) for siren, value in pairs]


def _check_conflicts(sirens: Sequence[BrightSiren], h0: ArrayLike, om0: ArrayLike) -> None:
    """Reject a posterior that peaks where a siren's likelihood is only the tail of a kernel."""
    for siren, deficit in zip(sirens, _compute_deficits(sirens, h0, om0), strict=True):
        if deficit > _MAX_DEFICIT:
            own = compute_scaled_distance(siren, float(np.median(np.asarray(om0)))) / np.median(siren.d_l_mpc)
            raise InputError(
                f"cannot combine with {siren.name}: it gives an H0 near {own:.3g}, "
                "in conflict with the prior or the other data; check its host, redshift and units"
            )


def _require_overlap(sirens: Sequence[BrightSiren], effective_count: float, draws: int, minimum: int) -> None:
    if effective_count < minimum:
        raise InputError(
            f"cannot combine with {format_siren_names([each.name for each in sirens])}: "
            f"effectively only {effective_count:.1f} of {draws:,} draws of the run agree, "
            f"and {minimum} are needed; the two measurements conflict, or the run is too short"
        )


def check_not_truncated(density: Density, sirens: Sequence[BrightSiren], parameter: str = "H0") -> None:
    """Reject a combined posterior that is cut off by an end of its grid, which is a limit of the prior."""
    _, low, high = density.mode_and_shortest()
    grid, relative_pdf = density.grid, density.pdf / density.pdf.max()
    for index, in_interval in ((0, low < grid[1]), (-1, high > grid[-2])):
        if in_interval or relative_pdf[index] > _MAX_EDGE_DENSITY:
            names = format_siren_names([siren.name for siren in sirens])
            raise InputError(
                f"cannot combine with {names}: the run's prior on {parameter}, "
                f"{grid[0]:.4g} to {grid[-1]:.4g}, cuts off the combined posterior at "
                f"{grid[index]:.4g}, where it has {relative_pdf[index]:.0%} of its peak density; "
                f"widen the prior on {parameter} and fit again"
            )


def bright_alone(
    siren: Sirens, low: float = 20.0, high: float = 140.0, om0: float = LAL_PLANCK15.om0
) -> Density:
    """Return the posterior of H0 from bright sirens alone.

    Args:
        siren: One bright siren, or several.
        low: The lower limit of the flat prior, in km/s/Mpc.
        high: Its upper limit.
        om0: The fixed matter density.
    """
    grid, sirens = build_prior_grid(low, high), validate_sirens(siren)
    check_range("om0", om0, 0, 1)
    if not sirens:
        raise InputError("a posterior from bright sirens alone needs at least one")
    density = Density(grid, _compute_joint_likelihood(sirens, grid, np.array([om0]))[0])
    _check_conflicts(sirens, grid[density.pdf.argmax()], om0)
    return density


def combine_densities(
    h0_draws: ArrayLike, low: float, high: float, siren: Sirens, om0_draws: ArrayLike = LAL_PLANCK15.om0
) -> Density:
    """Multiply a dark-siren posterior by the likelihood of one or more bright sirens, summed over Om0.

    ``h0_draws``, of shape (draws,) or (chains, draws), already carry their prior on [low, high],
    whatever its form, so it counts once. ``om0_draws`` are paired with them, or are one number. Raises
    ``InputError`` if so few draws lie where the sirens have support that the product would be set by
    the tail of the smoothing kernel, or if the prior cuts the product off.
    """
    sirens, kernel, h0 = validate_sirens(siren), Kernel.from_draws(h0_draws, low, high), np.ravel(h0_draws)
    om0 = np.broadcast_to(om0_draws, np.shape(h0_draws)).ravel()
    slices = 1 if all(map(is_near, sirens)) or not np.ptp(om0) else _OM0_SLICE_COUNT
    om0s = np.linspace(om0.min(), om0.max(), slices)
    likelihood = _compute_joint_likelihood(sirens, kernel.grid, om0s)

    # The draws are smoothed along H0 only, within slices of Om0, which keeps the two correlated.
    nearest = np.rint(np.interp(om0, om0s, np.arange(slices)))
    product, weights = np.zeros_like(kernel.grid), np.zeros(len(h0))
    for index in np.unique(nearest).astype(int):
        inside = nearest == index
        product += kernel.smooth(kernel.compute_histogram(h0[inside])) * likelihood[index]
        weights[inside] = np.interp(h0[inside], kernel.grid, kernel.smooth(likelihood[index]))
    effective_count = compute_effective_size(weights) if weights @ weights and product.any() else 0.0
    _require_overlap(sirens, effective_count, len(weights), _MIN_OVERLAPPING_DRAWS)
    combined = Density(kernel.grid, product)
    _check_conflicts(sirens, kernel.grid[product.argmax()], om0s)
    check_not_truncated(combined, sirens)
    return combined


class ReweightedDraws(NamedTuple):
    """Equally weighted draws of a cosmology's parameters from all the data, of shape (draws,), and notes."""

    draws: dict[str, Floats]
    notes: list[str]


def reweight_draws(
    cosmology: CosmologyModel, draws: Params, sirens: Sequence[BrightSiren]
) -> ReweightedDraws:
    """Resample a dark-siren posterior in any cosmology by the likelihood of bright sirens at each draw."""
    flat = {name: np.ravel(draws[name]) for name in cosmology.parameters}
    weights = softmax(compute_log_likelihood_at_draws(sirens, cosmology, flat))
    index = resample_systematic(weights, len(weights))
    resampled = {name: values[index] for name, values in flat.items()}
    # For each siren, the H0 at which flat LCDM puts its host at the distance that these draws do.
    om0, distance_fn = LAL_PLANCK15.om0, jax.jit(cosmology.luminosity_distance_mpc)
    h0 = [compute_scaled_distance(x, om0) / np.median(distance_fn(x.redshift, resampled)) for x in sirens]
    _check_conflicts(sirens, h0, om0)
    # A draw that the run itself repeats counts once.
    _, distinct = np.unique(np.column_stack(list(flat.values())), axis=0, return_inverse=True)
    effective_count = compute_effective_size(np.bincount(distinct.ravel(), weights).astype(float))
    _require_overlap(sirens, effective_count, len(weights), _MIN_REWEIGHTED_DRAWS)
    note = f"the result with bright sirens rests on {effective_count:.0f} effective draws of the run"
    return ReweightedDraws(resampled, [note, *describe_sirens(sirens, h0, om0)])


def describe_sirens(sirens: Sequence[BrightSiren], h0: ArrayLike, om0: ArrayLike) -> list[str]:
    """Return the notes on a combined result that peaks at ``h0``. ``om0`` may be the draws."""
    templates = {
        "the data are SIMULATED for {}": [each.simulated for each in sirens],
        "no horizon is given for {}, so the sources are taken as uniform in d_L^3; this biases H0": [
            each.horizon_mpc is None and not is_near(each) for each in sirens
        ],
        "the combined H0 is in the far tail of {}; a wrong host, or too few samples there, would pull it": [
            deficit > _NOTABLE_DEFICIT for deficit in _compute_deficits(sirens, h0, om0)
        ],
    }
    return [
        text.format(format_siren_names([each.name for each, flag in zip(sirens, flags, strict=True) if flag]))
        for text, flags in templates.items()
        if any(flags)
    ]


def format_siren_names(names: Sequence[str]) -> str:
    """Return the names of a few sirens, or the number of many."""
    return ", ".join(names) if len(names) <= 3 else f"{len(names):,} bright sirens"
