"""Whether each cosmology beyond LCDM recovers the truth of one simulated catalogue.

    python benchmarks/cosmologies.py

The detector is deep and precise, and a narrow peak in mass has a free location, width and fraction.
H0 and Om0 are taken as known from elsewhere: exactly for xi0, and otherwise to 1% and 0.01.
For w0wa and flexible, the slopes and edges of the masses are known too, which makes their fits much faster.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from numpyro.distributions import TruncatedNormal

import sirenkit
from sirenkit.plots import distance_bands
from sirenkit.simulation import GWTC3_LIKE, Detector, Survey

SURVEY = Survey(300, 1000, 100_000, Detector(12_000, 10, 0.05, 0.03, 0.05, 200))
SAMPLER = sirenkit.Sampler(
    chains=2, warmup=200, min_ess=200, max_rhat=1.03, max_draws=2000, spare_divergences=4, min_efficiency=0.5
)
POPULATION = {**GWTC3_LIKE, "mu_g": 35.0, "sigma_g": 1.5, "lambda_peak": 0.3, "gamma": 1.5}
KNOWN = {
    "H0": TruncatedNormal(70.0, 0.7, low=60.0, high=80.0),
    "Om0": TruncatedNormal(0.3, 0.01, low=0.2, high=0.4),
}
FIXED_SHAPE = KNOWN | {name: POPULATION[name] for name in ("alpha", "beta", "mmin", "delta_m", "mmax")}
# The seed, the true cosmology, and the priors that differ from the defaults.
CASES = {
    "wcdm": (1, {"w0": -0.5}, KNOWN),
    "w0wa": (2, {"w0": -0.6, "wa": 0.8}, FIXED_SHAPE),
    "xi0": (3, {"Xi0": 1.8, "n": 1.9}, {"H0": 70.0, "Om0": 0.3}),
    "flexible": (4, {"h_mode_1": 0.3, "h_mode_2": 0.15, "h_mode_3": -0.1, "h_mode_4": 0.0}, FIXED_SHAPE),
}
LEVELS = np.array([0.05, 0.5, 0.95])


def format_interval(low: float, median: float, high: float) -> str:
    return f"{median:.2f} ({low:.2f} to {high:.2f})"


def run_case(name: str, output_directory: Path | None) -> None:
    """Simulate, fit, and print a row for each new parameter and one for the distance at z = 1."""
    seed, cosmology, priors = CASES[name]
    model, truth = sirenkit.model(f"plg+power-law+{name}").with_priors(**priors), POPULATION | cosmology
    data = SURVEY.simulate(model, truth, seed)
    start = time.process_time()
    run = sirenkit.fit(*data, model, SAMPLER, seed=seed, progress=False)
    cost = f"{run.record['reweighting_efficiency']:.2f} | {time.process_time() - start:.0f}"
    if output_directory:
        run.save(output_directory / f"{name}.nc", overwrite=True)
    if run.problems:
        print(f"| `{name}` | no result: {run.problems[0]} | | | | | {cost} |", flush=True)
        return
    for key, value in cosmology.items():
        draws, prior = run.posterior[key], np.asarray(model.priors[key].icdf(LEVELS))
        quantiles, rank = np.quantile(draws, LEVELS), np.mean(draws < value)
        print(
            f"| `{name}` | `{key}` | {value:g} | {format_interval(*quantiles)} | {rank:.2f} "
            f"| {np.ptp(quantiles) / np.ptp(prior):.2f} | {cost} |"
        )
        cost = " | "
    _, *ratio = distance_bands(run, z_max=1.0)["over_lcdm"]
    true, lcdm = (m.cosmology.luminosity_distance_mpc(1.0, truth) for m in (model, sirenkit.model("plg")))
    ratio_interval = format_interval(*np.array(ratio)[:, -1])
    print(f"| `{name}` | d_L(1) over LCDM's | {true / lcdm:.2f} | {ratio_interval} | | | | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--out", type=Path, help="an existing directory in which to keep the runs")
    options = parser.parse_args()
    print("| Cosmology | Parameter | Truth | Median (90%) | Rank | Width / prior's | Efficiency | CPU s |")
    print("|---" * 8 + "|")
    for name in options.cases:
        run_case(name, options.out)


if __name__ == "__main__":
    main()
