"""Detection and parameter estimation with real waveforms. benchmarks/simulation.py has the slow checks."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import i0e, softmax

pytest.importorskip("lalsimulation", reason="needs the simulate extra")

from simulation import bilby_twin as twin
from sirenkit._internal.resampling import compute_effective_size
from sirenkit.catalog import Samples
from sirenkit.catalog.masses import compute_chirp_mass
from sirenkit.simulation.antenna import ExtrinsicParameters, compute_unit_vectors
from sirenkit.simulation.estimation import estimate_posterior
from sirenkit.simulation.network import Network
from sirenkit.simulation.selection import draw_detections
from sirenkit.simulation.signal import MatchedFilter
from sirenkit.simulation.waveform import compute_frequencies_hz, compute_strain

NETWORK = Network()


@pytest.fixture(scope="module")
def detections():
    return draw_detections(np.random.default_rng(0), NETWORK, 5000)


def get_source(detections, index):
    return detections.sources.m1_det[index], detections.sources.m2_det[index], detections.latent_state[index]


def test_snrs_match_bilby_with_imrphenompv2(detections):
    actual = NETWORK.compute_optimal_snr(
        detections.sources, ExtrinsicParameters.from_latent_state(detections.latent_state)
    )
    for index in [*range(10), detections.sources.m1_det.argmax()]:
        m1, m2, latent_state = get_source(detections, index)
        expected = twin.compute_optimal_snrs(
            NETWORK, m1, m2, latent_state, 1 / compute_frequencies_hz(m1, m2, 20)[1]
        )
        np.testing.assert_allclose(actual[index], expected, rtol=0.005)


def test_noise_and_duty_cycles_have_their_distributions():
    n = 40_000
    sources = Samples(np.full(n, 40.0), np.full(n, 30.0), np.full(n, 2000.0), np.ones(n))
    latent_state, snr = NETWORK.observe(np.random.default_rng(1), sources)
    sites = latent_state["on"].sum(axis=1)
    assert stats.chisquare(np.bincount(sites), n * stats.binom.pmf(range(4), 3, 0.75)).pvalue > 0.001
    assert (snr[sites == 0] == 0).all()
    power = (
        NETWORK.compute_optimal_snr(sources, ExtrinsicParameters.from_latent_state(latent_state)) ** 2
        * latent_state["on"]
    ).sum(axis=1)
    ranks = stats.ncx2.cdf(snr[sites > 0] ** 2, 2 * sites[sites > 0], power[sites > 0])
    assert stats.kstest(ranks, "uniform").pvalue > 0.001


def test_injections_measure_the_sensitive_volume_of_direct_simulation():
    """Uniform in masses and Euclidean volume, out to well beyond where injections are drawn."""
    rng, n, max_mpc = np.random.default_rng(2), 1_000_000, 12_000
    direct = Samples(
        rng.uniform(30, 60, n), rng.uniform(10, 30, n), max_mpc * rng.random(n) ** (1 / 3), np.ones(n)
    )
    detected = NETWORK.observe(rng, direct)[1] >= NETWORK.threshold
    assert (direct.d_l_mpc < 0.9 * NETWORK.compute_max_distance_mpc(direct.m1_det, direct.m2_det))[
        detected
    ].all()
    detections = draw_detections(rng, NETWORK, 50_000)
    m1, m2, d_l_mpc, prior, _ = vars(detections.sources).values()
    weight = ((m1 > 30) & (m1 < 60) & (m2 > 10) & (m2 < 30)) * 3 * d_l_mpc**2 / max_mpc**3 / 600 / prior
    error = np.hypot(detected.sum() ** -0.5, compute_effective_size(weight) ** -0.5)
    assert error < 0.03
    assert weight.sum() / detections.generated_count == pytest.approx(detected.mean(), rel=3 * error)


def test_the_data_have_the_snr_that_was_selected(detections):
    rng = np.random.default_rng(3)
    for index in range(8):
        m1, m2, latent_state = get_source(detections, index)
        signal = NETWORK.simulate_signal(rng, m1, m2, latent_state)
        delay = np.exp(-2j * np.pi * np.outer(signal.arrival_s, signal.frequency_hz))
        template = (
            compute_strain(np.array([m1]), np.array([m2]), signal.frequency_hz) * signal.whitening * delay
        )
        snr = np.abs(np.vecdot(template, signal.data)) / np.linalg.norm(template, axis=1)
        assert np.linalg.norm(snr) == pytest.approx(detections.snr[index], rel=0.002)
        assert np.mean(np.abs(signal.data[:, -200:]) ** 2) == pytest.approx(2, rel=0.25)


@pytest.mark.parametrize("index", [0, 2, 5])
def test_log_likelihood_matches_bilby(detections, index):
    actual, expected = twin.compute_nearby_log_likelihoods(
        np.random.default_rng(4), NETWORK, *get_source(detections, index), 15
    )
    assert np.median(expected) > 40 and expected.std() > 1
    np.testing.assert_allclose(actual, expected, atol=0.1)


def test_posterior_matches_direct_sampling_of_the_prior(detections):
    """One site, so that the likelihood factorises and plain draws from the prior suffice."""
    chirp = compute_chirp_mass(detections.sources.m1_det, detections.sources.m2_det)
    index = np.flatnonzero(
        (detections.latent_state["on"].sum(axis=1) == 1) & (abs(chirp - 45) < 15) & (detections.snr < 12.5)
    )[0]
    rng, n = np.random.default_rng(5), 40_000
    signal = NETWORK.simulate_signal(rng, *get_source(detections, index))
    matched_filter = MatchedFilter(signal)
    m2, m1 = np.sort(rng.uniform(3, 3.5 * chirp[index], (2, n)), axis=0)
    ratio, lag = matched_filter.compute_templates(m1, m2)
    # A template with an SNR below 10 at the true time cannot range_mpc the threshold within 4 ms.
    inner, norm = matched_filter.compute_overlaps(ratio, lag, np.zeros((n, 1)))
    m1, m2, ratio, lag = (x[np.abs(inner[:, 0]) ** 2 > 100 * norm[:, 0]] for x in (m1, m2, ratio, lag))
    times = np.linspace(-0.004, 0.004, 17)
    overlaps = [matched_filter.compute_overlaps(ratio, lag, np.full((len(lag), 1), time)) for time in times]
    inner, norm = (np.hstack(parts) for parts in zip(*overlaps, strict=True))
    snr, range_mpc = np.abs(inner) / np.sqrt(norm), np.sqrt(norm[:, 0])
    row, column = np.nonzero(snr >= NETWORK.threshold)
    assert snr[row, len(times) // 2].min() > 10.5
    optimal, x = np.linspace(6, 18, 60), snr[row, column][:, None]
    weight = softmax(
        np.log(i0e(x * optimal) * range_mpc[row, None] ** 3 / optimal**4) + x * optimal - optimal**2 / 2
    )
    assert compute_effective_size(np.bincount(row, weight.sum(axis=1))) > 300
    cell, step = np.unravel_index(rng.choice(weight.size, n, p=weight.ravel()), weight.shape)
    extrinsic = ExtrinsicParameters(
        compute_unit_vectors(rng.uniform(-1, 1, n), rng.uniform(0, 2 * np.pi, n)),
        *rng.uniform([-1, 0], [1, np.pi], (n, 2)).T,
    )
    gain = np.abs(extrinsic.compute_response(signal.interferometers))[:, 0]
    gain = rng.choice(gain, n, p=gain**3 / (gain**3).sum())
    expected_columns = m1[row[cell]], m2[row[cell]], gain * range_mpc[row[cell]] / optimal[step]

    result = estimate_posterior(rng, signal, NETWORK.proposal, NETWORK.threshold, 3000)
    assert len(result.samples) == 3000 and result.effective_size >= 2000
    np.testing.assert_allclose(result.samples.prior, result.samples.d_l_mpc**2)
    for actual, expected in zip(vars(result.samples).values(), expected_columns, strict=False):
        assert stats.ks_2samp(actual, expected).statistic < 0.07


@pytest.mark.parametrize("case", ["loudest", "lightest", "heaviest", "faintest", "triangle"])
def test_extreme_events_converge_around_the_truth(detections, case):
    network, rng = NETWORK, np.random.default_rng(6)
    if case == "triangle":
        network = Network("et")
        detections = draw_detections(rng, network, 1)
    # Heavier ones ring down below the band. Under a d_L^2 prior they resemble lighter, farther ones.
    heaviest = np.where(detections.sources.m1_det < 300, detections.sources.m2_det, 0).argmax()
    indices = {"loudest": detections.snr.argmax(), "faintest": detections.snr.argmin()}
    indices |= {"lightest": detections.sources.m1_det.argmin(), "heaviest": heaviest}
    m1, m2, latent_state = get_source(detections, indices.get(case, 0))
    result = estimate_posterior(
        rng, network.simulate_signal(rng, m1, m2, latent_state), network.proposal, network.threshold, 900
    )
    samples = result.samples
    assert result.effective_size >= 600 and (samples.m2_det <= samples.m1_det).all()
    assert 0 < np.mean(compute_chirp_mass(samples.m1_det, samples.m2_det) < compute_chirp_mass(m1, m2)) < 1
    assert 0 < np.mean(samples.d_l_mpc < latent_state["d_l_mpc"]) < 1
