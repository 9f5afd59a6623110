from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from numpy.testing import assert_allclose
from scipy import stats

from sirenkit.catalog import BrightSiren, read_gw170817
from sirenkit.catalog.priors import SamplePrior
from sirenkit.errors import InputError
from sirenkit.likelihood.counterparts import compute_log_likelihood_on_grid
from sirenkit.results.bright import bright_alone, combine_densities, describe_sirens
from sirenkit.results.density import Density

SIREN = BrightSiren("near", 50 - np.random.default_rng(0).gamma(4, 2.2, 1000), 3017.0, 166.0)
FAR = BrightSiren("far", np.random.default_rng(1).normal(1000, 100, 1000), 60_000.0, 1500.0)


def compute_likelihood(siren, h0, om0=0.3065):
    return np.exp(compute_log_likelihood_on_grid(siren, h0, np.array([om0]))[0])


@pytest.mark.parametrize(("siren", "om0"), [(SIREN, 0.3065), (FAR, 0.1), (FAR, 0.5)])
def test_likelihood_against_a_direct_sum_with_astropy(siren: BrightSiren, om0: float) -> None:
    h0_grid, z = np.array([60.0, 70.0, 80.0, 90.0]), np.geomspace(1e-4, 1, 5000)
    expected = []
    for h0 in h0_grid:
        redshifts = np.interp(siren.d_l_mpc, FlatLambdaCDM(h0, om0).luminosity_distance(z).value, z)
        expected.append(
            stats.norm.pdf(siren.velocity_km_s, 299_792.458 * redshifts, siren.velocity_error_km_s).mean()
        )
    assert_allclose(compute_likelihood(siren, h0_grid, om0), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(20, 140, (69.8, 21.6, 7.9)), (10, 250, (69.8, 23.6, 8.2))]
)
def test_gw170817_alone(gwtc3: Path, low: float, high: float, expected: tuple[float, ...]) -> None:
    """The reference values come from a separate calculation on a grid of step 0.1."""
    siren = read_gw170817(gwtc3 / "GW170817_GWTC-1.hdf5")
    mode, lower, upper = bright_alone(siren, low, high).mode_and_shortest()
    assert_allclose([mode, upper - mode, mode - lower], expected, atol=0.1)


@pytest.mark.parametrize(
    "dark",
    [stats.uniform(20, 120), stats.loguniform(20, 140), stats.truncnorm(-4, 8, 60, 10)],
    ids=["flat prior", "1/H0 prior", "informative"],
)
def test_combination_counts_the_prior_once(dark: stats.rv_continuous) -> None:
    combined = combine_densities(dark.rvs((4, 25_000), random_state=2), 20, 140, SIREN)
    exact = Density(combined.grid, dark.pdf(combined.grid) * compute_likelihood(SIREN, combined.grid))
    # One factor of 1/H0 too many or too few makes this distance 0.03 or more.
    assert np.trapezoid(np.abs(combined.pdf - exact.pdf), combined.grid) / 2 < 0.012


def test_conflicting_measurements_are_not_combined() -> None:
    with pytest.raises(InputError, match=r"cannot combine with near.*conflict"):
        combine_densities(np.random.default_rng(3).normal(35, 3, 2000), 20, 140, SIREN)


def test_h0_must_be_positive() -> None:
    with pytest.raises(InputError, match="H0 must be finite and positive"):
        bright_alone(SIREN, -10, 140)


def draw_amplitudes(rng: np.random.Generator, n: int) -> np.ndarray:
    """Of isotropic sources in one detector, as a fraction of the greatest possible."""
    cos_theta, cos_iota = rng.uniform(-1, 1, (2, n))
    phi, psi = rng.uniform(0, 4 * np.pi, (2, n))
    a, b = (1 + cos_theta**2) / 2 * np.cos(phi), cos_theta * np.sin(phi)
    plus, cross = a * np.cos(psi) - b * np.sin(psi), a * np.sin(psi) + b * np.cos(psi)
    return np.hypot(plus * (1 + cos_iota**2) / 2, cross * cos_iota)


def sources_per_redshift(cosmology: FlatLambdaCDM, z: np.ndarray, rate_index: float) -> np.ndarray:
    return cosmology.differential_comoving_volume(z).value * (1 + z) ** (rate_index - 1)


@pytest.mark.parametrize(
    ("prior", "error_km_s", "rate_index", "om0", "rtol"),
    [
        ("flat", 15_000.0, 0.0, 0.2, 0.003),
        ("euclidean", 15_000.0, 2.7, 0.5, 0.003),
        ("flat", 30.0, 1.0, 0.3, 0.02),
    ],
)
def test_far_likelihood_against_an_integral_over_redshift(
    prior: str, error_km_s: float, rate_index: float, om0: float, rtol: float
) -> None:
    """The distance's likelihood is log-normal, so that the samples are known quantiles under either prior."""
    shift = {"flat": 1, "euclidean": 3}[prior] * 0.2**2
    samples = stats.lognorm(0.2, scale=2800 * np.exp(shift)).ppf((np.arange(100_000) + 0.5) / 100_000)
    siren = BrightSiren(
        "far",
        samples,
        150_000.0,
        error_km_s,
        prior=SamplePrior(prior),
        horizon_mpc=6000,
        rate_index=rate_index,
    )
    h0_grid, expected = np.array([55.0, 70.0, 85.0]), []
    sorted_amplitudes = np.sort(draw_amplitudes(np.random.default_rng(0), 400_000))
    hosts, everywhere = (150_000 + error_km_s * np.linspace(-7, 7, 201)) / 299_792.458, np.linspace(0, 2, 801)
    for h0 in h0_grid:
        cosmology = FlatLambdaCDM(h0, om0)
        signal = stats.norm.pdf(np.log(cosmology.luminosity_distance(hosts).value / 2800), scale=0.2)
        host = stats.norm.pdf(299_792.458 * hosts, 150_000, error_km_s)
        missed = np.searchsorted(sorted_amplitudes, cosmology.luminosity_distance(everywhere).value / 6000)
        detected = sources_per_redshift(cosmology, everywhere, rate_index) @ (1 - missed / 400_000)
        expected.append(sources_per_redshift(cosmology, hosts, rate_index) @ (signal * host) / detected)
    ratio = compute_likelihood(siren, h0_grid, om0) / expected
    assert_allclose(ratio, ratio[1], rtol=rtol)


