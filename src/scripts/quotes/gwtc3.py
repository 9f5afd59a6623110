"""Write the numbers that the article quotes from the GWTC-3 fits."""

import re

import numpy as np

import lvk
import paths
from article import format_interval, median_interval, quote
from gwtc3_fits import MAIN, get_all_fits, get_variant_fits
from sirenkit import Run, bright_alone, load_run, plots, read_gw170817

RATE_REDSHIFT = 0.2
DECIMALS = {"H0": 0, "Om0": 2, "length_m": 2, "lambda_peak": 3, "mmax": 0, "rate": 0}  # otherwise 1
SYMBOLS = {"Uniform": "U", "LogUniform": "LU", "LogNormal": "LN", "HalfNormal": "HN"}
COMPARED = ("alpha", "beta", "mmin", "delta_m", "mu_g", "sigma_g", "lambda_peak", "gamma", "rate")

runs = {name: load_run(paths.current / f"{name}.nc") for name in get_all_fits(paths.is_preview())}
siren, bgp = read_gw170817(paths.gw170817), runs["bgp"]
texts: dict[str, object] = {}


def concatenate_chains(run: Run) -> dict[str, np.ndarray]:
    """Return the concatenated chains, with the total rate at ``RATE_REDSHIFT``."""
    draws = {name: np.concatenate(values) for name, values in run.posterior.items()}
    return draws | {"rate": plots.total_rate(run.model(), draws, RATE_REDSHIFT)}


# Intervals of every scalar, of the main fits and of the LVK's.
draws = {name: concatenate_chains(runs[name]) for name in (*MAIN, "bgp-gppop", "bgp-raw", "bgp-interpolated")}
draws["lvk"] = lvk.read_draws(paths.lvk_fit)
draws["lvk"]["rate"] = plots.total_rate(lvk.MODEL, draws["lvk"], RATE_REDSHIFT)
for fit, columns in draws.items():
    for name, values in columns.items():
        if values.ndim == 1:
            texts[f"{fit}-{name}"] = median_interval(values, DECIMALS.get(name, 1))
own_draws, lvk_draws = draws["plg-fixed"], draws["lvk"]
limits = np.array(
    [[np.quantile(fit[name], [0.16, 0.5, 0.84]) for name in COMPARED] for fit in (own_draws, lvk_draws)]
)
offsets = np.ptp(limits[..., 1], axis=0) / (np.ptp(limits, axis=2).mean(axis=0) / 2)
texts["lvk-offset"], texts["lvk-samples"] = f"{max(offsets):.1f}", len(lvk_draws["rate"])
texts["plg-correlation"] = f"${np.corrcoef(draws['plg']['H0'], draws['plg']['mu_g'])[0, 1]:+.2f}$"

# H0 with the bright siren.
bright = bright_alone(siren, *bgp.record["h0_range"]).mode_and_shortest()
texts["bright-H0"] = format_interval(*bright, 1)
summaries = {name: run.summary(siren) for name, run in runs.items() if name != "plg-fixed"}
for name, summary in summaries.items():
    combined, spectral = summary["combined"], summary["H0"]
    texts[f"{name}-combined"] = format_interval(combined["mode"], combined["low"], combined["high"], 1)
    texts[f"{name}-gain"] = f"{(bright[2] - bright[1]) / (combined['high'] - combined['low']):.1f}"
    texts[f"{name}-width"] = f"{spectral['high'] - spectral['low']:.0f}"
texts["prior-width"] = f"{0.68 * np.ptp(bgp.record['h0_range']):.0f}"

