"""Delays between the formation of a binary and its merger (Eqs. 1-3 and 7 of the blinded challenge).

Delays follow t^-d from ``td_min_gyr`` up to the age of the universe at the merger. Binaries form at the
Madau-Dickinson rate. Ages depend on ``H0`` and ``Om0``, and so does everything here. They are those
of flat LCDM, so ``Model`` rejects delays in any other expansion history.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Uniform

from sirenkit._internal.types import Params
from sirenkit.populations.mass.taper import integrate_power_law
from sirenkit.populations.priors import Prior
from sirenkit.populations.rates import RATE_MODELS, madau_dickinson_rate
from sirenkit.populations.sources import Sources

Z_MAX = 20.0
"""Tables end at this redshift, and keep their last value beyond it."""

DELAY_PRIORS: dict[str, Prior] = {"d": Uniform(-3.0, 3.0), "td_min_gyr": Uniform(0.01, 2.5)}
DELAYED_RATE_PRIORS = RATE_MODELS["madau-dickinson"][1] | DELAY_PRIORS

_HUBBLE_TIME_GYR = 977.792221680789  # at H0 = 1 km/s/Mpc
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(40)
_TABLE = np.linspace(0, np.sqrt(np.log1p(Z_MAX)), 160)  # in sqrt(ln(1 + z)): closer at low redshift
_EPSILON = 1e-9


def _compute_age_scales(p: Params) -> tuple[Array, Array]:
    """Return the time t0 and ratio r for which the age is t0 asinh(r / (1 + z)^1.5)."""
    om0 = jnp.clip(p["Om0"], _EPSILON, 1 - _EPSILON)
    return 2 / 3 * _HUBBLE_TIME_GYR / p["H0"] / jnp.sqrt(1 - om0), jnp.sqrt(1 / om0 - 1)


def compute_age_gyr(ln_1pz: ArrayLike, p: Params) -> Array:
    """Return the age of a flat LCDM universe at ln(1 + z)."""
    time, ratio = _compute_age_scales(p)
    return time * jnp.arcsinh(ratio * jnp.exp(-1.5 * ln_1pz))


def compute_redshift_at_age(age: Array, p: Params) -> Array:
    """Return the redshift at an age in Gyr, and a very large one if the age is not positive."""
    time, ratio = _compute_age_scales(p)
    return (ratio / jnp.sinh(jnp.maximum(age, _EPSILON) / time)) ** (2 / 3) - 1


def evaluate_tabulated(smooth_fn: Callable[[Array], Array], ln_1pz: Array) -> Array:
    """Evaluate a costly function of ln(1 + z), from shape (n,) to (n,), on a table if that is cheaper."""
    flat = jnp.minimum(ln_1pz.ravel(), _TABLE[-1] ** 2)
    if flat.size <= len(_TABLE):
        return smooth_fn(flat).reshape(ln_1pz.shape)
    values = smooth_fn(jnp.asarray(_TABLE**2))
    cell = (jnp.sqrt(flat.clip(0)) / _TABLE[1]).astype(jnp.int32).clip(0, len(_TABLE) - 2)
    fraction = (flat / _TABLE[1] ** 2 - cell**2) / (2 * cell + 1)
    return (values[cell] + fraction * jnp.diff(values)[cell]).reshape(ln_1pz.shape)


def _compute_ln_delay_range(age: Array, p: Params) -> tuple[Array, Array]:
    """Return ln of the shortest and longest delay. They nearly coincide where the universe is too young."""
    shortest = jnp.log(jnp.maximum(p["td_min_gyr"], 1e-4))
    return shortest, jnp.maximum(jnp.log(age), shortest + _EPSILON)


def _convolve_delays(ln_1pz: Array, p: Params) -> Array:
    """Return the integral over delays of t^-d times the formation rate, for shape (n,)."""
    age = compute_age_gyr(ln_1pz, p)[:, None]
    shortest, longest = _compute_ln_delay_range(age, p)
    # Nodes concentrate at the longest delays, a short range of which spans all high redshifts.
    u = (_NODES + 1) / 2
    ln_delay = longest - (longest - shortest) * u**2
    formation = madau_dickinson_rate(
        Sources.from_values(1.0, 1.0, compute_redshift_at_age(age - jnp.exp(ln_delay), p)), p
    )
    integrand = jnp.exp((1 - p["d"]) * ln_delay) * formation * (longest - shortest) * u
    return jnp.where(age[:, 0] > p["td_min_gyr"], integrand @ _WEIGHTS, 0.0)


def delayed_rate(sources: Sources, p: Params) -> Array:
    """Return the Madau-Dickinson rate convolved with the delays, and 1 at z = 0."""
    today = jnp.maximum(_convolve_delays(jnp.zeros(1), p)[0], 1e-150)
    return evaluate_tabulated(lambda ln_1pz: _convolve_delays(ln_1pz, p), sources.ln_1pz) / today


def compute_fraction_formed_before(z_formed: Array, ln_1pz: Array, p: Params) -> Array:
    """Return, of the possible delays to a merger at ln(1 + z), the fraction that start above ``z_formed``.

    As in Eq. 7, a delay is weighted by its own distribution and not by the formation rate.
    """
    age = compute_age_gyr(ln_1pz, p)
    shortest, longest = _compute_ln_delay_range(age, p)
    delay = age - compute_age_gyr(jnp.log1p(z_formed.clip(0.0)), p)
    ln_delay = jnp.maximum(jnp.log(delay.clip(_EPSILON)), shortest)
    return integrate_power_law(-p["d"], ln_delay, longest) / integrate_power_law(-p["d"], shortest, longest)
