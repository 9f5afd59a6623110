"""Write the numbers and verdicts that the article quotes from the ensembles."""

from typing import Any

import numpy as np
from scipy import stats

import ensembles
import paths
import simulated
import study
from article import OMITTED, format_list, format_percentage, format_table, median_interval, quote
from sirenkit import read_events

SIGNIFICANCE_LEVEL = 0.05  # of every test of significance here
TARGET_ACCURACY = 0.02  # the accuracy of H0 for which the drift must be known
HEADER = ("Runs", r"Bias [\%]", r"In 68\%", r"In 90\%", r"Width [\%]")

summaries = {pair: ensembles.load_case(*pair).summary() for pair in ensembles.PAIRS}
texts: dict[str, object] = {}


def format_mean(mean: float, error: float, sign: str = "+", decimals: int = 0) -> str:
    """Return a mean and its error as percentages, without the symbol."""
    return rf"${100 * mean:{sign}.{decimals}f} \pm {100 * error:.{decimals}f}$"


def is_biased(case: str, fit: str = "plg") -> bool:
    """Return whether Student's t-test distinguishes the mean bias from zero."""
    return bool(stats.ttest_1samp(ensembles.compute_biases(case, fit), 0).pvalue < SIGNIFICANCE_LEVEL)


def differs_from_control(case: str) -> bool:
    """Return whether Welch's t-test distinguishes the mean bias from the control's."""
    biases = map(ensembles.compute_biases, (case, "control"))
    return bool(stats.ttest_ind(*biases, equal_var=False).pvalue < SIGNIFICANCE_LEVEL)


def undercovers(case: str, fit: str) -> bool:
    """Return whether the 90% intervals contain the truth significantly less often than 90%."""
    coverage = summaries[case, fit]["coverage"]["90"]
    return bool(stats.binom.cdf(coverage["count"], coverage["of"], 0.9) < SIGNIFICANCE_LEVEL)


def format_row(label: str, case: str, fit: str) -> list[object]:
    """Return one row of the table."""
    summary = summaries[case, fit]
    coverages = map(format_percentage, summary["coverage"].values())
    bias, width = format_mean(**summary["bias"]), format_mean(**summary["precision"], sign="", decimals=1)
    return [label, f"{summary['converged']}/{summary['catalogues']}", bias, *coverages, width]


def regress_within_runs(case: str, fit: str, x: np.ndarray) -> Any:
    """Return the regression of ln H0 on ``x``, of shape (runs, draws), within each posterior."""
    centred = (y - y.mean(axis=1, keepdims=True) for y in (x, np.log(ensembles.pool_draws(case, fit, "H0"))))
    return stats.linregress(*map(np.ravel, centred))


# Each ensemble.
for case, fit in study.list_ensembles(preview=False):
    texts |= {f"{case}-{fit}-{key}": OMITTED for key in ("bias", "covered", "width", "slope")}
for (case, fit), summary in summaries.items():
    texts |= {
        f"{case}-{fit}-bias": rf"{format_mean(**summary['bias'])}\%",
        f"{case}-{fit}-covered": "{count} of {of}".format(**summary["coverage"]["90"]),
        f"{case}-{fit}-width": rf"{100 * summary['precision']['mean']:.0f}\%",
    }
    if "dz_mu_g" in ensembles.load_case(case, fit).runs[0].record["mixing"]:
        texts[f"{case}-{fit}-slope"] = median_interval(ensembles.pool_draws(case, fit, "dz_mu_g"))
cases = [case for case, fit in summaries if fit == "plg"]
fits = [fit for case, fit in summaries if case == "mdc"]
others = [(case, fit) for case, fit in summaries if fit != "plg"]
texts["table"] = format_table(
    "llccccc",
    ("Population", "Model", *HEADER),
    (
        ([study.CASES[case].label, *format_row("PLG", case, "plg")] for case in cases),
        *(
            [
                [study.CASES[case].label, *format_row(study.FITS[fit].label, case, fit)]
                for case, fit in others
                if case == selected_case
            ]
            for selected_case in ("mdc", "control")
        ),
    ),
)
runs = [run for pair in summaries for run in ensembles.load_case(*pair).runs]
record = runs[0].record
near_limit = ensembles.pool_draws("mdc", "plg", "H0") > 0.9 * record["h0_range"][1]
texts |= {
    "size": summaries["mdc", "plg"]["catalogues"],
    "fits": sum(summary["catalogues"] for summary in summaries.values()),
    "passed": sum(not run.problems for run in runs),
    "events": record["sizes"]["events"],
    "samples": f"{record['ensemble']['scenario']['samples_per_event']:,}",
    "injections": f"{record['sizes']['injections']:,}",
    "ess": record["sampler"]["min_ess"],
    "rhat": f"{record['sampler']['max_rhat']:g}",
    "efficiency": f"{record['sampler']['min_efficiency']:g}",
    "scatter": f"{100 * ensembles.compute_biases('mdc').std(ddof=1):.0f}",
    "near-limit": rf"{100 * near_limit.mean():.0f}\%",
}
texts |= {f"{case}-verdict": "differs from" if is_biased(case) else "is consistent with" for case in cases}

