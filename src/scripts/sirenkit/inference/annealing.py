"""The evidence of any model, by annealing HMC chains from its prior to its posterior.

Each chain multiplies its own mean weights from one temperature to the next, so the chains are replicates.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import Array
from scipy.special import logsumexp, softmax
from tqdm import tqdm

from sirenkit._internal.checkpoint import NO_CHECKPOINT
from sirenkit._internal.devices import ONE_DEVICE
from sirenkit._internal.parallel import jit_single_threaded, map_in_threads
from sirenkit._internal.progress import start_stage
from sirenkit._internal.types import Floats, Params
from sirenkit.inference.evidence import LogEstimate, describe_evidence
from sirenkit.inference.monte_carlo import MonteCarloInputs
from sirenkit.inference.posterior import Posterior
from sirenkit.inference.reweighting import Reweighter
from sirenkit.inference.target import PosteriorTarget, TargetData
from sirenkit.likelihood.estimators.compression import Compression
from sirenkit.populations.equivalent import compute_lcdm_h0
from sirenkit.sampling.base import concatenate_draws
from sirenkit.sampling.hmc import Hmc
from sirenkit.sampling.importance import find_tempering_step
from sirenkit.sampling.settings import Sampler

_STAGE_EFFICIENCY, _MIN_GROWTH = 0.9, 0.01  # of the weights, and of the inverse temperature, in one stage
_INITIAL_WINDOW_COUNT, _FINAL_WINDOW_COUNT = 4, 2
_LOWEST_LOG_RATIO = -1e9


@dataclass(frozen=True)
class _TemperedTarget(PosteriorTarget):
    """Its data are the posterior's and an inverse temperature. At 0 that gives the prior, except that the
    amplitude's coordinate is standard normal, as it nearly is in the posterior."""

    def compute_terms(self, position: Array, data: TargetData) -> tuple[Array, Array]:
        """Return the normalised log density at an inverse temperature of 0, and what 1 adds to it."""
        posterior, log_base = self.posterior, self.posterior.constrain_with_prior(position)[1]
        if posterior.model.amplitude in posterior.free:
            log_base -= (
                position[list(posterior.free).index(posterior.model.amplitude)] ** 2 + np.log(2 * np.pi)
            ) / 2
        return log_base, posterior.evaluate(
            position, data.estimator, data.normalization
        ).log_density - log_base

    def evaluate(self, position: Array, data: Any) -> tuple[Array, Array]:
        log_base, log_ratio = self.compute_terms(position, data[0])
        return -log_base - data[1] * log_ratio, 0 * log_base


def anneal_evidence(
    posterior: Posterior,
    inputs: MonteCarloInputs,
    draws: Params,
    rng: np.random.Generator,
    progress_bar: tqdm,
) -> dict[str, Any] | None:
    """Return ``describe_evidence``. Posterior ``draws``, of shape (draws, ...), centre the compression."""
    model, dataset, target = posterior.model, inputs.dataset, _TemperedTarget(posterior)
    start_stage(progress_bar, "compiling")
    compression = Compression.choose(model, dataset).center(draws, compute_lcdm_h0(model, dataset, draws))
    data = TargetData(compression.build(model, dataset), dataset.normalization)
    algorithm, terms_fn = (
        Hmc(target, Sampler(), rng, progress_bar.update),
        jit_single_threaded(target.compute_terms),
    )

    def compute_log_ratios(positions: Floats) -> Floats:
        ratios = [terms_fn(position, data)[1] for position in positions]
        return np.nan_to_num(ratios, nan=_LOWEST_LOG_RATIO).clip(_LOWEST_LOG_RATIO)

    algorithm.set_data((data, inverse_temperature := 0.0))
    algorithm.initialize()
    start_stage(progress_bar, "annealing")
    algorithm.warm_up(_INITIAL_WINDOW_COUNT)
    stages = []
    while inverse_temperature < 1:
        position = algorithm.sample_adaptively().position
        log_ratio, remaining = np.array(map_in_threads(compute_log_ratios, position)), 1 - inverse_temperature
        step = max(
            find_tempering_step(log_ratio, remaining, _STAGE_EFFICIENCY), _MIN_GROWTH * inverse_temperature
        )
        log_weight = min(step, remaining) * log_ratio
        stages.append(logsumexp(log_weight, axis=1) - np.log(log_weight.shape[1]))
        algorithm.position = np.array(
            [rng.choice(x, p=softmax(w)) for x, w in zip(position, log_weight, strict=True)]
        )
        algorithm.set_data((data, inverse_temperature := min(inverse_temperature + step, 1.0)))
        progress_bar.set_postfix_str(f"inverse temperature {inverse_temperature:.2g}", refresh=False)
    sampled = LogEstimate.from_terms(np.sum(stages, axis=0))
    # A few chains may agree by chance. The scatter within each stage gives a lower limit.
    within = np.sqrt(np.var(stages, axis=1, ddof=1).sum() / len(algorithm.position))
    final = concatenate_draws(*(algorithm.sample_adaptively() for _ in range(_FINAL_WINDOW_COUNT)))
    start_stage(progress_bar, "exact likelihood", final.potential.size)
    weighted = Reweighter(posterior, dataset, ONE_DEVICE, NO_CHECKPOINT).compute_weights(
        final, progress_bar.update
    )
    change = inputs.measure_noise(posterior, weighted, ONE_DEVICE).plain_sum_change
    return describe_evidence(sampled._replace(error=max(sampled.error, float(within))), weighted, change)
