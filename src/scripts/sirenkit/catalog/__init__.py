"""Events and injections: types, checks, readers and writers."""

from sirenkit.catalog.arrays import events_from_arrays, injections_from_arrays
from sirenkit.catalog.bright import BrightSiren, Sirens, read_gw170817, write_bright_siren
from sirenkit.catalog.checks import check_events, check_injections
from sirenkit.catalog.convert import import_events, import_injections
from sirenkit.catalog.cuts import select
from sirenkit.catalog.formats.gwpopulation import from_gwpopulation
from sirenkit.catalog.formats.lvk_injections import Thresholds
from sirenkit.catalog.formats.native import read_events, read_injections, write_events, write_injections
from sirenkit.catalog.selection import Detection, Selection
from sirenkit.catalog.sirenfile import read_bright_sirens
from sirenkit.catalog.types import Events, Injections, Origin, Samples

__all__ = [
    "BrightSiren",
    "Detection",
    "Events",
    "Injections",
    "Origin",
    "Samples",
    "Selection",
    "Sirens",
    "Thresholds",
    "check_events",
    "check_injections",
    "events_from_arrays",
    "from_gwpopulation",
    "import_events",
    "import_injections",
    "injections_from_arrays",
    "read_bright_sirens",
    "read_events",
    "read_gw170817",
    "read_injections",
    "select",
    "write_bright_siren",
    "write_events",
    "write_injections",
]
