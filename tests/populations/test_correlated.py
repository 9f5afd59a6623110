"""The correlated Gaussian process: its prior, its limits and its sums."""

from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sirenkit
from reference import (
    BGP,
    MASS_EDGES,
    REDSHIFT_EDGES,
    binned_rate,
    check_log_likelihood_gradient,
    compute_astropy_frame,
    compute_log_errors,
    compute_naive_means,
    get_dataset,
    make_catalog,
    seeded,
)
from sirenkit.likelihood.estimators.table import TableEstimator
from sirenkit.plots import rate_bands
from sirenkit.populations import Binning, correlated_gp
from sirenkit.populations.binned.histogram import CosmologyGrid
from sirenkit.populations.binned.kernels import compute_low_rank_root
from sirenkit.populations.binned.specification import get_binning, set_binning
from sirenkit.populations.marginals import find_bins

MODEL = correlated_gp(get_binning(BGP)).with_priors(**BGP.priors).restore({})
MASS_BIN_COUNT, REDSHIFT_BIN_COUNT = find_bins(MODEL).shape
SCALARS = {"H0": 70.0, "sigma_m": 1.5, "length_m": 0.7, "sigma_z": 1.0, "length_z": 1.0, "length_mz": 0.6}


def draw_latents(model, seed):
    rng = np.random.default_rng(seed)
    return {name: rng.normal(size=size) for name, size in model.latent_sizes.items()}


def draw_rates(seed):
    rng = np.random.default_rng(seed)
    return {
        "n0": 5.0,
        "log_n_mz": rng.normal(0, 0.7, REDSHIFT_BIN_COUNT * MASS_BIN_COUNT),
        "log_n_z": rng.normal(0, 0.7, REDSHIFT_BIN_COUNT),
    }


@cache
def bind_wide_model():
    """Bins that reach past the injections, whose horizon grows with mass."""
    binning = Binning((3, 5, 8, 14, 25, 45, 80, 300, 600), tuple(np.expm1(np.linspace(0, 1.5, 11))))
    return set_binning(MODEL, binning).bind(get_dataset())


@seeded
@given(length=st.floats(0.2, 10))
def test_the_modes_give_the_kernel_near_the_pivot_and_unit_variance_everywhere(length):
    near = np.linspace(-0.65, 0.65, 21)
    root = np.array(compute_low_rank_root(near * length, length))
    assert_allclose(root.T @ root, np.exp(-0.5 * np.subtract.outer(near, near) ** 2), atol=0.02)
    assert_allclose(np.square(compute_low_rank_root(np.linspace(-1, 1, 21), length)).sum(axis=0), 1)


def test_the_cells_have_the_three_dimensional_kernel_as_their_covariance():
    process, rotation = MODEL.factors[0], BGP.bind(get_dataset()).factors[0].layout.rotation
    model = MODEL.replace(factors=(type(process)(process, None, process.layout._replace(rotation=rotation)),))
    factor = jax.jit(jax.jacobian(lambda x: model.derive(SCALARS | x)["log_n_mz"]))(draw_latents(model, 0))
    masses = find_bins(model).ln_mass_centres[np.transpose(find_bins(model).pairs)]
    z = find_bins(model).redshift_centres
    cells = np.array(
        [[*(mass / 0.7), redshift_bin / (1 + redshift_bin) / 0.6] for redshift_bin in z for mass in masses]
    )
    dense = np.exp(-0.5 * ((cells[:, None] - cells) ** 2).sum(axis=-1))
    assert dense[0, -MASS_BIN_COUNT] < 0.8
    assert_allclose(factor["latent_m"] @ factor["latent_m"].T / 1.5**2, dense, atol=5e-3)


def test_an_infinite_length_gives_the_separable_model_with_its_caps():
    model = bind_wide_model()
    separable = set_binning(BGP, get_binning(model)).bind(get_dataset())
    sampled = SCALARS | draw_latents(model, 1) | {"length_mz": 1e9}
    found = jax.jit(model.derive)(sampled)
    first_mode = {"latent_m": sampled["latent_m"][: separable.latent_sizes["latent_m"]]}
    expected = jax.jit(separable.derive)(sampled | first_mode)
    assert (model.factors[0].layout.mass_caps != np.arange(len(model.factors[0].layout.mass_caps))).any()
    assert_allclose(found["log_n_mz"], np.tile(expected["log_n_m"], find_bins(model).shape[1]), atol=1e-7)
    assert_allclose(found["log_n_z"], expected["log_n_z"])


