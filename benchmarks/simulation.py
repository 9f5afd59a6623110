"""The slow checks of the simulator. Each prints what docs/validation.md reports.

    python benchmarks/simulation.py points      SNRs and ln L against bilby's, at the same points
    python benchmarks/simulation.py posteriors  two events against bilby with dynesty
    python benchmarks/simulation.py pp          a P-P test, with the cost and effective size of each event
    python benchmarks/simulation.py counts      expected detections, and the coverage of the injections
    python benchmarks/simulation.py scatter     the calibrated-scatter detectors against real waveforms

Set OMP_NUM_THREADS=1: costs are CPU time. `posteriors` needs dynesty==3.0.0: bilby 2.8.2 cannot run 3.2.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats

from sirenkit._internal.resampling import compute_effective_size
from sirenkit.catalog.masses import compute_chirp_mass
from sirenkit.populations.drifting import metallicity_population
from sirenkit.simulation.antenna import ExtrinsicParameters
from sirenkit.simulation.estimation import EventPosterior, estimate_posterior
from sirenkit.simulation.network import NOISE, Network
from sirenkit.simulation.scenario import load_scenario
from sirenkit.simulation.scenarios import MDC_TABLE_1
from sirenkit.simulation.selection import DetectedSources, Instrument, build_weight_fn, draw_detections
from sirenkit.simulation.waveform import Interferometer, compute_frequencies_hz, compute_strain

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "simulation"))
import bilby_twin as twin

NETWORK = Network()
WEIGHT_FN = build_weight_fn(metallicity_population(), MDC_TABLE_1)


def draw_challenge_events(
    rng: np.random.Generator, count: int, instrument: Instrument = NETWORK
) -> DetectedSources:
    """Return detections from the challenge's population."""
    pool = draw_detections(rng, instrument, 100_000)
    weight = WEIGHT_FN(pool.sources)
    return pool.take(rng.choice(len(weight), count, p=weight / weight.sum()))


def check_points(rng: np.random.Generator) -> None:
    found = draw_detections(rng, NETWORK, 200)
    sources = list(zip(found.sources.m1_det, found.sources.m2_det, found.latent_state, strict=True))
    actual = NETWORK.compute_optimal_snr(
        found.sources,
        ExtrinsicParameters.from_latent_state(found.latent_state),
    )
    expected = [
        twin.compute_optimal_snrs(NETWORK, m1, m2, latent_state, 1 / compute_frequencies_hz(m1, m2, 20)[1])
        for m1, m2, latent_state in sources
    ]
    error = np.abs(actual / expected - 1)
    print(f"SNR, 200 injections at 3 sites: median error {np.median(error):.3%}, largest {error.max():.3%}")
    actual, expected = np.hstack(
        [twin.compute_nearby_log_likelihoods(rng, NETWORK, *source, 30) for source in sources[:20]]
    )
    error = np.abs(actual - expected)
    print(f"ln L, 30 points for each of 20 injections, median {np.median(expected):.0f}: ", end="")
    print(f"median error {np.median(error):.4f}, largest {error.max():.4f}")
    print(f"Largest where the SNR is under 30: {error[found.snr[:20].repeat(30) < 30].max():.4f}")


def get_columns(result: EventPosterior) -> dict[str, np.ndarray]:
    """Return the parameters that are compared, under bilby's names where it has them."""
    samples, (x, y, z) = result.samples, result.extrinsic.direction.T
    return {
        "mass_1": samples.m1_det,
        "mass_2": samples.m2_det,
        "chirp_mass": compute_chirp_mass(samples.m1_det, samples.m2_det),
        "luminosity_distance": samples.d_l_mpc,
        "cos_iota": result.extrinsic.cos_iota,
        "dec": np.arcsin(z),
        "longitude": np.arctan2(y, x) % (2 * np.pi),
        "psi": result.extrinsic.psi % (np.pi / 2),
    }


