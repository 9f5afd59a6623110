"""The extension points, used from outside the library: a further column, a sampler and an evidence."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.distributions import LogUniform, TruncatedNormal, Uniform
from scipy import stats
from scipy.integrate import trapezoid
from tqdm import tqdm

import sirenkit
from reference import (
    BGP,
    compute_naive_means,
    draw_bgp_params,
    get_dataset,
    get_exact_estimator,
    make_catalog,
)
from sirenkit._internal.devices import ONE_DEVICE
from sirenkit.inference.monte_carlo import MonteCarloInputs
from sirenkit.inference.pipeline import Pipeline
from sirenkit.inference.posterior import Posterior
from sirenkit.inference.refinement import Stages
from sirenkit.plots import posterior_predictive, run_bands
from sirenkit.sampling.base import WINDOW_LENGTH, Algorithm, Draws
from sirenkit.simulation import Survey


def log_normal_masses(s, p):
    return jnp.exp(-2 * (s.ln_m1 - 3.2) ** 2 - s.ln_m1), jnp.exp(-2 * (s.ln_m2 - 3.2) ** 2 - s.ln_m2)


def gaussian_spin(s, p):
    return jnp.exp(TruncatedNormal(p["mu_chi"], 0.2, low=-1, high=1).log_prob(s.columns["chi_eff"]))


MASSES = sirenkit.Population(
    "masses", {"H0": 70.0, "Om0": 0.3, "R0": LogUniform(0.1, 1e3)}, log_normal_masses, True
)
SPINS = MASSES.with_factor("spin", {"mu_chi": Uniform(-0.8, 0.8)}, gaussian_spin, columns=["chi_eff"])


def compute_rate(m1, m2, z, p):
    return p["R0"] * np.exp(-2 * (np.log(m1) - 3.2) ** 2 - 2 * (np.log(m2) - 3.2) ** 2) / (m1 * m2)


def add_spins(data, chi_eff, prior):
    columns = {"chi_eff": chi_eff, "chi_eff_prior": np.broadcast_to(prior, chi_eff.shape)}
    return replace(data, samples=replace(data.samples, columns=columns))


def test_a_population_over_a_further_column_is_fitted():
    events, injections = Survey(30, 100, 3000).simulate(MASSES, {"H0": 70.0, "Om0": 0.3, "R0": 20.0}, 0)
    rng = np.random.default_rng(0)
    measured = rng.normal(0.2, np.hypot(0.2, 0.1), 30)
    events = add_spins(events, rng.normal(measured.repeat(100), 0.1).clip(-0.99, 0.99), 0.5)
    chi_eff = rng.triangular(-1, 1, 1, len(injections.samples))
    injections = add_spins(injections, chi_eff, (1 + chi_eff) / 2)
    sampler = sirenkit.Sampler(chains=2, warmup=150, min_ess=800, max_rhat=1.05)
    run = sirenkit.fit(events, injections, SPINS, sampler, progress=False)

    mu_chi, rate = run.posterior["mu_chi"], run.posterior["R0"]
    assert mu_chi.mean() == pytest.approx(measured.mean(), abs=0.02)
    assert mu_chi.std() == pytest.approx(np.hypot(0.2, 0.1) / 30**0.5, rel=0.2)
    assert rate.mean() == pytest.approx(20, abs=3 * rate.std())
    assert run.record["model"] == "masses+spin" and run.record["reweighting_efficiency"] > 0.95
    assert run_bands(run, SPINS)["z"].median[0] == pytest.approx(np.median(rate) * np.pi / 4, rel=0.01)
    assert posterior_predictive(run, events, injections, SPINS, draws=3).observed.m1.shape == (3, 30)


def test_the_likelihood_divides_a_further_column_by_its_prior():
    rng, params = np.random.default_rng(0), {"H0": 70.0, "Om0": 0.3, "R0": 3.0, "mu_chi": 0.1}
    catalog = [add_spins(x, *rng.uniform([-1, 0.2], [1, 2], (len(x.samples), 2)).T) for x in make_catalog()]

    def absorb_spins(data):
        chi_eff, prior = data.samples.columns.values()
        ratio = stats.truncnorm.pdf(chi_eff, -5.5, 4.5, 0.1, 0.2) / prior
        return replace(data, samples=replace(data.samples, prior=data.samples.prior / ratio))

    means, detections = compute_naive_means(*map(absorb_spins, catalog), compute_rate, params)
    assert sirenkit.log_likelihood(*catalog, SPINS, params) == pytest.approx(
        np.log(means).sum() - detections, abs=1e-4
    )


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "events, event A: lacks the column chi_eff,"),
        ({"chi_eff": 0.0}, "lacks the column chi_eff_prior"),
        ({"chi_eff": np.nan, "chi_eff_prior": 1.0}, "event A, chi_eff, row 0: nan is invalid"),
        ({"chi_eff": 0.0, "chi_eff_prior": 0.0}, "chi_eff_prior, row 0: 0.0 is invalid"),
        ({"chi_eff": 0.0, "chi_eff_prior": 1.0}, "injections: lacks the column chi_eff,"),
    ],
)
def test_a_missing_or_invalid_column_is_named(columns, message):
    events, injections = make_catalog()
    samples = replace(
        events.samples, columns={k: np.full(len(events.samples), v) for k, v in columns.items()}
    )
    with pytest.raises(sirenkit.InputError, match=message):
        sirenkit.fit(replace(events, samples=samples), injections, SPINS, progress=False)


def test_a_density_in_only_some_component_spins_is_rejected():
    with pytest.raises(sirenkit.InputError, match="must be a density in all of a_1, a_2"):
        sirenkit.fit(*make_catalog(), MASSES.with_factor("a", {}, lambda s, p: 1.0, "a_1"), progress=False)


def test_a_factor_multiplies_a_binned_model():
    model = BGP.with_factor("evolution", {"index": 2.0}, lambda s, p: (1 + s.z) ** p["index"])
    params = draw_bgp_params(1, 0)[0]
    rates = [model.rate(30.0, 20.0, 0.5, params | {"index": index}) for index in (2.0, 0.0)]
    assert rates[0] / rates[1] == pytest.approx(2.25)
    with pytest.raises(sirenkit.InputError, match="already has the parameter index"):
        model.with_factor("again", {"index": 1.0}, lambda s, p: 1.0)


def test_the_prior_is_normalized_and_the_likelihood_complete():
    """With only a log-uniform amplitude free, the evidence is a gamma function."""
    posterior, positions = Posterior(MASSES, sirenkit.Guards(1e3)), np.linspace(-80, 80, 801)
    evaluate_fn = jax.jit(jax.vmap(posterior.evaluate, (0, None, None)))
    result = evaluate_fn(positions[:, None], get_exact_estimator(), get_dataset().normalization)
    assert trapezoid(np.exp(result.log_prior), positions) == pytest.approx(1, abs=1e-6)
    assert (result.diagnostics.guard_penalty > 1).all()

    means, detections = compute_naive_means(
        *make_catalog(), compute_rate, {"H0": 70.0, "Om0": 0.3, "R0": 1.0}
    )
    inside = np.diff(stats.gamma.cdf([0.1, 1e3], 6, scale=1 / detections))[0]
    expected = means.prod() * 120 / detections**6 * inside / np.log(1e4)
    assert trapezoid(np.exp(result.log_prior + result.log_likelihood), positions) == pytest.approx(
        expected, rel=1e-4
    )


def test_the_prior_of_latent_variables_is_normalized():
    posterior = Posterior(BGP.with_priors(**dict.fromkeys(BGP.priors, 1.0)).restore({}), sirenkit.Guards())
    position = np.random.default_rng(0).normal(size=posterior.size)
    result = posterior.evaluate_compiled(position, get_exact_estimator(), get_dataset().normalization)
    assert result.log_prior == pytest.approx(stats.norm.logpdf(position).sum())


class RandomWalk(Algorithm):
    def initialize(self):
        self.position = np.zeros((self.sampler.chains, 1))
        self.potential_fn = jax.jit(lambda *arguments: self.target.evaluate(*arguments)[0])
        return True

    def warm_up(self):
        return self.sample(1)

    def sample(self, window_count):
        shape = len(self.position), window_count * WINDOW_LENGTH
        positions, potentials = np.empty((*shape, 1)), np.empty(shape)
        for chain, position in enumerate(self.position):
            potential = self.potential_fn(position, self.data)
            for index in range(shape[1]):
                proposal = position + 2.4 * self.rng.normal(size=1)
                if (value := self.potential_fn(proposal, self.data)) < potential + self.rng.exponential():
                    position, potential = proposal, value
                positions[chain, index], potentials[chain, index] = position, potential
        self.position = positions[:, -1]
        return Draws(positions, potentials, np.zeros(shape, int), np.ones(shape, int), np.ones(shape))


class Unsuitable(RandomWalk):
    def warm_up(self):
        return None


def test_another_algorithm_runs_in_the_pipeline_after_one_that_gives_up():
    arguments = (
        sirenkit.Sampler(chains=2, min_ess=800),
        Stages(),
        np.random.default_rng(0),
        tqdm(disable=True),
    )
    posterior = Posterior(MASSES, sirenkit.Guards())
    outcome = Pipeline(
        posterior,
        MonteCarloInputs.prepare(get_dataset(), smooth=False),
        *arguments,
        ONE_DEVICE,
        (Unsuitable, RandomWalk),
    ).run()
    assert np.mean(outcome.resampled.diagnostics.expected_detections) == pytest.approx(6, abs=0.6)
