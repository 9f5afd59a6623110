"""The posterior without each event in turn, by Pareto-smoothed importance sampling of a run's draws."""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from sirenkit._internal.arguments import require_type
from sirenkit._internal.types import Floats
from sirenkit._internal.validation import resolve_name
from sirenkit.errors import InputError
from sirenkit.results.run import Run
from sirenkit.results.tables import Column, Result, Table

MAX_PARETO_K = 0.7  # above which the weights are unreliable


class LeaveOneOut(NamedTuple):
    """For each event: the normalised log weights without it, their Pareto k, and its log score."""

    log_weight: Floats
    pareto_k: Floats
    score: Floats

    @classmethod
    def from_run(cls, run: Run) -> "LeaveOneOut":
        """Weight the draws of a converged run that stores each event's ln L."""
        terms = np.concatenate(run.log_likelihood["events"], dtype=float).T
        is_varying, log_weight, pareto_k = (
            np.ptp(terms, axis=1) > 1e-4,
            np.zeros_like(terms),
            np.zeros(len(terms)),
        )
        if is_varying.any():  # psislw takes ln L, and negates it
            log_weight[is_varying], pareto_k[is_varying] = array_stats.psislw(terms[is_varying], axis=-1)
        log_weight -= logsumexp(log_weight, axis=1, keepdims=True)
        return cls(
            log_weight, np.nan_to_num(pareto_k, nan=99.0, posinf=99.0), logsumexp(log_weight + terms, axis=1)
        )


def influence(run: Run, parameter: str = "H0") -> Result:
    """Return how each event changes a parameter's posterior, the most influential first.

    Each entry of ``events`` has its ``name``, the ``shift`` of the mean that including it causes, that shift
    in standard deviations, and ``width_ratio``, the standard deviation without it over that with it.

    Args:
        run: A converged run.
        parameter: A free scalar.
    """
    require_type("run", run, Run)
    free = [name for name in run.record["mixing"] if run.posterior[name].ndim == 2]
    draws = run.posterior[parameter := resolve_name(parameter, free, "free parameter")].ravel()
    if not run.log_likelihood:
        raise InputError(
            f"{run.source}: does not store each event's ln L; fit it again, to at most 5000 events"
        )
    loo, offsets = LeaveOneOut.from_run(run), draws - draws.mean()
    means, squares = (np.exp(loo.log_weight) @ offsets**k for k in (1, 2))
    columns = {
        "name": Column("Event"),
        "shift": Column("Shift", "+.3g"),
        "relative_shift": Column("In standard deviations", "+.2f"),
        "width_ratio": Column("Width without it", ".2f"),
        "pareto_k": Column("Pareto k", ".2f"),
    }
    ratios = np.sqrt(np.maximum(squares - means**2, 0)) / draws.std()
    values = run.constants["event_names"], -means, -means / draws.std(), ratios, loo.pareto_k
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*(x.tolist() for x in values), strict=True)]
    rows.sort(key=lambda row: -abs(row["shift"]))
    notes = [f"Where Pareto k exceeds {MAX_PARETO_K}, the shift is unreliable: fit again without that event"]
    notes *= bool((loo.pareto_k > MAX_PARETO_K).any())
    entries = {"parameter": parameter, "simulated": run.record["simulated"], "events": rows, "notes": notes}
    return Result(entries, Table(f"Influence on {parameter} in {run.describe_fit()}", columns, rows, notes))
