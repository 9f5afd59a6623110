"""Figures of runs. ``plot_*`` draws on axes that you pass, and ``*_figure`` returns a new figure."""

from sirenkit.plots.bands import distances_figure, plot_band, plot_spectra, spectra_figure
from sirenkit.plots.corners import corner_figure
from sirenkit.plots.derived import (
    comparison_figure,
    forecast_figure,
    influence_figure,
    reweighting_figure,
    sources_figure,
)
from sirenkit.plots.diagnostics import diagnostics_figure
from sirenkit.plots.hubble import h0_figure, plot_density, plot_h0_references
from sirenkit.plots.predictive import plot_predictive, predictive_figure
from sirenkit.plots.report import report_figures, save_report
from sirenkit.populations.marginals import total_rate
from sirenkit.results.bands import Band, distance_bands, rate_bands, run_bands
from sirenkit.results.labels import plain
from sirenkit.results.predictive import Predictive, posterior_predictive

__all__ = [
    "Band",
    "Predictive",
    "comparison_figure",
    "corner_figure",
    "diagnostics_figure",
    "distance_bands",
    "distances_figure",
    "forecast_figure",
    "h0_figure",
    "influence_figure",
    "plain",
    "plot_band",
    "plot_density",
    "plot_h0_references",
    "plot_predictive",
    "plot_spectra",
    "posterior_predictive",
    "predictive_figure",
    "rate_bands",
    "report_figures",
    "reweighting_figure",
    "run_bands",
    "save_report",
    "sources_figure",
    "spectra_figure",
    "total_rate",
]
