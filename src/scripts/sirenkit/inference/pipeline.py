"""Sampling until convergence: compress, initialise, warm up, check the compression, extend and reweight."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from tqdm import tqdm

from sirenkit._internal.checkpoint import NO_CHECKPOINT, Checkpoint
from sirenkit._internal.devices import Devices
from sirenkit._internal.progress import start_stage
from sirenkit._internal.types import Floats, Indices
from sirenkit._internal.validation import is_number
from sirenkit.cosmology import PRIMARY_PARAMETERS
from sirenkit.errors import InputError
from sirenkit.inference.modes import initialize_at_modes
from sirenkit.inference.monte_carlo import MonteCarloInputs, NoiseBudget
from sirenkit.inference.posterior import Evaluation, Posterior
from sirenkit.inference.refinement import Refiner, Stages
from sirenkit.inference.reweighting import WeightedDraws
from sirenkit.inference.target import PosteriorTarget, TargetData
from sirenkit.inference.whitening import Whitener
from sirenkit.sampling.base import (
    WINDOW_LENGTH,
    Algorithm,
    Draws,
    concatenate_draws,
    join_copies,
    slice_draws,
)
from sirenkit.sampling.convergence import (
    Diagnostics,
    compute_diagnostics,
    find_failed_checks,
    get_max_divergences,
)
from sirenkit.sampling.hmc import Hmc
from sirenkit.sampling.importance import compute_efficiency, resample_chains
from sirenkit.sampling.settings import Sampler
from sirenkit.sampling.surrogate.algorithm import SurrogateHmc

_DRAWS_PER_ESS = 2.0  # the minimum that are kept and reweighted, for each effective draw required
_DRAWS_PER_RHAT = 20.0  # over max_rhat - 1; fewer independent draws would exceed that limit by chance
_MARGIN = 1.15  # by which the raw chains must beat the limits before they are reweighted
_MAX_RESTARTS, _RESTART_STEP_FACTOR = 3, 0.6  # after too many divergences, which discard the draws
_SUBSET_SIZE, _LATENT_SUBSET_WINDOWS = 250, 2  # events, and the windows of a Gaussian process on them


class Outcome(NamedTuple):
    """The kept draws, their weights and noise, and the resampled ones' indices, values and diagnostics."""

    draws: Draws
    weighted: WeightedDraws
    noise: NoiseBudget
    noise_log_weight: Floats
    resampled_index: Indices
    resampled: Evaluation
    diagnostics: dict[str, Diagnostics]
    iteration_count: int


