"""Priors as users write them, and the messages for those that cannot be used."""

import tomllib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from scipy import stats

from reference import PLG
from sirenkit import Population, model
from sirenkit.errors import InputError
from sirenkit.populations.priors import check_prior, describe_prior, get_bounds, get_likely_range, parse_prior


def parse_line(line):
    ((name, entry),) = tomllib.loads(line).items()
    return parse_prior(name, entry)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("uniform = [1, 4]", stats.uniform(1, 3)),
        ("log-uniform = [1, 4]", stats.loguniform(1, 4)),
        ("Log_Uniform = [1, 4]", stats.loguniform(1, 4)),
        ("normal = [1, 4]", stats.norm(1, 4)),
        ("log-normal = [1, 0.5]", stats.lognorm(0.5, scale=np.e)),
        ("half-normal = 2", stats.halfnorm(scale=2)),
        ("half-normal = [2]", stats.halfnorm(scale=2)),
        ("truncated-normal = [2, 0.5, 1, 4]", stats.truncnorm(-2, 4, 2, 0.5)),
    ],
)
def test_each_kind_matches_scipy(entry, expected):
    prior, x = parse_line(f"alpha = {{{entry}}}"), np.array([1.2, 2.0, 3.7])
    assert_allclose(prior.log_prob(x), expected.logpdf(x), rtol=1e-10)
    assert get_bounds(prior) == expected.support()
    bounded = np.isfinite(expected.support()).all()
    assert_allclose(get_likely_range(prior), expected.ppf([0, 1] if bounded else [1e-6, 1 - 1e-6]), rtol=1e-6)


def test_a_number_fixes_a_parameter():
    prior = parse_line("H0 = 70")
    assert isinstance(prior, float)
    assert get_bounds(prior) == get_likely_range(prior) == (70, 70)
    assert parse_line("delta_m = 0") == 0


def test_arguments_may_be_a_tuple():
    assert get_bounds(parse_prior("H0", {"uniform": (20, 140)})) == (20, 140)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('H0 = "70"', "H0 must be a number or a table"),
        ("H0 = [20, 140]", "H0 must be a number or a table such as {uniform"),
        ("H0 = true", "H0 must be a number"),
        ("H0 = nan", "H0 must be a number"),
        ("alpha = inf", "alpha must be a number"),
        ("H0 = {}", "H0 has the unknown prior"),
        ("H0 = {flat = [20, 140]}", "unknown prior 'flat'; choose one of uniform"),
        ("H0 = {uniform = [20, 140], normal = [70, 1]}", "H0 has the unknown prior"),
        ("H0 = {uniform = [140, 20]}", r"H0: \[140, 20\] are not valid as \[low, high\]"),
        ("H0 = {uniform = [70, 70]}", "H0: .* not valid"),
        ("H0 = {uniform = 70}", "H0: .* not valid"),
        ("H0 = {uniform = [20, 70, 140]}", "H0: .* not valid"),
        ('H0 = {uniform = ["20", 140]}', "H0: .* not valid"),
        ("alpha = {uniform = [0, inf]}", "alpha: .* not valid"),
        ("R0 = {log-uniform = [0, 10]}", "R0: .* not valid"),
        ("alpha = {normal = [1, 0]}", r"not valid as \[loc, scale\]"),
        ("alpha = {truncated-normal = [1, 1, 3, 2]}", "alpha: .* not valid"),
        ("H0 = {normal = [0.674, 0.005]}", "H0 must lie between 1 and 1000, but is given Normal.*100%"),
        ("H0 = {log-normal = [67.4, 0.5]}", "H0 must lie between 1 and 1000, but is given LogNormal"),
        ("Om0 = {normal = [0.3, 1e30]}", "Om0 must lie between 0 and 1, .* 100% is outside"),
        ("H0 = 0.7", "H0 must lie between 1 and 1000"),
        ("Om0 = {uniform = [0, 1.5]}", "Om0 must lie between 0 and 1"),
        ("lambda_peak = 4", "lambda_peak must lie between 0 and 1"),
        ("delta_m = -1", "delta_m must lie between 0 and"),
        ("sigma_g = 0", "sigma_g must be positive"),
        ("sigma_g_low = {uniform = [-1, 1]}", "sigma_g_low must be positive"),
    ],
)
def test_bad_entries_name_the_parameter_and_the_cause(line, message):
    with pytest.raises(InputError, match=message):
        parse_line(line)


