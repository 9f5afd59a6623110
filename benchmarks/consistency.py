"""Measure the false alarms and the power of the tests that a fit makes of unnamed events.

    python benchmarks/consistency.py results.jsonl sound --catalogues 100
    python benchmarks/consistency.py results.jsonl snr-cut --catalogues 20 --snr-factor 1.5
    python benchmarks/consistency.py results.jsonl source-frame --catalogues 20

Each finished catalogue is a line of the file, so that an interrupted run resumes. The events carry no
detection statistics, so that only the data can reveal the defect.
"""

import argparse
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import sirenkit
from sirenkit.catalog.dataset import Dataset
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.inference.consistency import Consistency, PriorLimit, assess_consistency
from sirenkit.simulation import GWTC3_LIKE, Detector, Survey

MODEL = sirenkit.model("plg")
TRUE_MODEL = MODEL.with_priors(**GWTC3_LIKE)
SAMPLER = sirenkit.Sampler(
    chains=2, warmup=150, max_draws=200, min_ess=100, max_rhat=1.1, min_efficiency=0.5, spare_divergences=4
)


def simulate_events(case: str, survey: Survey, snr_factor: float, seed: int) -> tuple[sirenkit.Events, float]:
    """A catalogue with the defect ``case``, and its observing time in years."""
    if case == "snr-cut":  # the same detector, whose horizon and errors are given at its threshold
        usual = Detector()
        scaled = ("horizon_mpc", "chirp_error", "ratio_error", "orientation_error")
        values = {name: getattr(usual, name) / snr_factor for name in scaled}
        survey = replace(survey, detector=Detector(threshold=usual.threshold * snr_factor, **values))
    events, injections = replace(survey, n_injections=1).simulate(MODEL, GWTC3_LIKE, seed)
    samples = events.samples
    if case == "source-frame":
        factor = 1 + LAL_PLANCK15.compute_redshift(samples.d_l_mpc)
        samples = replace(samples, m1_det=samples.m1_det / factor, m2_det=samples.m2_det / factor)
    return replace(events, samples=samples, detections={}), injections.analysis_time_yr


def fit_catalog(events: sirenkit.Events, injections: sirenkit.Injections, model: str) -> dict[str, Any]:
    """The statistics of one fit, or the error that stopped it."""
    try:
        run = sirenkit.fit(events, injections, model, SAMPLER, progress=False)
    except sirenkit.InputError as error:
        return {"error": str(error)}
    return run.record["consistency"] | {"H0": float(np.median(run.unchecked_posterior["H0"]))}


def assess_truth(events: sirenkit.Events, injections: sirenkit.Injections) -> dict[str, Any]:
    """The statistics at the true parameters, where only the horizon test applies."""
    draws = {name: np.array([value]) for name, value in GWTC3_LIKE.items()}
    consistency = assess_consistency(TRUE_MODEL, Dataset.from_catalog(events, injections), draws)
    return consistency.to_record() | {"H0": GWTC3_LIKE["H0"]}


def has_failed(result: dict[str, Any]) -> bool:
    """Whether either test fails."""
    limit = result["prior_limit"] and PriorLimit(**result["prior_limit"])
    return bool(Consistency(result["horizon_score"], result["horizon_shift"], limit).list_problems())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("case", choices=["sound", "snr-cut", "source-frame"])
    parser.add_argument("--catalogues", type=int, default=20)
    parser.add_argument("--events", type=int, default=69)
    parser.add_argument(
        "--snr-factor", type=float, default=1.2, help="the events' threshold over the injections'"
    )
    parser.add_argument("--no-fit", action="store_true", help="test at the true parameters, which is quick")
    parser.add_argument("--model", default="plg", help="the model that is fitted")
    options = parser.parse_args()
    settings = {name: getattr(options, name) for name in ("case", "events", "snr_factor", "no_fit", "model")}
    assess_fn = assess_truth if options.no_fit else partial(fit_catalog, model=options.model)
    survey = Survey(options.events, 400, 400 * options.events)
    injections = survey.simulate(MODEL, GWTC3_LIKE, 10**6)[1]  # with one set, the fits share compiled code
    with options.results.open("a+", buffering=1) as file:
        file.seek(0)
        results = [row for row in map(json.loads, file) if settings.items() <= row.items()]
        for seed in range(len(results), options.catalogues):
            events, time_yr = simulate_events(options.case, survey, options.snr_factor, seed)
            result = assess_fn(events, replace(injections, analysis_time_yr=time_yr))
            results.append(settings | {"seed": seed} | result)
            print(json.dumps(results[-1]), file=file)

    fitted = [result for result in results if "error" not in result]
    frame_count = sum("source frame" in result.get("error", "") for result in results)
    print(f"{frame_count} of {len(results)} catalogues fail the test of the mass frame")
    print(f"{len(results) - len(fitted) - frame_count} stopped with another error")
    if fitted:
        scores, h0 = ([result[key] for result in fitted] for key in ("horizon_score", "H0"))
        print(f"{sum(map(has_failed, fitted))} of {len(fitted)} fits fail the horizon or the pile-up test")
        print(f"Horizon score: mean {np.mean(scores):+.2f}, standard deviation {np.std(scores):.2f}")
        print(f"Median H0: {np.median(h0):.0f}, for a truth of {GWTC3_LIKE['H0']:g}")


if __name__ == "__main__":
    main()
