"""Figures of posterior predictive checks."""

from collections.abc import Iterable, Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sirenkit.catalog import Events, Injections
from sirenkit.plots.bands import plot_band, set_mass_scale
from sirenkit.plots.labels import format_run_label
from sirenkit.populations import Model
from sirenkit.results.bands import Band
from sirenkit.results.predictive import posterior_predictive
from sirenkit.results.run import Run

_CDF_LABEL = "Fraction of detections below"
_AXES = {
    "m1": (r"$m_1$ [$M_\odot$]", _CDF_LABEL),
    "q": ("$m_2 / m_1$", _CDF_LABEL),
    "z": ("$z$", _CDF_LABEL),
    "trend": ("$d_L$ [Gpc]", r"Mean $m_1 (1 + z)$ [$M_\odot$]"),
}


def plot_predictive(
    panels: Iterable[Axes], bands: Mapping[str, tuple[Band, Band]], color: str = "C0"
) -> None:
    """Draw observed and predicted bands, and label the axes.

    Args:
        panels: One axes for each item of ``bands``.
        bands: The result of ``Predictive.bands``, or a subset of it.
        color: The colour of the predicted bands. The observed ones are black.
    """
    for axes, (name, (observed, predicted)) in zip(panels, bands.items(), strict=True):
        plot_band(axes, predicted, color, "Predicted")
        axes.set(xlabel=_AXES[name][0], ylabel=_AXES[name][1])
        if name == "trend":
            errors = [observed.median - observed.low, observed.high - observed.median]
            axes.errorbar(observed.x, observed.median, errors, fmt="ko", ms=3, lw=1, label="Observed")
            continue
        plot_band(axes, observed, "k", "Observed")
        axes.set(ylim=(0, 1), xmargin=0)
        if name == "m1":
            set_mass_scale(axes)


def predictive_figure(
    run: Run, events: Events, injections: Injections, name: str = "", model: Model | None = None
) -> Figure:
    """Return a figure of the medians and 90% bands of a run's predicted and observed detections.

    Args:
        run: A converged run.
        events: The events that were fitted.
        injections: The injections that were fitted.
        name: The run's label in the title. By default, the name of its model.
        model: The model that was fitted, if it is not built in.
    """
    figure = Figure(figsize=(8, 6), layout="constrained")
    panels = figure.subplots(2, 2).ravel()
    plot_predictive(panels, posterior_predictive(run, events, injections, model).bands())
    panels[0].legend(loc="upper left")
    label = format_run_label(name or run.record["model"], run)
    figure.suptitle(f"{label}: detections, medians and 90% bands")
    return figure
