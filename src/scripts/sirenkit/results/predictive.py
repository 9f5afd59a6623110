"""Posterior predictive checks: the detections that a fit predicts, against those that were observed."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from sirenkit._internal.parallel import jit_single_threaded
from sirenkit._internal.types import Floats, Params
from sirenkit._internal.validation import check_range
from sirenkit.catalog import Events, Injections, check_events, check_injections
from sirenkit.catalog.checks import MAX_SAMPLES, check_count
from sirenkit.catalog.dataset import Dataset
from sirenkit.catalog.fingerprints import digest_injections
from sirenkit.errors import InputError
from sirenkit.likelihood.estimators.exact import ExactEstimator
from sirenkit.populations import Model
from sirenkit.results.bands import Band
from sirenkit.results.run import Run

_POINT_COUNT, _TAIL_FRACTION = 120, 0.002  # of a cumulative distribution, and what is omitted at each end
_GROUP_COUNT = 6  # of equal size, in order of distance


class Detections(NamedTuple):
    """One catalogue per posterior draw. Each array has shape (draws, events); ``m1`` is source-frame Msun."""

    m1: Floats
    q: Floats
    z: Floats
    d_l_mpc: Floats

    def compute_trend(self) -> tuple[Floats, Floats]:
        """Return the geometric means of distance in Gpc and of m1 (1 + z), by distance: (draws, groups).

        In the source frame, the uncertainty of H0 would widen both bands matches and hide their difference.
        """
        logarithms = np.log([self.d_l_mpc / 1e3, self.m1 * (1 + self.z)])
        ordered = np.take_along_axis(logarithms, self.d_l_mpc.argsort()[None], -1)
        groups = np.array_split(ordered, min(_GROUP_COUNT, ordered.shape[-1]), axis=-1)
        distance, mass = np.exp(np.stack([group.mean(axis=-1) for group in groups], axis=-1))
        return distance, mass


class Predictive(NamedTuple):
    """For each posterior draw, a sample of each event, and as many injections, all drawn by their weights."""

    observed: Detections
    predicted: Detections

    def bands(self, level: float = 0.9) -> dict[str, tuple[Band, Band]]:
        """Return the observed and the predicted band of each panel.

        ``"m1"``, ``"q"`` and ``"z"`` are cumulative distributions. ``"trend"`` is mass against distance.
        """

        def build_band(x: Floats, values: Floats) -> Band:
            counts = np.array([np.searchsorted(row, x, "right") for row in np.sort(values)])
            return Band.from_curves(x, counts / values.shape[1], level)

        result = {}
        for name, spacing in (("m1", np.geomspace), ("q", np.linspace), ("z", np.linspace)):
            observed, predicted = (getattr(detections, name) for detections in self)
            low, high = np.quantile([observed, predicted], [_TAIL_FRACTION, 1 - _TAIL_FRACTION])
            x = spacing(low, high, _POINT_COUNT)
            result[name] = build_band(x, observed), build_band(x, predicted)
        trends = [
            Band.from_curves(np.median(x, axis=0), y, level) for x, y in map(Detections.compute_trend, self)
        ]
        return result | {"trend": (trends[0], trends[1])}


def check_fitted_to(run: Run, events: Events, injections: Injections) -> None:
    """Raise ``InputError`` unless the run was fitted to this catalogue.

    Files are known by their checksums, and data that never were in a file by their names and sizes.
    """
    sizes = run.record["sizes"]
    same_digest = run.record.get("injections_digest") in (None, digest_injections(injections))
    same_names = events.names == tuple(run.constants["event_names"])
    for name, origin, matches in (
        ("events", events.origin, same_names and len(events.samples) == sizes["samples"]),
        ("injections", injections.origin, same_digest and len(injections.samples) == sizes["injections"]),
    ):
        fitted = run.record["inputs"][name]
        if not matches or (origin and fitted and origin.sha256 != fitted["sha256"]):
            detail = (
                " (those were in {name}, with SHA-256 {sha256:.12}...)".format(**fitted) if fitted else ""
            )
            raise InputError(
                f"{origin.name if origin else name}: not the {name} that {run.source} was fitted to{detail}"
            )


def posterior_predictive(
    run: Run,
    events: Events,
    injections: Injections,
    model: Model | str | None = None,
    *,
    draws: int = 200,
    seed: int = 0,
) -> Predictive:
    """Return the observed and predicted detections at evenly spaced draws of a run.

    Args:
        run: A converged run.
        events: The events that were fitted.
        injections: The injections that were fitted.
        model: The model that was fitted, if it is not built in.
        draws: The maximum number of draws.
        seed: That of the selection of samples.
    """
    check_range("draws", draws, 1, 1000, integer=True)
    check_count(len(events.samples), MAX_SAMPLES, "samples", "the events of a predictive check")
    check_events(events)
    check_injections(injections)
    check_fitted_to(run, events, injections)
    _, posterior = run.thin_draws()
    index = np.unique(np.linspace(0, len(posterior["H0"]) - 1, int(draws)).astype(int))
    population, count = run.restore_model(model), len(events)
    dataset = population.restrict(Dataset.from_catalog(events, injections, population.columns))
    exact = ExactEstimator.build(population, dataset)

    @jit_single_threaded
    def compute_fractions(params: Params, exact: ExactEstimator) -> Array:
        terms = exact.map_terms(lambda x: x, population, params).reshape(len(exact.group), -1)
        return (
            terms / jax.ops.segment_sum(terms.sum(axis=1), exact.group, exact.group_count)[exact.group, None]
        )

    # Each group's fractions sum to one, so group i covers the range from i to i + 1 of their total.
    groups, rng, indices = np.minimum(np.arange(2 * count), count), np.random.default_rng(seed), []
    for i in index:
        cumulative = np.cumsum(
            np.asarray(compute_fractions({name: x[i] for name, x in posterior.items()}, exact))
        )
        if not np.isfinite(cumulative[-1]):
            raise InputError(f"model {population.name} rules out an event at a draw of {run.source}")
        indices.append(np.searchsorted(cumulative, groups + rng.uniform(1e-6, 1 - 1e-6, len(groups))))
    m1_det, m2_det, coordinate = (np.ravel(column)[np.array(indices)] for column in exact.samples[2:5])
    d_l_mpc = exact.series.to_distance_mpc(coordinate)
    cosmology = {name: posterior[name][index, None] for name in population.cosmology.parameters}
    z = np.asarray(population.cosmology.redshift_and_volume(d_l_mpc, cosmology)[0])
    columns = np.array([m1_det / (1 + z), m2_det / m1_det, z, d_l_mpc])
    return Predictive(Detections(*columns[..., :count]), Detections(*columns[..., count:]))
