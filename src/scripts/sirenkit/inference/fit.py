"""Fitting a model to a catalogue, and recording all that is needed to judge and repeat the fit."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from sirenkit._internal.arguments import require_type
from sirenkit._internal.checkpoint import NO_CHECKPOINT
from sirenkit._internal.devices import ONE_DEVICE, Devices
from sirenkit._internal.progress import open_progress
from sirenkit._internal.validation import check_seed
from sirenkit.catalog import Events, Injections
from sirenkit.catalog.fingerprints import digest_injections, fingerprint_events
from sirenkit.catalog.matching import describe_selection, match_selections
from sirenkit.cosmology import PRIMARY_PARAMETERS
from sirenkit.errors import InputError
from sirenkit.inference.consistency import assess_consistency
from sirenkit.inference.coverage import assess_coverage, check_events_covered
from sirenkit.inference.evidence import LogEstimate, describe_evidence
from sirenkit.inference.mass_frame import check_mass_frame
from sirenkit.inference.monte_carlo import MonteCarloInputs
from sirenkit.inference.outputs import collect_groups
from sirenkit.inference.pipeline import Outcome, Pipeline
from sirenkit.inference.posterior import Evaluation, Posterior, get_posterior
from sirenkit.inference.refinement import Stages
from sirenkit.inference.resumption import get_versions, open_checkpoint
from sirenkit.likelihood.binding import bind_catalog
from sirenkit.likelihood.guards import Guards
from sirenkit.likelihood.noise import describe_errors
from sirenkit.likelihood.poisson import FLOOR
from sirenkit.populations import Model
from sirenkit.populations.priors import describe_bounds, describe_prior, get_likely_range
from sirenkit.results.run import Run
from sirenkit.sampling.convergence import find_failed_checks, get_max_divergences
from sirenkit.sampling.importance import compute_efficiency
from sirenkit.sampling.settings import Sampler

_NOTABLE_PENALTY, _NOTABLE_FRACTION = 0.5, 0.05
_MAX_GUARD_SHIFT = 0.5  # in standard deviations
_DEFAULT_SAMPLER, _DEFAULT_GUARDS = Sampler(), Guards()


def _list_problems(outcome: Outcome, sampler: Sampler) -> list[str]:
    problems = list(map(str, find_failed_checks(outcome.diagnostics, sampler, PRIMARY_PARAMETERS)))
    if (efficiency := compute_efficiency(outcome.weighted.log_weight)) < sampler.min_efficiency:
        problems.append(f"the reweighting efficiency is {efficiency:.2f}, under {sampler.min_efficiency:g}")
    if (count := outcome.draws.divergence_count.sum()) > get_max_divergences(
        outcome.iteration_count * sampler.chains
    ):
        problems.append(f"{count} iterations diverged")
    if not np.all(outcome.resampled.diagnostics.passes_guards):
        problems.append("a whole chain fails the Monte Carlo guards")
    return problems + outcome.noise.list_problems()


def _assess_penalties(
    draws: Evaluation, posterior: Posterior, event_names: tuple[str, ...]
) -> tuple[list[str], list[str]]:
    """Return a note if a guard acts on many draws, or a problem if it displaces the first free parameter."""
    name, penalty = next(iter(posterior.free)), np.ravel(draws.diagnostics.guard_penalty)
    if (is_penalized := penalty > _NOTABLE_PENALTY).mean() < _NOTABLE_FRACTION:
        return [], []
    penalized = jax.tree.map(lambda x: np.ravel(x)[is_penalized], draws.diagnostics)
    cause, values = posterior.guards.describe_violation(penalized, event_names), np.ravel(draws.params[name])
    # To first order, removing the penalty moves a mean by its covariance with the penalty.
    if (shift := abs(np.cov(values, penalty)[0, 1]) / (values.std() + FLOOR)) > _MAX_GUARD_SHIFT:
        return [], [f"a Monte Carlo guard moves {name} by at least {shift:.1f} standard deviations: {cause}"]
    return [f"{is_penalized.mean():.0%} of the draws are penalised by a Monte Carlo guard: {cause}"], []


def describe_model(model: Model) -> dict[str, Any]:
    """Return a model's name, priors and settings, as a run records them."""
    limits = [limit.description for limit in model.limits.values()]
    return (
        {
            "model": model.name,
            "priors": {name: describe_prior(prior) for name, prior in model.priors.items()},
            "h0_range": list(get_likely_range(model.priors["H0"])),
            "binning": None,
            "built_in_model": model.is_built_in,
        }
        | model.describe_factors()[0]
        | ({"limits": limits} if limits else {})
    )


def _describe_inputs(events: Events, injections: Injections) -> dict[str, Any]:
    origins = {"events": events.origin, "injections": injections.origin}
    return {
        "inputs": {name: origin and asdict(origin) for name, origin in origins.items()},
        "sizes": {
            "events": len(events),
            "samples": len(events.samples),
            "injections": len(injections.samples),
        },
        "selection": describe_selection(events, injections),
        "injections_digest": digest_injections(injections),
        "frame": "detector",
        "simulated": events.simulated or injections.simulated,
        "versions": get_versions(),
        "device": jax.default_backend(),
    }


