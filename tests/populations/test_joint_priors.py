"""Vector, joint and ordered priors: their densities on the sampler's coordinates, and their settings."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from scipy import stats

import sirenkit
from reference import PEAK, PLG, make_catalog, seeded
from sirenkit.populations.coordinates import ScalarCoordinates, compute_log_priors
from sirenkit.populations.priors import describe_prior, parse_prior, restore_prior

CHAIN = np.random.default_rng(0).multivariate_normal([67.4, 0.315], [[0.3, -0.0035], [-0.0035, 5e-5]], 300)


def integrate_prior(model, *names):
    """Return the values on a grid of two coordinates, with the others fixed, and each cell's prior mass."""
    fixed = {
        name: 1.0 if name == "R0" else float(x.mean)
        for name, x in model.priors.items()
        if name not in names and type(x) in (dist.Uniform, dist.LogUniform)
    }
    scalars, axis = ScalarCoordinates(model.with_priors(fixed)), np.linspace(-14, 14, 281)
    assert len(scalars.free) == 2 and scalars.log_allowed_mass <= 0.01
    grid = dict(zip(scalars.free, map(np.ravel, np.meshgrid(axis, axis)), strict=True))
    values, log_density = jax.jit(jax.vmap(scalars.constrain))(grid)
    mass = np.exp(log_density) * 0.1**2
    assert mass.sum() == pytest.approx(1, abs=0.01)
    return np.array([values[name] for name in names]), mass / mass.sum()


def test_ordered_peaks_are_the_order_statistics_of_their_uniform_priors():
    values, mass = integrate_prior(sirenkit.model("multi-peak"), "mu_g_low", "mu_g_high")
    assert (values[0] <= values[1])[mass > 0].all()
    assert_allclose(values @ mass, [5 + 95 / 3, 5 + 2 * 95 / 3], rtol=1e-3)


def test_a_conditional_limit_leaves_the_other_prior_uniform():
    model = sirenkit.model("broken-two-peaks").with_priors(lambda_0=0.3, lambda_1=0.3)
    values, mass = integrate_prior(model, "mmin_2", "mmin")
    assert_allclose(values @ mass, [4.75, 6.5], rtol=1e-3)


def test_the_fractions_of_broken_two_peaks_are_a_flat_dirichlet():
    model = sirenkit.model("broken-two-peaks").with_priors(mmin_2=3.5)
    values, mass = integrate_prior(model, "lambda_0", "lambda_1")
    assert_allclose(values @ mass, 1 / 3, rtol=1e-3)


def test_a_vector_is_given_to_the_rate_and_has_its_dirichlet_prior():
    def compute_rate(s, p):
        return p["w"] @ jnp.array([1.0, 10.0, 100.0]) + 0 * s.m1

    model = sirenkit.Population("vector", {"w": dist.Dirichlet(np.array([2.0, 3.0, 5.0]))}, compute_rate)
    values, mass = integrate_prior(model, "w[0]", "w[1]", "w[2]")
    assert_allclose(values @ mass, [0.2, 0.3, 0.5], rtol=1e-3)
    params = {"H0": 70.0, "Om0": 0.3, "R0": 1e-9}
    first, second = (
        sirenkit.log_likelihood(*make_catalog(), model, params | {"w": x}) for x in np.eye(3)[:2]
    )
    assert second - first == pytest.approx(6 * np.log(10), abs=0.01)
    with pytest.raises(sirenkit.InputError, match="w must be a list of 3"):
        sirenkit.log_likelihood(*make_catalog(), model, params | {"w": [1.0]})


def test_a_joint_prior_keeps_its_correlation_and_its_density():
    normal = stats.multivariate_normal([1.0, 2.0], [[1.0, 0.8], [0.8, 1.5]])
    model = PLG.with_priors({("beta", "gamma"): dist.MultivariateNormal(normal.mean, normal.cov)})
    values, mass = integrate_prior(model, "beta", "gamma")
    assert_allclose(np.cov(values, aweights=mass, bias=True), normal.cov, atol=1e-6)
    priors = {name: model.priors[name] for name in ("beta", "gamma")}
    actual = compute_log_priors(priors, {"beta": 0.3, "gamma": 2.2})
    assert actual == {"beta,gamma": pytest.approx(normal.logpdf([0.3, 2.2]))}
    with pytest.raises(sirenkit.InputError, match="beta, gamma share a prior"):
        model.with_priors(gamma=2.0)


