"""Measure the coverage of the limits of ``check_evolution`` on catalogues with known drifts.

    python benchmarks/drift_limits.py results.jsonl mdc-control-quick --known both none
    python benchmarks/drift_limits.py results.jsonl all_masses --size 0.5 --known both none
    python benchmarks/drift_limits.py results.jsonl mdc-quick --known both h0

A case is a scenario, or a drift that is added to ``mdc-control-quick``. The expected bias of H0 is exact for
that static scenario, and for ``mdc-quick`` it is the median over maximum-likelihood fits of ``plg``. Each
finished catalogue is a line of the file, so that an interrupted run resumes.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

import sirenkit
from sirenkit.catalog.dataset import Dataset
from sirenkit.ensemble import SimulatedCatalog, build_simulator
from sirenkit.simulation import Scenario, load_scenario

DRIFTS = ("all_masses", "mass_slope", "mass_ratio")
EVOLVING, STATIC = "mdc-quick", "mdc-control-quick"
MODEL = sirenkit.model("plg")
FIXED = {"R0": 1.0, "mmax": 200.0}  # the amplitude cancels, and a sharp edge has no gradient


def build_scenario(case: str, size: float) -> Scenario:
    """The scenario ``case``, or the static one with the drift ``case`` of this size per unit of ln(1 + z)."""
    if case not in DRIFTS:
        return load_scenario(case)
    static = load_scenario(STATIC)

    def evaluate_rate(s: sirenkit.Sources, params: dict[str, Any]) -> jax.Array:
        scale = (1 + s.z) ** (size if case == "all_masses" else 0.0)
        sources = sirenkit.Sources.from_values(s.m1 / scale, s.m2 / scale, s.z)
        tilt = {"mass_slope": jnp.log(s.m1 / 40), "mass_ratio": s.m2 / s.m1 - 0.7}.get(case, 0.0)
        return static.model.evaluate_unit_rate(sources, params) / scale**2 * (1 + s.z) ** (size * tilt)

    model = sirenkit.Population("drifting", static.model.priors, evaluate_rate, reusable=True)
    return replace(static, model=model)


@jax.jit
@jax.value_and_grad
def compute_objective(params: dict[str, Any], events: Any, injections: Any) -> jax.Array:
    """Minus ln L of ``MODEL``. The first axis of the samples is ln m1, ln m2, the distance and the weight."""
    event_sums, selection = (
        (MODEL.compute_detector_density(*jnp.exp(x[:2]), x[2], params | FIXED) * x[3]).sum(axis=-1)
        for x in (events, injections)
    )
    return -jnp.log(event_sums / selection + 1e-30).sum()


def fit_static_bias(catalog: SimulatedCatalog, om0: float | None) -> float:
    """The bias of H0 at the maximum likelihood of ``MODEL``, with Om0 fixed unless it is None."""
    *events, injections = (np.array(x[:4]) for x in Dataset.from_catalog(*catalog[:2]).groups)
    bounds = {name: (prior.low, prior.high) for name, prior in MODEL.priors.items() if name not in FIXED}
    bounds |= {"H0": (10.0, 500.0)} | ({} if om0 is None else {"Om0": (om0, om0)})
    scale, stacked = np.array([high for _, high in bounds.values()]), np.stack(events, axis=1)

    def evaluate_scaled(x: Any) -> tuple[float, Any]:
        value, gradient = compute_objective(dict(zip(bounds, x * scale, strict=True)), stacked, injections)
        return float(value), np.array([gradient[name] for name in bounds]) * scale

    start = np.array([load_scenario(STATIC).truth[name] for name in bounds]) / scale
    scaled_bounds = np.array(list(bounds.values())) / scale[:, None]
    result = minimize(
        evaluate_scaled, start, jac=True, bounds=scaled_bounds, tol=1e-7, options={"maxcor": 30}
    )
    return result.x[0] * scale[0] / catalog.truth["H0"] - 1


def compute_limits(catalog: SimulatedCatalog, cosmology: dict[str, float]) -> dict[str, Any]:
    """The limits on each drift and on the bias of H0, or the error that stopped the test."""
    try:
        check = sirenkit.check_evolution(catalog.events, catalog.injections, **cosmology)
    except sirenkit.SirenkitError as error:
        return {"error": str(error)}
    return {**check.drift_limits, "h0_bias": check.h0_bias_limits}


def print_coverage(label: str, intervals: list[Any], expected: float) -> None:
    """Print how many intervals contain ``expected``, and their median limits."""
    limits = np.array(intervals, dtype=float)
    low, high = np.where(np.isnan(limits), [-np.inf, np.inf], limits).T
    print(
        f"{label}: {np.sum((low <= expected) & (expected <= high))} of {len(low)} contain {expected:.3g}, "
        f"{np.sum(high < expected)} lie below; median limits {np.median(low):+.2f} to {np.median(high):+.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("case", choices=[*DRIFTS, EVOLVING, STATIC])
    parser.add_argument("--size", type=float, default=0.0, help="the drift per unit of ln(1 + z)")
    parser.add_argument(
        "--known", nargs="+", choices=["both", "h0", "none"], default=["both"], help="of H0, Om0"
    )
    parser.add_argument("--h0-factor", type=float, default=1.0, help="the known H0 over the simulated one")
    parser.add_argument("--catalogues", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1000, help="the seed of the first catalogue")
    options = parser.parse_args()
    settings = {name: getattr(options, name) for name in ("case", "size", "known", "h0_factor", "seed")}
    sizes = {"years": None, "n_events": 222, "samples_per_event": 300, "n_injections": 20_000}
    scenario = replace(build_scenario(options.case, options.size), **sizes)
    h0, om0 = options.h0_factor * scenario.truth["H0"], scenario.truth["Om0"]
    cosmologies = {"both": {"h0": h0, "om0": om0}, "h0": {"h0": h0}, "none": {}}
    with options.results.open("a+", buffering=1) as file:
        file.seek(0)
        results = [row for row in map(json.loads, file) if settings.items() <= row.items()]
        for index in range(len(results), options.catalogues):
            catalog = build_simulator(scenario, options.seed + index)(0)  # with its own injections
            result = {name: compute_limits(catalog, cosmologies[name]) for name in options.known}
            if options.case == EVOLVING:
                for name, row in result.items():
                    row["static_bias"] = fit_static_bias(catalog, cosmologies[name].get("om0"))
            results.append(settings | result)
            print(json.dumps(results[-1]), file=file)

    for name in options.known:
        rows = [result[name] for result in results if "error" not in result[name]]
        print(f"Known: {name}. {len(results) - len(rows)} of {len(results)} catalogues have no verdict")
        if not rows:
            continue
        if options.case == EVOLVING:
            expected = {"h0_bias": np.median([row["static_bias"] for row in rows])}
        elif options.h0_factor != 1:
            expected = {"h0_bias": 1 / options.h0_factor - 1}
        elif options.case in (STATIC, "all_masses"):
            expected = dict.fromkeys(rows[0], 0.0) | {"all_masses": options.size}
            expected = {key: x for key, x in expected.items() if key != "h0_bias" or not options.size}
        else:
            expected = {options.case: options.size}
        for key, value in expected.items():
            print_coverage(f"  {key}", [row[key] for row in rows], value)


if __name__ == "__main__":
    main()
