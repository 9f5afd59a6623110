"""Distances and volumes against astropy and quadrature, and their gradients against finite differences."""

import jax
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad

from reference import compute_astropy_frame, compute_finite_difference, seeded
from sirenkit.cosmology import LCDM
from sirenkit.cosmology.interpolation import DistanceSeries, evaluate_chebyshev

Z = np.geomspace(0.001, 10, 41)
COSMOLOGIES = [(67.74, 0.3075), (10.0, 0.1), (250.0, 0.9), (140.0, 0.01), (70.0, 0.0), (70.0, 1.0)]


def compile_lcdm(method):
    return jax.jit(lambda x, h0, om0: method(x, {"H0": h0, "Om0": om0}))


distance = compile_lcdm(LCDM.luminosity_distance_mpc)
volume = compile_lcdm(LCDM.comoving_volume_per_redshift_gpc3)
redshift = compile_lcdm(lambda *arguments: LCDM.redshift_and_volume(*arguments)[0])
frame = compile_lcdm(LCDM.redshift_and_volume)
hubble_rate = compile_lcdm(LCDM.hubble_rate)


@pytest.mark.parametrize(("h0", "om0"), COSMOLOGIES)
def test_distances_and_volumes_match_astropy(h0, om0):
    expected = FlatLambdaCDM(h0, om0)
    d_l_mpc = expected.luminosity_distance(Z).value
    per_redshift_gpc3 = 4e-9 * np.pi * expected.differential_comoving_volume(Z).value
    assert_allclose(hubble_rate(Z, 1.0, om0), expected.efunc(Z), rtol=1e-12)
    assert_allclose(distance(Z, h0, om0), d_l_mpc, rtol=1e-8)
    assert_allclose(volume(Z, h0, om0), per_redshift_gpc3, rtol=1e-8)
    assert_allclose(redshift(d_l_mpc, h0, om0), Z, rtol=1e-6)
    assert_allclose(frame(d_l_mpc, h0, om0), compute_astropy_frame(d_l_mpc, h0, om0), rtol=1e-5)


def test_the_expansion_rate_by_hand():
    assert_allclose(hubble_rate(np.array([0.0, 1.0]), 1.0, 0.3), [1.0, 1.7607], atol=5e-5)


@seeded
@given(h0=st.floats(10, 250), om0=st.floats(0.05, 1))
def test_redshift_inverts_distance(h0, om0):
    assert_allclose(redshift(distance(Z, h0, om0), h0, om0), Z, rtol=1e-8)


def test_the_frame_factor_converts_a_source_frame_count():
    """Mergers per detector year out to z = 2, counted over distance and over redshift."""
    x, w = np.polynomial.legendre.leggauss(len(Z))
    expected = FlatLambdaCDM(70, 0.3)
    half_mpc = expected.luminosity_distance(2).value / 2
    z, factor = frame(half_mpc * (x + 1), 70.0, 0.3)
    # A unit square of source masses covers (1 + z)^2 in detector masses.
    counted = half_mpc * w @ (factor * (1 + z) ** 2)
    per_steradian = quad(lambda z: expected.differential_comoving_volume(z).value / (1 + z), 0, 2)[0]
    assert_allclose(counted, 4e-9 * np.pi * per_steradian, rtol=1e-8)


def test_distance_and_its_slope_at_the_redshift_of_gw170817():
    z, hubble_mpc = 0.01, 299_792.458 / 70
    comoving_mpc = hubble_mpc * quad(lambda x: (0.3 * (1 + x) ** 3 + 0.7) ** -0.5, 0, z)[0]
    slope_mpc = comoving_mpc + (1 + z) * hubble_mpc / np.sqrt(0.3 * (1 + z) ** 3 + 0.7)
    actual = jax.jit(jax.value_and_grad(distance))(z, 70.0, 0.3)
    assert_allclose(actual, [(1 + z) * comoving_mpc, slope_mpc], rtol=1e-12)


@pytest.mark.parametrize(
    ("value_fn", "points"),
    [(distance, Z), (volume, Z), (redshift, 6000 * Z), (lambda *args: frame(*args)[1], 6000 * Z)],
    ids=["distance", "volume", "redshift", "frame"],
)
def test_gradients_match_finite_differences(value_fn, points):
    def ln_value(p):
        return jax.numpy.log(value_fn(points * p["stretch"], 70 * p["h"], p["om0"]))

    params = {"stretch": 1.0, "h": 1.1, "om0": 0.3}
    for name, slope in jax.jit(jax.jacrev(ln_value))(params).items():
        assert_allclose(
            slope, compute_finite_difference(ln_value, params, name), rtol=1e-6, atol=1e-6, err_msg=name
        )


def test_arguments_broadcast():
    h0, om0 = np.array([50.0, 100.0]), np.array([0.2, 0.3, 0.4])
    actual = redshift(6000 * Z, h0[:, None, None], om0[:, None])
    assert actual.shape == (2, 3, len(Z))
    assert_allclose(actual[1, 0], redshift(6000 * Z, 100.0, 0.2), rtol=1e-13)


@pytest.mark.parametrize("max_distance_mpc", [590.0, 11_000.0, 100_000.0])
def test_the_distance_series_has_its_stated_accuracy(max_distance_mpc):
    series = DistanceSeries(max_distance_mpc)
    d_l_mpc = np.geomspace(1, max_distance_mpc, 200)
    coordinate = series.to_coordinate(d_l_mpc)
    assert_allclose(series.to_distance_mpc(coordinate), d_l_mpc, rtol=1e-10)
    h0, om0 = (axis.ravel() for axis in np.meshgrid([10.0, 70.0, 140.0, 250.0], [0.1, 0.3, 0.9]))
    coefficients = series.compute_lcdm_coefficients(h0, om0)
    for i in range(len(h0)):
        z, factor = compute_astropy_frame(d_l_mpc, h0[i], om0[i])
        actual = [evaluate_chebyshev(terms, coordinate) for terms in coefficients[:, i]]
        expected = [np.log1p(z), np.log(factor / d_l_mpc**2)]
        assert_allclose(actual, expected, rtol=0, atol=1e-6 if h0[i] <= 140 else 1e-5)
