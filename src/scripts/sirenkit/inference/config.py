"""The settings of a fit, from a model's name and a TOML file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from sirenkit._internal.toml import read_toml
from sirenkit._internal.validation import (
    parse_settings,
    prefix_errors,
    resolve_keys,
    resolve_name,
    validate_value,
)
from sirenkit.errors import InputError
from sirenkit.likelihood.guards import Guards
from sirenkit.populations import Binning, Model
from sirenkit.populations.binned.specification import BIN_PRESETS, get_binning, set_binning
from sirenkit.populations.prior_tables import parse_priors
from sirenkit.populations.priors import Prior, describe_prior
from sirenkit.populations.registry import resolve_model
from sirenkit.sampling.settings import Sampler


class Config(NamedTuple):
    """The arguments of ``fit`` after the catalogue, in order: ``fit(events, injections, *config)``."""

    model: Model
    sampler: Sampler = Sampler()
    guards: Guards = Guards()


def _apply_bins(population: Model, table: object, mass_edges: tuple[float, ...] | None) -> Model:
    binning = get_binning(population)
    settings = resolve_keys(table, ["preset", *vars(binning)], "setting")
    if "preset" in settings:
        binning = BIN_PRESETS[resolve_name(settings.pop("preset"), BIN_PRESETS, "preset")]
    if mass_edges and Binning(settings.setdefault("mass_edges", mass_edges)).mass_edges != mass_edges:
        raise InputError(
            f"mass_edges = {settings['mass_edges']} conflicts with --mass-edges {mass_edges}; remove one"
        )
    return set_binning(population, replace(binning, **settings))


def _apply_drift(
    population: Model, names: Sequence[str], priors: Mapping[str, Prior], error_context: str
) -> Model:
    """Fix the slopes that ``names`` omits at 0. ``priors`` are those that the file sets."""
    slopes = [name.removeprefix("dz_") for name in population.priors if name.startswith("dz_")]
    if not slopes:
        raise InputError(f"nothing drifts in model {population.name}; choose plg-evolving")
    given = [names] if isinstance(names, str) else names
    chosen = {resolve_name(name.lower().removeprefix("dz_"), slopes, "drift") for name in given}
    for name in slopes:
        if (prior := priors.get(f"dz_{name}")) is not None and (prior == 0) == (name in chosen):
            raise InputError(
                f"{error_context} dz_{name} = {describe_prior(prior)} conflicts with --drift, which "
                + (f"lets {name} drift" if name in chosen else f"omits {name} and so fixes dz_{name} at 0")
            )
    return population.with_priors(**{f"dz_{name}": 0.0 for name in slopes if name not in chosen})


def configure(
    population: Model | str,
    path: str | Path | None = None,
    *,
    mass_edges: Sequence[float] | None = None,
    drift: Sequence[str] | None = None,
) -> Config:
    """Return a model with the settings of its fit.

    Args:
        population: A model, the name of a built-in one, or ``FILE.py:NAME``, which runs that file.
        path: A TOML file with any of the tables ``[priors]``, ``[bins]``, ``[sampler]`` and ``[guards]``.
        mass_edges: The edges of the mass bins, in Msun.
        drift: The parameters that may change with redshift. The slopes of the others are fixed at zero.

    Raises:
        InputError: If the file is invalid, or contradicts ``mass_edges`` or ``drift``.
    """
    population = resolve_model(population)
    document, edges = {} if path is None else read_toml(path), Binning(cast(Any, mass_edges)).mass_edges
    with prefix_errors(f"{path}:"):
        tables = resolve_keys(document, ("priors", "bins", "sampler", "guards", "ordered"), "section")
    with prefix_errors(f"{path}: [priors]"):
        if priors := parse_priors(tables.get("priors", {}), population.priors, Path(path or "").parent):
            population = population.with_priors(priors)
    with prefix_errors(f"{path}: ordered:"):
        for names in validate_value("it", tables.get("ordered", []), list[list[str]]):
            population = population.with_ordering(
                *(resolve_name(x, population.priors, "parameter") for x in names)
            )
    if "bins" in tables or edges:
        with prefix_errors(f"{path}: [bins]" if "bins" in tables else "--mass-edges:"):
            population = _apply_bins(population, tables.get("bins", {}), edges)
    if drift is not None:
        population = _apply_drift(population, drift, priors, f"{path}: [priors]")
    sampler = parse_settings(Sampler, tables.get("sampler", {}), f"{path}: [sampler]")
    return Config(population, sampler, parse_settings(Guards, tables.get("guards", {}), f"{path}: [guards]"))
