"""The built-in models, by the names that the command line uses."""

import math
from contextlib import suppress
from functools import cache

from sirenkit._internal.arguments import require_type
from sirenkit.cosmology import COSMOLOGY_NAMES, split_name
from sirenkit.errors import InputError
from sirenkit.populations.base import FunctionFactor, Model
from sirenkit.populations.binned.specification import binned_gp, build_step_gp, correlated_gp
from sirenkit.populations.delays import DELAYED_RATE_PRIORS, delayed_rate
from sirenkit.populations.drifting import DRIFTING_MODELS, metallicity_population
from sirenkit.populations.joint import UpperLimit, build_ordering
from sirenkit.populations.loading import load_model, split_reference
from sirenkit.populations.mass.fullpop import FULLPOP_PRIORS, fullpop
from sirenkit.populations.mass.mixtures import MASS_MODELS, MassModel
from sirenkit.populations.mass.spline import SPLINE_PRIORS, power_law_spline
from sirenkit.populations.rates import RATE_MODELS
from sirenkit.populations.spins import SPIN_MODELS

_COMPLETE_MODELS = {
    "bgp": binned_gp,
    "bgp-steps": build_step_gp,
    "bgp-correlated": correlated_gp,
    "plg-metallicity": metallicity_population,
}
_MASS_MODELS: dict[str, MassModel] = MASS_MODELS | {
    "fullpop-4": (fullpop, FULLPOP_PRIORS),
    "spline": (power_law_spline, SPLINE_PRIORS),
}
_MASS_MODELS |= DRIFTING_MODELS
_MASS_LIMITS = dict.fromkeys(("multi-peak", "fullpop-4"), build_ordering("mu_g_low", "mu_g_high")) | {
    "broken-two-peaks": build_ordering("mmin_2", "mmin", is_conditional=True)
    | {"lambda_1": UpperLimit(lambda p: 1 - p["lambda_0"], "lambda_0 + lambda_1 < 1")}
}
_MASS_DOMAINS = dict.fromkeys(("lambda_0", "lambda_1"), (0.0, 1.0)) | dict.fromkeys(
    ("m_break", "mmin_2", "delta_m_2", "delta_mmax", "delta_gap_low", "delta_gap_high"), (0.0, math.inf)
)
_RATE_MODELS = RATE_MODELS | {"delayed": (delayed_rate, DELAYED_RATE_PRIORS)}

MODEL_NAMES = (
    f"{', '.join(_COMPLETE_MODELS)}, or one of {', '.join(_MASS_MODELS)}, "
    f"optionally followed by +{' or +'.join(_RATE_MODELS)}; "
    f"then, for spins, +{' or +'.join(SPIN_MODELS)}; "
    f"then, to go beyond LCDM, + and one of {COSMOLOGY_NAMES}"
)


@cache
def model(name: str) -> Model:
    """Return a built-in model with its default priors.

    Args:
        name: ``bgp``, ``MASS`` or ``MASS+RATE``, optionally followed by ``+SPINS`` and ``+COSMOLOGY``.
            The default rate is ``madau-dickinson``, and the default cosmology is flat LCDM.

    Example:
        >>> model("plg+power-law+wcdm").with_priors(Om0=0.3).priors["Om0"]
        0.3
    """
    label, cosmology = split_name(name.strip().lower())
    if not cosmology.is_lcdm:
        return model(label).with_cosmology(cosmology.suffix.removeprefix("+"))
    parts = label.split("+")
    if spins := next((part for part in parts[1:] if part in SPIN_MODELS), None):
        parts.remove(spins)
        return _add_spins(model("+".join(parts)), spins)
    if label in _COMPLETE_MODELS:
        return _COMPLETE_MODELS[label]()
    mass, rate = label.split("+", 1) if "+" in label else (label, "madau-dickinson")
    if mass not in _MASS_MODELS or rate not in _RATE_MODELS:
        raise InputError(f"unknown model {label!r}: choose {MODEL_NAMES}")
    (mass_fn, mass_priors), (rate_fn, rate_priors) = _MASS_MODELS[mass], _RATE_MODELS[rate]
    factors = FunctionFactor(mass_fn), FunctionFactor(rate_fn)
    limits, domains = _MASS_LIMITS.get(mass, {}), {k: x for k, x in _MASS_DOMAINS.items() if k in mass_priors}
    return Model(label, mass_priors | rate_priors, factors, is_built_in=True, limits=limits, domains=domains)


def _add_spins(base: Model, name: str) -> Model:
    if base.columns:
        raise InputError(f"model {base.name} already has spins, so it cannot take +{name}")
    spins = SPIN_MODELS[name]
    return base.replace(
        label=f"{base.label}+{name}",
        priors={**base.priors, **spins.priors},
        factors=(*base.factors, FunctionFactor(spins.density_fn, spins.columns)),
        limits={**base.limits, **spins.limits},
        domains={**base.domains, **spins.domains},
    )


def find_built_in(name: str) -> Model | None:
    """Return the built-in model called ``name``, or None."""
    with suppress(InputError):
        return model(name)
    return None


def resolve_model(population: Model | str) -> Model:
    """Return the model that an argument of the public API gives, names, or locates as ``FILE.py:NAME``."""
    if isinstance(population, str):
        population = (
            load_model(*reference) if (reference := split_reference(population)) else model(population)
        )
    require_type("model", population, Model)
    return population
