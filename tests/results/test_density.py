from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, signal, stats

from sirenkit.errors import InputError
from sirenkit.results.density import Density, estimate_density


def compute_total_variation(density: Density, pdf: np.ndarray) -> float:
    """The total variation between an estimate and the truth on its grid."""
    return float(np.trapezoid(np.abs(density.pdf - pdf), density.grid)) / 2


@settings(max_examples=20, deadline=None, derandomize=True)
@given(shape=st.floats(2, 12), level=st.floats(0.3, 0.95))
def test_shortest_interval_of_a_gamma(shape: float, level: float) -> None:
    gamma, grid = stats.gamma(shape), np.linspace(0, 60, 12001)
    below = optimize.brentq(
        lambda p: gamma.pdf(gamma.ppf(p)) - gamma.pdf(gamma.ppf(p + level)), 1e-12, 1 - level - 1e-9
    )
    summary = Density(grid, 7 * gamma.pdf(grid)).mode_and_shortest(level)
    assert_allclose(summary, [shape - 1, *gamma.ppf([below, below + level])], atol=0.01)


def test_shortest_interval_reaches_an_edge() -> None:
    grid = np.linspace(0, 1, 1001)
    assert_allclose(Density(grid, grid).mode_and_shortest(0.75), [1, 0.5, 1], atol=1e-5)
    assert_allclose(Density(grid, 1 - grid).mode_and_shortest(0.75), [0, 0, 0.5], atol=1e-5)


@pytest.mark.parametrize("deviation", [0.5, 10.0])
def test_normal_draws_get_the_optimal_bandwidth(deviation: float) -> None:
    draws = np.random.default_rng(1).normal(80, deviation, 4000)
    density = estimate_density(draws, 20, 140)
    # Smoothing adds the square of the bandwidth to the variance.
    variance = np.trapezoid(density.pdf * (density.grid - draws.mean()) ** 2, density.grid)
    bandwidth = np.sqrt(variance - draws.var())
    assert bandwidth == pytest.approx(deviation * (4 / 3 / len(draws)) ** 0.2, rel=0.1)
    direct = stats.gaussian_kde(draws, bandwidth / draws.std(ddof=1))(density.grid[::40])
    assert_allclose(density.pdf[::40], direct, atol=0.005 * direct.max())


def test_density_does_not_sag_at_the_edges() -> None:
    density = estimate_density(np.random.default_rng(2).uniform(20, 140, 20_000), 20, 140)
    assert_allclose(density.pdf, 1 / 120, rtol=0.08)


def test_narrow_peaks_far_apart_stay_narrow() -> None:
    rng = np.random.default_rng(3)
    density = estimate_density(rng.normal(rng.choice([50, 110], 4000), 3), 20, 140)
    # A bandwidth from the overall deviation alone gives 0.3.
    assert (
        compute_total_variation(density, stats.norm.pdf(density.grid, [[50], [110]], 3).mean(axis=0)) < 0.08
    )


def test_correlated_draws_are_smoothed_more() -> None:
    rng, memory = np.random.default_rng(4), 0.95
    steps = rng.normal(0, 8 * np.sqrt(1 - memory**2), (4, 1000))
    chains = 80 + signal.lfilter([1], [1, -memory], steps)
    widened = []
    for draws in (chains, rng.permutation(chains.ravel())):
        density = estimate_density(draws, 20, 140)
        widened.append(np.trapezoid(density.pdf * (density.grid - draws.mean()) ** 2, density.grid))
    assert widened[0] - chains.var() > 2 * (widened[1] - chains.var())


def test_repeated_draws_add_nothing() -> None:
    rng = np.random.default_rng(5)
    draws = rng.normal(80, 10, 300)
    repeated = estimate_density(rng.permutation(np.repeat(draws, 30)), 20, 140)
    assert compute_total_variation(repeated, estimate_density(draws, 20, 140).pdf) < 0.005


@pytest.mark.parametrize(
    ("draws", "high", "message"),
    [
        ([], 140, "two or more"),
        ([70, np.nan], 140, "such as nan"),
        ([70, 150], 140, "such as 150"),
        ([70, 70], 140, "every draw equals"),
        ([70, 80], 10, "finite and increasing"),
    ],
)
def test_unusable_draws(draws: list[float], high: float, message: str) -> None:
    with pytest.raises(InputError, match=message):
        estimate_density(draws, 20, high)


@pytest.mark.parametrize(
    ("grid", "pdf", "message"),
    [([0, 1], [1], "shape"), ([1, 0], [1, 1], "increasing"), ([0, 1], [0, 0], "somewhere positive")],
)
def test_unusable_density(grid: Any, pdf: Any, message: str) -> None:
    with pytest.raises(InputError, match=message):
        Density(grid, pdf)
