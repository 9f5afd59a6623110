"""Whether the injections extend as far as the detectable population does.

If detectability limits the found injections, their outermost slice holds almost none of the expected
detections. If the injected distribution ends first, that slice holds many, and those beyond it are missed.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sirenkit._internal.types import Floats, Params
from sirenkit.catalog.dataset import Dataset, WeightedSamples
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.errors import InputError
from sirenkit.likelihood.estimators.exact import integrate_exactly
from sirenkit.likelihood.poisson import FLOOR
from sirenkit.populations import Model
from sirenkit.populations.priors import get_likely_range

_SLICE_WIDTH = 0.05  # in the logarithm of an edge's coordinate
_NOTABLE_FRACTION = 0.01  # of the expected detections, in one slice
_MAX_DETECTIONS, _MAX_FRACTION = 2.0, 0.005  # a run fails if its median draw exceeds both in a slice
_DRAW_COUNT, _SWEEP_DRAW_COUNT, _SWEEP_NODE_COUNT = 40, 9, 13
_EDGES = (
    "greatest distance",
    "greatest detector-frame mass",
    "greatest source-frame mass",
    "least detector-frame mass",
    "least source-frame mass",
    "least mass ratio",
)


class Coverage(NamedTuple):
    """Messages on edges that the posterior crosses, and on those crossed only at the ``uncovered_h0``."""

    problems: tuple[str, ...]
    notes: tuple[str, ...]
    uncovered_h0: tuple[float, ...]


def _compute_edge_coordinates(samples: WeightedSamples) -> Floats:
    """Return the coordinates that increase towards each edge, of shape (edges, n).

    Source-frame masses are in the cosmology in which the LVK limits its injections.
    """
    (ln_m1, ln_m2, d_l_mpc, *_), s = samples, np.log1p(LAL_PLANCK15.compute_redshift(samples.d_l_mpc))
    return np.array([np.log(d_l_mpc), ln_m1, ln_m1 - s, -ln_m2, s - ln_m2, ln_m1 - ln_m2])


def check_events_covered(dataset: Dataset) -> None:
    """Raise ``InputError`` for an event with nine tenths of its samples beyond every injection."""
    limits = _compute_edge_coordinates(dataset.injections).max(axis=1, keepdims=True)
    for name, event in zip(dataset.event_names, dataset.events, strict=True):
        fractions = (_compute_edge_coordinates(event) > limits).mean(axis=1)
        if fractions.max() > 0.9:
            raise InputError(
                f"{dataset.source}: event {name} lies beyond the {_EDGES[fractions.argmax()]} of the found "
                "injections, so its detectability is unknown; use wider injections or exclude it"
            )


def select_draws(draws: Params, count: int) -> list[dict[str, Floats]]:
    """Return up to ``count`` evenly spaced draws, from arrays of shape (draws, ...)."""
    index = np.unique(np.linspace(0, len(draws["H0"]) - 1, count).astype(int))
    return [{name: values[i] for name, values in draws.items()} for i in index]


def assess_coverage(model: Model, dataset: Dataset, draws: Params) -> Coverage:
    """Test the posterior's draws, of shape (draws, ...), as they are and with H0 varied across its prior."""
    injections = dataset.injections
    slices = [injections.take(x >= x.max() - _SLICE_WIDTH) for x in _compute_edge_coordinates(injections)]
    sliced = replace(dataset, events=slices)

    def compute_fractions(count: int, *changes: Params) -> Floats:
        """Return each slice's median fraction over ``count`` draws, of shape (changes, edges)."""
        cases = [{**draw, **change} for change in changes for draw in select_draws(draws, count)]
        in_slices, selection = integrate_exactly(model, sliced, cases)
        fractions = (in_slices.total + FLOOR) / (selection.total[:, None] + FLOOR)
        return np.median(fractions.reshape(len(changes), -1, len(_EDGES)), axis=1)

    problems = tuple(
        f"the injections do not cover the population: {fraction:.1%} of the expected detections are within "
        f"{_SLICE_WIDTH:.0%} of their {edge}, so more lie beyond it"
        for edge, fraction in zip(_EDGES, compute_fractions(_DRAW_COUNT, {})[0], strict=True)
        if fraction > max(_MAX_FRACTION, _MAX_DETECTIONS / len(dataset.events))
    )
    h0 = np.unique(np.linspace(*get_likely_range(model.priors["H0"]), _SWEEP_NODE_COUNT))
    uncovered = compute_fractions(_SWEEP_DRAW_COUNT, *({"H0": value} for value in h0)) > _NOTABLE_FRACTION
    notes = tuple(
        f"at H0 = {', '.join(f'{value:.0f}' for value in h0[mask])} the fitted population would pass "
        f"the injections' {edge}"
        for edge, mask in zip(_EDGES, uncovered.T, strict=True)
        if mask.any()
    )
    return Coverage(problems, notes, tuple(h0[uncovered.any(axis=1)].tolist()))
