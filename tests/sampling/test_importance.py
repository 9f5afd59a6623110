"""What the weights say about the compression."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reference import PLG, get_dataset, seeded
from sirenkit._internal.resampling import resample_systematic
from sirenkit.likelihood.estimators.compression import Compression
from sirenkit.sampling.importance import compute_bulk_efficiency, compute_efficiency, resample_chains


def draw_log_weights(sigma):
    return sigma * np.random.default_rng(0).standard_normal((4, 2000))


def get_next_resolution(log_weight):
    return (
        Compression.choose(PLG, get_dataset())
        .refine(compute_bulk_efficiency(log_weight), 0.8, 70.0)
        .resolution
    )


@pytest.mark.parametrize("sigma", [0.0, 0.3, 0.6])
def test_both_efficiencies_of_lognormal_weights_are_the_analytic_one(sigma):
    actual = [
        efficiency_fn(draw_log_weights(sigma))
        for efficiency_fn in (compute_efficiency, compute_bulk_efficiency)
    ]
    assert actual == pytest.approx([np.exp(-(sigma**2))] * 2, abs=0.03)


def test_one_outlier_fails_the_check_but_calls_for_less_refinement_than_a_coarse_lattice():
    outlier, coarse = draw_log_weights(0.3), draw_log_weights(0.9)
    outlier[0, 0] = 6.0
    assert compute_efficiency(outlier) < compute_efficiency(coarse) < 0.8
    assert 1 < get_next_resolution(outlier) < get_next_resolution(coarse)


@seeded
@given(
    weights=st.lists(st.just(0.0) | st.floats(1e-6, 1e6), min_size=1).filter(any),
    count=st.integers(1, 500),
    offset=st.floats(0.001, 0.999),
)
def test_resampled_counts_are_within_one_of_their_expectation(weights, count, offset):
    counts = np.bincount(resample_systematic(np.array(weights), count, offset), minlength=len(weights))
    assert counts.sum() == count
    assert (np.abs(counts - count * np.divide(weights, sum(weights))) < 1).all()


def test_invalid_draws_are_resampled_only_from_a_chain_without_valid_ones():
    is_valid = np.array([[True, False, True, False], [False] * 4])
    assert resample_chains(np.zeros((2, 4)), is_valid, np.random.default_rng(0)).tolist() == [
        [0, 0, 2, 2],
        [0, 1, 2, 3],
    ]
