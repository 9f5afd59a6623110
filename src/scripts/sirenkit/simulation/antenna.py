"""The response of sites to the dominant mode of a binary. All vectors are Earth-fixed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sirenkit._internal.types import Floats
from sirenkit.simulation.waveform import Complexes, Interferometer


def compute_unit_vectors(height: Floats, azimuth: Floats) -> Floats:
    """Return unit vectors of shape (n, 3) from their third component and the angle about that axis."""
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth), height])


class ExtrinsicParameters(NamedTuple):
    """The direction towards each source (n, 3), the cosine of its inclination and its polarisation angle."""

    direction: Floats
    cos_iota: Floats
    psi: Floats

    @classmethod
    def from_latent_state(cls, latent_state: Any) -> "ExtrinsicParameters":
        """Return these fields of a structured array."""
        return cls(*(latent_state[name] for name in cls._fields))

    def compute_response(self, sites: Sequence[Interferometer]) -> Complexes:
        """Return F+ (1 + cos^2 iota) / 2 - i Fx cos iota, the factor on face-on h+; shape (n, sites)."""
        x, y, z = self.direction.T
        radius = np.hypot(x, y) + 1e-300
        # East plus i times south. A tensor contracted twice with it gives F+ + i Fx at psi = 0.
        axis = np.column_stack([(1j * x * z - y) / radius, (x + 1j * y * z) / radius, -1j * radius])
        pattern = np.column_stack([np.einsum("ni,ni->n", axis @ site.tensor, axis) for site in sites])
        pattern *= np.exp(-2j * self.psi)[:, None]
        cos_iota = self.cos_iota[:, None]
        return pattern.real * (1 + cos_iota**2) / 2 - 1j * (pattern.imag * cos_iota)

    def compute_delay_s(self, sites: Sequence[Interferometer]) -> Floats:
        """Return the arrival time at each site relative to the Earth's centre, of shape (n, sites)."""
        return -self.direction @ np.array([site.position_s for site in sites]).T
