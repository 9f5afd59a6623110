"""One mass spectrum from neutron stars to black holes, with a gap between them and a pairing function.

    p(m1, m2) is proportional to f(m1) f(m2) g(m2) / g(m1), for m2 <= m1

Both masses follow f: a broken power law with a notch, plus a Gaussian, between two smooth ends. The pairing
g(m2) / g(m1) is 1 for equal masses. At fixed m1 it goes as q^beta for a secondary above the gap, and as
q^beta_ns for any other. Unlike a power of q whose exponent jumps, it is continuous and has a factor per mass.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.types import Params
from sirenkit.populations.sources import Sources

_NODES = np.linspace(0, 1, 512)
_TAIL_WIDTHS = 16  # how far beyond each end the normalisation reaches
_RESOLVED_SPACINGS = 0.25  # the narrowest logistic edge that a lattice can resolve


def mass_gap(sources: Sources, p: Params) -> tuple[Array, Array]:
    """Return the density in (m1, m2), which integrates to one, as one factor per mass."""
    width = {
        edge: sources.resolved(p["edge_width"] * p[edge], p[edge], _RESOLVED_SPACINGS) / p[edge]
        for edge in ("mmin", "gap_low", "gap_high", "mmax")
    }
    sigma_g = sources.resolved(p["sigma_g"], p["mu_g"])

    def evaluate_window(ln_m: Array, low: str, high: str) -> Array:
        rise, fall = ((ln_m - jnp.log(p[edge])) * (1 / width[edge]) for edge in (low, high))
        return jax.nn.sigmoid(rise) * jax.nn.sigmoid(-fall)

    def evaluate_power(ln_m: Array, slope: str, sign: int) -> Array:
        """Return a power law that is 1 at the top of the gap, and has the neutron stars' slope below it."""
        x = ln_m - jnp.log(p["gap_high"])
        return jnp.exp(sign * jnp.where(x < 0, p[f"{slope}_ns"], p[slope]) * x)

    start = jnp.log(p["mmin"]) - _TAIL_WIDTHS * width["mmin"]
    span = jnp.log(p["mmax"]) + _TAIL_WIDTHS * width["mmax"] - start
    ln_nodes, step = start + span * _NODES, span * _NODES[1]
    nodes = jnp.exp(ln_nodes)
    black_holes = (
        step * nodes @ (evaluate_power(ln_nodes, "alpha", -1) * evaluate_window(ln_nodes, "gap_high", "mmax"))
    )

    def evaluate_factor(m: Array, ln_m: Array, sign: int) -> Array:
        """Return f g^sign."""
        notched = evaluate_power(ln_m, "alpha", -1) * (
            1 - p["gap_depth"] * evaluate_window(ln_m, "gap_low", "gap_high")
        )
        peak = jnp.exp(-0.5 * ((m - p["mu_g"]) * (1 / sigma_g)) ** 2)
        mixture = notched * ((1 - p["lambda_peak"]) / black_holes)
        mixture += peak * (p["lambda_peak"] / (np.sqrt(2 * np.pi) * sigma_g))
        return mixture * evaluate_window(ln_m, "mmin", "mmax") * evaluate_power(ln_m, "beta", sign)

    first, second = (step * nodes * evaluate_factor(nodes, ln_nodes, sign) for sign in (-1, 1))
    # The trapezoid rule up to each primary, with the Euler-Maclaurin correction for that end.
    lighter = jnp.cumsum(second) - second / 2 - jnp.asarray(jnp.gradient(second)) / 12
    scale = 1 / jnp.maximum(first @ lighter, 1e-150)
    return evaluate_factor(sources.m1, sources.ln_m1, -1) * scale, evaluate_factor(
        sources.m2, sources.ln_m2, 1
    )
