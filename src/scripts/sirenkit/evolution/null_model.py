"""The null hypothesis and its fit: a population of any smooth shape, whose masses do not evolve.

With x = ln m in the source frame and q = m2 / m1, the logarithm of the merger density is

    f(x1) + g(x2) + h(ln q) + (q - 0.7) k((x1 + x2) / 2) + r(distance),

five splines with a penalty on roughness. Since r is free, it includes the comoving volume as well as the
merger rate, and cosmology enters only by redshifting the masses.

The parameters are one vector: the splines' coefficients, a logit that gives Om0, and ln H0.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit

from sirenkit._internal.types import Floats, Indices
from sirenkit.errors import ConvergenceError
from sirenkit.evolution.samples import GroupedSamples, Integration
from sirenkit.evolution.splines import (
    DISTANCE_KNOTS,
    Knots,
    SplineBasis,
    compute_ln_1pz,
    compute_redshift_coefficients,
)
from sirenkit.likelihood.poisson import compute_event_terms

Bounds = tuple[float, float]
LN_H0 = -1  # the index of ln H0, among parameters and among scores
H0_DOMAIN = (5.0, 500.0)  # in km/s/Mpc

# For f, g, h, k and r: the spacing of the knots, and the typical second difference of the coefficients.
_WIDTHS = (0.12, 0.12, 0.3, 0.4, 0.25)
_CURVATURES = (0.5, 0.3, 0.5, 1.0, 0.5)
# Wide priors on the slopes and levels, which remove the degeneracies among the splines.
_SLOPES = (40.0, 40.0, 20.0, 10.0, 40.0)
_LEVELS = (300.0, 300.0, 300.0, 20.0, 300.0)
_OM0_LOGIT_SCALE = 1.5  # the standard deviation of its penalty, which leaves Om0 nearly uniform
_MARGIN = 0.35  # in ln m, beyond the lightest and the heaviest event
_MIN_RATIO, _TYPICAL_RATIO = 0.1, 0.7

# Samples per event, injections per event and minimum injections: for the coarse fit, the fit and the test.
_COARSE_SIZES, _FIT_SIZES, _TEST_SIZES = (50, 15, 6000), (150, 40, 15_000), (2000, 200, 60_000)
_STEP_COUNT, _MAX_RESTARTS, _MAX_THINNINGS = 20, 8, 4
_TOLERANCE = 0.02  # in the predicted gain in ln L of a further step
_MAX_THINNING_ERROR = 0.05  # in ln(expected detections)


class SplineTerm(NamedTuple):
    """One spline of the density, which is multiplied by ``factor``."""

    basis: SplineBasis
    coefficients: Floats
    factor: Floats | float


class Evaluation(NamedTuple):
    """The population at n samples. ``ln_m1`` and ``ln_m2`` are in the source frame, up to one constant.

    ``shift_derivatives``, on ``distance_basis``, are those of that redshifting by the last two parameters.
    """

    ln_density: Floats
    ln_m1: Floats
    ln_m2: Floats
    ln_1pz: Floats
    ratio: Floats
    terms: list[SplineTerm]
    distance_basis: SplineBasis
    shift_derivatives: Floats

    def sum_gradient(self, weight: Floats, group: Indices | None = None) -> Floats:
        """Return the weighted sum of the gradient of ``ln_density``, of shape (groups, parameters)."""
        by_splines = [term.basis.sum_groups(weight * term.factor, group) for term in self.terms]
        f, g, k = (self.terms[i].basis.differentiate(self.terms[i].coefficients) for i in (0, 1, 3))
        by_shift = -self.distance_basis.sum_groups(weight * (f + g + k * self.terms[3].factor), group)
        return np.hstack([*by_splines, by_shift @ self.shift_derivatives.T])


class NullModel:
    """The five splines, on knots that cover the events at every H0 within its bounds.

    Masses are referred to the redshift of the median event, so that a change of H0 moves features little.
    """

    def __init__(self, samples: GroupedSamples, h0: Bounds, om0: Bounds) -> None:
        sums = np.array([np.bincount(samples.group, column) for column in samples[:3]])
        ln_m1, ln_m2, log_distance = (sums / np.bincount(samples.group))[:, : samples.event_count]
        self.h0, self.om0, pivot = h0, om0, np.median(log_distance, keepdims=True)
        self._pivot_weights = DISTANCE_KNOTS.build_basis(pivot).sum_groups(np.ones(1))[0]
        ln_1pz = np.array([compute_ln_1pz(np.append(pivot, log_distance), x, sum(om0) / 2) for x in h0])
        x1, x2 = (ln_m - ln_1pz[:, 1:] + ln_1pz[:, :1] for ln_m in (ln_m1, ln_m2))
        f, g, k = ((x.min() - _MARGIN, x.max() + _MARGIN) for x in (x1, x2, (x1 + x2) / 2))
        spans = [f, g, (np.log(_MIN_RATIO), 0.0), k, (0.0, log_distance.max() + _MARGIN)]
        self.knots = [Knots.from_interval(*span, width) for span, width in zip(spans, _WIDTHS, strict=True)]

        curvatures, precisions = [], []
        for knots, curvature, slope, level in zip(self.knots, _CURVATURES, _SLOPES, _LEVELS, strict=True):
            identity = np.eye(knots.size)
            slopes = np.diff(identity, axis=0) / (knots.width * slope)
            curvatures.append(np.diff(identity, 2, axis=0) / curvature)
            precisions.append(slopes.T @ slopes + identity / level**2)
        matrix = np.pad(block_diag(*curvatures), ((0, 0), (0, 2)))
        # The scaled second differences of f and g, and the precision of every Gaussian part of the penalty.
        self._mass_curvature, other = np.vsplit(matrix, [len(curvatures[0]) + len(curvatures[1])])
        self._precision = other.T @ other + block_diag(*precisions, _OM0_LOGIT_SCALE**-2, 0.0)

    def get_initial_params(self) -> Floats:
        """Return power laws like those of known mergers, with H0 as near to 70 as its bounds allow."""
        slopes = zip(self.knots, (-1.5, 0.0, 1.5, 0.0, -1.5), strict=True)
        lines = [slope * x.width * (np.arange(x.size) - x.size / 2) for x, slope in slopes]
        return np.concatenate([*lines, [0.0, np.log(np.clip(70.0, *self.h0))]])

    def get_step_bounds(self, params: Floats) -> Floats:
        """Return the bounds on a change of the last of ``params``, of shape (2,)."""
        return np.log(self.h0) - params[LN_H0]

    def compute_shift_coefficients(self, params: Floats) -> Floats:
        """Return ln(m_det / m) and its derivatives by the last two parameters, on ``DISTANCE_KNOTS``."""
        logit, ln_h0 = params[-2:]
        om0 = self.om0[0] + np.ptp(self.om0) * expit(logit)
        redshift = np.array(compute_redshift_coefficients(float(om0), float(ln_h0)))
        redshift[1] *= np.ptp(self.om0) * expit(logit) * expit(-logit)
        return redshift

    def evaluate(self, samples: GroupedSamples, params: Floats) -> Evaluation:
        """Return the population at the samples."""
        *coefficients, _ = np.split(params, np.cumsum([knots.size for knots in self.knots]))
        redshift = self.compute_shift_coefficients(params)
        redshift -= (at_pivot := redshift @ self._pivot_weights)[:, None]
        distance_basis = DISTANCE_KNOTS.build_basis(samples.log_distance)
        shift = distance_basis.evaluate(redshift[0])
        x1, x2 = samples.ln_m1_det - shift, samples.ln_m2_det - shift
        ratio = np.exp(ln_ratio := x2 - x1)
        bases = map(Knots.build_basis, self.knots, (x1, x2, ln_ratio, (x1 + x2) / 2, samples.log_distance))
        factors: list[Floats | float] = [1.0, 1.0, 1.0, ratio - _TYPICAL_RATIO, 1.0]
        terms = list(map(SplineTerm, bases, coefficients, factors))
        first, *others = (term.basis.evaluate(term.coefficients) * term.factor for term in terms)
        ln_1pz = shift + at_pivot[0]
        return Evaluation(sum(others, first), x1, x2, ln_1pz, ratio, terms, distance_basis, redshift[1:])

    def integrate(self, samples: GroupedSamples, params: Floats) -> Integration:
        """Return the population's integrals, with only one chunk's ``Evaluation`` in memory at a time."""
        chunks = [self.evaluate(samples.take(chunk), params).ln_density for chunk in samples.list_chunks()]
        return samples.integrate(np.concatenate(chunks))

    def compute_penalty(self, params: Floats) -> tuple[float, Floats]:
        """Return the penalty and its gradient. Its linear tails allow edges in f and g."""
        root = np.hypot(1, curvature := self._mass_curvature @ params)
        gradient = self._precision @ params
        return (root - 1).sum() + params @ gradient / 2, (curvature / root) @ self._mass_curvature + gradient

    def compute_precision(self, params: Floats) -> Floats:
        """Return the precision of the Gaussian prior whose gradient at ``params`` is the penalty's."""
        matrix = self._mass_curvature
        return matrix.T / np.hypot(1, matrix @ params) @ matrix + self._precision

    def compute_objective(self, samples: GroupedSamples, params: Floats) -> tuple[float, Floats]:
        """Return the penalty minus ln L, maximised over the amplitude, and the gradient of that."""
        evaluation, (penalty, penalty_gradient) = self.evaluate(samples, params), self.compute_penalty(params)
        integrals, _, weight = samples.integrate(evaluation.ln_density)
        weight[samples.injection_slice] *= -samples.event_count
        log_likelihood = compute_event_terms(integrals.events.total, integrals.selection.total).sum()
        return penalty - log_likelihood, penalty_gradient - evaluation.sum_gradient(weight)[0]


