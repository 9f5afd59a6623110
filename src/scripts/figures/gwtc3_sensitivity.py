"""Draw the interval of H0 under each change to the BGP, alone and with GW170817."""

import matplotlib.pyplot as plt

import article
import paths
from gwtc3_fits import MAIN, get_variant_fits
from sirenkit import load_run, read_gw170817
from sirenkit.results.labels import get_parameter_label

fits, siren = {"bgp": MAIN["bgp"]} | get_variant_fits(paths.is_preview()), read_gw170817(paths.gw170817)

figure, panels = plt.subplots(1, 2, sharey=True, figsize=(article.COLUMN_IN, 3.0), width_ratios=(3, 2))
for name, fit in fits.items():
    run = load_run(paths.current / f"{name}.nc")
    summary, label = run.summary(siren), f"{fit.label} ({len(run.constants['mass_edges']) - 1})"
    for axes, row, centre in zip(
        panels, (summary["H0"], summary["combined"]), ("median", "mode"), strict=True
    ):
        axes.plot([row["low"], row["high"]], [label, label], color="C0")
        axes.plot(row[centre], label, "o", color="C0", markersize=3.5)
        if name == "bgp":
            axes.axvspan(row["low"], row["high"], color="0.9", zorder=0)
panels[0].set(xlim=run.record["h0_range"], ylim=(len(fits) - 0.5, -0.5))
panels[0].set_title("Black holes", size=8)
panels[1].set_title("With stand-in" if siren.simulated else f"With {siren.name}", size=8)
for axes in panels:
    axes.tick_params(labelsize=8, left=False, right=False)
figure.supxlabel(get_parameter_label("H0"), size=9, x=0.68)
article.save(figure, "gwtc3_sensitivity")
