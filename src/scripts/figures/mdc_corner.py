"""Draw the posterior of H0 and of the peak, for the challenge and its control."""

import article
import simulated
from sirenkit import plots

runs = {"Challenge": simulated.load_fit("mdc"), "Control": simulated.load_fit("mdc-control")}
truth = simulated.load_truth("mdc")["parameters"]
figure = plots.corner_figure(runs, ["H0", "mu_g", "sigma_g"], truths=truth, width_in=article.COLUMN_IN)
article.save(figure, "mdc_corner")
