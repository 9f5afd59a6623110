"""A run under other priors, by importance weights."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpyro.distributions import Distribution
from scipy.special import softmax

from sirenkit._internal.arguments import require_type
from sirenkit._internal.resampling import compute_effective_size
from sirenkit._internal.toml import read_toml
from sirenkit._internal.types import Floats, Indices
from sirenkit._internal.validation import prefix_errors, resolve_keys
from sirenkit.errors import ConvergenceError, InputError
from sirenkit.populations.coordinates import compute_log_priors
from sirenkit.populations.joint import expand_priors
from sirenkit.populations.prior_tables import parse_priors
from sirenkit.populations.priors import (
    Prior,
    check_prior,
    describe_bounds,
    describe_prior,
    get_domain,
    get_likely_range,
)
from sirenkit.results.run import Run
from sirenkit.sampling.convergence import compute_diagnostics
from sirenkit.sampling.importance import resample_chains

MIN_ESS = 200
_MAX_OUTSIDE_FRACTION = 1e-3  # of a new prior, beyond a limit of the old one that the posterior reaches
_DRAW_COUNT = 4096


def _read_priors(run: Run, priors: Mapping[Any, Any] | str | Path) -> dict[str, Prior]:
    """Return the new prior of each scalar. They must replace free ones, and joint ones whole."""
    names = run.record["priors"]
    if not isinstance(priors, Mapping):
        document, path = read_toml(priors), Path(priors)
        with prefix_errors(f"{path}:"):
            priors = parse_priors(
                resolve_keys(document, ["priors"], "section").get("priors", {}), names, path.parent
            )
    given = resolve_keys(expand_priors(priors, get_domain), names, "parameter")
    blocks = {name: key.split(",") for key in run.log_prior for name in key.split(",")}
    if not given:
        raise InputError("there is no new prior to reweight to")
    for name, prior in given.items():
        if name not in blocks or not isinstance(prior, Distribution):
            raise InputError(f"{name} is fixed in {run.source} or by its new prior; that needs another fit")
        if not given.keys() >= set(blocks[name]):
            raise InputError(
                f"{', '.join(blocks[name])} share a prior, so replace it for all of them or none"
            )
    return {name: check_prior(name, prior) for name, prior in given.items()}


def _require_support(run: Run, name: str, prior: Any, weights: Floats) -> None:
    """Raise ``InputError`` if the new posterior would continue past a limit of the old prior."""
    values, draws = run.posterior[name].ravel(), np.asarray(prior.sample(jax.random.key(0), (_DRAW_COUNT,)))
    width = np.sqrt(np.cov(values, aweights=weights, bias=True))
    for sign, limit in zip((-1, 1), run.record["prior_bounds"][name], strict=True):
        is_open = limit is not None and np.mean(sign * (draws - limit) > 0) > _MAX_OUTSIDE_FRACTION
        if is_open and np.any(sign * (limit - values) < max(width, values.std()) / 2):
            raise InputError(
                f"{run.source}: has no draws of {name} beyond {limit:g}, the limit of its prior, and the new "
                "prior reaches further; truncate it there, or fit again"
            )


def _resample_rates(run: Run, index: Indices) -> dict[str, Any]:
    """Return the stored rate curves of those draws that were resampled."""
    if not run.rates:
        return {}
    source = np.ravel(index + index.shape[1] * np.arange(len(index))[:, None])
    kept = np.flatnonzero(np.isin(source, run.rates["index"]))
    rows = np.searchsorted(run.rates["index"], source[kept])
    return (
        {name: x[rows] if x.ndim == 2 else x for name, x in run.rates.items()} | {"index": kept}
        if kept.size
        else {}
    )


def reweight(run: Run, priors: Mapping[Any, Any] | str | Path, *, seed: int = 0) -> Run:
    """Return the run as if it had been fitted with other priors on some of its free parameters.

    Args:
        run: A converged run.
        priors: NumPyro distributions by name or by tuple of names, or a TOML file with a table ``[priors]``.
        seed: That of the resampling.

    Raises:
        ConvergenceError: If under 200 effective draws remain.
        InputError: If a new prior allows values that the old one cut from the posterior.
    """
    require_type("run", run, Run)
    posterior = run.posterior
    if not run.log_prior:
        raise InputError(f"{run.source}: does not store its log prior; fit it again")
    new_priors = _read_priors(run, priors)
    terms = jax.vmap(jax.vmap(lambda x: compute_log_priors(new_priors, x)))(
        {k: posterior[k] for k in new_priors}
    )
    log_prior = {
        key: x for key, x in run.log_prior.items() if key.split(",")[0] not in new_priors
    } | jax.device_get(terms)
    log_weight: Any = sum(log_prior.values()) - sum(run.log_prior.values())
    is_valid, ess = np.isfinite(log_weight), 0.0
    if is_valid.any(axis=1).all():
        ess = compute_effective_size(weights := softmax(log_weight).ravel())
        for name, prior in new_priors.items():
            _require_support(run, name, prior, weights)
        index = resample_chains(log_weight, is_valid, np.random.default_rng(seed))
        groups = {
            "unchecked_posterior": posterior,
            "log_prior": log_prior,
            "log_likelihood": run.log_likelihood,
        }
        groups |= {"stats": {**run.stats, "energy": run.stats["energy"] - log_weight}}
        groups = jax.tree.map(lambda x: x[np.arange(len(index))[:, None], index], groups)
        draws = {name: groups["unchecked_posterior"][name] for name in posterior}
        diagnostics = compute_diagnostics({name: draws[name] for name in run.record["mixing"]})
        ess = min(ess, *(x.ess for name, x in diagnostics.items() if name in ("H0", *new_priors)))
    if ess < MIN_ESS:
        raise ConvergenceError(
            f"{run.source}: {ess:.0f} effective draws remain under the new prior, and {MIN_ESS} are needed; "
            "fit again with that prior"
        )
    record: dict[str, Any] = {
        **run.record,
        "evidence": None,
        "mixing": {name: x._asdict() for name, x in diagnostics.items()},
    }
    record["priors"] = record["priors"] | {name: describe_prior(x) for name, x in new_priors.items()}
    record["prior_bounds"] = record["prior_bounds"] | describe_bounds(new_priors)
    record["notes"] = [
        *record["notes"],
        f"reweighted to new priors on {', '.join(new_priors)}, with {ess:.0f} effective draws",
    ]
    if "H0" in new_priors:
        record["h0_range"] = list(get_likely_range(new_priors["H0"]))
    changes: dict[str, Any] = groups | {"unchecked_posterior": draws, "rates": _resample_rates(run, index)}
    return replace(run, **changes, record=record, source=Run.source)
