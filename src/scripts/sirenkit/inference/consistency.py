"""Tests, from the data alone, of whether the fitted model and the injections can produce the events.

An unrecorded cut of the events, or masses in the wrong frame, leave two traces that no name or statistic is
needed to see. The distances do not end at the injections' horizon for each mass, and a parameter that
compensates for this is driven against the limit of its prior.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, LogUniform
from scipy.special import expit

from sirenkit._internal.devices import ONE_DEVICE, Devices
from sirenkit._internal.types import Floats, Params
from sirenkit.catalog import Samples
from sirenkit.catalog.dataset import Dataset, WeightedSamples
from sirenkit.catalog.matching import compute_reference_weights
from sirenkit.errors import InputError
from sirenkit.inference.coverage import select_draws
from sirenkit.likelihood.estimators.exact import integrate_exactly
from sirenkit.likelihood.poisson import FLOOR
from sirenkit.populations import Model
from sirenkit.populations.priors import get_bounds

_MAX_HORIZON_SCORE = 3.5  # in standard deviations: 3, and a margin for the sampling error of the score
_MIN_HORIZON_SHIFT = 0.1  # of the predicted scatter; a large catalogue resolves any small error of a model
_MAX_LIMIT_RATIO = 0.3  # that of a Gaussian likelihood that peaks 2.8 standard deviations beyond the limit
_MAX_PILE_WIDTH = 0.15  # of the range of the prior, for 95% of the posterior

_MIN_EVENTS = 10
_DRAW_COUNT, _WEIGHT_DRAW_COUNT = 100, 8
_MAX_INJECTIONS = 100_000  # that define the statistic
_MASS_BIN_COUNT, _HORIZON_QUANTILE = 25, 0.8
_STEP_SLOPE = 4.0  # in ln(distance / horizon)


class PriorLimit(NamedTuple):
    """A default prior's limit. ``ratio`` is the posterior's mean distance from it over the data's error."""

    parameter: str
    limit: float
    ratio: float


class Consistency(NamedTuple):
    """The statistics of both tests. Those of a test that does not apply are None.

    Attributes:
        horizon_score: The excess of events at the horizon over the prediction, in standard deviations.
        horizon_shift: The same excess for each event, over the predicted scatter between events.
        prior_limit: The limit against which the posterior is most strongly piled, if any.
    """

    horizon_score: float | None = None
    horizon_shift: float | None = None
    prior_limit: PriorLimit | None = None

    def to_record(self) -> dict[str, Any]:
        """Return the statistics as JSON values."""
        return self._asdict() | {"prior_limit": self.prior_limit and self.prior_limit._asdict()}

    def list_problems(self) -> list[str]:
        """Return a message for each test that clearly fails."""
        cause = "check that the events passed the injections' selection and have detector-frame masses"
        score, shift, problems = self.horizon_score or 0.0, self.horizon_shift or 0.0, []
        if abs(score) > _MAX_HORIZON_SCORE and abs(shift) > _MIN_HORIZON_SHIFT:
            problems.append(
                f"the fitted model cannot produce the events' distances, which differ from the injections' "
                f"horizon at each mass by {abs(score):.1f} standard deviations ({cause})"
            )
        if self.prior_limit and self.prior_limit.ratio < _MAX_LIMIT_RATIO:
            name, limit, _ = self.prior_limit
            problems.append(
                f"{name} is piled against {limit:g}, the limit of its default prior ({cause}, and then set a "
                f"prior on {name} yourself)"
            )
        return problems


