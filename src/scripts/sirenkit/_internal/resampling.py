"""Resampling of weighted samples."""

import numpy as np

from sirenkit._internal.types import Floats, Indices


def compute_effective_size(weights: Floats) -> float:
    """Return Kish's effective sample size of non-negative ``weights`` of any shape."""
    return float(weights.sum() ** 2 / np.vdot(weights, weights))


def resample_systematic(weights: Floats, count: float, offset: float = 0.5) -> Indices:
    """Return ``count`` sorted indices in proportion to ``weights``, with as few repeats as possible.

    ``offset``, between 0 and 1, is the position of the first of the evenly spaced quantiles.
    """
    cumulative = np.cumsum(weights)
    quantiles = np.arange(np.ceil(count - offset)) + offset
    return np.searchsorted(cumulative, quantiles * (cumulative[-1] / count))
