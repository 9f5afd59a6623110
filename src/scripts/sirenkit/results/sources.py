"""Each event's redshift and source-frame masses, with the fitted population and cosmology as its prior."""

from sirenkit._internal.arguments import require_type
from sirenkit.catalog import Events, Injections
from sirenkit.catalog.dataset import require_catalog
from sirenkit.populations import Model
from sirenkit.results.predictive import posterior_predictive
from sirenkit.results.run import Run, summarize_draws
from sirenkit.results.tables import Column, Result, Table

_QUANTITIES = {"z": ("z", ".3f"), "m1_source": ("m1", ".1f"), "m2_source": ("m2", ".1f")}
_DRAW_COUNT = 1000


def source_properties(
    run: Run, events: Events, injections: Injections, model: Model | str | None = None
) -> Result:
    """Return, under ``events``, each one's median and 68% interval of ``z``, ``m1_source`` and ``m2_source``.

    They come from one sample at each of up to 1000 draws. ``plots.posterior_predictive`` returns those.

    Args:
        run: A converged run.
        events: The events that were fitted.
        injections: The injections that were fitted.
        model: The model that was fitted, if it is not built in.
    """
    require_type("run", run, Run)
    require_catalog(events, injections)
    m1, q, z, _ = posterior_predictive(
        run, events, injections, run.check_model(model), draws=_DRAW_COUNT
    ).observed
    entries = [
        {name: summarize_draws(x[:, index]) for name, x in zip(_QUANTITIES, (z, m1, q * m1), strict=True)}
        for index in range(len(events))
    ]
    columns = {"name": Column("Event")}
    for name, (heading, spec) in _QUANTITIES.items():
        columns |= {
            f"{name} {key}": Column(x, spec)
            for key, x in (("median", heading), ("low", "16%"), ("high", "84%"))
        }
    names = [{"name": name} for name in events.names]
    cells = (
        {f"{name} {key}": x for name, row in entry.items() for key, x in row.items()} for entry in entries
    )
    table = Table(
        f"Sources in Msun under {run.describe_fit()}", columns, list(map(dict.__or__, names, cells))
    )
    return Result(
        {"simulated": run.record["simulated"], "events": list(map(dict.__or__, names, entries))}, table
    )
