"""The optional stages of the pipeline, each against an independent route, and whole fits with them."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro.distributions import LogUniform

import sirenkit
from reference import (
    BGP,
    BINS,
    PEAK,
    PEAK_TRUTH,
    PLG,
    TYPICAL,
    check_gradient,
    compile_sums,
    compute_h0_quantiles,
    draw_bgp_params,
    get_dataset,
    get_lattice,
    stack_groups,
)
from sirenkit._internal.devices import ONE_DEVICE
from sirenkit.inference.correction import LinearCorrection, compute_error_slopes
from sirenkit.inference.posterior import Posterior
from sirenkit.inference.projection import Projection
from sirenkit.inference.target import PosteriorTarget
from sirenkit.inference.whitening import Whitener, Whitening
from sirenkit.likelihood.estimators import exact
from sirenkit.likelihood.estimators.lattice import LatticeEstimator
from sirenkit.populations.binned.specification import get_binning, set_binning
from sirenkit.sampling.optimization import estimate_covariance_factor, find_mode
from sirenkit.simulation import Survey

BINNING = replace(get_binning(BGP), interpolate=True)
SMOOTH = set_binning(BGP, BINNING).restore({})
POSTERIOR = Posterior(SMOOTH, sirenkit.Guards(0, 0, 0))
SCALAR_COUNT, BIN_COUNT = len(POSTERIOR.free), sum(BINS.shape)
unwhiten = jax.jit(lambda position, whitening: whitening.to_unwhitened(POSTERIOR, position))
compute_jacobian = jax.jit(jax.jacobian(lambda *arguments: unwhiten(*arguments)[0]))
whiten = jax.jit(lambda position, whitening: whitening.to_whitened(POSTERIOR, position))


def compute_vectors(posterior, position):
    return PosteriorTarget(posterior).compute_features(position)[len(posterior.free) :]


def compute_scalars(posterior, position):
    return {name: value for name, value in posterior.constrain_compiled(position).items() if not value.ndim}


def enable_stages(monkeypatch, subset_size):
    monkeypatch.setattr("sirenkit.catalog.dataset.LARGE_EVENT_COUNT", subset_size)
    monkeypatch.setattr("sirenkit.inference.pipeline._SUBSET_SIZE", subset_size)


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (SMOOTH, 0.005),
        (
            set_binning(BGP, replace(BINNING, kernel="exponential")).with_priors(length_z=0.4, sigma_z=1.0),
            0.005,
        ),
        (sirenkit.correlated_gp(BINNING).with_priors(length_mz=LogUniform(2.0, 10.0)), 0.03),
    ],
)
def test_the_tabulated_projection_is_close_to_the_process_and_has_its_own_gram_matrix(model, tolerance):
    rng = np.random.default_rng(0)
    posterior = POSTERIOR if model is SMOOTH else Posterior(model.restore({}), None)
    loadings = rng.normal(size=(5, sum(posterior.model.vector_sizes.values())))
    reference, *positions = posterior.draw_initial_positions(rng, 6)
    projection = Projection.tabulate(posterior.model, loadings, compute_scalars(posterior, reference))

    @jax.jit
    def compute_matrices(position):
        project_fn, gram = projection.evaluate(posterior.model, posterior.constrain(position))
        latents = slice(len(posterior.free), None)
        expected = loadings @ jax.jacobian(compute_vectors, 1)(posterior, position)[:, latents]
        return jax.jacobian(project_fn)(position[latents]), gram, expected

    for actual, gram, expected in map(compute_matrices, positions):
        assert_allclose(actual @ actual.T, gram, rtol=1e-9)
        assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("seed", range(2))
def test_whitening_makes_a_gaussian_posterior_standard_normal(seed):
    rng = np.random.default_rng(seed)
    start, reference, *_ = POSTERIOR.draw_initial_positions(rng, 6)
    projection = Projection.tabulate(
        SMOOTH, 10 * rng.normal(size=(9, BIN_COUNT)), compute_scalars(POSTERIOR, reference)
    )
    whitening = Whitening(projection, 30 * rng.normal(size=9), rng.normal(size=(9, 2)))
    params = POSTERIOR.constrain_compiled(start)
    measured = whitening.offset + whitening.slopes @ np.array([params["H0"], params["Om0"]])
    project_fn = jax.jit(lambda x: projection.evaluate(SMOOTH, params)[0](x))

    def compute_excess(position):
        x, u = np.asarray(unwhiten(position, whitening)[0])[SCALAR_COUNT:], position[SCALAR_COUNT:]
        misfit = np.asarray(project_fn(x)) - measured
        return misfit @ misfit + x @ x - u @ u

    other = np.append(start[:SCALAR_COUNT], rng.normal(size=len(start) - SCALAR_COUNT))
    assert compute_excess(start) == pytest.approx(compute_excess(other), abs=1e-4)
    position, log_jacobian = unwhiten(start, whitening)
    assert float(log_jacobian) == pytest.approx(
        np.linalg.slogdet(compute_jacobian(start, whitening))[1], abs=1e-6
    )
    assert_allclose(whiten(position, whitening), start, atol=1e-6)


def test_the_estimated_whitening_has_the_gradient_of_the_likelihood():
    position = POSTERIOR.draw_initial_positions(np.random.default_rng(0), 6)[0]
    position[SCALAR_COUNT:] *= 0.1
    whitening = Whitener(POSTERIOR, np.random.default_rng(0), ONE_DEVICE).estimate(position, get_lattice())
    params, loadings = POSTERIOR.constrain_compiled(position), whitening.projection.loadings
    measured = whitening.offset + whitening.slopes @ np.array([params["H0"], params["Om0"]])

    def compute_log_likelihood(position):
        events, selection = get_lattice().integrate(SMOOTH, POSTERIOR.constrain(position))
        return jax.numpy.log(events.total / selection.total).sum()

    def compute_gaussian(position):
        return -0.5 * ((loadings @ compute_vectors(POSTERIOR, position) - measured) ** 2).sum()

    actual, expected = (jax.jit(jax.grad(fn))(position) for fn in (compute_gaussian, compute_log_likelihood))
    assert_allclose(actual[SCALAR_COUNT:], expected[SCALAR_COUNT:], atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_mode_and_covariance_of_a_narrow_gaussian_are_found(seed):
    rng = np.random.default_rng(seed)
    factor = np.linalg.qr(rng.normal(size=(6, 6)))[0] * np.geomspace(0.005, 1, 6)
    precision, mean = np.linalg.inv(factor @ factor.T), rng.normal(size=6)

    def compute_potential(x):
        return (x - mean) @ precision @ (x - mean) / 2, precision @ (x - mean)

    minimum, mode = find_mode(compute_potential, np.zeros(6), 0.3 * np.eye(6))
    actual = estimate_covariance_factor(compute_potential, mode, 6)
    assert minimum < 0.01
    assert_allclose(actual.T @ precision @ actual, np.eye(6), atol=1e-6)


def test_the_correction_follows_a_linear_error_and_saturates():
    scalars = np.random.default_rng(0).normal([3, -1], [0.01, 2], (200, 2))
    error = 7 + scalars @ [100, 0.3]
    correction = LinearCorrection.fit(scalars, error, np.array([0.3]))
    assert np.std(error - correction.evaluate(scalars)) < 0.03 * np.std(error)
    assert abs(correction.evaluate(np.array([1e3, 1e3]))) < 20


def test_the_correction_adds_no_tail_at_the_edge_of_a_prior():
    positions = np.random.default_rng(0).normal(size=(100, POSTERIOR.size))
    index = list(POSTERIOR.free).index("Om0")
    positions[-2:] = 0.0
    positions[-2:, index] = 4.0, 12.0
    features = np.array(jax.jit(jax.vmap(PosteriorTarget(POSTERIOR).compute_features))(positions))
    error = 5 * (0.1 + 0.4 / (1 + np.exp(-positions[:, index])))
    correction = LinearCorrection.fit(features[:-2], error[:-2], np.zeros(BIN_COUNT))
    assert_allclose(np.diff(correction.evaluate(features[-2:])), np.diff(error[-2:]), atol=0.01)


def test_the_slopes_of_the_error_match_finite_differences(monkeypatch):
    monkeypatch.setattr(exact, "_BATCH_SIZE", 2000)
    monkeypatch.setattr(exact, "_CHUNK_SIZE", 4)
    lattice, (params,) = get_lattice(0.5), draw_bgp_params(1, 0)

    def compute_error(p):
        expected = stack_groups(exact.integrate_exactly(SMOOTH, get_dataset(), [p])).total[0]
        *events, selection = np.log(expected / compile_sums(SMOOTH)(lattice, p).total)
        return np.sum(events - selection)

    slopes = np.split(
        compute_error_slopes(SMOOTH, get_dataset(), lattice, params, ONE_DEVICE), [BINS.shape[0]]
    )
    assert np.abs(slopes[0]).max() > 0.01
    check_gradient(compute_error, dict(zip(SMOOTH.vector_sizes, slopes, strict=True)), params)


def test_a_coarse_lattice_is_corrected_to_the_result_of_quadrature(monkeypatch):
    data = Survey(300, 100, 30_000).simulate(PEAK, PEAK_TRUTH, 0)
    monkeypatch.setattr(LatticeEstimator, "choose_resolution", lambda *_: 0.5)
    enable_stages(monkeypatch, 30)
    corrections, fit_fn = [], LinearCorrection.fit
    monkeypatch.setattr(LinearCorrection, "fit", lambda *x: corrections.append(x) or fit_fn(*x))
    sampler = sirenkit.Sampler(chains=2, warmup=150, min_ess=1500, max_rhat=1.05, min_efficiency=0.99)
    run = sirenkit.fit(*data, PEAK, sampler, sirenkit.Guards(0, 0, 0), progress=False)
    assert corrections and run.record["resolution"] == 0.5 and run.record["reweighting_efficiency"] >= 0.99

    expected = compute_h0_quantiles(PEAK, data, PEAK_TRUTH, np.linspace(50, 100, 101))
    actual = run.summary()["H0"]
    assert_allclose([actual["low"], actual["median"], actual["high"]], expected, atol=0.1 * np.ptp(expected))


def test_a_binned_fit_gives_the_same_posterior_with_the_stages_for_large_catalogs(monkeypatch):
    binning = sirenkit.Binning(mass_width=0.7, redshift_width=0.4, interpolate=True)
    model = sirenkit.binned_gp(binning).with_priors(H0=70.0, Om0=0.3, sigma_m=2.0, sigma_z=1.0, length_z=1.0)
    data = Survey(24, 100, 4000).simulate(PLG, TYPICAL, 0)
    sampler = sirenkit.Sampler(chains=2, warmup=150, min_ess=400, max_rhat=1.05, spare_divergences=4)
    guards = sirenkit.Guards(smooth_selection=False)
    plain_run = sirenkit.fit(*data, model, sampler, guards, progress=False)
    enable_stages(monkeypatch, 20)
    staged_run = sirenkit.fit(*data, model, sampler, guards, progress=False)
    assert staged_run.record["gradients"] < plain_run.record["gradients"]
    for name in ("length_m", "log_n_m", "log_n_z"):
        expected, actual = (np.atleast_3d(run.posterior[name])[..., -1] for run in (plain_run, staged_run))
        assert actual.mean() == pytest.approx(expected.mean(), abs=0.4 * expected.std())
        assert actual.std() == pytest.approx(expected.std(), rel=0.3)
