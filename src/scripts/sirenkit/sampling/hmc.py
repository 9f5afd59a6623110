"""blackjax's isokinetic HMC (adjusted MCLMC) on the potential itself, in windows with pooled adaptation.

A CPU runs a chain on each core. An accelerator runs many copies of each chain in lock-step.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.step_size import dual_averaging_adaptation
from blackjax.mcmc.adjusted_mclmc import adjusted_mclmc_proposal
from blackjax.mcmc.integrators import IntegratorState, isokinetic_velocity_verlet
from jax import Array

from sirenkit._internal.parallel import is_cpu_backend, jit_single_threaded
from sirenkit._internal.types import Floats, Indices
from sirenkit.sampling.base import (
    NEGLIGIBLE_LOG_DENSITY,
    WINDOW_LENGTH,
    Algorithm,
    Draws,
    Target,
    concatenate_draws,
)
from sirenkit.sampling.transforms import ShearTransform

_CANDIDATE_COUNT = 60  # prior draws, of which a chain starts at the best
_COPY_COUNT = 64  # of each chain, on an accelerator
_DURATION = 2.5  # the mean of a trajectory, in which a unit Gaussian's period is 2 pi
_DURATION_RANGE, _STEP_RANGE = (0.5, 1.5), (0.6, 1.15)  # relative; short steps free a trapped chain
_MAX_WARMUP_STEPS, _MAX_STEPS = 12, 256  # of one trajectory
_MAX_MOMENTUM_CHANGE = 3.0  # in one step, in standard deviations
_MAX_SHORTENINGS, _SHORTENING_FACTOR = 3, 0.8  # of the step, after divergences
_ADAPTIVE_WINDOW_COUNT = 3
_UNKNOWN_POTENTIAL = 1e300  # any finite potential is accepted in its place


def _clip_by_norm(gradient: Array, max_norm: Any) -> Array:
    """Scale the gradient down to at most ``max_norm``.

    At a steep boundary of the density, the full gradient would make a trajectory diverge, and a clipped one
    reflects it. HMC is exact with any approximate gradient that depends on the position alone.
    """
    return gradient * (max_norm / jnp.maximum(jnp.linalg.norm(gradient), max_norm))


class _Window(NamedTuple):
    """The settings of one call, which all chains share so that they stay in lock-step.

    Attributes:
        step_factors, durations: For each iteration. One without duration is skipped.
        adapt: Whether to adapt the step size to ``target_accept``.
    """

    transform: ShearTransform
    step_size: float
    step_factors: Floats
    durations: Floats
    max_steps: int = _MAX_STEPS
    adapt: bool = False
    target_accept: float = 0.8


def _run_window(target: Target, position: Array, window: _Window, key: Array, data: Any) -> tuple[Array, ...]:
    """Return the last step size, and the fields of ``Draws`` for the start and for each iteration."""
    position_fn = partial(window.transform.to_position, basis_fn=target.compute_shear_basis)
    max_norm, speed = _MAX_MOMENTUM_CHANGE / window.step_size, np.sqrt(len(position))

    def evaluate(whitened: Array) -> tuple[Array, Array]:
        value, gradient = jax.value_and_grad(lambda x: target.evaluate(position_fn(x), data)[0])(whitened)
        scalars, latents = jnp.split(gradient, [target.scalar_count])
        if target.has_unit_latents:
            expected = whitened[len(scalars) :]
            latents = expected + _clip_by_norm(latents - expected, max_norm)
        return -value, -jnp.append(_clip_by_norm(scalars, max_norm), latents)

    log_density_fn = jax.custom_vjp(lambda whitened: evaluate(whitened)[0])
    log_density_fn.defvjp(evaluate, lambda gradient, cotangent: (cotangent * gradient,))
    integrate_fn = isokinetic_velocity_verlet(log_density_fn)
    init_fn, update_fn, _ = dual_averaging_adaptation(window.target_accept)

    def iterate(carry: tuple[Any, Any], inputs: tuple[Array, ...]) -> tuple[Any, tuple[Array, ...]]:
        (state, adaptation), (is_start, step_factor, duration, key) = carry, inputs
        step_size = step_factor * jnp.where(window.adapt, jnp.exp(adaptation.log_step_size), window.step_size)
        step_count = jnp.ceil(duration / step_size).clip(is_start, window.max_steps).astype(int)
        momentum = jax.random.normal(key[0], position.shape)
        state, info, _ = adjusted_mclmc_proposal(
            lambda state, step, *_: integrate_fn(state, step), speed * step_size, jnp.inf, step_count
        )(key[1], state._replace(momentum=momentum / jnp.linalg.norm(momentum)))
        updated = update_fn(adaptation, info.acceptance_rate)
        adaptation = jax.tree.map(partial(jnp.where, is_start), adaptation, updated)
        statistics = -state.logdensity, info.is_divergent, step_count, info.acceptance_rate
        return (state, adaptation), (position_fn(state.position), *statistics)

    # A step of zero length evaluates the start. That spares a second compilation of the potential.
    whitened = window.transform.to_whitened(position, target.compute_shear_basis)
    start = IntegratorState(whitened, whitened, jnp.array(-_UNKNOWN_POTENTIAL), jnp.zeros_like(whitened))
    factors, durations = jnp.append(1e-300, window.step_factors), jnp.append(0.0, window.durations)
    inputs = jnp.arange(len(factors)) == 0, factors, durations, jax.random.split(key, (len(factors), 2))
    (_, adaptation), draws = jax.lax.scan(iterate, (start, init_fn(window.step_size)), inputs)
    return jnp.where(window.adapt, jnp.exp(adaptation.log_step_size_avg), window.step_size), *draws


@lru_cache(maxsize=4)
def _compile_window(target: Target) -> Callable[..., Any]:
    """Compile one window of each chain in a batch. The results' shapes begin with (chains,)."""

    def run_chains(positions: Array, window: _Window, keys: Array, data: Any) -> Any:
        if len(keys) == 1:  # vmap would execute the branches that a chain skips
            return jax.tree.map(lambda x: x[None], _run_window(target, positions[0], window, keys[0], data))
        return jax.vmap(partial(_run_window, target), (0, None, 0, None))(positions, window, keys, data)

    return jit_single_threaded(run_chains)


