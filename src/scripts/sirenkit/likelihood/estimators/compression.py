"""The choice of an estimator for a model, and of its resolution."""

from typing import NamedTuple, Protocol

import numpy as np

from sirenkit._internal.devices import ONE_DEVICE, Devices
from sirenkit._internal.types import Floats, Params
from sirenkit.catalog.dataset import Dataset
from sirenkit.likelihood.estimators.columns import ColumnEstimator
from sirenkit.likelihood.estimators.exact import ExactEstimator
from sirenkit.likelihood.estimators.lattice import LatticeEstimator
from sirenkit.likelihood.estimators.table import TableEstimator
from sirenkit.likelihood.poisson import Estimator
from sirenkit.populations import Model
from sirenkit.populations.priors import get_likely_range

_MAX_REFINEMENT = 6.0  # times the initial resolution
# Resolutions and reference values lie on geometric grids, so that similar fits can share compiled code.
_RESOLUTION_RATIO, _H0_RATIO = 2 ** (1 / 3), 1.35
_PART_COUNTS = (
    1,
    1,
    2,
    4,
    8,
)  # of an event with further columns, by the number of changes of their reference
_REFERENCE_DRAW_COUNT = 12
_ERROR_ORDER = 4  # the variance of the log weights grows as the number of events over resolution^4


class EstimatorType(Protocol):
    """The class of an ``Estimator``."""

    def supports(self, model: Model, dataset: Dataset, /) -> bool:
        """Return whether it can integrate the bound model over the dataset."""

    def choose_resolution(self, model: Model, dataset: Dataset, /) -> float:
        """Return the lowest resolution that usually suffices."""

    def build(
        self, model: Model, dataset: Dataset, resolution: float, h0: float, devices: Devices, /
    ) -> Estimator:
        """Return the estimator. It may be most accurate near ``h0``, and sharded over ``devices``."""


ESTIMATOR_TYPES: tuple[EstimatorType, ...] = (TableEstimator, LatticeEstimator, ExactEstimator)
"""In order of preference. The last supports every model."""


class ColumnSettings(NamedTuple):
    """The ``reference`` draws of a ``ColumnEstimator``, and how often they have been replaced."""

    reference: Params | None = None
    change_count: int = 0


class Compression(NamedTuple):
    """The settings from which an estimator is built. A ``fallback`` takes the place of any refinement.

    With further ``columns``, the estimator is that of the other factors.
    """

    estimator_type: EstimatorType
    resolution: float
    reference_h0: float
    max_resolution: float
    may_recenter: bool
    fallback: "Compression | None" = None
    columns: ColumnSettings | None = None

    @classmethod
    def choose(cls, model: Model, dataset: Dataset) -> "Compression":
        """Return the initial settings for a bound model."""
        has_columns, model = bool(model.columns), model.marginalize()
        *compressed, exact = (
            candidate for candidate in ESTIMATOR_TYPES if candidate.supports(model, dataset)
        )
        h0, chosen = float(np.clip(70, *get_likely_range(model.priors["H0"]))), list[Compression]()
        for candidate in reversed(compressed or [exact]):
            resolution, may_recenter = (
                candidate.choose_resolution(model, dataset),
                candidate is LatticeEstimator,
            )
            chosen = [
                cls(
                    candidate,
                    resolution,
                    h0,
                    _MAX_REFINEMENT * resolution,
                    may_recenter,
                    next(iter(chosen), None),
                )
            ]
        # The masses of a Gaussian process vary too freely for one part to suffice.
        columns = ColumnSettings(change_count=int(bool(model.latent_sizes)))
        return chosen[0]._replace(columns=columns if has_columns and compressed else None)

    def refine_columns(self, draws: Params) -> "Compression | None":
        """Return settings with the reference at ``draws``, or None after the last such change."""
        if self.columns is None or (count := self.columns.change_count + 1) == len(_PART_COUNTS):
            return None
        index = np.linspace(0, len(draws["H0"]) - 1, _REFERENCE_DRAW_COUNT).astype(int)
        return self._replace(columns=ColumnSettings({name: x[index] for name, x in draws.items()}, count))

    def recenter(self, h0: float) -> "Compression":
        """Return the same settings for a posterior near ``h0``."""
        if not (steps := round(np.log(h0 / self.reference_h0) / np.log(_H0_RATIO))):
            return self
        return self._replace(reference_h0=self.reference_h0 * _H0_RATIO**steps, may_recenter=False)

    def center(self, draws: Params, h0: Floats) -> "Compression":
        """Return the settings for a known posterior: its ``draws``, and the H0 of each in flat LCDM."""
        return (self.refine_columns(draws) or self).recenter(float(np.median(h0)))

    def refine(self, efficiency: float, target_efficiency: float, h0: float) -> "Compression | None":
        """Return settings that should reach the target efficiency near ``h0``, or None at ``max_resolution``.

        An initial lattice for a very different H0 is only recentred, which costs no time in sampling.
        Every later call refines, so chains that change modes cannot recentre it indefinitely.
        """
        if self.fallback is not None:
            return self.fallback.recenter(h0)._replace(columns=self.columns)
        recentered = self.recenter(h0)
        if self.may_recenter and abs(np.log(recentered.reference_h0 / self.reference_h0)) > 1.5 * np.log(
            _H0_RATIO
        ):
            return recentered
        if self.resolution >= self.max_resolution:
            return self.columns and Compression(ExactEstimator, self.resolution, h0, 0.0, False)
        required = (2 * np.log(efficiency) / np.log(target_efficiency)) ** (1 / _ERROR_ORDER)
        resolution = self.resolution * _RESOLUTION_RATIO ** (1 if required < _RESOLUTION_RATIO**1.5 else 2)
        return recentered._replace(resolution=min(self.max_resolution, resolution), may_recenter=False)

    def build(self, model: Model, dataset: Dataset, devices: Devices = ONE_DEVICE) -> Estimator:
        """Return the estimator."""

        def build_fn(model: Model, dataset: Dataset) -> Estimator:
            return self.estimator_type.build(model, dataset, self.resolution, self.reference_h0, devices)

        if self.columns is None:
            return build_fn(model, dataset)
        part_count = _PART_COUNTS[self.columns.change_count]
        return ColumnEstimator.build(model, dataset, self.columns.reference, part_count, build_fn, devices)
