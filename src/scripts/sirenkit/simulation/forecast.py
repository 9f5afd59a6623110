"""What another network would detect of a fitted population, and how well it would then measure H0.

The precision is a Fisher forecast. The scores of simulated events, with their measurement errors and the
selection term, update the covariance of the run's posterior.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

from sirenkit._internal.arguments import require_type
from sirenkit._internal.parallel import jit_single_threaded, map_in_threads
from sirenkit._internal.types import Arrays, Floats, Params
from sirenkit._internal.validation import check_range, check_seed
from sirenkit.catalog.dataset import Dataset
from sirenkit.likelihood.estimators.compression import Compression
from sirenkit.likelihood.poisson import Estimator, compute_event_terms
from sirenkit.populations import Model
from sirenkit.populations.equivalent import compute_lcdm_h0
from sirenkit.results.run import Run, summarize_draws
from sirenkit.results.tables import Column, Result, Table
from sirenkit.simulation.scenario import load_scenario
from sirenkit.simulation.scenarios import SCENARIOS
from sirenkit.simulation.selection import (
    DetectedSources,
    Instrument,
    build_weight_fn,
    check_weights,
    draw_detections,
)

_INJECTION_COUNT, _SAMPLE_COUNT = 100_000, 1000
_COUNT_DRAW_COUNT, _FISHER_DRAW_COUNT = 200, 20
_SPANS = np.geomspace(0.01, 10, 13)  # of the observing time, for a curve


def _resolve_instrument(network: Instrument | str | Path) -> Instrument:
    if not isinstance(network, str | Path):
        return network
    if Path(network).suffix or str(network).lower() in SCENARIOS:
        return load_scenario(network).instrument
    return import_module("sirenkit.simulation.network").Network(str(network))  # needs the `simulate` extra


def _compute_errors(
    model: Model, dataset: Dataset, draws: Arrays, points: list[Params], event_weights: Floats
) -> Floats:
    """Return H0's standard deviation at each point and each of ``_SPANS``, given the events' counts."""
    names = [
        name
        for name in model.parameter_shapes
        if name != model.amplitude and np.ptp(draws[name], axis=0).any()
    ]
    offsets = np.column_stack([draws[name] - draws[name].mean(axis=0) for name in names]) / np.sqrt(
        len(draws["H0"])
    )
    compression = Compression.choose(model, dataset).center(draws, compute_lcdm_h0(model, dataset, draws))
    estimator, h0 = compression.build(model, dataset), offsets[:, names.index("H0")]

    @jit_single_threaded
    def compute_scores(params: Params, estimator: Estimator) -> list[Array]:
        def compute_terms(values: list[Array]) -> Array:
            integrals = estimator.integrate(model, {**params, **dict(zip(names, values, strict=True))})
            return compute_event_terms(integrals.events.total, integrals.selection.total)

        terms, pullback_fn = jax.vjp(compute_terms, [params[name] for name in names])
        return jax.lax.map(pullback_fn, np.eye(len(terms)))[0]

    def compute_row(index: int) -> Floats:
        scores, weights = np.column_stack(compute_scores(points[index], estimator)), event_weights[index]
        scores = np.where(weights[:, None] > 0, scores, 0.0)
        scores = (scores - np.average(scores, 0, weights)) * np.sqrt(weights)[:, None]
        values, vectors = np.linalg.svd(scores @ offsets.T, full_matrices=False)[1:]
        return np.sqrt(h0 @ h0 - (1 - 1 / (1 + np.outer(_SPANS, values**2))) @ (vectors @ h0) ** 2)

    return np.array(map_in_threads(compute_row, range(len(points))))


def _simulate_dataset(pool: DetectedSources, index: Any, rng: np.random.Generator, progress: bool) -> Dataset:
    chosen = pool.take(index)
    rows = tqdm(range(len(index)), "Measuring", unit="event", disable=not progress or None)
    posteriors = [chosen.sample_posterior(rng, row, _SAMPLE_COUNT) for row in rows]
    return Dataset.from_catalog(chosen.to_events(tuple(map(str, index)), posteriors), pool.to_injections(1.0))


def forecast(
    run: Run,
    network: Instrument | str | Path,
    years: float = 1.0,
    model: Model | str | None = None,
    *,
    simulated_events: int = 300,
    seed: int = 0,
    progress: bool = True,
) -> Result:
    """Return the median and 68% interval, over the posterior, of the ``detections`` and of ``h0_error``.

    That is H0's standard deviation from the run's events and the new ones together, in km/s/Mpc. ``curve``
    has it against the observing time. Spins are ignored.

    Args:
        run: A converged run.
        network: A name such as ``"O4"``, ``"A+"`` or ``"ET"``, a scenario, a ``Network`` or a ``Detector``.
        years: The observing time.
        model: The model that was fitted, if it is not built in.
        simulated_events: How many are measured to estimate the information that one event carries.
        seed: The random seed.
        progress: Whether to show a progress bar on a terminal.
    """
    require_type("run", run, Run)
    check_range("years", years, 1e-4, 1e4)
    check_range("simulated_events", simulated_events, 30, 2000, integer=True)
    check_seed(seed)
    draws, population = (
        run.thin_draws()[1],
        run.restore_model(run.check_model(model)).marginalize().get_cache_key(),
    )
    rng, instrument = np.random.default_rng(seed), _resolve_instrument(network)
    pool = draw_detections(rng, instrument, _INJECTION_COUNT)
    index = np.linspace(0, len(draws["H0"]) - 1, _COUNT_DRAW_COUNT).astype(int)
    points: list[Params] = [{name: values[i] for name, values in draws.items()} for i in index]
    weight_fn = build_weight_fn(population, points[0])
    weights = (
        np.array(map_in_threads(lambda x: weight_fn(pool.sources, x), points)) * years / pool.generated_count
    )
    check_weights(population, proposal := weights.mean(axis=0), min_effective_size=simulated_events)
    expected, stride = weights.sum(axis=1), _COUNT_DRAW_COUNT // _FISHER_DRAW_COUNT
    entries: dict[str, Any] = {"detections": summarize_draws(rng.poisson(expected.repeat(20)).astype(float))}
    entries["expected_detections"] = summarize_draws(expected)
    rows = [{"name": "Detections"} | entries["detections"]]
    if np.ptp(draws["H0"]):
        chosen = rng.choice(len(proposal), int(simulated_events), p=proposal / proposal.sum())
        ratios = weights[::stride, chosen] / proposal[chosen]
        multiplicity = ratios * (expected[::stride] / ratios.sum(axis=1))[:, None]
        errors = _compute_errors(
            population, _simulate_dataset(pool, chosen, rng, progress), draws, points[::stride], multiplicity
        )
        curve = [
            {"years": float(span * years)} | summarize_draws(x)
            for span, x in zip(_SPANS, errors.T, strict=True)
        ]
        entries |= {"h0_error": summarize_draws(errors[:, np.isclose(_SPANS, 1)]), "curve": curve}
        entries["current_h0_error"] = float(draws["H0"].std())
        rows.append({"name": "Error of H0 (km/s/Mpc)"} | entries["h0_error"])
    columns = {"name": Column("")} | {
        k: Column(x, ".4g") for k, x in (("median", "Median"), ("low", "16%"), ("high", "84%"))
    }
    title = f"Forecast for {years:g} yr of {network}, from {run.describe_fit()}"
    entries |= {"network": str(network), "years": float(years), "simulated": run.record["simulated"]}
    return Result(entries, Table(title, columns, rows))
