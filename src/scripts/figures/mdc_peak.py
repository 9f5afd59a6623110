"""Draw the fitted position and width of the peak, over their true values at each redshift."""

import matplotlib.pyplot as plt
import numpy as np

import article
import simulated

truth = simulated.load_truth("mdc")
posterior = simulated.load_fit("mdc").posterior
z = np.linspace(0, max(truth["sources"]["z"]), 60)

figure, panels = plt.subplots(2, figsize=(article.COLUMN_IN, 3.6))
for axes, name, label in zip(panels, ["mu_g", "sigma_g"], [r"$\mu_g$", r"$\sigma_g$"], strict=True):
    heights, *_ = axes.hist(posterior[name].ravel(), 40, density=True, histtype="step", color="k")
    axes.axvline(np.median(posterior[name]), color="k", linestyle=":")
    true = truth["parameters"][name] + truth["parameters"][f"dz_{name}"] * z
    band = axes.pcolormesh(
        true, [0, heights.max()], [z, z], shading="gouraud", cmap="Wistia", zorder=0, rasterized=True
    )
    axes.set(
        xlabel=rf"{label} [$M_\odot$]", ylabel=r"Posterior [$M_\odot^{-1}$]", ylim=(0, 1.05 * heights.max())
    )
figure.colorbar(band, ax=panels, label="Redshift at which this is the true value", aspect=35)
article.save(figure, "mdc_peak")
