"""Unblind the simulated catalogues, and write the numbers and verdicts that the article quotes."""

import numpy as np

import simulated
from article import format_interval, quote
from sirenkit import read_injections
from sirenkit.populations.drifting import metallicity_population
from sirenkit.simulation import compare, unblind
from sirenkit.simulation.selection import build_weight_fn

PUBLISHED_BIAS = 0.6
DECIMALS = {"H0": 0, "Om0": 2, "mu_g": 1, "sigma_g": 1}
TAIL_PROBABILITY = 0.025  # a truth counts as recovered if it lies within the central 95%

runs = {
    name: simulated.load_fit(name)
    for name in ("bgp-validation", "mdc", "mdc-control", "mdc-year1", "mdc-year2", "mdc-raw")
}
truths = {name: simulated.load_truth(name) for name in ("bgp-validation", "mdc", "mdc-control")}
texts: dict[str, object] = {}

rows = {}
for name in truths:
    directory = simulated.DIRECTORY / name
    rows[name] = unblind(runs[name], f"{directory}.truth.json", directory)["parameters"]
rows |= {name: compare(run, truths["mdc"]["parameters"]) for name, run in runs.items() if name not in truths}


def is_recovered(row: dict[str, float]) -> bool:
    """Return whether the truth lies within the central 95% of the posterior."""
    return TAIL_PROBABILITY < row["share_below_truth"] < 1 - TAIL_PROBABILITY


for fit, run in runs.items():
    for name in DECIMALS.keys() & rows[fit].keys():
        row = rows[fit][name]
        texts[f"{fit}-{name}"] = format_interval(row["median"], row["low"], row["high"], DECIMALS[name])
        texts[f"{fit}-{name}-verdict"] = "inside" if is_recovered(row) else "outside"
    h0, summary = rows[fit]["H0"], run.summary()
    # A fraction smaller than one effective draw is not resolved.
    below, limit = 100 * h0["share_below_truth"], 100 / summary["H0"]["ess"]
    texts |= {
        f"{fit}-events": run.record["sizes"]["events"],
        f"{fit}-bias": rf"${100 * h0['relative_bias']:+.0f}\%$",
        f"{fit}-bias-interval": format_interval(
            *(100 * (h0[end] / h0["truth"] - 1) for end in ("median", "low", "high"))
        ),
        f"{fit}-below": f"${below:.1f}$" if below >= limit else f"$<{np.ceil(10 * limit) / 10:.1f}$",
        f"{fit}-width": f"{h0['high'] - h0['low']:.0f}",
        f"{fit}-prior-width": f"{0.68 * np.ptp(run.record['h0_range']):.0f}",
        f"{fit}-rhat": f"{summary['max_rhat']:.3f}",
        f"{fit}-efficiency": f"{summary['reweighting_efficiency']:.2f}",
        f"{fit}-variance": f"{summary['median_log_likelihood_variance']:.1f}",
        f"{fit}-penalised": f"{100 * np.mean(run.stats['guard_penalty'] > 0):.1f}",
    }
    texts[f"{fit}-recovered"] = f"{sum(map(is_recovered, rows[fit].values()))} of the {len(rows[fit])}"

# What the two fits together allow one to conclude.
if not is_recovered(rows["mdc-control"]["H0"]):
    verdict = "Since the control misses the truth, these two catalogs do not isolate an effect of evolution."
elif is_recovered(rows["mdc"]["H0"]):
    verdict = "Both catalogs are consistent with the truth, so at this size they do not establish a bias."
else:
    verdict = "One analysis thus recovers $H_0$ from a fixed population and misses it for an evolving one."
texts["verdict"] = verdict
published = compare(runs["mdc"], {"H0": (1 + PUBLISHED_BIAS) * rows["mdc"]["H0"]["truth"]})["H0"]
texts["published-bias-verdict"] = "inside" if is_recovered(published) else "outside"

# The challenge's catalogue.
true, sources, scenario = (truths["mdc"][key] for key in ("parameters", "sources", "scenario"))
draws = runs["mdc"].posterior
texts |= {
    "samples": f"{scenario['samples_per_event']:,}",
    "injections": f"{scenario['n_injections']:,}",
    "control-rate": f"{truths['mdc-control']['parameters']['R0']:g}",
    "median-redshift": f"{np.median(sources['z']):.2f}",
    "farthest-gpc": f"{max(sources['d_l_mpc']) / 1e3:.1f}",
    "peak-only-bias": rf"${100 * true['dz_mu_g'] / true['mu_g']:+.0f}\%$",
    "peak-correlation": f"${np.corrcoef(draws['H0'].ravel(), draws['mu_g'].ravel())[0, 1]:+.2f}$",
}
# Its expected size, and that if the delays followed the other reading of their index.
injections = read_injections(simulated.DIRECTORY / "mdc" / "injections.h5")
for name, d in {"expected": true["d"], "expected-short-delays": -true["d"]}.items():
    weight = build_weight_fn(metallicity_population(), true | {"d": d})(injections.samples)
    texts[name] = f"{injections.analysis_time_yr * weight.sum() / injections.total_generated:.0f}"

quote("simulated", {name.replace("_", "-"): text for name, text in texts.items()})