def run_bilby(signal, chirp: float, directory: str) -> dict[str, np.ndarray]:
    """Return nested samples with IMRPhenomPv2, under the simulator's prior, with wide bounds."""
    core, gw = twin.bilby.core.prior, twin.bilby.gw.prior
    first = signal.interferometers[0].site
    arrival = twin.GPS + signal.arrival_s[0]
    priors = core.PriorDict(
        twin.NO_SPINS
        | {
            "chirp_mass": gw.UniformInComponentsChirpMass(chirp / 2, chirp * 2, name="chirp_mass"),
            "mass_ratio": gw.UniformInComponentsMassRatio(0.05, 1, name="mass_ratio"),
            "luminosity_distance": core.PowerLaw(2, 100, 10_000, name="luminosity_distance"),
            "zenith": core.Sine(),
            "azimuth": core.Uniform(0, 2 * np.pi, boundary="periodic"),
            "theta_jn": core.Sine(),
            "psi": core.Uniform(0, np.pi / 2, boundary="periodic"),
            "phase": core.Uniform(0, 2 * np.pi),
            f"{first}_time": core.Uniform(arrival - 0.04, arrival + 0.04),
        }
    )
    likelihood = twin.build_likelihood(
        signal, "IMRPhenomPv2", 1024, priors=priors, phase_marginalization=True,
        distance_marginalization=True, distance_marginalization_lookup_table=f"{directory}/table.npz",
        time_reference=first, reference_frame=[one.site for one in signal.interferometers[:2]],
    )  # fmt: skip
    result = twin.bilby.run_sampler(
        likelihood, priors, sampler="dynesty", nlive=300, sample="acceptance-walk", naccept=10, seed=1,
        outdir=directory, resume=False, check_point=False, save=False, print_progress=False,
    )  # fmt: skip
    rows = []
    for row in result.posterior.to_dict("records"):
        row |= likelihood.get_sky_frame_parameters(row)
        rows.append(likelihood.generate_posterior_sample_from_marginalized_likelihood(row))
    table = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    m1, m2 = twin.bilby.gw.conversion.chirp_mass_and_mass_ratio_to_component_masses(
        table["chirp_mass"], table["mass_ratio"]
    )
    longitude = (table["ra"] - twin.greenwich_mean_sidereal_time(twin.GPS)) % (2 * np.pi)
    return table | {"mass_1": m1, "mass_2": m2, "cos_iota": np.cos(table["theta_jn"]), "longitude": longitude}


def check_posteriors(rng: np.random.Generator) -> None:
    found = draw_challenge_events(rng, 50)
    chirp = compute_chirp_mass(found.sources.m1_det, found.sources.m2_det)
    with tempfile.TemporaryDirectory() as directory:
        for sites in (3, 2):
            index = np.flatnonzero((found.latent_state["on"].sum(axis=1) == sites) & (chirp > 25))[0]
            m1, m2 = found.sources.m1_det[index], found.sources.m2_det[index]
            signal = NETWORK.simulate_signal(rng, m1, m2, found.latent_state[index])
            start = time.process_time()
            actual = get_columns(
                estimate_posterior(rng, signal, NETWORK.proposal, 0.0, 3000)
            )  # bilby knows no threshold
            middle = time.process_time()
            expected = run_bilby(signal, chirp[index], directory)
            ratio = (time.process_time() - middle) / (middle - start)
            print(f"{m1:.1f} + {m2:.1f} Msun, {sites} sites, SNR {found.snr[index]:.1f}: ", end="")
            print(f"bilby took {ratio:.0f} times as long, for {len(expected['dec'])} samples")
            for name, values in actual.items():
                both = [np.percentile(x, [5, 50, 95]).round(2) for x in (values, expected[name])]
                distance = stats.ks_2samp(values, expected[name]).statistic
                print(f"  {name:20} ours {both[0]}  bilby {both[1]}  KS distance {distance:.3f}", flush=True)


