"""Monte Carlo guards: limits that keep the posterior to where the likelihood's integrals are accurate."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import StrictBool

from sirenkit._internal.validation import NonNegativeNumber, validated_dataclass
from sirenkit.catalog.dataset import Normalization
from sirenkit.likelihood.poisson import FLOOR, Integrals, Sums

_PENALTY_MARGIN = 0.4  # the penalty starts this far inside a limit, in the logarithm of its statistic
_PENALTY_AT_LIMIT = 5.0  # in log density


class MonteCarloDiagnostics(NamedTuple):
    """The Monte Carlo error at one point of parameter space. A run file stores these fields."""

    min_event_neff: Array
    worst_event: Array
    injection_neff: Array
    expected_detections: Array
    log_likelihood_variance: Array
    guard_penalty: Array
    passes_guards: Array


@validated_dataclass
class Guards:
    """Limits on the Monte Carlo error. A draw that violates one has no posterior weight. 0 disables a limit.

    Args:
        event_neff: The minimum effective sample size of any event.
        injection_neff_per_detection: The minimum effective injections for each detection, expected or made.
        variance: The maximum variance of ln L. By default a quarter of the number of events, at least 1.
        smooth_selection: Whether a smooth function fitted to the injections replaces their plain sum.
    """

    event_neff: NonNegativeNumber = 10**0.6
    injection_neff_per_detection: NonNegativeNumber = 2.0
    variance: NonNegativeNumber | None = None
    smooth_selection: StrictBool = True

    def get_variance_limit(self, event_count: int) -> float:
        """Return the maximum variance of ln L for a catalogue of this size."""
        return max(1.0, event_count / 4) if self.variance is None else self.variance

    def assess(
        self, integrals: Integrals, amplitude: Array, normalization: Normalization
    ) -> MonteCarloDiagnostics:
        """Estimate the error of the integrals, and compare it with the limits."""
        event_variances = integrals.events.compute_relative_variance(normalization.sample_counts)
        total, squares = integrals.selection
        selection = Sums(total, squares * normalization.selection_variance_scale)
        selection_variance = selection.compute_relative_variance(normalization.generated_count)
        event_neff = jnp.minimum(1 / event_variances, normalization.sample_counts)
        expected, limit = amplitude * total, self.get_variance_limit(len(event_neff))
        variance = event_variances.sum() + expected**2 * selection_variance
        ratios = [
            selection_variance * jnp.maximum(expected, len(event_neff)) * self.injection_neff_per_detection,
            variance / limit if limit else 0.0,
        ]
        excess = jnp.log(jnp.append(self.event_neff / event_neff, jnp.array(ratios)) + 1e-30)
        # Quadratic at first and linear later, so that the gradient stays bounded.
        violation = jnp.maximum(1 + excess / _PENALTY_MARGIN, 0.0)
        penalty = _PENALTY_AT_LIMIT * jnp.where(violation < 1, violation**2, 2 * violation - 1).sum()
        worst = event_neff.min(), event_neff.argmin()
        return MonteCarloDiagnostics(
            *worst, 1 / selection_variance, expected, variance, penalty, (excess <= 0).all()
        )

    def describe_violation(self, diagnostics: MonteCarloDiagnostics, event_names: tuple[str, ...]) -> str:
        """Return the limit that these draws, of any one shape, violate most, and how to meet it."""
        event = event_names[np.bincount(np.ravel(diagnostics.worst_event)).argmax()]
        samples = float(np.median(diagnostics.min_event_neff))
        injections = float(np.median(diagnostics.injection_neff / (diagnostics.expected_detections + FLOOR)))
        variance = float(np.median(diagnostics.log_likelihood_variance))
        limit, injection_limit = self.get_variance_limit(len(event_names)), self.injection_neff_per_detection
        messages = (
            f"event {event} has {samples:.1f} effective samples inside the population and needs "
            f"{self.event_neff:.3g}; widen the priors or bins, give it more samples, or exclude it",
            f"there are {injections:.2g} effective injections per detection, and "
            f"{injection_limit:g} are needed; use more injections",
            f"the variance of ln L is {variance:.3g} and may be {limit:g}; use more samples and injections",
        )
        ratios = self.event_neff / samples, injection_limit / injections, variance / limit if limit else 0.0
        return messages[int(np.argmax(ratios))]
