"""Write what the article quotes of the test for evolution, and of the evolving fits to GWTC-3."""

import json
from typing import Any

import numpy as np

import paths
import study
from article import OMITTED, format_interval, format_percentage, format_table, median_interval, quote
from gwtc3_fits import MAIN, get_compared_fits, get_evolving_fits
from sirenkit import load_run, read_gw170817
from sirenkit.ensemble import estimate_fraction

KNOWLEDGE = ("free", "known")

preview = paths.is_preview()
texts: dict[str, object] = {}


def read_check(name: str) -> Any:
    """Return the result of one rule that tests for evolution."""
    return json.loads((paths.current / "study" / "checks" / f"{name}.json").read_text())


def compute_detection_rate(cases: list[str], knowledge: str) -> dict[str, float]:
    """Return the fraction of catalogues with a detection. One without a verdict counts as none."""
    return estimate_fraction([bool(verdict[knowledge]) for case in cases for verdict in read_check(case)])


# The test's false alarms and its power.
cases = list(study.get_check_multiples(preview))
static = [case for case in cases if case in study.STATIC_CHECKS]
texts["checks-table"] = format_table(
    "lccc",
    ("Population", "Catalogs", r"$H_0$ free [\%]", r"$H_0$ known [\%]"),
    (
        (
            [
                study.CASES[case].label,
                len(read_check(case)),
                *(format_percentage(compute_detection_rate([case], k)) for k in KNOWLEDGE),
            ]
            for case in group
        )
        for group in (static, [case for case in cases if case not in static])
    ),
)
for knowledge in KNOWLEDGE:
    for name, group in (("false", static), ("power", ["mdc"])):
        texts[f"{name}-{knowledge}"] = "{count} of {of}".format(**compute_detection_rate(group, knowledge))
    gwtc3_check = read_check(f"gwtc3-{knowledge}")
    texts[f"p-{knowledge}"] = f"{gwtc3_check['p_value']:.2g}"
    texts[f"found-{knowledge}"] = "evidence" if gwtc3_check["evolution_detected"] else "no evidence"
texts["threshold"] = f"{gwtc3_check['threshold']:g}"
texts["no-verdict"] = sum(
    verdict[k] is None for case in cases for verdict in read_check(case) for k in KNOWLEDGE
)

# GWTC-3 with evolution allowed.
fits = get_compared_fits(preview)
runs = {name: load_run(paths.current / f"{name}.nc") for name in fits}
siren, rows = read_gw170817(paths.gw170817), {}
texts |= {
    f"{name}-{key}": OMITTED for name in get_evolving_fits(False) for key in ("H0", "combined", "slope")
}
combined = {name: run.summary(siren)["combined"] for name, run in runs.items()}
for name, run in runs.items():
    draws = run.posterior
    cells = {
        "H0": median_interval(draws["H0"]),
        "combined": format_interval(combined[name]["mode"], combined[name]["low"], combined[name]["high"], 1),
        "slope": median_interval(draws["dz_mu_g"]) if "dz_mu_g" in draws else r"\nodata",
    }
    texts |= {f"{name}-{key}": text for key, text in cells.items()}
    rows[name] = [fits[name].label, *cells.values()]
texts["fits-table"] = format_table(
    "lccc",
    ("Model", "$H_0$", "With GW170817", r"$\mathrm{d}\mu_g/\mathrm{d}z$"),
    ([rows[name] for name in fits if (name in MAIN) == static] for static in (True, False)),
)
medians = [np.median(runs[name].posterior["H0"]) for name in get_evolving_fits(preview)]
modes = [combined[name]["mode"] for name in get_evolving_fits(preview)]
texts |= {
    "medians": f"{min(medians):.0f} to {max(medians):.0f}",
    "modes": f"{min(modes):.1f} to {max(modes):.1f}",
    "ess": runs["plg-peak"].record["sampler"]["min_ess"],
    "rhat": f"{runs['plg-peak'].record['sampler']['max_rhat']:g}",
    "still": OMITTED,
    "length": OMITTED,
}
if not preview:
    draws = runs["plg-evolving"].posterior
    texts["still"] = sum(
        0.025 < np.mean(x > 0) < 0.975 for name, x in draws.items() if name.startswith("dz_")
    )
    texts["length"] = median_interval(runs["bgp-correlated"].posterior["length_mz"], 1)

quote("evolution", texts)
