"""The arrays that a run stores."""

from functools import partial
from typing import Any

import jax
import numpy as np

from sirenkit._internal.parallel import map_in_batches
from sirenkit._internal.types import Arrays
from sirenkit.inference.pipeline import Outcome
from sirenkit.populations import Model
from sirenkit.populations.coordinates import compute_log_priors
from sirenkit.populations.joint import find_vectors
from sirenkit.populations.marginals import compute_rate_curves
from sirenkit.results.run import STORED_REDSHIFTS

_CURVE_COUNT, _BATCH_SIZE = 200, 256


def _tabulate_rates(model: Model, posterior: Arrays) -> dict[str, Any]:
    """Return the rate curves at some draws, which a run file could not compute without the user's code."""
    index = np.linspace(0, posterior["H0"].size - 1, _CURVE_COUNT).astype(int)
    draws, rates = {name: np.concatenate(x)[index] for name, x in posterior.items()}, {"index": index}
    for name, (points, curves) in compute_rate_curves(model, draws, *STORED_REDSHIFTS).items():
        rates |= {f"{name}_points": points, name: curves}
    return rates


@partial(jax.jit, static_argnums=0)
def _evaluate_priors(model: Model, scalars: Arrays) -> dict[str, Any]:
    return jax.vmap(lambda params: compute_log_priors(model.priors, params, model))(scalars)


def _compute_log_priors(model: Model, scalars: Arrays) -> dict[str, Any]:
    """Evaluate draws of shape (chains, draws) in batches, so that their number causes no compilation."""
    shape = scalars["H0"].shape
    draws = [{name: values[index] for name, values in scalars.items()} for index in np.ndindex(shape)]
    terms = map_in_batches(partial(_evaluate_priors, model), draws, _BATCH_SIZE)
    return jax.tree.map(lambda *values: np.reshape(values, shape), *terms)


def collect_groups(outcome: Outcome, model: Model, *, has_problems: bool) -> dict[str, Any]:
    """Return a run's groups of draws, by the names of its attributes."""
    resampled, (proposed, log_weight) = outcome.resampled, outcome.weighted
    scalars: dict[str, Any] = {name: resampled.params[name] for name in model.priors}
    posterior: dict[str, Any] = scalars | {name: resampled.params[name] for name in model.vector_sizes}
    posterior |= {
        name: np.stack([scalars[x] for x in names], -1) for name, names in find_vectors(scalars).items()
    }
    statistics = resampled.diagnostics._asdict() | {
        "exact_log_likelihood": resampled.log_likelihood,
        "energy": -resampled.log_density,
        "diverging": outcome.draws.divergence_count > 0,
        "proposal_draw": outcome.resampled_index,
    }
    proposal: dict[str, Any] = {name: values for name, values in proposed.params.items() if values.ndim == 2}
    proposal |= {"log_weight": log_weight, "noise_log_weight": outcome.noise_log_weight}
    return {
        "unchecked_posterior": posterior,
        "stats": statistics,
        "proposal": proposal | {"passes_guards": proposed.diagnostics.passes_guards},
        "log_likelihood": {"events": resampled.event_terms} if resampled.event_terms.size else {},
        "log_prior": _compute_log_priors(model, scalars),
        "rates": {} if model.is_built_in or has_problems else _tabulate_rates(model, posterior),
    }
