"""Compare a run's evidence with that of annealing, and of a nested sampler.

    python benchmarks/evidence.py ../shared/gwtc3 plg.nc [--nested nautilus]

The run is of a built-in model with default, independent priors.
The nested sampler uses the compressed likelihood.
"""

import argparse
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import dynesty
import jax
import jax.numpy as jnp
import numpy as np
from fits import read_catalog

import sirenkit
from sirenkit._internal.parallel import jit_single_threaded


def run_nested_sampler(
    run: sirenkit.Run, catalog: Any, name: str, live_count: int
) -> tuple[int, float, float]:
    """Return the number of calls, ln Z and its error. Beyond the guards the likelihood is zero."""
    model = sirenkit.model(run.record["model"])
    ln_l_fn = sirenkit.build_likelihood(*catalog, model, guards=sirenkit.Guards(), compress=run)

    @jit_single_threaded
    def evaluate(quantiles: jax.Array) -> jax.Array:
        value = ln_l_fn(
            {key: prior.icdf(q) for (key, prior), q in zip(model.priors.items(), quantiles, strict=True)}
        )
        return jnp.where(jnp.isnan(value), -jnp.inf, value)

    if name == "nautilus":
        sampler = import_module(name).Sampler(
            np.copy, lambda x: float(evaluate(x)), len(model.priors), n_live=live_count, n_networks=1, seed=1
        )
        sampler.run(n_eff=1000, discard_exploration=True, verbose=True)
        return sampler.n_like, sampler.log_z, sampler.n_eff**-0.5
    settings = {"nlive": live_count, "sample": "rwalk", "walks": 50, "rstate": np.random.default_rng(1)}
    sampler = dynesty.NestedSampler(lambda x: float(evaluate(x)), np.copy, len(model.priors), **settings)
    sampler.run_nested()
    return sampler.results.ncall.sum(), sampler.results.logz[-1], sampler.results.logzerr[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("run", type=sirenkit.load_run)
    parser.add_argument("--live-points", type=int, default=1000)
    parser.add_argument("--nested", choices=["dynesty", "nautilus"], help="the second needs nautilus-sampler")
    parser.add_argument("--seeds", type=int, nargs="*", default=[1], help="of the annealing")
    options = parser.parse_args()
    run, catalog = options.run, read_catalog(options.directory)
    print(f"The fit, in {run.record['seconds']:.0f} s: {run.record['evidence']}")
    for seed in options.seeds:
        start, bare = time.perf_counter(), replace(run, record={**run.record, "evidence": None})
        result = sirenkit.evidence(bare, *catalog, seed=seed)
        print(f"Annealing, in {time.perf_counter() - start:.0f} s: {result}", flush=True)
    if options.nested:
        calls, value, error = run_nested_sampler(run, catalog, options.nested, options.live_points)
        print(f"{options.nested}, in {calls:,} calls: {value:.2f} +- {error:.2f}")


if __name__ == "__main__":
    main()
