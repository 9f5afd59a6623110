"""A penalised regression of the logarithm of a Poisson process's intensity, tuned by cross-validation."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from sirenkit._internal.types import Floats, Indices

_TOLERANCE = 0.01  # in log likelihood
_MAX_ITERATIONS = 50
# The first value and the bounds of each coefficient of ``_features``.
_CONSTANT_SMOOTHING, _DEGREE_SMOOTHING, _COUNT_SMOOTHING = (-2.0, -4.0, 8.0), (0.5, 0.5, 6.0), (1.0, 0.0, 6.0)


class PoissonRegression(NamedTuple):
    """The log likelihood ``moments @ c - exposure @ exp(basis @ c)`` of coefficients c.

    Attributes:
        moments: The weighted sum of the basis over the process's points; shape (terms,).
        moment_covariance: The sum of the outer products of those terms; shape (terms, terms).
        basis, exposure: The basis and the weight at each node of a quadrature; (nodes, terms), (nodes,).
        degrees: The degree of each term in each coordinate; shape (coordinates, terms).
    """

    moments: Floats
    moment_covariance: Floats
    basis: Floats
    exposure: Floats
    degrees: Indices

    @property
    def _features(self) -> Floats:
        """What ln of each term's penalty is linear in: its degrees, and how many coordinates it involves."""
        return np.vstack(
            [np.ones(len(self.moments)), self.degrees, np.count_nonzero(self.degrees[:2], axis=0)]
        )

    @property
    def _smoothing_table(self) -> Floats:
        return np.array([_CONSTANT_SMOOTHING, *[_DEGREE_SMOOTHING] * len(self.degrees), _COUNT_SMOOTHING])

    def compute_penalty(self, smoothing: Floats) -> Floats:
        """Return each coefficient's prior precision. The constant term has none."""
        return np.exp(np.minimum(smoothing @ self._features, 30.0)) * self.degrees.any(axis=0)

    def differentiate(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return the gradient of the log likelihood, and minus its Hessian."""
        root = np.sqrt(self.exposure * np.exp(self.basis @ coefficients))
        weighted = self.basis * root[:, None]
        return self.moments - root @ weighted, weighted.T @ weighted

    def maximize(self, coefficients: Floats, penalty: Floats) -> Floats:
        """Return the coefficients that maximise the penalised likelihood, by damped Newton steps."""

        def compute_objective(c: Floats) -> float:
            return (
                self.moments @ c - self.exposure @ np.exp((self.basis @ c).clip(max=300)) - penalty @ c**2 / 2
            )

        for _ in range(_MAX_ITERATIONS):
            gradient, information = self.differentiate(coefficients)
            gradient -= penalty * coefficients
            step, value = (
                cho_solve(cho_factor(information + np.diag(penalty)), gradient),
                compute_objective(coefficients),
            )
            if step @ gradient < _TOLERANCE:
                break
            while compute_objective(coefficients + step) < value:
                step /= 2
            coefficients = coefficients + step
        return coefficients

    def choose_smoothing(self, coefficients: Floats, start: Floats) -> Floats:
        """Return the smoothing with the best leave-one-out likelihood, to second order about a fit."""
        gradient, information = self.differentiate(coefficients)
        response = information @ coefficients + gradient

        def compute_loss(smoothing: Floats) -> tuple[float, Floats]:
            penalty = self.compute_penalty(smoothing)
            covariance = cho_solve(cho_factor(information + np.diag(penalty)), np.eye(len(penalty)))
            fitted, leverage = covariance @ response, covariance @ self.moment_covariance
            change = fitted - coefficients
            loss = change @ information @ change / 2 - gradient @ change + np.trace(leverage)
            by_penalty = fitted * (covariance @ (penalty * fitted)) - (leverage * covariance).sum(axis=1)
            return loss, self._features @ (penalty * by_penalty)

        return minimize(compute_loss, start, jac=True, bounds=self._smoothing_table[:, 1:], tol=1e-3).x

    def fit(self) -> tuple[Floats, Floats]:
        """Return the coefficients and their penalty."""
        coefficients, smoothing = np.zeros(len(self.moments)), self._smoothing_table[:, 0]
        coefficients[0] = np.log(self.moments[0] / self.exposure.sum())
        for _ in range(2):
            coefficients = self.maximize(coefficients, self.compute_penalty(smoothing))
            smoothing = self.choose_smoothing(coefficients, smoothing)
        penalty = self.compute_penalty(smoothing)
        return self.maximize(coefficients, penalty), penalty
