"""A fit's selection function, smooth or raw, and the Monte Carlo error that it measures on its own draws."""

from typing import Any, NamedTuple

import jax
import numpy as np

from sirenkit._internal.devices import Devices
from sirenkit._internal.types import Floats
from sirenkit.catalog.dataset import COLUMN_PRIOR, Dataset
from sirenkit.inference.posterior import Posterior
from sirenkit.inference.reweighting import WeightedDraws
from sirenkit.likelihood.guards import Guards
from sirenkit.likelihood.noise import (
    LinearResponse,
    MonteCarloError,
    compute_noise_components,
    compute_normal_scores,
)
from sirenkit.likelihood.poisson import FLOOR
from sirenkit.likelihood.smoothing.selection import MIN_INJECTIONS, SmoothSelection, smooth_selection
from sirenkit.likelihood.smoothing.spins import SMOOTH_COLUMNS

_DRAW_COUNT = 128
_MAX_ERROR = 1.0  # in standard deviations; beyond it, noise and not the data would set the interval
# The raw sum may displace the posterior by this many of its own errors, or of standard deviations.
_MAX_RAW_SCORE, _MAX_RAW_SHIFT = 5.0, 0.5

_assess_draws = jax.jit(jax.vmap(Guards.assess, (None, 0, 0, None)), static_argnums=0)


def _compute_scores(posterior: Posterior, weighted: WeightedDraws) -> Floats:
    params = weighted.evaluation.params
    return compute_normal_scores(np.transpose([np.ravel(params[name]) for name in posterior.free]))


class RawSums(NamedTuple):
    """The Monte Carlo checks of the plain sums over the injections, at the draws of a fit.

    Attributes:
        min_injection_neff_per_detection, median_log_likelihood_variance, max_log_likelihood_variance,
            share_passing_guards: As in a summary.
        shifts: How far those sums would displace each scalar, in its standard deviations.
        errors: How far their noise is expected to.
    """

    min_injection_neff_per_detection: float
    median_log_likelihood_variance: float
    max_log_likelihood_variance: float
    share_passing_guards: float
    shifts: dict[str, float]
    errors: dict[str, float]


class NoiseBudget(NamedTuple):
    """The Monte Carlo error of each free scalar, and the distribution of the slope that causes it.

    ``plain_sum_change`` is what the plain sum would add to ln L at some draws, if the selection is smooth.
    """

    errors: list[MonteCarloError]
    raw_sums: RawSums
    response: LinearResponse
    slope_factor: Floats
    plain_sum_change: Floats | None = None

    def compute_log_weight(self, posterior: Posterior, weighted: WeightedDraws) -> Floats:
        """Return the log weights, of shape (chains, draws), that widen the posterior by its error."""
        scores, log_weight = _compute_scores(posterior, weighted), weighted.log_weight
        return self.response.compute_log_weight(self.slope_factor, scores, log_weight.ravel()).reshape(
            log_weight.shape
        )

    def list_problems(self) -> list[str]:
        """Return a message if the first scalar's error is too large, or the injections contradict the fit."""
        problems = [str(error) for error in self.errors[:1] if error.total > _MAX_ERROR]
        shifts, errors = self.raw_sums.shifts, self.raw_sums.errors
        contradictions = [
            f"the smooth selection function disagrees with the injections, whose plain sum would move {name} "
            f"by {abs(shift):.1f} standard deviations; set smooth_selection = false in [guards]"
            for name, shift in shifts.items()
            if abs(shift) > max(_MAX_RAW_SHIFT, _MAX_RAW_SCORE * errors[name])
        ]
        return problems + contradictions[:1]


class MonteCarloInputs(NamedTuple):
    """The ``raw`` dataset, any smooth selection function, and the ``dataset`` that a fit then reads."""

    raw: Dataset
    smooth: SmoothSelection | None
    dataset: Dataset
    notes: tuple[str, ...] = ()

    @classmethod
    def prepare(cls, raw: Dataset, *, smooth: bool) -> "MonteCarloInputs":
        """Fit the selection function if ``smooth`` asks for it, or else say why that is impossible."""
        if not smooth:
            return cls(raw, None, raw)
        if (columns := raw.injections.columns.keys() - {COLUMN_PRIOR}) and columns not in SMOOTH_COLUMNS:
            cause = f"the model reads {', '.join(sorted(columns))}"
        elif len(raw.injections.weight) < MIN_INJECTIONS:
            cause = f"there are under {MIN_INJECTIONS:,} found injections"
        else:
            return cls(raw, selection := smooth_selection(raw.injections), selection.apply(raw))
        return cls(raw, None, raw, (f"the selection function is not smoothed, because {cause}",))

    def measure_noise(self, posterior: Posterior, weighted: WeightedDraws, devices: Devices) -> NoiseBudget:
        """Measure the noise at some of the draws that pass the guards."""
        model, evaluation = posterior.model, jax.tree.map(np.concatenate, weighted.evaluation)
        passes = evaluation.diagnostics.passes_guards
        valid = np.flatnonzero(passes | ~passes.any())
        index = valid[np.unique(np.linspace(0, len(valid) - 1, _DRAW_COUNT).astype(int))]
        draws = [{name: values[i] for name, values in evaluation.params.items()} for i in index]
        perturbations = self.smooth.perturbations if self.smooth else []
        components = compute_noise_components(model, self.raw, perturbations, draws, devices)
        response = LinearResponse.from_scores(
            compute_normal_scores(_compute_scores(posterior, weighted)[index])
        )
        *errors, raw_errors = (
            response.compute_errors(response.estimate_slope_factor(x)) for x in components[:3]
        )
        amplitudes, normalization = evaluation.params[model.amplitude][index], self.raw.normalization
        raw = _assess_draws(posterior.guards, components.raw_integrals, amplitudes, normalization)
        raw = jax.device_get(raw)
        change = evaluation.diagnostics.expected_detections[index] - raw.expected_detections
        shifts = response.compute_shifts(change)
        raw_sums = RawSums(
            float(np.min(raw.injection_neff / (raw.expected_detections + FLOOR))),
            float(np.median(raw.log_likelihood_variance)),
            float(np.max(raw.log_likelihood_variance)),
            float(np.mean(raw.passes_guards)),
            *(dict(zip(posterior.free, x.tolist(), strict=True)) for x in (shifts, raw_errors)),
        )
        pairs = zip(posterior.free, np.transpose(errors), strict=True)
        return NoiseBudget(
            [MonteCarloError.from_errors(name, pair, self.raw) for name, pair in pairs],
            raw_sums,
            response,
            response.estimate_slope_factor(np.hstack(components[:2])),
            change if self.smooth else None,
        )

    def to_record(self, budget: NoiseBudget) -> dict[str, Any]:
        """Return the entries of a run's record."""
        return {
            "smooth_selection": self.smooth and self.smooth.to_record(),
            "monte_carlo_shift": budget.errors[0]._asdict(),
            "raw_sums": budget.raw_sums._asdict(),
        }
