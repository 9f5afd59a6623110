"""Nearly independent draws from a surrogate: sequential Monte Carlo, with blackjax's HMC in lock-step.

The particles start from a distribution with heavier tails, and their weights measure the surrogate's mass.
"""

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc import hmc
from jax import Array
from scipy.special import logsumexp, softmax

from sirenkit._internal.parallel import jit_once
from sirenkit._internal.resampling import resample_systematic
from sirenkit._internal.types import Floats
from sirenkit.sampling.importance import find_tempering_step
from sirenkit.sampling.surrogate.network import Gaussian, Reference, Surrogate

_PARTICLE_COUNT = 256
_LEAPFROG_STEPS, _FINAL_MOVES = 32, 6  # long trajectories and short steps reach the tails of a curved ridge
_STAGE_EFFICIENCY, _MIN_TEMPERING_STEP = 0.7, 1e-4
_TARGET_ACCEPTANCE = 0.85
_BASE = Reference(0.0, 0.7)  # in whitened coordinates, with a standard deviation of 1.3
_STEP_SPREAD = 0.5  # in the logarithm, between particles: a funnel needs short steps and its mouth long ones


def _move_particle(
    surrogate: Surrogate,
    base: Gaussian,
    inverse_temperature: Array,
    whitened: Array,
    step_size: Array,
    key: Array,
) -> tuple[Array, Array]:
    """Return the position after one HMC iteration between the base and the surrogate, and its acceptance."""

    def compute_log_density(whitened: Array) -> Array:
        potential = surrogate.compute_potential(base.mean + base.factor @ whitened)
        return -inverse_temperature * potential - (1 - inverse_temperature) * _BASE.compute_potential(
            whitened
        )

    state, mass = hmc.init(whitened, compute_log_density), jnp.ones(len(whitened))
    state, info = hmc.build_kernel()(key, state, compute_log_density, step_size, mass, _LEAPFROG_STEPS)
    return state.position, info.acceptance_rate


_move_particles = jax.vmap(_move_particle, (None, None, None, 0, 0, 0))


def evaluate_surrogate(surrogate: Surrogate, position: Floats) -> Floats:
    """Return the surrogate's potential at positions of shape (n, size)."""
    batches = np.resize(position, (-(-len(position) // _PARTICLE_COUNT), _PARTICLE_COUNT, position.shape[1]))
    return np.ravel([jit_once(Surrogate.compute_potential)(surrogate, x) for x in batches])[: len(position)]


def draw_particles(
    surrogate: Surrogate, base: Gaussian, rng: np.random.Generator
) -> tuple[Floats, float, float]:
    """Return 256 particles in random order, ln of the surrogate's integral, and the last step size."""
    whitened, inverse_temperature, step_size = (
        rng.logistic(*_BASE, (_PARTICLE_COUNT, len(base.mean))),
        0.0,
        0.3,
    )
    arrays, log_mass = jax.device_put((surrogate, base)), np.log(_BASE.scale * base.factor.diagonal()).sum()
    while inverse_temperature < 1:
        potential = evaluate_surrogate(arrays[0], base.mean + whitened @ base.factor.T)
        log_ratio = _BASE.compute_potential(whitened) - potential
        step = max(
            find_tempering_step(log_ratio, 1 - inverse_temperature, _STAGE_EFFICIENCY), _MIN_TEMPERING_STEP
        )
        log_mass += logsumexp(step * log_ratio) - np.log(_PARTICLE_COUNT)
        whitened = whitened[resample_systematic(softmax(step * log_ratio), _PARTICLE_COUNT, rng.uniform())]
        inverse_temperature = 1.0 if step >= 1 - inverse_temperature else inverse_temperature + step
        for _ in range(1 if inverse_temperature < 1 else _FINAL_MOVES):
            step_sizes = step_size * rng.lognormal(0, _STEP_SPREAD, _PARTICLE_COUNT)
            keys = rng.integers(2**32, size=(_PARTICLE_COUNT, 2), dtype=np.uint32)
            whitened, acceptance = jax.device_get(
                jit_once(_move_particles)(*arrays, inverse_temperature, whitened, step_sizes, keys)
            )
            step_size *= float(np.exp(acceptance.mean() - _TARGET_ACCEPTANCE))
    return base.mean + rng.permutation(whitened) @ base.factor.T, log_mass, step_size
