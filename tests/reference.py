"""Plain NumPy, SciPy and astropy versions of the definitions, and a small synthetic catalogue to try them on.

The reference densities and sums share no code with the library.
"""

from functools import cache, partial
from itertools import pairwise

import jax
import numpy as np
from astropy.cosmology import FlatLambdaCDM
from hypothesis import settings
from numpyro.distributions import Uniform
from scipy import interpolate, special, stats

from sirenkit.catalog import Events, Injections, Samples
from sirenkit.catalog.dataset import Dataset, Normalization
from sirenkit.inference.monte_carlo import MonteCarloInputs
from sirenkit.likelihood.estimators.exact import ExactEstimator, integrate_exactly
from sirenkit.likelihood.estimators.lattice import LatticeEstimator
from sirenkit.likelihood.poisson import compute_log_likelihood
from sirenkit.populations import Binning, Population, binned_gp, model
from sirenkit.populations.marginals import find_bins

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)

PLG = model("plg")
TYPICAL = {
    "H0": 70.0, "Om0": 0.3, "R0": 17.0, "alpha": 3.5, "beta": 1.1, "mmin": 5.0, "mmax": 87.0, "delta_m": 4.8,
    "mu_g": 33.5, "sigma_g": 4.0, "lambda_peak": 0.04, "gamma": 2.7, "kappa": 2.9, "zp": 1.9,
}  # fmt: skip


def single_peak(s, p):
    primary = jax.numpy.exp(-0.5 * ((s.ln_m1 - np.log(30)) / 0.1) ** 2 - 4 * s.ln_m1)
    return primary, s.m2**2 * s.above(s.m2, 5.0), (1 + s.z) ** 2


# It measures H0 and compiles several times faster than PLG, for tests of all that is not a population.
PEAK = Population("peak", {"H0": Uniform(30.0, 140.0), "Om0": 0.3}, single_peak, reusable=True)
PEAK_TRUTH = {"H0": 70.0, "Om0": 0.3, "R0": 50.0}


def compute_h0_quantiles(model, catalog, truth, h0):
    """Return the 16, 50 and 84% points of H0. With a log-uniform R0, the rate integrates out exactly."""
    dataset = MonteCarloInputs.prepare(Dataset.from_catalog(*catalog), smooth=True).dataset
    events, selection = integrate_exactly(model, dataset, [truth | {"H0": x} for x in h0])
    density = special.softmax(np.log(events.total / selection.total[:, None]).sum(axis=1))
    return np.interp([0.16, 0.5, 0.84], density.cumsum() - density / 2, h0)


def draw_from_priors(priors, count, seed, edge_probability=0.0):
    """Return uniform points between the priors' bounds, each value on a bound with ``edge_probability``."""
    rng = np.random.default_rng(seed)

    def draw(prior):
        fraction = rng.integers(2) if rng.uniform() < edge_probability else rng.uniform()
        return float(prior.low) + float(fraction) * float(prior.high - prior.low)

    return [{name: draw(prior) for name, prior in priors.items()} for _ in range(count)]


def compute_finite_difference(value_fn, params, name, step=1e-6, direction=1.0):
    """The central difference of ``value_fn(params)`` along one parameter."""
    up, down = (value_fn(params | {name: params[name] + sign * step * direction}) for sign in (1, -1))
    return (np.asarray(up) - np.asarray(down)) / (2 * step)


