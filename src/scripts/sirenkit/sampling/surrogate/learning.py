"""Learning a region's surrogate, in rounds that temper the density from the prior to the posterior.

Each round fits a surrogate to all the points so far, draws from it, and evaluates those draws, which exposes
its errors.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from sirenkit._internal.types import Floats, Indices
from sirenkit.sampling.base import WINDOW_LENGTH, Algorithm
from sirenkit.sampling.importance import compute_efficiency
from sirenkit.sampling.surrogate.annealing import draw_particles
from sirenkit.sampling.surrogate.evaluation import Evaluations, Evaluator, concatenate_rows
from sirenkit.sampling.surrogate.region import Region

POOL_SIZE = 4 * WINDOW_LENGTH  # proposals from one set of particles
ROUND_SIZE = 2 * POOL_SIZE
SUFFICIENT_EFFICIENCY = 0.7  # of a surrogate's draws
_MAX_FAILED_ROUNDS = 8  # in a row
_MIN_FINAL_ROUNDS, _MAX_FINAL_ROUNDS = 2, 5  # at the last temperature


class Learner:
    """Works with an algorithm's target, data, generator and checkpoint, and counts its gradients.

    Attributes:
        efficiency: That of the last round's draws.
        log_masses: For each pool of the last proposals, its estimate of ln of the surrogates' integral.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm, self.efficiency, self.log_masses = algorithm, 0.0, np.zeros(1)

    @property
    def evaluator(self) -> Evaluator:
        """The target with its current data."""
        return Evaluator(self.algorithm.target, self.algorithm.data)

    def map_jobs(
        self, job_fn: Callable[[Any], Sequence[Any]], jobs: Iterable[Any], *inputs: Any
    ) -> list[Any]:
        """Run jobs on all cores, through the checkpoint. ``inputs`` are all else that they depend on."""
        checkpoint = self.algorithm.checkpoint.bind([job_fn.__name__, inputs])
        return self.algorithm.map_fn(lambda job: checkpoint.memoize(partial(job_fn, job), job), jobs)

    def _join_results(self, results: list[Any]) -> Evaluations:
        joined = concatenate_rows(*(Evaluations(*result) for result in results))
        self.algorithm.gradient_count += len(joined.position)
        return joined

    def evaluate(self, position: Floats) -> Evaluations:
        """Evaluate whole pools of positions."""
        pools = np.split(position, len(position) // POOL_SIZE)
        return self._join_results(self.map_jobs(self.evaluator.evaluate, pools))

    def _draw_pools(self, region: Region, pool_count: int) -> tuple[Floats, Floats]:
        """Return draws from a region's surrogate, and each pool's estimate of ln of its integral."""
        inputs = region.surrogate, region.gaussian

        def draw_pool(seed: int) -> tuple[Floats, float, float]:
            return draw_particles(*inputs, np.random.default_rng(seed))

        pools = self.map_jobs(draw_pool, self.algorithm.rng.integers(2**63, size=pool_count), inputs)
        particles, log_masses, step_sizes = map(np.array, zip(*pools, strict=True))
        self.algorithm.step_size = float(np.median(step_sizes))
        return np.concatenate(
            particles[:, :POOL_SIZE]
        ), log_masses - region.inverse_temperature * region.typical_excess

    def propose(self, regions: Sequence[Region], pool_count: int) -> tuple[Evaluations, Indices]:
        """Return evaluated draws from the sum of the surrogates, and the index of the region of each."""
        draws, log_masses = zip(*(self._draw_pools(region, pool_count) for region in regions), strict=True)
        source = self.algorithm.rng.choice(
            len(regions), len(draws[0]), p=softmax(logsumexp(log_masses, axis=1))
        )
        self.log_masses = logsumexp(log_masses, axis=0)
        return self.evaluate(np.choose(source[:, None], draws)), source

    def fit(self, region: Region, trap: Evaluations | None = None) -> Region:
        """Fit a new surrogate, at the last temperature after probing the tails, or else around a ``trap``."""
        if region.inverse_temperature == 1:
            inputs = trap or region.typical, region.gaussian.factor, self.algorithm.step_size

            def probe_tails(sign: int) -> Evaluations:
                return self.evaluator.probe_tails(*inputs, sign)

            region = region.add_points(self._join_results(self.map_jobs(probe_tails, (-1, 1), inputs)))
        return region.fit(self.algorithm.rng)

    def learn(self, region: Region) -> Region | None:
        """Return the region with a surrogate of the untempered potential, or None if none fits."""
        failure_count = final_count = 0
        while failure_count < _MAX_FAILED_ROUNDS:
            region, is_sufficient = self.fit(region), self.efficiency > SUFFICIENT_EFFICIENCY
            if final_count >= (_MIN_FINAL_ROUNDS if is_sufficient else _MAX_FINAL_ROUNDS):
                return region
            draws = self.propose([region], ROUND_SIZE // POOL_SIZE)[0]
            self.efficiency = compute_efficiency(region.compute_log_weight(draws))
            advanced = region.advance(draws)
            failure_count = 0 if advanced else failure_count + 1
            final_count += region.inverse_temperature == 1 and not failure_count
            region = (advanced or region).add_points(draws)
            self.algorithm.progress_fn(2 * WINDOW_LENGTH)
        return None
