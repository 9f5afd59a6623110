"""Tables and injection files in gwpopulation's convention, with source-frame masses and redshifts."""

from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from sirenkit.catalog import checks
from sirenkit.catalog.formats import hdf5
from sirenkit.catalog.frames import LAL_PLANCK15, Cosmology
from sirenkit.catalog.spins import MAX_SPIN, add_spin_priors
from sirenkit.catalog.tables import names
from sirenkit.catalog.tables.columns import Columns, Table
from sirenkit.catalog.tables.conversion import Posterior, TableOptions, convert_injection_table
from sirenkit.catalog.tables.names import canonicalize_name
from sirenkit.catalog.types import COMPONENT_SPINS, Injections, Samples
from sirenkit.cosmology.interpolation import MAX_REDSHIFT
from sirenkit.errors import InputError


def from_gwpopulation(table: Table, *, h0: float, om0: float) -> dict[str, Any]:
    """Transform a table in gwpopulation's source-frame convention to the detector frame, with the Jacobian.

    Args:
        table: Columns of shape (n,): ``mass_1_source`` or ``mass_1`` (source frame, Msun), ``mass_ratio``,
            ``redshift``, and ``prior`` as a density in those three. A second mass may replace the ratio, in
            the density too.
        h0: The Hubble constant, in km/s/Mpc, of the flat cosmology that the redshifts assume.
        om0: The matter density of that cosmology.

    Returns:
        A table for ``events_from_arrays`` or ``injections_from_arrays``. Columns other than masses,
        redshifts, distances and ``prior`` are unchanged.
    """
    return _convert_to_detector_frame(Columns(table, "gwpopulation table"), _build_cosmology(h0, om0), True)


def read_injections(
    file: h5py.File,
    error_context: str,
    options: TableOptions,
    h0_om0: tuple[float, float] | None,
    total_generated: float | None,
    analysis_time_yr: float | None,
) -> Injections:
    """Read found injections with one root dataset per column. The file must record a total that is None."""
    cosmology = LAL_PLANCK15 if h0_om0 is None else _build_cosmology(*h0_om0)
    sizes = Columns({name: hdf5.get_size(file, name, error_context) for name in file}, error_context)
    row_count = sizes.table[sizes.require("prior")]
    checks.check_count(row_count, checks.MAX_INJECTIONS, "injections", error_context)
    total = _read_scalar(file, sizes, total_generated, "total_generated", "total")
    time_yr = _read_scalar(file, sizes, analysis_time_yr, "analysis_time_yr", "analysis_time", "time")
    table = {
        name: np.ravel(hdf5.get_dataset(file, name, error_context)[()])
        for name, size in options.drop_ignored(sizes.table).items()
        if size == row_count or (size > 1 and names.is_used(name))
    }
    columns = Columns(table, error_context)
    if columns.find(*names.DETECTOR_MASSES) or not columns.find("redshift"):
        return Injections(convert_injection_table(Posterior(table), error_context, options), total, time_yr)
    samples = _convert_source_frame(columns, options, cosmology)
    return Injections(samples, total, time_yr, provenance={"source_prior": f"source frame ({cosmology})"})


def _build_cosmology(h0: float, om0: float) -> Cosmology:
    checks.check_positive(h0, "h0")
    checks.check_positive(om0, "om0")
    if om0 > 1:
        raise InputError(f"om0 must be at most 1, not {om0!r}")
    return Cosmology(h0, om0)


def _read_scalar(file: h5py.File, sizes: Columns, stated: float | None, *aliases: str) -> float:
    """Return the attribute or one-element dataset with one of these names, or else ``stated``."""
    error_context, option = sizes.error_context, "--" + aliases[0].replace("_", "-")
    scalars = Columns({name: size for name, size in sizes.table.items() if size == 1}, error_context)
    if name := Columns(file.attrs, error_context).find(*aliases):
        value = hdf5.read_number(file, name, error_context)
    elif name := scalars.find(*aliases):
        value = float(np.ravel(hdf5.get_dataset(file, name, error_context)[()])[0])
    elif stated is None:
        raise sizes.build_error(f"has no {' or '.join(aliases)}; give {option}")
    else:
        return stated
    if stated not in (None, value):
        raise sizes.build_error(f"its {name} is {value:.10g}, but {option} {stated:.10g} was stated")
    return value


def _convert_source_frame(columns: Columns, options: TableOptions, cosmology: Cosmology) -> Samples:
    """Convert injections whose density covers every parameter of the table, and divide out the spins.

    A stated prior means that the density is in the masses and the redshift only.
    """
    if options.frame == "detector":
        raise columns.build_error("is in the source frame, but detector was stated")
    has_spins = all(map(columns.find, COMPONENT_SPINS))
    conflicting_columns = [*names.DISTANCES, *names.CHIRPS]
    if options.prior is None:
        conflicting_columns += [name for name in names.SPINS if not (has_spins and name in COMPONENT_SPINS)]
        conflicting_columns += ["mass_2_source", "mass_2"] if columns.find("mass_ratio") else []
    if name := columns.find(*conflicting_columns):
        hint = f"If it is not, convert with --ignore-column '{name}'"
        raise columns.build_error(f"the column 'prior' may be a density in {name} too. {hint}")
    if options.prior not in (None, "column", "column-q"):
        raise columns.build_error("injections need their normalised density: use column or column-q")
    table = Posterior(_convert_to_detector_frame(columns, cosmology, options.prior != "column"))
    column_options = options._replace(prior="column", frame=None)
    samples = convert_injection_table(table, columns.error_context, column_options)
    if not has_spins or options.prior is not None:
        return samples
    samples = samples.take(np.maximum(samples.columns["a_1"], samples.columns["a_2"]) <= MAX_SPIN)
    samples = add_spin_priors(samples, [(MAX_SPIN, MAX_SPIN)]) if len(samples) else samples
    return replace(samples, prior=samples.prior * 4 * MAX_SPIN**2)


def _convert_to_detector_frame(columns: Columns, cosmology: Cosmology, prefer_ratio: bool) -> dict[str, Any]:
    first = columns.find("mass_1_source") or columns.require("mass_1")
    secondary = canonicalize_name(first).replace("1", "2")
    second = columns.require(*(("mass_ratio", secondary) if prefer_ratio else (secondary, "mass_ratio")))
    m1 = columns.get_positive(first)
    columns = replace(columns, row_count=len(m1))
    m2, prior = columns.get_positive(second), columns.get_positive(columns.require("prior"))
    z = columns.get_positive(columns.require("redshift"), MAX_REDSHIFT)
    if canonicalize_name(second) == "mass_ratio":
        columns.check_rows(second, m2 > 1 + checks.MASS_ROUNDING, "is above 1; expected m2 / m1")
        m2, prior = m1 * m2, prior / m1 if prefer_ratio else prior
    replaced = ("prior", *names.REDSHIFTS, *names.DISTANCES, *names.MASSES, *names.RATIOS)
    keys = {name: canonicalize_name(name) for name in columns.table}
    return {
        **{name: columns.table[name] for name, key in keys.items() if not ("mass" in key or key in replaced)},
        "mass_1_detector": m1 * (1 + z),
        "mass_2_detector": m2 * (1 + z),
        "luminosity_distance": cosmology.compute_distance_mpc(z),
        "prior": prior / ((1 + z) ** 2 * cosmology.compute_distance_derivative_mpc(z)),
    }