@pytest.mark.parametrize(("h0", "fixed"), [(42.0, False), (70.0, False), (118.0, False), (70.0, True)])
def test_a_mass_bin_evolves_only_as_far_as_its_injections_reach(h0, fixed):
    model = bind_wide_model().with_priors(H0=h0, Om0=0.3).bind(get_dataset()) if fixed else bind_wide_model()
    samples = make_catalog()[1].samples
    bins, z = find_bins(model), compute_astropy_frame(samples.d_l_mpc, h0, 0.3)[0]
    points = (z, samples.m1_det / (1 + z), samples.m2_det / (1 + z))
    counts = np.histogramdd(points, (bins.redshift_edges, bins.mass_edges, bins.mass_edges))[0]
    counts = counts[:, *bins.pairs]
    field = jax.jit(model.derive)(SCALARS | draw_latents(model, 2) | {"H0": h0})["log_n_mz"].reshape(
        counts.shape
    )
    steps = np.abs(np.diff(field, axis=0))
    covered = model.factors[0].layout.mass_caps == np.arange(bins.shape[0])

    empty_from_here = (np.cumsum(counts[::-1], axis=0)[::-1] == 0)[:-1] & covered
    full = (counts[:-1] > 30) & (counts[1:] > 30) & covered
    assert empty_from_here.sum() > 50
    assert full.sum() > 10
    assert_allclose(steps[empty_from_here], 0, atol=1e-12)
    assert steps[full].min() > 1e-6
    assert (field <= field[:, model.factors[0].layout.mass_caps]).all()


def test_too_many_cells_are_rejected():
    with pytest.raises(sirenkit.InputError, match="over the limit of 30,000 cells"):
        correlated_gp(Binning(mass_width=0.04, redshift_width=0.02)).bind(get_dataset())


def test_the_likelihood_matches_a_naive_one():
    def rate(m1, m2, z, p):
        total = 0
        for k, log_n_m in enumerate(p["log_n_mz"].reshape(REDSHIFT_BIN_COUNT, MASS_BIN_COUNT)):
            redshift_bin = p | {"log_n_m": log_n_m, "log_n_z": p["log_n_z"][k:]}
            total += binned_rate(m1, m2, z, redshift_bin, MASS_EDGES, REDSHIFT_EDGES[k : k + 2])
        return total

    p = draw_rates(0) | {"H0": 81.0, "Om0": 0.27}
    means, expected = compute_naive_means(*make_catalog(), rate, p)
    found = sirenkit.log_likelihood(*make_catalog(), MODEL, p)
    assert_allclose(found, np.log(means).sum() - expected, rtol=0, atol=2e-4 + 1e-6 * expected)


def test_the_table_is_exact_at_every_node_and_has_the_right_gradient():
    grid = CosmologyGrid.from_priors(MODEL, get_dataset())
    table = TableEstimator.build(MODEL, get_dataset(), 1.0)
    nodes = [{"H0": float(np.exp(ln_h0)), "Om0": float(om0)} for ln_h0 in grid.ln_h0 for om0 in grid.om0]
    assert_allclose(
        compute_log_errors(MODEL, table, [draw_rates(k) | p for k, p in enumerate(nodes)]), 0, atol=1e-6
    )
    check_log_likelihood_gradient(MODEL, table, draw_rates(0) | {"H0": 81.0, "Om0": 0.27})


def test_bands_give_the_spectrum_of_the_redshift_that_is_asked_for():
    p = draw_rates(3)
    bands = rate_bands(MODEL, {name: np.array([value]) for name, value in p.items()}, z=0.5)
    cells = (
        5
        * np.exp(p["log_n_mz"].reshape(REDSHIFT_BIN_COUNT, MASS_BIN_COUNT) + p["log_n_z"][:, None])
        * find_bins(MODEL).areas
    )
    assert_allclose(
        bands["m1"].median * np.diff(np.log(MASS_EDGES)), np.bincount(find_bins(MODEL).pairs[0], cells[2])
    )
    assert_allclose(bands["z"].median, cells.sum(axis=1))
