"""The evidence of a finished run, and the comparison of runs that may lack one."""

from typing import Any

import numpy as np

from sirenkit._internal.arguments import require_type
from sirenkit._internal.progress import open_progress
from sirenkit._internal.validation import check_seed, parse_settings
from sirenkit.catalog import Events, Injections
from sirenkit.catalog.dataset import require_catalog
from sirenkit.errors import ConvergenceError, InputError
from sirenkit.inference.annealing import anneal_evidence
from sirenkit.inference.fit import describe_model
from sirenkit.inference.monte_carlo import MonteCarloInputs
from sirenkit.inference.posterior import Posterior
from sirenkit.likelihood.binding import bind_catalog
from sirenkit.likelihood.guards import Guards
from sirenkit.populations import Binning, Model
from sirenkit.populations.binned.specification import set_binning
from sirenkit.populations.priors import describe_prior, restore_prior
from sirenkit.populations.registry import model as get_built_in
from sirenkit.results.comparison import check_comparable, rank_runs
from sirenkit.results.naming import Runs, label_runs
from sirenkit.results.predictive import check_fitted_to
from sirenkit.results.run import Run
from sirenkit.results.tables import Column, Result, Table

_MAX_ERROR = 1.0
_FORMAT_1_BINNING = {"interpolate": False, "kernel": "squared-exponential"}  # which its runs do not record


def _rebuild_model(run: Run, model: Model | str | None) -> Model:
    """Return the model, by default the built-in one, with the priors and bins that the run records."""
    record, model = run.record, run.check_model(model) or get_built_in(run.model().name)
    priors = {
        name: restore_prior(name, text)
        for name, text in record["priors"].items()
        if name in model.priors and text != describe_prior(model.priors[name])
    }
    unknown = [name for name, prior in priors.items() if prior is None]
    if unknown or record.get("limits") != describe_model(model).get("limits"):
        raise InputError(
            f"{run.source}: its prior on {', '.join(unknown) or 'the order of parameters'} cannot be rebuilt "
            "from the file; give the model that was fitted, with --model and --config"
        )
    if record.get("binning"):
        settings = _FORMAT_1_BINNING | record["binning"]
        model = set_binning(model, parse_settings(Binning, settings, f"{run.source}: is damaged: its bins:"))
    return model.with_priors(priors)


def evidence(
    run: Run,
    events: Events,
    injections: Injections,
    model: Model | str | None = None,
    *,
    seed: int = 0,
    progress: bool = True,
) -> Result:
    """Return ``log_evidence``, ln of the integral of the prior times L, and ``log_evidence_error``.

    L is that of ``log_likelihood``. A run with a smooth selection function also has ``smooth_log_evidence``.
    A parametric fit has measured them already. Otherwise annealing takes about as long as the fit.

    Args:
        run: A converged run.
        events: The events that were fitted.
        injections: The injections that were fitted.
        model: The model that was fitted, if annealing needs it and it is not built in.
        seed: That of the annealing.
        progress: Whether to report progress on standard error.
    """
    require_type("run", run, Run)
    require_catalog(events, injections)
    check_seed(seed)
    check_fitted_to(run, events, injections)
    draws, values = run.thin_draws()[1], run.record.get("evidence")
    if not values:
        limits = {"smooth_selection": False} | run.record["guards"]
        guards = parse_settings(Guards, limits, f"{run.source}: is damaged: its guards:")
        with open_progress("checking", enabled=progress) as bar:
            bound, dataset = bind_catalog(events, injections, _rebuild_model(run, model))
            inputs = MonteCarloInputs.prepare(dataset, smooth=guards.smooth_selection)
            values = anneal_evidence(
                Posterior(bound, guards), inputs, draws, np.random.default_rng(seed), bar
            )
    if not values or not values["log_evidence_error"] <= _MAX_ERROR:
        raise ConvergenceError(f"{run.source}: ln Z could not be measured to within {_MAX_ERROR:g}")
    names = {"log_evidence": "Plain sum, as in loglike", "smooth_log_evidence": "Smooth, as fitted"}
    rows: list[dict[str, Any]] = [
        {"name": name, "value": values[key], "error": values[f"{key}_error"]}
        for key, name in names.items()
        if key in values
    ]
    columns = {
        "name": Column("Selection function"),
        "value": Column("ln Z", ".2f"),
        "error": Column("Error", ".2f"),
    }
    entries = {"model": run.record["model"], "simulated": run.record["simulated"], **values}
    return Result(entries, Table(f"Evidence of {run.describe_fit()}", columns, rows))


def compare(
    runs: Runs, events: Events | None = None, injections: Injections | None = None, *, progress: bool = True
) -> Result:
    """Rank runs of one catalogue by evidence and by leave-one-out score, and average H0 over their models.

    Args:
        runs: Converged runs, in a list or in a mapping by label.
        events: The events that were fitted, to measure the evidence of runs that do not store it.
        injections: The injections that were fitted, which are required with ``events``.
        progress: Whether to report the progress of that on standard error.
    """
    check_comparable(runs := label_runs(runs))
    evidences = {label: run.record.get("evidence") for label, run in runs.items()}
    if events is not None or injections is not None:
        catalog: Any = events, injections
        evidences = {
            label: evidence(run, catalog[0], catalog[1], progress=progress) for label, run in runs.items()
        }
    return rank_runs(runs, evidences)
