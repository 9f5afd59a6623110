"""The parametric mass models of LVK cosmology, as densities in (m1, m2) that integrate to one.

The primary is a mixture of normalised components, tapered at low mass and normalised again. The secondary
follows m2^beta with the same taper, between mmin and the lesser of m1 and mmax.
``MASS_MODELS`` names these, and the model of ``gap.py``, which reaches down to neutron stars.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfc
from jax.typing import ArrayLike
from numpyro.distributions import LogUniform

from sirenkit._internal.types import Params
from sirenkit.populations.base import RateFn
from sirenkit.populations.mass.gap import mass_gap
from sirenkit.populations.mass.taper import Taper, integrate_power_law
from sirenkit.populations.priors import Prior, build_uniform_priors
from sirenkit.populations.sources import Sources

_PEAK_END_MSUN = 100.0  # in Broken Power Law + 2 Peaks


class Component(NamedTuple):
    """A density in m1 with no lower cut, and its integral above a mass. That integral is 1 at mmin."""

    density_fn: Callable[[Sources], Array]
    survival_fn: Callable[[ArrayLike], Array]


def _normalize_component(
    density_fn: Callable[[Sources], Array], survival_fn: Callable[[ArrayLike], Array], p: Params
) -> Component:
    scale = 1 / jnp.maximum(survival_fn(p["mmin"]), 1e-150)
    return Component(lambda sources: density_fn(sources) * scale, lambda mass: survival_fn(mass) * scale)


def build_power_law(p: Params) -> Component:
    """Return m1^-alpha up to mmax."""
    ln_max = jnp.log(p["mmax"])
    return _normalize_component(
        lambda s: jnp.exp(-p["alpha"] * s.ln_m1) * s.below(s.m1, p["mmax"]),
        lambda mass: integrate_power_law(-p["alpha"], jnp.minimum(jnp.log(mass), ln_max), ln_max),
        p,
    )


def build_broken_power_law(p: Params, break_mass: ArrayLike) -> Component:
    """Return m1^-alpha_1, and from ``break_mass`` to mmax m1^-alpha_2."""
    ln_break = jnp.log(jnp.minimum(break_mass, p["mmax"]))
    top = jnp.log(p["mmax"]) - ln_break

    def evaluate_density(s: Sources) -> Array:
        x = s.ln_m1 - ln_break
        return jnp.exp(-jnp.where(x < 0, p["alpha_1"], p["alpha_2"]) * x - ln_break) * s.below(
            s.m1, p["mmax"]
        )

    def evaluate_survival(mass: ArrayLike) -> Array:
        x = jnp.log(mass) - ln_break
        lower = integrate_power_law(-p["alpha_1"], jnp.minimum(x, 0.0), 0.0)
        return lower + integrate_power_law(-p["alpha_2"], x.clip(0.0, top), top)

    return _normalize_component(evaluate_density, evaluate_survival, p)


def build_gaussian(mean: Array, width: Array, p: Params, end: float | None = None) -> Component:
    """Return a Gaussian cut at ``end``, or five widths above its mean, and one or more above mmin."""
    top = jnp.maximum(mean + 5 * width if end is None else end, p["mmin"] + width)

    def integrate_tail(mass: ArrayLike) -> Array:
        return erfc((mass - mean) / (jnp.sqrt(2) * width)) * width * jnp.sqrt(jnp.pi / 2)

    return _normalize_component(
        lambda s: jnp.exp(-0.5 * ((s.m1 - mean) * (1 / width)) ** 2) * s.below(s.m1, top),
        lambda mass: integrate_tail(jnp.minimum(mass, top)) - integrate_tail(top),
        p,
    )


def build_peak(sources: Sources, p: Params, suffix: str = "", end: float | None = None) -> Component:
    """Return the Gaussian with ``mu_g`` and ``sigma_g``, whose names end in ``suffix``."""
    mean = p[f"mu_g{suffix}"]
    return build_gaussian(mean, sources.resolved(p[f"sigma_g{suffix}"], mean), p, end)


def pair_masses(
    sources: Sources,
    mixture: Sequence[tuple[ArrayLike, Component]],
    p: Params,
    delta_m: ArrayLike,
    secondary_taper: Taper | None = None,
) -> tuple[Array, Array]:
    """Return the joint density of a mixture of primaries and their secondaries, as one factor per mass."""

    def evaluate_density(s: Sources) -> Array:
        return jnp.asarray(sum(weight * component.density_fn(s) for weight, component in mixture))

    taper = Taper.from_sources(sources, p["mmin"], delta_m)
    masses, weights = taper.build_quadrature()
    total = weights @ evaluate_density(Sources.from_values(masses, masses, 0.0))
    total += sum(weight * component.survival_fn(taper.end) for weight, component in mixture)
    first, second = (secondary_taper or taper).compute_pairing(sources, p["beta"], p["mmax"])
    if secondary_taper:
        # On a lattice this factor also meets heavier secondaries, whose product must not overflow.
        floor = 1e-100 if sources.spacing_fn is None else 1e-6
        first *= taper(sources.m1) / jnp.maximum(secondary_taper(sources.m1), floor)
    return evaluate_density(sources) * first * (1 / jnp.maximum(total, 1e-150)), second


def truncated_power_law(sources: Sources, p: Params) -> tuple[Array, Array]:
    """Return m1^-alpha between sharp edges at mmin and mmax."""
    return pair_masses(sources, [(1.0, build_power_law(p))], p, 0.0)


def broken_power_law(sources: Sources, p: Params) -> tuple[Array, Array]:
    """Return slope -alpha_1, then -alpha_2 from ``break_fraction`` of the way between mmin and mmax."""
    break_mass = p["mmin"] + p["break_fraction"] * (p["mmax"] - p["mmin"])
    return pair_masses(sources, [(1.0, build_broken_power_law(p, break_mass))], p, p["delta_m"])


def power_law_peak(sources: Sources, p: Params) -> tuple[Array, Array]:
    """Return a power law, with a fraction ``lambda_peak`` (before tapering) in a Gaussian."""
    mixture = [
        (1 - p["lambda_peak"], build_power_law(p)),
        (p["lambda_peak"], build_peak(sources, p)),
    ]
    return pair_masses(sources, mixture, p, p["delta_m"])


def two_peaks(sources: Sources, p: Params) -> tuple[Array, Array]:
    """Return a power law with a fraction ``lambda_peak`` in two Gaussians, ``lambda_low`` of it first."""
    mixture = [
        (1 - p["lambda_peak"], build_power_law(p)),
        (p["lambda_peak"] * p["lambda_low"], build_peak(sources, p, "_low")),
        (p["lambda_peak"] * (1 - p["lambda_low"]), build_peak(sources, p, "_high")),
    ]
    return pair_masses(sources, mixture, p, p["delta_m"])


def broken_two_peaks(sources: Sources, p: Params) -> tuple[Array, Array]:
    """Return the LVK's Broken Power Law + 2 Peaks, whose secondary has its own taper."""
    mixture = [
        (p["lambda_0"], build_broken_power_law(p, p["m_break"])),
        (p["lambda_1"], build_peak(sources, p, "_low", _PEAK_END_MSUN)),
        (1 - p["lambda_0"] - p["lambda_1"], build_peak(sources, p, "_high", _PEAK_END_MSUN)),
    ]
    return pair_masses(
        sources, mixture, p, p["delta_m"], Taper.from_sources(sources, p["mmin_2"], p["delta_m_2"])
    )


