"""The ranking of several runs of one catalogue, and H0 averaged over their models."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from sirenkit._internal.types import Floats
from sirenkit.errors import InputError
from sirenkit.results.leave_one_out import MAX_PARETO_K, LeaveOneOut
from sirenkit.results.run import Run, summarize_draws
from sirenkit.results.tables import Column, Result, Table

_BOOTSTRAP_COUNT = 1000
_COLUMNS = {
    "label": Column("Run"),
    "model": Column("Model"),
    "log_bayes_factor": Column("ln B", ".2f"),
    "log_bayes_factor_error": Column("Error", ".2f"),
    "loo_difference": Column("LOO", ".2f"),
    "loo_difference_error": Column("Error", ".2f"),
    "weight": Column("Weight", ".3f"),
    "median": Column("H0", ".1f"),
    "low": Column("16%", ".1f"),
    "high": Column("84%", ".1f"),
}


def _identify_data(run: Run) -> dict[str, Any]:
    """Return what identifies each input, or None where the run does not record it."""
    record, quantiles = run.record, run.constants.get("event_d_l_quantiles_mpc")
    files = {f"{name}' files": file and file["sha256"] for name, file in record["inputs"].items()}
    return files | {
        "events": run.constants["event_names"].tolist(),
        "numbers of samples or injections": dict(record["sizes"]),
        "samples": None if quantiles is None else quantiles.tobytes(),
        "injections": record.get("injections_digest"),
    }


def check_comparable(runs: Mapping[str, Run]) -> None:
    """Raise an error unless there are converged runs, all of the same data."""
    if not runs:
        raise InputError("there is no run to compare")
    known: dict[str, tuple[str, Any]] = {}
    for label, run in runs.items():
        run.posterior  # noqa: B018
        for key, value in _identify_data(run).items():
            if value is not None and known.setdefault(key, (label, value))[1] != value:
                raise InputError(
                    f"{known[key][0]} and {label} are fits of different data: their {key} differ"
                )


def _compare_evidences(evidences: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Return the Bayes factors against the best, under the smooth selection function if all runs have it."""
    key = (
        "smooth_log_evidence"
        if all("smooth_log_evidence" in x for x in evidences.values())
        else "log_evidence"
    )
    best: Any = max(evidences.values(), key=lambda x: x[key], default=None)
    return {
        label: {name: x[name] for name in ("log_evidence", "log_evidence_error")}
        | {"log_bayes_factor": x[key] - best[key]}
        | {
            "log_bayes_factor_error": 0.0
            if x is best
            else float(np.hypot(x[f"{key}_error"], best[f"{key}_error"]))
        }
        for label, x in evidences.items()
    }


def _compare_scores(loos: Mapping[str, LeaveOneOut]) -> dict[str, dict[str, float]]:
    """Return the total scores, and their differences from the best, with errors from the events' scatter."""
    best = max((loo.score for loo in loos.values()), key=np.sum, default=np.zeros(1))
    return {
        label: {
            "loo": float(loo.score.sum()),
            "loo_difference": float(np.sum(loo.score - best)),
            "loo_difference_error": float(np.std(loo.score - best) * np.sqrt(len(best))),
            "unreliable_events": int(np.sum(loo.pareto_k > MAX_PARETO_K)),
        }
        for label, loo in loos.items()
    }


def _bootstrap_weights(scores: Floats) -> Floats:
    """Return pseudo-BMA+ weights: exp(score), averaged over a Bayesian bootstrap of the events."""
    fractions = np.random.default_rng(0).dirichlet(np.ones(scores.shape[1]), _BOOTSTRAP_COUNT)
    return softmax(scores.shape[1] * fractions @ scores.T, axis=1).mean(axis=0)


def rank_runs(runs: Mapping[str, Run], evidences: Mapping[str, Any]) -> Result:
    """Return the comparison of runs that ``check_comparable`` accepts. An evidence may be None."""
    factors = _compare_evidences({label: values for label, values in evidences.items() if values})
    loos = {label: LeaveOneOut.from_run(run) for label, run in runs.items() if run.log_likelihood}
    scores, notes = _compare_scores(loos), []
    if missing := [label for label in runs if label not in factors]:
        notes.append(f"No evidence is stored in {', '.join(missing)}; --events and --injections measure it")
    if not missing:
        method, weights = "evidence", softmax([factors[label]["log_bayes_factor"] for label in runs])
    elif len(loos) == len(runs):
        method, weights = (
            "leave-one-out score",
            _bootstrap_weights(np.array([loo.score for loo in loos.values()])),
        )
    else:
        raise InputError(
            f"{missing[0]} stores no evidence, so the comparison needs --events and --injections"
        )
    if unreliable := [
        f"{label} ({x['unreliable_events']})" for label, x in scores.items() if x["unreliable_events"]
    ]:
        notes.append(f"LOO is optimistic for events with Pareto k > {MAX_PARETO_K}: {', '.join(unreliable)}")
    if len({run.record["priors"]["H0"] for run in runs.values()}) > 1:
        notes.append("The runs have different priors on H0, which enter their evidences")
    draws = [run.posterior["H0"].ravel() for run in runs.values()]
    empty = dict.fromkeys(
        ("log_evidence", "log_evidence_error", "loo", "unreliable_events", *list(_COLUMNS)[2:6])
    )
    rows: list[dict[str, Any]] = [
        {"label": label, "model": run.describe_model(), "weight": float(weight), "H0": summarize_draws(h0)}
        | empty | factors.get(label, {}) | scores.get(label, {})
        for (label, run), weight, h0 in zip(runs.items(), weights, draws, strict=True)
    ]  # fmt: skip
    rows.sort(key=lambda row: -row["log_bayes_factor" if method == "evidence" else "loo"])
    pooled = np.concatenate(
        [np.full(len(h0), weight / len(h0)) for h0, weight in zip(draws, weights, strict=True)]
    )
    average, first = summarize_draws(np.concatenate(draws), pooled), next(iter(runs.values()))
    simulated, last = (
        first.record["simulated"],
        empty | {"label": "Average", "model": "", "weight": None} | average,
    )
    title = f"Models of {first.describe_events()}, weighted by {method}"
    entries = {"runs": rows, "H0": average, "weighting": method, "simulated": simulated, "notes": notes}
    return Result(entries, Table(title, _COLUMNS, [*(row | row["H0"] for row in rows), last], notes))
