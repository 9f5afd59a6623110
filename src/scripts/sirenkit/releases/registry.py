"""The files of each named catalogue. A Zenodo record number identifies one immutable version."""

from dataclasses import dataclass

from sirenkit._internal.validation import resolve_name
from sirenkit.catalog import Thresholds
from sirenkit.catalog.lvk_events import LVK_EVENTS
from sirenkit.errors import InputError


@dataclass(frozen=True)
class RemoteFile:
    """A file to download.

    Attributes:
        record: The number of its Zenodo record, or another identifier of its version.
        name: The file name.
        address: ``host/path``. If None, this and the next two attributes come from the Zenodo record.
        size: The size in bytes.
        checksum: ``algorithm:digest``.
        other_records: The other parts of a release that spans several records. Any part may hold the file.
    """

    record: str
    name: str
    address: str | None = None
    size: int = 0
    checksum: str = ""
    other_records: tuple[str, ...] = ()


@dataclass(frozen=True)
class Catalog:
    """Events, the injections that cover their runs, and the GWOSC lists that they were selected from."""

    events: tuple[str, ...]
    injections: RemoteFile
    gwosc_lists: tuple[str, ...]


@dataclass(frozen=True)
class Preset:
    """The thresholds, excluded events and analysis labels of a published analysis of ``catalogs``."""

    catalogs: tuple[str, ...]
    thresholds: Thresholds
    exclude: tuple[str, ...]
    labels: tuple[str, ...]


GW170817 = RemoteFile(
    "P1800370-v5",
    "GW170817_GWTC-1.hdf5",
    "dcc.ligo.org/public/0157/P1800370/005/GW170817_GWTC-1.hdf5",
    2_520_704,
    "sha256:eff59472991bb0f0fa8c1e58057093ce07b82eb4c112364e3578ba16fe54eca9",
)
POWER_LAW_PEAK = RemoteFile("11254021", "analyses_PowerLawPeak.tar.gz")

_EVENTS = tuple(name for name, event in LVK_EVENTS.items() if event.is_catalog_member)
_O3B, _O4A, _O4B = "GW1911", "GW23", "GW2404"  # Names sort by date.
# A later list overrides an earlier one's values for the same event.
_GWTC3_LISTS = tuple(
    f"{release}-{kind}" for kind in ("marginal", "confident") for release in ("GWTC-1", "GWTC-2.1", "GWTC-3")
)

CATALOGS = {
    "gwtc-3": Catalog(
        tuple(name for name in _EVENTS if name < _O4A),
        RemoteFile("7890398", "o1+o2+o3_bbhpop_real+semianalytic-LIGO-T2100377-v2.hdf5"),
        _GWTC3_LISTS,
    ),
    "gwtc-4.0": Catalog(
        tuple(name for name in _EVENTS if name < _O4B),
        RemoteFile("16740128", "mixture-semi_o1_o2-real_o3_o4a-cartesian_spins_20250503134659UTC.hdf"),
        (*_GWTC3_LISTS, "GWTC-4.0"),
    ),
    # O4a is that of GWTC-4.0, not its update GWTC-4.1, whose rates do not give the cosmology paper's count.
    "gwtc-5.0": Catalog(
        _EVENTS,
        RemoteFile(
            "19500052", "mixture-semi_o1_o2-real_o3_o4a_o4b-cartesian_spins_20260410130052UTC-clipped.hdf"
        ),
        (*_GWTC3_LISTS, "GWTC-4.0", "GWTC-5.0"),
    ),
}

# The labels of O4 start with C00, but those of GW240925_005809 with C01.
_O4_WAVEFORMS = ("NRSur7dq4", "Mixed", "IMRPhenomXPHM-SpinTaylor")
_O4_LABELS = tuple(f"{prefix}:{waveform}" for prefix in ("C00", "C01") for waveform in _O4_WAVEFORMS)

PRESETS = {
    # arXiv:2509.04348 and arXiv:2605.27227
    "cosmology": Preset(
        ("gwtc-4.0", "gwtc-5.0"),
        Thresholds(max_far_per_yr=0.25),
        ("GW231123_135430",),
        ("C00:IMRPhenomXPHM-SpinTaylor", "C01:IMRPhenomXPHM-SpinTaylor", "C01:IMRPhenomXPHM"),
    ),
}


def get_catalog(name: str) -> Catalog:
    """Return the catalogue ``name``, in any letter case."""
    return CATALOGS[resolve_name(name, CATALOGS, "catalogue")]


def get_preset(name: str, catalog_name: str) -> Preset:
    """Return the preset ``name``, which must be defined for the catalogue ``catalog_name``."""
    preset = PRESETS[resolve_name(name, PRESETS, "preset")]
    if resolve_name(catalog_name, CATALOGS, "catalogue") not in preset.catalogs:
        raise InputError(f"the preset {name} is for {' and '.join(preset.catalogs)}, not {catalog_name}")
    return preset


def get_samples_file(event: str) -> tuple[RemoteFile, tuple[str, ...]]:
    """Return the file of an event's samples, and its default analysis labels in order of preference."""
    if event >= _O4B:
        name = f"IGWN-GWTC5p0-29ebe06b7_25-{event}-combined_PEDataRelease.hdf5"
        return RemoteFile("20348005", name, other_records=("20348006",)), _O4_LABELS
    if event >= _O4A:
        name = f"IGWN-GWTC4p0-38214bd95_724-{event}-combined_PEDataRelease.hdf5"
        return RemoteFile("17602505", name), _O4_LABELS
    record, release = ("5546663", "GWTC3p0-v1") if event >= _O3B else ("6513631", "GWTC2p1-v2")
    name = f"IGWN-{release}-{event}_PEDataRelease_mixed_nocosmo.h5"
    return RemoteFile(record, name), ("C01:Mixed", "C01:IMRPhenomXPHM")
