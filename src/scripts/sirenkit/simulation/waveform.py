"""The interface to LALSuite: the non-spinning IMRPhenomD signal, detector sites and noise curves."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Floats
from sirenkit.errors import SirenkitError

try:
    import lal
    import lalsimulation
except ImportError as error:
    raise SirenkitError("real waveforms need LALSuite: in the checkout, pip install '.[simulate]'") from error

Complexes = NDArray[np.complex128]

F_HIGH_HZ = 1024.0
_CUTOFF_MSUN_HZ = 0.2 / lal.MTSUN_SI  # over the total mass, where the model ends, well after the ringdown
_REFERENCE_HZ = 20.0
_CURVE_STEP_HZ = 1 / 16


def compute_strain(m1_det: Floats, m2_det: Floats, frequency_hz: Floats) -> Complexes:
    """Return h+ per Hz of face-on binaries at 1 Mpc, of shape (binaries, increasing frequencies)."""
    sequence = lal.CreateREAL8Vector(len(frequency_hz))
    sequence.data = frequency_hz
    result = np.empty((len(m1_det), len(frequency_hz)), complex)
    for row, m1, m2 in zip(result, m1_det * lal.MSUN_SI, m2_det * lal.MSUN_SI, strict=True):
        row[:] = lalsimulation.SimIMRPhenomDFrequencySequence(
            sequence, 0.0, _REFERENCE_HZ, m1, m2, 0.0, 0.0, 1e6 * lal.PC_SI, None, lalsimulation.NoNRT_V
        ).data.data
    return result * (frequency_hz <= _CUTOFF_MSUN_HZ / (m1_det + m2_det)[:, None])


def compute_frequencies_hz(m1_det: float, m2_det: float, f_low_hz: float) -> tuple[Floats, float]:
    """Return the frequencies and their step for a segment of 2^n s that outlasts the signal by 2 s."""
    masses_kg = m1_det * lal.MSUN_SI, m2_det * lal.MSUN_SI
    step_hz = 2 ** -np.ceil(np.log2(lalsimulation.SimInspiralChirpTimeBound(f_low_hz, *masses_kg, 0, 0) + 2))
    return np.arange(f_low_hz, min(F_HIGH_HZ, 2 * _CUTOFF_MSUN_HZ / (m1_det + m2_det)), step_hz), step_hz


@cache
def _load_noise_curve(name: str) -> Floats:
    count = int(F_HIGH_HZ / _CURVE_STEP_HZ) + 2
    series = lal.CreateREAL8FrequencySeries(name, 0, 0.0, _CURVE_STEP_HZ, lal.DimensionlessUnit, count)
    getattr(lalsimulation, f"SimNoisePSD{name}")(series, 5.0)
    return np.array(series.data.data)


class Interferometer(NamedTuple):
    """A site by its prefix, such as H1, and a noise curve by its LALSimulation name after ``SimNoisePSD``."""

    site: str
    curve: str

    @property
    def tensor(self) -> Floats:
        """The response to a strain tensor, in Earth-fixed axes; shape (3, 3)."""
        return np.array(lal.cached_detector_by_prefix[self.site].response, float)

    @property
    def position_s(self) -> Floats:
        """Its position relative to the Earth's centre, in light seconds; shape (3,)."""
        return np.array(lal.cached_detector_by_prefix[self.site].location) / lal.C_SI

    def compute_psd(self, frequency_hz: Floats) -> Floats:
        """Return the one-sided power spectral density of its noise, per Hz."""
        curve = _load_noise_curve(self.curve)
        return np.interp(frequency_hz, _CURVE_STEP_HZ * np.arange(len(curve)), curve)
