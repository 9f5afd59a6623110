"""Draw the posterior of every parameter for the challenge."""

import matplotlib.pyplot as plt

import article
import simulated
from sirenkit import plots

runs, truth = {"Challenge": simulated.load_fit("mdc")}, simulated.load_truth("mdc")["parameters"]
with plt.rc_context({"font.size": 11, "legend.fontsize": 16}):
    figure = plots.corner_figure(runs, truths=truth, width_in=1.8 * article.PAGE_IN)
    for axes in figure.axes:
        axes.tick_params("x", labelrotation=60)
        axes.set(
            xlabel=axes.get_xlabel().split("[")[0].strip(), ylabel=axes.get_ylabel().split("[")[0].strip()
        )
    article.save(figure, "mdc_full_corner")
