"""Draw the posterior of H0 from GWTC-3 with and without evolution, alone and with GW170817."""

import matplotlib.pyplot as plt

import article
import paths
from gwtc3_fits import MAIN, get_compared_fits
from sirenkit import bright_alone, load_run, plots, read_gw170817

siren = read_gw170817(paths.gw170817)
siren_name = "stand-in" if siren.simulated else siren.name
fits = get_compared_fits(paths.is_preview())

figure, panels = plt.subplots(1, 2, figsize=(article.PAGE_IN, 2.6))
for index, (name, fit) in enumerate(fits.items()):
    run = load_run(paths.current / f"{name}.nc")
    style = {"color": f"C{index}", "linestyle": "--" if name in MAIN else "-"}
    plots.plot_density(panels[0], run.h0_density(), fit.label, **style)
    plots.plot_density(panels[1], run.h0_density(siren), fit.label, **style)
alone = bright_alone(siren, *run.record["h0_range"])
plots.plot_density(panels[1], alone, f"{siren_name} alone", color="0.4", linestyle=":")
panels[0].set_title("Black holes", size=8)
panels[1].set_title(f"With {siren_name}", size=8)
panels[1].legend(loc="upper right", fontsize=7)
article.save(figure, "gwtc3_evolving")
