"""Figures of credible bands: of the merger rate, and of distances and the expansion rate."""

from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from sirenkit.plots.labels import iterate_styles
from sirenkit.results.bands import Band, distance_bands, run_bands
from sirenkit.results.naming import Runs

_UNIT = r" [Gpc$^{-3}$ yr$^{-1}$]"
_RATE_AXES = {
    "m1": (r"$m_1$ [$M_\odot$]", r"$\mathrm{d}R/\mathrm{d}\ln m_1$" + _UNIT),
    "m2": (r"$m_2$ [$M_\odot$]", r"$\mathrm{d}R/\mathrm{d}\ln m_2$" + _UNIT),
    "z": ("$z$", "$R(z)$" + _UNIT),
}
_DISTANCE_LABELS = {
    "d_l_mpc": r"$d_L^\mathrm{GW}$ [Mpc]",
    "over_lcdm": r"$d_L^\mathrm{GW}$ / $d_L^{\Lambda\mathrm{CDM}}(H_0, \Omega_\mathrm{m})$",
    "hubble_rate": r"$H(z)$ [km s$^{-1}$ Mpc$^{-1}$]",
}
_DYNAMIC_RANGE = 1e-4  # the lower limit of a mass spectrum's axis, over its upper limit


def set_mass_scale(axes: Axes) -> None:
    """Make the x axis logarithmic, with plain numbers at 1, 2 and 5 of each decade."""
    axes.set_xscale("log")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")


def plot_band(axes: Axes, band: Band, color: str = "C0", label: str | None = None) -> None:
    """Draw a band and its median, in steps if it is binned.

    Args:
        axes: The axes to draw on.
        band: The band.
        color: A Matplotlib colour.
        label: The legend label, which may contain a formula.
    """
    x, *curves = band
    if len(x) > len(band.median):
        x, curves = np.repeat(x, 2)[1:-1], [np.repeat(curve, 2) for curve in curves]
    low, median, high = curves
    axes.fill_between(x, low, high, color=color, alpha=0.25, linewidth=0)
    axes.plot(x, median, color=color, linewidth=1.2, label=label)


def plot_spectra(
    panels: Iterable[Axes], bands: Mapping[str, Band], color: str = "C0", label: str | None = None
) -> None:
    """Draw the bands of a merger rate, and label the axes.

    Args:
        panels: Three axes, for ``"m1"``, ``"m2"`` and ``"z"``.
        bands: The result of ``rate_bands`` or ``run_bands``.
        color: A Matplotlib colour.
        label: The legend label, which may contain a formula.
    """
    for axes, (name, (xlabel, ylabel)) in zip(panels, _RATE_AXES.items(), strict=True):
        plot_band(axes, bands[name], color, label)
        axes.set(xlabel=xlabel, ylabel=ylabel, yscale="log")
        if name != "z":
            set_mass_scale(axes)


def spectra_figure(runs: Runs, z: float = 0.0, z_max: float = 1.5) -> Figure:
    """Return a figure of the medians and 90% bands of each run's mass spectra and merger rate.

    Args:
        runs: A converged run, a list of them, or a mapping by label.
        z: The redshift of the mass spectra.
        z_max: The upper limit of the redshift axis.
    """
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels, bands = figure.subplots(1, 3), []
    for run, color, label in iterate_styles(runs):
        bands.append(run_bands(run, z=z, z_max=z_max))
        plot_spectra(panels, bands[-1], color, label)
    top = 2 * max(band[mass].high.max() for band in bands for mass in ("m1", "m2"))
    bottom = _DYNAMIC_RANGE * top
    masses = np.concatenate([b["m1"].x[: len(b["m1"].high)][b["m1"].high > bottom] for b in bands])
    for axes in panels[:2]:
        axes.set(ylim=(bottom, top), xlim=(masses.min() / 1.2, masses.max() * 1.2), title=f"At $z = {z:g}$")
    panels[2].set(xlim=(0, z_max), title="Medians and 90% bands")
    panels[2].legend()
    return figure


def distances_figure(runs: Runs, z_max: float = 1.5) -> Figure:
    """Return a figure of the medians and 90% bands of each run's ``distance_bands``.

    Args:
        runs: A converged run, a list of them, or a mapping by label.
        z_max: The upper limit of the redshift axes.
    """
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = dict(zip(_DISTANCE_LABELS, figure.subplots(1, 3), strict=True))
    for run, color, label in iterate_styles(runs):
        for name, band in distance_bands(run, z_max=z_max).items():
            plot_band(panels[name], band, color, label)
            panels[name].set(xlabel="$z$", ylabel=_DISTANCE_LABELS[name], xlim=(0, z_max))
    panels["over_lcdm"].axhline(1, color="0.3", linewidth=0.8, linestyle=":")
    panels["over_lcdm"].set_title("Medians and 90% bands")
    panels["d_l_mpc"].legend()
    return figure
