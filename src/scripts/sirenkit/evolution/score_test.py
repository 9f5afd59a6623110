"""The score test of the drifts, with the parameters of the null model projected out.

A score is a derivative of ln L. An event's is the mean of a change in ln(density) over its samples,
minus the mean over the injections.
"""

from typing import NamedTuple

import numpy as np

from sirenkit._internal.resampling import resample_systematic
from sirenkit._internal.types import Floats
from sirenkit.evolution.drifts import Drifts
from sirenkit.evolution.null_model import LN_H0, Bounds, NullModel
from sirenkit.evolution.samples import GroupedSamples

_COVARIANCE_INJECTION_COUNT = 3000  # from which the injections' covariance is estimated
_BOOTSTRAP_COUNT, _BATCH_SIZE = 10_000, 500


class ScoreTestResult(NamedTuple):
    """The statistic, its p-value, each score in standard deviations, and whether H0 is at a bound."""

    statistic: float
    p_value: float
    z_scores: Floats
    is_h0_at_bound: bool


class Scores(NamedTuple):
    """The scores of each drift and of ln H0, minus their regression on those of the splines and Om0.

    Attributes:
        total: Their sum over the events, of shape (n,).
        per_event: Each event's, corrected for its leverage in the regression, of shape (events, n).
        other_covariance: What the injections' noise and the penalty add to their covariance, (n, n).
        h0_information: Minus the derivative of ``total`` by the last parameter, ln H0 in the test, (n,).
        scales: The typical size of each drift, (n,).
    """

    total: Floats
    per_event: Floats
    other_covariance: Floats
    h0_information: Floats
    scales: Floats

    @classmethod
    def from_fit(
        cls, model: NullModel, samples: GroupedSamples, params: Floats, fraction: Floats
    ) -> "Scores":
        """Return the scores at the fitted ``params``, given each sample's ``fraction`` of its integral."""
        injections, detected = samples.take(samples.injection_slice), fraction[samples.injection_slice]
        drifts = Drifts(model.evaluate(injections, params), detected)

        def sum_groups(subset: GroupedSamples, weight: Floats) -> Floats:
            total = np.zeros((subset.group[-1] + 1, len(params) + len(drifts.scales)))
            for chunk in subset.list_chunks():
                evaluation, group = model.evaluate(subset.take(chunk), params), subset.group[chunk]
                grouped = weight[chunk], group - group[0]
                nuisance, by_ln_h0 = np.hsplit(evaluation.sum_gradient(*grouped), [LN_H0])
                by_drifts = drifts.sum_groups(evaluation, *grouped)
                total[group[0] : group[-1] + 1] += np.hstack([nuisance, by_drifts, by_ln_h0])
            return total

        event_means, injection_mean = np.vsplit(sum_groups(samples, fraction), [samples.event_count])
        precision = model.compute_precision(params)[:LN_H0, :LN_H0]
        nuisance, tested = np.hsplit(event_means - injection_mean, [len(precision)])
        regression = np.linalg.solve(nuisance.T @ nuisance + precision, nuisance.T)
        slopes, leverage = regression @ tested, np.einsum("ij,ji->i", nuisance, regression)
        residual = tested - nuisance @ slopes

        # A mean with weights w has the Monte Carlo covariance sum(w^2 (x - mean)(x - mean)^T).
        probability = np.minimum(_COVARIANCE_INJECTION_COUNT * detected**2 / (detected @ detected), 1.0)
        index = resample_systematic(probability, probability.sum())
        values = sum_groups(injections.take(index)._replace(group=np.arange(len(index))), np.ones(len(index)))
        terms = (values - injection_mean) @ np.vstack([-slopes, np.eye(tested.shape[1])])
        terms *= (samples.event_count * detected[index] / np.sqrt(probability[index]))[:, None]
        return cls(
            residual.sum(axis=0),
            residual / np.sqrt(1 - leverage)[:, None],
            terms.T @ terms + slopes.T @ precision @ slopes,
            tested.T @ residual[:, LN_H0],
            np.append(drifts.scales, 1.0),
        )

    def _compute_covariance(self) -> Floats:
        return self.per_event.T @ self.per_event + self.other_covariance

    def standardize_last_score(self) -> tuple[float, float]:
        """Return the last parameter's score in standard deviations, and that parameter's standard error."""
        deviation = np.sqrt(self._compute_covariance()[LN_H0, LN_H0])
        return float(self.total[LN_H0] / deviation), float(deviation / self.h0_information[LN_H0])

    def estimate_drifts(self) -> tuple[Floats, Floats]:
        """Return each drift's size after one Newton step, and its standard error: each of shape (n - 1,).

        The last parameter is free, and the other drifts are zero.
        """
        slopes = self.h0_information[:LN_H0] / self.h0_information[LN_H0]
        projection = np.vstack([np.eye(len(slopes)), -slopes])
        variance = np.diag(projection.T @ self._compute_covariance() @ projection)
        information = np.square(self.per_event @ projection).sum(axis=0)
        return self.total @ projection / information, np.sqrt(variance) / information

    def run_test(self, step_bounds: Bounds) -> ScoreTestResult:
        """Return the result, given the bounds on a step in ln H0 from its fitted value.

        H0 steps to the root of its own score, which changes the other scores. If it reaches a bound first,
        the remainder of its score counts as one more drift: that of all masses.
        """
        information = self.h0_information[LN_H0]
        step = self.total[LN_H0] / information if information > 0 else np.inf
        is_at_bound = not step_bounds[0] < step < step_bounds[1]
        total = self.total - np.clip(step, *step_bounds) * self.h0_information
        values, vectors = np.linalg.eigh(self.other_covariance)
        factor = np.vstack([self.per_event, (vectors * np.sqrt(values.clip(0))).T])
        if not is_at_bound:
            factor -= np.outer(factor[:, LN_H0], self.h0_information / information)
        covariance = factor.T @ factor
        # The statistic is twice the scores' term in ln(Bayes factor), for Gaussian drifts of these scales.
        metric = np.linalg.inv(covariance + np.diag(self.scales**-2.0))
        statistic, rng, exceeding_count = total @ metric @ total, np.random.default_rng(0), 0
        for _ in range(_BOOTSTRAP_COUNT // _BATCH_SIZE):
            signs = rng.choice([-1.0, 1.0], (_BATCH_SIZE, len(self.per_event)))
            draws = np.hstack([signs, rng.standard_normal((_BATCH_SIZE, len(total)))]) @ factor
            exceeding_count += int(np.sum((draws @ metric * draws).sum(axis=1) >= statistic))
        z_scores = total / np.sqrt(np.diag(covariance)).clip(1e-12)
        p_value = (exceeding_count + 1) / (_BOOTSTRAP_COUNT + 1)
        return ScoreTestResult(float(statistic), p_value, z_scores, is_at_bound)