class Pipeline:
    """One fit. ``refiner`` and ``algorithm`` hold its state."""

    algorithm: Algorithm

    def __init__(
        self,
        posterior: Posterior,
        inputs: MonteCarloInputs,
        sampler: Sampler,
        stages: Stages,
        rng: np.random.Generator,
        progress_bar: tqdm,
        devices: Devices,
        algorithm_types: Sequence[type[Algorithm]] = (SurrogateHmc, Hmc),
        checkpoint: Checkpoint = NO_CHECKPOINT,
    ) -> None:
        self._inputs, dataset = inputs, inputs.dataset
        self._posterior, self._dataset, self._sampler, self._stages = posterior, dataset, sampler, stages
        self._model, self._rng, self._bar, self._devices = posterior.model, rng, progress_bar, devices
        self._target, self._checkpoint = PosteriorTarget(posterior, stages.whiten), checkpoint
        self._algorithm_types = [kind for kind in algorithm_types if kind.supports(self._target)]
        self.refiner = Refiner(self._target, dataset, stages.correct, progress_bar, devices, checkpoint)

    def run(self) -> Outcome:
        """Sample until the chains converge, or until every limit on the effort is reached."""
        min_efficiency, restart_count = self._sampler.min_efficiency, 0
        self._check_compression(self._warm_up())
        while True:
            if (outcome := self._extend(may_restart=restart_count < _MAX_RESTARTS)) is None:
                self.algorithm.step_size *= _RESTART_STEP_FACTOR
                restart_count += 1
            elif self.refiner.refine(self.algorithm, outcome.draws, outcome.weighted, min_efficiency):
                self._check_compression(self._retune())
            else:
                return outcome

    def _check_compression(self, draws: Draws) -> None:
        """Refine the compression until a pilot of the warm-up's ``draws`` is efficient enough."""
        while self.refiner.check_pilot(self.algorithm, draws, self._sampler.min_efficiency):
            draws = self._retune()

    def _start_stage(self, name: str, iteration_count: int = 0) -> None:
        start_stage(self._bar, name, iteration_count * self._sampler.chains)

    def _initialize(self, algorithm: Algorithm) -> None:
        self._start_stage("compiling")

        def precompile() -> None:
            algorithm.precompile()
            self.refiner.reweighter.evaluate(np.zeros((1, self._posterior.size)))

        if not self._devices.map(operator.call, (algorithm.initialize, precompile))[0]:
            raise InputError(
                f"model {self._model.name} has no finite density and gradient at most draws from its prior: "
                "its rate must be finite and not negative at all masses and redshifts"
            )

    def _find_modes(self, algorithm: Hmc) -> None:
        posterior, event_count = self._posterior, len(self._dataset.events)
        self._start_stage("compressing a subset")
        index = self._rng.choice(event_count, min(_SUBSET_SIZE, event_count), replace=False)
        subset = self._dataset.select_events(np.sort(index).tolist())
        subset_algorithm = Hmc(
            PosteriorTarget(posterior), self._sampler, self._rng, checkpoint=self._checkpoint
        )
        subset_algorithm.set_data(
            TargetData(self.refiner.compression.build(self._model, subset), subset.normalization)
        )
        self._initialize(subset_algorithm)
        self._start_stage("warming up on a subset")
        # A Gaussian process has no narrow modes to search for, and is slow until it is whitened.
        subset_algorithm.warm_up(_LATENT_SUBSET_WINDOWS if self._model.latent_sizes else 0)
        algorithm.gradient_count += subset_algorithm.gradient_count
        self._start_stage("compressing")
        starts = subset_algorithm.position[:: subset_algorithm.copy_count]
        h0 = np.median([self.refiner.compute_median_h0(posterior.constrain_compiled(x)) for x in starts])
        self.refiner.compression = self.refiner.compression.recenter(float(h0))
        self.refiner.compress(algorithm)
        self._start_stage("finding the mode")
        whitener = Whitener(posterior, self._rng, self._devices) if self._stages.whiten else None
        factor = subset_algorithm.transform.covariance_factor * np.sqrt(len(index) / event_count)
        initialize_at_modes(posterior, algorithm, starts, factor, whitener)

    def _warm_up(self) -> Draws:
        """Warm up the next algorithm that suits the posterior, and return its last window."""
        # With a generator of their own, the chains do not depend on when the draws are resampled.
        arguments = self._sampler, self._rng.spawn(1)[0], self._bar.update, self._devices.map
        self.algorithm = self._algorithm_types.pop(0)(self._target, *arguments, self._checkpoint)
        if self._stages.find_modes and isinstance(self.algorithm, Hmc):
            self._find_modes(self.algorithm)
        else:
            self._start_stage("compressing")
            self.refiner.compress(self.algorithm)
            self._initialize(self.algorithm)
        self._start_stage("warming up", self._sampler.warmup)
        return self.algorithm.warm_up() or self._warm_up()

    def _retune(self) -> Draws:
        self._start_stage("warming up again")
        return self.algorithm.retune() or self._warm_up()

    def _sample(self, window_count: int, thinning: int, max_divergences: float) -> Draws:
        parts: list[Draws] = []
        while len(parts) < window_count and sum(x.divergence_count.sum() for x in parts) <= max_divergences:
            parts.append(self.algorithm.sample(1))
        return concatenate_draws(*parts).thin(thinning)

    def _resample(
        self, draws: Draws, weighted: WeightedDraws, noise: NoiseBudget, iteration_count: int
    ) -> Outcome:
        self._start_stage("checking convergence")
        draws, weighted = join_copies((draws, weighted), self._sampler.chains)
        is_valid = np.asarray(weighted.evaluation.diagnostics.passes_guards)
        noise_log_weight = noise.compute_log_weight(self._posterior, weighted)
        index = resample_chains(weighted.log_weight + noise_log_weight, is_valid, self._rng)
        resampled = jax.tree.map(lambda x: x[np.arange(len(index))[:, None], index], weighted.evaluation)
        fixed = {name for name, prior in self._model.priors.items() if is_number(prior)}
        varying = {name: values for name, values in resampled.params.items() if name not in fixed}
        diagnostics = compute_diagnostics(varying, is_short=self._sampler.min_ess < Sampler.min_ess)
        return Outcome(
            draws, weighted, noise, noise_log_weight, index, resampled, diagnostics, iteration_count
        )

    def _extend(self, *, may_restart: bool) -> Outcome | None:
        """Lengthen the chains until they converge or the efficiency is too low. None calls for a restart."""
        sampler, window_size = self._sampler, WINDOW_LENGTH * self.algorithm.copy_count
        max_windows = -(-sampler.max_draws // WINDOW_LENGTH)
        window_count = min(max_windows, -(-sampler.min_ess // (window_size * sampler.chains)))
        min_draw_count = max(_DRAWS_PER_ESS * sampler.min_ess, _DRAWS_PER_RHAT / (sampler.max_rhat - 1))
        kept: Draws | None = None
        weighted: WeightedDraws | None = None
        noise: NoiseBudget | None = None
        total_windows, thinning, remaining_windows = 0, 1, 0
        self.algorithm.log_masses = ()
        while True:
            self._start_stage("sampling", max(window_count, remaining_windows) * WINDOW_LENGTH)
            total_windows += window_count
            allowed = (
                get_max_divergences(total_windows * window_size * sampler.chains) if may_restart else np.inf
            )
            allowed -= 0 if kept is None else int(kept.divergence_count.sum())
            if (new := self._sample(window_count, thinning, allowed)).divergence_count.sum() > allowed:
                return None
            kept = new if kept is None else concatenate_draws(kept, new)
            if (factor := int(kept.potential.size / min_draw_count)) > 1:
                kept, thinning = kept.thin(factor), thinning * factor
                weighted = slice_draws(weighted, slice(None, None, factor))
            raw = dict(
                zip(
                    self._posterior.free,
                    np.moveaxis(join_copies(kept.position, sampler.chains), -1, 0),
                    strict=False,
                )
            )
            failed = find_failed_checks(compute_diagnostics(raw), sampler, PRIMARY_PARAMETERS, _MARGIN)
            if not failed or total_windows >= max_windows:
                start = 0 if weighted is None else weighted.log_weight.shape[1]
                later = self.refiner.reweight(self.algorithm, slice_draws(kept, slice(start, None)))
                weighted = later if weighted is None else concatenate_draws(weighted, later)
                self._start_stage("measuring the Monte Carlo noise")
                noise = noise or self._inputs.measure_noise(self._posterior, weighted, self._devices)
                outcome = self._resample(kept, weighted, noise, total_windows * window_size)
                failed = find_failed_checks(outcome.diagnostics, sampler, PRIMARY_PARAMETERS)
                is_inefficient = compute_efficiency(weighted.log_weight) < sampler.min_efficiency
                if not failed or total_windows >= max_windows or is_inefficient or noise.list_problems():
                    return outcome
            worst = max(failed, key=lambda check: check.length_factor)
            self._bar.set_postfix_str(str(worst) if worst.length_factor >= _MARGIN else "", refresh=False)
            remaining_windows = round(min(max_windows, total_windows * worst.length_factor)) - total_windows
            growth = np.clip(0.8 * worst.length_factor - 0.8, 0.15, 1.0)
            window_count = min(max_windows - total_windows, int(np.ceil(total_windows * growth)))
