"""Isotropic spins of uniform magnitude, for the scatter detector, which measures only chi_eff."""

from collections.abc import Callable

import numpy as np

from sirenkit._internal.resampling import compute_effective_size
from sirenkit._internal.types import Floats
from sirenkit.catalog.spins import compute_chi_eff
from sirenkit.catalog.types import COMPONENT_SPINS

MAX_SPINS = ((1.0, 1.0),)
_POOL_FACTOR, _MAX_POOL_SIZE = 4, 2**22  # effective draws of the prior for each sample, and draws in all


def draw_spins(rng: np.random.Generator, q: Floats) -> dict[str, Floats]:
    """Return the component spins, and chi_eff, of binaries with these mass ratios."""
    spins = *rng.random((2, len(q))), *rng.uniform(-1, 1, (2, len(q)))
    return dict(zip(COMPONENT_SPINS, spins, strict=True)) | {"chi_eff": compute_chi_eff(q, *spins)}


def sample_spin_posterior(
    rng: np.random.Generator,
    draw_ratios_fn: Callable[[int], Floats],
    log_likelihood_fn: Callable[[Floats], Floats],
    count: int,
) -> tuple[Floats, dict[str, Floats]]:
    """Return draws of ``draw_ratios_fn`` and of the spins, resampled by a likelihood of chi_eff."""
    size, effective_size = count, 0.0
    while effective_size < _POOL_FACTOR * count and size < _MAX_POOL_SIZE:
        size = min(4 * size, _MAX_POOL_SIZE)
        spins = draw_spins(rng, q := draw_ratios_fn(size))
        log_weights = log_likelihood_fn(spins["chi_eff"])
        effective_size = compute_effective_size(weights := np.exp(log_weights - log_weights.max()))
    index = rng.choice(size, count, p=weights / weights.sum())
    return q[index], {name: values[index] for name, values in spins.items()}
