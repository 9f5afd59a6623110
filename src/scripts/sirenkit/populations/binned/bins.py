"""The bins of a population: a triangle in (m1, m2), and intervals in redshift."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from sirenkit._internal.types import Floats, Indices
from sirenkit._internal.validation import is_number
from sirenkit.errors import InputError

MAX_BINS = 120
_MIN_REDSHIFT_STEP = 1e-4  # locating a source takes memory in inverse proportion to the narrowest bin


def check_edges(name: str, edges: Sequence[float], *, from_zero: bool = False) -> tuple[float, ...]:
    """Return the edges, if they are 3 to MAX_BINS + 1 positive numbers that rise by at least 0.1% each.

    ``from_zero`` is for redshifts, which may start at 0 and must also be at least 0.0001 apart.
    """
    if not isinstance(edges, Sequence | np.ndarray) or not all(map(is_number, edges)):
        raise InputError(f"{name} must be a list of finite numbers, not {edges!r}")
    if not 3 <= len(edges) <= MAX_BINS + 1:
        raise InputError(f"{name} must hold 3 to {MAX_BINS + 1} numbers, not {len(edges)}")
    if edges[0] < 0 or (edges[0] == 0 and not from_zero):
        requirement = "at zero or above" if from_zero else "above zero"
        raise InputError(f"{name} must start {requirement}, not at {edges[0]:g}")
    for low, high in pairwise(edges):
        if high <= low * 1.001:
            raise InputError(f"{name} must rise by at least 0.1% a step, but {high:g} follows {low:g}")
        if from_zero and high - low < _MIN_REDSHIFT_STEP:
            raise InputError(f"{name} must be {_MIN_REDSHIFT_STEP:g} apart, but {high:g} follows {low:g}")
    return tuple(map(float, edges))


@dataclass(frozen=True, eq=False)
class Bins:
    """Edges in source-frame mass (Msun, shared by both masses) and in redshift.

    Mass bins are numbered along the triangle: (i, j) with j <= i is bin i (i + 1) / 2 + j. The rate is
    constant in each bin or, if ``interpolated``, its logarithm is linear between the bins' centres.
    """

    mass_edges: Floats
    redshift_edges: Floats
    interpolated: bool = False

    @property
    def pairs(self) -> tuple[Indices, ...]:
        """The primary's and the secondary's index along the mass axis, for every mass bin."""
        return np.tril_indices(len(self.mass_edges) - 1)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of mass bins and of redshift bins."""
        return len(self.pairs[0]), len(self.redshift_edges) - 1

    @property
    def ln_mass_centres(self) -> Floats:
        """The middle of each interval of the mass axis, in ln(m / Msun)."""
        return np.log(self.mass_edges[1:] * self.mass_edges[:-1]) / 2

    @property
    def redshift_centres(self) -> Floats:
        """The middle of each redshift bin."""
        return (self.redshift_edges[1:] + self.redshift_edges[:-1]) / 2

    @property
    def areas(self) -> Floats:
        """Each mass bin's area in (ln m1, ln m2). Only half of a diagonal bin has m2 <= m1."""
        widths, (first, second) = np.diff(np.log(self.mass_edges)), self.pairs
        return widths[first] * widths[second] * np.where(first == second, 0.5, 1.0)

    def locate(self, ln_m1: Any, ln_m2: Any, ln_1pz: Any) -> tuple[Any, Any, Any]:
        """Return each source's mass bin and redshift bin, and whether it is in any, for NumPy or JAX."""
        first, in_first = _find_interval(np.log(self.mass_edges), ln_m1)
        second, in_second = _find_interval(np.log(self.mass_edges), ln_m2)
        redshift_bin, in_redshift_range = _find_interval(np.log1p(self.redshift_edges), ln_1pz)
        mass_bin = first * (first + 1) // 2 + second.clip(max=first)
        return mass_bin, redshift_bin, in_first & in_second & in_redshift_range


def _find_interval(edges: Floats, x: Any) -> tuple[Any, Any]:
    """Return the nearest interval to each x, and whether x is inside it.

    An even grid finer than any interval leaves one comparison: several times faster than bisection.
    """
    xp = x.__array_namespace__()
    step = 0.99 * np.diff(edges).min()
    starts = np.arange(edges[0], edges[-1], step)
    below = (np.searchsorted(edges, starts, side="right") - 1).astype(np.int32)
    next_edge = np.append(edges[1:-1], np.inf)[below]
    cell = ((x - edges[0]) * (1 / step)).clip(0, len(starts) - 1).astype(np.int32)
    index = xp.take(below, cell, mode="clip") + (x >= xp.take(next_edge, cell, mode="clip"))
    return index, (x >= edges[0]) & (x < edges[-1])