@pytest.mark.parametrize("prior", [None, "70", (1, 2), dist.Poisson(3.0), dist.Normal(np.zeros(2))])
def test_only_numbers_and_continuous_scalar_distributions_are_priors(prior):
    with pytest.raises(InputError, match="alpha needs a finite number or a continuous scalar distribution"):
        check_prior("alpha", prior)


@pytest.mark.parametrize("ends", [(140.0, 20.0), (70.0, 70.0)])
def test_a_distribution_without_support_is_rejected(ends):
    with pytest.raises(InputError, match="lower bound is not below its upper"):
        check_prior("H0", dist.Uniform(*ends, validate_args=False))


@pytest.mark.parametrize("name", ["lambda_z", "mu_g_slope", "sigma_g_slope", "mmax_drift", "H0_shift"])
def test_a_users_parameter_is_not_limited_by_a_similar_built_in_name(name):
    assert get_bounds(check_prior(name, dist.Uniform(-5.0, 5.0))) == (-5, 5)


def test_descriptions_hold_every_argument():
    assert describe_prior(parse_line("H0 = 67.9")) == "67.9"
    assert describe_prior(parse_line("H0 = {uniform = [20, 140]}")) == "Uniform(low=20, high=140)"
    truncated = describe_prior(parse_line("H0 = {truncated-normal = [70, 5, 20, 140]}"))
    assert "Normal(loc=70, scale=5), low=20, high=140" in truncated


def test_plg_has_the_priors_of_the_mock_data_challenge():
    assert {name: get_bounds(prior) for name, prior in PLG.priors.items()} == {
        "H0": (10, 250), "Om0": (0.1, 0.9), "alpha": (1.5, 12), "beta": (-4, 12), "mmin": (2, 10),
        "mmax": (50, 200), "delta_m": (0, 10), "mu_g": (10, 80), "sigma_g": (0.4, 20), "lambda_peak": (0, 1),
        "gamma": (0, 12), "kappa": (0, 6), "zp": (0, 4), "R0": (1e-2, 1e3),
    }  # fmt: skip
    others = {name: type(prior) for name, prior in PLG.priors.items() if type(prior) is not dist.Uniform}
    assert others == {"R0": dist.LogUniform}


def test_with_priors_checks_its_arguments_and_leaves_the_original():
    changed = PLG.with_priors(H0=67.9, alpha=dist.Normal(3.0, 1.0))
    assert (changed.priors["H0"], get_bounds(changed.priors["alpha"])) == (67.9, (-np.inf, np.inf))
    assert get_bounds(PLG.priors["H0"]) == (10, 250)
    with pytest.raises(InputError, match="plg has no parameter h0; it has H0"):
        PLG.with_priors(h0=70)
    with pytest.raises(InputError, match="Om0 must lie between 0 and 1"):
        PLG.with_priors(Om0=30)


@pytest.mark.parametrize("name", ["bgp", "bgp-correlated", "plg-metallicity", "mass-gap", "plg+wcdm+xi0"])
def test_a_built_in_model_has_only_the_user_priors_that_were_set(name):
    assert model(name).user_priors == frozenset()
    assert model(name).with_priors(H0=dist.Uniform(40.0, 90.0)).with_priors(Om0=0.3).user_priors == {
        "H0",
        "Om0",
    }


def test_user_priors_are_those_passed_and_survive_copies():
    own = Population("own+wcdm", {"peak": dist.Uniform(3.0, 50.0), "w0": -1.0}, lambda s, p: p["peak"])
    assert own.user_priors == own.get_cache_key().user_priors == {"peak", "w0"}
    assert own.with_cosmology("xi0").with_cosmology("wcdm").user_priors == {"peak"}


def test_a_domain_depends_on_the_cosmology():
    assert [PLG.get_domain(name) for name in ("lambda_peak", "zp")] == [(0, 1), (0, np.inf)]
    assert PLG.get_domain("alpha") == PLG.get_domain("n") == (-np.inf, np.inf)
    assert model("plg+xi0").get_domain("n") == (0, 10)
