"""The interpolated binned model, against SciPy, and its lattice against the exact sums."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RegularGridInterpolator

import sirenkit
from reference import (
    BGP,
    PLG,
    check_gradient,
    compile_gradient,
    compute_log_errors,
    compute_rms,
    draw_bgp_params,
    get_dataset,
)
from sirenkit import Binning, InputError, binned_gp, correlated_gp
from sirenkit.likelihood.estimators.compression import Compression
from sirenkit.likelihood.estimators.lattice import LatticeEstimator
from sirenkit.populations.binned import interpolation
from sirenkit.populations.binned.specification import get_binning, set_binning
from sirenkit.populations.marginals import find_bins

BINNING = replace(get_binning(BGP), interpolate=True)
SMOOTH, CORRELATED = binned_gp(BINNING), correlated_gp(BINNING)
BINS = find_bins(SMOOTH)


def correlated_draws(count, seed):
    rng = np.random.default_rng(seed)
    return [
        {name: value for name, value in p.items() if name != "log_n_m"}
        | {"log_n_mz": (p["log_n_m"] + rng.normal(0, 0.3, BINS.shape[::-1])).ravel()}
        for p in draw_bgp_params(count, seed)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_off_the_diagonal_it_is_multilinear_in_the_logarithms(seed):
    (p,), rng = correlated_draws(1, seed), np.random.default_rng(seed)
    axes = np.log1p(BINS.redshift_centres), BINS.ln_mass_centres, BINS.ln_mass_centres
    cube = np.zeros([len(axis) for axis in axes])
    cube[:, *BINS.pairs] = p["log_n_mz"].reshape(len(cube), -1) + p["log_n_z"][:, None]
    m1, m2, z = rng.uniform([30, 4.1, 0.08], [109, 19, 3], (200, 3)).T
    held = [np.clip(x, a[0], a[-1]) for x, a in zip(np.log([1 + z, m1, m2]), axes, strict=True)]
    expected = p["n0"] * np.exp(RegularGridInterpolator(axes, cube)(tuple(held))) / (m1 * m2)
    assert_allclose(CORRELATED.rate(m1, m2, z, p), expected, rtol=1e-10)


def test_power_laws_are_exact_up_to_the_diagonal_and_end_at_the_outer_edges():
    first, second = BINS.ln_mass_centres[np.array(BINS.pairs)]
    p = {"n0": 1.0, "log_n_m": -2 * first + 3 * second, "log_n_z": 2.5 * np.log1p(BINS.redshift_centres)}
    m1, z = np.geomspace(6, 85, 50), np.linspace(0, 1.1, 50)
    assert_allclose(SMOOTH.rate(m1, 0.97 * m1, z, p), m1**-3 * (0.97 * m1) ** 2 * (1 + z) ** 2.5, rtol=1e-10)
    assert not SMOOTH.rate([111.0, 20.0], [20.0, 3.9], 0.5, p).any()


@pytest.mark.parametrize(
    ("population", "draws_fn"), [(SMOOTH, draw_bgp_params), (CORRELATED, correlated_draws)]
)
def test_the_lattice_converges_to_the_exact_sums(population, draws_fn):
    coarse, fine = (
        compute_rms(
            compute_log_errors(population, LatticeEstimator.build(PLG, get_dataset(), scale), draws_fn(4, 0))[
                0
            ]
        )
        for scale in (1, 4)
    )
    assert fine < min(0.01, coarse / 3)


def test_single_precision_on_a_large_lattice_changes_the_sums_by_far_less_than_its_spacing(monkeypatch):
    lattice, (p,) = LatticeEstimator.build(PLG, get_dataset(), 1), draw_bgp_params(1, 0)

    def totals(max_nodes):
        monkeypatch.setattr(interpolation, "_MAX_DOUBLE_PRECISION_NODES", max_nodes)
        return np.asarray(jax.jit(lambda: lattice.integrate(SMOOTH.restore({}), p).events.total)())

    assert 0 < np.abs(totals(0) / totals(np.inf) - 1).max() < 1e-5


def test_the_lattice_has_the_gradient_of_its_value():
    evaluate = partial(compile_gradient(SMOOTH), LatticeEstimator.build(PLG, get_dataset(), 0.5))
    (p,) = draw_bgp_params(1, 0)
    check_gradient(lambda p: evaluate(p)[0][0], evaluate(p)[1], p, rtol=1e-3)  # a step may cross a kink


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bgp", (True, "exponential")),
        ("bgp+wcdm", (True, "exponential")),
        ("bgp-correlated", (True, "exponential")),
        ("bgp-steps", (False, "squared-exponential")),
    ],
)
def test_a_name_means_one_model_at_every_size(name, expected):
    model = set_binning(sirenkit.model(name), Binning(mass_width=0.5))
    for event_count in (6, 501):
        process = model.bind(get_dataset().select_events([i % 6 for i in range(event_count)])).factors[0]
        assert (process.bins.interpolated, process.kernel) == expected


def test_interpolate_must_be_a_boolean():
    with pytest.raises(InputError, match="interpolate must be true or false, not 'yes'"):
        Binning(interpolate="yes")


def test_steps_are_rejected_where_no_table_can_hold_them(monkeypatch):
    steps = binned_gp(replace(BINNING, interpolate=False))
    with pytest.raises(InputError, match=r"bgp\+wcdm has a rate that is constant in bins"):
        Compression.choose(steps.with_cosmology("wcdm").restore({}), get_dataset())
    monkeypatch.setattr("sirenkit.likelihood.estimators.table._MAX_EVENTS", 5)
    with pytest.raises(InputError, match="and to 5 events; set interpolate = true"):
        Compression.choose(steps.restore({}), get_dataset())
