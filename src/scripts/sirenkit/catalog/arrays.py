"""Events and injections from arrays and data frames."""

from collections.abc import Iterable, Mapping, Sequence

from sirenkit.catalog import checks
from sirenkit.catalog.duplicates import check_distinct
from sirenkit.catalog.tables import conversion
from sirenkit.catalog.tables.columns import Table
from sirenkit.catalog.types import Events, Injections
from sirenkit.errors import InputError


def events_from_arrays(
    tables: Mapping[str, Table] | Iterable[Table],
    *,
    prior: str | None = None,
    frame: str | None = None,
    ignore_columns: str | Sequence[str] = (),
) -> Events:
    """Build checked events from one table each. docs/converting.md lists the priors and the columns.

    Args:
        tables: Data frames, or dictionaries of arrays of shape (n,), by event name or in a list. Masses are
            in Msun and distances in Mpc.
        prior: The name of the samples' prior, unless a column ``prior`` gives it; see ``import_events``.
        frame: "detector" or "source", the frame of a bare ``mass_1``. The default is the detector frame, as
            in bilby, unless the table has redshifts.
        ignore_columns: Columns that are not read.
    """
    if isinstance(tables, Iterable) and not isinstance(tables, Mapping):
        tables = {f"event{index:05}": table for index, table in enumerate(tables)}
    if not (isinstance(tables, Mapping) and all(hasattr(table, "keys") for table in tables.values())):
        raise InputError("events: expected one data frame or dictionary of arrays for each event")
    checks.check_count(len(tables), checks.MAX_EVENTS, "events", "events")
    options, converted = conversion.TableOptions(prior, frame, ignore_columns), {}
    for name, table in tables.items():
        if hasattr(table, "reset_index"):  # The index of a data frame can identify events.
            table = table.reset_index(allow_duplicates=True)
        posterior = conversion.Posterior(table, default_frame="detector")
        converted[name] = conversion.convert_table(posterior, f"event {name}", options)
    events = conversion.build_events(converted)
    checks.check_events(events)
    check_distinct(events, "events")
    return events


def injections_from_arrays(
    table: Table,
    *,
    total_generated: float,
    analysis_time_yr: float,
    prior: str | None = None,
    frame: str | None = None,
    ignore_columns: str | Sequence[str] = (),
    source: str = "injections",
) -> Injections:
    """Build checked injections from a table whose column ``prior`` is the normalised draw density.

    Args:
        table: A data frame, or a dictionary of arrays of shape (n,), with masses in Msun and distances in
            Mpc. Every row is a found injection, unless a column ``found`` says otherwise.
        total_generated: The number of injections drawn, missed ones included.
        analysis_time_yr: The time that they cover, in years.
        prior: "column" or "column-q", if the columns do not determine the variables of the density.
        frame: The frame of a bare ``mass_1``, as in ``events_from_arrays``.
        ignore_columns: Columns that are not read.
        source: The start of any error message.
    """
    if not hasattr(table, "keys"):
        type_name = type(table).__name__
        raise InputError(f"{source}: expected a data frame or dictionary of arrays, not {type_name}")
    posterior = conversion.Posterior(table, default_frame="detector")
    options = conversion.TableOptions(prior, frame, ignore_columns)
    samples = conversion.convert_injection_table(posterior, source, options)
    injections = Injections(samples, total_generated, analysis_time_yr)
    checks.check_injections(injections, source=source)
    return injections
