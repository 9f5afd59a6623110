"""The chirp mass, and its inverse."""

from sirenkit._internal.types import Floats


def compute_chirp_mass(m1: Floats, m2: Floats) -> Floats:
    """Return the chirp mass of two component masses, in their unit and frame."""
    return (m1 * m2) ** 0.6 / (m1 + m2) ** 0.2


def compute_primary_mass(chirp_mass: Floats, q: Floats) -> Floats:
    """Return m1 for a chirp mass and a mass ratio ``q`` = m2 / m1."""
    return chirp_mass * (1 + q) ** 0.2 / q**0.6
