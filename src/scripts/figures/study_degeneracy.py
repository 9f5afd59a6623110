"""Draw the posteriors of H0 and the peak's slope, pooled over the challenge's catalogues."""

import matplotlib.pyplot as plt

import article
import ensembles
import study
from sirenkit.results.labels import get_parameter_label

figure, axes = plt.subplots(figsize=(article.COLUMN_IN, 2.9))
for fit, color in (("evolving", "C0"), ("true", "C2"), ("informed", "C1")):
    if ("mdc", fit) in ensembles.PAIRS:
        slope, h0 = (ensembles.pool_draws("mdc", fit, name, 100).ravel() for name in ("dz_mu_g", "H0"))
        axes.scatter(slope, h0, 3, color, alpha=0.4, linewidths=0, label=study.FITS[fit].label)
truth = ensembles.get_truth("mdc")
axes.plot(truth["dz_mu_g"], truth["H0"], "k+", markersize=10, label="Simulated truth")
axes.axvline(0, color="0.4", linewidth=0.7, zorder=0)
axes.set(xlabel=r"$\mathrm{d}\mu_g/\mathrm{d}z$ [$M_\odot$]", ylabel=get_parameter_label("H0"))
for handle in axes.legend(loc="upper right", fontsize=7, handletextpad=0.2).legend_handles[:-1]:
    handle.set(alpha=1, sizes=[12])  # type: ignore[union-attr]
article.save(figure, "study_degeneracy")