def fit(
    events: Events,
    injections: Injections,
    model: Model | str,
    sampler: Sampler = _DEFAULT_SAMPLER,
    guards: Guards = _DEFAULT_GUARDS,
    *,
    seed: int = 0,
    progress: bool = True,
    shard: bool = False,
    checkpoint: str | Path | None = None,
) -> Run:
    """Sample the posterior of a model's parameters, H0 among them, under the exact likelihood.

    Args:
        events: The posterior samples of the detections.
        injections: The injections found by the same selection.
        model: A model, or the name of a built-in one.
        sampler: The settings of sampling, and the limits of convergence.
        guards: The limits on Monte Carlo error, and whether to smooth the selection function.
        seed: The same seed gives the same draws on the same machine and versions.
        progress: Whether to report progress on standard error.
        shard: Whether to shard the events across all of JAX's devices. After ``join_processes``, every
            process must make the same call, and each gets the same run.
        checkpoint: A directory in which to keep the chains. A later call resumes from it, or with a greater
            ``min_ess`` extends them, and gives the draws of an unbroken fit.

    Returns:
        The run. One that fails a check is returned too, but gives no numbers: see ``Run.problems``.

    Raises:
        InputError: If the catalogue is invalid, its selections disagree, or the model cannot describe it.
    """
    started = time.perf_counter()
    require_type("sampler", sampler, Sampler)
    require_type("guards", guards, Guards)
    check_seed(seed)
    # The rounding of BLAS depends on its number of threads, and so would the draws.
    with threadpool_limits(1), open_progress("checking", enabled=progress) as bar:
        model, dataset = bind_catalog(events, injections, model)
        notes = match_selections(events, injections)
        check_mass_frame(dataset)
        check_events_covered(dataset)
        notes += model.check_dataset(dataset)
        if not (posterior := get_posterior(model, guards)).size:
            raise InputError(f"every parameter of model {model.name} is fixed, so there is nothing to fit")
        devices, (counts, *constants) = Devices.discover() if shard else ONE_DEVICE, dataset.normalization
        devices.require_same("events or injections", (dataset.event_names, counts.sum(), constants))
        devices.require_same("settings", (describe_model(model), sampler, guards, int(seed)))
        stages, rng = Stages.choose(model, dataset), np.random.default_rng(seed)
        bar.set_description_str("smoothing the selection function")
        inputs = MonteCarloInputs.prepare(dataset, smooth=guards.smooth_selection)
        stored = NO_CHECKPOINT if checkpoint is None else open_checkpoint(checkpoint, posterior, inputs)
        pipeline = Pipeline(posterior, inputs, sampler, stages, rng, bar, devices, checkpoint=stored)
        outcome = pipeline.run()
        guard_notes, guard_problems = _assess_penalties(outcome.resampled, posterior, dataset.event_names)
        notes += [*inputs.notes, *guard_notes, *describe_errors(outcome.noise.errors)]
        draws = {name: np.concatenate(x) for name, x in outcome.resampled.params.items()}
        coverage = assess_coverage(model, dataset, draws)
        consistency = assess_consistency(model, dataset, draws, devices)

    record = describe_model(model) | _describe_inputs(events, injections) | inputs.to_record(outcome.noise)
    record |= {
        "prior_bounds": describe_bounds(model.priors),
        "evidence": describe_evidence(
            LogEstimate.from_terms(log_masses), outcome.weighted, outcome.noise.plain_sum_change
        )
        if (log_masses := np.array(pipeline.algorithm.log_masses)).size
        else None,
        "seed": int(seed),
        "sampler": asdict(sampler),
        "guards": asdict(guards) | {"variance": guards.get_variance_limit(len(events))},
        "mixing": {name: diagnostics._asdict() for name, diagnostics in outcome.diagnostics.items()},
        "divergences": int(outcome.draws.divergence_count.sum()),
        "reweighting_efficiency": compute_efficiency(outcome.weighted.log_weight),
        "share_passing_guards": float(np.mean(outcome.weighted.evaluation.diagnostics.passes_guards)),
        "consistency": consistency.to_record(),
        "uncovered_h0": list(coverage.uncovered_h0),
        "problems": [
            *_list_problems(outcome, sampler),
            *guard_problems,
            *coverage.problems,
            *consistency.list_problems(),
        ],
        "notes": [*notes, *coverage.notes],
        "devices": devices.size,
        "resolution": pipeline.refiner.compression.resolution,
        "step_size": pipeline.algorithm.step_size,
        "iterations": outcome.iteration_count,
        "gradients": pipeline.algorithm.gradient_count,
        "seconds": time.perf_counter() - started,
    }
    arrays = (
        {"event_names": np.array(events.names)} | model.describe_factors()[1] | fingerprint_events(events)
    )
    return Run(
        **collect_groups(outcome, model, has_problems=bool(record["problems"])),
        constants=arrays,
        record=record,
    )
