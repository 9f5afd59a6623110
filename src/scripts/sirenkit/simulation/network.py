"""A network of interferometers in Gaussian noise, which detects by matched-filter SNR.

Each interferometer is on or off independently. One that is on measures the complex SNR of the true template:
the optimal SNR plus noise of unit variance in each quadrature. The network SNR adds these in quadrature.
"""

from functools import cache
from itertools import compress
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator
from scipy.interpolate import RegularGridInterpolator

from sirenkit._internal.types import Floats
from sirenkit._internal.validation import Range, resolve_name, validated_dataclass
from sirenkit.catalog import Samples
from sirenkit.simulation.antenna import ExtrinsicParameters, compute_unit_vectors
from sirenkit.simulation.estimation import estimate_posterior
from sirenkit.simulation.selection import Proposal
from sirenkit.simulation.signal import Signal, compute_phasor
from sirenkit.simulation.waveform import F_HIGH_HZ, Interferometer, compute_frequencies_hz, compute_strain


def _build_hlv_network(ligo: str, virgo: str) -> tuple[Interferometer, ...]:
    return Interferometer("H1", ligo), Interferometer("L1", ligo), Interferometer("V1", virgo)


_ET = tuple(Interferometer(site, "EinsteinTelescopeP1600143") for site in ("E1", "E2", "E3"))
_CE = (Interferometer("H1", "CosmicExplorerP1600143"),)

NOISE: dict[str, tuple[float, tuple[Interferometer, ...]]] = {
    "O3": (20.0, _build_hlv_network("aLIGOO3LowT1800545", "AdVO3LowT1800545")),
    "O4": (20.0, _build_hlv_network("aLIGO175MpcT1800545", "AdVO4IntermediateT1800545")),
    "A+": (20.0, _build_hlv_network("aLIGOAPlusDesignSensitivityT1800042", "AdVDesignSensitivityP1200087")),
    "ET": (10.0, _ET),
    "CE": (10.0, _CE),
    "ET+CE": (10.0, _ET + _CE),
}
"""The lowest frequency in Hz and the interferometers of each network."""

_MIN_MASS_MSUN = 2.0
_MAX_MASS_MSUN_HZ = 15_000.0  # divided by the lowest frequency; a heavier binary rings down below the band
_MAX_DISTANCE_MPC = 2e5
_NOISE_MARGIN = 4.0  # in SNR, for a source that is also optimally oriented for every site


@cache
def _build_snr_table(noise: str) -> RegularGridInterpolator:
    """Return each site's ln SNR for a face-on source overhead at 1 Mpc, by ln(total mass) and ln(4 eta)."""
    f_low_hz, sites = NOISE[noise]
    max_mass = _MAX_MASS_MSUN_HZ / f_low_hz
    ln_total = np.linspace(np.log(2 * _MIN_MASS_MSUN), np.log(2 * max_mass), 240)
    ln_symmetry = -(np.linspace(np.sqrt(np.log(max_mass / _MIN_MASS_MSUN / 4)) + 0.01, 0, 40) ** 2)
    # The first frequency of a 4 s segment represents a bin from 1/8 Hz lower, which matters at high mass.
    edges = np.geomspace(f_low_hz - 1 / 8, F_HIGH_HZ, 401)
    fine = np.linspace(edges[:-1], edges[1:], 33)
    midpoints, fine = (edges[1:] + edges[:-1]) / 2, (fine[1:] + fine[:-1]) / 2
    weights = np.column_stack([4 * np.diff(edges) * (1 / x.compute_psd(fine)).mean(axis=0) for x in sites])
    total, fractions = np.exp(ln_total), (1 + np.sqrt(1 - np.exp(ln_symmetry))) / 2  # m1 / (m1 + m2)
    table = [np.abs(compute_strain(total * x, total * (1 - x), midpoints)) ** 2 @ weights for x in fractions]
    ln_snr = np.log(np.stack(table, axis=1)) / 2
    return RegularGridInterpolator((ln_total, ln_symmetry), ln_snr, bounds_error=False)


