"""Binding a model to a catalogue, and the exact likelihood as a public function."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from sirenkit._internal.types import Params
from sirenkit._internal.validation import is_number, prefix_errors, resolve_keys
from sirenkit.catalog import Events, Injections, check_events, check_injections
from sirenkit.catalog.dataset import Dataset, require_catalog
from sirenkit.errors import InputError
from sirenkit.likelihood.estimators.exact import integrate_exactly
from sirenkit.likelihood.poisson import compute_log_likelihood
from sirenkit.populations import Model
from sirenkit.populations.joint import find_vectors
from sirenkit.populations.registry import resolve_model


def bind_catalog(events: Events, injections: Injections, model: Model | str) -> tuple[Model, Dataset]:
    """Validate a catalogue, and return the model bound to it and the dataset that the model reads."""
    require_catalog(events, injections)
    model = resolve_model(model).get_cache_key()
    check_events(events)
    check_injections(injections)
    dataset = Dataset.from_catalog(events, injections, model.columns)
    with prefix_errors(f"{dataset.source}:"):
        dataset = model.restrict(dataset)
        return model.bind(dataset), dataset


def complete_params(model: Model, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values that the likelihood reads, with those that the model fixes as defaults."""
    shapes, vectors = model.parameter_shapes, find_vectors(model.priors)
    given = resolve_keys(params, {**model.priors, **shapes, **vectors}, "parameter")
    for name in vectors.keys() & given.keys():
        if np.shape(given[name]) != (len(vectors[name]),):
            raise InputError(f"{name} must be a list of {len(vectors[name])} finite numbers")
        given = dict(zip(vectors[name], given[name], strict=True)) | given
    given = {name: prior for name, prior in model.priors.items() if is_number(prior)} | given
    if missing := [name for name in shapes if name not in given]:
        raise InputError(f"model {model.name} needs a value for {', '.join(missing)}")
    return given


def _validate_params(model: Model, params: Mapping[str, Any]) -> Params:
    shapes, given = model.parameter_shapes, complete_params(model, params)
    fixed = {name: prior for name, prior in model.priors.items() if is_number(prior)}
    for name, shape in shapes.items():
        values = np.asarray(given[name], dtype=object)
        if values.shape != shape or not all(map(is_number, values.ravel())):
            expected = f"a list of {shape[0]} finite numbers" if shape else "a finite number"
            raise InputError(f"{name} must be {expected}")
        if not shape:
            model.check_prior(name, values.item())
    for name, value in fixed.items():
        if name in model.user_priors and not np.array_equal(given[name], value):
            raise InputError(
                f"{name} is {given[name]!r} in params, but the configuration of model {model.name} "
                f"fixes it at {value!r}; remove one of them"
            )
    return {name: np.asarray(given[name], dtype=float) for name in shapes}


def log_likelihood(events: Events, injections: Injections, model: Model | str, params: Params) -> float:
    """Return the exact Poisson ln L, from every sample and injection. It is -inf if an event cannot occur.

    Args:
        events: The posterior samples.
        injections: The found injections.
        model: A model, or the name of a built-in one.
        params: Every parameter that the model does not fix. A value may lie outside its prior, but may
            not contradict one that the user fixed.
    """
    model, dataset = bind_catalog(events, injections, model)
    params = _validate_params(model, params)
    integrals = jax.tree.map(lambda values: values[0], integrate_exactly(model, dataset, [params]))
    value = float(
        compute_log_likelihood(integrals, params[model.amplitude], dataset.normalization, floor=0.0)
    )
    if np.isnan(value):
        raise InputError(
            f"model {model.name} gives a rate that is negative or not a number at these parameters"
        )
    return value
