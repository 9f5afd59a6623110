"""Posteriors of H0."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sirenkit.catalog.bright import Sirens, validate_sirens
from sirenkit.plots.labels import iterate_styles
from sirenkit.results.bright import bright_alone, format_siren_names
from sirenkit.results.density import Density
from sirenkit.results.labels import get_parameter_label, plain
from sirenkit.results.naming import Runs, label_runs

# Mean and standard deviation in km/s/Mpc (arXiv:1807.06209 and arXiv:2112.04510), and a colour.
_REFERENCES = {"Planck": (67.4, 0.5, "goldenrod"), "SH0ES": (73.04, 1.04, "orchid")}


def plot_density(axes: Axes, density: Density, label: str | None = None, **style: Any) -> None:
    """Draw a density of H0, and label the axes.

    Args:
        axes: The axes to draw on.
        density: The density in km/s/Mpc, such as ``run.h0_density()``.
        label: The legend label, which may contain a formula.
        **style: Keywords for ``Axes.plot``.
    """
    (line,) = axes.plot(density.grid, density.pdf, label=label, **style)
    line.sticky_edges.x[:] = density.grid[[0, -1]]
    line.sticky_edges.y[:] = [0.0]
    axes.update_datalim([(density.grid[0], 0.0)])
    axes.set(xlabel=get_parameter_label("H0"), ylabel=r"$p(H_0)$ [km$^{-1}$ s Mpc]")


def plot_h0_references(axes: Axes) -> None:
    """Shade one standard deviation about the values of Planck 2018 and SH0ES 2022.

    Args:
        axes: Axes with H0 in km/s/Mpc along x.
    """
    for name, (mean, deviation, color) in _REFERENCES.items():
        axes.axvspan(mean - deviation, mean + deviation, color=color, alpha=0.5, linewidth=0, label=name)


def h0_figure(runs: Runs, bright: Sirens = None) -> Figure:
    """Return a figure of each run's posterior of H0, with Planck and SH0ES unless any data are simulated.

    Args:
        runs: A converged run, a list of them, or a mapping by label.
        bright: Bright sirens, which are drawn alone and combined with each run.
    """
    runs = label_runs(runs)
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    sirens = validate_sirens(bright)
    has_simulated_siren = any(siren.simulated for siren in sirens)
    names = plain(format_siren_names([siren.name for siren in sirens]))
    for run, color, label in iterate_styles(runs):
        plot_density(axes, run.h0_density(), label, color=color)
        if sirens:
            plot_density(axes, run.h0_density(sirens), f"{label} + {names}", color=color, linestyle="--")
    if sirens:
        lows, highs = zip(*(run.record["h0_range"] for run in runs.values()), strict=True)
        label = names + (" (simulated)" if has_simulated_siren else "")
        if not all(run.cosmology.is_lcdm for run in runs.values()):
            label += r", in $\Lambda$CDM"
        plot_density(axes, bright_alone(sirens, min(lows), max(highs)), label, color="0.4", linestyle=":")
    if not (has_simulated_siren or any(run.record["simulated"] for run in runs.values())):
        plot_h0_references(axes)
    axes.legend()
    return figure
