"""The likelihood as a JAX function, for other samplers and optimisers."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from sirenkit._internal.types import Params
from sirenkit.catalog import Events, Injections
from sirenkit.inference.monte_carlo import MonteCarloInputs
from sirenkit.likelihood.binding import bind_catalog, complete_params
from sirenkit.likelihood.estimators.compression import Compression
from sirenkit.likelihood.estimators.exact import ExactEstimator
from sirenkit.likelihood.guards import Guards
from sirenkit.likelihood.poisson import Estimator, compute_log_likelihood
from sirenkit.populations import Model
from sirenkit.populations.equivalent import compute_lcdm_h0
from sirenkit.results.run import Run


def build_likelihood(
    events: Events,
    injections: Injections,
    model: Model | str,
    *,
    guards: Guards | None = None,
    compress: bool | Run = False,
) -> Callable[[Params], Array]:
    """Return ln L as a function of parameters by name, for ``jax.grad``, ``jax.jit`` and ``jax.vmap``.

    By default it equals ``log_likelihood``, except that an impossible event gives a very low finite value.

    Args:
        events: The posterior samples.
        injections: The found injections.
        model: A model, or the name of a built-in one. The parameters that it fixes may be omitted.
        guards: Limits on the Monte Carlo error, beyond which ln L is -inf, and whether to smooth the
            selection function, as in a fit.
        compress: Whether to use the fit's approximation, which is faster, and has a gradient
            at sharp edges. Given a run, it is most accurate near that posterior, which spins need.
    """
    model, dataset = bind_catalog(events, injections, model)
    dataset = MonteCarloInputs.prepare(dataset, smooth=bool(guards and guards.smooth_selection)).dataset
    compression = Compression.choose(model, dataset) if compress else None
    if compression and isinstance(compress, Run):
        draws = compress.thin_draws()[1]
        compression = compression.center(draws, compute_lcdm_h0(model, dataset, draws))
    estimator = compression.build(model, dataset) if compression else ExactEstimator.build(model, dataset)

    @jax.jit
    def evaluate(params: Params, estimator: Estimator) -> Array:
        arguments = estimator.integrate(model, params), params[model.amplitude], dataset.normalization
        value = compute_log_likelihood(*arguments)
        return jnp.where(guards.assess(*arguments).passes_guards, value, -jnp.inf) if guards else value

    def compute_value(params: Params) -> Array:
        return evaluate(
            {k: jnp.asarray(x, float) for k, x in complete_params(model, params).items()}, estimator
        )

    return compute_value