# Sensitivity, among the fits with uniform bins. The error is that of a Gaussian's median, at the same ESS.
variant_names = list(get_variant_fits(paths.is_preview()))
uniform = [summaries[name] for name in ("bgp", *variant_names) if name != "bgp-gppop"]
medians, modes = np.array([(s["H0"]["median"], s["combined"]["mode"]) for s in uniform]).T
half_widths, ess = np.array([((s["H0"]["high"] - s["H0"]["low"]) / 2, s["H0"]["ess"]) for s in uniform]).T
texts |= {
    "variants": len(variant_names),
    "variants-medians": f"{medians.min():.0f} to {medians.max():.0f}",
    "variants-modes": f"{modes.min():.1f} to {modes.max():.1f}",
    "variants-shift": f"{abs(medians - medians[0]).max() / half_widths[0]:.1f}",
    "variants-error": f"{(np.sqrt(np.pi / 2 / ess) * half_widths).max():.1f}",
    "variants-ess": min(runs[name].record["sampler"]["min_ess"] for name in variant_names),
    "gppop-shift": f"{abs(summaries['bgp-gppop']['H0']['median'] - medians[0]) / half_widths[0]:.1f}",
}

# The BGP's spectrum, and how far it agrees with the LVK's where events are common.
band, reference = plots.run_bands(bgp)["m1"], lvk.read_bands(paths.lvk_fit)["m1"]
mass = np.sqrt(band.x[1:] * band.x[:-1])
low, high = (np.interp(mass, reference.x, curve) for curve in (reference.low, reference.high))
overlaps = ((band.low <= high) & (band.high >= low))[(mass > 6) & (mass < 80)]
texts["overlap"] = f"{overlaps.sum()} of the {len(overlaps)}"
texts["peak-low"] = f"{mass[band.median.argmax()]:.0f}"
texts["peak-high"] = f"{mass[mass > 22][band.median[mass > 22].argmax()]:.0f}"

# Sizes, settings and checks, as the runs recorded them.
edges, bound_indices, record = bgp.constants["mass_edges"], bgp.constants["mass_caps"], bgp.record
texts |= {name: f"{size:,}" for name, size in record["sizes"].items()} | {
    "mass-intervals": len(edges) - 1,
    "mass-range": f"{edges[0]:.1f} to {edges[-1]:.0f}",
    "mass-bins": len(bound_indices),
    "capped-bins": np.count_nonzero(bound_indices != np.arange(len(bound_indices))),
    "redshift-bins": len(bgp.constants["redshift_caps"]),
}
texts |= {name: f"{record['binning'][name]:g}" for name in ("mass_width", "redshift_width")}
texts |= {f"limit-{name}": f"{value:.4g}" for name, value in record["sampler"].items()}
texts |= {f"limit-{name}": f"{value:.2g}" for name, value in record["guards"].items()}
for fit in ("bgp", "plg"):
    for name, prior in runs[fit].record["priors"].items():
        numbers = ", ".join(re.findall(r"=([^,)]+)", prior))
        texts[f"{fit}-prior-{name}"] = rf"$\mathrm{{{SYMBOLS[prior.split('(')[0]]}}}({numbers})$"
for fit in MAIN:
    summary = runs[fit].summary()
    raw, error = summary["raw_sums"], summary["monte_carlo_shift"]
    texts |= {
        f"{fit}-ess": f"{summary['H0']['ess']:.0f}" if "H0" in summary else r"\nodata",
        f"{fit}-least-ess": f"{min(row['ess'] for row in runs[fit].record['mixing'].values()):.0f}",
        f"{fit}-rhat": f"{summary['max_rhat']:.3f}",
        f"{fit}-divergences": summary["divergences"],
        f"{fit}-efficiency": f"{summary['reweighting_efficiency']:.2f}",
        f"{fit}-event-neff": f"{summary['min_event_neff']:.1f}",
        f"{fit}-injection-neff": f"{summary['min_injection_neff_per_detection']:.1f}",
        f"{fit}-variance": f"{summary['median_log_likelihood_variance']:.1f}",
        f"{fit}-raw-injection-neff": f"{raw['min_injection_neff_per_detection']:.1f}",
        f"{fit}-raw-variance": f"{raw['median_log_likelihood_variance']:.1f}",
        f"{fit}-noise": f"{np.hypot(error['from_samples'], error['from_injections']):.2f}",
        f"{fit}-penalised": rf"{100 * np.mean(runs[fit].stats['guard_penalty'] > 0):.1f}\%",
    }

quote("gwtc3", {name.replace("_", "-"): text for name, text in texts.items()})
