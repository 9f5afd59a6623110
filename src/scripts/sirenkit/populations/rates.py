"""How the merger rate changes with redshift. Each model is 1 at z = 0."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Uniform

from sirenkit._internal.types import Params
from sirenkit.populations.priors import Prior
from sirenkit.populations.sources import Sources


def power_law_rate(sources: Sources, p: Params) -> Array:
    """Return (1 + z)^gamma."""
    return jnp.exp(p["gamma"] * sources.ln_1pz)


def madau_dickinson_rate(sources: Sources, p: Params) -> Array:
    """Return (1 + z)^gamma, turning over near ``zp`` to (1 + z)^-kappa."""
    exponent, ln_peak = p["gamma"] + p["kappa"], jnp.log1p(p["zp"])
    denominator = 1 + jnp.exp(exponent * (sources.ln_1pz - ln_peak))
    return power_law_rate(sources, p) * (1 + jnp.exp(-exponent * ln_peak)) / denominator


RATE_MODELS: dict[str, tuple[Callable[[Sources, Params], Array], dict[str, Prior]]] = {
    "madau-dickinson": (
        madau_dickinson_rate,
        {"gamma": Uniform(0.0, 12.0), "kappa": Uniform(0.0, 6.0), "zp": Uniform(0.0, 4.0)},
    ),
    "power-law": (power_law_rate, {"gamma": Uniform(0.0, 12.0)}),
}
