"""The posterior of one event's nine parameters, by importance sampling of the matched-filter likelihood.

The prior is flat in the detector-frame masses and in time, isotropic, and proportional to d_L^2.

1. Time, sky position, inclination and polarisation are drawn in bulk, and thinned by their likelihood for one
   reference template, which needs no new waveform.
2. Each accepted point is paired with its own draw of the masses, and weighted by the full likelihood.
   Templates are aligned in time, which makes the two blocks nearly independent. Phase is marginalised
   analytically, and distance is drawn from an approximation of its conditional posterior.

Detection depends on the true template as well as on the data. Templates with which the event would have been
missed are therefore excluded; this makes the hierarchical likelihood exact for the simulated selection.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import i0e, ndtr, ndtri, softmax

from sirenkit._internal.resampling import compute_effective_size, resample_systematic
from sirenkit._internal.types import Floats
from sirenkit.catalog import Samples
from sirenkit.catalog.masses import compute_chirp_mass, compute_primary_mass
from sirenkit.errors import ConvergenceError
from sirenkit.simulation.antenna import ExtrinsicParameters, compute_unit_vectors
from sirenkit.simulation.importance import Mixture
from sirenkit.simulation.selection import Proposal
from sirenkit.simulation.signal import OFFSETS_S, MatchedFilter, Signal
from sirenkit.simulation.waveform import Complexes

_EXTRINSIC_DRAWS, _EXTRINSIC_COMPONENTS = 8000, 16
_MASS_DRAWS, _MASS_COMPONENTS = 500, 4
_MAX_BATCH_SIZE = 2000
_MAX_BATCHES_PER_1000_SAMPLES = 60


class EventPosterior(NamedTuple):
    """Equally weighted samples, their extrinsic parameters (psi modulo pi / 2), and their effective size."""

    samples: Samples
    extrinsic: ExtrinsicParameters
    effective_size: float


def _combine_sites(response: Complexes, inner: Complexes, norm: Floats) -> tuple[Floats, Floats]:
    """Return the coherent matched-filter SNR, and the distance in Mpc at which the optimal SNR is one."""
    range_mpc = np.sqrt((np.abs(response) ** 2 * norm).sum(axis=1)) + 1e-100
    return np.abs(np.vecdot(response, inner)) / range_mpc, range_mpc


class _EventLikelihood:
    """The likelihood at extrinsic points: the time at the loudest site, and four normal variables."""

    def __init__(self, signal: Signal, proposal: Proposal) -> None:
        self.signal, self.proposal, self.filter = signal, proposal, MatchedFilter(signal)
        self.sites = signal.interferometers
        times = np.linspace(OFFSETS_S[0], OFFSETS_S[-1], 641)
        ratio, _ = self.filter.compute_templates(*np.array(signal.masses_det)[:, None])
        offsets = np.outer(times, np.ones(len(signal.data)))
        inner, norm = self.filter.compute_overlaps(ratio, np.zeros(1), offsets)
        self.splines, self.norm = [CubicSpline(times, column) for column in inner.T], norm[len(times) // 2]
        self.snr = np.abs(inner[len(times) // 2]) / np.sqrt(self.norm)
        self.loudest_site = int(self.snr.argmax())
        # The sky's pole is the best measured baseline, so that a ring of equal delay follows one coordinate.
        baselines = np.array([site.position_s for site in self.sites])
        baselines -= baselines[self.loudest_site]
        pole = baselines[(np.linalg.norm(baselines, axis=1) * self.snr).argmax()]
        self.axes = np.linalg.svd(pole[None])[2][::-1]

    def transform_points(self, points: Floats) -> tuple[ExtrinsicParameters, Floats]:
        """Return the extrinsic parameters, and the arrival time at each site relative to ``arrival_s``."""
        height, azimuth, inclination, psi = ndtr(points[:, 1:].T)
        direction = compute_unit_vectors(2 * height - 1, 2 * np.pi * azimuth) @ self.axes
        extrinsic = ExtrinsicParameters(direction, 2 * inclination - 1, np.pi / 2 * psi)
        offset = extrinsic.compute_delay_s(self.sites) - self.signal.arrival_s
        return extrinsic, offset + (points[:, 0] - offset[:, self.loudest_site])[:, None]

    def approximate_ln_likelihood(self, points: Floats) -> Floats:
        """Return ln L for the reference template, approximately marginalised over phase and distance."""
        extrinsic, offset = self.transform_points(points)
        offset = offset.clip(OFFSETS_S[0], OFFSETS_S[-1])
        inner = np.column_stack([spline(time) for spline, time in zip(self.splines, offset.T, strict=True)])
        snr, range_mpc = _combine_sites(extrinsic.compute_response(self.sites), inner, self.norm)
        return 3 * np.log(range_mpc) + snr**2 / 2 - 5 * np.log(np.maximum(snr, 3.0))

    def approximate_ln_posterior(self, points: Floats) -> Floats:
        """Return ``approximate_ln_likelihood`` plus the log prior."""
        return self.approximate_ln_likelihood(points) - (points[:, 1:] ** 2).sum(axis=1) / 2

    def draw_sources(self, rng: np.random.Generator, masses: Floats, points: Floats) -> tuple[Floats, ...]:
        """Return m1, m2, d_L, the network SNR, and a log weight that omits the masses' density and detection.

        ``masses`` are (ln chirp mass, probit of mass ratio), and ``points`` follow the approximate posterior.
        """
        q = ndtr(masses[:, 1]).clip(1e-6)
        m1 = compute_primary_mass(np.exp(masses[:, 0].clip(-10, 20)), q)
        in_range = (q * m1 >= self.proposal.min_mass_msun) & (m1 <= self.proposal.max_mass_msun)
        m1, m2 = np.where(in_range, [m1, q * m1], np.array(self.signal.masses_det)[:, None])
        extrinsic, offset = self.transform_points(points)
        inner, norm = self.filter.compute_overlaps(*self.filter.compute_templates(m1, m2), offset)
        snr, range_mpc = _combine_sites(extrinsic.compute_response(self.sites), inner, norm)
        # In the optimal SNR r the distance prior is range_mpc^3 / r^4. The mean over phase is Bessel's I0.
        step = rng.standard_normal(len(snr))
        optimal = np.maximum(snr - 4.5 / np.maximum(snr, 3.0) + step, 1.0)
        ln_weights = np.log(i0e(snr * optimal)) + snr * optimal - optimal**2 / 2 + step**2 / 2
        ln_weights += 3 * np.log(range_mpc) - 4 * np.log(optimal) - self.approximate_ln_likelihood(points)
        ln_weights += 2 * np.log(m1) - masses[:, 1] ** 2 / 2
        ln_weights = np.where(in_range & (optimal > 1), ln_weights, -np.inf)
        return m1, m2, range_mpc / optimal, np.sqrt((np.abs(inner) ** 2 / norm).sum(axis=1)), ln_weights

    def adapt_mixtures(self, rng: np.random.Generator) -> tuple[Mixture, Mixture]:
        """Return the importance densities of the extrinsic points and of the masses."""
        mixture = Mixture.from_widths([0.0] * 5, [2 * self.filter.timing_s / self.snr.max(), 1, 1, 1, 1])
        mixture = mixture.adapt(rng, self.approximate_ln_posterior, _EXTRINSIC_DRAWS, _EXTRINSIC_COMPONENTS)
        points, ln_density = mixture.draw(rng, _EXTRINSIC_DRAWS)
        weights = softmax(self.approximate_ln_posterior(points) - ln_density)
        points = rng.choice(points, _MASS_DRAWS, p=weights)
        m1, m2 = np.array(self.signal.masses_det)
        chirp = float(compute_chirp_mass(m1, m2))
        width = min(0.02 * (chirp / 10) ** (5 / 3), 0.3) * 12 / float(np.linalg.norm(self.snr))
        initial = Mixture.from_widths([np.log(chirp), min(ndtri(m2 / m1), 0.5)], [width, 0.8])
        return mixture, initial.adapt(
            rng, lambda masses: self.draw_sources(rng, masses, points)[-1], _MASS_DRAWS, _MASS_COMPONENTS
        )


def estimate_posterior(
    rng: np.random.Generator, signal: Signal, proposal: Proposal, threshold: float, count: int
) -> EventPosterior:
    """Return ``count`` samples, with repeats, whose effective size is at least 2 ``count`` / 3."""
    likelihood = _EventLikelihood(signal, proposal)
    extrinsic_mixture, mass_mixture = likelihood.adapt_mixtures(rng)
    batches, total_size = [], 0.0
    for _ in range(_MAX_BATCHES_PER_1000_SAMPLES * (count // 1000 + 1)):
        points, ln_density = extrinsic_mixture.draw(rng, 2 * _EXTRINSIC_DRAWS)
        ln_extrinsic_weights = likelihood.approximate_ln_posterior(points) - ln_density
        # Rejection against a typical weight. A draw above it retains the excess as its weight.
        weights = softmax(ln_extrinsic_weights)
        typical = weights @ weights
        accepted = np.flatnonzero(rng.random(len(weights)) * typical < weights)[:_MAX_BATCH_SIZE]
        ln_residuals = np.log(np.maximum(weights[accepted] / typical, 1.0))
        masses, ln_density = mass_mixture.draw(rng, len(accepted))
        *sources, snr, ln_weights = likelihood.draw_sources(rng, masses, points[accepted])
        ln_weights = np.where(snr >= threshold, ln_residuals + ln_weights - ln_density, -np.inf)
        if len(accepted) < _MAX_BATCH_SIZE:
            extrinsic_mixture = Mixture.fit(rng, points, ln_extrinsic_weights, _EXTRINSIC_COMPONENTS)
        if np.isfinite(ln_weights).sum() > _MASS_DRAWS / 5:
            mass_mixture = Mixture.fit(rng, masses, ln_weights, _MASS_COMPONENTS)
        if np.isfinite(ln_weights).any():
            # Each batch is weighted by its effective size, so that the sizes add.
            size = compute_effective_size(weights := softmax(ln_weights))
            batches.append(np.column_stack([weights * size, *sources, points[accepted]]))
            total_size += size
        if total_size >= count:
            draws = np.concatenate(batches)
            index = rng.permutation(resample_systematic(draws[:, 0], count, rng.random()))
            if (size := compute_effective_size(np.bincount(index).astype(float))) >= 2 * count / 3:
                m1, m2, d_l_mpc = draws[index, 1:4].T
                extrinsic, _ = likelihood.transform_points(draws[index, 4:])
                return EventPosterior(Samples(m1, m2, d_l_mpc, d_l_mpc**2), extrinsic, size)
    raise ConvergenceError(f"parameter estimation reached only {total_size:.0f} of {count} effective samples")
