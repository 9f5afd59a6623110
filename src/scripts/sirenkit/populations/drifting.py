"""Power Law + Gaussian masses that drift with redshift (Eqs. 4-10 of the blinded challenge).

Each parameter x but ``delta_m`` is x + z dz_x. At every redshift the density is that of
``power_law_peak``, times an optional window on the primary, and integrates to one.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.ndimage import map_coordinates
from numpyro.distributions import Normal, Uniform

from sirenkit._internal.types import Params
from sirenkit.populations.base import FunctionFactor, Model
from sirenkit.populations.delays import (
    DELAY_PRIORS,
    DELAYED_RATE_PRIORS,
    Z_MAX,
    compute_age_gyr,
    compute_fraction_formed_before,
    compute_redshift_at_age,
    delayed_rate,
    evaluate_tabulated,
)
from sirenkit.populations.mass.mixtures import MASS_MODELS, MassModel, build_gaussian, build_power_law
from sirenkit.populations.mass.taper import Taper, integrate_power_law
from sirenkit.populations.priors import Prior
from sirenkit.populations.slopes import ScaledMassNormal, ScaledNormal
from sirenkit.populations.sources import Sources

# The values that a drifting parameter is clipped to, and the largest plausible slope.
_DRIFTS = {
    "alpha": (-20.0, 20.0, 5.0),
    "beta": (-20.0, 20.0, 5.0),
    "mmin": (1.0, np.inf, 5.0),
    "mmax": (1.0, np.inf, 20.0),
    "mu_g": (1.0, np.inf, 40.0),
    "sigma_g": (0.1, np.inf, 5.0),
    "lambda_peak": (0.0, 1.0, 0.1),
}
_PRIOR_TYPES = {"mu_g": Normal} | dict.fromkeys(("mmin", "mmax", "sigma_g"), ScaledMassNormal)

_SLOPE_PRIORS: dict[str, Prior] = {
    f"dz_{name}": Uniform(-max_slope, max_slope) for name, (_, _, max_slope) in _DRIFTS.items()
}

# The largest slopes lie at four standard deviations. The peak's slope is degenerate with H0, so its prior is
# what bounds H0, and is the same in every cosmology.
_SHRINKAGE_PRIORS: dict[str, Prior] = {
    f"dz_{name}": _PRIOR_TYPES.get(name, ScaledNormal)(0.0, max_slope / 4)
    for name, (_, _, max_slope) in _DRIFTS.items()
}

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_ROUNDING_Z = 0.05  # well under the spacing of a lattice's distance nodes
_TAPER_NODES = np.linspace(0, 1, 65)
_LN_1PZ = np.linspace(0, np.log1p(Z_MAX), 64)

_WindowFn = Callable[[Sources, Params], Array]
_StateFn = Callable[[Array], tuple[Params, Taper]]


def compute_drifted_params(p: Params, z: Array) -> dict[str, Array]:
    """Return the parameters of ``power_law_peak`` at each redshift, clipped to their valid ranges."""
    z = jnp.minimum(z, Z_MAX)
    local = {name: jnp.clip(p[name] + z * p[f"dz_{name}"], *ends) for name, (*ends, _) in _DRIFTS.items()}
    return local | {
        "mmax": jnp.maximum(local["mmax"], local["mmin"] + p["delta_m"] + 1),
        "delta_m": p["delta_m"],
    }


def _round_peak_fraction(p: Params, z: Array) -> Array:
    """Return ``lambda_peak`` for a lattice. Where it reaches 0 or 1, its kink would cause divergences."""
    fraction = p["lambda_peak"] + z * p["dz_lambda_peak"]
    scale = _ROUNDING_Z * jnp.abs(p["dz_lambda_peak"]) + 1e-6
    return scale * (jax.nn.softplus(fraction / scale) - jax.nn.softplus((fraction - 1) / scale)).clip(
        0, 1 / scale
    )


def metallicity_window(sources: Sources, p: Params) -> Array:
    """Return the fraction of delays for which m1 is below mu_g at formation (Eqs. 7 and 10)."""
    slope = jnp.where(jnp.abs(p["dz_mu_g"]) < 1e-6, 1e-6, p["dz_mu_g"])
    earlier = compute_fraction_formed_before((sources.m1 - p["mu_g"]) / slope, sources.ln_1pz, p)
    return jnp.where(slope > 0, earlier, 1 - earlier)


def _evaluate_mixture(sources: Sources, local: Params) -> Array:
    peak = build_gaussian(local["mu_g"], local["sigma_g"], local).density_fn(sources)
    return (1 - local["lambda_peak"]) * build_power_law(local).density_fn(sources) + local[
        "lambda_peak"
    ] * peak


def _integrate_primary(
    z: Array, local: Params, taper: Taper, window_fn: _WindowFn | None, p: Params
) -> Array:
    """Integrate the tapered, windowed mixture at one redshift, over the intervals where it is smooth."""
    within, within_weights = taper.build_quadrature()
    if window_fn is None:
        components = build_power_law(local), build_gaussian(local["mu_g"], local["sigma_g"], local)
        power_law, peak = (component.survival_fn(taper.end) for component in components)
        above = (1 - local["lambda_peak"]) * power_law + local["lambda_peak"] * peak
        return within_weights @ _evaluate_mixture(Sources.from_values(within, within, z), local) + above
    # The window has a kink at mu_g of the latest possible formation, and may be steep beside it.
    age, shortest = compute_age_gyr(jnp.log1p(z), p), jnp.maximum(p["td_min_gyr"], 1e-4)
    formed = compute_redshift_at_age(age - jnp.array([shortest, jnp.sqrt(shortest * age)]), p).clip(max=Z_MAX)
    kinks = jnp.array([taper.end, local["mmax"], *(p["mu_g"] + formed * p["dz_mu_g"])])
    edges = jnp.append(kinks, local["mu_g"] + local["sigma_g"] * np.array([-6.0, 0.0, 5.0]))
    edges = jnp.log(jnp.sort(jnp.append(edges, local["mmin"] + local["sigma_g"]).clip(taper.end)))
    half = jnp.diff(edges)[:, None] / 2
    above = jnp.exp(edges[:-1, None] + half * (_NODES + 1))
    masses = jnp.append(within, above)
    nodes = Sources.from_values(masses, masses, z)
    return jnp.append(within_weights, above * half * _WEIGHTS) @ (
        _evaluate_mixture(nodes, local) * window_fn(nodes, p)
    )


def _integrate_secondary(sources: Sources, state_fn: _StateFn) -> Array:
    """Return the integral of m^beta S(m) up to the lesser of m1 and mmax, divided by S(m1)."""

    def integrate_taper(z: Array) -> Array:
        """Return the smooth factor of that within the taper, at one redshift."""
        (local, taper), t = state_fn(z), _TAPER_NODES.clip(2e-3)
        masses = taper.start + taper.width * t
        inverse, _ = taper.compute_pairing(
            Sources.from_values(masses, masses, z), local["beta"], local["mmax"]
        )
        return 1 / (inverse * taper.width * t**2 * masses ** local["beta"])

    local, taper = state_fn(sources.z)
    t = ((sources.m1 - taper.start) / taper.width).clip(1e-3, 1.0)
    if sources.z.size < len(_LN_1PZ):
        redshifts, row = sources.z.ravel(), jnp.arange(sources.z.size).reshape(sources.z.shape)
    else:
        redshifts, row = jnp.expm1(_LN_1PZ), sources.ln_1pz / _LN_1PZ[1]
    coordinates = jnp.broadcast_arrays(row, t / _TAPER_NODES[1])
    smooth = map_coordinates(jax.vmap(integrate_taper)(redshifts), coordinates, order=1, mode="nearest")
    ln_end = jnp.log(taper.end)
    ln_top = jnp.maximum(jnp.minimum(sources.ln_m1, jnp.log(local["mmax"])), ln_end)
    within = smooth * taper.width * t**2 * jnp.exp(local["beta"] * jnp.minimum(sources.ln_m1, ln_end))
    return within + integrate_power_law(local["beta"], ln_end, ln_top)


def _evaluate_density(
    sources: Sources, p: Params, drifts: Params, window_fn: _WindowFn | None
) -> tuple[Array, Array]:
    def get_state(z: Array) -> tuple[Params, Taper]:
        """Return the parameters and the taper at a redshift, with no feature too narrow for the sources."""
        local = compute_drifted_params(drifts, z)
        if sources.spacing_fn is not None:
            local["lambda_peak"] = _round_peak_fraction(drifts, z)
        local["sigma_g"] = sources.resolved(local["sigma_g"], local["mu_g"])
        return local, Taper.from_sources(sources, local["mmin"], p["delta_m"])

    def integrate(ln_1pz: Array) -> Array:
        z = jnp.expm1(ln_1pz)
        return _integrate_primary(z, *get_state(z), window_fn, p)

    local, taper = get_state(sources.z)
    primary = _evaluate_mixture(sources, local) / evaluate_tabulated(
        jax.vmap(integrate), sources.ln_1pz
    ).clip(1e-100)
    if window_fn is not None:
        primary *= window_fn(sources, p)
    primary = jnp.where(sources.m1 > taper.start, primary / _integrate_secondary(sources, get_state), 0.0)
    secondary = jnp.exp(local["beta"] * sources.ln_m2) * taper(sources.m2)
    return primary, secondary * sources.below(sources.m2, local["mmax"])


def drifting_power_law_peak(sources: Sources, p: Params) -> tuple[Array, Array]:
    """Return the density in (m1, m2) at each redshift, as one factor per mass (Eqs. 4 and 5)."""
    return _evaluate_density(sources, p, p, None)


def windowed_power_law_peak(sources: Sources, p: Params) -> tuple[Array, Array]:
    """Return the same with the metallicity window on the primary, normalised again (Eq. 6)."""
    return _evaluate_density(sources, p, p, metallicity_window)


def _evaluate_static_windowed(sources: Sources, p: Params) -> tuple[Array, Array]:
    """Return masses that keep their values at z = 0, under the window. ``dz_mu_g`` moves only the window."""
    return _evaluate_density(sources, p, {**p, **dict.fromkeys(_SLOPE_PRIORS, 0.0)}, metallicity_window)


_STATIC_PRIORS = MASS_MODELS["plg"][1]
# Metallicity falls with redshift. With a negative slope, the window would forbid every primary above mu_g.
_WINDOW_SLOPE_PRIOR: dict[str, Prior] = {"dz_mu_g": Uniform(0.0, 40.0)}

DRIFTING_MODELS: dict[str, MassModel] = {
    "plg-evolving": (drifting_power_law_peak, _STATIC_PRIORS | _SHRINKAGE_PRIORS),
    "plg-window": (_evaluate_static_windowed, _STATIC_PRIORS | _WINDOW_SLOPE_PRIOR | DELAY_PRIORS),
}


def metallicity_population() -> Model:
    """Return the challenge's true population: drifting, windowed masses and the delayed rate."""
    priors = _STATIC_PRIORS | _SLOPE_PRIORS | _WINDOW_SLOPE_PRIOR | DELAYED_RATE_PRIORS
    factors = FunctionFactor(windowed_power_law_peak), FunctionFactor(delayed_rate)
    return Model("plg-metallicity", priors, factors, is_built_in=True)
