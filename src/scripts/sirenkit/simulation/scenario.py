"""What to simulate: a population, its true parameters or their ranges, an instrument and a size."""

from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpyro.distributions import Distribution
from pydantic import InstanceOf, SkipValidation

from sirenkit._internal.toml import read_toml
from sirenkit._internal.validation import (
    Range,
    check_range,
    is_number,
    prefix_errors,
    resolve_keys,
    resolve_name,
    validated_dataclass,
)
from sirenkit.catalog.checks import MAX_EVENTS
from sirenkit.errors import InputError
from sirenkit.populations import Model, model
from sirenkit.populations.joint import expand_lists
from sirenkit.populations.priors import Prior, describe_prior, parse_prior
from sirenkit.simulation.detector import Detector
from sirenkit.simulation.scenarios import SCENARIOS
from sirenkit.simulation.selection import Instrument

_LENGTHS = ("years", "n_events")
_INSTRUMENTS = ("network", "scatter")
_SIZES = (*_LENGTHS, "samples_per_event", "n_injections")
_KEYS = ("base", "model", "truth", "drift_scale", *_SIZES, *_INSTRUMENTS)


@validated_dataclass
class Scenario:
    """The specification of a simulation, except for its seed.

    Attributes:
        model: The population.
        truth: For each of its parameters, a number or a NumPyro distribution to draw one from.
        instrument: A ``Network`` or a ``Detector``.
        years: The observing time, which gives a Poisson number of events.
        n_events: Instead of ``years``, the number of events at which the observation ends.
        samples_per_event: The number of posterior samples of each event.
        n_injections: The number of found injections.
    """

    model: InstanceOf[Model]
    truth: SkipValidation[Mapping[str, Prior]]
    instrument: SkipValidation[Instrument]
    years: Annotated[float, Range(1e-4, 1e4)] | None = None
    n_events: Annotated[int, Range(1, MAX_EVENTS)] | None = None
    samples_per_event: Annotated[int, Range(1, 100_000)] = 3000
    n_injections: Annotated[int, Range(1, 5_000_000)] = 100_000

    __eq__, __hash__ = object.__eq__, object.__hash__  # by identity, since `truth` is not hashable

    def __post_init__(self) -> None:
        if (self.years is None) == (self.n_events is None):
            raise InputError("give either years or n_events")
        if isinstance(self.instrument, Detector):
            object.__setattr__(self, "instrument", self.instrument.adapt_to(self.model))
        truth = resolve_keys(self.model.expand_priors(self.truth), self.model.priors, "parameter")
        if missing := [name for name in self.model.priors if name not in truth]:
            raise InputError(f"the truth lacks {', '.join(missing)}, which model {self.model.name} needs")
        truth = {name: self.model.check_prior(name, truth[name]) for name in sorted(truth)}
        object.__setattr__(self, "truth", truth)

    @property
    def is_random(self) -> bool:
        """Whether any true parameter is drawn at random."""
        return not all(map(is_number, self.truth.values()))

    def draw_truth(self, rng: np.random.Generator) -> dict[str, float]:
        """Return a value for every parameter."""
        return {
            name: float(prior.icdf(rng.random()) if isinstance(prior, Distribution) else prior)
            for name, prior in self.truth.items()
        }

    def describe(self) -> dict[str, Any]:
        """Return the scenario as JSON values."""
        truth = {name: x if is_number(x) else describe_prior(x) for name, x in self.truth.items()}
        instrument = {
            type(self.instrument).__name__: {k: x for k, x in vars(self.instrument).items() if x is not None}
        }
        sizes = {name: getattr(self, name) for name in _SIZES}
        return {"model": self.model.name, "truth": truth, "instrument": instrument, **sizes}


def read_scenario_record(document: Mapping[str, Any]) -> Any:
    """Return the ``scenario`` of a stored truth or ensemble, with the setting that earlier releases omit."""
    match record := document.get("scenario", {}):
        case {"instrument": {"Detector": dict(settings)}}:
            return {
                **record,
                "instrument": {"Detector": {"lightest_msun": 2.0} | settings},
            }
    return record


def _list_layers(table: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the tables of the built-in scenarios that ``table`` is based on, and then ``table``."""
    layer = resolve_keys(table, _KEYS, "setting")
    if "base" not in layer:
        return [layer]
    return [*_list_layers(SCENARIOS[resolve_name(layer["base"], SCENARIOS, "base scenario")]), layer]


def _parse_instrument(layers: list[dict[str, Any]], section: str) -> Instrument:
    """Return the instrument of ``section``, with the settings of every layer."""
    # The network is imported on demand, since it needs the `simulate` extra.
    cls = Detector if section == "scatter" else import_module("sirenkit.simulation.network").Network
    names, settings = [field.name for field in fields(cls)], dict[str, Any]()
    with prefix_errors(f"[{section}]"):
        for layer in layers:
            settings |= resolve_keys(layer.get(section, {}), names, "setting")
        return cls(**settings)


def _parse_scenario(table: Mapping[str, Any]) -> Scenario:
    layers, merged = _list_layers(table), dict[str, Any]()
    for layer in layers:
        replaced = [key for group in (_LENGTHS, _INSTRUMENTS) if layer.keys() & group for key in group]
        merged = {key: value for key, value in merged.items() if key not in replaced} | layer
    if merged.keys() >= set(_INSTRUMENTS):
        raise InputError("give either [network] or [scatter]")
    if not (population := model(str(merged.get("model", "plg")))).is_parametric:
        raise InputError(f"model {population.name} cannot be simulated from a file; choose a parametric one")
    inherited = (entry for layer in layers[:-1] for entry in layer.get("truth", {}).items())
    truth = {name: value for name, value in inherited if name in population.priors}
    with prefix_errors("[truth]"):
        truth |= resolve_keys(expand_lists(layers[-1].get("truth", {})), population.priors, "parameter")
        truth = {name: parse_prior(name, entry) for name, entry in truth.items()}
    if "drift_scale" in merged:
        check_range("drift_scale", merged["drift_scale"], -10, 10)
        slopes = {name: value for name, value in truth.items() if name.startswith("dz_")}
        if not slopes or not all(map(is_number, slopes.values())):
            raise InputError("drift_scale needs a model that drifts, with a number for each true slope")
        truth |= {name: merged["drift_scale"] * value for name, value in slopes.items()}
    instrument = _parse_instrument(layers, "scatter" if "scatter" in merged else "network")
    return Scenario(population, truth, instrument, **{key: merged[key] for key in merged.keys() & _SIZES})


def load_scenario(name: str | Path) -> Scenario:
    """Return a built-in scenario, or read one from a file.

    Args:
        name: A key of ``SCENARIOS``, or the path of a TOML file.
    """
    if (key := str(name).strip().lower().replace("_", "-")) in SCENARIOS:
        return _parse_scenario(SCENARIOS[key])
    if not Path(name).suffix and not Path(name).is_file():
        raise InputError(f"unknown scenario '{name}'; choose from {', '.join(SCENARIOS)}, or a TOML file")
    table = read_toml(name)
    with prefix_errors(f"{name}:"):
        return _parse_scenario(table)
