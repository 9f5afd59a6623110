"""The conversion of one table to ``Samples``, whichever file or array it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sirenkit.catalog import checks
from sirenkit.catalog.masses import compute_chirp_mass
from sirenkit.catalog.priors import PriorRecord, SamplePrior, choose_prior
from sirenkit.catalog.selection import Detection
from sirenkit.catalog.spins import add_spin_priors
from sirenkit.catalog.tables import names
from sirenkit.catalog.tables.columns import Columns, Table
from sirenkit.catalog.tables.grouping import check_single_event
from sirenkit.catalog.tables.masses import FRAME_HINT, choose_frame, find_mass_columns, read_masses
from sirenkit.catalog.tables.optional_columns import pop_detection, read_optional_columns
from sirenkit.catalog.tables.weights import compute_weights
from sirenkit.catalog.types import Events, Samples
from sirenkit.errors import InputError

_MAX_NEUTRON_STAR_MSUN = 3.0


class Posterior(NamedTuple):
    """A table of samples, with the metadata that its format provides.

    Attributes:
        table: The columns by name.
        label: The analysis that the samples come from, in a file of several.
        prior: The prior, or None if it is unknown.
        ambiguity_reason: What the file records of its prior, for error messages.
        record: The priors that are compatible with the file.
        frame: The frame of masses with bare names, if the format determines it.
        max_spins: Candidate limits of an isotropic spin prior that is uniform in magnitude; empty if unknown.
        is_spin_prior_bbh_only: Whether ``max_spins`` holds only if both bodies are black holes.
        default_frame: The frame of masses with bare names, if no column and no option says otherwise.
        has_ambiguous_weights: Whether the column ``weights`` may have been applied already.
    """

    table: Table
    label: str = ""
    prior: SamplePrior | None = None
    ambiguity_reason: str = ""
    record: PriorRecord = PriorRecord()
    frame: str | None = None
    max_spins: tuple[tuple[float, float], ...] = ()
    is_spin_prior_bbh_only: bool = False
    default_frame: str | None = None
    has_ambiguous_weights: bool = False


class TableOptions(NamedTuple):
    """The user's options for a table; see ``import_events``."""

    prior: str | None = None
    frame: str | None = None
    ignore_columns: str | Sequence[str] = ()
    weight_column: str | None = None

    def is_ignored(self, name: str) -> bool:
        """Return whether ``ignore_columns`` lists this column."""
        ignored = [self.ignore_columns] if isinstance(self.ignore_columns, str) else self.ignore_columns
        return names.canonicalize_name(name) in map(names.canonicalize_name, ignored)

    def drop_ignored(self, table: Table) -> Table:
        """Return the table without ``ignore_columns``."""
        return {name: table[name] for name in table if not self.is_ignored(name)}


class ConvertedTable(NamedTuple):
    """The samples with the heavier mass first, their prior, and an event's detection statistics."""

    samples: Samples
    prior: SamplePrior
    detection: Detection | None


