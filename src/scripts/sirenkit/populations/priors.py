"""Priors: a scalar NumPyro distribution, or a number for a fixed parameter."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpyro import distributions as dist

from sirenkit._internal.validation import is_number
from sirenkit.cosmology.expansions import H_MODES
from sirenkit.errors import InputError
from sirenkit.populations.joint import Marginal
from sirenkit.populations.truncation import Truncated

type Prior = dist.Distribution | float

_TAIL_PROBABILITY = 1e-6
# Seven standard deviations of a normal. The range of H0 must hold every draw, even if the data shift them.
_TRUNCATED_TAIL = 1e-12

# Each family's constructor, its arguments and the condition on them.
_DISTRIBUTIONS: dict[str, tuple[Any, tuple[str, ...], Any]] = {
    "uniform": (dist.Uniform, ("low", "high"), lambda low, high: low < high),
    "log-uniform": (dist.LogUniform, ("low", "high"), lambda low, high: 0 < low < high),
    "normal": (dist.Normal, ("loc", "scale"), lambda loc, scale: scale > 0),
    "log-normal": (dist.LogNormal, ("loc", "scale"), lambda loc, scale: scale > 0),
    "half-normal": (dist.HalfNormal, ("scale",), lambda scale: scale > 0),
    "truncated-normal": (
        lambda loc, scale, low, high: dist.TruncatedNormal(loc, scale, low=low, high=high),
        ("loc", "scale", "low", "high"),
        lambda loc, scale, low, high: scale > 0 and low < high,
    ),
}

# The values that built-in parameters can take. Any other name is the user's own, and is not limited.
_POSITIVE = (
    "R0", "n0", "mmin", "mmax", "mu_g", "mu_g_low", "mu_g_high", "sigma_g", "sigma_g_low", "sigma_g_high",
    "sigma_m", "sigma_z", "length_m", "length_z", "gap_low", "gap_high",
)  # fmt: skip
_DOMAINS = {
    "H0": (1.0, 1000.0),
    "edge_width": (0.005, 0.05),
    **dict.fromkeys(("Om0", "lambda_peak", "lambda_low", "break_fraction", "gap_depth"), (0.0, 1.0)),
    **dict.fromkeys(("delta_m", "zp", *_POSITIVE), (0.0, math.inf)),
}

# These hold only in a cosmology that has the parameter, since elsewhere its name is free for users.
# Within them, the distance that gravitational waves measure rises with redshift.
COSMOLOGY_DOMAINS = {"w0": (-5.0, 1.0), "wa": (-5.0, 3.0), "Xi0": (0.25, 10.0), "n": (0.0, 10.0)}
COSMOLOGY_PRIORS: dict[str, Prior] = {
    "H0": dist.Uniform(10.0, 250.0),
    "Om0": dist.Uniform(0.1, 0.9),
    "w0": dist.Uniform(-3.0, 0.0),
    "wa": dist.Uniform(-3.0, 2.0),
    "Xi0": dist.LogUniform(0.3, 10.0),
    "n": dist.Uniform(0.5, 5.0),
    **{name: dist.Normal(0.0, 0.3 / k) for k, name in enumerate(H_MODES, 1)},
}


def build_uniform_priors(**ranges: tuple[float, float]) -> dict[str, Prior]:
    """Return a uniform prior on each range."""
    return {name: dist.Uniform(float(low), float(high)) for name, (low, high) in ranges.items()}


def get_bounds(prior: Prior) -> tuple[float, float]:
    """Return the ends of the support, which may be infinite, or equal for a fixed parameter."""
    if not isinstance(prior, dist.Distribution):
        return prior, prior
    support = prior.support
    return float(getattr(support, "lower_bound", -math.inf)), float(getattr(support, "upper_bound", math.inf))


def get_domain(name: str) -> tuple[float, float]:
    """Return the limits of a parameter with this name in every cosmology."""
    return _DOMAINS.get(name, (-math.inf, math.inf))


def check_prior(name: str, prior: Any, domain: tuple[float, float] | None = None) -> Prior:
    """Return the prior, if the parameter can have it. ``domain`` replaces the one that its name has.

    A distribution with unbounded support is truncated to the domain, if that holds its median.
    """
    if is_number(prior):
        prior = float(prior)
    elif not isinstance(prior, dist.Distribution) or prior.shape() or prior.is_discrete:
        raise InputError(f"{name} needs a finite number or a continuous scalar distribution, not {prior!r}")
    low, high = get_bounds(prior)
    if isinstance(prior, dist.Distribution) and not low < high:
        raise InputError(f"{name} is given {describe_prior(prior)}, whose lower bound is not below its upper")
    minimum, maximum = domain or get_domain(name)
    if minimum <= low and high <= maximum and not (high == 0 and name in _POSITIVE):
        return prior
    allowed = "be positive" if name in _POSITIVE else f"lie between {minimum:g} and {maximum:g}"
    message = f"{name} must {allowed}, but is given {describe_prior(prior)}"
    if not isinstance(prior, dist.Distribution) or math.isfinite(high - low):
        raise InputError(message)
    try:
        below = float(prior.cdf(minimum)) if low < minimum else 0.0
        above = 1 - float(prior.cdf(maximum)) if high > maximum else 0.0
    except (NotImplementedError, ImportError) as error:
        raise InputError(f"{message}, which has no CDF with which to truncate it") from error
    if not (max(below, above) <= 0.5 and below + above < 1 - _TAIL_PROBABILITY):
        raise InputError(f"{message}, of which {below + above:.0%} is outside those limits")
    return Truncated(prior, max(low, minimum), min(high, maximum), below, 1 - below - above)


def parse_prior(name: str, entry: object) -> Prior:
    """Parse a TOML entry: a number, or a table such as ``{uniform = [20, 140]}``."""
    if not isinstance(entry, Mapping):
        if not is_number(entry):
            raise InputError(
                f"{name} must be a number or a table such as {{uniform = [0, 1]}}, not {entry!r}"
            )
        return check_prior(name, entry)
    family = "+".join(entry).lower().replace("_", "-")
    if family not in _DISTRIBUTIONS:
        raise InputError(
            f"{name} has the unknown prior {family!r}; choose one of {', '.join(_DISTRIBUTIONS)}"
        )
    constructor, arguments, is_valid_fn = _DISTRIBUTIONS[family]
    (values,) = entry.values()
    values = list(values) if isinstance(values, list | tuple) else [values]
    if len(values) != len(arguments) or not all(map(is_number, values)) or not is_valid_fn(*values):
        raise InputError(f"{name}: {values} are not valid as [{', '.join(arguments)}] of a {family} prior")
    return check_prior(name, constructor(*map(float, values)))


def describe_bounds(priors: Mapping[str, Prior]) -> dict[str, list[float | None]]:
    """Return the ends of each prior's support as JSON values, with None for an infinite one."""
    return {
        name: [x if math.isfinite(x) else None for x in get_bounds(prior)] for name, prior in priors.items()
    }


