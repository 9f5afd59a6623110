"""Repeat the LVK's GWTC-3 fit of masses, spins and rate, and compare its medians and its time.

    python benchmarks/lvk_population.py ../shared/gwtc3-spins run.nc

The directory has events.h5 and injections_large.h5, with spins, and lvk_default_hyperposterior.h5.
gwpopulation's time is an extrapolation: that of its likelihood, times the calls of a nested sampler.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import h5py
import jax
import numpy as np
from fits import format_row, print_header
from pandas import DataFrame
from scipy.special import softmax

import sirenkit
from sirenkit.likelihood.binding import bind_catalog
from sirenkit.likelihood.estimators.exact import integrate_exactly
from sirenkit.populations.priors import build_uniform_priors

LVK_NAMES = {"lambda_peak": "lam", "mu_g": "mpp", "sigma_g": "sigpp", "gamma": "lamb", "R0": "rate"}
PRIORS = {"H0": 67.74, "Om0": 0.3075} | build_uniform_priors(
    alpha=(-4, 12),
    beta=(-2, 7),
    mmin=(2, 10),
    mmax=(30, 100),
    mu_g=(20, 50),
    sigma_g=(1, 10),
    gamma=(-10, 10),
)
# The LVK kept only draws with as many effective samples of each event as there are events. This guard's
# penalty starts there, so the draws beyond it have their hard limit.
LVK_MIN_NEFF = 69
GUARDS = sirenkit.Guards(event_neff=LVK_MIN_NEFF * np.exp(-0.4))
MODEL = sirenkit.model("plg+power-law+default-spins").with_priors(**PRIORS)


def time_gwpopulation(
    events: sirenkit.Events, injections: sirenkit.Injections, points: list[dict[str, float]]
) -> tuple[float, list[float]]:
    """Return the seconds of one call of its compiled JAX likelihood, and ln L at each point."""
    import gwpopulation
    from bilby.hyper.model import Model
    from gwpopulation.experimental.jax import JittedLikelihood
    from gwpopulation.models import mass, redshift, spin

    gwpopulation.set_backend("jax")

    def to_columns(samples: sirenkit.Samples) -> dict[str, Any]:
        z, _ = map(np.asarray, MODEL.cosmology.redshift_and_volume(samples.d_l_mpc, PRIORS))
        slope = (
            np.asarray(
                MODEL.cosmology.luminosity_distance_mpc(z + 1e-6, PRIORS)
                - MODEL.cosmology.luminosity_distance_mpc(z, PRIORS)
            )
            / 1e-6
        )
        prior = samples.prior * samples.columns["spin_prior"] * samples.m1_det * (1 + z) * slope
        spins = {name: samples.columns[name] for name in MODEL.columns}
        return spins | {
            "mass_1": samples.m1_det / (1 + z),
            "mass_ratio": samples.m2_det / samples.m1_det,
            "redshift": z,
            "prior": prior,
        }

    def build_model() -> Any:
        parts = [mass.SinglePeakSmoothedMassDistribution(cache=False), redshift.PowerLawRedshift(z_max=2.3)]
        return Model(
            [*parts, spin.iid_spin_magnitude_beta, spin.iid_spin_orientation_gaussian_isotropic], cache=False
        )

    found = {name: jax.numpy.asarray(x) for name, x in to_columns(injections.samples).items()}
    selection = gwpopulation.vt.ResamplingVT(
        build_model(),
        found | {"total_generated": injections.total_generated},
        len(events),
        enforce_convergence=False,
    )
    posteriors = [DataFrame(to_columns(samples)) for _, samples in events.items()]
    likelihood = JittedLikelihood(
        gwpopulation.hyperpe.HyperparameterLikelihood(posteriors, build_model(), selection_function=selection)
    )
    points = [
        gwpopulation.conversions.convert_to_beta_parameters(point | {"amax": 1.0, "mu_spin": 1.0})[0]
        for point in points
    ]
    likelihood.log_likelihood_ratio(points[0])
    start = time.perf_counter()
    values = [float(likelihood.log_likelihood_ratio(point)) for point in points]
    return (time.perf_counter() - start) / len(points), values


def reweight_published(
    events: sirenkit.Events, injections: sirenkit.Injections, published: dict[str, Any]
) -> tuple[Any, Any]:
    """Return the weights that take the LVK's draws to our likelihood, and each one's least N_eff."""
    model, dataset = bind_catalog(events, injections, MODEL)
    columns = {
        name: published[key] for name in model.priors if (key := LVK_NAMES.get(name, name)) in published
    }
    points = [PRIORS | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    sums, selection = integrate_exactly(model, dataset, points)
    log_weights = np.log(sums.total / selection.total[:, None]).sum(axis=1) - published["log_likelihood"]
    return softmax(log_weights), (sums.total**2 / sums.squares).min(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("run", type=Path, help="the run file, which is fitted unless it exists")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--calls", type=float, required=True, help="of a nested sampler, as from evidence.py")
    options = parser.parse_args()
    events = sirenkit.read_events(options.directory / "events.h5")
    injections = sirenkit.read_injections(options.directory / "injections_large.h5")
    if not options.run.exists():
        sirenkit.fit(events, injections, MODEL, guards=GUARDS, seed=options.seed).save(options.run)
    run = sirenkit.load_run(options.run)
    with h5py.File(options.directory / "lvk_default_hyperposterior.h5") as file:
        published = {name: values[()] for name, values in file.items()}
    is_kept = run.stats["min_event_neff"] >= LVK_MIN_NEFF
    weights, neff = reweight_published(
        events, injections, published := {k: x[::5] for k, x in published.items()}
    )
    print(f"{np.mean(neff < LVK_MIN_NEFF):.0%} of the LVK's draws fail its own cut with these samples\n")
    print_header(
        "Parameter",
        "Median",
        "The LVK's",
        "Difference in its standard deviations",
        "For its draws, reweighted",
    )
    for name in run.record["mixing"]:
        ours, theirs = np.median(run.posterior[name][is_kept]), published[LVK_NAMES.get(name, name)]
        medians = ours, np.quantile(theirs, 0.5, weights=weights, method="inverted_cdf")
        differences = (f"{(x - np.median(theirs)) / theirs.std():+.2f}" for x in medians)
        print(format_row(name, f"{ours:.3g}", f"{np.median(theirs):.3g}", *differences))

    draws = run.thin_draws()[1]
    points = [{name: float(x[i]) for name, x in draws.items()} for i in range(0, len(draws["H0"]), 25)]
    seconds, values = time_gwpopulation(
        events, injections, [{LVK_NAMES.get(k, k): x for k, x in p.items()} for p in points]
    )
    ln_l_fn = sirenkit.build_likelihood(events, injections, MODEL)
    # With ln L = N ln R0 - S R0 + c, two rates give S, and then gwpopulation's rate-free c - N ln S.
    first, second = (np.array([ln_l_fn(point | {"R0": rate}) for point in points]) for rate in (1.0, 2.0))
    selection = first - second + len(events) * np.log(2)
    scatter = np.std(first + selection - len(events) * np.log(selection) - values)
    print(
        f"\nln L differs from gwpopulation's by {scatter:.3f} (rms), where it varies by {np.std(values):.1f}"
    )
    ratio = seconds * options.calls / run.record["seconds"]
    print(
        f"The fit took {run.record['seconds']:.0f} s, and "
        f"gwpopulation {1e3 * seconds:.0f} ms a call: {ratio:.0f} times as long"
    )


if __name__ == "__main__":
    main()
