"""Differences in ln L against gwpopulation, with the overall rate integrated out.

Our plg model is icarogw's, which differs from gwpopulation's Power Law + Peak in two cuts:

- the Gaussian ends five widths above its mean, and not at the end of a normalisation grid;
- the secondary ends at ``mmax``, even where the Gaussian takes the primary past it.

Where neither cut matters we compare with gwpopulation as it comes. Over the whole prior we give it both
cuts, and normalisation grids that resolve the taper, since its even ones alone err by more than 0.02.
"""

import numpy as np
import pytest
from gwpopulation.experimental.cosmo_models import CosmoModel
from gwpopulation.hyperpe import HyperparameterLikelihood
from gwpopulation.models.mass import SinglePeakSmoothedMassDistribution
from gwpopulation.models.redshift import MadauDickinsonRedshift
from gwpopulation.vt import ResamplingVT
from numpy.testing import assert_allclose
from pandas import DataFrame

from reference import PLG, TYPICAL, compile_sums, draw_from_priors, make_catalog
from sirenkit.catalog import read_events, read_injections
from sirenkit.catalog.dataset import Dataset
from sirenkit.likelihood.estimators.exact import ExactEstimator

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # gwpopulation's, outside its support


class Matched(SinglePeakSmoothedMassDistribution):
    """gwpopulation's densities and normalisations, with icarogw's cuts and grids that follow ``mmin``."""

    peak_end = secondary_end = np.inf

    @property
    def kwargs(self):
        return {"gaussian_mass_maximum": self.peak_end}

    def ln_prob(self, dataset, **p):
        self.peak_end, self.secondary_end = p["mpp"] + 5 * p["sigpp"], p["mmax"]
        self.m1s = p["mmin"] + np.geomspace(1e-3, self.mmax - p["mmin"], 800)
        fraction = np.sin(np.linspace(0, np.pi / 2, 300))[:, None] ** 2
        self.m1s_grid, self.qs = self.m1s, (p["mmin"] / self.m1s) ** fraction[::-1]
        self.qs_grid = self.qs
        return super().ln_prob(dataset, **p)

    def _cache_q_norms(self, masses):
        self._q_interpolant = lambda norms: np.exp(np.interp(masses, self.m1s, np.log(norms + 1e-300)))

    def ln_p_q(self, dataset, **p):
        """A primary above ``mmax`` has the secondaries of one at ``mmax``."""
        m1 = np.minimum(dataset["mass_1"], self.secondary_end)
        stretch = dataset["mass_1"] / m1
        capped = {"mass_1": m1, "mass_ratio": dataset["mass_ratio"] * stretch}
        return super().ln_p_q(capped, **p) + np.log(stretch)


def build_their_likelihood(events, injections, masses):
    """The function params -> (ln L, its variance)."""

    def columns(samples):
        return {
            "mass_1_detector": samples.m1_det,
            "mass_ratio": samples.m2_det / samples.m1_det,
            "luminosity_distance": samples.d_l_mpc,
            "prior": samples.prior * samples.m1_det,
        }

    redshifts = MadauDickinsonRedshift(z_max=20, cosmo_model="FlatLambdaCDM")
    population = CosmoModel([masses, redshifts], cosmo_model="FlatLambdaCDM")
    indices = np.split(np.arange(len(events.samples)), np.cumsum(events.counts)[:-1])
    posteriors = [DataFrame(columns(events.samples.take(index))) for index in indices]
    found = columns(injections.samples) | {"total_generated": injections.total_generated}
    selection = ResamplingVT(population, found, len(events), enforce_convergence=False)
    likelihood = HyperparameterLikelihood(posteriors, population, selection_function=selection)

    def evaluate(p):
        renamed = {"lam": p["lambda_peak"], "mpp": p["mu_g"], "sigpp": p["sigma_g"], "z_peak": p["zp"]}
        return likelihood.ln_likelihood_and_variance(p | renamed | {"kappa": p["gamma"] + p["kappa"]})

    return evaluate


def build_our_likelihood(events, injections):
    dataset = Dataset.from_catalog(events, injections)
    exact, powers = ExactEstimator.build(PLG, dataset), np.append(np.ones(len(events)), -len(events))

    def evaluate(p):
        sums, (*counts, log_offset) = compile_sums(PLG)(exact, p), dataset.normalization[:3]
        variances = sums.compute_relative_variance(np.append(*counts))
        return powers @ np.log(sums.total) + log_offset.sum(), powers**2 @ variances

    return evaluate


def compare_likelihoods(data, masses, points):
    """Our ln L less theirs, and the ratio of variances, wherever the population allows every event."""
    likelihoods = build_our_likelihood(*data), build_their_likelihood(*data, masses)
    ours, theirs = (np.array([evaluate(p) for p in points]) for evaluate in likelihoods)
    possible = np.isfinite(theirs[:, 0])
    assert (ours[~possible, 0] == -np.inf).all()
    assert possible.sum() >= len(points) / 2
    assert np.ptp(ours[possible, 0]) > 10
    return (ours - theirs)[possible, 0], (ours / theirs)[possible, 1]


def test_unchanged_gwpopulation_agrees_where_the_cuts_do_not_matter():
    """The peak ends below mmax, where the power law outweighs its tail."""
    draws = draw_from_priors(PLG.priors, 200, seed=0)
    points = [p for p in draws if p["mu_g"] + 5 * p["sigma_g"] < p["mmax"] and p["alpha"] < 4][:15]
    masses = SinglePeakSmoothedMassDistribution(2, 200, normalization_shape=(2000, 1000), cache=False)
    differences, _ = compare_likelihoods(make_catalog(), masses, [TYPICAL, *points])
    assert np.ptp(differences) < 0.02


def test_agreement_across_the_prior():
    points = [TYPICAL, *draw_from_priors(PLG.priors, 60, seed=0)]
    differences, variance_ratios = compare_likelihoods(make_catalog(), Matched(2, 200, cache=False), points)
    assert np.ptp(differences) < 0.02
    assert_allclose(variance_ratios, 1, rtol=0.01)


def test_agreement_across_the_prior_on_gwtc3(gwtc3):
    data = read_events(gwtc3 / "events.h5"), read_injections(gwtc3 / "injections.h5")
    points = [TYPICAL, *draw_from_priors(PLG.priors, 20, seed=5)]
    differences, variance_ratios = compare_likelihoods(data, Matched(2, 200, cache=False), points)
    assert np.ptp(differences) < 0.02
    assert_allclose(variance_ratios, 1, rtol=0.01)
