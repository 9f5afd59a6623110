"""Draw the detections that fits without evolution predict, against those observed."""

import matplotlib.pyplot as plt

import article
import paths
import simulated
from sirenkit import load_run, plots, read_events, read_injections

catalog_name = "Stand-in" if paths.is_preview() else "GWTC-3"
fits = {
    "Simulated challenge, PLG": (simulated.load_fit("mdc"), simulated.DIRECTORY / "mdc"),
    f"{catalog_name}, BGP": (load_run(paths.current / "bgp.nc"), paths.current / "input"),
}
figure = plt.figure(figsize=(article.PAGE_IN, 4.2))
for subfigure, (title, (run, directory)) in zip(
    figure.subfigures(2, squeeze=False).flat, fits.items(), strict=True
):
    catalog = read_events(directory / "events.h5"), read_injections(directory / "injections.h5")
    panels = subfigure.subplots(1, 4)
    plots.plot_predictive(panels, plots.posterior_predictive(run, *catalog).bands())
    for axes in panels[1:3]:
        axes.set(ylabel="", yticklabels=[])
    panels[0].set_ylabel("Share below")
    panels[2].legend(loc="lower right", fontsize=7, handlelength=1)
    subfigure.suptitle(title, size=9)
article.save(figure, "predictive")
