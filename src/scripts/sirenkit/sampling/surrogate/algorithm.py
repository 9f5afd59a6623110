"""Chains whose proposals are independent draws from the surrogates of all modes.

A chain therefore moves freely between modes, and visits each in proportion to its mass. A draw costs about
four gradients of the target, where HMC on the target itself takes a hundred.
"""

from functools import cached_property

import jax
import numpy as np
from scipy.special import logsumexp

from sirenkit._internal.types import Floats, Indices, Mask
from sirenkit.sampling.base import WINDOW_LENGTH, Algorithm, Draws, ExactPotential, Target, concatenate_draws
from sirenkit.sampling.importance import compute_efficiency
from sirenkit.sampling.surrogate.annealing import draw_particles
from sirenkit.sampling.surrogate.evaluation import EXCLUDED, Evaluations
from sirenkit.sampling.surrogate.learning import POOL_SIZE, ROUND_SIZE, SUFFICIENT_EFFICIENCY, Learner
from sirenkit.sampling.surrogate.metropolis import Chains, run_chains
from sirenkit.sampling.surrogate.network import Reference
from sirenkit.sampling.surrogate.region import Region, assign_regions
from sirenkit.sampling.surrogate.search import find_regions

_MAX_SIZE = 40  # of a position; a larger surrogate would need too many points
_REFERENCE_DRAW_COUNT = 4096
_EFFICIENCY_PER_POOL, _MAX_POOLS = 0.65, 4  # a window takes this over the efficiency in pools, for each chain
_MIN_RELATIVE_ACCEPTANCE = 0.1  # of a chain in the second half of a window, over the median
_REFIT_GROWTH, _SUFFICIENT_REFIT_GROWTH = 1.5, 2.5  # of the number of points, by the efficiency