@validated_dataclass
class Network:
    """An ``Instrument`` with real waveforms, antenna patterns and noise curves.

    Attributes:
        noise: A key of ``NOISE``.
        threshold: The minimum network SNR of a detection.
        duty_cycle: The fraction of time for which each interferometer is on.
    """

    noise: Annotated[str, BeforeValidator(lambda name: resolve_name(name, NOISE, "noise"))] = "O4"
    threshold: Annotated[float, Range(8, 100)] = 12.0
    duty_cycle: Annotated[float, Range(0.1, 1)] = 0.75

    @property
    def interferometers(self) -> tuple[Interferometer, ...]:
        """The sites, with their noise curves."""
        return NOISE[self.noise][1]

    @property
    def proposal(self) -> Proposal:
        """The density from which sources are drawn. Its mass range is also that of each event's prior."""
        return Proposal(_MIN_MASS_MSUN, _MAX_MASS_MSUN_HZ / NOISE[self.noise][0], 50.0, 0.8, 3000.0)

    def compute_snr_at_1_mpc(self, m1_det: Floats, m2_det: Floats) -> Floats:
        """Return the optimal SNR of a face-on source above each site, of shape (n, sites)."""
        total = m1_det + m2_det
        ln_symmetry = np.minimum(np.log(4 * m1_det * m2_det / total**2), 0.0)
        return np.exp(_build_snr_table(self.noise)((np.log(total), ln_symmetry)))

    def compute_max_distance_mpc(self, m1_det: Floats, m2_det: Floats) -> Floats:
        """Return the distance beyond which an optimally oriented source cannot be detected."""
        max_snr = np.linalg.norm(self.compute_snr_at_1_mpc(m1_det, m2_det), axis=1)
        return np.minimum(max_snr / (self.threshold - _NOISE_MARGIN), _MAX_DISTANCE_MPC)

    def compute_optimal_snr(self, sources: Samples, extrinsic: ExtrinsicParameters) -> Floats:
        """Return the SNR without noise at each site, on or off, of shape (n, sites)."""
        max_snr = self.compute_snr_at_1_mpc(sources.m1_det, sources.m2_det) / sources.d_l_mpc[:, None]
        return max_snr * np.abs(extrinsic.compute_response(self.interferometers))

    def observe(self, rng: np.random.Generator, sources: Samples) -> tuple[NDArray[Any], Floats]:
        """Return each source's latent state (angles, distance, active sites, noise) and its network SNR."""
        count, site_count = len(sources), len(self.interferometers)
        direction = compute_unit_vectors(rng.uniform(-1, 1, count), rng.uniform(0, 2 * np.pi, count))
        extrinsic = ExtrinsicParameters(direction, rng.uniform(-1, 1, count), rng.uniform(0, np.pi, count))
        is_on = rng.random((count, site_count)) < self.duty_cycle
        noise = rng.standard_normal((count, 2 * site_count)).view(complex)
        fields = extrinsic._asdict() | {"phase": rng.uniform(0, np.pi, count), "d_l_mpc": sources.d_l_mpc}
        fields |= {"on": is_on, "noise": noise}
        latent_state = np.empty(count, [(name, x.dtype, x.shape[1:]) for name, x in fields.items()])
        for name, values in fields.items():
            latent_state[name] = values
        snr = is_on * np.abs(self.compute_optimal_snr(sources, extrinsic) + noise)
        return latent_state, np.linalg.norm(snr, axis=1)

    def simulate_signal(self, rng: np.random.Generator, m1_det: float, m2_det: float, state: Any) -> Signal:
        """Return the data of one observed source, in Gaussian noise that reproduces its measured SNR."""
        sites = list(compress(self.interferometers, state["on"]))
        frequency, step_hz = compute_frequencies_hz(m1_det, m2_det, NOISE[self.noise][0])
        whitening = np.array([np.sqrt(4 * step_hz / site.compute_psd(frequency)) for site in sites])
        extrinsic = ExtrinsicParameters.from_latent_state(np.array([state]))
        amplitude = extrinsic.compute_response(sites)[0] * np.exp(2j * state["phase"]) / state["d_l_mpc"]
        arrival_s = extrinsic.compute_delay_s(sites)[0]
        signal = amplitude[:, None] * compute_strain(np.array([m1_det]), np.array([m2_det]), frequency)
        signal = signal * whitening * compute_phasor(-2 * np.pi * arrival_s[:, None] * frequency)
        # The noise along the signal is replaced by the value that ``observe`` drew.
        unit = signal / np.linalg.norm(signal, axis=1, keepdims=True)
        noise = rng.standard_normal((len(sites), 2 * len(frequency))).view(complex)
        noise += (state["noise"][state["on"]] - np.vecdot(unit, noise))[:, None] * unit
        return Signal(sites, frequency, whitening, signal + noise, (m1_det, m2_det), arrival_s)

    def sample_posterior(
        self, rng: np.random.Generator, m1_det: float, m2_det: float, state: Any, snr: float, count: int
    ) -> Samples:
        """Return ``count`` samples of one detected source, under a prior flat in masses and d_L^2."""
        signal = self.simulate_signal(rng, m1_det, m2_det, state)
        return estimate_posterior(rng, signal, self.proposal, self.threshold, count).samples
