"""Draw the posterior of H0 from the black holes, from GW170817 and from both."""

import matplotlib.pyplot as plt

import article
import paths
from sirenkit import bright_alone, load_run, plots, read_gw170817

bgp, plg = (load_run(paths.current / f"{name}.nc") for name in ("bgp", "plg"))
siren = read_gw170817(paths.gw170817)
name = "Stand-in siren" if siren.simulated else siren.name

figure, axes = plt.subplots()
plots.plot_density(axes, bgp.h0_density(), "BGP", color="C0")
plots.plot_density(axes, plg.h0_density(), "PLG", color="C1", linestyle="--")
plots.plot_density(axes, bright_alone(siren, *bgp.record["h0_range"]), name, color="0.5", linestyle=":")
plots.plot_density(axes, bgp.h0_density(siren), f"BGP +\n{name}", color="k")
plots.plot_h0_references(axes)
axes.legend(loc="upper right", handlelength=1.5, fontsize=7)
article.save(figure, "gwtc3_h0")
