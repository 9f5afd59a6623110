"""The evidence Z: the integral of the normalised prior times the likelihood.

The region that the Monte Carlo guards exclude counts as having no likelihood, and the prior is not normalised
to the rest. Their penalty inside the limits is removed.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from sirenkit._internal.types import Floats
from sirenkit.inference.reweighting import WeightedDraws

_BATCH_COUNT = 20  # of consecutive draws, which are taken as independent


class LogEstimate(NamedTuple):
    """The logarithm of a mean, and its standard error."""

    value: float
    error: float

    @classmethod
    def from_terms(cls, log_terms: Floats) -> "LogEstimate":
        """Average independent terms, of shape (n,). The error is at least that of the mean logarithm."""
        value, count = logsumexp(log_terms) - np.log(len(log_terms)), len(log_terms)
        scatter = np.std(np.exp(log_terms - value)), np.std(log_terms[np.isfinite(log_terms)])
        return cls(float(value), float(max(scatter) / np.sqrt(max(count - 1, 1))))

    @classmethod
    def from_chains(cls, log_terms: Floats) -> "LogEstimate":
        """Average correlated terms, of shape (chains, draws)."""
        batches = np.array_split(log_terms.ravel(), _BATCH_COUNT)
        return cls.from_terms(np.array([logsumexp(batch) - np.log(len(batch)) for batch in batches]))

    def add(self, other: "LogEstimate") -> "LogEstimate":
        """Return the sum with an independent estimate."""
        return LogEstimate(self.value + other.value, float(np.hypot(self.error, other.error)))


def describe_evidence(
    sampled: LogEstimate, weighted: WeightedDraws, plain_sum_change: Floats | None
) -> dict[str, Any] | None:
    """Return ln Z as JSON values, or None if the draws give no finite value.

    Args:
        sampled: The integral of the density that was sampled.
        weighted: Draws from that density.
        plain_sum_change: With a smooth selection function, what the plain sum adds to ln L at some draws.
    """
    diagnostics = weighted.evaluation.diagnostics
    if not np.any(diagnostics.passes_guards):
        return None
    unguarded = np.where(diagnostics.passes_guards, weighted.log_weight + diagnostics.guard_penalty, -np.inf)
    correction = LogEstimate.from_chains(unguarded)
    plain = fitted = sampled.add(correction)
    result = {"guard_correction": correction.value - LogEstimate.from_chains(weighted.log_weight).value}
    if plain_sum_change is not None:
        plain = fitted.add(LogEstimate.from_terms(plain_sum_change))
        result |= {"smooth_log_evidence": fitted.value, "smooth_log_evidence_error": fitted.error}
    result = {"log_evidence": plain.value, "log_evidence_error": plain.error} | result
    return result if np.isfinite(list(result.values())).all() else None
