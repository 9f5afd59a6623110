"""Time sirenkit and its peers on the same simulated catalogues, and print the tables in Markdown.

    make benchmark

A peer's fit would take days, so its time is an extrapolation: the time of its gradient, times the gradients
that NumPyro's default NUTS needs on sirenkit's posterior. `--check` compares that with a real fit by
cosmopyro, of 20 events. The peers are installed into an environment of their own, in the directory.
"""

import argparse
import json
import subprocess
import time
import timeit
import venv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from fits import SURVEYS, Case, format_row, load_or_run, prepare_catalog, print_header, read_catalog
from numpyro.distributions import biject_to
from peers import CHECK_ITERATIONS, run_nuts

import sirenkit
from sirenkit._internal.parallel import jit_single_threaded
from sirenkit._internal.types import Floats, Params
from sirenkit.inference.monte_carlo import MonteCarloInputs
from sirenkit.inference.posterior import Posterior
from sirenkit.inference.target import PosteriorTarget, TargetData
from sirenkit.likelihood.binding import bind_catalog
from sirenkit.likelihood.estimators.compression import Compression

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
PEERS = {"plg": ("cosmopyro-plg", "chimera-plg"), "bgp": ("cosmopyro-gp",)}
NUTS_ITERATIONS = 500  # of warm-up, and then of sampling, in the one chain that is measured


def install_peers(directory: Path) -> Path:
    """Return the interpreter of an environment that has the pinned peers."""
    python = directory / "bin" / "python"
    if not python.exists():
        venv.create(directory, with_pip=True, symlinks=True)
    subprocess.run(
        [python, "-m", "pip", "install", "-qr", BENCHMARK_DIRECTORY / "peer-requirements.txt"], check=True
    )
    return python


def run_peer(python: Path, peer: str, catalog: Path, *options: str) -> dict[str, Any]:
    """Return what peers.py reports."""
    files = [f"--{name}={catalog}/{name}.h5" for name in ("events", "injections")]
    command = [str(python), str(BENCHMARK_DIRECTORY / "peers.py"), peer, *files, "--repeats=3", *options]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def get_position(posterior: Posterior, truth: Params) -> Floats:
    """Return the position with the true values, and 0 in every other coordinate."""
    position = np.zeros(posterior.size)
    for i, (name, prior) in enumerate(posterior.free.items()):
        if name in truth and name != posterior.model.amplitude:
            position[i] = biject_to(prior.support).inv(truth[name])
    return position


def compute_potential(posterior: Posterior, position: Any, data: TargetData) -> jax.Array:
    return PosteriorTarget(posterior).evaluate(position, data)[0]


def time_gradient_ms(
    model: sirenkit.Model,
    data: TargetData,
    truth: Params,
    repeats: int = 300,
    timer: Callable[[], float] = time.perf_counter,
) -> float:
    """Return the time of the posterior's value and gradient, guards included, from Python on one core."""
    posterior = Posterior(model, sirenkit.Guards())
    position = get_position(posterior, truth)
    arguments = jax.device_put(position), data._replace(normalization=jax.device_put(data.normalization))
    potential_fn = partial(compute_potential, posterior)
    compiled = jit_single_threaded(jax.value_and_grad(potential_fn)).lower(*arguments).compile()
    if not all(np.isfinite(part).all() for part in compiled(*arguments)):
        raise SystemExit("the density or its gradient is not finite")
    return 1e3 * min(
        timeit.repeat(
            lambda: jax.block_until_ready(compiled(*arguments)), timer=timer, number=1, repeat=repeats
        )
    )


def measure_nuts(
    catalog: Path, name: str, truth: Params, iteration_count: int
) -> tuple[float, dict[str, Any]]:
    """Return the milliseconds of sirenkit's gradient, and the cost of a chain of NUTS that uses it."""
    model, dataset = bind_catalog(*read_catalog(catalog), name)
    dataset = MonteCarloInputs.prepare(dataset, smooth=True).dataset
    data = TargetData(Compression.choose(model, dataset).build(model, dataset), dataset.normalization)
    posterior = Posterior(model, sirenkit.Guards())
    potential_fn = partial(compute_potential, posterior, data=data)
    chain = run_nuts(potential_fn, get_position(posterior, truth), iteration_count, jit_single_threaded)
    return time_gradient_ms(model, data, truth), chain


def print_ratios(options: argparse.Namespace, python: Path) -> None:
    names = "Fit (s)", "Gradient (ms)", "Peer", "Its gradient (ms)", "Gradients of NUTS", "Ratio"
    print_header("Model", "Events", *names)
    for size in options.events:
        catalog, sampler = prepare_catalog(options.directory, size, options.seed), sirenkit.Sampler()
        for model in options.models:
            if (fit := load_or_run(options, Case(str(catalog), model, seed=1)))["outcome"] != "converged":
                raise SystemExit(f"the fit of {model} to {size} events {fit['outcome']}")
            own_ms, chain = measure_nuts(catalog, model, SURVEYS[size][1], NUTS_ITERATIONS)
            count = sampler.chains * chain["warmup_gradients"]
            count += sampler.min_ess * chain["sampling_gradients"] / chain["ess"]
            for peer in PEERS[model]:
                peer_ms = run_peer(python, peer, catalog)["value_and_grad_ms"]
                cells = f"{fit['seconds']:.0f}", f"{own_ms:.2g}", peer, f"{peer_ms:.0f}", f"{count:,.0f}"
                print(
                    format_row(model, size, *cells, f"{count * peer_ms / 1e3 / fit['seconds']:.0f}"),
                    flush=True,
                )


def print_check(options: argparse.Namespace, python: Path) -> None:
    catalog = prepare_catalog(options.directory, "20", options.seed)
    own = measure_nuts(catalog, "plg", SURVEYS["20"][1], CHECK_ITERATIONS)[1]
    peer = run_peer(python, "cosmopyro-plg", catalog, "--fit")
    print_header("Chain", "Gradients", "ESS(H0)", "Time (s)")
    for label, chain in {"extrapolated": own, "real": peer["chain"]}.items():
        count = chain["warmup_gradients"] + chain["sampling_gradients"]
        seconds = count * peer["value_and_grad_ms"] / 1e3 if chain is own else chain["seconds"]
        print(format_row(label, f"{count:,}", f"{chain['ess']:.0f}", f"{seconds:.0f}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="that of fits.py, whose catalogues and fits are reused")
    parser.add_argument("--events", nargs="+", choices=SURVEYS, default=["69", "222"])
    parser.add_argument("--models", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seed", type=int, default=31, help="of the catalogues")
    parser.add_argument("--check", action="store_true", help="compare the extrapolation with a real fit")
    options = parser.parse_args(namespace=argparse.Namespace(timeout=7200))
    (print_check if options.check else print_ratios)(options, install_peers(options.directory / "peers"))


if __name__ == "__main__":
    main()
