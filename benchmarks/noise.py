"""Measure how far the injections' noise and the bins' edges move H0, with and without smoothing.

    python benchmarks/noise.py DIRECTORY sets
    python benchmarks/noise.py DIRECTORY offsets
    python benchmarks/noise.py DIRECTORY quarters --events events.h5 --injections injections.h5

``sets`` and ``offsets`` simulate 500 events with a peak 5% wide, and sets of 200,000 injections. Each fit is
saved in the directory, so that an interrupted run resumes.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import special, stats

import sirenkit
from sirenkit._internal.types import Floats
from sirenkit.catalog.dataset import Dataset, WeightedSamples
from sirenkit.inference.coverage import select_draws
from sirenkit.likelihood.estimators.exact import integrate_exactly
from sirenkit.likelihood.smoothing.coordinates import Coordinates
from sirenkit.likelihood.smoothing.quadrature import draw_quadrature
from sirenkit.likelihood.smoothing.selection import smooth_selection
from sirenkit.populations import Model
from sirenkit.simulation import NARROW_PEAK, Survey
from sirenkit.simulation.selection import draw_detections

SURVEY = Survey(500, 1000, 200_000)
SAMPLER = sirenkit.Sampler(
    chains=2, warmup=200, min_ess=300, max_rhat=1.05, min_efficiency=0.5, spare_divergences=4
)
SET_COUNT, REFERENCE_SET_COUNT, DRAW_COUNT = 8, 50, 300
QUANTILES = (0.16, 0.5, 0.84)

type Catalog = tuple[sirenkit.Events, sirenkit.Injections]


def fit_once(path: Path, catalog: Catalog, model: Model | str, sampler: sirenkit.Sampler) -> sirenkit.Run:
    """Return the run that is saved at ``path``, and fit it first if there is none."""
    if not path.exists():
        sirenkit.fit(*catalog, model, sampler, progress=False).save(path)
    return sirenkit.load_run(path)


def integrate_detection_probability(injections: WeightedSamples) -> WeightedSamples:
    """Return a quadrature of the simulated detector's analytic detection probability."""
    detector, coordinates = SURVEY.detector, Coordinates.from_injections(injections)
    nodes = coordinates.from_cube(*draw_quadrature(coordinates.to_cube(injections), 21))
    optimal_snr, orientation = np.geomspace(5, 1e5, 3000), stats.beta(2, 4).ppf(np.arange(0.5, 2000) / 2000)
    probability = special.ndtr(np.outer(optimal_snr, orientation) - detector.threshold).mean(axis=1)
    snr = detector.compute_unit_snr_distance_mpc(*np.exp(nodes[:2])) / nodes.d_l_mpc
    return nodes._replace(weight=nodes.weight * np.interp(np.log(snr), np.log(optimal_snr), probability))


def summarize(h0: Floats, log_weight: Floats) -> tuple[float, float]:
    """Return the median and the standard deviation of weighted draws."""
    order = np.argsort(h0)
    weight = special.softmax(log_weight[order])
    # Neighbouring quantiles are averaged, since one would jump between a few hundred draws.
    median = np.interp(np.linspace(0.45, 0.55, 21), np.cumsum(weight) - weight / 2, h0[order]).mean()
    return float(median), float(np.sqrt(np.cov(h0[order], aweights=weight)))


def compare_sets(directory: Path, catalog: Catalog, seed: int) -> None:
    """Reweight one fit of each model to other injections. All then share the same sampling error."""
    runs = {name: fit_once(directory / f"{name}.nc", catalog, name, SAMPLER) for name in ("plg", "bgp")}
    points = {name: select_draws(run.thin_draws()[1], DRAW_COUNT) for name, run in runs.items()}
    models, dataset = {name: run.model() for name, run in runs.items()}, Dataset.from_catalog(*catalog)

    def integrate(injections: WeightedSamples) -> Floats:
        data = replace(dataset.select_events([0]), injections=injections)
        return np.array([integrate_exactly(models[x], data, points[x]).selection.total for x in runs])

    def draw_set(index: int) -> WeightedSamples:
        found = draw_detections(np.random.default_rng([seed, index]), SURVEY.detector, SURVEY.n_injections)
        return Dataset.from_catalog(catalog[0], found.to_injections(1.0)).injections

    def compute_log_likelihood(total: Floats) -> Floats:
        return -SURVEY.n_events * np.log(total)

    def evaluate_sets(transform_fn: Callable[[WeightedSamples], WeightedSamples]) -> Floats:
        return np.array(
            [compute_log_likelihood(integrate(transform_fn(draw_set(i)))) for i in range(SET_COUNT)]
        )

    fitted = compute_log_likelihood(integrate(smooth_selection(dataset.injections).nodes))
    analytic = compute_log_likelihood(integrate(integrate_detection_probability(dataset.injections)))
    reference = compute_log_likelihood(
        sum(integrate(draw_set(SET_COUNT + i)) for i in range(REFERENCE_SET_COUNT))
    )
    sums = {"raw": evaluate_sets(lambda x: x), "smooth": evaluate_sets(lambda x: smooth_selection(x).nodes)}
    print("| Model | Sum | Error of ln L | Scatter of the median | Range of widths | Mean from 50 sets |")
    for index, (name, run) in enumerate(runs.items()):
        h0 = np.array([point["H0"] for point in points[name]])
        center, deviation = summarize(h0, (reference - fitted)[index])
        for label, values in sums.items():
            error = np.sqrt((values - analytic)[:, index].var(axis=1).mean())
            medians, widths = np.transpose([summarize(h0, x) for x in (values - fitted)[:, index]])
            print(
                f"| {name} | {label} | {error:.2f} | {medians.std(ddof=1) / deviation:.2f} | "
                f"{widths.max() / widths.min() - 1:.0%} | {(medians.mean() - center) / deviation:+.2f} |"
            )
        predicted = run.record["monte_carlo_shift"]["from_injections"], run.record["raw_sums"]["errors"]["H0"]
        print(f"{name}: the fit predicts a scatter of {predicted[0]:.2f}, and {predicted[1]:.2f} if raw")


