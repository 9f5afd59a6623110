"""The compression of a fit, and its correction or refinement when the importance weights are uneven."""

from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm import tqdm

from sirenkit._internal.checkpoint import Checkpoint
from sirenkit._internal.devices import Devices
from sirenkit._internal.parallel import jit_single_threaded
from sirenkit._internal.progress import start_stage
from sirenkit._internal.types import Floats, Params
from sirenkit.catalog.dataset import Dataset
from sirenkit.errors import InputError
from sirenkit.inference.consistency import check_pilot_limits
from sirenkit.inference.correction import LinearCorrection, compute_error_slopes
from sirenkit.inference.reweighting import Reweighter, WeightedDraws
from sirenkit.inference.target import PosteriorTarget, TargetData
from sirenkit.likelihood.estimators.compression import Compression
from sirenkit.likelihood.poisson import FLOOR
from sirenkit.populations import Model
from sirenkit.populations.equivalent import compute_lcdm_h0
from sirenkit.sampling.base import Algorithm, Draws
from sirenkit.sampling.importance import compute_bulk_efficiency, compute_efficiency

_PILOT_SIZE = 100  # draws that test the compression before sampling
_MIN_FRACTION_PASSING = 0.2  # with fewer draws inside the guards, the data cannot support the model
_MAX_NOISE_FRACTION = 0.2  # of the variance of ln L, that single samples at a sharp edge can cause
_MIN_COLUMN_EFFICIENCY = 0.45  # at which an exact test of each draw costs less than another warm-up
_MAX_CORRECTIONS = 2  # of one compression


class Stages(NamedTuple):
    """The optional stages, for a posterior that is narrow and has costly gradients.

    Attributes:
        find_modes: For ``Hmc``, warm up on a subset of the events, and start at the nearest modes of all.
        whiten: With ``find_modes``, make the latent variables standard normal in the posterior.
        correct: Remove the linear part of the estimator's error, before refining the estimator.
    """

    find_modes: bool = False
    whiten: bool = False
    correct: bool = False

    @classmethod
    def choose(cls, model: Model, dataset: Dataset) -> "Stages":
        """Enable them for a large dataset, unless the rate has steps, which make the likelihood oscillate."""
        enabled = dataset.is_large and not model.has_steps
        has_cells = bool(model.columns and not model.latent_sizes)  # whose error is nearly linear too
        return cls(enabled, enabled and bool(model.latent_sizes), enabled or has_cells)