def taper(m, p):
    x, delta = np.asarray(m, float) - p["mmin"], p.get("delta_m", 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        rise = special.expit(-delta / x - delta / (x - delta))
    return np.where(x <= 0, 0.0, np.where(x >= delta, 1.0, rise))


def list_peaks(name, p):
    """The fraction, mean, width and upper cut of each Gaussian of a mass model."""
    fractions = {"": p["lambda_peak"]} if name == "plg" else {}
    if name == "two-peaks":
        fractions = {
            "_low": p["lambda_peak"] * p["lambda_low"],
            "_high": p["lambda_peak"] * (1 - p["lambda_low"]),
        }
    found = [(fraction, p["mu_g" + key], p["sigma_g" + key]) for key, fraction in fractions.items()]
    return [(fraction, mu, sigma, max(mu + 5 * sigma, p["mmin"] + sigma)) for fraction, mu, sigma in found]


def compute_break_mass(p):
    return p["mmin"] + p.get("break_fraction", 0.0) * (p["mmax"] - p["mmin"])


def build_mass_panels(name, p):
    """Masses, from the least to the greatest allowed, between which the density is smooth and slow."""
    turn_on = p["mmin"] + p.get("delta_m", 0.0) * np.linspace(0, 1, 9)
    knots = [*turn_on, *np.geomspace(p["mmin"], p["mmax"], 8), compute_break_mass(p)]
    for _, mu, sigma, top in list_peaks(name, p):
        knots += [mu - 5 * sigma, mu - 2 * sigma, mu, mu + 2 * sigma, top]
    return np.unique(np.maximum(knots, p["mmin"]))


def build_quadrature(panels, order=24):
    """Nodes and weights of Gauss-Legendre quadrature on panels whose ends lie along the last axis."""
    x, w = np.polynomial.legendre.leggauss(order)
    low, width = panels[..., :-1, None], np.diff(panels)[..., None]
    shape = (*panels.shape[:-1], -1)
    return (low + width * (x + 1) / 2).reshape(shape), (width * w / 2).reshape(shape)


def mass_density(name, m1, m2, p):
    """p(m1, m2) of a parametric mass model, with every normalisation found by quadrature."""
    panels = build_mass_panels(name, p)
    nodes, weights = build_quadrature(panels)

    def power_law(m):
        if name == "broken":
            x = m / compute_break_mass(p)
            return np.where(x < 1, x ** -p["alpha_1"], x ** -p["alpha_2"]) * (m <= p["mmax"])
        return m ** -p["alpha"] * (m <= p["mmax"])

    def primary(m):
        total = (1 - p.get("lambda_peak", 0.0)) * power_law(m) / (weights @ power_law(nodes))
        for fraction, mu, sigma, top in list_peaks(name, p):
            total += fraction * stats.truncnorm.pdf(
                m, (p["mmin"] - mu) / sigma, (top - mu) / sigma, mu, sigma
            )
        return total * taper(m, p)

    def secondary(m):
        return m ** p["beta"] * taper(m, p) * (m <= p["mmax"])

    # Whole panels below m1, then the rest in pieces that shrink towards m1, where a taper is steepest.
    whole = np.append(0, np.cumsum((weights * secondary(nodes)).reshape(len(panels) - 1, -1).sum(axis=1)))
    last = (np.searchsorted(panels, m1) - 1).clip(0)
    rest = panels[last, None] + (m1 - panels[last])[:, None] * np.array([0, 0.9, 0.99, 1])
    rest_nodes, rest_weights = build_quadrature(rest, 12)
    below = whole[last] + (rest_weights * secondary(rest_nodes)).sum(axis=1)
    paired = np.divide(secondary(m2), below, out=np.zeros_like(below), where=below > 0)
    return primary(m1) / (weights @ primary(nodes)) * paired * (m2 <= m1)


def madau_dickinson(z, p):
    turn = p["gamma"] + p["kappa"]
    return (1 + (1 + p["zp"]) ** -turn) * (1 + z) ** p["gamma"] / (1 + ((1 + z) / (1 + p["zp"])) ** turn)


def plg_rate(m1, m2, z, p):
    return p["R0"] * mass_density("plg", m1, m2, p) * madau_dickinson(z, p)


def binned_rate(m1, m2, z, p, mass_edges, redshift_edges):
    """The binned rate, one bin at a time."""
    rate, mass_bin = np.zeros_like(m1), 0
    for i, (low1, high1) in enumerate(pairwise(mass_edges)):
        for low2, high2 in pairwise(mass_edges[: i + 2]):
            for redshift_bin, (near, far) in enumerate(pairwise(redshift_edges)):
                inside = (low1 <= m1) & (m1 < high1) & (low2 <= m2) & (m2 < high2) & (near <= z) & (z < far)
                rate[inside] = p["n0"] * np.exp(p["log_n_m"][mass_bin] + p["log_n_z"][redshift_bin])
            mass_bin += 1
    return rate / (m1 * m2)


def compute_astropy_frame(d_l_mpc, h0, om0):
    """The redshift, and (dVc/dz) / [(1 + z)^3 dd_L/dz] in Gpc^3 / Mpc, from splines through astropy."""
    cosmology, z = FlatLambdaCDM(h0, om0), np.geomspace(1e-5, 200, 1500)
    ln_z = interpolate.CubicSpline(np.log(cosmology.luminosity_distance(z).value), np.log(z))
    z = np.exp(ln_z(np.log(d_l_mpc)))
    per_mpc = ln_z(np.log(d_l_mpc), 1) * z / d_l_mpc
    return z, 4e-9 * np.pi * cosmology.differential_comoving_volume(z).value * per_mpc / (1 + z) ** 3


def compute_naive_terms(samples, rate_fn, p):
    """The detector-frame merger density over the prior, at each sample."""
    z, volume = compute_astropy_frame(samples.d_l_mpc, p["H0"], p["Om0"])
    return rate_fn(samples.m1_det / (1 + z), samples.m2_det / (1 + z), z, p) * volume / samples.prior


def compute_naive_means(events, injections, rate_fn, p):
    """Each event's mean weight, and the expected number of detections."""
    per_event = np.split(compute_naive_terms(events.samples, rate_fn, p), np.cumsum(events.counts)[:-1])
    found = compute_naive_terms(injections.samples, rate_fn, p).sum()
    return np.array(
        [w.mean() for w in per_event]
    ), injections.analysis_time_yr * found / injections.total_generated


@cache
def make_catalog():
    """Six log-normal clouds of unequal size as events, and injections over a wide range."""
    rng = np.random.default_rng(0)
    counts = np.array([300, 128, 257, 500, 401, 150])
    centres = np.repeat(
        [[16, 700], [24, 900], [40, 1200], [52, 2000], [66, 2600], [85, 4000]], counts, axis=0
    )
    m1, d_l = (centres * rng.lognormal(0, [0.15, 0.35], centres.shape)).T
    prior = d_l**2 * np.repeat(10.0 ** rng.uniform(-8, 8, len(counts)), counts)
    samples = Samples(m1, m1 * rng.uniform(0.45, 1, len(m1)), d_l, prior)
    events = Events(tuple("ABCDEF"), counts, samples, simulated=True)

    m1 = np.exp(rng.uniform(np.log(4), np.log(250), 6000))
    q, far = rng.uniform(0.15, 1, len(m1)), 110 * m1**0.85
    d_l = far * np.sqrt(rng.uniform(size=len(m1)))
    density = 1 / (m1 * np.log(250 / 4)) / (0.85 * m1) * 2 * d_l / far**2
    return events, Injections(Samples(m1, q * m1, d_l, density), 250_000.5, 0.7, simulated=True)


@cache
def get_dataset():
    return Dataset.from_catalog(*make_catalog())


@cache
def get_exact_estimator():
    return ExactEstimator.build(PLG, get_dataset())


@cache
def get_lattice(resolution=1.0):
    return LatticeEstimator.build(PLG, get_dataset(), resolution)


def stack_groups(integrals):
    """Return the sums of the events and then of the injections as single arrays."""
    events, selection = integrals
    pairs = zip(events, selection, strict=True)
    return events._make(jax.numpy.concatenate([first, last[..., None]], axis=-1) for first, last in pairs)


@cache
def compile_sums(population):
    """The compiled function (estimator, params) -> Sums."""
    return jax.jit(
        lambda estimator, params: stack_groups(estimator.integrate(population.restore({}), params))
    )


@cache
def compile_gradient(population):
    """The compiled function (estimator, params) -> ((ln L, Sums), gradient of ln L)."""

    def log_likelihood(estimator, params):
        integrals = estimator.integrate(population.restore({}), params)
        value = compute_log_likelihood(
            integrals, params[population.amplitude], Normalization(None, None, np.zeros(1))
        )
        return value, stack_groups(integrals)

    return jax.jit(jax.value_and_grad(log_likelihood, argnums=1, has_aux=True))


# Parameters at which a formula has a removable singularity, or most points lie outside the population.
EDGE_CASES = [
    {"alpha": 1.0},
    {"beta": -1.0},
    {"alpha": 1.0, "beta": -1.0, "delta_m": 0.0},
    *({"delta_m": width} for width in (0.0, 1e-300, 1e-10, 1e-8, 1e-3)),
    {"mmax": 200.0},
    {"mmax": 200.0, "mmin": 2.0, "alpha": 12.0, "beta": 12.0},
    {"gamma": 0.0, "kappa": 0.0, "zp": 0.0},
    {"lambda_peak": 0.0, "mmax": 50.0, "H0": 10.0},
    {"mmin": 10.0, "delta_m": 10.0, "H0": 250.0, "Om0": 0.9},
    {"lambda_peak": 1.0, "mu_g": 10.0, "sigma_g": 0.4, "mmin": 10.0, "delta_m": 10.0},
]


def list_plg_test_points():
    """The edge cases, then draws from the prior's inside, faces and corners."""
    draws = [draw_from_priors(PLG.priors, 100, seed=1, edge_probability=chance) for chance in (0.0, 0.4, 1.0)]
    return [TYPICAL | changes for changes in EDGE_CASES] + [p for group in draws for p in group]


MASS_EDGES = (4.0, 7.0, 11.0, 16.0, 24.0, 33.0, 47.0, 70.0, 110.0)
REDSHIFT_EDGES = (0.0, 0.15, 0.4, 0.8, 1.6)
BGP = binned_gp(
    Binning(MASS_EDGES, REDSHIFT_EDGES, interpolate=False, kernel="squared-exponential")
).with_priors(H0=Uniform(40.0, 120.0), Om0=Uniform(0.1, 0.5))
BINS = find_bins(BGP)


def draw_bgp_params(count, seed):
    """Cosmologies from the prior of ``BGP``, with independent random rates in its bins."""
    rng, (masses, redshift_bins) = np.random.default_rng(seed), BINS.shape
    return [
        cosmology
        | {"n0": 5.0, "log_n_m": rng.normal(0, 0.7, masses), "log_n_z": rng.normal(0, 0.7, redshift_bins)}
        for cosmology in draw_from_priors({name: BGP.priors[name] for name in ("H0", "Om0")}, count, seed)
    ]


def is_finite(tree):
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))


