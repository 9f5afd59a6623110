"""A model's merger rate against each mass and against redshift."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.types import Floats, Params
from sirenkit.errors import InputError
from sirenkit.populations.base import Model
from sirenkit.populations.binned.bins import Bins
from sirenkit.populations.delays import Z_MAX
from sirenkit.populations.sources import Sources

_MASS_EDGES_MSUN = np.geomspace(1, 400, 601)  # cells 1% wide
_REDSHIFT_CELL_COUNT = 40


def find_bins(model: Model) -> Bins | None:
    """Return the bins on which the model's rates are reported, or None if they are continuous."""
    return next((factor.bins for factor in model.marginalize().factors if factor.bins), None)


def get_max_redshift(model: Model) -> float:
    """Return the redshift up to which the model defines a mass spectrum."""
    return float(bins.redshift_edges[-1]) if (bins := find_bins(model)) else Z_MAX


def _compute_marginals(model: Model, draws: Params, z: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the edges of the mass cells, and dR/dln m1 and dR/dln m2 of shape (draws, redshifts, cells)."""
    primary, secondary = _integrate_masses(
        model.get_cache_key(), {name: jnp.asarray(x) for name, x in draws.items()}, z
    )
    return _get_mass_edges(model), np.asarray(primary), np.asarray(secondary)


def _get_mass_edges(model: Model) -> Floats:
    return bins.mass_edges if (bins := find_bins(model)) else _MASS_EDGES_MSUN


@partial(jax.jit, static_argnums=0)
def _integrate_masses(model: Model, draws: Params, z: Array) -> tuple[Array, Array]:
    """Apply the midpoint rule, with half of each diagonal cell. It is exact on a model's own bins."""
    model, edges = model.marginalize(), _get_mass_edges(model)
    mass, width = np.sqrt(edges[1:] * edges[:-1]), np.diff(np.log(edges))
    area = (np.tri(len(mass)) - np.eye(len(mass)) / 2) * np.outer(mass * width, mass * width)

    def integrate(params: Params) -> tuple[Array, Array]:
        sources = Sources.from_values(mass[None, :, None], mass[None, None, :], z[:, None, None])
        factors = [jnp.array(factor, ndmin=3) for factor in model.evaluate_factors(sources, params)]
        # Where m2 > m1 a model may return anything, even values that a zero area would not cancel.
        factors = [jnp.where(area > 0, f, 0.0) if f.shape[1:] == area.shape else f for f in factors]
        # Factors of redshift alone are kept out of the sums over masses, which then need not be repeated.
        of_redshift = [f.ravel() for f in factors if f.shape[1:] == (1, 1)]
        of_mass = [f for f in factors if f.shape[1:] != (1, 1)] + [area[None]]
        scale = reduce(jnp.multiply, of_redshift, jnp.full(len(z), params[model.amplitude]))[:, None] / width
        inputs = ",".join(["zab"] * len(of_mass))
        primary, secondary = (jnp.einsum(f"{inputs}->z{axis}", *of_mass) * scale for axis in "ab")
        return primary, secondary

    return jax.lax.map(integrate, draws)


def total_rate(model: Model, draws: Params, z: float) -> Floats:
    """Return the mergers per Gpc^3 and year at each draw, of shape (draws,).

    Args:
        model: The population.
        draws: Its parameters by name, each of shape (draws, ...).
        z: The redshift.
    """
    edges, primary, _ = _compute_marginals(model, draws, np.array([z]))
    return primary[:, 0] @ np.diff(np.log(edges))


def compute_rate_curves(
    model: Model, draws: Params, z: float, z_max: float
) -> dict[str, tuple[Floats, Floats]]:
    """Return dR/dln m1 and dR/dln m2 at ``z``, and R up to ``z_max``, as ``"m1"``, ``"m2"`` and ``"z"``.

    Each curve has n points or n + 1 bin edges, and values of shape (draws, n).
    """
    if not (z >= 0 and z_max > 0):
        raise InputError(f"expected z >= 0 and z_max > 0, not {z} and {z_max}")
    if bins := find_bins(model):
        x_z = bins.redshift_edges[: np.searchsorted(bins.redshift_edges[1:], z_max) + 2]
        redshifts, z = (x_z[1:] + x_z[:-1]) / 2, max(z, x_z[0] + 1e-9)  # the bins need not start at zero
    else:
        x_z = redshifts = np.linspace(0, z_max, _REDSHIFT_CELL_COUNT + 1)
    edges, primary, secondary = _compute_marginals(model, draws, np.append(z, redshifts))
    x_m = edges if bins else np.sqrt(edges[1:] * edges[:-1])
    total = primary[:, 1:] @ np.diff(np.log(edges))
    return {"m1": (x_m, primary[:, 0]), "m2": (x_m, secondary[:, 0]), "z": (x_z, total)}
