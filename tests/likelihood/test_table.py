"""The table of a binned model against the exact sums."""

from functools import cache

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from reference import (
    BGP,
    REDSHIFT_EDGES,
    check_log_likelihood_gradient,
    check_squares_gradient,
    compile_gradient,
    compile_sums,
    compute_log_errors,
    compute_rms,
    draw_bgp_params,
    get_dataset,
    get_exact_estimator,
    is_finite,
)
from sirenkit.likelihood.estimators.compression import Compression
from sirenkit.likelihood.estimators.lattice import LatticeEstimator
from sirenkit.likelihood.estimators.table import TableEstimator
from sirenkit.populations import Binning, binned_gp, correlated_gp
from sirenkit.populations.binned.histogram import CosmologyGrid


@cache
def build_grid(resolution):
    return CosmologyGrid.from_priors(BGP, get_dataset(), resolution)


@cache
def build_table(resolution):
    return TableEstimator.build(BGP.restore({}), get_dataset(), resolution)


def test_the_grid_spans_the_prior():
    assert_allclose(np.exp(build_grid(1).ln_h0[[0, -1]]), [40, 120])
    assert_allclose(build_grid(1).om0[[0, -1]], [0.1, 0.5])


def test_the_table_is_exact_at_every_node():
    nodes = [
        {"H0": float(np.exp(ln_h0)), "Om0": float(om0)}
        for ln_h0 in build_grid(1).ln_h0
        for om0 in build_grid(1).om0
    ]
    points = [p | node for p, node in zip(draw_bgp_params(len(nodes), seed=0), nodes, strict=True)]
    assert_allclose(compute_log_errors(BGP, build_table(1), points), 0, atol=1e-6)


def test_errors_between_nodes_fall_as_resolution_rises():
    """Slowly, since the exact sums jump whenever one of these few samples crosses an edge."""
    coarse, fine = (
        compute_log_errors(BGP, build_table(resolution), draw_bgp_params(40, seed=1))
        for resolution in (1, 16)
    )
    assert compute_rms(coarse[0]) < 0.02
    assert compute_rms(fine[0]) < min(0.007, compute_rms(coarse[0]) / 2)
    assert compute_rms(fine[1]) < compute_rms(coarse[1]) / 2


@pytest.mark.parametrize("build_fn", [binned_gp, correlated_gp])
def test_the_table_of_an_interpolated_rate_is_close_to_the_exact_sums(build_fn):
    binning = Binning(tuple(np.geomspace(4, 110, 21)), REDSHIFT_EDGES)
    model, rng = build_fn(binning).with_priors(**BGP.priors).restore({}), np.random.default_rng(0)
    points = [
        p | {k: rng.normal(0, 0.5, n) for k, n in model.vector_sizes.items()} for p in draw_bgp_params(8, 0)
    ]
    total, squares = compute_log_errors(model, TableEstimator.build(model, get_dataset(), 4), points)
    assert compute_rms(total) < 0.03
    assert compute_rms(squares) < 0.25  # a random node adds its variance to a square; only guards read these


def test_an_interpolated_rate_moves_to_a_lattice_if_its_table_is_too_coarse():
    model = binned_gp(Binning(mass_width=0.5)).bind(get_dataset())
    compression = Compression.choose(model, get_dataset())
    assert compression.estimator_type is TableEstimator
    assert compression.refine(0.5, 0.8, 70.0).estimator_type is LatticeEstimator
    assert (
        Compression.choose(BGP.restore({}), get_dataset()).refine(0.5, 0.8, 70.0).estimator_type
        is TableEstimator
    )


def test_a_fixed_cosmology_needs_no_interpolation():
    fixed = {"H0": 67.9, "Om0": 0.3065}
    narrow = TableEstimator.build(BGP.with_priors(**fixed).restore({}), get_dataset(), 1)
    assert_allclose(
        compute_log_errors(BGP, narrow, [p | fixed for p in draw_bgp_params(3, seed=2)]), 0, atol=1e-6
    )


@pytest.mark.parametrize("p", draw_bgp_params(3, seed=3))
def test_gradients_match_finite_differences(p):
    check_log_likelihood_gradient(BGP, build_table(1), p)


def test_gradients_of_the_squares_match_finite_differences():
    check_squares_gradient(BGP, build_table(1), draw_bgp_params(1, seed=4)[0], skipped=("H0", "Om0"))


def test_the_relative_noise_has_no_gradient_across_the_grid():
    def noise(p, estimator):
        sums = compile_sums(BGP)(estimator, p)
        return (sums.squares / sums.total**2).sum()

    gradient = jax.jit(jax.grad(noise))(draw_bgp_params(1, seed=4)[0], build_table(1))
    assert_allclose([gradient["H0"], gradient["Om0"]], 0, atol=1e-12)
    assert np.abs(gradient["log_n_m"]).max() > 1e-3


def test_events_outside_every_bin_keep_values_and_gradients_finite():
    heavy = binned_gp(Binning((45, 60, 100), (0, 0.5, 2), interpolate=False))
    estimator = TableEstimator.build(heavy.with_priors(**BGP.priors).restore({}), get_dataset(), 1)
    p = {"H0": 40.0, "Om0": 0.1, "n0": 1.0, "log_n_m": np.zeros(3), "log_n_z": np.zeros(2)}
    expected = compile_sums(heavy)(get_exact_estimator(), p).total
    (value, sums), gradient = compile_gradient(heavy)(estimator, p)
    assert expected[0] == 0
    assert is_finite((value, sums, gradient))
    assert_allclose(sums.total, expected, rtol=1e-6, atol=1e-100)
