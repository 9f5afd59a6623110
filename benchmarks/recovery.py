"""Fit a simulated catalogue of each spin model and LVK mass model, and rank the truths in the posteriors.

python benchmarks/recovery.py DIRECTORY [--models NAME ...]
"""

import argparse
from pathlib import Path

import numpy as np
from fits import format_row, print_header

import sirenkit
from sirenkit.simulation import GWTC3_LIKE, Detector, Survey

TILTS = {"xi_spin": 0.8, "sigma_spin": 0.5, "mu_spin": 0.6}
PEAKS = {"mu_g_low": 10.0, "sigma_g_low": 1.0, "mu_g_high": 33.0, "sigma_g_high": 4.0}
SPLINE = [0, 0, 1.5, 1, -0.5, 0, 0, 0, 1.5, 2, 0, 0, 0, 0]
TRUTHS = {
    "plg+chi-eff": {"mu_chi_eff": 0.15, "sigma_chi_eff": 0.12},
    "plg+default-spins": {"mu_chi": 0.4, "sigma_chi": 0.03, **TILTS},
    "plg+gaussian-spins": {"mu_a": 0.4, "sigma_a": 0.2, **TILTS},
    "plg+spin-transition": {
        "mu_a_low": 0.1,
        "sigma_a_low": 0.2,
        "mu_a_high": 0.8,
        "sigma_a_high": 0.2,
        **TILTS,
    }
    | {"lambda_a_low": 0.95, "m_transition": 25.0, "transition_width": 2.0},
    "multi-peak": {**PEAKS, "alpha": 3.0, "lambda_peak": 0.3, "lambda_low": 0.85},
    "broken-two-peaks": {**PEAKS, "alpha_1": 1.7, "alpha_2": 4.5, "m_break": 36.0, "mmax": 300.0}
    | {"lambda_0": 0.4, "lambda_1": 0.55, "mmin_2": 4.0, "delta_m_2": 4.0},
    "fullpop-4": {**PEAKS, "alpha_1": 2.5, "alpha_2": 1.8, "beta_1": 1.3, "beta_2": 2.6, "R0": 100.0}
    | {
        "mmin": 1.0,
        "delta_m": 0.1,
        "delta_mmax": 1.0,
        "lambda_peak": 0.18,
        "lambda_low": 0.72,
        "gap_depth": 0.5,
    }
    | {"gap_low": 2.3, "gap_high": 7.2, "delta_gap_low": 0.1, "delta_gap_high": 0.15},
    "spline": {f"spline[{index}]": float(value) for index, value in enumerate(SPLINE)},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="for the runs; one that exists is not fitted again")
    parser.add_argument("--models", nargs="+", choices=TRUTHS, default=TRUTHS)
    parser.add_argument("--seed", type=int, default=41)
    parser.add_argument("--min-ess", type=int, default=400)
    options = parser.parse_args()
    options.directory.mkdir(exist_ok=True)
    print_header("Model", "Seconds", "H0", "Truths inside 90% intervals", "Most extreme rank")
    for name in options.models:
        model, path = sirenkit.model(name), options.directory / f"{name}-{options.seed}.nc"
        truth = {key: x for key, x in (GWTC3_LIKE | TRUTHS[name]).items() if key in model.priors}  # type: ignore[operator]
        if not path.exists():
            survey = Survey(100, 2000, 60_000, Detector(lightest_msun=0.6 if name == "fullpop-4" else 2.0))
            catalog, sampler = (
                survey.simulate(model, truth, options.seed),
                sirenkit.Sampler(min_ess=options.min_ess, max_rhat=1.02),
            )
            sirenkit.fit(*catalog, model, sampler, progress=False).save(path)
        if (run := sirenkit.load_run(path)).problems:
            print(
                format_row(name, f"{run.record['seconds']:.0f}", "; ".join(run.problems), "", ""), flush=True
            )
            continue
        ranks = {key: np.mean(run.posterior[key] < truth[key]) for key in run.record["mixing"]}
        inside, worst = (
            sum(0.05 < x < 0.95 for x in ranks.values()),
            max(ranks, key=lambda key: abs(ranks[key] - 0.5)),
        )
        h0 = "{median:.0f} ({low:.0f} to {high:.0f})".format(**run.summary()["H0"])
        print(
            format_row(
                name,
                f"{run.record['seconds']:.0f}",
                h0,
                f"{inside} of {len(ranks)}",
                f"{worst}: {ranks[worst]:.3f}",
            ),
            flush=True,
        )


if __name__ == "__main__":
    main()
