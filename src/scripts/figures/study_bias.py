"""Draw the error of H0 in every catalogue: for each population under PLG, and for the challenge by model."""

import matplotlib.pyplot as plt
import numpy as np

import article
import ensembles
import study

figure, panels = plt.subplots(1, 2, sharex=True, figsize=(article.PAGE_IN, 3.4))
groups = (
    {study.CASES[case].label: (case, fit) for case, fit in ensembles.PAIRS if fit == "plg"},
    {study.FITS[fit].label: (case, fit) for case, fit in ensembles.PAIRS if case == "mdc"},
)
titles = ("Simulated populations, fitted with PLG", "The simulated challenge, by model")
for axes, group, title in zip(panels, groups, titles, strict=True):
    for index, pair in enumerate(group.values()):
        ensemble = ensembles.load_case(*pair)
        rows, bias = ensemble.rows(), ensemble.summary()["bias"]
        heights = index + np.linspace(-0.3, 0.3, len(ensemble.runs))[list(rows)]
        low, median, high = (
            np.array([100 * (row[end] / row["truth"] - 1) for row in rows.values()])
            for end in ("low", "median", "high")
        )
        axes.hlines(heights, low, high, "C0", linewidth=0.5, alpha=0.6)
        axes.plot(median, heights, ".", color="C0", markersize=2.5)
        axes.errorbar(100 * bias["mean"], index, xerr=100 * bias["error"], fmt="ko", ms=4, lw=1.5, capsize=3)
    axes.axvline(0, color="0.4", linewidth=0.7, zorder=0)
    axes.set_yticks(range(len(group)), list(group), size=8)
    axes.tick_params(axis="y", which="both", left=False, right=False)
    axes.set(ylim=(len(group) - 0.5, -0.5), xlabel="Error of $H_0$ [%]")
    axes.set_title(title, size=8)
article.save(figure, "study_bias")