def check_pp(rng: np.random.Generator) -> None:
    """Test the ranks of the truths among samples that are reweighted from their prior to the population."""
    found, ranks, seconds, sizes, widths = draw_challenge_events(rng, 200), [], [], [], []
    truths = get_columns(
        EventPosterior(
            found.sources,
            ExtrinsicParameters.from_latent_state(found.latent_state),
            0,
        )
    )
    for index, latent_state in enumerate(found.latent_state):
        start = time.process_time()
        signal = NETWORK.simulate_signal(rng, truths["mass_1"][index], truths["mass_2"][index], latent_state)
        result = estimate_posterior(rng, signal, NETWORK.proposal, NETWORK.threshold, 3000)
        seconds.append(time.process_time() - start)
        sizes.append(result.effective_size)
        weight, values = WEIGHT_FN(result.samples), get_columns(result)
        ranks.append([np.average(values[name] < truths[name][index], weights=weight) for name in truths])
        widths.append([np.log(values[name]).std() for name in list(truths)[:4]])
    p_values = [stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks)]
    print("KS p-values:", {name: round(float(p), 3) for name, p in zip(truths, p_values, strict=True)})
    print(f"Fisher's combination: {stats.combine_pvalues(p_values).pvalue:.3f}")
    print("Fraction inside 90% intervals:", (np.abs(np.array(ranks) - 0.5) < 0.45).mean(axis=0))
    print(f"CPU seconds an event: median {np.median(seconds):.2f}, maximum {max(seconds):.2f}")
    print(f"Effective samples: median {np.median(sizes):.0f}, minimum {min(sizes):.0f}")
    print("Median deviation of ln m1, ln m2, ln chirp mass and ln d_L:", np.median(widths, axis=0).round(3))


def check_counts(rng: np.random.Generator) -> None:
    for noise in NOISE:
        start = time.process_time()
        found = draw_detections(rng, Network(noise), 100_000)
        print(f"{noise}: 100,000 injections in {time.process_time() - start:.1f} CPU seconds")
        for change in [{}, {"d": 1.28}, {"H0": 10.0}, {"H0": 250.0}][: 4 if noise == "O4" else 1]:
            weight = build_weight_fn(metallicity_population(), {**MDC_TABLE_1, **change})(found.sources)
            print(
                f"  Table 1 {change or ''}: {2 * weight.sum() / found.generated_count:.0f} in two years, ",
                end="",
            )
            print(f"{compute_effective_size(weight):.0f} effective injections")


def check_scatter(rng: np.random.Generator) -> None:
    quick, design = (load_scenario(name).instrument for name in ("mdc-quick", "bgp-validation"))
    found = draw_challenge_events(rng, 1000, quick)
    widths = []
    for index in range(1000):
        m1, m2, d_l_mpc, *_ = vars(found.sample_posterior(rng, index, 1000)).values()
        widths.append(np.log([m1, m2, compute_chirp_mass(m1, m2), d_l_mpc]).std(axis=1))
    print(
        "mdc-quick: median deviation of ln m1, ln m2, ln chirp mass and ln d_L:",
        np.median(widths, axis=0).round(3),
    )
    for instrument in (quick, NETWORK):
        pool = draw_detections(rng, instrument, 100_000)
        weight = WEIGHT_FN(pool.sources)
        mean_mpc = np.average(pool.sources.d_l_mpc, weights=weight)
        expected = 2 * weight.sum() / pool.generated_count
        print(f"{type(instrument).__name__}: {expected:.0f} events at a mean of {mean_mpc:.0f} Mpc")
    chirp, frequency = np.array([5.0, 10, 30, 60, 100]), np.arange(10, 1024, 0.1)
    mass, psd = chirp * 2**0.2, Interferometer("H1", "aLIGODesignSensitivityT1800044").compute_psd(frequency)
    real = np.sqrt(0.4 * np.abs(compute_strain(mass, mass, frequency)) ** 2 @ (1 / psd))
    print(
        f"bgp-validation: range over that of one design LIGO at chirp masses {chirp}:",
        (design.compute_unit_snr_distance_mpc(mass, mass) / real).round(3),
    )


if __name__ == "__main__":
    checks = {
        "points": check_points,
        "posteriors": check_posteriors,
        "pp": check_pp,
        "counts": check_counts,
        "scatter": check_scatter,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=checks)
    checks[parser.parse_args().check](np.random.default_rng(0))