def _minimize(model: NullModel, samples: GroupedSamples, params: Floats) -> tuple[Floats, bool]:
    """Take up to ``_STEP_COUNT`` quasi-Newton steps. Return the parameters, and whether they converged."""
    evaluation = model.evaluate(samples, params)
    means = evaluation.sum_gradient(samples.integrate(evaluation.ln_density).fraction, samples.group)
    scores = means[: samples.event_count] - means[samples.event_count]
    information = scores.T @ scores + model.compute_precision(params)
    information[LN_H0, LN_H0] += 1.0
    # In these units the curvature is near one. The matrix is triangular, so H0 depends on one coordinate.
    scale = solve_triangular(np.linalg.cholesky(information).T, np.eye(len(params)))
    bounds = np.tile([-np.inf, np.inf], (len(params), 1))
    bounds[LN_H0] = model.get_step_bounds(params) / scale[LN_H0, LN_H0]

    def compute_objective(step: Floats) -> tuple[float, Floats]:
        value, gradient = model.compute_objective(samples, params + scale @ step)
        return value, gradient @ scale

    options = {"maxiter": _STEP_COUNT, "maxcor": _STEP_COUNT, "gtol": _TOLERANCE, "ftol": 0.0}
    start = np.zeros(len(params))
    result = minimize(compute_objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    step = np.clip(result.x - result.jac, *bounds.T) - result.x
    return params + scale @ result.x, step @ step / 2 < _TOLERANCE


def minimize_objective(model: NullModel, samples: GroupedSamples, params: Floats) -> tuple[Floats, bool]:
    """Minimise from ``params``, with restarts. Return the parameters, and whether they converged."""
    for _ in range(_MAX_RESTARTS):
        params, converged = _minimize(model, samples, params)
        if converged:
            break
    return params, converged


def thin_samples(
    samples: GroupedSamples, fraction: Floats, sizes: tuple[int, int, int] = _FIT_SIZES
) -> GroupedSamples:
    """Return the samples thinned to ``sizes``, given each one's ``fraction`` of its integral."""
    return samples.thin(fraction, sizes[0], max(sizes[1] * samples.event_count, sizes[2]))


def fit_null_model(model: NullModel, samples: GroupedSamples) -> tuple[Floats, GroupedSamples]:
    """Return the parameters of maximum penalised likelihood, and the thinned samples for the test.

    The fit uses samples thinned under a coarse fit, and thins them again if they misestimate the selection.
    """
    initial = model.get_initial_params()
    thinned = thin_samples(samples, model.integrate(samples, initial).fraction, _COARSE_SIZES)
    coarse, _ = _minimize(model, thinned, initial)
    proposal = model.integrate(samples, coarse).fraction
    for _ in range(_MAX_THINNINGS):
        thinned = thin_samples(samples, proposal)
        params, converged = minimize_objective(model, thinned, coarse)
        full = model.integrate(samples, params)
        if abs(model.integrate(thinned, params).ln_selection - full.ln_selection) < _MAX_THINNING_ERROR:
            if converged:
                return params, thin_samples(samples, full.fraction, _TEST_SIZES)
            break
        proposal = (2 * proposal + full.fraction) / 3
    raise ConvergenceError(
        "there is no verdict, because the fit of a static population did not converge; "
        "the usual cause is too few injections at the events' masses and distances"
    )
