"""The interfaces between a density and a sampling algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from sirenkit._internal.checkpoint import NO_CHECKPOINT, Checkpoint
from sirenkit._internal.parallel import map_in_threads
from sirenkit._internal.types import Floats
from sirenkit.sampling.settings import Sampler

WINDOW_LENGTH = 50  # iterations of each chain in one compiled call
NEGLIGIBLE_LOG_DENSITY = 20.0  # a mode this far below the best one holds no posterior mass


class Target(Hashable, Protocol):
    """A density on an unconstrained vector: some scalars, and then latent variables of unit prior scale."""

    @property
    def size(self) -> int:
        """The length of a position."""

    @property
    def scalar_count(self) -> int:
        """The number of leading coordinates, whose covariance is estimated."""

    @property
    def driver_count(self) -> int:
        """The number of leading coordinates on which ``compute_shear_basis`` depends."""

    @property
    def has_unit_latents(self) -> bool:
        """Whether the latent variables are nearly standard normal in the posterior too."""

    def draw_initial_positions(self, rng: np.random.Generator, count: int, /) -> Floats:
        """Return draws from the prior, of shape (count, size)."""

    def compute_shear_basis(self, position: Any, /) -> Array:
        """Return functions that other scalars may follow, from shape (..., size) to (..., terms)."""

    def evaluate(self, position: Array, data: Any, /) -> tuple[Array, Any]:
        """Return the potential, which is minus the log density, and the variance of its Monte Carlo noise."""


class Draws(NamedTuple):
    """Iterations of every chain. Shapes start with (chains, draws). Counts include thinned iterations."""

    position: Floats
    potential: Floats
    divergence_count: NDArray[np.int64]
    step_count: NDArray[np.int64]
    acceptance: Floats

    def thin(self, step: int) -> "Draws":
        """Return one draw in every ``step``."""
        starts = np.arange(0, self.potential.shape[1], step)
        divergences, steps = (np.add.reduceat(x, starts, axis=1, dtype=np.int64) for x in self[2:4])
        return slice_draws(self, slice(None, None, step))._replace(
            divergence_count=divergences, step_count=steps
        )


def concatenate_draws[Tree](*parts: Tree) -> Tree:
    """Join pytrees whose arrays have shape (chains, draws, ...) along the draws."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=1), *parts)


def slice_draws[Tree](tree: Tree, index: slice) -> Tree:
    """Select some draws of a pytree whose arrays have shape (chains, draws, ...)."""
    return jax.tree.map(lambda values: values[:, index], tree)


def join_copies[Tree](tree: Tree, chain_count: int) -> Tree:
    """Join each chain's copies end to end, in arrays of shape (chains x copies, draws, ...).

    Copies share a start, so R-hat of the result is the nested R-hat, which suits many short chains.
    """
    return jax.tree.map(lambda values: values.reshape(chain_count, -1, *values.shape[2:]), tree)


class ExactPotential(NamedTuple):
    """A costly, more accurate potential, for positions at which the noise exceeds ``max_variance``."""

    max_variance: float
    potential_fn: Callable[[Floats], Floats]


class Algorithm(ABC):
    """A sampler of a target. It counts its gradients, and reports its iterations to ``progress_fn``.

    Attributes:
        data: What the target's potential reads.
        checkpoint: For results that depend on the target, which its context identifies, and on ``data``.
        position: Shape (chains x ``copy_count``, size), with the copies of a chain in consecutive rows.
        step_size: That of the last trajectories.
        exact_potential: What replaces the target's potential in places, if it ``accepts_exact_potential``.
        log_masses: Any independent estimates of ln of the density's integral. Each window may add some.
    """

    data: Any
    checkpoint: Checkpoint
    position: Floats
    step_size: float
    accepts_exact_potential = False
    exact_potential: ExactPotential | None = None
    log_masses: tuple[float, ...] = ()

    def __init__(
        self,
        target: Target,
        sampler: Sampler,
        rng: np.random.Generator,
        progress_fn: Callable[[int], object] = lambda count: None,
        map_fn: Callable[..., list[Any]] = map_in_threads,
        checkpoint: Checkpoint = NO_CHECKPOINT,
    ) -> None:
        self.target, self.sampler, self.rng = target, sampler, rng
        self.progress_fn, self.map_fn = progress_fn, map_fn
        self._target_checkpoint, self.gradient_count = checkpoint, 0
        self.set_data(None)

    @staticmethod
    def supports(target: Target) -> bool:
        """Return whether the algorithm can sample a density of this kind."""
        return True

    @property
    def copy_count(self) -> int:
        """The number of copies of each chain, which start at one position and then move independently."""
        return 1

    @property
    def is_exact(self) -> bool:
        """Whether the exact potential applies everywhere."""
        return self.exact_potential is not None and self.exact_potential.max_variance == -np.inf

    def use_exact_everywhere(self) -> bool:
        """Apply any exact potential at every position, and return whether there is one."""
        self.exact_potential = self.exact_potential and self.exact_potential._replace(max_variance=-np.inf)
        return self.is_exact

    def set_data(self, data: Any) -> None:
        """Replace what the potential reads."""
        self.data, self.checkpoint = data, self._target_checkpoint.bind([data])

    def precompile(self) -> None:  # noqa: B027
        """Compile what does not depend on the data. Another thread may run ``initialize`` meanwhile."""

    @abstractmethod
    def initialize(self) -> bool:
        """Evaluate draws from the prior, and return whether enough have a finite potential and gradient."""

    @abstractmethod
    def warm_up(self) -> Draws | None:
        """Tune the chains and return their last window, or None if the algorithm does not suit the target."""

    def retune(self) -> Draws | None:
        """Return what ``warm_up`` does, after ``set_data`` has changed the potential slightly."""
        return self.sample(1)

    @abstractmethod
    def sample(self, window_count: int) -> Draws:
        """Draw ``window_count`` windows. The draws must not depend on how they are divided among calls."""
