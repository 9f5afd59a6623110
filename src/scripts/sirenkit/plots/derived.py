"""Figures of what follows a fit: a comparison, the events' influence and properties, and a forecast."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sirenkit._internal.types import Floats
from sirenkit.plots.bands import plot_band, set_mass_scale
from sirenkit.plots.corners import corner_figure
from sirenkit.results.bands import Band
from sirenkit.results.labels import get_parameter_label, plain
from sirenkit.results.leave_one_out import MAX_PARETO_K
from sirenkit.results.run import Run
from sirenkit.results.tables import Result

_MAX_BARS = 25


def _create_figure(result: Result, width_in: float, height_in: float) -> Figure:
    figure = Figure(figsize=(width_in, height_in), layout="constrained")
    figure.suptitle(plain(result.table.title), fontsize="medium", wrap=True)
    return figure


def _get_error_bars(intervals: Sequence[Mapping[str, float]]) -> tuple[Floats, Floats]:
    """Return the medians, and the distances to each end of the intervals."""
    low, median, high = (np.array([row[key] for row in intervals]) for key in ("low", "median", "high"))
    return median, np.array([median - low, high - median])


def comparison_figure(result: Result) -> Figure:
    """Return a figure of each model's H0, Bayes factor and leave-one-out score.

    Args:
        result: That of ``sirenkit.compare``.
    """
    rows, figure = result["runs"], _create_figure(result, 9, 1.8 + 0.35 * len(result["runs"]))
    h0_axes, *score_axes = figure.subplots(1, 3, sharey=True)
    median, errors = _get_error_bars([*(row["H0"] for row in rows), result["H0"]])
    h0_axes.errorbar(median, range(len(median)), xerr=errors, fmt="o")
    h0_axes.axvspan(result["H0"]["low"], result["H0"]["high"], color="0.9")
    h0_axes.set_yticks(range(len(median)), [*(plain(row["label"]) for row in rows), "Average"])
    h0_axes.set(xlabel=get_parameter_label("H0"), ylim=(len(rows) + 0.5, -0.5))
    labels = {"log_bayes_factor": "ln(Bayes factor)", "loo_difference": "Leave-one-out score"}
    for axes, (key, label) in zip(score_axes, labels.items(), strict=True):
        values, widths = (np.array([row[name] for row in rows], float) for name in (key, f"{key}_error"))
        axes.errorbar(values, range(len(rows)), xerr=widths, fmt="o")
        axes.set_xlabel(f"{label} against the best")
    return figure


def influence_figure(result: Result) -> Figure:
    """Return a figure of the shift and the change of width from the most influential events.

    Args:
        result: That of ``sirenkit.influence``.
    """
    rows = result["events"][:_MAX_BARS]
    figure = _create_figure(result, 8, 1.6 + 0.2 * len(rows))
    shift_axes, width_axes = figure.subplots(1, 2, sharey=True)
    colors = ["C3" if row["pareto_k"] > MAX_PARETO_K else "C0" for row in rows]
    shift_axes.barh(range(len(rows)), [row["shift"] for row in rows], color=colors)
    shift_axes.set_yticks(range(len(rows)), [plain(row["name"]) for row in rows], fontsize="small")
    shift_axes.set(xlabel=f"Shift of {get_parameter_label(result['parameter'])}", ylim=(len(rows), -1))
    width_axes.barh(range(len(rows)), [row["width_ratio"] - 1 for row in rows], left=1, color=colors)
    width_axes.set_xlabel(
        "Relative width without the event" + "\n(red: unreliable weights)" * ("C3" in colors)
    )
    return figure


def sources_figure(result: Result) -> Figure:
    """Return a figure of each event's secondary mass and redshift against its primary mass.

    Args:
        result: That of ``sirenkit.source_properties``.
    """
    figure = _create_figure(result, 9, 4)
    x, x_errors = _get_error_bars([row["m1_source"] for row in result["events"]])
    labels = {"m2_source": r"$m_2$ [$M_\odot$]", "z": "$z$"}
    for axes, (name, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        y, y_errors = _get_error_bars([row[name] for row in result["events"]])
        axes.errorbar(x, y, y_errors, x_errors, "o", markersize=3, elinewidth=0.5, ecolor="0.6")
        axes.set(xlabel=r"$m_1$ [$M_\odot$], medians and 68% intervals", ylabel=label)
        set_mass_scale(axes)
    return figure


def reweighting_figure(old: Run, new: Run) -> Figure:
    """Return a corner plot of H0 and the parameters whose priors changed, before and after.

    Args:
        old: A converged run.
        new: The result of ``sirenkit.reweight``.
    """
    names = (
        name
        for name, text in new.record["priors"].items()
        if name == "H0" or text != old.record["priors"][name]
    )
    return corner_figure(
        {"fitted": old, "reweighted": new},
        [x for x in names if x in new.record["mixing"]][:_MAX_BARS] or None,
    )


def forecast_figure(result: Result) -> Figure:
    """Return a figure of the detections and of H0's error against the observing time, with 68% bands.

    Args:
        result: That of ``sirenkit.forecast``.
    """
    figure, years = _create_figure(result, 9, 3.8), result["years"]
    count_axes, *others = np.atleast_1d(figure.subplots(1, 1 + ("curve" in result)))
    spans: Any = np.array([0.01, 10])
    plot_band(
        count_axes,
        Band(years * spans, *(result["expected_detections"][key] * spans for key in Band._fields[1:])),
    )
    count_axes.set(ylabel="Expected detections")
    for axes in others:
        plot_band(
            axes,
            Band(*(np.array([row[key] for row in result["curve"]]) for key in ("years", *Band._fields[1:]))),
        )
        axes.axhline(result["current_h0_error"], color="0.4", linestyle="--", label="This run")
        axes.set(ylabel=f"Error of {get_parameter_label('H0')}")
        axes.legend()
    for axes in (count_axes, *others):
        axes.axvline(years, color="0.4", linewidth=0.8, linestyle=":")
        axes.set(xlabel="Observing time [yr]", xscale="log", yscale="log", xmargin=0)
    return figure
