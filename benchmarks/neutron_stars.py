"""Whether the parametric and the binned model recover one mass spectrum from neutron stars to black holes.

    python benchmarks/neutron_stars.py
    python benchmarks/neutron_stars.py --events 500 --injections 200000

One catalogue of the scenario ``neutron-stars`` is fitted with each model, under its default priors.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

import sirenkit
from sirenkit._internal.types import Floats, Mask, Params
from sirenkit.populations import Model
from sirenkit.simulation import Campaign, load_scenario

SAMPLER = sirenkit.Sampler(warmup=200, min_ess=150, max_rhat=1.05, max_draws=2000)
SCENARIO = load_scenario("neutron-stars")
GAP_MSUN = SCENARIO.truth["gap_low"], SCENARIO.truth["gap_high"]
REDSHIFT = 0.2


def classify_pairs(m1: Floats, m2: Floats) -> dict[str, Mask]:
    """Return a mask of the source-frame mass pairs in each class, by the true edges of the gap."""
    first, second = np.digitize(m1, GAP_MSUN), np.digitize(m2, GAP_MSUN)
    return {
        "BNS": (first == 0) & (second == 0),
        "NSBH": (first == 2) & (second == 0),
        "gap": (first == 1) | (second == 1),
        "BBH": (first == 2) & (second == 2),
    }


def compute_rates(model: Model, draws: Params) -> dict[str, Floats]:
    """Return each class's mergers per Gpc^3 and year from 1 to 100 Msun, for draws of shape (draws, ...)."""
    edges = np.union1d(np.geomspace(1, 100, 400), GAP_MSUN)
    mass, width = np.sqrt(edges[1:] * edges[:-1]), np.diff(edges)
    area = np.outer(width, width) * (1 - np.eye(len(mass)) / 2)
    masks = classify_pairs(mass[:, None], mass)
    areas = np.array([(area * inside).ravel() for inside in masks.values()])
    totals = jax.lax.map(lambda p: areas @ model.rate(mass[:, None], mass, REDSHIFT, p).ravel(), draws)
    return {
        f"{source_class} rate": values
        for source_class, values in zip(masks, np.transpose(totals), strict=True)
    }


def print_report(run: sirenkit.Run, truth: Params) -> None:
    """Print the run against the truth."""
    free = {name: run.posterior[name] for name in run.record["mixing"] if name in truth}
    print("| | Truth | Median | 90% interval | Rank of the truth |\n|---|---|---|---|---|")
    for name, draws in (free | compute_rates(run.model(), run.thin_draws()[1])).items():
        low, median, high = np.quantile(draws, [0.05, 0.5, 0.95])
        rank = np.mean(draws < truth[name])
        print(f"| {name} | {truth[name]:.4g} | {median:.4g} | {low:.4g} to {high:.4g} | {rank:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", default=["mass-gap", "bgp"])
    parser.add_argument("--events", type=int, default=SCENARIO.n_events)
    parser.add_argument("--injections", type=int, default=SCENARIO.n_injections)
    parser.add_argument("--seed", type=int, default=1, help="of the catalogue")
    parser.add_argument("--out", type=Path, help="a directory in which to keep the runs")
    options = parser.parse_args()
    scenario = replace(SCENARIO, n_events=options.events, n_injections=options.injections)
    campaign = Campaign.observe(scenario, options.seed)
    data, sources = (campaign.events(), campaign.injections()), campaign.sources()
    masks = classify_pairs(sources["m1_source"], sources["m2_source"])
    print("Events:", ", ".join(f"{inside.sum()} {source_class}" for source_class, inside in masks.items()))
    true_rates = compute_rates(
        SCENARIO.model, {name: np.array([x]) for name, x in campaign.parameters.items()}
    )
    truth = campaign.parameters | {name: float(values[0]) for name, values in true_rates.items()}

    for name in options.models:
        start = time.process_time()
        run = sirenkit.fit(*data, name, SAMPLER)
        efficiency, seconds = run.record["reweighting_efficiency"], time.process_time() - start
        print(f"\n{name}: reweighting efficiency {efficiency:.2f}, {seconds:.0f} CPU seconds")
        print(*run.problems, *run.record["notes"], sep="\n")
        if options.out:
            run.save(options.out / f"{name}.nc", overwrite=True)
        if not run.problems:
            print_report(run, truth)


if __name__ == "__main__":
    main()