@settings(seeded, max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    separator=st.sampled_from([" ", "\t", ",", ";", ", "]),
    header=st.sampled_from(["weight H0 Om0", "# Weight h0 omegam", "\ufeffA chain\n\nWEIGHT H0* Omega_m"]),
)
def test_a_chain_keeps_its_weighted_moments_however_it_is_saved(tmp_path, separator, header):
    weights = 1 + (CHAIN[:, 0] > 67.4)
    rows = [separator.join(map(str, row)) for row in np.column_stack([weights, CHAIN])]
    (tmp_path / "chain.csv").write_text("\n".join([header.replace(" ", separator), "", *rows, "", ""]))
    kernels = sirenkit.read_chain(tmp_path / "chain.csv", ["Om0", "H0"]).component_distribution
    assert_allclose(kernels.loc.mean(axis=0), np.average(CHAIN, 0, weights)[::-1])
    covariance = np.cov(kernels.loc.T, bias=True) + kernels.covariance_matrix[0]
    assert_allclose(covariance, np.cov(CHAIN.T[::-1], aweights=weights, bias=True))


def test_the_settings_file_has_joint_priors_and_orderings(tmp_path):
    np.savetxt(tmp_path / "base_1.txt", np.column_stack([np.ones((300, 2)), CHAIN]))
    (tmp_path / "base.paramnames").write_text("H0*\tH_0\nomegam*\t\\Omega_m\n")
    (path := tmp_path / "settings.toml").write_text(
        'ordered = [["beta", "ALPHA"]]\n[priors]\n"h0, Om0" = {chain = "base_1.txt"}\n'
        "spline = {normal = [0, 2]}\n"
        '"kappa,zp" = [3, {uniform = [1, 2]}]'
    )
    model = sirenkit.configure("spline", path).model
    assert describe_prior(model.priors["H0"]).startswith("(H0, Om0) ~ Chain(base_1.txt, sha256=")
    assert float(model.priors["H0"].icdf(0.5)) == pytest.approx(67.4, abs=0.1)
    assert (model.priors["spline[13]"].scale, model.priors["kappa"], model.priors["zp"].high) == (2, 3, 2)
    assert [limit.description for limit in model.limits.values()] == ["beta < alpha"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[priors]\n"H0,Om0" = {chain = "absent.txt"}', "absent.txt: cannot be read"),
        ('[priors]\n"H0,Om0" = {chain = "settings.toml"}', "has 0 weighted rows"),
        ('[priors]\n"H0,Om0" = {multivariate-normal = [[70, 0.3], [[1, 2], [2, 1]]]}', "positive definite"),
        (
            '[priors]\n"H0,Om0" = {multivariate-normal = [[70, 0.3], [[1, 0], [0, 1]]]}',
            "Om0 must lie between",
        ),
        ('[priors]\n"beta,gamma" = {dirichlet = [1, 1, 1, 1, 1]}', "not the 5 distinct names"),
        ('[priors]\n"beta,gamma" = {dirichlet = [1, "a"]}', "positive concentrations"),
        ('[priors]\n"R0,gamma" = {dirichlet = [1, 1]}', "R0 must be independent"),
        ('[priors]\nbeta = 1\n"Beta,gamma" = {dirichlet = [1, 1]}', "beta is given twice"),
        ('ordered = [["beta"]]', "two or more distinct"),
        ('ordered = "beta"', "ordered: it must be a valid list"),
    ],
)
def test_invalid_settings_name_the_file_and_the_cause(tmp_path, text, message):
    (path := tmp_path / "settings.toml").write_text(text)
    with pytest.raises(sirenkit.InputError, match=f"settings.toml.*({message})"):
        sirenkit.configure("plg", path)


def test_priors_that_exclude_an_ordering_are_an_error():
    with pytest.raises(sirenkit.InputError, match="needs H0 < Om0, which its priors exclude"):
        sirenkit.fit(*make_catalog(), PEAK.with_ordering("H0", "Om0"), sirenkit.Sampler(), progress=False)


@pytest.mark.parametrize(
    "entry",
    [
        67.5, 1e-05, {"uniform": [20, 140]}, {"log-uniform": [1.5, 1e3]}, {"normal": [70, 5]},
        {"log-normal": [4, 0.1]}, {"half-normal": [100]}, {"truncated-normal": [70, 5, 50, 90]},
    ],
)  # fmt: skip
@pytest.mark.parametrize("name", ["H0", "mine"])
def test_a_described_prior_is_restored(name, entry):
    prior = parse_prior(name := "mine" if entry == 1e-05 else name, entry)
    assert describe_prior(restore_prior(name, describe_prior(prior))) == describe_prior(prior)


@pytest.mark.parametrize(
    "text", ["Beta(concentration1=2, concentration0=3)", "(a, b) ~ Normal(loc=0, scale=1)", "", "x"]
)
def test_other_descriptions_are_not_restored(text):
    assert restore_prior("mine", text) is None
