"""The binned Gaussian process: a rate in each bin, with a smooth prior on its logarithm.

    R(m1, m2, z) = n0 exp(log_n_m[mass bin] + log_n_z[redshift bin]) / (m1 m2)

``log_n_m`` is a zero-mean Gaussian process on the bin centres in (ln m1, ln m2), and ``log_n_z`` one on
the centres in z, minus its value in the first bin.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.types import Arrays, Params
from sirenkit.catalog.dataset import Dataset
from sirenkit.populations.base import BinnedRate, Factor, LatentBlock, Model
from sirenkit.populations.binned.bins import Bins
from sirenkit.populations.binned.interpolation import evaluate_interpolated_rate
from sirenkit.populations.binned.kernels import compute_kernel_root
from sirenkit.populations.binned.layout import Layout, check_layout
from sirenkit.populations.sources import Sources


class SeparableProcess(Factor):
    """A process on fixed bins, whose mass spectrum is the same at every redshift."""

    bins: Bins
    is_parametric, is_smooth = False, True
    hyperparameters: tuple[str, ...] = ("sigma_m", "length_m", "sigma_z", "length_z")
    field_name = "log_n_m"
    mode_count = 1  # of independent processes in the masses

    def __init__(self, specification: Factor, kernel: str | None, layout: Layout) -> None:
        self.specification, self.kernel, self.layout, self.bins = specification, kernel, layout, layout.bins
        mass_bin_count, redshift_bin_count = self.bins.shape
        self.redshift_stride = mass_bin_count if self.mode_count > 1 else 0
        self.mode_size = len(self.bins.ln_mass_centres) ** 2
        self.latent_sizes = {"latent_m": self.mode_count * self.mode_size, "latent_z": redshift_bin_count}
        field_size = mass_bin_count + self.redshift_stride * (redshift_bin_count - 1)
        self.vector_sizes = {self.field_name: field_size, "log_n_z": redshift_bin_count}
        self.binned_rate = BinnedRate(self.bins, self.field_name, self.redshift_stride)

    @staticmethod
    def check_size(bins: Bins) -> None:
        """Raise ``InputError`` if the process cannot have so many bins. ``MAX_BINS`` suffices here."""

    def get_latent_blocks(self, scalars: Params) -> list[LatentBlock]:
        masses = LatentBlock(self.mode_size, "length_m", scalars["sigma_m"])
        return [masses, LatentBlock(self.bins.shape[1], "length_z", scalars["sigma_z"])]

    def compute_modes(self, sampled: Params) -> tuple[Array, Array]:
        """Return unit Gaussian processes at each mass bin and at its cap, of shape (modes, mass bins)."""
        # The kernel over the square of mass bins is a Kronecker product. The model takes its lower triangle.
        root = compute_kernel_root(self.bins.ln_mass_centres, sampled["length_m"], self.kernel)
        root = root @ self.layout.rotation.compute_matrix(sampled["H0"])
        latents = sampled["latent_m"].reshape(-1, *root.shape)
        squares = jnp.concatenate([(root @ latent @ root.T).ravel() for latent in latents])
        index = (
            np.ravel_multi_index(self.bins.pairs, root.shape) + root.size * np.arange(len(latents))[:, None]
        )
        return squares[index], squares[index[:, self.layout.mass_caps]]

    def compute_unit_field(self, sampled: Params) -> Array:
        """Return the log rates in the mass bins at unit ``sigma_m``."""
        return jnp.minimum(*self.compute_modes(sampled))[0]

    def derive(self, sampled: Params) -> dict[str, Array]:
        process = compute_kernel_root(self.bins.redshift_centres, sampled["length_z"]) @ sampled["latent_z"]
        process = jnp.minimum(process, process[self.layout.redshift_caps])
        field = sampled["sigma_m"] * self.compute_unit_field(sampled)
        return {self.field_name: field, "log_n_z": sampled["sigma_z"] * (process - process[0])}

    def evaluate(self, sources: Sources, params: Params) -> Array | tuple[Array, ...]:
        log_n_m, log_n_z = (jnp.asarray(params[name]) for name in self.vector_sizes)
        if self.bins.interpolated:
            return evaluate_interpolated_rate(self.bins, log_n_m, log_n_z, sources)
        mass_bin, redshift_bin, inside = self.bins.locate(sources.ln_m1, sources.ln_m2, sources.ln_1pz)
        rate = jnp.exp(log_n_m).take(mass_bin + self.redshift_stride * redshift_bin, mode="clip")
        rate *= jnp.exp(log_n_z).take(redshift_bin, mode="clip")
        return jnp.where(inside, rate / (sources.m1 * sources.m2), 0.0)

    def restrict(self, dataset: Dataset) -> Dataset:
        return self.specification.restrict(dataset)

    def bind(self, model: Model, dataset: Dataset) -> Factor:
        return self.specification.bind(model, dataset)

    def restore(self, model: Model, constants: Arrays) -> Factor:
        return self.specification.restore(model, constants) if constants else self

    def check_dataset(self, model: Model, dataset: Dataset) -> list[str]:
        return check_layout(self.layout, model, dataset)

    def describe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        caps = {"mass_caps": self.layout.mass_caps, "redshift_caps": self.layout.redshift_caps}
        return self.specification.describe()[0], {k: np.asarray(v) for k, v in vars(self.bins).items()} | caps