_SLOPE_RANGE = (1.5, 12)
_COMMON_PRIORS = build_uniform_priors(beta=(-4, 12), mmin=(2, 10), mmax=(50, 200))
_TAPERED_PRIORS = _COMMON_PRIORS | build_uniform_priors(delta_m=(0, 10))

MassModel = tuple[RateFn, dict[str, Prior]]

MASS_MODELS: dict[str, MassModel] = {
    "plg": (
        power_law_peak,
        build_uniform_priors(alpha=_SLOPE_RANGE)
        | _TAPERED_PRIORS
        | build_uniform_priors(mu_g=(10, 80), sigma_g=(0.4, 20), lambda_peak=(0, 1)),
    ),
    "truncated": (truncated_power_law, build_uniform_priors(alpha=_SLOPE_RANGE) | _COMMON_PRIORS),
    "broken": (
        broken_power_law,
        build_uniform_priors(alpha_1=_SLOPE_RANGE, alpha_2=_SLOPE_RANGE, break_fraction=(0, 1))
        | _TAPERED_PRIORS,
    ),
    "two-peaks": (
        two_peaks,
        build_uniform_priors(alpha=_SLOPE_RANGE)
        | _TAPERED_PRIORS
        | build_uniform_priors(
            mu_g_low=(5, 15), sigma_g_low=(0.4, 5), mu_g_high=(15, 80), sigma_g_high=(0.4, 20)
        )
        | build_uniform_priors(lambda_peak=(0, 1), lambda_low=(0, 1)),
    ),
    "multi-peak": (
        two_peaks,
        build_uniform_priors(alpha=_SLOPE_RANGE)
        | _TAPERED_PRIORS
        | build_uniform_priors(
            mu_g_low=(5, 100), sigma_g_low=(0.4, 5), mu_g_high=(5, 100), sigma_g_high=(0.4, 10)
        )
        | build_uniform_priors(lambda_peak=(0, 1), lambda_low=(0, 1)),
    ),
    "broken-two-peaks": (
        broken_two_peaks,
        build_uniform_priors(alpha_1=(-4, 12), alpha_2=(-4, 12), m_break=(20, 50), beta=(-2, 7))
        | build_uniform_priors(mmin=(3, 10), delta_m=(0, 10), mmin_2=(3, 10), delta_m_2=(0, 10))
        | build_uniform_priors(
            mu_g_low=(5, 20), sigma_g_low=(0, 10), mu_g_high=(25, 60), sigma_g_high=(0, 10)
        )
        | build_uniform_priors(lambda_0=(0, 1), lambda_1=(0, 1))
        | {"mmax": 300.0},
    ),
    "mass-gap": (
        mass_gap,
        {"R0": LogUniform(1e-2, 1e5)}  # neutron stars merge far more often than black holes
        | build_uniform_priors(alpha_ns=(-4, 12), alpha=(-4, 12), beta_ns=(-4, 12), beta=(-4, 12))
        | build_uniform_priors(
            mmin=(0.8, 1.4), gap_low=(1.5, 4), gap_high=(4, 10), gap_depth=(0, 1), mmax=(50, 200)
        )
        | build_uniform_priors(mu_g=(10, 80), sigma_g=(1, 20), lambda_peak=(0, 1))
        | {"edge_width": 0.02},
    ),
}
