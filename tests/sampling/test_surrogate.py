"""Sampling through a surrogate, on densities whose masses and moments are known."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.scipy.stats import norm
from scipy import stats

from reference import seeded
from sirenkit.sampling.base import ExactPotential
from sirenkit.sampling.convergence import compute_diagnostics
from sirenkit.sampling.importance import compute_efficiency, find_tempering_step
from sirenkit.sampling.settings import Sampler
from sirenkit.sampling.surrogate.algorithm import SurrogateHmc
from sirenkit.sampling.surrogate.metropolis import run_chains
from sirenkit.sampling.surrogate.network import Reference


class Density:
    """A potential in six dimensions, whose noise is its first coordinate."""

    size = scalar_count = 6

    def __init__(self, potential_fn):
        self.potential_fn = potential_fn

    def draw_initial_positions(self, rng, count):
        return rng.logistic(size=(count, self.size))

    def evaluate(self, position, shift):
        return self.potential_fn(position - shift), position[0]


def compute_two_modes(x):
    """A narrow mode with a fifth of the mass, 30 standard deviations from a wider one."""
    narrow, wide = norm.logpdf(x, -1.5, 0.15).sum(), norm.logpdf(x, 1.0, 0.2).sum()
    return -jnp.logaddexp(np.log(0.2) + narrow, np.log(0.8) + wide)


def compute_funnel(x):
    return -norm.logpdf(x[0]) - norm.logpdf(x[1:], 0, 0.3 * jnp.exp(x[0] / 2)).sum()


FUNNEL = Density(compute_funnel)


def warm_up(target, seed=0):
    algorithm = SurrogateHmc(target, Sampler(), np.random.default_rng(seed))
    algorithm.set_data(0.0)
    assert algorithm.initialize() and algorithm.warm_up()
    return algorithm


def test_separate_modes_get_their_known_weights():
    x = warm_up(Density(compute_two_modes)).sample(15).position[..., 0]
    is_narrow = x < -0.5
    assert is_narrow.mean() == pytest.approx(0.2, abs=0.04)
    assert [x[is_narrow].std(), x[~is_narrow].std()] == pytest.approx([0.15, 0.2], rel=0.1)
    assert compute_diagnostics({"x": x})["x"].rhat < 1.01


def test_a_funnel_is_sampled_into_its_neck_and_again_after_it_moves():
    algorithm = warm_up(FUNNEL)
    x = algorithm.sample(20).position[..., 0].ravel()
    assert stats.kstest(x[::2], "norm").pvalue > 0.01 and (x < -2).mean() == pytest.approx(0.023, abs=0.009)
    assert algorithm.gradient_count < 6 * len(x)
    algorithm.set_data(0.8)
    assert algorithm.retune()
    assert algorithm.sample(5).position[..., 0].mean() == pytest.approx(0.8, abs=0.12)


def test_the_metropolis_test_corrects_a_wrong_surrogate():
    algorithm = warm_up(FUNNEL)
    # The exact potential, which the surrogate never sees, triples the density at x > 0.
    algorithm.exact_potential = ExactPotential(
        0.0, lambda positions: np.apply_along_axis(compute_funnel_numpy, 1, positions) - np.log(3)
    )
    assert (algorithm.sample(15).position[..., 0] > 0).mean() == pytest.approx(0.75, abs=0.03)


def compute_funnel_numpy(x):
    return -stats.norm.logpdf(x[0]) - stats.norm.logpdf(x[1:], 0, 0.3 * np.exp(x[0] / 2)).sum()


def test_warm_up_gives_up_on_a_density_that_no_surrogate_fits():
    target = Density(lambda x: compute_funnel(x) + 100 * jnp.sin(1e4 * x).sum())
    algorithm = SurrogateHmc(target, Sampler(), np.random.default_rng(0))
    algorithm.set_data(0.0)
    assert algorithm.initialize() and algorithm.warm_up() is None


@seeded
@given(location=st.floats(-50, 50), scale=st.floats(0.01, 50))
def test_the_reference_is_the_logistic_distribution_of_its_draws(location, scale):
    expected = stats.logistic(location, scale)
    x = expected.ppf(np.linspace(0, 1, 4001)[1:-1])[:, None]
    reference = Reference.from_draws(x)
    assert np.ptp(reference.compute_potential(x) + expected.logpdf(x[:, 0])) < 0.02
    slopes = np.gradient(reference.compute_potential(x), x[:, 0])
    np.testing.assert_allclose(scale * reference.compute_gradient(x)[:, 0], scale * slopes, atol=0.002)


@seeded
@given(scale=st.floats(1e-3, 1e6), efficiency=st.floats(0.1, 0.9))
def test_a_tempering_step_keeps_its_efficiency(scale, efficiency):
    log_ratio = scale * np.random.default_rng(0).normal(size=400)
    step = find_tempering_step(log_ratio, 0.5, efficiency)
    actual = compute_efficiency(step * log_ratio)
    assert actual > efficiency - 0.02 and (step == 0.5 or actual < efficiency + 0.02)


def test_the_delayed_test_samples_the_product_of_both_weights_from_few_evaluations():
    rng, batch_sizes = np.random.default_rng(0), []
    x = rng.normal(0, 2, (4, 1 + 4 * 3000))
    log_weight = stats.norm.logpdf(x) - stats.norm.logpdf(x, 0, 2)

    def compute_correction(mask):
        batch_sizes.append(mask.sum())
        return 0.7 * x[mask]

    chains = run_chains(log_weight, np.full(x.shape, np.nan), compute_correction, 3000, rng)
    kept = np.take_along_axis(x, chains.state_index, 1)
    assert [kept.mean(), kept.std()] == pytest.approx([0.7, 1], abs=0.04)
    assert chains.log_mean_correction == pytest.approx(0.7**2 / 2, abs=0.03)
    assert sum(batch_sizes) < 1.2 * kept.size and len(batch_sizes) < 10


def test_a_chain_that_is_trapped_where_the_surrogate_is_too_high_causes_a_fit_there():
    algorithm = warm_up(FUNNEL)
    (region,), position = algorithm.regions, algorithm.position.copy()
    position[0] = [-6.0, 0, 0, 0, 0, 0]
    state = algorithm._learner.evaluator.evaluate(position)
    algorithm.position, algorithm._state = position, state._replace(potential=state.potential - [50, 0, 0, 0])
    assert algorithm.sample(1).acceptance[0].max() == 0
    assert algorithm.regions[0].fitted_count > region.point_count
    assert np.sum(algorithm.regions[0].points.position[:, 0] < -4.5) > 5 + np.sum(
        region.points.position[:, 0] < -4.5
    )
