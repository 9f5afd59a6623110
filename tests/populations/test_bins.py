"""Bins: their numbering, their geometry, and finding the one that holds a source."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from reference import binned_rate, seeded
from sirenkit.errors import InputError
from sirenkit.populations import Binning, binned_gp
from sirenkit.populations.binned.bins import MAX_BINS, Bins, check_edges

BINS = Bins(np.array([5.0, 10.0, 40.0, 80.0]), np.array([0.0, 0.2, 1.0]))

steps = st.lists(st.floats(0.0011, 1.5), min_size=2, max_size=30)


def test_geometry_by_hand():
    assert BINS.shape == (6, 2)
    assert_array_equal(BINS.pairs, [[0, 1, 1, 2, 2, 2], [0, 0, 1, 0, 1, 2]])
    assert_allclose(np.exp(BINS.ln_mass_centres), np.sqrt([50, 400, 3200]))
    assert_allclose(BINS.redshift_centres, [0.1, 0.6])
    assert_allclose(BINS.areas / np.log(2) ** 2, [0.5, 2, 2, 1, 2, 0.5])


@seeded
@given(mass_steps=steps, redshift_steps=steps)
def test_locating_agrees_with_bisection(mass_steps, redshift_steps):
    bins = Bins(3 * np.exp(np.cumsum([0, *mass_steps])), np.cumsum([0, *redshift_steps]))
    masses, redshifts, rng = np.log(bins.mass_edges), np.log1p(bins.redshift_edges), np.random.default_rng(0)

    def points(edges):
        spread = rng.uniform(edges[0] - 0.3, edges[-1] + 0.3, 100)
        return rng.choice(np.concatenate([edges, edges - 1e-12, edges + 1e-12, spread]), 1000)

    (ln_m2, ln_m1), ln_1pz = np.sort([points(masses), points(masses)], axis=0), points(redshifts)
    mass, redshift_bin, inside = bins.locate(ln_m1, ln_m2, ln_1pz)
    i = np.digitize(ln_m1, masses) - 1
    j = np.digitize(ln_m2, masses) - 1
    k = np.digitize(ln_1pz, redshifts) - 1
    assert_array_equal(inside, (j >= 0) & (i < len(mass_steps)) & (k >= 0) & (k < len(redshift_steps)))
    assert_array_equal(
        np.array([*np.array(bins.pairs)[:, mass], redshift_bin])[:, inside], np.array([i, j, k])[:, inside]
    )
    assert_allclose(bins.areas.sum(), (masses[-1] - masses[0]) ** 2 / 2)


def test_the_binned_rate_matches_a_loop_over_bins():
    rng = np.random.default_rng(0)
    (m2, m1), z = np.sort(np.exp(rng.uniform(1.3, 4.6, (2, 2000))), axis=0), rng.uniform(0, 1.2, 2000)
    p = {"n0": 3.0, "log_n_m": rng.normal(size=6), "log_n_z": rng.normal(size=2)}
    edges = tuple(BINS.mass_edges), tuple(BINS.redshift_edges)
    found = jax.jit(binned_gp(Binning(*edges, interpolate=False)).rate)(m1, m2, z, p)
    assert_allclose(found, binned_rate(m1, m2, z, p, *edges), rtol=1e-12)


def test_good_edges_become_floats():
    assert check_edges("mass_edges", np.array([5, 10, 20])) == (5.0, 10.0, 20.0)
    assert check_edges("redshift_edges", [0, 0.001, 2], from_zero=True) == (0.0, 0.001, 2.0)
    assert len(check_edges("mass_edges", range(1, MAX_BINS + 2))) == MAX_BINS + 1


@pytest.mark.parametrize(
    ("edges", "from_zero", "message"),
    [
        ("5,10,20", False, "be a list of finite numbers"),
        (5, False, "be a list of finite numbers"),
        ([5, np.nan, 20], False, "be a list of finite numbers"),
        ([5, 10, np.inf], False, "be a list of finite numbers"),
        ([5, 10], False, "hold 3 to 121 numbers, not 2"),
        (range(1, MAX_BINS + 3), False, "hold 3 to 121 numbers, not 122"),
        ([0, 10, 20], False, "start above zero"),
        ([-0.1, 1, 2], True, "start at zero or above"),
        ([5, 20, 10], False, "rise .* but 10 follows 20"),
        ([5, 5, 10], False, "rise .* but 5 follows 5"),
        ([0, 1e-12, 1], True, "be 0.0001 apart, but 1e-12 follows 0"),
    ],
)
def test_bad_edges_name_the_cause(edges, from_zero, message):
    with pytest.raises(InputError, match=f"edges must {message}"):
        check_edges("edges", edges, from_zero=from_zero)
