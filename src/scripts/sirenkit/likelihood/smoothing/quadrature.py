"""Quasi-Monte Carlo points in the unit cube that follow the density of given points."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.stats import qmc

from sirenkit._internal.types import Floats

_CELL_COUNTS = (48, 24, 32)
_KERNEL_WIDTH, _KERNEL_RADIUS = 1.0, 2  # in cells


def draw_quadrature(
    points: Floats, log2_count: int, power: float = 1.0, extra_count: int = 0
) -> tuple[Floats, Floats]:
    """Return 2^``log2_count`` nodes of shape (n, 3 + ``extra_count``), and the volume that each represents.

    Sobol points are mapped through the conditional distributions of a smoothed histogram of ``points``,
    raised to ``power``. No node lies over two cells from a point, and the leading nodes are a quadrature too.
    The extra coordinates are uniform.
    """
    counts = np.histogramdd(points, _CELL_COUNTS, [(0, 1)] * 3)[0]
    density = gaussian_filter(counts, _KERNEL_WIDTH, radius=_KERNEL_RADIUS) ** power
    nodes = qmc.Sobol(3 + extra_count, rng=0).random_base2(log2_count)
    cell = np.zeros(len(nodes), np.intp)
    for axis, size in enumerate(_CELL_COUNTS):
        masses = density.reshape(np.prod(_CELL_COUNTS[: axis + 1]), -1).sum(axis=1)
        cumulative = np.append(0.0, np.cumsum(masses))
        low, high = cumulative[cell * size], cumulative[(cell + 1) * size]
        level = low + nodes[:, axis] * (high - low)
        cell = np.clip(cumulative.searchsorted(level, side="right") - 1, cell * size, (cell + 1) * size - 1)
        nodes[:, axis] = (cell % size + (level - cumulative[cell]) / masses[cell]) / size
    return nodes, density.mean() / density.ravel()[cell] / len(nodes)
