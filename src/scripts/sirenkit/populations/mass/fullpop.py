"""FullPop-4.0, the LVK's mass model for cosmology, from neutron stars to black holes.

    p(m1, m2) is proportional to f(m1) f(m2) q^beta, for m2 <= m1

f is a broken power law plus two Gaussians, with a taper at each end and a notch. The break is in the middle
of the notch, and there beta jumps from ``beta_1`` to ``beta_2`` as the secondary passes it.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import LogUniform

from sirenkit._internal.types import Params
from sirenkit.populations.mass.mixtures import build_broken_power_law, build_peak
from sirenkit.populations.mass.taper import Taper
from sirenkit.populations.priors import Prior, build_uniform_priors
from sirenkit.populations.sources import Sources

_CELL_COUNT = 48  # between neighbouring features, for the normalisation


def fullpop(sources: Sources, p: Params) -> list[tuple[Array, ...]]:
    """Return the density in (m1, m2), which integrates to one, as a term for each slope of the pairing."""
    peaks = [build_peak(sources, p, suffix) for suffix in ("_low", "_high")]
    peak_edges = jnp.array([p[f"mu_g{x}"] + k * p[f"sigma_g{x}"] for x in ("_low", "_high") for k in (-4, 5)])
    top = jnp.maximum(p["mmax"], peak_edges.max())  # the LVK's codes end the upper taper here
    break_mass = (p["gap_low"] + p["delta_gap_low"] + p["gap_high"] - p["delta_gap_high"]) / 2
    power_law = build_broken_power_law(p, break_mass)
    rise, notch_rise = (
        Taper.from_sources(sources, p[x], p[y])
        for x, y in (("mmin", "delta_m"), ("gap_low", "delta_gap_low"))
    )
    fall, notch_fall = (
        Taper.from_sources(sources, end - p[x], p[x])
        for end, x in ((top, "delta_mmax"), (p["gap_high"], "delta_gap_high"))
    )

    def evaluate_spectrum(m: Array, ln_m: Array) -> Array:
        body = sources._replace(m1=m, ln_m1=ln_m)
        low, high = (peak.density_fn(body) for peak in peaks)
        mixture = (1 - p["lambda_peak"]) * power_law.density_fn(body)
        mixture += p["lambda_peak"] * (p["lambda_low"] * low + (1 - p["lambda_low"]) * high)
        return mixture * rise(m) * (1 - fall(m)) * (1 - p["gap_depth"] * notch_rise(m) * (1 - notch_fall(m)))

    def list_pairings(ln_m1: Array, m2: Array, ln_m2: Array) -> list[tuple[Array, Array]]:
        """Return q^beta as a sum of two products, of a factor in each mass."""
        is_light = sources.below(m2, break_mass)
        slopes = (p["beta_1"], is_light), (p["beta_2"], 1 - is_light)
        return [(jnp.exp(-beta * ln_m1), weight * jnp.exp(beta * ln_m2)) for beta, weight in slopes]

    tapers = jnp.array([[taper.start, taper.end] for taper in (rise, notch_rise, notch_fall, fall)]).ravel()
    edges = jnp.concatenate([tapers, peak_edges, jnp.array([break_mass, p["mmax"]])])
    edges = jnp.log(jnp.sort(edges.clip(rise.start, fall.end)))
    steps = jnp.diff(edges)[:, None] / _CELL_COUNT
    ln_nodes = edges[:-1, None] + steps * (np.arange(_CELL_COUNT) + 0.5)
    nodes = jnp.exp(ln_nodes)
    cells = evaluate_spectrum(nodes, ln_nodes) * nodes * steps
    # The midpoint rule, with half of each diagonal cell.
    terms = [((cells * x).ravel(), (cells * y).ravel()) for x, y in list_pairings(ln_nodes, nodes, ln_nodes)]
    total = sum(first @ (jnp.cumsum(second) - second / 2) for first, second in terms)
    first = evaluate_spectrum(sources.m1, sources.ln_m1) / jnp.maximum(total, 1e-150)
    second = evaluate_spectrum(sources.m2, sources.ln_m2)
    return [(first * x, second * y) for x, y in list_pairings(sources.ln_m1, sources.m2, sources.ln_m2)]


FULLPOP_PRIORS: dict[str, Prior] = (
    {"R0": LogUniform(1e-2, 1e5)}
    | build_uniform_priors(alpha_1=(-4, 12), alpha_2=(-4, 12), beta_1=(-4, 12), beta_2=(-4, 12))
    | build_uniform_priors(mmin=(0.4, 1.4), mmax=(50, 200))
    | {"delta_m": LogUniform(0.01, 1.0), "delta_mmax": LogUniform(0.001, 10.0)}
    | build_uniform_priors(
        mu_g_low=(5, 150), sigma_g_low=(0.4, 5), mu_g_high=(5, 150), sigma_g_high=(0.4, 10)
    )
    | build_uniform_priors(lambda_peak=(0, 1), lambda_low=(0, 1))
    | build_uniform_priors(gap_depth=(0, 1), gap_low=(1.5, 3), gap_high=(5, 9))
    | {"delta_gap_low": LogUniform(0.01, 2.0), "delta_gap_high": LogUniform(0.01, 2.0)}
)