class Hmc(Algorithm):
    """For a density of any size. ``transform`` makes its scalars nearly a unit Gaussian."""

    transform: ShearTransform
    _at_mode, _shortening_count = False, 0
    _history: tuple[Draws, ...] = ()

    @property
    def copy_count(self) -> int:
        return 1 if is_cpu_backend() else _COPY_COUNT

    def _split_chains(self) -> list[Indices]:
        """Return the batches of chains. An accelerator runs one call at a time."""
        return np.split(np.arange(len(self.position)), len(self.position) if is_cpu_backend() else 1)

    def start_at_modes(self, position: Floats, factor: Floats, step_size: float) -> None:
        """Start from these positions, given a good estimate of the scalars' covariance ``factor``."""
        self._start(position, factor, step_size)
        self._at_mode = True

    def _start(self, position: Floats, factor: Floats, step_size: float) -> None:
        term_count = jax.eval_shape(self.target.compute_shear_basis, position[0]).size
        self.position, self.step_size = position.repeat(self.copy_count, axis=0), step_size
        self.transform = ShearTransform.from_factor(factor, term_count)

    def initialize(self) -> bool:
        """Start each chain in its own range of the first coordinate, so that R-hat can reveal modes."""
        candidates = self.target.draw_initial_positions(self.rng, self.sampler.chains * _CANDIDATE_COUNT)
        candidates = candidates[candidates[:, 0].argsort()]
        self._start(candidates[::_CANDIDATE_COUNT], np.eye(self.target.scalar_count), 0.05)
        window = _Window(self.transform, self.step_size, np.ones(WINDOW_LENGTH), np.zeros(WINDOW_LENGTH))
        batch_size = len(self._split_chains()[0])

        def evaluate_batch(start: int) -> Floats:
            batch = np.resize(candidates[start : start + batch_size], (batch_size, self.target.size))
            keys = np.zeros((batch_size, 2), np.uint32)
            return np.asarray(_compile_window(self.target)(batch, window, keys, self.data)[2])[:, 0]

        potentials = np.concatenate(self.map_fn(evaluate_batch, range(0, len(candidates), batch_size)))
        potentials = potentials[: len(candidates)].reshape(-1, _CANDIDATE_COUNT)
        best = potentials.argmin(axis=1) + _CANDIDATE_COUNT * np.arange(len(potentials))
        self.position = candidates[best].repeat(self.copy_count, axis=0)
        self.gradient_count += len(candidates)
        return bool(np.all(potentials.min(axis=1) < _UNKNOWN_POTENTIAL))

    def _run_window(self, max_steps: int, *, adapt: bool = False) -> Draws:
        step_factors, durations = (
            self.rng.uniform(*x, WINDOW_LENGTH) for x in (_STEP_RANGE, _DURATION_RANGE)
        )
        settings = step_factors, _DURATION * durations, max_steps, adapt, self.sampler.target_accept
        window = _Window(self.transform, self.step_size, *settings)
        keys = self.rng.integers(2**32, size=(len(self.position), 2), dtype=np.uint32)

        def run_batch(batch: Indices) -> Sequence[Any]:
            inputs = self.position[batch], window, keys[batch]
            run_fn = _compile_window(self.target)
            results = self.checkpoint.memoize(lambda: jax.device_get(run_fn(*inputs, self.data)), inputs)
            self.progress_fn(WINDOW_LENGTH * len(batch) // self.copy_count)
            return results

        step_sizes, *fields = map(
            np.concatenate, zip(*self.map_fn(run_batch, self._split_chains()), strict=True)
        )
        self.gradient_count += int(fields[3].sum())
        draws = Draws(*(values[:, 1:] for values in fields))
        self.position, self.step_size = draws.position[:, -1], float(np.median(step_sizes))
        scalars = draws.position[..., : self.target.scalar_count].copy()
        self._history += (draws._replace(position=scalars),)
        return draws

    def _estimate_transform(self, scalars: Floats) -> None:
        basis = self.target.compute_shear_basis(scalars)
        self.transform = self.transform.estimate_from_draws(scalars, basis, self.target.driver_count)

    def _correct_step(self, acceptance: Floats) -> None:
        # Rejections grow about as the square of the step. A weaker power damps the noise.
        rejection = max(1 - np.median(acceptance.mean(axis=1)), 1e-6)
        self.step_size *= float(np.clip(((1 - self.sampler.target_accept) / rejection) ** 0.4, 0.4, 1.7))

    def warm_up(self, window_count: int = 0) -> Draws:
        """Tune the transform and the step size, by default for ``warmup`` iterations.

        In the first half, or at a mode in the first window, dual averaging adapts each chain's step. Later
        windows hold one step for all chains, and correct it from their pooled, less noisy acceptance.
        """
        window_count = window_count or -(-self.sampler.warmup // WINDOW_LENGTH)
        window_count = max(3, window_count // 2) if self._at_mode else window_count
        for window in range(window_count):
            if window:
                recent = concatenate_draws(*self._history[window // 3 :]).position
                recent = recent[:, WINDOW_LENGTH // 2 :] if window < 3 else recent
                if self._at_mode:
                    self.transform = self.transform.shrink_toward_draws(recent)
                else:
                    self._estimate_transform(recent)
            adapt = window < (1 if self._at_mode else (window_count + 1) // 2)
            draws = self._run_window(
                _MAX_WARMUP_STEPS if window < window_count - 1 else _MAX_STEPS, adapt=adapt
            )
            if not adapt:
                self._correct_step(draws.acceptance)
            if 0 < window < window_count - 1:
                self._reinitialize_stuck_chains(draws)
        self._history = self._history[-1:]
        return draws

    def sample_adaptively(self) -> Draws:
        """Draw a window and tune to the latest ones, for a density that changes between calls."""
        draws = self._run_window(_MAX_STEPS)
        self._history = self._history[-_ADAPTIVE_WINDOW_COUNT:]
        self._estimate_transform(concatenate_draws(*self._history).position)
        self._correct_step(draws.acceptance)
        return draws

    def _reinitialize_stuck_chains(self, draws: Draws) -> None:
        """Move any chain at a negligible density to a draw of another."""
        potential = draws.potential[:, WINDOW_LENGTH // 2 :].mean(axis=1)
        stuck = potential > potential.min() + NEGLIGIBLE_LOG_DENSITY + 3 * np.sqrt(self.target.size / 2)
        chains = self.rng.choice(np.flatnonzero(~stuck), stuck.sum())
        iterations = self.rng.integers(WINDOW_LENGTH // 2, WINDOW_LENGTH, stuck.sum())
        self.position = self.position.copy()
        self.position[stuck] = draws.position[chains, iterations]

    def sample(self, window_count: int) -> Draws:
        """Draw windows. Whenever their number has doubled, the transform is estimated from them all."""
        windows = []
        for _ in range(window_count):
            if (count := len(self._history)) >= 4 and count.bit_count() == 1:
                self._estimate_transform(concatenate_draws(*self._history).position)
            windows.append(self._run_window(_MAX_STEPS))
            divergence_count = sum(draws.divergence_count.sum() for draws in self._history[1:])
            spare_count = (self.sampler.spare_divergences + self._shortening_count) * self.copy_count
            if divergence_count > spare_count and self._shortening_count < _MAX_SHORTENINGS:
                self.step_size *= _SHORTENING_FACTOR
                self._shortening_count += 1
        return concatenate_draws(*windows)
