"""The LVK's Power Law + Peak fit to GWTC-3, in sirenkit's terms."""

from pathlib import Path

import h5py
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import article
import paths
import sirenkit
from lvk_columns import LVK_COLUMNS
from sirenkit.plots import Band, plot_spectra, rate_bands, run_bands

MODEL = sirenkit.model("plg+power-law")

_CURVES = {"m1": ("ms", "Rm"), "z": ("zs", "Rz")}
_MAX_DRAWS = 1000


def read_draws(path: Path) -> dict[str, NDArray[np.float64]]:
    """Return up to 1000 evenly spaced samples of ``MODEL``'s parameters, without the fixed cosmology."""
    names = [name for name in MODEL.priors if name not in ("H0", "Om0")]
    with h5py.File(path) as file:
        columns = {name: file["hyperposterior"][LVK_COLUMNS.get(name, name)][()] for name in names}
    return {name: column[:: -(-len(column) // _MAX_DRAWS)] for name, column in columns.items()}


def read_bands(path: Path) -> dict[str, Band]:
    """Return the 90% bands, with masses at z = 0. Medians and missing limits come from the file's samples.

    The file's own central curve in m1 is not used: it exceeds the 95% limit at low mass, so it is no median.
    """
    result = rate_bands(MODEL, read_draws(path))
    with h5py.File(path) as file:
        for name, (x, y) in _CURVES.items() if "bands" in file else ():
            grid, low, high = (file["bands"][key][()] for key in (x, f"{y}_5", f"{y}_95"))
            result[name] = Band(grid, low, np.interp(grid, result[name].x, result[name].median), high)
    return result


def draw_comparison(run: sirenkit.Run, color: str, label: str) -> Figure:
    """Return a figure of a run's mass spectra and merger rate, over the LVK's."""
    figure = Figure(figsize=(article.PAGE_IN, 2.6))
    panels = figure.subplots(1, 3)
    plot_spectra(panels, read_bands(paths.lvk_fit), "0.3", "Stand-in band" if paths.is_preview() else "LVK")
    plot_spectra(panels, run_bands(run), color, label)
    for axes in panels[:2]:
        axes.set(xlim=(3.5, 140), ylim=(0.01, 400))
    panels[2].set(xlim=(0, 1.5), ylim=(3, 2000))
    panels[0].legend()
    return figure