class Refiner:
    """Gives an algorithm the current ``compression``, and weights its draws to the exact posterior."""

    def __init__(
        self,
        target: PosteriorTarget,
        dataset: Dataset,
        correct: bool,
        progress_bar: tqdm,
        devices: Devices,
        checkpoint: Checkpoint,
    ) -> None:
        posterior = self._posterior = target.posterior
        self._model, self._dataset, self._correct, self._bar, self._devices = (
            posterior.model,
            dataset,
            correct,
            progress_bar,
            devices,
        )
        self.reweighter = Reweighter(posterior, dataset, devices, checkpoint)
        self.compression = Compression.choose(self._model, dataset)
        self._features_fn = jit_single_threaded(target.compute_features)
        self._unwhiten_fn = jit_single_threaded(lambda whitening, x: whitening.to_unwhitened(posterior, x))
        self._efficiencies, self._correction_count = dict[float, float](), 0  # the last at each resolution

    def compress(self, algorithm: Algorithm, whitening: Any = None) -> None:
        """Build the estimator, and make it the algorithm's data."""
        feature_count = len(self._posterior.free) + sum(self._model.vector_sizes.values())
        correction = LinearCorrection.zeros(feature_count) if self._correct else None
        estimator = self.compression.build(self._model, self._dataset, self._devices)
        self._correction_count = 0
        algorithm.set_data(TargetData(estimator, self._dataset.normalization, correction, whitening))

    def compute_median_h0(self, draws: Params) -> float:
        """Return the H0 about which to compress for these draws."""
        return float(np.median(compute_lcdm_h0(self._model, self._dataset, draws)))

    def _unwhiten(self, data: TargetData, draws: Draws) -> Draws:
        if data.whitening is None:
            return draws
        pairs = [self._unwhiten_fn(data.whitening, x) for x in np.concatenate(draws.position)]
        position, log_jacobian = map(np.array, zip(*pairs, strict=True))
        potential = draws.potential + log_jacobian.reshape(draws.potential.shape)
        return draws._replace(position=position.reshape(draws.position.shape), potential=potential)

    def reweight(self, algorithm: Algorithm, draws: Draws) -> WeightedDraws:
        """Return the exact posterior and the importance weight at each of the algorithm's draws."""
        self._bar.set_postfix_str("", refresh=False)
        start_stage(self._bar, "exact likelihood", draws.potential.size)
        return self.reweighter.compute_weights(self._unwhiten(algorithm.data, draws), self._bar.update)

    def check_pilot(self, algorithm: Algorithm, draws: Draws, min_efficiency: float) -> bool:
        """Weight a few of the warm-up's ``draws``, and return whether that led to a refinement."""
        draws = draws.thin(max(1, draws.potential.size // _PILOT_SIZE))
        pilot = self.reweight(algorithm, draws)
        exact = jax.tree.map(np.concatenate, pilot.evaluation)
        if self._dataset.is_large and exact.event_terms.size:  # where the rest of a fit takes minutes
            log_densities = exact.event_terms + np.log(exact.diagnostics.expected_detections + FLOOR)[:, None]
            check_pilot_limits(self._model, self._dataset, exact.params, log_densities)
        if algorithm.accepts_exact_potential and not algorithm.is_exact:
            algorithm.exact_potential, pilot = self.reweighter.build_exact_potential(pilot)
        if self.refine(algorithm, draws, pilot, min_efficiency + 0.15 * (1 - min_efficiency)):
            return True
        self._require_guards(pilot)
        return False

    def _require_guards(self, weighted: WeightedDraws) -> None:
        diagnostics = weighted.evaluation.diagnostics
        if np.mean(diagnostics.passes_guards) < _MIN_FRACTION_PASSING:
            cause = self._posterior.guards.describe_violation(diagnostics, self._dataset.event_names)
            raise InputError(f"{self._dataset.source}: cannot be fitted by {self._model.name}: {cause}")

    def _fit_correction(
        self, data: Any, draws: Draws, weighted: WeightedDraws
    ) -> tuple[LinearCorrection, Floats]:
        """Return the linear part of the estimator's error, and the log weights that it would leave."""
        start_stage(self._bar, "measuring the compression's error")
        features = np.array(
            [self._features_fn(x) for x in np.concatenate(self._unwhiten(data, draws).position)]
        )
        error = weighted.log_weight.ravel() + np.asarray(data.correction.evaluate(features))
        mean = {name: values.mean(axis=(0, 1)) for name, values in weighted.evaluation.params.items()}
        slopes = compute_error_slopes(self._model, self._dataset, data.estimator, mean, self._devices)
        correction = LinearCorrection.fit(features, error, slopes)
        return correction, error - np.asarray(correction.evaluate(features))

    def _is_error_noise(self, efficiency: float, variance: float) -> bool:
        """Return whether the error is noise that no resolution follows.

        That is so if a refinement did not halve it, and it is a small part of the ``variance`` of ln L.
        """
        resolution = self.compression.resolution
        coarser = [value for key, value in self._efficiencies.items() if key < resolution]
        self._efficiencies[resolution] = efficiency
        return bool(
            coarser and efficiency**2 < coarser[-1] and -np.log(efficiency) < _MAX_NOISE_FRACTION * variance
        )

    def _correct_error(
        self, algorithm: Algorithm, draws: Draws, weighted: WeightedDraws, target_efficiency: float
    ) -> Floats | None:
        """Apply a linear correction and return None, or return the log weights to refine for."""
        if algorithm.data.correction is None:
            return weighted.log_weight
        self._require_guards(weighted)  # no correction can follow a guard's penalty
        correction, residual = self._fit_correction(algorithm.data, draws, weighted)
        if self.compression.columns and not self._correction_count:  # an exact test can remove the rest
            target_efficiency = min(target_efficiency, compute_efficiency(weighted.log_weight) ** 0.5)
        if compute_efficiency(residual) < target_efficiency:
            return residual
        if self._correction_count == _MAX_CORRECTIONS:
            return weighted.log_weight
        algorithm.set_data(algorithm.data._replace(correction=correction))
        self._correction_count += 1
        return None

    def refine(
        self, algorithm: Algorithm, draws: Draws, weighted: WeightedDraws, target_efficiency: float
    ) -> bool:
        """Correct or refine the estimator if the efficiency is too low, and return whether it changed."""
        params, efficiency = weighted.evaluation.params, compute_efficiency(weighted.log_weight)
        if algorithm.is_exact or efficiency >= target_efficiency:
            return False
        columns = self.compression.columns
        refined = self.compression.refine_columns(jax.tree.map(np.concatenate, params))
        if columns is None or columns.reference is not None:
            # With a reference, the error is mostly from the histograms' cells, which no refinement changes.
            if columns and efficiency > _MIN_COLUMN_EFFICIENCY and algorithm.use_exact_everywhere():
                return True
            if (log_weight := self._correct_error(algorithm, draws, weighted, target_efficiency)) is None:
                return True
            variance = float(np.median(weighted.evaluation.diagnostics.log_likelihood_variance))
            if (
                self._is_error_noise(compute_efficiency(log_weight), variance)
                and algorithm.use_exact_everywhere()
            ):
                return True
            # Outlying weights, from narrow regions that the guards exclude, occur at any resolution.
            h0 = self.compute_median_h0(params)
            refined = refined or self.compression.refine(
                compute_bulk_efficiency(log_weight), target_efficiency, h0
            )
        if refined is not None:
            start_stage(self._bar, "refining the compression")
            self.compression = refined
            self.compress(algorithm, algorithm.data.whitening)
        return refined is not None
