"""Draw the true redshifts, distances and masses of the challenge's detections."""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np

import article
import simulated
from sirenkit.cosmology import LCDM

truth = simulated.load_truth("mdc")
sources = {name: np.array(column) for name, column in truth["sources"].items()}
z = sources["z"]

figure, (redshifts, *masses) = plt.subplots(1, 3, figsize=(article.PAGE_IN, 2.5))
grid = np.linspace(0, 1.05 * z.max(), 16)
redshifts.hist(z, grid, color="0.6")
redshifts.set(xlabel="$z$", ylabel="Detections", xlim=grid[[0, -1]])
redshifts.tick_params(top=False)
grid = np.linspace(-0.1, 2 * z.max(), 300)
gpc = np.array(LCDM.luminosity_distance_mpc(grid, truth["parameters"])) / 1e3
conversions = (lambda x: np.interp(x, grid, gpc), lambda x: np.interp(x, gpc, grid))
redshifts.secondary_xaxis("top", conversions).set_xlabel("$d_L$ [Gpc]")

terciles = list(pairwise(np.quantile(z, [0, 1 / 3, 2 / 3, 1])))
for number, axes in enumerate(masses, 1):
    for (low, high), color in zip(terciles, plt.cm.viridis([0, 0.45, 0.85]), strict=True):
        selected = sources[f"m{number}_source"][(z >= low) & (z <= high)]
        axes.hist(
            selected, np.arange(5, 91, 5), histtype="step", color=color, label=f"${low:.2f} < z < {high:.2f}$"
        )
    axes.set_xlabel(rf"$m_{number}$ [$M_\odot$]")
masses[1].legend(handlelength=1)
article.save(figure, "mdc_detections")