def convert_table(
    posterior: Posterior, error_context: str, options: TableOptions, *, injections: bool = False
) -> ConvertedTable:
    """Convert the table of one event, or of injections. Weights and found flags are applied."""
    columns = _select_columns(posterior, error_context, options)
    masses = find_mass_columns(columns)
    row_count = len(columns.get_numbers(masses.first))
    checks.check_count(row_count, checks.MAX_SAMPLES, "samples", error_context)
    columns = replace(columns, row_count=row_count)
    frame = choose_frame(columns, masses, posterior.frame, options.frame) or posterior.default_frame
    distance_name = columns.require(*names.DISTANCES)
    weights = compute_weights(columns, injections=injections)
    if weights is not None and not weights.all():  # Rows of weight zero may hold invalid values.
        columns, weights = columns.take(weights > 0, "rows of non-zero weight"), weights[weights > 0]
    d_l_mpc = columns.get_numbers(distance_name)
    checks.check_distances(d_l_mpc, f"{columns.error_context}, {distance_name}")
    if len(d_l_mpc) > 2 and np.ptp(d_l_mpc) == 0:
        message = f"is fixed at {d_l_mpc[0]:.8g} Mpc, so it has no density; use samples in which it varies"
        raise columns.build_error(message, distance_name)

    known, ambiguity_reason = posterior.prior, posterior.ambiguity_reason
    if known is None and not ambiguity_reason:
        known, ambiguity_reason = _infer_column_prior(columns, masses.has_ratio)
    prior = choose_prior(known, options.prior, error_context, ambiguity_reason, posterior.record)
    if frame is None:
        hint = f"{FRAME_HINT}, or name the columns mass_1_detector and mass_2_detector"
        raise columns.build_error(f"{masses.first} could be in either frame. {hint}")
    m1, m2 = read_masses(columns, masses, frame, prior)
    if prior.is_column:
        density = columns.get_positive(columns.require("prior")) / (m1 if prior.name == "column-q" else 1)
    else:
        density = prior.compute_density(m1, m2, d_l_mpc)
    if not injections:
        check_single_event(columns.table, compute_chirp_mass(m1, m2), error_context)

    optional = read_optional_columns(columns)
    detection = None if injections else pop_detection(optional)
    samples = Samples(m1, m2, d_l_mpc, density if weights is None else density / weights, optional)
    has_neutron_star = np.median(np.minimum(m1, m2)) < _MAX_NEUTRON_STAR_MSUN
    max_spins = () if posterior.is_spin_prior_bbh_only and has_neutron_star else posterior.max_spins
    return ConvertedTable(add_spin_priors(samples, max_spins).swap_bodies(m2 > m1), prior, detection)


def convert_injection_table(posterior: Posterior, error_context: str, options: TableOptions) -> Samples:
    """Return the found injections of a table whose column ``prior`` is the normalised density."""
    Columns(posterior.table, error_context).require("prior")
    samples, prior, _ = convert_table(posterior, error_context, options, injections=True)
    if not prior.is_column:
        raise InputError(f"{error_context}: injections need their normalised density: use column or column-q")
    return samples


def build_events(tables: Mapping[str, ConvertedTable]) -> Events:
    """Return the unchecked events of converted tables, given by event name."""
    events = Events.from_samples({name: table.samples for name, table in tables.items()})
    return replace(events, detections={name: x.detection for name, x in tables.items() if x.detection})


def _select_columns(posterior: Posterior, error_context: str, options: TableOptions) -> Columns:
    table = dict(options.drop_ignored(posterior.table))
    if options.weight_column is not None:
        key = names.canonicalize_name(options.weight_column)
        name = Columns(table, error_context).require(key)
        if key not in names.WEIGHTS + names.LOG_WEIGHTS:
            table["weight"] = table.pop(name)
    elif posterior.has_ambiguous_weights and len(np.unique(table.get("weights", []))) > 1:
        raise InputError(
            f"{error_context}, weights: bilby keeps this column in samples that were resampled by it. "
            "Convert with --ignore-column weights if they were, or with --weight-column weights to apply it"
        )
    return Columns(table, error_context)


def _infer_column_prior(columns: Columns, has_ratio: bool) -> tuple[SamplePrior | None, str]:
    """Return the prior of a column ``prior`` whose variables are unambiguous, or None and the reason."""
    if not columns.find("prior"):
        return None, "there is no column 'prior'"
    spins = () if columns.find(*names.SPIN_PRIORS) else names.SPINS
    ratios = () if has_ratio else names.RATIOS
    if conflicting_column := columns.find(*names.CHIRPS, *names.REDSHIFTS, *spins, *ratios):
        return None, f"the column 'prior' may be a density in {conflicting_column} too"
    return SamplePrior("column-q" if has_ratio else "column"), ""