def assess_consistency(
    model: Model, dataset: Dataset, draws: Params, devices: Devices = ONE_DEVICE
) -> Consistency:
    """Test the catalogue against posterior ``draws``, of shape (draws, ...)."""
    if len(dataset.events) < _MIN_EVENTS:
        return Consistency()
    points = select_draws(draws, _DRAW_COUNT)
    statistic_fn, scatter, injection_variance = _build_statistic(model, dataset.injections, points)

    def apply_statistic(samples: WeightedSamples) -> WeightedSamples:
        return samples._replace(weight=samples.weight * statistic_fn(samples))

    weighted = replace(dataset.map_events(apply_statistic), injections=apply_statistic(dataset.injections))
    totals, moments = (integrate_exactly(model, data, points, devices) for data in (dataset, weighted))
    observed, predicted = (
        moment.total / (x.total + FLOOR) for moment, x in zip(moments, totals, strict=True)
    )
    excess = observed.mean(axis=1) - predicted
    # By the law of total variance, the fit removes the part of the scatter that varies over the posterior.
    variance = observed.var(axis=1, ddof=1).mean() / len(dataset.events)
    variance = max(variance - excess.var(), variance / 2) + injection_variance
    log_densities = np.log(totals.events.total + FLOOR) + np.log(
        [[point[model.amplitude]] for point in points]
    )
    return Consistency(
        float(excess.mean() / np.sqrt(variance + FLOOR)),
        float(excess.mean() / (scatter + FLOOR)),
        _find_prior_limit(model, draws, points, log_densities),
    )


def check_pilot_limits(model: Model, dataset: Dataset, draws: Params, log_densities: Floats) -> None:
    """Raise ``InputError`` if warm-up ``draws`` are far more piled against a limit than a run may be.

    ``log_densities``, of shape (draws, events), holds ln of each event's rate density, up to constants.
    """
    limit = _find_prior_limit(model, draws, select_draws(draws, len(log_densities)), log_densities)
    if limit and limit.ratio < _MAX_LIMIT_RATIO / 2:
        (cause,) = Consistency(prior_limit=limit).list_problems()
        raise InputError(f"{dataset.source}: cannot be fitted by {model.name}: {cause}")


@partial(jax.jit, static_argnums=0)
def _compute_terms(model: Model, samples: WeightedSamples, params: Params) -> Array:
    m1_det, m2_det = jnp.exp(samples.ln_m1_det), jnp.exp(samples.ln_m2_det)
    sources, volume = model.locate_sources(m1_det, m2_det, samples.d_l_mpc, params)
    return (
        model.evaluate_unit_rate(sources._replace(columns=samples.columns), params) * volume * samples.weight
    )


