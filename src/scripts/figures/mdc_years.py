"""Draw the posterior of H0 from each year of the challenge, from both, and from the control."""

import matplotlib.pyplot as plt

import article
import simulated
from sirenkit import plots

figure, axes = plt.subplots()
for name, label, color, style in [
    ("mdc-year1", "Year 1", "C2", "--"),
    ("mdc-year2", "Year 2", "C4", "-."),
    ("mdc", "Both years", "C0", "-"),
    ("mdc-control", "Control", "C1", "-"),
]:
    run = simulated.load_fit(name)
    label += f" ({run.record['sizes']['events']})"
    plots.plot_density(axes, run.h0_density(), label, color=color, linestyle=style)
axes.axvline(simulated.load_truth("mdc")["parameters"]["H0"], color="0.3", linewidth=0.8)
axes.set_ylim(0, 1.4 * axes.get_ylim()[1])
axes.legend(loc="upper center", ncols=2, columnspacing=1, frameon=True, edgecolor="none", framealpha=1)
article.save(figure, "mdc_years")