def check_gradient(value_fn, gradient, params, rtol=1e-5):
    """Compare a gradient with finite differences, along a random direction for each vector parameter."""
    for name, slope in gradient.items():
        direction = np.random.default_rng(0).normal(size=slope.shape) if slope.shape else 1.0
        expected = compute_finite_difference(value_fn, params, name, direction=direction)
        np.testing.assert_allclose(np.sum(slope * direction), expected, rtol=rtol, atol=1e-6, err_msg=name)


def check_log_likelihood_gradient(population, estimator, params):
    evaluate = partial(compile_gradient(population), estimator)
    check_gradient(lambda p: evaluate(p)[0][0], evaluate(params)[1], params)


def check_squares_gradient(population, estimator, params, skipped=()):
    """The sums of squares have a backward pass of their own, which the guards rely on."""
    evaluate = jax.jit(
        jax.value_and_grad(lambda p, s: jax.numpy.log(compile_sums(population)(s, p).squares).sum())
    )
    gradient = {k: v for k, v in evaluate(params, estimator)[1].items() if k not in skipped}
    check_gradient(lambda p: evaluate(p, estimator)[0], gradient, params)


def compute_log_errors(population, estimator, points):
    """ln(fast / exact) of the sums and of the sums of squares, of shape (2, points, rows)."""
    fast, truth = (
        [compile_sums(population)(s, p) for p in points] for s in (estimator, get_exact_estimator())
    )
    return np.log(np.divide(fast, truth)).swapaxes(0, 1)


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))