def _format_values(values: Any) -> str:
    return f"[{', '.join(map(_format_values, values))}]" if np.ndim(values) else f"{float(values):g}"


def restore_prior(name: str, description: str) -> Prior | None:
    """Return the prior that ``describe_prior`` described, or None unless ``parse_prior`` has its family."""
    families = re.findall(r"(\w+)\(", description)
    numbers = [
        float(x) for x in re.findall(r"(?:^|=)(-?inf|-?\d+(?:\.\d+)?(?:e[-+]\d+)?)(?=[,)]|$)", description)
    ]
    if not families:
        return numbers[0] if numbers else None
    if families == ["TwoSidedTruncatedDistribution", "Normal"]:
        families = ["TruncatedNormal"]
    elif families[0] == "Truncated":  # to the domain, as a model will do again
        families, numbers = families[1:], numbers[:-2]
    family = re.sub("(?<=.)(?=[A-Z])", "-", "+".join(families)).lower()
    return (
        parse_prior(name, {family: numbers}) if family in _DISTRIBUTIONS and "~" not in description else None
    )


def describe_prior(prior: Prior) -> str:
    """Return a prior as text, for run files and messages."""
    if not isinstance(prior, dist.Distribution):
        return f"{prior:g}"
    if isinstance(prior, Marginal):
        return f"({', '.join(prior.joint.names)}) ~ {describe_prior(prior.joint.distribution)}"
    if isinstance(prior, dist.Independent) or hasattr(prior, "description"):
        return getattr(prior, "description", None) or describe_prior(prior.base_dist)
    keys = (
        ("loc", "covariance_matrix") if isinstance(prior, dist.MultivariateNormal) else prior.arg_constraints
    )
    parts = [f"{key}={_format_values(getattr(prior, key))}" for key in keys]
    if hasattr(prior, "base_dist") and "Truncated" in type(prior).__name__:
        parts.insert(0, describe_prior(prior.base_dist))
    return f"{type(prior).__name__}({', '.join(parts)})"


def get_likely_range(prior: Prior) -> tuple[float, float]:
    """Return the support or, if the user gave it no limits, the range without its negligible tails."""
    low, high = get_bounds(prior)
    if isinstance(prior, Truncated):
        return float(prior.icdf(_TRUNCATED_TAIL)), float(prior.icdf(1 - _TRUNCATED_TAIL))
    if isinstance(prior, dist.Distribution) and math.isinf(high - low):
        return float(prior.icdf(_TAIL_PROBABILITY)), float(prior.icdf(1 - _TAIL_PROBABILITY))
    return low, high
