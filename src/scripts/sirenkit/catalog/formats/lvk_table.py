"""The rows of an LVK injection file, and their detection statistics under the names of the native format."""

import re
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Floats, Mask
from sirenkit.catalog.formats import hdf5
from sirenkit.catalog.lvk_events import find_observing_runs
from sirenkit.catalog.tables.columns import Columns
from sirenkit.catalog.tables.names import canonicalize_name

_SEMI_ANALYTIC_SNR = "semianalytic_observed_phase_maximized_snr_net"
# In order of preference. SNRs with simulated noise are closest to what a search measures.
_SNR_KINDS = ("observed_phase_maximized_", "observed_", "optimal_", "estimated_optimal_", "")
_SOURCE_NAMES = {
    "snr": tuple(f"{kind}snr_net" for kind in _SNR_KINDS),
    "gps_time": ("gps_time", "time_geocenter"),
    "ra": ("right_ascension",),
    "dec": ("declination",),
}
_LOADED_COLUMNS = re.compile(
    r"mass[12]_source|redshift|z|(luminosity_)?distance|dluminosity.*|spin[12]([xyz]|_magnitude|_polar_angle)"
    rf"|sampling_pdf|lnpdraw_(mass|z|spin).*|mixture_weight|weights|name|i?far_.*|.*_far|{_SEMI_ANALYTIC_SNR}|"
    + "|".join(name for names in _SOURCE_NAMES.values() for name in names)
)
_ENGINEERING_RUN_S = 30 * 86400  # The O4 injections start in the engineering run, 24 days before O4a.


@dataclass(frozen=True)
class LvkTable(Columns):
    """Columns of shape (n,), by canonical name. ``is_o3_format`` is false for the format of O4 and later."""

    is_o3_format: bool = False

    def get_column(self, *names: str) -> Floats:
        """Return the first of these numeric columns that the table has, or raise ``InputError``."""
        return self.get_numbers(self.require(*names))


def load_lvk_table(file: h5py.File, error_context: str) -> LvkTable:
    """Load the group ``injections`` (up to O3) or the compound dataset ``events`` (from O4 on)."""
    member = "injections" if "injections" in file else "events"
    columns = hdf5.load_table(file, member, _LOADED_COLUMNS.fullmatch, error_context)
    table = {canonicalize_name(name): values for name, values in columns.items()}
    return LvkTable(table, error_context, len(next(iter(table.values()))), member == "injections")


def read_search_fars(table: LvkTable, searches: tuple[str, ...] = ()) -> dict[str, Floats]:
    """Return the false-alarm rates per year of ``searches``, by default all. A missed row has rate inf."""
    fars = {}
    for name in sorted(table.table):  # ifar_<search> sorts after far_<search>, and overrides it.
        if match := re.fullmatch(r"(i?)far_(.+)|(.+)_far", name):
            values = table.get_column(name)
            with np.errstate(divide="ignore"):
                fars[match[2] or match[3]] = 1 / values if match[1] else values
    if not fars:
        raise table.build_error("has no column of false-alarm rates, such as ifar_gstlal")
    selected = [canonicalize_name(name) for name in searches]
    if unknown := [name for name in selected if name not in fars]:
        raise table.build_error(f"has no search {unknown[0]}; it has {', '.join(fars)}")
    return {name: fars[name] for name in selected or fars}


def find_semi_analytic_rows(table: LvkTable) -> Mask:
    """Return the mask of the rows of O1 and O2, which have a computed SNR and no search result."""
    if table.find(_SEMI_ANALYTIC_SNR):
        return table.get_column(_SEMI_ANALYTIC_SNR) > 0
    return np.isin(_read_run_names(table), ["O1", "O2"])


def build_optional_columns(table: LvkTable, fars: dict[str, Floats]) -> dict[str, NDArray[Any]]:
    """Return the table's ``DETECTION_COLUMNS`` and ``SKY_COLUMNS``, for the searches in ``fars``."""
    columns = {key: table.get_column(*names) for key, names in _SOURCE_NAMES.items() if table.find(*names)}
    if (is_semi_analytic := find_semi_analytic_rows(table)).any():
        threshold_snr = table.get_column("optimal_snr_net" if table.is_o3_format else _SEMI_ANALYTIC_SNR)
        columns["snr"] = np.where(is_semi_analytic, threshold_snr, columns.get("snr", np.nan))
    columns["far_per_yr"] = np.where(is_semi_analytic, np.nan, np.fmin.reduce(list(fars.values())))
    return {**columns, "observing_run": _assign_runs(table, fars, columns.get("gps_time"))}


def _assign_runs(table: LvkTable, fars: dict[str, Floats], gps_time: Floats | None) -> NDArray[np.str_]:
    """Return each row's run: from its time, else its ``name`` or the prefix of a search that found it."""
    runs = _read_run_names(table)
    for search, far_per_yr in fars.items():
        if prefix := re.match(r"o\d[a-z]?(?=_)", search):
            runs = np.where(np.isfinite(far_per_yr), prefix[0].capitalize(), runs)
    if gps_time is not None:
        is_refinable = ~np.isin(runs, ["O1", "O2"])
        for offset_s in (_ENGINEERING_RUN_S, 0):
            runs_by_time = find_observing_runs(gps_time + offset_s)
            runs = np.where(is_refinable & (runs_by_time != ""), runs_by_time, runs)
    return runs


def _read_run_names(table: LvkTable) -> NDArray[np.str_]:
    """Return the runs that the O3 format records. Without a column ``name``, it holds only O3."""
    if not (table.is_o3_format and table.find("name")):
        return np.full(table.row_count or 0, "O3" if table.is_o3_format else "")
    names, inverse = np.unique(table.get_array("name").astype("S"), return_inverse=True)
    matches = (re.fullmatch(rb"o\d[a-z]?", name.strip().lower()) for name in names)
    return np.array([match[0].decode().capitalize() if match else "O3" for match in matches])[inverse]
