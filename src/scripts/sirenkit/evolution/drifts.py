"""The alternatives that are tested: changes to the logarithm of the density in proportion to ln(1 + z).

Each is a function of the source-frame masses times a centred covariate, ln(1 + z) minus its mean among
detections of those masses. An error in the static mass spectrum then does not resemble a drift, although
selection correlates mass with distance.
"""

from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from sirenkit._internal.types import Floats, Indices
from sirenkit.evolution.null_model import Evaluation
from sirenkit.evolution.splines import Knots

# The typical size of each drift, per unit of ln(1 + z). It sets the test's power, and not its level.
DRIFT_SCALES = {
    "low_mass_shift": 0.5,  # of ln m
    "middle_mass_shift": 0.5,
    "high_mass_shift": 0.5,
    "mass_slope": 2.0,  # of the power of m1
    "mass_ratio": 3.0,  # of the slope of ln(density) in q
}
_LOCAL_SCALE, _LOCAL_WIDTH = 4.0, 0.2  # of ln(density), in each B-spline of ln m1
_LOW_FRACTION = 0.4  # of the range of ln m
_LOW_TRANSITION_WIDTH, _HIGH_TRANSITION_WIDTH = 0.12, 0.06  # in ln m


def _smooth_slope(coefficients: Floats) -> Floats:
    """Return a spline with its slope averaged over neighbouring cells, which limits it at a sharp edge."""
    return np.append(0.0, np.cumsum(gaussian_filter1d(np.diff(coefficients), 1.0, mode="nearest")))


class Drifts:
    """The drifts of ``DRIFT_SCALES``, then one for each B-spline of ln m1. ``scales`` has shape (drifts,).

    Args:
        injections: The null model at the injections.
        fraction: Each injection's fraction of the expected detections.
    """

    def __init__(self, injections: Evaluation, fraction: Floats) -> None:
        def compute_quantile(values: Floats, level: float | list[float]) -> Any:
            return np.quantile(values, level, weights=fraction, method="inverted_cdf")

        min_ln_m1, self._high_ln_m, max_ln_m1 = compute_quantile(injections.ln_m1, [0.02, 0.9, 0.98])
        min_ln_m2 = compute_quantile(injections.ln_m2, 0.02)
        self._low_ln_m = min_ln_m2 + _LOW_FRACTION * (max_ln_m1 - min_ln_m2)
        self._mean_ln_m1, self._mean_ratio = fraction @ injections.ln_m1, fraction @ injections.ratio
        weighted = (regressors := self._build_regressors(injections)) * fraction
        self._redshift_regression = np.linalg.lstsq(weighted @ regressors.T, weighted @ injections.ln_1pz)[0]
        self._knots = Knots.from_interval(min_ln_m1 - _LOCAL_WIDTH, max_ln_m1 + _LOCAL_WIDTH, _LOCAL_WIDTH)
        self.scales = np.append(list(DRIFT_SCALES.values()), np.full(self._knots.size, _LOCAL_SCALE))

    def _build_regressors(self, evaluation: Evaluation) -> Floats:
        x, q = evaluation.ln_m1 - self._mean_ln_m1, evaluation.ratio
        return np.array([np.ones_like(x), x, x * x, x * x * x, q, q * q, q * x])

    def sum_groups(self, evaluation: Evaluation, weight: Floats, group: Indices) -> Floats:
        """Return the weighted sum of each drift in each group, of shape (groups, drifts)."""
        weight = weight * (evaluation.ln_1pz - self._redshift_regression @ self._build_regressors(evaluation))
        low, high, total = np.zeros((3, len(weight)))
        for ln_m, term in zip((evaluation.ln_m1, evaluation.ln_m2), evaluation.terms, strict=False):
            shift = -term.basis.differentiate(_smooth_slope(term.coefficients))
            low += shift * expit((self._low_ln_m - ln_m) / _LOW_TRANSITION_WIDTH)
            high += shift * expit((ln_m - self._high_ln_m) / _HIGH_TRANSITION_WIDTH)
            total += shift
        slopes = evaluation.ln_m1 - self._mean_ln_m1, evaluation.ratio - self._mean_ratio
        named = [np.bincount(group, weight * drift) for drift in (low, total - low - high, high, *slopes)]
        local = self._knots.build_basis(evaluation.ln_m1, extrapolate=False).sum_groups(weight, group)
        return np.column_stack([*named, local])
