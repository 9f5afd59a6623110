"""The strain data of one event, and their overlaps with any template near the signal.

A template divided by the signal's own phase evolution is smooth in frequency. It is therefore needed only at
a few nodes, against which the data are summed once. That choice of divisor affects speed, not the result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sirenkit._internal.types import Floats
from sirenkit.simulation.waveform import Complexes, Interferometer, compute_strain

OFFSETS_S = np.linspace(-0.08, 0.08, 81)
"""The arrival times, about those of the signal, at which the data are summed. None beyond is considered."""

_NODE_COUNT = 128


def compute_phasor(angle: Floats) -> Complexes:
    """Return exp(i angle), faster than the complex exponential."""
    result = np.empty(angle.shape, complex)
    result.real, result.imag = np.cos(angle), np.sin(angle)
    return result


class Signal(NamedTuple):
    """Whitened data of shape (sites, frequencies), whose noise has unit variance in each quadrature.

    ``whitening`` is sqrt(4 df / PSD). ``masses_det`` and ``arrival_s`` are the reference of the search.
    """

    interferometers: Sequence[Interferometer]
    frequency_hz: Floats
    whitening: Floats
    data: Complexes
    masses_det: tuple[float, float]
    arrival_s: Floats


class MatchedFilter:
    """The data of one event, summed against functions that interpolate linearly between frequency nodes.

    Attributes:
        node_hz: The frequencies of the nodes.
        carrier: The divisor of the templates, at the nodes.
        data: The sums at each of ``OFFSETS_S``, of shape (sites, offsets, nodes).
        power, cross_power: The overlaps of each function with itself and the next, of shape (sites, nodes).
        lag_weights: The linear map from a template's phase steps to its time lag behind the carrier.
        timing_s: The timing error of the signal at unit SNR.
    """

    def __init__(self, signal: Signal) -> None:
        frequency, masses = signal.frequency_hz, np.array(signal.masses_det)[:, None]
        self.node_hz = nodes = np.geomspace(frequency[0], frequency[-1], _NODE_COUNT)
        full, coarse = (compute_strain(masses[0], masses[1], f)[0] for f in (frequency, nodes))
        coordinate = np.interp(frequency, nodes, np.arange(_NODE_COUNT))
        cell, columns = np.minimum(coordinate.astype(int), _NODE_COUNT - 2), np.arange(len(frequency))
        values, shape = np.append(1 - (coordinate - cell), coordinate - cell), (_NODE_COUNT, len(frequency))
        basis = csr_array((values, (np.append(cell, cell + 1), np.tile(columns, 2))), shape)

        envelope = signal.whitening * frequency ** (-7 / 6)
        omega, start_s = 2 * np.pi * frequency, (signal.arrival_s + OFFSETS_S[0])[:, None]
        product = (signal.data * envelope * compute_phasor(omega * start_s - np.angle(full))).T.copy()
        step = compute_phasor(omega * (OFFSETS_S[1] - OFFSETS_S[0]))[:, None]
        self.data = np.empty((len(envelope), len(OFFSETS_S), _NODE_COUNT), complex)
        for index in range(len(OFFSETS_S)):
            self.data[:, index] = (basis @ product).T
            product *= step
        self.power = ((basis * basis) @ envelope.T**2).T
        self.cross_power = ((basis[1:] * basis[:-1]) @ envelope.T**2).T

        weight = basis @ (np.abs(full * signal.whitening) ** 2).sum(axis=0)
        centred = nodes - np.average(nodes, weights=weight)
        self.lag_weights = np.cumsum(weight * centred)[:-1] / (2 * np.pi * weight @ centred**2)
        self.timing_s = 1 / (2 * np.pi * np.sqrt(np.average(centred**2, weights=weight)))
        self.carrier = nodes ** (-7 / 6) * compute_phasor(np.angle(coarse))

    def compute_templates(self, m1_det: Floats, m2_det: Floats) -> tuple[Complexes, Floats]:
        """Return each waveform at 1 Mpc over the carrier, of shape (n, nodes), and its time lag in s."""
        ratio = compute_strain(m1_det, m2_det, self.node_hz) / self.carrier
        return ratio, np.angle(ratio[:, 1:] * ratio[:, :-1].conj()) @ self.lag_weights

    def compute_overlaps(self, ratio: Complexes, lag_s: Floats, offset_s: Floats) -> tuple[Complexes, Floats]:
        """Return the complex <h|d> and <h|h> at each site, of shape (n, sites).

        ``offset_s``, of that shape, is the arrival time of the template after ``arrival_s``, lag included.
        The overlap is zero outside ``OFFSETS_S``.
        """
        nearest = np.rint((offset_s - OFFSETS_S[0]) / (OFFSETS_S[1] - OFFSETS_S[0])).astype(int)
        index = nearest.clip(0, len(OFFSETS_S) - 1)
        residual_s = offset_s - OFFSETS_S[index] - lag_s[:, None]
        inner, norm = np.empty(offset_s.shape, complex), np.empty(offset_s.shape)
        for site, data in enumerate(self.data):
            shifted: Complexes = ratio * compute_phasor(
                np.outer(residual_s[:, site], -2 * np.pi * self.node_hz)
            )
            nearest_data: Complexes = data[
                index[:, site]
            ]  # annotated, or mypy takes minutes on the next line
            inner[:, site] = np.vecdot(shifted, nearest_data)
            parts = shifted.view(float)
            norm[:, site] = parts**2 @ self.power[site].repeat(2)
            norm[:, site] += (parts[:, 2:] * parts[:, :-2]) @ (2 * self.cross_power[site].repeat(2))
        return inner * (index == nearest), norm
