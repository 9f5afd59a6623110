"""Corner plots, of one run or of several that need not share all their parameters."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
from corner import hist2d
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sirenkit._internal.types import Arrays
from sirenkit.errors import InputError
from sirenkit.plots.labels import iterate_styles
from sirenkit.results.labels import get_parameter_label
from sirenkit.results.naming import Runs, label_runs
from sirenkit.results.run import Run

MAX_PARAMETERS = 25
_LEVELS = (0.5, 0.9)
_BIN_COUNT = 20
_QUANTILES = (0.003, 0.997)  # of the draws that a panel must show


def _get_free_scalars(run: Run) -> Arrays:
    return {name: x.ravel() for name, x in run.posterior.items() if x.ndim == 2 and np.ptp(x) > 0}


def _select_parameters(columns: Sequence[Arrays], names: Sequence[str] | None) -> list[str]:
    known = list(dict.fromkeys(name for run in columns for name in run))
    if names is None:
        names = [name for name in known if all(name in run for run in columns)] or known
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"no run has a free parameter {unknown[0]!r}; choose from {', '.join(known)}")
    if not 1 <= len(names) <= MAX_PARAMETERS:
        raise InputError(f"a corner plot takes 1 to {MAX_PARAMETERS} parameters, not {len(names)}")
    return list(dict.fromkeys(names))


def corner_figure(
    runs: Runs,
    names: Sequence[str] | None = None,
    *,
    truths: Mapping[str, float] | None = None,
    width_in: float | None = None,
) -> Figure:
    """Return a corner plot, with histograms and the 50% and 90% contours of each run.

    Args:
        runs: A converged run, a list of them, or a mapping by label. Several or simulated runs get a legend.
        names: The parameters. By default, the free scalars that all the runs share.
        truths: Values to mark with lines, by parameter. The panels widen to show them.
        width_in: The side of the figure in inches. By default it grows with the number of parameters.
    """
    runs = label_runs(runs)
    columns, truths = [_get_free_scalars(run) for run in runs.values()], truths or {}
    names, limits = _select_parameters(columns, names), {}
    for name in names:
        bounds = np.concatenate([np.quantile(run[name], _QUANTILES) for run in columns if name in run])
        if name in truths:
            bounds = np.append(bounds, truths[name] + np.ptp(bounds) * np.array([-0.05, 0.05]))
        limits[name] = (bounds.min(), bounds.max())

    side = width_in or 2.5 + 1.2 * len(names)
    figure = Figure(figsize=(side, side))
    figure.set_layout_engine("none")
    margin = min(0.75 / side, 0.17)
    spacing = {"left": margin, "bottom": margin, "right": 0.98, "top": 0.98, "wspace": 0.06, "hspace": 0.06}
    grid = figure.add_gridspec(len(names), len(names), **spacing)
    for (row, y), (column, x) in product(enumerate(names), repeat=2):
        if column > row:
            continue
        axes = figure.add_subplot(grid[row, column])
        for run, (_, color, _) in zip(columns, iterate_styles(runs), strict=True):
            if x not in run or y not in run:
                continue
            # The bins cover only this run's draws, so that they also resolve a narrow posterior.
            ranges = [tuple(np.clip([run[key].min(), run[key].max()], *limits[key])) for key in (x, y)]
            if x == y:
                axes.hist(run[x], _BIN_COUNT, range=ranges[0], density=True, histtype="step", color=color)
            else:
                hist2d(
                    run[x], run[y], _BIN_COUNT, ranges, levels=_LEVELS, smooth=1.0, ax=axes, color=color,
                    quiet=True, plot_datapoints=False, plot_density=False, fill_contours=len(runs) == 1,
                    no_fill_contours=True, contour_kwargs={"linewidths": 0.8},
                )  # fmt: skip
        axes.set(xlim=limits[x], xticks=_choose_ticks(*limits[x]), xlabel=_format_axis_label(x))
        if x in truths:
            axes.axvline(truths[x], color="0.3", linewidth=0.8)
        if x == y:
            axes.set_yticks([])
        else:
            axes.set(ylim=limits[y], yticks=_choose_ticks(*limits[y]), ylabel=_format_axis_label(y))
            if y in truths:
                axes.axhline(truths[y], color="0.3", linewidth=0.8)
        axes.tick_params(labelsize="small")
        axes.label_outer()
    if len(runs) > 1 or any(run.record["simulated"] for run in runs.values()):
        handles = [Line2D([], [], color=color, label=label) for _, color, label in iterate_styles(runs)]
        figure.legend(handles=handles, loc="upper right")
    return figure


def _choose_ticks(low: float, high: float) -> list[float]:
    """Return round values, far enough from the limits that their labels do not overlap the next panel's."""
    margin = 0.08 * (high - low)
    return [x for x in MaxNLocator(4).tick_values(low, high) if low + margin <= x <= high - margin]


def _format_axis_label(name: str) -> str:
    """Return a parameter's label, with any long unit on a separate line."""
    return get_parameter_label(name).replace(" [km", "\n[km").replace(" [Gpc", "\n[Gpc")
