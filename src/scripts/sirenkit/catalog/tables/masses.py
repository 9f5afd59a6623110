"""The mass columns of a table: their names, their frame, and the detector-frame masses that they give."""

from typing import NamedTuple

import numpy as np

from sirenkit._internal.types import Floats
from sirenkit.catalog.checks import MASS_ROUNDING
from sirenkit.catalog.masses import compute_primary_mass
from sirenkit.catalog.priors import SamplePrior
from sirenkit.catalog.tables import names
from sirenkit.catalog.tables.columns import Columns
from sirenkit.catalog.tables.names import canonicalize_name
from sirenkit.cosmology.interpolation import MAX_REDSHIFT
from sirenkit.errors import InputError

FRAME_HINT = "State it with --frame detector or --frame source (frame= in Python)"

# The frame that each name of a first mass implies, in order of preference.
_FRAMES = {
    **dict.fromkeys(names.DETECTOR_MASSES, "detector"),
    **dict.fromkeys(names.BARE_MASSES),
    **dict.fromkeys(names.DETECTOR_CHIRPS, "detector"),
    **dict.fromkeys(names.BARE_CHIRPS),
    **dict.fromkeys(names.SOURCE_MASSES + names.SOURCE_CHIRPS, "source"),
}


class MassColumns(NamedTuple):
    """The names of a component or chirp mass, and of the second component mass or the mass ratio."""

    first: str
    second: str

    @property
    def has_chirp_mass(self) -> bool:
        return canonicalize_name(self.first) in names.CHIRPS

    @property
    def has_ratio(self) -> bool:
        return canonicalize_name(self.second) in names.RATIOS


def find_mass_columns(columns: Columns) -> MassColumns:
    """Return the mass columns, preferring detector-frame names to bare ones, and those to source-frame."""
    key = canonicalize_name(first := columns.require(*_FRAMES))
    second_names = () if key in names.CHIRPS else (key.replace("1", "2"),)
    return MassColumns(first, columns.require(*second_names, *names.RATIOS))


def choose_frame(columns: Columns, masses: MassColumns, known: str | None, stated: str | None) -> str | None:
    """Return the frame that the names, the format (``known``) or other columns imply, else ``stated``.

    The result is None if nothing determines the frame. In a table with redshifts, that is an error.
    """
    if stated not in (None, "detector", "source"):
        raise InputError(f"frame must be 'detector' or 'source', not {stated!r}")
    is_ambiguous = has_redshift = columns.find(*names.REDSHIFTS) is not None
    frame = _FRAMES[canonicalize_name(masses.first)] or known
    source_names = names.SOURCE_CHIRPS if masses.has_chirp_mass else names.SOURCE_MASSES
    if frame is None and (source_name := columns.find(*source_names)):
        ratio = columns.get_positive(masses.first) / columns.get_positive(source_name)
        if np.allclose(ratio, 1, rtol=1e-6):
            # Either column may be mislabelled, so this only excludes the detector frame.
            frame, is_ambiguous = "source" if stated else None, True
        elif np.median(ratio) > 1:
            frame = "detector"
    if frame and stated and frame != stated:
        raise columns.build_error(
            f"{masses.first} is in the {frame} frame, but the {stated} frame was stated; "
            "convert the files that need --frame separately"
        )
    if is_ambiguous and not (frame or stated):
        raise columns.build_error(
            f"{masses.first} could be in either frame, since the table has source-frame quantities. "
            f"{FRAME_HINT}, or pass a table in gwpopulation's convention through from_gwpopulation"
        )
    if (frame or stated) == "source" and not has_redshift:
        raise columns.build_error(
            f"column mass_1_detector is missing, and {masses.first} is in the source frame. "
            "Add a column 'redshift', or give the detector-frame masses, m_source (1 + z)"
        )
    return frame or stated


def read_masses(columns: Columns, masses: MassColumns, frame: str, prior: SamplePrior) -> list[Floats]:
    """Return the detector-frame masses of the table's first and second body, in either order of size."""
    m1, m2 = map(columns.get_positive, masses)
    ratio_name = columns.find(*names.RATIOS)
    if ratio_name and (masses.has_ratio or prior.name == "column-q"):
        q = _read_mass_ratio(columns, ratio_name, masses, prior)
        m1 = compute_primary_mass(m1, q) if masses.has_chirp_mass else m1
        m2 = m1 * q if masses.has_ratio else m2
    if frame == "detector":
        return [m1, m2]
    if prior.is_column:
        raise columns.build_error(
            f"{masses.first} is in the source frame, so 'prior' needs a Jacobian. "
            "Pass the table through from_gwpopulation, or give masses and density in the detector frame"
        )
    z = columns.get_positive(columns.require(*names.REDSHIFTS), MAX_REDSHIFT)
    return [m1 * (1 + z), m2 * (1 + z)]


def _read_mass_ratio(columns: Columns, name: str, masses: MassColumns, prior: SamplePrior) -> Floats:
    """Return m2 / m1. Values above 1 are accepted only if the masses and the prior are unambiguous."""
    q = columns.get_positive(name)
    is_inverted = q > 1 + MASS_ROUNDING
    if is_inverted.any() and prior.name != "column-q" and not prior.name.endswith("+chirp"):
        if masses.has_chirp_mass:
            return np.minimum(q, 1 / q)
        is_pycbc = canonicalize_name(masses.first) in ("mass1", "srcmass1") and canonicalize_name(name) == "q"
        if is_pycbc and (q >= 1 - MASS_ROUNDING).all():
            return 1 / q
    hint = "Give both masses, or the lighter over the heavier with a prior in that variable"
    columns.check_rows(name, is_inverted, f"is above 1, so the ratio could be m2 / m1 or m1 / m2. {hint}")
    return q
