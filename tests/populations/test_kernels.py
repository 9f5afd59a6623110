"""The kernel's square root, and the rotation that must leave the prior as it is."""

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from reference import BGP, BINS, seeded
from sirenkit.populations.binned.kernels import LatentRotation, compute_kernel_root

POINTS = np.cumsum(np.random.default_rng(0).uniform(0.08, 0.3, 25))


@seeded
@given(ln_length=st.floats(-7, 7))
def test_the_root_squares_to_the_kernel(ln_length):
    root = compute_kernel_root(POINTS, np.exp(ln_length))
    kernel = np.exp(-0.5 * (np.subtract.outer(POINTS, POINTS) / np.exp(ln_length)) ** 2)
    assert_allclose(root @ root.T, kernel, atol=1e-3)


@seeded
@given(ln_length=st.floats(-3, 3))
def test_the_root_squares_to_the_rounded_exponential(ln_length):
    root = compute_kernel_root(POINTS, np.exp(ln_length), "exponential")
    apart = np.sqrt(np.subtract.outer(POINTS, POINTS) ** 2 + 0.01) - 0.1
    kernel = np.exp(-apart / (10 * np.exp(2 * ln_length)))
    assert_allclose(root @ root.T, kernel, atol=1e-3)


@seeded
@given(h0=st.floats(10, 250))
def test_the_rotation_is_orthogonal(h0):
    rotation = LatentRotation.from_speeds(POINTS, 0.1 * POINTS, 80.0).compute_matrix(h0)
    assert_allclose(rotation @ rotation.T, np.eye(len(POINTS)), atol=1e-8)


def test_a_higher_h0_slides_a_feature_to_lower_mass():
    points = np.linspace(0, 4, 41)
    moved = LatentRotation.from_speeds(points, np.full(41, 0.5), 80.0).compute_matrix(88.0) @ np.exp(
        -(((points - 2) / 0.4) ** 2)
    )
    assert_allclose(points @ moved / moved.sum(), 2 - 0.5 * np.log(1.1), atol=0.003)


def test_the_mass_bins_have_the_two_dimensional_kernel_as_their_covariance():
    scalars = {"H0": 70.0, "sigma_m": 1.5, "length_m": 0.7, "sigma_z": 1.0, "length_z": 1.0}
    latents = {name: np.zeros(size) for name, size in BGP.restore({}).latent_sizes.items()}
    factor = jax.jit(jax.jacobian(lambda x: BGP.restore({}).derive(scalars | x)["log_n_m"]))(latents)[
        "latent_m"
    ]
    centres = BINS.ln_mass_centres[np.transpose(BINS.pairs)]
    squared = ((centres[:, None] - centres) ** 2).sum(axis=-1)
    assert_allclose(factor @ factor.T, 1.5**2 * np.exp(-0.5 * squared / 0.7**2), atol=3e-3)