def print_runs(runs: dict[str, sirenkit.Run]) -> None:
    """Print each run's H0 and cost, against those of the first."""
    first = next(iter(runs.values()))
    (low, median, high), deviation = (
        np.quantile(first.posterior["H0"], QUANTILES),
        first.posterior["H0"].std(),
    )
    print("| Fit | H0 | Shift of the median | Change of the width | Gradients, and per effective draw |")
    for label, run in runs.items():
        own, gradient_count = np.quantile(run.posterior["H0"], QUANTILES), run.record["gradients"]
        cost = f"{gradient_count:,}, {gradient_count / run.record['mixing']['H0']['ess']:.0f}"
        print(
            f"| {label} | {own[1]:.0f} ({own[0]:.0f} to {own[2]:.0f}) | "
            f"{(own[1] - median) / deviation:+.2f} | {np.ptp(own) / (high - low) - 1:+.0%} | {cost} |"
        )


def compare_offsets(directory: Path, catalog: Catalog) -> None:
    """Fit ``bgp`` with its edges shifted by thirds of a bin."""
    models = {"bgp": sirenkit.model("bgp")}
    models |= {f"bgp-{x}": sirenkit.binned_gp(sirenkit.Binning(mass_offset=x)) for x in (0.33, 0.67)}
    print_runs({name: fit_once(directory / f"{name}.nc", catalog, x, SAMPLER) for name, x in models.items()})


def compare_quarters(directory: Path, catalog: Catalog, model: str, seed: int) -> None:
    """Fit with all the injections, and with each of four disjoint quarters of them."""
    (events, injections), sampler = catalog, sirenkit.Sampler(chains=2, min_ess=500, max_rhat=1.03)
    order, parts = np.random.default_rng(seed).permutation(len(injections.samples)), {"all": injections}
    for index in range(4):
        samples, count = injections.samples.take(order[index::4]), injections.total_generated / 4
        parts[f"quarter-{index}"] = replace(injections, samples=samples, total_generated=count, origin=None)
    samplers = dict.fromkeys(parts, sampler) | {"all": replace(sampler, min_ess=2000)}
    runs = {
        k: fit_once(directory / f"{model}-{k}.nc", (events, x), model, samplers[k]) for k, x in parts.items()
    }
    print_runs(runs)
    points = select_draws(runs["all"].thin_draws()[1], 1000)
    h0 = np.array([point["H0"] for point in points])
    center, deviation = summarize(h0, np.zeros_like(h0))

    def compute_log_likelihood(part: sirenkit.Injections) -> Floats:
        dataset = Dataset.from_catalog(events, part).select_events([0])
        dataset = smooth_selection(dataset.injections).apply(dataset)
        return -len(events) * np.log(integrate_exactly(runs["all"].model(), dataset, points).selection.total)

    whole, *quarters = map(compute_log_likelihood, parts.values())
    shifts = [(summarize(h0, x - whole)[0] - center) / deviation for x in quarters]
    print("Shifts from reweighting the first fit, without sampling error:", np.round(shifts, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("case", choices=["sets", "offsets", "quarters"])
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--events", type=Path, help="for quarters")
    parser.add_argument("--injections", type=Path, help="for quarters")
    parser.add_argument("--model", default="bgp", help="for quarters")
    options = parser.parse_args()
    (directory := options.directory / f"seed-{options.seed}").mkdir(parents=True, exist_ok=True)
    if options.case == "quarters":
        catalog = sirenkit.read_events(options.events), sirenkit.read_injections(options.injections)
        compare_quarters(directory, catalog, options.model, options.seed)
        return
    catalog = SURVEY.simulate(sirenkit.model("plg"), NARROW_PEAK, options.seed)
    if options.case == "sets":
        compare_sets(directory, catalog, options.seed)
    else:
        compare_offsets(directory, catalog)


if __name__ == "__main__":
    main()
