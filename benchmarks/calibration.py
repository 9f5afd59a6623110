"""Fit simulated catalogues whose truths are drawn from a prior, and test the ranks of the true H0.

    python benchmarks/calibration.py ranks.jsonl plg --catalogues 100
    python benchmarks/calibration.py ranks.jsonl bgp --catalogues 100
    python benchmarks/calibration.py ranks.jsonl large --catalogues 30

A correct posterior makes the ranks uniform. Each catalogue has its own injections. Each finished one is a
line of the file, so that an interrupted run resumes.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro.distributions import Uniform
from scipy import stats

import sirenkit
from sirenkit.populations import Model
from sirenkit.simulation import Survey

# Narrower than the defaults, so that few events measure H0 and an error in the likelihood is detectable.
RANGES = {
    "H0": (20, 200), "Om0": (0.2, 0.4), "alpha": (2.5, 4.5), "beta": (0, 2), "mmin": (4.5, 5.5),
    "mmax": (70, 100), "delta_m": (3, 6), "mu_g": (32, 38), "sigma_g": (2, 5), "lambda_peak": (0.05, 0.3),
    "gamma": (1, 4), "kappa": (2, 4), "zp": (1.5, 2.5),
}  # fmt: skip
SMOOTH_RANGES = RANGES | {"H0": (20, 140), "Om0": (0.1, 0.5), "sigma_g": (4, 8), "delta_m": (4, 8)}
KNOWN = {"mmin": 5.0, "mmax": 85.0, "delta_m": 4.5, "kappa": 3.0, "zp": 2.0}  # in the large catalogues
PLG = sirenkit.model("plg").with_priors(**{k: Uniform(float(a), float(b)) for k, (a, b) in RANGES.items()})
SAMPLER = sirenkit.Sampler(
    chains=2, warmup=150, max_draws=1500, min_ess=100, max_rhat=1.1, min_efficiency=0.5, spare_divergences=4
)


class Case(NamedTuple):
    """The model that is fitted, the sizes of a catalogue, and the ranges of the true ``plg`` parameters."""

    model: Model
    survey: Survey
    ranges: dict[str, Any]


CASES = {
    "plg": Case(PLG, Survey(60, 400, 4000), RANGES),
    "bgp": Case(sirenkit.model("bgp"), Survey(60, 400, 20_000), SMOOTH_RANGES),
    "large": Case(
        PLG.with_priors(**KNOWN), Survey(1000, 1500, 130_000), RANGES | {k: (x, x) for k, x in KNOWN.items()}
    ),
}


def compute_rank(case: Case, seed: int) -> dict[str, object]:
    """Return one catalogue's true H0, and that value's rank in its posterior. A failed fit has no rank."""
    rng = np.random.default_rng([seed, 1])
    truth = {name: rng.uniform(*bounds) for name, bounds in case.ranges.items()} | {"R0": 20.0}
    try:
        run = sirenkit.fit(*case.survey.simulate(PLG, truth, seed), case.model, SAMPLER, progress=False)
    except sirenkit.InputError as error:
        return {"problems": [str(error)]}
    if run.problems:
        return {"problems": run.problems}
    h0, noise = run.posterior["H0"], run.record["monte_carlo_shift"]
    result = {"true": truth["H0"], "rank": np.mean(h0 < truth["H0"]), "width": h0.std()}
    return result | {"noise": np.hypot(noise["from_samples"], noise["from_injections"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--catalogues", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    case, seeds = CASES[options.case], range(options.first_seed, options.first_seed + options.catalogues)
    with options.results.open("a+", buffering=1) as file:
        file.seek(0)
        results = {row["seed"]: row for row in map(json.loads, file) if row["case"] == options.case}
        for count, seed in enumerate((seed for seed in seeds if seed not in results), 1):
            results[seed] = {"case": options.case, "seed": seed} | compute_rank(case, seed)
            print(json.dumps(results[seed]), file=file)
            if count % 10 == 0:
                jax.clear_caches()  # compiled code would otherwise fill the memory

    rows = [results[seed] for seed in seeds if "rank" in results[seed]]
    ranks, widths, noise = (np.array([row[key] for row in rows]) for key in ("rank", "width", "noise"))
    p_value = stats.kstest(ranks, "uniform").pvalue
    print(f"{len(ranks)} of {len(seeds)} fits gave a result")
    print(f"Ranks by fifths: {np.histogram(ranks, 5, (0, 1))[0]}; Kolmogorov-Smirnov p = {p_value:.2f}")
    for level in (0.68, 0.9):
        print(f"{np.mean(abs(ranks - 0.5) < level / 2):.0%} of the {level:.0%} intervals contain the truth")
    prior_width = np.ptp(case.ranges["H0"]) / 12**0.5
    print(f"Median posterior width {np.median(widths):.0f}; prior width {prior_width:.0f}")
    print(f"Median Monte Carlo error {np.median(noise):.2f} standard deviations")
    if p_value < 0.01:
        raise SystemExit("the ranks are not uniform")


if __name__ == "__main__":
    main()