class SurrogateHmc(Algorithm):
    """For a density of a few scalars."""

    accepts_exact_potential = True
    regions: list[Region]
    _state: Evaluations  # at each chain's position
    _efficiencies: tuple[float, ...]  # of each batch of proposals since the last fit

    @staticmethod
    def supports(target: Target) -> bool:
        """Return whether the density has only scalars, and not too many."""
        return target.size == target.scalar_count <= _MAX_SIZE

    @cached_property
    def _learner(self) -> Learner:
        return Learner(self)

    def precompile(self) -> None:
        rng = np.random.default_rng(0)
        position = rng.standard_normal((POOL_SIZE, self.target.size))
        draws = Evaluations(position, np.zeros(POOL_SIZE), position, np.zeros(POOL_SIZE))
        region = Region.from_draws(Reference.from_draws(position), draws).fit(rng, step_count=1)
        draw_particles(region.surrogate, region.gaussian, rng)

    def initialize(self) -> bool:
        reference = Reference.from_draws(self.target.draw_initial_positions(self.rng, _REFERENCE_DRAW_COUNT))
        draws = self._learner.evaluate(self.rng.logistic(*reference, (ROUND_SIZE, self.target.size)))
        finite = draws.take(draws.potential < EXCLUDED)
        self.regions, self.step_size = [Region(reference, draws, finite, len(draws.position))], 0.1
        return len(finite.position) > 2 * self.target.size

    def warm_up(self) -> Draws | None:
        prior = self.regions[0]
        advanced = prior.advance(prior.typical)
        first = advanced and self._learner.learn(advanced)
        return self._start_chains(
            find_regions(self._learner, first, prior.typical.position) if first else None
        )

    def retune(self) -> Draws | None:
        """Learn each region again from its typical draws, since the posterior may have moved."""
        if self.is_exact:
            return self.sample(1)
        self.exact_potential, regions = None, []
        for old in self.regions:
            draws = self._learner.evaluate(np.resize(old.typical.position, (ROUND_SIZE, self.target.size)))
            if (region := self._learner.learn(Region.from_draws(old.reference, draws))) is None:
                return None
            regions.append(region)
        return self._start_chains(regions)

    def _start_chains(self, regions: list[Region] | None) -> Draws | None:
        if regions is None:
            return None
        self.regions, self._efficiencies = regions, (self._learner.efficiency,)
        # Any proposal is accepted in place of these, so no chain stays at a point that has been fitted.
        state = regions[0].typical.take(slice(self.sampler.chains))
        self.position, self._state = (
            state.position,
            state._replace(potential=np.full(len(state.position), EXCLUDED)),
        )
        return self.sample(1)

    def _compute_proposal_potential(self, position: Floats) -> tuple[Floats, Indices]:
        """Return the surrogate of the region that each position belongs to, and that region's index."""
        owner = assign_regions(self.regions, position)
        return np.choose(owner, [region.compute_potential(position) for region in self.regions]), owner

    def _list_states(self, draws: Evaluations, source: Indices) -> tuple[Evaluations, Floats]:
        """Return each chain's state and then its proposals, and their log weights over the surrogates.

        A region proposes only within its own cell, so that no error of another can change its weight.
        """
        proposal_potential, owner = self._compute_proposal_potential(draws.position)
        draws = draws._replace(potential=np.where(owner == source, draws.potential, EXCLUDED))
        self._efficiencies += (compute_efficiency(log_weight := proposal_potential - draws.potential),)
        current_weight = self._compute_proposal_potential(self.position)[0] - self._state.potential
        return jax.tree.map(
            lambda x, y: np.concatenate([x[:, None], y.reshape(len(x), -1, *y.shape[1:])], axis=1),
            (self._state, current_weight),
            (draws, log_weight),
        )

    def _run_chains(self, states: Evaluations, log_weight: Floats) -> Chains:
        exact = self.exact_potential or ExactPotential(np.inf, np.zeros_like)
        correction = np.where(states.variance > exact.max_variance, np.nan, 0.0)
        correction[states.potential >= EXCLUDED] = -EXCLUDED

        def compute_correction(mask: Mask) -> Floats:
            return states.potential[mask] - np.minimum(exact.potential_fn(states.position[mask]), EXCLUDED)

        return run_chains(log_weight, correction, compute_correction, WINDOW_LENGTH, self.rng)

    def _update_regions(self, draws: Evaluations, source: Indices, acceptance: Floats) -> None:
        """Keep the draws, and fit a region again when its points have grown, which is ever more rare.

        It is also fitted again around a state that it proposes so seldom that a chain has not left it.
        """
        is_trapped = acceptance < _MIN_RELATIVE_ACCEPTANCE * np.median(acceptance)
        is_sufficient = np.median(self._efficiencies) > SUFFICIENT_EFFICIENCY
        growth = _SUFFICIENT_REFIT_GROWTH if is_sufficient else _REFIT_GROWTH
        for index, old in enumerate(self.regions):
            self.regions[index] = region = old.add_points(draws.take(source == index))
            if (mask := is_trapped & (assign_regions(self.regions, self.position) == index)).any():
                self.regions[index] = self._learner.fit(region, self._state.take(mask))
            elif region.point_count > growth * region.fitted_count:
                advanced = region.advance(
                    region.points.take(slice(region.fitted_count - region.point_count, None))
                )
                self.regions[index] = self._learner.fit(advanced or region)
                self._efficiencies = self._efficiencies[-1:]

    def _sample_window(self) -> Draws:
        chain_count = len(self.position)
        pool_count = int(
            np.clip(np.round(_EFFICIENCY_PER_POOL / np.median(self._efficiencies)), 1, _MAX_POOLS)
        )
        draws, source = self._learner.propose(self.regions, chain_count * pool_count)
        states, log_weight = self._list_states(draws, source)
        chains = self._run_chains(states, log_weight)
        pool_weights = logsumexp(log_weight[:, 1:].reshape(-1, POOL_SIZE), axis=1) - np.log(POOL_SIZE)
        self.log_masses += tuple(self._learner.log_masses + pool_weights + chains.log_mean_correction)
        kept = states.take((np.arange(chain_count)[:, None], chains.state_index))
        self._state = kept.take(np.s_[:, -1])
        self.position = self._state.position
        self._update_regions(draws, source, chains.acceptance[:, WINDOW_LENGTH // 2 :].mean(axis=1))
        self.progress_fn(chain_count * WINDOW_LENGTH)
        counts, stride = np.zeros(chains.state_index.shape, np.int64), pool_count * POOL_SIZE // WINDOW_LENGTH
        return Draws(
            kept.position, kept.potential - chains.correction, counts, counts + stride, chains.acceptance
        )

    def sample(self, window_count: int) -> Draws:
        return concatenate_draws(*(self._sample_window() for _ in range(window_count)))