def _fit_horizon(injections: WeightedSamples) -> Callable[[WeightedSamples], Floats]:
    """Fit ln of the distance within which most sources of a chirp mass are found, at a constant rate."""
    ln_mass = injections.ln_chirp_mass_det
    masses = np.exp(injections.ln_m1_det), np.exp(injections.ln_m2_det)
    weights = compute_reference_weights(Samples(*masses, injections.d_l_mpc, 1 / injections.weight))
    nodes = []
    for part in np.array_split(np.argsort(ln_mass), min(_MASS_BIN_COUNT, 1 + len(ln_mass) // 100)):
        clipped = np.minimum(weights[part], np.quantile(weights[part], 0.99))
        horizon = np.quantile(
            injections.d_l_mpc[part], _HORIZON_QUANTILE, weights=clipped, method="inverted_cdf"
        )
        nodes.append((np.median(ln_mass[part]), np.log(horizon)))
    centers, ln_horizons = np.transpose(nodes)
    return lambda samples: np.interp(samples.ln_chirp_mass_det, centers, ln_horizons)


def _build_statistic(
    model: Model, injections: WeightedSamples, points: list[dict[str, Floats]]
) -> tuple[Callable[[WeightedSamples], Floats], float, float]:
    """Return the statistic of a sample, its predicted scatter, and the variance of its predicted mean.

    It is a smooth step at the horizon, minus its regression on the logarithms of the distance and the
    horizon. The model can imitate a trend in distance alone or in mass alone, so only that residual can
    reveal an error. It is clipped, since a few nearby events would otherwise skew its mean.
    """
    stride = -(-len(injections.weight) // _MAX_INJECTIONS)
    sample = injections.take(slice(None, None, stride))
    ln_horizon_fn = _fit_horizon(sample.marginalize())

    def tabulate_step(samples: WeightedSamples) -> tuple[Floats, Floats]:
        ln_distance, ln_horizon = np.log(samples.d_l_mpc), ln_horizon_fn(samples)
        step = expit(_STEP_SLOPE * (ln_distance - ln_horizon))
        return step, np.stack([np.ones_like(step), ln_distance, ln_horizon], axis=1)

    chosen = points[:: max(1, len(points) // _WEIGHT_DRAW_COUNT)]
    terms = np.nan_to_num([_compute_terms(model, sample, params) for params in chosen], posinf=0.0)
    weights = (terms / (terms.sum(axis=1, keepdims=True) + FLOOR)).mean(axis=0)
    step, basis = tabulate_step(sample)
    coefficients = np.linalg.lstsq(basis * np.sqrt(weights[:, None]), step * np.sqrt(weights))[0]
    scatter = float(np.sqrt(weights @ (step - basis @ coefficients) ** 2))

    def compute_residual(samples: WeightedSamples) -> Floats:
        step, basis = tabulate_step(samples)
        return np.clip(step - basis @ coefficients, -2 * scatter, 2 * scatter)

    return compute_residual, scatter, float(weights**2 @ compute_residual(sample) ** 2 / stride)


def _find_prior_limit(
    model: Model, draws: Params, points: list[dict[str, Floats]], log_densities: Floats
) -> PriorLimit | None:
    """Return the limit of a default prior that the posterior is most strongly piled against, if any.

    The data's own error on each parameter comes from the Fisher matrix: the outer product of the events'
    scores, which a regression of their ``log_densities``, of shape (points, events), on the draws gives.
    """
    shapes = model.parameter_shapes
    priors = {
        name: prior
        for name, prior in model.priors.items()
        if isinstance(prior, Distribution) and name in shapes and np.isfinite(get_bounds(prior)).all()
    }
    if not priors:
        return None
    quantiles = np.transpose([_compute_quantiles(prior, draws[name]) for name, prior in priors.items()])
    design = np.transpose(
        [_compute_quantiles(x, np.array([p[name] for p in points])) for name, x in priors.items()]
    )
    design = np.column_stack([design - design.mean(axis=0), np.ones(len(points))])
    scores = np.linalg.lstsq(design, log_densities)[0][:-1]
    errors = np.sqrt(np.diag(np.linalg.inv(scores @ scores.T + 12 * np.eye(len(priors)))))  # 12: the prior's
    limits = []
    for (name, prior), values, error in zip(priors.items(), quantiles.T, errors, strict=True):
        side = int(values.mean() > 0.5)
        limit, distances = get_bounds(prior)[side], np.abs(values - side)
        # The first decile is 0.19 of the median for half a Gaussian, and more if the mode is inside. A long
        # tail, like that of a mass cutoff above all events, shows that the data allow other values.
        decile, median, tail = np.quantile(distances, [0.1, 0.5, 0.95])
        is_piled = decile < 0.25 * median and tail < _MAX_PILE_WIDTH
        # Zero is a hypothesis, such as a rate that does not grow, which sound catalogues can favour.
        if is_piled and name not in model.user_priors and limit not in (0, *model.get_domain(name)):
            limits.append(PriorLimit(name, limit, float(distances.mean() / error)))
    return min(limits, key=lambda limit: limit.ratio, default=None)


def _compute_quantiles(prior: Distribution, values: Floats) -> Floats:
    """Return the values on the scale from 0 to 1 between the prior's limits, logarithmic if the prior is."""
    scale_fn = np.log if isinstance(prior, LogUniform) else np.asarray
    low, high = scale_fn(get_bounds(prior))
    return (scale_fn(values) - low) / (high - low)
