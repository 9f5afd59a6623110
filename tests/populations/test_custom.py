"""Populations that users write themselves, in the exact sums and on the lattice."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro.distributions import Uniform

from reference import (
    PLG,
    check_log_likelihood_gradient,
    compile_gradient,
    compile_sums,
    compute_log_errors,
    compute_naive_means,
    compute_rms,
    get_dataset,
    get_exact_estimator,
    is_finite,
    make_catalog,
)
from sirenkit import log_likelihood
from sirenkit.errors import InputError
from sirenkit.likelihood.estimators.lattice import LatticeEstimator
from sirenkit.populations import Population

PRIORS = {"mu": Uniform(10.0, 60.0), "drift": Uniform(-1.0, 1.0), "width": Uniform(0.1, 1.0)}
PARAMS = {"H0": 80.0, "Om0": 0.35, "R0": 0.02, "mu": 22.0, "drift": 0.4, "width": 0.5}


def chirp_peak(m1, m2, z, p, xp):
    """A log-normal in chirp mass that moves with redshift: no product of a factor in each mass."""
    chirp = (m1 * m2) ** 0.6 / (m1 + m2) ** 0.2
    return xp.exp(-0.5 * (xp.log(chirp / (p["mu"] * (1 + z) ** p["drift"])) / p["width"]) ** 2) * m2 / m1


CHIRP = Population("chirp", PRIORS, lambda s, p: chirp_peak(s.m1, s.m2, s.z, p, jnp))


def test_the_exact_likelihood_matches_a_naive_one():
    means, expected = compute_naive_means(
        *make_catalog(), lambda *args: PARAMS["R0"] * chirp_peak(*args, np), PARAMS
    )
    found = log_likelihood(*make_catalog(), CHIRP, PARAMS)
    assert_allclose(found, np.log(means).sum() - expected, rtol=0, atol=1e-5)


def test_the_lattice_converges():
    coarse, fine = (
        compute_rms(compute_log_errors(CHIRP, LatticeEstimator.build(PLG, get_dataset(), scale), [PARAMS])[0])
        for scale in (1, 4)
    )
    assert fine < min(1e-3, coarse / 10)


def test_lattice_gradients_match_finite_differences():
    check_log_likelihood_gradient(CHIRP, LatticeEstimator.build(PLG, get_dataset(), 1), PARAMS)


def test_factors_may_depend_on_any_of_the_coordinates():
    def factors(s, p):
        return (
            2.0,
            p["width"],
            (1 + s.z) ** p["drift"],
            s.m1**-2,
            s.m2**0.5,
            jnp.exp(-(s.m1 + s.m2) / p["mu"]),
        )

    errors = compute_log_errors(
        Population("factors", PRIORS, factors), LatticeEstimator.build(PLG, get_dataset(), 4), [PARAMS]
    )
    assert_allclose(errors[0], 0, atol=0.002)


def test_an_edge_made_with_below_has_a_gradient_on_the_lattice():
    cut = Population("cut", PRIORS, lambda s, p: s.below(s.m1, p["mu"]) * s.above(s.m2, 5.0))
    lattice, p = LatticeEstimator.build(PLG, get_dataset(), 1), PARAMS | {"mu": 50.0}
    (_, sums), gradient = compile_gradient(cut)(lattice, p)
    assert_allclose(sums.total, compile_sums(cut)(get_exact_estimator(), p).total, rtol=0.1)
    assert abs(gradient["mu"]) > 0.01
    check_log_likelihood_gradient(cut, lattice, p)


def test_a_rate_need_not_be_defined_where_m2_exceeds_m1():
    unequal = Population("unequal", PRIORS, lambda s, p: s.m1**-2 * (1 - s.m2 / s.m1) ** p["width"])
    (_, sums), gradient = compile_gradient(unequal)(LatticeEstimator.build(PLG, get_dataset(), 2), PARAMS)
    assert is_finite((sums, gradient))
    assert_allclose(sums.total, compile_sums(unequal)(get_exact_estimator(), PARAMS).total, rtol=0.02)


def test_the_rate_has_its_amplitude_and_is_zero_where_m2_exceeds_m1():
    found = CHIRP.rate(30.0, np.array([20.0, 31.0]), 0.2, PARAMS)
    assert_allclose(found, [PARAMS["R0"] * chirp_peak(30.0, 20.0, 0.2, PARAMS, np), 0.0])


@pytest.mark.parametrize(
    ("name", "cause"), [("slope", "has no prior"), ("R0", "multiplies the rate already")]
)
def test_reading_a_parameter_that_is_not_there_names_it(name, cause):
    with pytest.raises(InputError, match=f"model mine reads the parameter '{name}', which {cause}"):
        Population("mine", PRIORS, lambda s, p: p[name] * s.m1).rate(30.0, 20.0, 0.2, PARAMS)
