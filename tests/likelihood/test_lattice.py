"""The lattice against the exact sums."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from reference import (
    PLG,
    TYPICAL,
    check_log_likelihood_gradient,
    check_squares_gradient,
    compile_gradient,
    compute_log_errors,
    compute_rms,
    draw_from_priors,
    get_dataset,
    get_lattice,
    is_finite,
    list_plg_test_points,
)
from sirenkit.likelihood.estimators import blocks, sparse
from sirenkit.likelihood.estimators.compression import Compression
from sirenkit.likelihood.estimators.lattice import LatticeEstimator
from sirenkit.populations import model
from sirenkit.simulation import MDC_TABLE_1

SMOOTH = [TYPICAL, TYPICAL | {"H0": 35.0, "Om0": 0.6}, TYPICAL | {"H0": 140.0, "alpha": 1.0, "beta": -1.0}]
SHARP = TYPICAL | {
    "delta_m": 0.0,
    "mmin": 9.0,
    "mmax": 50.0,
    "mu_g": 50.0,
    "sigma_g": 10.0,
    "lambda_peak": 0.3,
}


def test_errors_fall_with_the_square_of_the_spacing():
    coarse, fine = (compute_log_errors(PLG, get_lattice(resolution), SMOOTH) for resolution in (1, 6))
    assert compute_rms(coarse[0]) < 0.005
    assert compute_rms(fine[0]) < 5e-4
    # The injections, in the last column, straddle the sharp edge at mmax.
    assert compute_rms(fine[0][:, :-1]) < compute_rms(coarse[0][:, :-1]) / 20
    assert compute_rms(fine[1]) < min(3e-3, compute_rms(coarse[1]) / 15)


def test_sharp_edges_converge_too():
    coarse, fine = (compute_log_errors(PLG, get_lattice(resolution), [SHARP])[0] for resolution in (1, 6))
    assert compute_rms(fine) < min(0.005, compute_rms(coarse) / 3)


def test_errors_fall_across_the_prior():
    points = draw_from_priors(PLG.priors, 40, seed=0)
    coarse, fine = (
        np.abs(compute_log_errors(PLG, get_lattice(resolution), points)[0]) for resolution in (1, 6)
    )
    assert np.quantile(fine, 0.9) < min(0.01, np.quantile(coarse, 0.9) / 15)


def test_the_reference_cosmology_does_not_bias_the_sums():
    errors = compute_log_errors(PLG, LatticeEstimator.build(PLG, get_dataset(), 6, h0=140.0), SMOOTH)
    assert_allclose(errors[0], 0, atol=0.003)


@pytest.mark.parametrize("name", ["truncated+power-law", "broken", "two-peaks"])
def test_the_other_models_converge(name):
    population = model(name)
    extra = {"alpha_1": 1.6, "alpha_2": 5.6, "break_fraction": 0.4, "lambda_low": 0.7}
    extra |= {"mu_g_low": 10.0, "sigma_g_low": 1.5, "mu_g_high": 34.0, "sigma_g_high": 4.0}
    p = {key: (TYPICAL | extra)[key] for key in population.priors}
    assert compute_rms(compute_log_errors(population, get_lattice(16), [p])[0]) < 0.002


@pytest.mark.parametrize("name", ["plg-evolving", "plg-metallicity", "plg-window"])
def test_the_evolving_models_converge(name):
    population = model(name)
    p = {key: (MDC_TABLE_1 | TYPICAL)[key] for key in population.priors}
    coarse, fine = (
        compute_rms(compute_log_errors(population, get_lattice(resolution), [p])[0]) for resolution in (1, 6)
    )
    assert fine < min(0.003, coarse / 5)


def test_values_and_gradients_are_finite_over_the_whole_prior():
    for p in list_plg_test_points():
        (value, sums), gradient = compile_gradient(PLG)(get_lattice(1), p)
        assert is_finite((value, sums, gradient)), p
        assert min(sums.total) >= 0, p


@pytest.mark.parametrize("p", [*SMOOTH, SHARP | {"delta_m": 1e-3}])
def test_gradients_match_finite_differences(p):
    check_log_likelihood_gradient(PLG, get_lattice(1), p)


def test_gradients_of_the_squares_match_finite_differences():
    check_squares_gradient(PLG, get_lattice(1), TYPICAL)


def test_refinement_ends_even_if_h0_keeps_changing_sides():
    steps = [Compression.choose(PLG, get_dataset())]
    while steps[-1] is not None and len(steps) < 20:
        steps.append(steps[-1].refine(0.1, 0.8, 200.0 if len(steps) % 2 else 70.0))
    assert steps[1].resolution == steps[0].resolution and steps[1].reference_h0 > 150
    assert steps[-1] is None


@pytest.mark.parametrize("changes", [{}, {"mmax": 30.0}, {"alpha": 12.0, "lambda_peak": 0.0}])
def test_the_form_for_many_events_gives_the_same_sums_and_gradient(changes, monkeypatch):
    p = TYPICAL | changes
    (_, sums), expected = compile_gradient(PLG)(get_lattice(1), p)
    monkeypatch.setattr(blocks, "_MAX_DOUBLE_PRECISION_EVENTS", 0)
    monkeypatch.setattr(sparse, "_MAX_GATHERED", 0)
    single = LatticeEstimator.build(PLG, get_dataset())
    assert single.events.weights[0].dtype == np.float32
    (_, found), slopes = compile_gradient(PLG)(single, p)
    assert_allclose(found.total, sums.total, rtol=1e-5, atol=1e-24 * sums.total.max())
    assert_allclose(found.squares, sums.squares, rtol=1e-5, atol=1e-22 * sums.squares.max())
    assert is_finite(slopes)
    assert_allclose(jax.tree.leaves(slopes), jax.tree.leaves(expected), rtol=1e-3, atol=1e-4)
