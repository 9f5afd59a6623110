"""Draw the BGP's mass spectra and merger rate for the validation catalogue, over the true ones."""

import matplotlib.pyplot as plt
import numpy as np

import article
import simulated
from sirenkit import model, plots

REDSHIFT = 0.2

truth = simulated.load_truth("bgp-validation")
draw = {name: np.array([value]) for name, value in truth["parameters"].items()}

figure, panels = plt.subplots(1, 3, figsize=(article.PAGE_IN, 2.5))
plots.plot_spectra(
    panels, plots.rate_bands(model(truth["scenario"]["model"]), draw, z=REDSHIFT), "k", "Truth"
)
plots.plot_spectra(
    panels, plots.run_bands(simulated.load_fit("bgp-validation"), z=REDSHIFT), "C0", "BGP (simulated)"
)
for axes in panels[:2]:
    axes.set(xlim=(3.5, 140), ylim=(0.01, 1000))
panels[2].set(xlim=(0, 1.5), ylim=(3, 2000))
panels[0].legend()
article.save(figure, "validation_spectra")
