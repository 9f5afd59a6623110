"""Draw each parameter's posterior and true value, over its median, for the challenge and its control."""

import matplotlib.pyplot as plt
import numpy as np

import article
import simulated
from sirenkit.results.labels import get_parameter_label

figure, panels = plt.subplots(2, sharex=True, sharey=True, figsize=(article.PAGE_IN, 4.2))
for axes, name, label, color in zip(
    panels, ["mdc", "mdc-control"], ["Challenge", "Control"], ["C0", "C1"], strict=True
):
    posterior, truth = simulated.load_fit(name).posterior, simulated.load_truth(name)["parameters"]
    for index, (parameter, draws) in enumerate(posterior.items()):
        median = np.median(draws)
        for tail, width, alpha in [(0.0, 0.8, 1.0), (0.023, 12, 0.3), (0.16, 12, 0.7)]:
            axes.vlines(
                index, *np.quantile(draws / median, [tail, 1 - tail]), color, linewidth=width, alpha=alpha
            )
        ratio = truth[parameter] / median
        marker = "o" if 0 <= ratio <= 3 else "^" if ratio > 3 else "v"
        axes.plot(index, np.clip(ratio, 0.05, 2.95), "k" + marker, markersize=4)
        axes.text(
            index,
            3.05,
            article.median_interval(draws, 2 if abs(median) < 1 else 1),
            size=7,
            ha="center",
            va="bottom",
        )
    axes.axhline(1, color="0.6", linewidth=0.5, zorder=0)
    axes.set(ylim=(0, 3), ylabel=f"{label} (simulated):\nvalue / median")
panels[1].set_xticks(range(len(posterior)), [get_parameter_label(name).split(" [")[0] for name in posterior])
article.save(figure, "mdc_summary")
