"""Unbounded priors on bounded parameters, against SciPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from scipy import stats

from sirenkit import InputError, configure, model
from sirenkit.inference.fit import describe_model
from sirenkit.populations.priors import get_bounds, get_likely_range


@pytest.mark.parametrize(
    ("name", "prior", "reference", "limits"),
    [
        ("H0", dist.Normal(70.0, 50.0), stats.norm(70, 50), (1, 1000)),
        ("H0", dist.LogNormal(4.0, 2.0), stats.lognorm(2, scale=np.exp(4)), (1, 1000)),
        ("lambda_peak", dist.HalfNormal(0.8), stats.halfnorm(scale=0.8), (0, 1)),
        ("sigma_g", dist.Normal(0.0, 4.0), stats.norm(0, 4), (0, np.inf)),
        ("Om0", dist.Gamma(2.0, 4.0), stats.gamma(2, scale=0.25), (0, 1)),
        ("Om0", dist.TruncatedNormal(0.3, 0.4, low=0.2), stats.truncnorm(-0.25, np.inf, 0.3, 0.4), (0.2, 1)),
        ("w0", dist.Cauchy(-1.0, 0.5), stats.cauchy(-1, 0.5), (-5, 1)),
    ],
)
def test_an_unbounded_prior_is_truncated_to_the_domain(name, prior, reference, limits):
    truncated = model("plg+wcdm").with_priors(**{name: prior}).with_priors(alpha=3.0).priors[name]
    (below, top), quantiles = reference.cdf(limits), np.array([0.001, 0.3, 0.999])
    values = reference.ppf(below + quantiles * (top - below))
    assert get_bounds(truncated) == limits
    assert_allclose(truncated.icdf(quantiles), values, rtol=1e-9)
    assert_allclose(truncated.log_prob(values), reference.logpdf(values) - np.log(top - below), rtol=1e-9)
    assert jax.jit(truncated.log_prob)(limits[0] - 0.1) == -np.inf


def test_a_normal_prior_on_h0_is_sampled_and_recorded(tmp_path):
    (tmp_path / "fit.toml").write_text("[priors]\nH0 = {normal = [67.4, 0.5]}")
    population = configure("plg", tmp_path / "fit.toml").model
    draws = jax.jit(lambda key: population.priors["H0"].sample(key, (2000,)))(jax.random.key(0))
    assert stats.kstest(draws, stats.norm(67.4, 0.5).cdf).pvalue > 0.01
    record = describe_model(population)
    assert record["priors"]["H0"] == "Truncated(Normal(loc=67.4, scale=0.5), low=1, high=1000)"
    assert_allclose(record["h0_range"], stats.norm(67.4, 0.5).interval(1 - 2e-12), rtol=1e-6)


def test_a_prior_within_the_domain_is_unchanged():
    priors = {
        "alpha": dist.Normal(3.0, 1.0),
        "sigma_g": dist.HalfNormal(4.0),
        "H0": dist.TruncatedNormal(67.4, 0.5, low=20.0, high=140.0),
    }
    population = model("plg").with_priors(**priors)
    assert all(population.priors[name] is prior for name, prior in priors.items())
    assert get_likely_range(population.priors["H0"]) == (20, 140)


def test_a_distribution_without_a_cdf_is_an_error():
    with pytest.raises(InputError, match=r"Om0 must lie between 0 and 1, .* no CDF"):
        model("plg").with_priors(Om0=dist.FoldedDistribution(dist.Normal(0.3, 0.1)))