def simulate_sirens(seed: int, count: int = 400, h0: float = 80.0, om0: float = 0.4) -> list[BrightSiren]:
    """Sirens to z = 1.2 with sharp redshifts and orientations measured to 40%, under a flat prior."""
    rng, cosmology, horizon = np.random.default_rng(seed), FlatLambdaCDM(h0, om0), 7000.0
    grid = np.linspace(0.001, 1.3, 2000)
    density = sources_per_redshift(cosmology, grid, 0.0)
    index = rng.choice(len(grid), 100 * count, p=density / density.sum())
    amplitude = draw_amplitudes(rng, len(index))
    relative_snr = amplitude * horizon / cosmology.luminosity_distance(grid).value[index]
    sirens = []
    for i in np.flatnonzero(relative_snr > 1)[:count]:
        trials, measured = draw_amplitudes(rng, 8000), amplitude[i] * rng.lognormal(0, 0.4)
        d_l_mpc = trials * horizon / relative_snr[i]
        weights = d_l_mpc * np.exp(-((np.log(trials / measured) / 0.4) ** 2) / 2)
        sirens.append(
            BrightSiren.from_redshift(
                f"S{i}",
                rng.choice(d_l_mpc, 2000, p=weights / weights.sum()),
                prior="flat",
                redshift=grid[index[i]] + (1 + grid[index[i]]) * rng.normal(0, 300) / 299_792.458,
                redshift_error=0,
                peculiar_velocity_error_km_s=300,
                horizon_mpc=horizon,
            )
        )
    assert len(sirens) == count
    return sirens


def compute_pull(density: Density, truth: float) -> float:
    mode, low, high = density.mode_and_shortest()
    return (mode - truth) / ((high - low) / 2)


def test_many_sirens_recover_the_truth_and_only_with_every_term() -> None:
    sirens = simulate_sirens(0)
    assert abs(compute_pull(bright_alone(sirens, om0=0.4), 80)) < 2.5
    without_selection = [replace(siren, horizon_mpc=None) for siren in sirens]
    assert compute_pull(bright_alone(without_selection, om0=0.4), 80) < -4
    with_the_prior_left_in = [replace(siren, prior=SamplePrior("euclidean")) for siren in sirens]
    assert compute_pull(bright_alone(with_the_prior_left_in, om0=0.4), 80) > 4


def test_om0_is_summed_over_jointly_with_the_run() -> None:
    rng = np.random.default_rng(4)
    siren = BrightSiren("far", rng.lognormal(np.log(6600), 0.02, 20_000), 299_792.0, 300.0, horizon_mpc=2e4)
    dark = stats.multivariate_normal([70, 0.4], [[36, -0.4], [-0.4, 0.0064]])
    h0, om0 = dark.rvs(100_000, random_state=rng).T
    combined = combine_densities(h0, 20, 140, siren, om0)
    grid = combined.grid
    slices = [
        dark.pdf(np.c_[grid, np.full_like(grid, value)]) * compute_likelihood(siren, grid, value)
        for value in np.linspace(0.05, 0.75, 36)
    ]

    def distance(density: Density) -> float:
        return np.trapezoid(np.abs(density.pdf - Density(grid, np.sum(slices, 0)).pdf), grid) / 2

    assert distance(combined) < 0.015
    assert distance(combine_densities(h0, 20, 140, siren, rng.permutation(om0))) > 0.1
    assert distance(combine_densities(h0, 20, 140, siren, 0.4)) > 0.1


def test_a_siren_that_disagrees_is_named() -> None:
    rng = np.random.default_rng(5)
    good = [BrightSiren(f"S{i}", rng.lognormal(np.log(43), 0.05, 500), 3017.0, 100.0) for i in range(20)]
    with pytest.raises(
        InputError, match=r"cannot combine with wrong host: it gives an H0 near 3\d\.\d, in conflict"
    ):
        bright_alone([*good, replace(good[0], name="wrong host", d_l_mpc=2 * good[0].d_l_mpc)])
    doubtful = replace(good[0], name="doubtful", d_l_mpc=1.35 * good[0].d_l_mpc)
    assert not describe_sirens(good, 70.0, 0.3)
    (note,) = describe_sirens([*good, doubtful], 70.0, 0.3)
    assert "far tail of doubtful;" in note


def test_a_far_siren_without_a_horizon_is_noted() -> None:
    (note,) = describe_sirens([SIREN, FAR], 70.0, 0.3)
    assert "no horizon is given for far," in note
