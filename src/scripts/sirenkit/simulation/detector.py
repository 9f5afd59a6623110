"""The calibrated-scatter detector. Its posteriors are known exactly, so any bias lies in the inference.

A source is measured in four quantities with independent Gaussian errors: signal-to-noise ratio (SNR),
a function of detector-frame chirp mass, a function of mass ratio, and an orientation factor. It is detected
if its measured SNR passes a threshold, and the other errors shrink with that measured SNR. A source with
spins is measured in chi_eff too, which also changes its SNR.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from scipy.integrate import cumulative_trapezoid

from sirenkit._internal.types import Floats
from sirenkit._internal.validation import Range, validated_dataclass
from sirenkit.catalog import Samples
from sirenkit.catalog.masses import compute_chirp_mass, compute_primary_mass
from sirenkit.catalog.spins import add_spin_priors
from sirenkit.populations import Model
from sirenkit.simulation.selection import Proposal
from sirenkit.simulation.spins import MAX_SPINS, sample_spin_posterior

_ArrayFn = Callable[[Floats], Floats]

_ORIENTATION_BETA = (2.0, 4.0)  # a beta distribution, close to that of one interferometer's response
_SPIN_GAIN = 0.25  # of ln(SNR) for each unit of chi_eff, since aligned spins lengthen the inspiral
_CHI_EFF_ERROR = 0.15
_CHIRP_GRID_MSUN = np.geomspace(0.5, 3000, 600)
_UNIT_GRID = np.linspace(1e-3, 1 - 1e-9, 600)


def _transform_chirp_mass(chirp_msun: Floats) -> Floats:
    """Return the measured function of chirp mass, which is steeper in ln(mass) for light binaries."""
    return np.log(chirp_msun) - (25 / chirp_msun) ** 1.5 / 1.5


def _draw_on_grid(rng: np.random.Generator, grid: Floats, log_density_fn: _ArrayFn, count: int) -> Floats:
    """Draw from a one-dimensional density. The grid is refined twice, so that a narrow peak is resolved."""
    for _ in range(2):
        coarse = log_density_fn(grid)
        first, last = np.flatnonzero(coarse > coarse.max() - 25)[[0, -1]].tolist()
        grid = np.linspace(grid[max(first - 1, 0)], grid[min(last + 1, len(grid) - 1)], len(grid))
    log_density = log_density_fn(grid)
    cdf = cumulative_trapezoid(np.exp(log_density - log_density.max()), initial=0)
    return np.interp(rng.uniform(0, cdf[-1], count), cdf, grid)


@validated_dataclass
class Detector:
    """An instrument with Gaussian errors. The defaults resemble the third LVK observing run.

    Attributes:
        horizon_mpc: The distance at which an optimally oriented binary of chirp mass 30 Msun is at threshold.
        threshold: The minimum measured SNR of a detection.
        chirp_error, ratio_error, orientation_error: Standard deviations at the threshold.
        turnover_msun: The detector-frame chirp mass at which leaving the sensitive band halves the SNR.
        lightest_msun: The minimum detector-frame mass that is searched. Lower it for neutron stars.
        chi_eff_error: That of chi_eff. By default, 0.15 for a model with spins, and otherwise no spins.
    """

    horizon_mpc: Annotated[float, Range(300, 100_000)] = 4500.0
    threshold: Annotated[float, Range(7, 100)] = 10.0
    chirp_error: Annotated[float, Range(1e-4, 1)] = 0.11
    ratio_error: Annotated[float, Range(1e-4, 1)] = 0.05
    orientation_error: Annotated[float, Range(1e-4, 1)] = 0.3
    turnover_msun: Annotated[float, Range(30, 1000)] = 90.0
    lightest_msun: Annotated[float, Range(0.6, 10)] = 2.0  # chirp masses stay within _CHIRP_GRID_MSUN
    chi_eff_error: Annotated[float, Range(0.01, 1)] | None = None

    def adapt_to(self, model: Model) -> "Detector":
        """Return a detector that measures spins if the model has them."""
        return replace(self, chi_eff_error=self.chi_eff_error or _CHI_EFF_ERROR) if model.columns else self

    @property
    def proposal(self) -> Proposal:
        """The density from which sources are drawn, over the searched masses."""
        return Proposal(self.lightest_msun, 600.0, 45.0, 1.5, has_spins=bool(self.chi_eff_error))

    def compute_max_distance_mpc(self, m1_det: Floats, m2_det: Floats) -> Floats:
        """Return the distance beyond which an optimally oriented source cannot be detected."""
        gain = np.exp(_SPIN_GAIN * bool(self.chi_eff_error))
        return gain * self.compute_unit_snr_distance_mpc(m1_det, m2_det) / (self.threshold - 3)

    def compute_unit_snr_distance_mpc(self, m1_det: Floats, m2_det: Floats) -> Floats:
        """Return the distance at which an optimally oriented binary has an SNR of one."""
        chirp = compute_chirp_mass(m1_det, m2_det)
        band = (1 + (30 / self.turnover_msun) ** 2) / (1 + (chirp / self.turnover_msun) ** 2)
        return self.horizon_mpc * self.threshold * (chirp / 30) ** (5 / 6) * band

    def observe(self, rng: np.random.Generator, sources: Samples) -> tuple[Floats, Floats]:
        """Return the true orientation factor and chi_eff, as the latent state, and each measured SNR."""
        orientation = rng.beta(*_ORIENTATION_BETA, len(sources))
        chi_eff = sources.columns.get("chi_eff", np.zeros(len(sources)))
        range_mpc = self.compute_unit_snr_distance_mpc(sources.m1_det, sources.m2_det) * np.exp(
            _SPIN_GAIN * chi_eff
        )
        return np.column_stack(
            [orientation, chi_eff]
        ), orientation * range_mpc / sources.d_l_mpc + rng.standard_normal(len(sources))

    def sample_posterior(
        self, rng: np.random.Generator, m1_det: float, m2_det: float, state: Any, snr: float, count: int
    ) -> Samples:
        """Measure one detected source, and return ``count`` samples under a prior flat in masses and d_L^2.

        In (chirp mass, mass ratio, orientation, SNR) that prior factorises, as the likelihood does. Spins
        are tied to the mass ratio, and drawn with it.
        """

        def measure(observable_fn: _ArrayFn, truth: Floats | float, error: float) -> _ArrayFn:
            """Return the log likelihood of one noisy measurement of ``observable_fn(truth)``."""
            error *= self.threshold / snr
            measured = observable_fn(np.asarray(truth)) + error * rng.standard_normal()
            return lambda x: -0.5 * ((observable_fn(x) - measured) / error) ** 2

        def compute_range(chirp: Floats) -> Floats:
            return self.compute_unit_snr_distance_mpc(chirp * 2**0.2, chirp * 2**0.2)

        true_chirp, true_q = compute_chirp_mass(np.asarray(m1_det), np.asarray(m2_det)), m2_det / m1_det
        chirp_fn = measure(_transform_chirp_mass, true_chirp, self.chirp_error)
        ratio_fn = measure(lambda q: q / (1 + q) ** 2 + 0.04 * np.log(q), true_q, self.ratio_error)
        angle_fn = measure(lambda x: x, state[0], self.orientation_error)
        draw, (a, b) = partial(_draw_on_grid, rng, count=count), _ORIENTATION_BETA
        chirp = draw(_CHIRP_GRID_MSUN, lambda c: chirp_fn(c) + np.log(c * compute_range(c) ** 3))
        draw_ratios = partial(
            _draw_on_grid, rng, _UNIT_GRID, lambda q: ratio_fn(q) + 0.4 * np.log1p(q) - 1.2 * np.log(q)
        )
        if self.chi_eff_error:
            spin_fn = measure(lambda x: x, state[1], self.chi_eff_error)
            q, spins = sample_spin_posterior(
                rng, draw_ratios, lambda x: spin_fn(x) + 3 * _SPIN_GAIN * x, count
            )
        else:
            q, spins = draw_ratios(count), {}
        angle = draw(_UNIT_GRID, lambda x: angle_fn(x) + (a + 2) * np.log(x) + (b - 1) * np.log1p(-x))
        true_snr = draw(snr + np.linspace(-6, 6, 600), lambda x: -0.5 * (x - snr) ** 2 - 4 * np.log(x))
        m1, d_l_mpc = compute_primary_mass(chirp, q), angle * compute_range(chirp) / true_snr
        d_l_mpc *= np.exp(_SPIN_GAIN * spins.get("chi_eff", 0.0))
        return add_spin_priors(Samples(m1, q * m1, d_l_mpc, d_l_mpc**2, spins), MAX_SPINS)
