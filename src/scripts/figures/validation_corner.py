"""Draw the BGP's posterior of the cosmology and the kernels' lengths for the validation catalogue."""

import article
import simulated
from sirenkit import plots

runs = {"BGP": simulated.load_fit("bgp-validation")}
truth = simulated.load_truth("bgp-validation")["parameters"]
figure = plots.corner_figure(
    runs, ["H0", "Om0", "length_m", "length_z"], truths=truth, width_in=article.COLUMN_IN
)
article.save(figure, "validation_corner")
