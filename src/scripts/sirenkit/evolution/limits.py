"""90% confidence limits on the size of each drift, and on the bias of H0 from a static model.

If all masses grow as (1 + z)^k, detector-frame masses grow as (1 + z)^(1 + k). The data measure only that
growth with distance: the ``exponent`` of 1 + z in one reference cosmology. Its limits invert its score test,
with the splines fitted again at each value. Unlike a profile likelihood, that score has the bias from the
penalty projected out. Each allowed cosmology then converts the exponent to k, and to the H0 that imitates it.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sirenkit._internal.types import Floats
from sirenkit.evolution.drifts import DRIFT_SCALES
from sirenkit.evolution.null_model import (
    H0_DOMAIN,
    LN_H0,
    Evaluation,
    NullModel,
    minimize_objective,
    thin_samples,
)
from sirenkit.evolution.samples import GroupedSamples
from sirenkit.evolution.score_test import Scores
from sirenkit.evolution.splines import DISTANCE_KNOTS, compute_redshift_coefficients

Interval = tuple[float | None, float | None]
"""A lower and an upper limit. None means that the data give no limit on that side."""

_CRITICAL_Z = float(ndtri(0.95))
_EXPONENT = LN_H0  # the index of the exponent, which replaces ln H0 among parameters and among scores
_REFERENCE_H0, _REFERENCE_OM0 = 70.0, 0.3  # each is clipped to its allowed range
_MAX_STEP, _MAX_STEP_COUNT = 0.5, 12  # of the search in the exponent
_Z_TOLERANCE = 0.3  # within it, the last Newton step needs no further fit
_H0_GRID = np.geomspace(*H0_DOMAIN, 60)


class Limits(NamedTuple):
    """The limits on each drift, per unit of ln(1 + z), and on H0_static / H0_true - 1."""

    drifts: dict[str, Interval]
    h0_bias: Interval


def _tabulate_ln_1pz(h0: float, om0: float) -> Floats:
    return np.asarray(compute_redshift_coefficients(float(om0), float(np.log(h0))))[0]


class CommonDriftModel(NullModel):
    """The splines of ``model``, with ln(m_det / m) = exponent * ln(1 + z) in the reference cosmology.

    The exponent is the last parameter, and is constant in a fit. The logit of Om0 has no effect.
    """

    def __init__(self, model: NullModel) -> None:
        vars(self).update(vars(model))
        self.reference = _tabulate_ln_1pz(
            np.clip(_REFERENCE_H0, *self.h0), np.clip(_REFERENCE_OM0, *self.om0)
        )

    def get_step_bounds(self, params: Floats) -> Floats:
        return np.zeros(2)

    def compute_shift_coefficients(self, params: Floats) -> Floats:
        return np.outer([params[_EXPONENT], 0.0, 1.0], self.reference)

    def evaluate(self, samples: GroupedSamples, params: Floats) -> Evaluation:
        evaluation = super().evaluate(samples, params)
        return evaluation._replace(ln_1pz=evaluation.distance_basis.evaluate(self.reference))


class _Fit(NamedTuple):
    """The parameters of a ``CommonDriftModel`` at one exponent, and the scores there."""

    params: Floats
    scores: Scores
    converged: bool


class _ExponentSearch:
    """Fits of ``model`` at any exponent. ``fraction`` is each sample's under the static fit."""

    def __init__(self, model: CommonDriftModel, samples: GroupedSamples, fraction: Floats) -> None:
        self._model, self._samples, self._thinned = model, samples, thin_samples(samples, fraction)

    def fit_splines(self, initial: Floats, exponent: float) -> _Fit:
        """Return the fit at ``exponent``, starting from the splines of the parameters ``initial``."""
        model, samples = self._model, self._samples
        params, converged = minimize_objective(model, self._thinned, np.append(initial[:_EXPONENT], exponent))
        fraction = model.integrate(samples, params).fraction
        return _Fit(params, Scores.from_fit(model, samples, params, fraction), converged)

    def find_exponent(self, fit: _Fit, target_z: float) -> tuple[float | None, _Fit]:
        """Return the exponent whose score is ``target_z``, or None if none is found, and the last fit."""
        for _ in range(_MAX_STEP_COUNT):
            z_score, error = fit.scores.standardize_last_score()
            excess, exponent = z_score - target_z, float(fit.params[_EXPONENT])
            step = float(np.clip(excess * error, -_MAX_STEP, _MAX_STEP))
            if abs(excess) < _Z_TOLERANCE and abs(step) < _MAX_STEP:
                return exponent + step, fit
            if not (next_fit := self.fit_splines(fit.params, exponent + step)).converged:
                break
            fit, next_excess = next_fit, next_fit.scores.standardize_last_score()[0] - target_z
            if excess * next_excess <= 0:
                return exponent + step * excess / (excess - next_excess), fit
        return None, fit


def _compute_envelope(limits: Floats) -> Interval:
    """Return the interval that contains all rows of ``limits``, of shape (n, 2), with None for infinity."""
    low, high = (float(x) if np.isfinite(x) else None for x in (limits[:, 0].min(), limits[:, 1].max()))
    return low, high


def compute_limits(model: NullModel, samples: GroupedSamples, params: Floats, fraction: Floats) -> Limits:
    """Return limits that hold for every allowed H0 and Om0.

    Args:
        model: The null model.
        samples: The samples of the test.
        params: The parameters of the static fit.
        fraction: Each sample's fraction of its integral under that fit.
    """
    drift_model, injections = CommonDriftModel(model), samples.injection_slice
    basis, detected = DISTANCE_KNOTS.build_basis(samples.log_distance[injections]), fraction[injections]
    reference = basis.evaluate(drift_model.reference)
    regression = basis.sum_groups(detected * (reference - detected @ reference))[0]
    # A constant in ln(1 + z) only rescales the spectrum, so the exponent that represents a cosmology is
    # the slope of its ln(1 + z) against the reference's, among detections.
    regression /= regression @ drift_model.reference

    search = _ExponentSearch(drift_model, samples, fraction)
    start = search.fit_splines(params, regression @ model.compute_shift_coefficients(params)[0])
    estimate, last_fit = search.find_exponent(start, 0.0)
    best_fit = last_fit if estimate is None else search.fit_splines(last_fit.params, estimate)
    if not best_fit.converged:
        return Limits(dict.fromkeys([*DRIFT_SCALES, "all_masses"], (None, None)), (-1.0, None))
    low, high = (search.find_exponent(best_fit, z)[0] for z in (_CRITICAL_Z, -_CRITICAL_Z))
    exponents = np.array([-np.inf if low is None else low, np.inf if high is None else high])

    slopes = np.array([[regression @ _tabulate_ln_1pz(*corner)] for corner in product(model.h0, model.om0)])
    drifts = {
        name: _compute_envelope((size + _CRITICAL_Z * error * np.array([-1, 1])) / slopes)
        for name, size, error in zip(DRIFT_SCALES, *best_fit.scores.estimate_drifts(), strict=False)
    }
    biases = []
    for om0 in model.om0:
        grid = [0.0, *(regression @ _tabulate_ln_1pz(h0, om0) for h0 in _H0_GRID)]
        static_h0 = np.interp(exponents, grid, [0.0, *_H0_GRID])
        static_h0[1] = static_h0[1] if exponents[1] <= grid[-1] else np.inf
        biases += [static_h0 / h0 - 1 for h0 in model.h0]
    drifts["all_masses"] = _compute_envelope(exponents / slopes - 1)
    return Limits(drifts, _compute_envelope(np.array(biases)))
