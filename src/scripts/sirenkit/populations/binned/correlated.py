"""The correlated binned Gaussian process, whose mass spectrum may change with redshift.

    R(m1, m2, z) = n0 exp(log_n_mz[redshift bin, mass bin] + log_n_z[redshift bin]) / (m1 m2)

``log_n_mz`` is one Gaussian process over (ln m1, ln m2, z / (1 + z)). Its kernel is that of ``bgp`` times one
of rank three in redshift, so ``bgp`` is its limit as ``length_mz`` grows.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from sirenkit._internal.types import Floats, Params
from sirenkit.catalog.dataset import Dataset
from sirenkit.errors import InputError
from sirenkit.populations.base import LatentBlock, Model
from sirenkit.populations.binned.bins import Bins
from sirenkit.populations.binned.kernels import MODE_COUNT, compute_low_rank_root
from sirenkit.populations.binned.layout import MIN_EFFECTIVE_INJECTIONS
from sirenkit.populations.binned.process import SeparableProcess

_MAX_CELLS = 30_000  # a run stores the rate in each, at every draw
_PIVOT_REDSHIFT = 0.5  # about which the modes are expanded
_LIMIT_DEGREE = 3  # of the covered epochs, as polynomials in ln H0
_TYPICAL_EPOCH = 0.1  # of the events; only mixing depends on this


def _compute_epoch(z: ArrayLike) -> Floats:
    """Return z / (1 + z), from the pivot. It is bounded, so a few modes span all redshifts."""
    return 1 / (1 + _PIVOT_REDSHIFT) - 1 / (1 + np.asarray(z))


class CorrelatedProcess(SeparableProcess):
    """A process in the masses and the redshift.

    Outside the redshifts that its injections cover, a mass bin's ``log_n_mz`` keeps its value at the nearer
    limit. A cell without injections therefore has no rate of its own that could grow without bound.
    """

    hyperparameters = (*SeparableProcess.hyperparameters, "length_mz")
    field_name = "log_n_mz"
    mode_count = MODE_COUNT

    @staticmethod
    def check_size(bins: Bins) -> None:
        if np.prod(bins.shape) > _MAX_CELLS:
            raise InputError(
                f"{bins.shape[0]} mass bins in {bins.shape[1]} redshift bins are over the limit of "
                f"{_MAX_CELLS:,} cells: use wider bins"
            )

    def get_latent_blocks(self, scalars: Params) -> list[LatentBlock]:
        masses, redshifts = super().get_latent_blocks(scalars)
        modes = compute_low_rank_root(jnp.asarray(_TYPICAL_EPOCH), scalars["length_mz"])
        return [*(masses._replace(scale=masses.scale * mode) for mode in modes), redshifts]

    def _compute_covered_epochs(self, h0: Array) -> Array:
        """Return the first and last covered epoch, of shape (2, mass bins), as smooth functions of H0."""
        ln_h0, epochs = self.layout.ln_h0, _compute_epoch(self.layout.covered_redshifts)
        degree = min(_LIMIT_DEGREE, len(ln_h0) - 2)
        coefficients = np.polyfit(ln_h0 - ln_h0.mean(), epochs.reshape(len(ln_h0), -1), degree)
        powers = jnp.stack([(jnp.log(h0) - ln_h0.mean()) ** k for k in range(degree, -1, -1)])
        return (powers @ coefficients).reshape(epochs.shape[1:])

    def compute_unit_field(self, sampled: Params) -> Array:
        limits = jax.lax.optimization_barrier(self._compute_covered_epochs(sampled["H0"]))
        epoch = jnp.clip(_compute_epoch(self.bins.redshift_centres)[:, None], *limits)
        basis = compute_low_rank_root(epoch, sampled["length_mz"])
        field, cap = (
            sum(function * mode for function, mode in zip(basis, modes, strict=True))
            for modes in jax.lax.optimization_barrier(self.compute_modes(sampled))
        )
        return jnp.where(field <= cap, field, cap).ravel()

    def check_dataset(self, model: Model, dataset: Dataset) -> list[str]:
        note = (
            f"a mass bin evolves on its own only over the redshifts at which its cells have "
            f"{MIN_EFFECTIVE_INJECTIONS:g} effective injections; beyond them its rate follows log_n_z alone"
        )
        return [*super().check_dataset(model, dataset), note]
