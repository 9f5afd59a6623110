"""Convergence diagnostics. Draws have shape (chains, draws, ...)."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import chdtri

from sirenkit._internal.types import Floats
from sirenkit.sampling.settings import Sampler

_SECONDARY_ESS_FRACTION = 0.25  # of min_ess, for a parameter that is not primary
_MAX_ELEMENTS = 1000  # of a vector that are checked; neighbouring elements mix alike
_FALSE_ALARM_RATE = 0.05


class Diagnostics(NamedTuple):
    """The bulk effective sample size and rank-normalised split R-hat; for a vector, the worst of each.

    The worst of many R-hats is high by chance, so in a short run a vector's limit is its ``chance_rhat``.
    """

    ess: float
    rhat: float
    chance_rhat: float = 1.0


class ConvergenceCheck(NamedTuple):
    """A statistic against its limit. The chains must grow by about ``length_factor`` to meet it."""

    parameter: str
    statistic: Literal["ess", "rhat"]
    value: float
    limit: float
    length_factor: float

    def __str__(self) -> str:
        if self.statistic == "ess":
            return (
                f"{self.parameter} has an effective sample size of {self.value:.0f}, under {self.limit:.0f}"
            )
        return f"{self.parameter} has R-hat {self.value:.3f}, not under {self.limit:.4g}"


def _compute_null_rhat(chain_count: int, draw_count: int, ess: Floats) -> float:
    """Return the R-hat that the worst element of a converged vector rarely exceeds.

    The variance between half-chains follows a chi-squared distribution, for the bulk and for the tails.
    Their effective length is taken as at least half the true one, so that poor mixing cannot raise the limit.
    """
    degrees = 2 * chain_count - 1
    length = np.clip(np.median(np.nan_to_num(ess)) / chain_count, draw_count / 2, draw_count) / 2
    return float(np.sqrt(1 + (chdtri(degrees, _FALSE_ALARM_RATE / (2 * len(ess))) / degrees - 1) / length))


def compute_diagnostics(draws: Mapping[str, Floats], *, is_short: bool = False) -> dict[str, Diagnostics]:
    """Return each parameter's diagnostics, without the constant elements of a vector.

    A run ``is_short`` if it keeps fewer draws than the default, however long its chains grow.
    """

    def diagnose(values: Floats) -> Diagnostics:
        columns = values.reshape(*values.shape[:2], -1)
        varying = np.flatnonzero(np.ptp(columns, axis=(0, 1)) > 0)
        if not varying.size:
            return Diagnostics(1.0, np.finfo(float).max)
        spaced = np.linspace(0, len(varying) - 1, min(len(varying), _MAX_ELEMENTS))
        columns = columns[..., varying[spaced.round().astype(int)]]
        with np.errstate(divide="ignore", invalid="ignore"):
            ess, rhat = (fn(columns, chain_axis=0, draw_axis=1) for fn in (array_stats.ess, array_stats.rhat))
        return Diagnostics(
            float(np.nan_to_num(ess.min(), nan=1.0)),
            float(np.nan_to_num(rhat.max(), nan=99.0)),
            _compute_null_rhat(len(columns), columns.shape[1], ess) if values.ndim > 2 and is_short else 1.0,
        )

    return {name: diagnose(values) for name, values in draws.items()}


def get_max_divergences(iteration_count: int) -> int:
    """Return how many of so many iterations, over all chains, may diverge in a valid run."""
    return max(4, iteration_count // 500)


def find_failed_checks(
    diagnostics: Mapping[str, Diagnostics], sampler: Sampler, primary: Collection[str], margin: float = 1.0
) -> list[ConvergenceCheck]:
    """Return the missed limits, tightened by ``margin``. ``primary`` parameters need all of ``min_ess``."""
    checks = []
    for name, (ess, rhat, chance_rhat) in diagnostics.items():
        min_ess = sampler.min_ess * (1 if name in primary else _SECONDARY_ESS_FRACTION)
        max_rhat = max(sampler.max_rhat, chance_rhat)
        checks.append(ConvergenceCheck(name, "ess", ess, min_ess, margin * min_ess / ess))
        checks.append(ConvergenceCheck(name, "rhat", rhat, max_rhat, margin * (rhat - 1) / (max_rhat - 1)))
    return [check for check in checks if check.length_factor >= 1]
