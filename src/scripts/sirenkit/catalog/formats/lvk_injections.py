"""The LVK's injection files: which rows count as found, and their density in the detector frame."""

import h5py
import numpy as np

from sirenkit._internal.types import Arrays, Floats, Mask
from sirenkit._internal.validation import PositiveNumber, validated_dataclass
from sirenkit.catalog import checks
from sirenkit.catalog.formats import hdf5, lvk_table
from sirenkit.catalog.formats.lvk_spins import infer_spin_limits, read_spin_draws
from sirenkit.catalog.formats.lvk_table import LvkTable
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.catalog.selection import Selection
from sirenkit.catalog.spins import MAX_SPIN, build_spin_columns
from sirenkit.catalog.tables.columns import take_rows
from sirenkit.catalog.types import Injections, Samples
from sirenkit.cosmology.interpolation import MAX_REDSHIFT

_YEAR_S = 365.25 * 86400
_DEFAULT_MIN_SNR = 10.0
_MIN_SAVED_SNR = 8.5  # of the semi-analytic rows in the O4-era files


@validated_dataclass
class Thresholds:
    """The detection thresholds of the LVK's releases. Both limits are inclusive.

    Attributes:
        max_far_per_yr: From O3 on, the limit on the minimum false-alarm rate of any search, per year.
        min_snr: In O1 and O2 only, whose injections were never searched for, the limit on the network
            signal-to-noise ratio; by default 10. To cut every run on SNR, use ``select``.
    """

    max_far_per_yr: PositiveNumber = 1.0
    min_snr: PositiveNumber | None = None

    @property
    def min_snr_o1_o2(self) -> float:
        """The value of ``min_snr``, or its default."""
        return _DEFAULT_MIN_SNR if self.min_snr is None else self.min_snr

    def find_detected(self, in_o1_o2: Mask, snr: Floats, far_per_yr: Floats) -> Mask:
        """Return the mask of detections, with shape (n,). A row whose deciding statistic is NaN is not one.

        Args:
            in_o1_o2: Whether each row is in O1 or O2, where the SNR decides; shape (n,).
            snr: The network signal-to-noise ratios; shape (n,).
            far_per_yr: The false-alarm rates per year; shape (n,).
        """
        return np.where(in_o1_o2, snr >= self.min_snr_o1_o2, far_per_yr <= self.max_far_per_yr)


def read_lvk_injections(
    file: h5py.File, error_context: str, thresholds: Thresholds, searches: tuple[str, ...] = ()
) -> Injections:
    """Read the found injections of a group ``injections`` (to O3) or a dataset ``events`` (O4 on)."""
    table = lvk_table.load_lvk_table(file, error_context)
    fars = lvk_table.read_search_fars(table, searches)
    columns = lvk_table.build_optional_columns(table, fars)
    in_o1_o2 = lvk_table.find_semi_analytic_rows(table)
    if thresholds.min_snr is not None:
        _check_min_snr(table, thresholds.min_snr, has_o1_o2=bool(in_o1_o2.any()))
    found = thresholds.find_detected(in_o1_o2, columns.get("snr", np.array(np.nan)), columns["far_per_yr"])
    found_count = int(found.sum())
    checks.check_count(found_count, checks.MAX_INJECTIONS, "injections within thresholds", error_context)
    runs = tuple(np.unique(columns["observing_run"][found | in_o1_o2]).tolist())
    header = file["injections"] if table.is_o3_format and "total_generated" not in file.attrs else file
    time_attribute = "analysis_time_s" if table.is_o3_format else "total_analysis_time"
    return Injections(
        _build_samples(table.take(found, "found rows"), take_rows(columns, found, len(found))),
        total_generated=hdf5.read_number(header, "total_generated", error_context),
        analysis_time_yr=hdf5.read_number(header, time_attribute, error_context) / _YEAR_S,
        provenance={"max_far_per_yr": str(thresholds.max_far_per_yr), "searches": ",".join(fars)},
        selection=Selection(
            max_far_per_yr=float(thresholds.max_far_per_yr),
            min_snr_o1_o2=float(thresholds.min_snr_o1_o2) if in_o1_o2.any() else None,
            runs=runs if all(runs) else None,
        ),
    )


def _check_min_snr(table: LvkTable, min_snr: float, *, has_o1_o2: bool) -> None:
    if not has_o1_o2:
        raise table.build_error(
            "--min-snr (min_snr) applies to O1 and O2 only, and the file has no such rows; convert it "
            f"without that, then run `sirenkit select --min-snr {min_snr:g}`, which cuts every run on SNR"
        )
    if not table.is_o3_format and min_snr < _MIN_SAVED_SNR:
        raise table.build_error(f"stores no O1 or O2 row below an SNR of {_MIN_SAVED_SNR}; raise min_snr")


def _build_samples(table: LvkTable, columns: Arrays) -> Samples:
    """Return the rows in the detector frame, without those of zero weight or a spin above ``MAX_SPIN``."""
    masses_source = np.array([table.get_positive(table.require(f"mass{i}_source")) for i in (1, 2)])
    z = table.get_positive(table.require("redshift", "z"), MAX_REDSHIFT)
    name = table.find("luminosity_distance", "distance")
    d_l_mpc = table.get_positive(name) if name else LAL_PLANCK15.compute_distance_mpc(z)
    name = table.find("dluminosity_distance_dredshift")
    d_l_per_z_mpc = table.get_positive(name) if name else LAL_PLANCK15.compute_distance_derivative_mpc(z)
    is_unweighted = table.is_o3_format and not table.find("mixture_weight")  # the earliest O3 files
    weight_name = "mixture_weight" if table.is_o3_format else "weights"
    weight = np.ones_like(z) if is_unweighted else table.get_column(weight_name)

    *spins, density = read_spin_draws(table)
    is_swapped = masses_source[1] > masses_source[0]
    masses_source, magnitudes, cos_tilts = (np.where(is_swapped, x[::-1], x) for x in (masses_source, *spins))
    limits = infer_spin_limits(masses_source, magnitudes, columns["observing_run"])
    spin_columns = build_spin_columns(masses_source[1] / masses_source[0], [*magnitudes, *cos_tilts], limits)

    is_kept = ~((magnitudes.max(axis=0) > MAX_SPIN) | (weight == 0))
    jacobian = (1 + z) ** 2 * d_l_per_z_mpc
    prior = density / (spin_columns["spin_prior"] * jacobian * np.where(is_kept, weight, 1.0))
    checks.check_column(prior, f"{table.error_context}, draw density over spin density and weight")
    m1_det, m2_det = masses_source * (1 + z)
    return Samples(m1_det, m2_det, d_l_mpc, prior, {**spin_columns, **columns}).take(is_kept)