# The causes and the alternative models.
causes = {"drift": "the drift", "window": "the window", "delay": "long delays", "delay-short": "short delays"}
models = {
    "plg": "PLG", "bgp": "the BGP", "bgp-correlated": "the correlated BGP", "evolving": "the evolving PLG",
    "informed": "the informed evolving PLG", "true": "the true model",
}  # fmt: skip
texts |= {
    "causes": format_list(
        name for case, name in causes.items() if case in cases and differs_from_control(case)
    ),
    "not-causes": format_list(
        name for case, name in causes.items() if case in cases and not differs_from_control(case)
    ),
    "still-biased": format_list(models[fit] for fit in fits if is_biased("mdc", fit)),
    "unbiased": format_list(models[fit] for fit in fits if not is_biased("mdc", fit)),
    "undercovering": format_list(models[fit] for fit in fits if undercovers("mdc", fit)),
}
if "bgp" not in fits:
    texts["bgp-verdict"] = OMITTED
elif is_biased("mdc", "bgp"):
    texts["bgp-verdict"] = (
        "Freedom in the shape of the spectrum thus does not protect $H_0$ from its evolution."
    )
else:
    texts["bgp-verdict"] = (
        "At this size we cannot tell that bias from zero, which does not show that it is absent."
    )
for name, decimals in (("d", 1), ("td_min_gyr", 1)):
    texts[f"true-{name}"] = (
        median_interval(ensembles.pool_draws("mdc", "true", name), decimals) if "true" in fits else OMITTED
    )

# How well the drift must be known.
response, truth = ensembles.fit_response(), ensembles.get_truth("mdc")
tolerance, median_z = TARGET_ACCURACY / abs(response.slope), ensembles.get_median_redshift()
spread = tolerance * response.slope_error / abs(response.slope)
static = regress_within_runs("control", "plg", np.log(ensembles.pool_draws("control", "plg", "mu_g"))).slope
texts |= {
    "response": rf"${response.slope:.2f} \pm {response.slope_error:.2f}$",
    "expected-response": f"{ensembles.compute_expected_bias(1e-4, median_z) / 1e-4:.1f}",
    "tolerance": rf"${100 * tolerance:.1f} \pm {100 * spread:.1f}$\%",
    "tolerance-msun": f"{tolerance * truth['mu_g']:.1f}",
    "tolerance-share": rf"{100 * tolerance * truth['mu_g'] / truth['dz_mu_g']:.0f}\%",
    "tolerance-observed": rf"{100 * tolerance * median_z:.1f}\%",
    "static-response": f"{abs(static):.1f}",
    "static-tolerance": rf"{100 * TARGET_ACCURACY / abs(static):.1f}\%",
    "percent-verdict": "bear out" if 0.003 < tolerance < 0.03 else "do not bear out",
    "ridge": OMITTED,
}
if "evolving" in fits:
    slope, peak = (ensembles.pool_draws("mdc", "evolving", name) for name in ("dz_mu_g", "mu_g"))
    texts["ridge"] = f"${regress_within_runs('mdc', 'evolving', slope / peak).rvalue:+.2f}$"

# The scatter model against the full simulation.
offsets = []
for name, case in (("mdc", "mdc"), ("mdc-control", "control")):
    h0, values = simulated.load_fit(name).summary()["H0"], np.log1p(ensembles.compute_biases(case))
    deviation = values.std(ddof=1) * np.sqrt(1 + 1 / len(values))
    offset = (np.log(h0["median"] / truth["H0"]) - values.mean()) / deviation
    offsets.append(2 * stats.t.sf(abs(offset), len(values) - 1))
    texts[f"full-{case}-offset"] = f"${offset:+.1f}$"
    texts[f"full-{case}-width"] = rf"{50 * (h0['high'] - h0['low']) / h0['median']:.0f}\%"
texts["full-verdict"] = "agree" if min(offsets) > SIGNIFICANCE_LEVEL / 2 else "disagree"
remeasured = simulated.load_fit("mdc-remeasured")
texts["remeasured-H0"] = median_interval(remeasured.posterior["H0"])
texts["remeasured-events"] = remeasured.record["sizes"]["events"]
for label, name in (("full", "mdc"), ("remeasured", "mdc-remeasured")):
    events = read_events(paths.current / "simulated" / name / "events.h5")
    for key, values in (("distance", events.samples.d_l_mpc), ("mass", events.samples.m1_det)):
        errors = [part.std() for part in np.split(np.log(values), np.cumsum(events.counts)[:-1])]
        texts[f"{label}-{key}-error"] = rf"{100 * np.median(errors):.0f}\%"

quote("bias", {name.replace("_", "-"): text for name, text in texts.items()})
