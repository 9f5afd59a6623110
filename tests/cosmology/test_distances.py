"""Distances, volumes and likelihoods beyond LCDM, against astropy, quadrature and finite differences."""

from itertools import product

import jax
import numpy as np
import pytest
from astropy.cosmology import Flatw0waCDM, FlatwCDM
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.chebyshev import chebval
from numpy.testing import assert_allclose

import reference
import sirenkit
from cosmologies import C_KM_S, EXAMPLES, distance_and_volume, frame, hubble_rate
from reference import TYPICAL, compute_finite_difference, seeded
from sirenkit.cosmology import CosmologyModel
from sirenkit.cosmology.interpolation import DistanceSeries
from sirenkit.populations.priors import COSMOLOGY_DOMAINS, COSMOLOGY_PRIORS

Z = np.geomspace(0.01, 10, 30)
TODAY = {"H0": 70.0, "Om0": 0.3}
AS_LCDM = {"w0": -1.0, "wa": 0.0, "Xi0": 1.0, "n": 2.0} | dict.fromkeys(EXAMPLES["flexible"], 0.0)

distance = jax.jit(CosmologyModel.luminosity_distance_mpc, static_argnums=0)
volume = jax.jit(CosmologyModel.comoving_volume_per_redshift_gpc3, static_argnums=0)


def list_extreme_params(name, sigmas, domains=None):
    """Each corner of the default priors, normal ones cut at so many ``sigmas``, and 30 points inside."""
    ranges = {}
    for key in CosmologyModel.from_name(name).parameters:
        prior = COSMOLOGY_PRIORS[key]
        ends = (prior.low, prior.high) if hasattr(prior, "low") else sigmas * prior.scale * np.array([-1, 1])
        ranges[key] = np.array((domains or {}).get(key, ends), float)
    inside = np.random.default_rng(0).uniform(*np.transpose(list(ranges.values())), (30, len(ranges)))
    return dict(zip(ranges, np.vstack([*product(*ranges.values()), inside]).T[..., None], strict=True))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("wcdm", FlatwCDM(70, 0.3, w0=-0.4)),
        ("wcdm", FlatwCDM(250, 0.1, w0=-3)),
        ("w0wa", Flatw0waCDM(60, 0.2, w0=-0.3, wa=2)),
        ("w0wa", Flatw0waCDM(10, 0.9, w0=-2, wa=-3)),
    ],
)
def test_dark_energy_matches_astropy(name, expected):
    model = CosmologyModel(name)
    p = {"H0": expected.H0.value, "Om0": expected.Om0, "w0": expected.w0, "wa": getattr(expected, "wa", 0.0)}
    assert_allclose(model.hubble_rate(Z, p), expected.H(Z).value, rtol=1e-12)
    assert_allclose(distance(model, Z, p), expected.luminosity_distance(Z).value, rtol=1e-7)
    assert_allclose(volume(model, Z, p), 4e-9 * np.pi * expected.differential_comoving_volume(Z).value, 1e-7)


@pytest.mark.parametrize("name", EXAMPLES)
def test_redshifts_and_volumes_match_quadrature(name):
    model, p = CosmologyModel.from_name(name), TODAY | EXAMPLES[name]
    d_l_mpc = distance_and_volume(Z, p)[0]
    assert_allclose(model.hubble_rate(Z, p), hubble_rate(Z, p), rtol=1e-12)
    assert_allclose(model.redshift_and_volume(d_l_mpc, p), frame(d_l_mpc, p), rtol=1e-6)
    assert_allclose(C_KM_S * 1e-8 * Z / distance(model, 1e-8 * Z, p), 70, rtol=1e-6)
    same = model.redshift_and_volume(d_l_mpc, p | AS_LCDM)
    assert_allclose(same, CosmologyModel().redshift_and_volume(d_l_mpc, TODAY), rtol=1e-7)


