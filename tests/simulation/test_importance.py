"""The adaptive importance sampler, on densities with known answers."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from sirenkit._internal.resampling import compute_effective_size, resample_systematic
from sirenkit.simulation.importance import Mixture


def test_mixture_density_matches_scipy():
    factors = np.array([[[1.0, 0.0], [0.5, 0.2]], [[3.0, 0.0], [-1.0, 2.0]]])
    mixture = Mixture(np.array([0.3, 0.7]), np.array([[0.0, 1.0], [4.0, -2.0]]), factors)
    points, ln_density = mixture.draw(np.random.default_rng(0), 20_000)
    densities = [
        weight * stats.multivariate_t(mean, f @ f.T, df=7).pdf(points)
        for weight, mean, f in zip(*mixture, strict=True)
    ]
    assert np.ptp(ln_density - np.log(sum(densities))) < 1e-9
    # A density divided by that of the draws has mean one, if the draws follow theirs.
    assert np.mean(stats.multivariate_normal([3, -1], 2).pdf(points) / sum(densities)) == pytest.approx(
        1, abs=0.04
    )


@pytest.mark.parametrize("seed", range(8))
def test_two_narrow_modes_get_their_weights(seed):
    rng = np.random.default_rng(seed)

    def compute_ln_target(x):
        first, second = (-(((x - centre) / 0.01) ** 2).sum(axis=1) / 2 for centre in (-0.7, 0.7))
        return np.logaddexp(np.log(0.2) + first, np.log(0.8) + second)

    mixture = Mixture.from_widths([0.0] * 3, [1.0] * 3).adapt(rng, compute_ln_target, 4000, 8)
    points, ln_density = mixture.draw(rng, 20_000)
    weight = softmax(compute_ln_target(points) - ln_density)
    assert compute_effective_size(weight) > 5000
    assert weight @ (points[:, 0] > 0) == pytest.approx(0.8, abs=0.02)


def test_resampling_is_within_one_of_each_expected_count():
    rng = np.random.default_rng(2)
    weight = rng.exponential(size=100) * (rng.random(100) < 0.7)
    counts = np.bincount(resample_systematic(weight, 250, rng.random()), minlength=100)
    assert np.all(np.abs(counts - 250 * weight / weight.sum()) < 1) and not counts[weight == 0].any()
