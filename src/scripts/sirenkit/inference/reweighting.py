"""Importance weights that take draws under an approximate likelihood to the exact one."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from sirenkit._internal.checkpoint import NO_CHECKPOINT, Checkpoint
from sirenkit._internal.devices import Devices
from sirenkit._internal.parallel import jit_single_threaded, map_in_batches, map_over_batch
from sirenkit._internal.types import Floats, Params
from sirenkit.catalog.dataset import Dataset, Normalization
from sirenkit.inference.posterior import Evaluation, Posterior
from sirenkit.likelihood.estimators.exact import Summation
from sirenkit.likelihood.poisson import Integrals, Sums
from sirenkit.populations import Model
from sirenkit.sampling.base import Draws, ExactPotential

_MAX_TERMS_PER_PASS = 2**30  # draws times samples, which bounds the memory and the work between checkpoints
_MIN_GROUP_SIZE, _MIN_DRAWS_PER_PASS = 128, 16
_BATCH_SIZE = 32  # positions in one compiled call
_NOISY_VARIANCE_RATIO, _NOISY_VARIANCE_EXCESS = 1.3, 3.0  # of the variance of ln L over its median


class WeightedDraws(NamedTuple):
    """The exact posterior at each draw, and its importance weight. Shapes start with (chains, draws)."""

    evaluation: Evaluation
    log_weight: Floats


def _get_log_density(evaluation: Evaluation) -> Floats:
    return np.nan_to_num(evaluation.log_density, nan=-1e300, neginf=-1e300)


class _PrecomputedEstimator(NamedTuple):
    integrals: Integrals

    def integrate(self, model: Model, params: Params) -> Integrals:
        return self.integrals


@lru_cache(maxsize=4)
def _compile_evaluation(posterior: Posterior) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return ``constrain``, and ``evaluate`` given the integrals, for a batch of positions."""

    def evaluate(batch: tuple[Floats, Integrals], normalization: Normalization) -> Evaluation:
        return map_over_batch(
            lambda x: posterior.evaluate(x[0], _PrecomputedEstimator(x[1]), normalization), batch
        )

    return jit_single_threaded(partial(map_over_batch, posterior.constrain)), jit_single_threaded(evaluate)


class Reweighter:
    """Evaluates the exact posterior on all cores, and only once at each position."""

    def __init__(
        self, posterior: Posterior, dataset: Dataset, devices: Devices, checkpoint: Checkpoint = NO_CHECKPOINT
    ) -> None:
        self._posterior, self._dataset, self._checkpoint = posterior, dataset, checkpoint
        self._summation = Summation(posterior.model, dataset, devices)
        self._evaluations: dict[bytes, Evaluation] = {}

    def _run_pass(self, positions: Floats) -> None:
        constrain_fn, evaluate_fn = _compile_evaluation(self._posterior)

        def integrate() -> list[Floats]:
            return jax.tree.leaves(
                self._summation.integrate(map_in_batches(constrain_fn, list(positions), _BATCH_SIZE))
            )

        sums = zip(*self._checkpoint.memoize(integrate, positions), strict=True)
        inputs = [
            (x, Integrals(Sums(*row[:2]), Sums(*row[2:]))) for x, row in zip(positions, sums, strict=True)
        ]
        results = map_in_batches(lambda x: evaluate_fn(x, self._dataset.normalization), inputs, _BATCH_SIZE)
        self._evaluations |= {x.tobytes(): result for x, result in zip(positions, results, strict=True)}

    def evaluate(
        self, positions: Floats, progress_fn: Callable[[int], object] = lambda count: None
    ) -> Evaluation:
        """Return the exact posterior at positions of shape (n, size), and report the number that are done."""
        missing = np.array(
            list({key: x for x in positions if (key := x.tobytes()) not in self._evaluations}.values())
        )
        progress_fn(len(positions) - len(missing))
        term_count = int(np.maximum(self._dataset.group_sizes, _MIN_GROUP_SIZE).sum())
        size = max(_MIN_DRAWS_PER_PASS, _MAX_TERMS_PER_PASS // term_count)
        for start in range(0, len(missing), size):
            self._run_pass(part := missing[start : start + size])
            progress_fn(len(part))
        return jax.tree.map(lambda *x: np.array(x), *(self._evaluations[x.tobytes()] for x in positions))

    def compute_weights(self, draws: Draws, progress_fn: Callable[[int], object]) -> WeightedDraws:
        """Weight every draw, given its unwhitened position and its approximate potential."""
        exact = self.evaluate(np.concatenate(draws.position), progress_fn)
        exact = jax.tree.map(lambda x: x.reshape(*draws.potential.shape, *x.shape[1:]), exact)
        return WeightedDraws(exact, _get_log_density(exact) + draws.potential)

    def build_exact_potential(self, pilot: WeightedDraws) -> tuple[ExactPotential, WeightedDraws]:
        """Return the exact potential for where ln L is unusually noisy, and the ``pilot`` as if under it.

        There the population has features narrower than any compression, which smooths their noise away.
        """
        variance, offset = pilot.evaluation.diagnostics.log_likelihood_variance, np.median(pilot.log_weight)
        max_variance = float(_NOISY_VARIANCE_RATIO * np.median(variance) + _NOISY_VARIANCE_EXCESS)
        potential = ExactPotential(
            max_variance, lambda positions: offset - _get_log_density(self.evaluate(positions))
        )
        return potential, pilot._replace(
            log_weight=np.where(variance > max_variance, offset, pilot.log_weight)
        )
