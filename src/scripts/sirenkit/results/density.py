"""One-dimensional densities on a grid: their summary, and their estimation from draws."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from numpyro.diagnostics import effective_sample_size
from scipy.fft import dct
from scipy.signal import fftconvolve, windows

from sirenkit._internal.types import Floats
from sirenkit.errors import InputError

_GRID_POINTS = 4801
_ROUNDING = 1e-13  # of the peak; below it, a Fourier transform's noise could be mistaken for a tail


@dataclass(frozen=True, eq=False)
class Density:
    """A density at increasing points. Both arrays have shape (n,); ``pdf`` is rescaled to unit area."""

    grid: Floats
    pdf: Floats

    def __post_init__(self) -> None:
        grid, pdf = np.asarray(self.grid, dtype=float), np.asarray(self.pdf, dtype=float)
        if grid.ndim != 1 or grid.shape != pdf.shape or len(grid) < 2:
            raise InputError(f"grid and pdf must share a shape (n,), n > 1, not {grid.shape} and {pdf.shape}")
        if not (np.isfinite(grid).all() and (np.diff(grid) > 0).all()):
            raise InputError("the grid of a density must be finite and increasing")
        if not (np.isfinite(pdf).all() and pdf.min() >= 0 and pdf.any()):
            raise InputError("a density must be finite, never negative and somewhere positive")
        object.__setattr__(self, "grid", grid)
        object.__setattr__(self, "pdf", pdf / np.trapezoid(pdf, grid))

    def mode_and_shortest(self, level: float = 0.683) -> tuple[float, float, float]:
        """Return the mode, and the ends of the shortest single interval of probability ``level``.

        With several peaks the interval may span a gap, or omit a mode that is tall but narrow.
        """
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, not {level}")
        areas = np.diff(self.grid) * (self.pdf[1:] + self.pdf[:-1]) / 2
        cdf = np.concatenate([[0.0], np.cumsum(areas)])
        below = np.linspace(0, 1 - level, _GRID_POINTS)
        lows, highs = np.interp([below, below + level], cdf, self.grid)
        best = np.argmin(highs - lows)
        return float(self.grid[self.pdf.argmax()]), float(lows[best]), float(highs[best])


def build_prior_grid(low: float, high: float) -> Floats:
    """Return evenly spaced points across a prior: 0.025 apart on [20, 140]."""
    if not -np.inf < low < high < np.inf:
        raise InputError(f"the edges of the prior must be finite and increasing, not {low} and {high}")
    return np.linspace(low, high, _GRID_POINTS)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A Gaussian kernel on an even ``grid`` of shape (n,), reflected at its ends."""

    grid: Floats
    bandwidth: float = 0.0

    @classmethod
    def from_draws(cls, draws: ArrayLike, low: float, high: float) -> "Kernel":
        """Return the kernel for draws under a prior with the edges ``low`` and ``high``.

        ``draws`` are equally weighted, with shape (draws,) or (chains, draws), in the order of sampling.
        The bandwidth follows the measured curvature of the density and the effective number of draws.
        """
        grid = build_prior_grid(low, high)
        chains = np.atleast_2d(np.asarray(draws, dtype=float))
        if chains.ndim > 2 or chains.size < 2:
            raise InputError(f"expected two or more draws, as (n,) or (chains, n), not {np.shape(draws)}")
        outside = ~((chains >= low) & (chains <= high))
        if outside.any():
            raise InputError(f"draws such as {chains[outside][0]} are not in [{low}, {high}]")
        if np.ptp(chains) == 0:
            raise InputError(f"every draw equals {chains[0, 0]}, so they have no density")
        histogram = cls(grid).compute_histogram(chains) / chains.size
        return cls(
            grid,
            _select_bandwidth(histogram, high - low, float(chains.std()), _compute_effective_count(chains)),
        )

    def compute_histogram(self, draws: ArrayLike) -> Floats:
        """Return the number of draws per unit length in the cell about each point of the grid."""
        # The two end cells are half as wide, so mirroring about the end points is an exact reflection.
        edges = np.concatenate([self.grid[:1], (self.grid[1:] + self.grid[:-1]) / 2, self.grid[-1:]])
        return np.histogram(np.asarray(draws), edges)[0] / np.diff(edges)

    def smooth(self, values: Floats) -> Floats:
        """Convolve values on the grid with the kernel."""
        cells = self.bandwidth / (self.grid[1] - self.grid[0])
        radius = int(8 * cells + 0.5)
        taps = windows.gaussian(2 * radius + 1, cells)
        smooth = fftconvolve(np.pad(values, radius, mode="reflect"), taps / taps.sum(), mode="valid")
        return np.where(smooth > _ROUNDING * smooth.max(), smooth, 0.0)


def estimate_density(draws: ArrayLike, low: float, high: float) -> Density:
    """Return a Gaussian kernel estimate, reflected at the edges ``low`` and ``high`` of the prior."""
    kernel = Kernel.from_draws(draws, low, high)
    return Density(kernel.grid, kernel.smooth(kernel.compute_histogram(draws)))


def _compute_effective_count(chains: Floats) -> float:
    """Return the effective number of draws, given autocorrelation and repeats from resampling."""
    _, repeats = np.unique(chains, return_counts=True)
    distinct = float(chains.size**2 / np.sum(repeats**2))
    if chains.shape[1] < 4:
        return distinct
    uncorrelated = float(effective_sample_size(chains))
    # The estimate turns negative for strongly anticorrelated chains, which lose nothing.
    return min(distinct, uncorrelated) if uncorrelated > 0 else distinct


def _select_bandwidth(histogram: Floats, span: float, deviation: float, count: float) -> float:
    """Return the two-stage direct plug-in bandwidth of Sheather and Jones (1991).

    The best bandwidth depends on the integral of f''^2, whose own best bandwidth depends on that of
    f'''^2, and so on; a normal density closes the sequence at the fourth derivative. The integrals
    are sums over the cosine series of the histogram, which has the reflection built in.
    """
    frequency = np.pi * np.arange(len(histogram)) / span
    power = 2 / span * (dct(histogram, type=1) * span / (2 * (len(histogram) - 1))) ** 2
    roughness = 105 / (32 * np.sqrt(np.pi) * deviation**9)
    for order, normal_moment in ((6, 15), (4, 3)):
        pilot = (2 * normal_moment / (np.sqrt(2 * np.pi) * roughness * count)) ** (1 / (order + 3))
        roughness = np.sum(power * frequency**order * np.exp(-((frequency * pilot) ** 2) / 2))
    return min(float((2 * np.sqrt(np.pi) * roughness * count) ** -0.2), span / 4)
