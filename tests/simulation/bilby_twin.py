"""The same sources and data, set up in bilby. The tests and benchmarks/simulation.py share this."""

import bilby
import numpy as np
from bilby_cython.time import greenwich_mean_sidereal_time

from sirenkit.simulation.antenna import ExtrinsicParameters
from sirenkit.simulation.estimation import estimate_posterior
from sirenkit.simulation.signal import MatchedFilter

GPS = 1_400_000_000.0
NO_SPINS = dict.fromkeys(["a_1", "a_2", "tilt_1", "tilt_2", "phi_12", "phi_jl"], 0.0)

bilby.core.utils.logger.setLevel("ERROR")


def to_bilby_parameters(m1, m2, latent_state):
    x, y, z = latent_state["direction"]
    return NO_SPINS | {
        "mass_1": m1,
        "mass_2": m2,
        "luminosity_distance": latent_state["d_l_mpc"],
        "ra": (np.arctan2(y, x) + greenwich_mean_sidereal_time(GPS)) % (2 * np.pi),
        "dec": np.arcsin(z),
        "theta_jn": np.arccos(latent_state["cos_iota"]),
        "psi": latent_state["psi"],
        "phase": latent_state["phase"],
        "geocent_time": GPS,
    }


def build_generator(approximant, duration, rate=2048):
    return bilby.gw.WaveformGenerator(
        duration=duration,
        sampling_frequency=rate,
        frequency_domain_source_model=bilby.gw.source.lal_binary_black_hole,
        waveform_arguments={
            "waveform_approximant": approximant,
            "reference_frequency": 20,
            "minimum_frequency": 20,
        },
    )


def build_interferometers(originals, duration, rate=2048, signal=None):
    """Return bilby's sites, with our noise curves, and with the data of ``signal`` if it is given."""
    sites = bilby.gw.detector.InterferometerList([original.site for original in originals])
    frequency = np.arange(duration * rate / 2 + 1) / duration
    for index, (site, original) in enumerate(zip(sites, originals, strict=True)):
        site.power_spectral_density = bilby.gw.detector.PowerSpectralDensity(
            frequency_array=frequency[frequency >= 10],
            psd_array=original.compute_psd(frequency[frequency >= 10]),
        )
        data = np.zeros(len(frequency), complex)
        if signal is not None:
            kept = signal.frequency_hz <= rate / 2
            indices = np.rint(signal.frequency_hz[kept] * duration).astype(int)
            data[indices] = (signal.data[index] / signal.whitening[index])[kept]
        data *= np.exp(-2j * np.pi * frequency * (duration - 2))
        site.set_strain_data_from_frequency_domain_strain(data, rate, duration, GPS - duration + 2)
    return sites


def build_likelihood(signal, approximant, rate=2048, **options):
    duration = 1 / (signal.frequency_hz[1] - signal.frequency_hz[0])
    sites = build_interferometers(signal.interferometers, duration, rate, signal)
    return bilby.gw.GravitationalWaveTransient(sites, build_generator(approximant, duration, rate), **options)


def compute_optimal_snrs(network, m1, m2, latent_state, duration):
    """Return the SNR at each site from IMRPhenomPv2."""
    values = to_bilby_parameters(m1, m2, latent_state)
    polarizations = build_generator("IMRPhenomPv2", duration).frequency_domain_strain(values)
    sites = build_interferometers(network.interferometers, duration)
    return np.array(
        [
            abs(site.optimal_snr_squared(site.get_detector_response(polarizations, values))) ** 0.5
            for site in sites
        ]
    )


def compute_log_likelihoods(signal, m1, m2, latent_states, times):
    """Return the ln L ratios of sirenkit and of bilby, at points that differ in all nine parameters."""
    matched_filter = MatchedFilter(signal)
    extrinsic = ExtrinsicParameters.from_latent_state(latent_states)
    ratio, lag = matched_filter.compute_templates(m1, m2)
    offset = extrinsic.compute_delay_s(signal.interferometers) - signal.arrival_s + times[:, None]
    inner, norm = matched_filter.compute_overlaps(ratio, lag, offset)
    amplitude = (
        extrinsic.compute_response(signal.interferometers)
        * (np.exp(2j * latent_states["phase"]) / latent_states["d_l_mpc"])[:, None]
    )
    actual = ((amplitude.conj() * inner).real - np.abs(amplitude) ** 2 * norm / 2).sum(axis=1)
    reference = build_likelihood(signal, "IMRPhenomD")
    points = zip(m1, m2, latent_states, GPS + times - lag, strict=True)
    return actual, np.array(
        [
            reference.log_likelihood_ratio(to_bilby_parameters(a, b, v) | {"geocent_time": t})
            for a, b, v, t in points
        ]
    )


def compute_nearby_log_likelihoods(rng, network, m1, m2, latent_state, n):
    """Return both ln L at posterior samples of the masses, with the other parameters near the truth."""
    signal = network.simulate_signal(rng, m1, m2, latent_state)
    samples = estimate_posterior(rng, signal, network.proposal, network.threshold, n).samples
    latent_states = np.repeat(np.array([latent_state]), n)
    latent_states["direction"] += rng.normal(0, 0.01, (n, 3))
    latent_states["direction"] /= np.linalg.norm(latent_states["direction"], axis=1, keepdims=True)
    latent_states["cos_iota"] = np.cos(np.arccos(latent_state["cos_iota"]) + rng.normal(0, 0.05, n))
    latent_states["psi"] += rng.normal(0, 0.05, n)
    latent_states["d_l_mpc"] *= rng.lognormal(0, 0.1, n)
    # Each template takes the phase and distance that match it to the signal, so that ln L is near its peak.
    matched_filter = MatchedFilter(signal)
    inner, norm = matched_filter.compute_overlaps(
        *matched_filter.compute_templates(samples.m1_det, samples.m2_det), np.zeros((n, len(signal.data)))
    )
    true_inner, true_norm = matched_filter.compute_overlaps(
        *matched_filter.compute_templates(np.array([m1]), np.array([m2])), np.zeros((1, len(signal.data)))
    )
    latent_states["d_l_mpc"] *= np.sqrt(norm.sum(axis=1) / true_norm.sum())
    latent_states["phase"] += np.angle(np.vecdot(true_inner, inner)) / 2
    return compute_log_likelihoods(
        signal, samples.m1_det, samples.m2_det, latent_states, rng.normal(0, 1e-4, n)
    )