@seeded
@given(xi0=st.floats(0.25, 10), n=st.floats(0, 10))
def test_propagation_moves_sources_in_distance_but_keeps_their_number(xi0, n):
    """Mergers per detector year out to z = 0.5, counted over the distance that the waves measure."""
    model, p = CosmologyModel.from_name("xi0"), TODAY | {"Xi0": xi0, "n": n}
    x, w = np.polynomial.legendre.leggauss(100)
    half_mpc = float(distance(model, 0.5, p)) / 2
    z, factor = map(np.asarray, model.redshift_and_volume(half_mpc * (x + 1), p))
    even = (x + 1) / 4
    expected = w @ (np.asarray(volume(CosmologyModel(), even, TODAY)) / (1 + even)) / 4
    assert_allclose(half_mpc * w @ (factor * (1 + z) ** 2), expected, rtol=1e-7)


@pytest.mark.parametrize("name", ["flexible", "w0wa+xi0"])
def test_the_inversion_converges_and_rises_over_all_that_is_allowed(name):
    model, d_l_mpc = CosmologyModel.from_name(name), np.geomspace(1e-3, 1e6, 300)
    p = list_extreme_params(name, 5, COSMOLOGY_DOMAINS | {"H0": (1, 1000), "Om0": (0, 1)})
    z, factor = map(np.asarray, model.redshift_and_volume(d_l_mpc, p))
    assert (np.diff(z) > 0).all() and (factor > 0).all()
    assert_allclose(distance(model, z, p) / d_l_mpc, 1, rtol=1e-7)


def test_a_distance_that_no_redshift_has_gives_nan():
    z, _ = CosmologyModel.from_name("xi0").redshift_and_volume(6000 * Z, TODAY | {"Xi0": 3.0, "n": -1.0})
    assert np.isfinite(z[0]) and np.isnan(z[-1])


@pytest.mark.parametrize("name", ["flexible", "w0wa+xi0"])
def test_gradients_match_finite_differences(name):
    def ln_frame(p):
        return jax.numpy.log(jax.numpy.stack(CosmologyModel.from_name(name).redshift_and_volume(6000 * Z, p)))

    p = TODAY | EXAMPLES[name]
    for key, slope in jax.jit(jax.jacrev(ln_frame))(p).items():
        assert_allclose(slope, compute_finite_difference(ln_frame, p, key), rtol=1e-5, atol=1e-6, err_msg=key)


@pytest.mark.parametrize(
    ("name", "in_redshift", "in_volume"),
    [("w0wa", 1e-7, 1e-6), ("flexible", 1e-6, 1e-5), ("w0wa+xi0", 1e-5, 2e-3)],
)
def test_the_distance_series_has_its_stated_accuracy(name, in_redshift, in_volume):
    model, p, series = sirenkit.model(f"plg+{name}"), list_extreme_params(name, 2), DistanceSeries(65_536.0)
    d_l_mpc = np.geomspace(0.1, series.max_distance_mpc, 300)
    z, factor = map(np.asarray, model.cosmology.redshift_and_volume(d_l_mpc, p))
    terms = series.compute_coefficients(model.cosmology, p)
    ln_1pz, ln_factor = (chebval(series.to_coordinate(d_l_mpc), np.transpose(x)) for x in terms)
    assert_allclose(ln_1pz, np.log1p(z), rtol=0, atol=in_redshift)
    assert_allclose(ln_factor, np.log(factor / d_l_mpc**2), rtol=0, atol=in_volume)


@pytest.mark.parametrize("name", ["flexible", "w0wa+xi0"])
def test_exact_and_fast_sums_match_a_direct_one(name, monkeypatch):
    model, p = sirenkit.model(f"plg+{name}"), TYPICAL | EXAMPLES[name]
    monkeypatch.setattr(reference, "compute_astropy_frame", lambda d_l_mpc, *_: frame(d_l_mpc, p))
    means, detections = reference.compute_naive_means(*reference.make_catalog(), reference.plg_rate, p)
    actual = sirenkit.log_likelihood(*reference.make_catalog(), model, p)
    assert_allclose(actual, np.log(means).sum() - detections, atol=1e-4)
    assert abs(reference.compute_log_errors(model, reference.get_lattice(4), [p])[0]).max() < 0.01
