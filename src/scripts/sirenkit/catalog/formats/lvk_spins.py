"""The spins of the LVK's injections, and the division of their draw density by a reference spin density.

The reference is the events' prior, isotropic and uniform in magnitude, so spins cancel from the events'
terms of a model without spins. Where a run draws neutron stars with slower spins, it ends where they do.
"""

import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Floats
from sirenkit.catalog.formats.lvk_table import LvkTable
from sirenkit.catalog.spins import MAX_SPIN

_MAX_NEUTRON_STAR_SPIN = 0.4
_SPIN_ROUNDING = 1e-6
_MIN_NEUTRON_STAR_COUNT = 50  # With a limit of MAX_SPIN, so many spins are all under 0.4 once in 1e20.

_JOINT_PREFIX = "lnpdraw_mass1_source_mass2_source_redshift_"
_CARTESIAN = [f"spin{i}{axis}" for i in (1, 2) for axis in "xyz"]
_POLAR = [f"spin{i}_{part}" for i in (1, 2) for part in ("magnitude", "polar_angle", "azimuthal_angle")]
_FACTORS = ["mass1_source", "mass2_source_given_mass1_source", "z", *_POLAR]


def read_spin_draws(table: LvkTable) -> tuple[Floats, Floats, Floats]:
    """Read Cartesian or polar spins, with a joint or a factorised density.

    Returns:
        The magnitudes and the cosines of the tilts, each of shape (2, n) in the file's order of the bodies,
        and the draw density in those, the source-frame masses and the redshift, of shape (n,). That is the
        file's density divided by a uniform density in each azimuth.
    """
    cartesian, polar = (_JOINT_PREFIX + "_".join(names) for names in (_CARTESIAN, _POLAR))
    get_column = table.get_column
    with np.errstate(divide="ignore", invalid="ignore"):  # The caller rejects a density of 0 or NaN.
        if table.is_o3_format or table.find(cartesian):
            density = get_column("sampling_pdf") if table.is_o3_format else np.exp(get_column(cartesian))
            vectors = np.reshape([get_column(name) for name in _CARTESIAN], (2, 3, -1))
            magnitudes = np.linalg.norm(vectors, axis=1)
            cos_tilts, jacobians = vectors[:, 2] / magnitudes, magnitudes**2
        else:
            terms = [f"lnpdraw_{name}" for name in _FACTORS] if table.find("lnpdraw_z") else [polar]
            density = np.exp(np.sum([get_column(name) for name in terms], axis=0))
            magnitudes = np.array([get_column(f"spin{i}_magnitude") for i in (1, 2)])
            tilts = np.array([get_column(f"spin{i}_polar_angle") for i in (1, 2)])
            cos_tilts, jacobians = np.cos(tilts), 1 / np.sin(tilts)
        return magnitudes, cos_tilts, density * np.prod(2 * np.pi * jacobians, axis=0)


def infer_spin_limits(masses_source: Floats, magnitudes: Floats, runs: NDArray[np.str_]) -> Floats:
    """Return the maximum spin that each body could be drawn with, inferred for each run separately.

    ``masses_source``, ``magnitudes`` and the result have shape (2, n), with the secondary last.
    """
    limits = np.full(magnitudes.shape, MAX_SPIN)
    exceeds_limit = magnitudes > _MAX_NEUTRON_STAR_SPIN + _SPIN_ROUNDING
    campaigns = np.where(np.isin(runs, ["O3a", "O3b"]), "O3", runs)  # O3's halves share one draw.
    for campaign in np.unique(campaigns):
        is_neutron_star = campaigns == campaign
        for body in (1, 0):  # A primary is a neutron star only if its secondary is.
            masses = masses_source[body]
            is_neutron_star &= masses < masses[is_neutron_star & exceeds_limit[body]].min(initial=np.inf)
            if is_neutron_star.sum() < _MIN_NEUTRON_STAR_COUNT:
                break
            limits[body, is_neutron_star] = _MAX_NEUTRON_STAR_SPIN
    return limits
