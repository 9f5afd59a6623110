"""Any cosmology as an H0 in flat LCDM, in which lattices and bins are constructed."""

import jax
import numpy as np
from numpyro.distributions import Distribution

from sirenkit._internal.types import Floats, Params
from sirenkit.catalog.dataset import Dataset
from sirenkit.cosmology import LCDM
from sirenkit.populations.base import Model
from sirenkit.populations.priors import get_likely_range

_PRIOR_DRAW_COUNT = 1000


def compute_lcdm_h0(model: Model, dataset: Dataset, draws: Params) -> Floats:
    """Return, for each draw, the H0 at which flat LCDM gives the median injection the same redshift."""
    if model.cosmology.is_lcdm:
        return np.asarray(draws["H0"])
    d_l_mpc = np.median(dataset.injections.d_l_mpc)
    z, _ = model.cosmology.redshift_and_volume(d_l_mpc, draws)
    return np.asarray(jax.jit(LCDM.luminosity_distance_mpc)(z, {"H0": d_l_mpc, "Om0": draws["Om0"]}))


def compute_lcdm_h0_range(model: Model, dataset: Dataset) -> tuple[float, float]:
    """Return the range of the H0 prior, widened to represent 99% of the priors beyond LCDM."""
    low, high = get_likely_range(model.priors["H0"])
    if model.cosmology.is_lcdm:
        return low, high
    draws = {name: model.priors[name] for name in model.cosmology.parameters}
    for index, (name, prior) in enumerate(draws.items()):
        if isinstance(prior, Distribution):
            draws[name] = prior.sample(jax.random.key(index), (_PRIOR_DRAW_COUNT,))
    minimum, maximum = np.nanquantile(compute_lcdm_h0(model, dataset, draws), [0.005, 0.995])
    return min(low, minimum), max(high, maximum)
