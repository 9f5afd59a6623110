"""The diagnostics of a run, which is the only figure of a run that failed its checks."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import softmax

from sirenkit.cosmology import PRIMARY_PARAMETERS
from sirenkit.plots.labels import format_run_label
from sirenkit.results.labels import get_parameter_label, plain
from sirenkit.results.run import Run

_TITLE_COLUMNS, _TITLE_LINES = 130, 4


def _draw_limit(axes: Axes, value: float) -> None:
    if value:
        axes.axvline(value, color="crimson", linestyle="--", linewidth=1)


def diagnostics_figure(run: Run, name: str = "run") -> Figure:
    """Return a figure of traces, R-hat, effective sample sizes, importance weights and Monte Carlo guards.

    Args:
        run: A run, converged or not.
        name: Its label in the title.
    """
    record, stats, mixing = run.record, run.stats, run.record["mixing"]
    figure = Figure(figsize=(11, 9), layout="constrained")
    traces, convergence, guards = figure.subplots(3, 3, height_ratios=(1, 1.3, 1))

    scalars = [key for key in mixing if run.unchecked_posterior[key].ndim == 2]
    primary = [key for key in PRIMARY_PARAMETERS if key in mixing]
    worst_first = sorted(scalars, key=lambda key: (key not in primary[:1], -mixing[key]["rhat"]))
    series = [(get_parameter_label(key), run.unchecked_posterior[key]) for key in worst_first[:2]]
    series.append((r"$\ln L$", stats["exact_log_likelihood"]))
    for axes, (label, values) in zip(traces, series, strict=False):
        axes.plot(values.T, linewidth=0.4, alpha=0.7)
        axes.plot(np.nonzero(stats["diverging"])[1], values[stats["diverging"]], "kx")
        axes.set(xlabel="Draw", ylabel=label)
    traces[1].set_title(f"Chains, with {record['divergences']} divergences", fontsize="medium")

    rows = [plain(key) for key in mixing]
    convergence[0].plot([min(value["rhat"], 10.0) for value in mixing.values()], rows, "o")
    convergence[0].set_xlabel(r"$\hat{R}$ (for a vector, the worst)")
    _draw_limit(convergence[0], record["sampler"]["max_rhat"])
    convergence[1].barh(rows, [value["ess"] for value in mixing.values()])
    symbols = ", ".join(get_parameter_label(key).partition(" [")[0] for key in primary or ["H0"])
    convergence[1].set_xlabel(f"Effective sample size (limit for {symbols})")
    _draw_limit(convergence[1], record["sampler"]["min_ess"])
    weights = softmax(run.proposal["log_weight"].ravel()) * run.proposal["log_weight"].size
    convergence[2].hist(weights, 40, range=(0, max(2, weights.max())), log=True)
    convergence[2].set_xlabel(f"Importance weight (efficiency {record['reweighting_efficiency']:.2f})")

    injection_neff = stats["injection_neff"] / stats["expected_detections"]
    checks = {
        "event_neff": ("Effective samples of the worst event", stats["min_event_neff"]),
        "injection_neff_per_detection": ("Effective injections per detection", injection_neff),
        "variance": (r"Variance of $\ln L$", stats["log_likelihood_variance"]),
    }
    for axes, (key, (label, values)) in zip(guards, checks.items(), strict=True):
        axes.hist(values[np.isfinite(values)], 30)
        axes.set(xlabel=label, ylabel="Draws")
        _draw_limit(axes, record["guards"][key])

    status = f"FAILED its checks: {'; '.join(run.problems)}" if run.problems else "converged"
    title = f"{format_run_label(name, run)}, model {plain(record['model'])}: {plain(status)}"
    title = textwrap.fill(title, _TITLE_COLUMNS, max_lines=_TITLE_LINES, break_long_words=False)
    figure.suptitle(title, color="crimson" if run.problems else "black", fontsize="medium")
    return figure
