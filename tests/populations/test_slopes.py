"""The prior of ``plg-evolving``'s slopes, which scales with the cosmology."""

import numpy as np
import pytest
from numpyro.distributions import Normal

import sirenkit
from reference import TYPICAL, compute_astropy_frame

MODEL = sirenkit.model("plg-evolving")
SLOPES = {name: float(prior.scale) for name, prior in MODEL.priors.items() if name.startswith("dz_")}


@pytest.mark.parametrize(("h0", "om0"), [(15.0, 0.3), (70.0, 0.3), (220.0, 0.8)])
def test_the_prior_allows_the_same_observed_change_in_every_cosmology(h0, om0):
    (z,), (reference,) = (compute_astropy_frame(np.array([3000.0]), *x)[0] for x in ((h0, om0), (70, 0.3)))
    params = MODEL.derive(TYPICAL | SLOPES | {"H0": h0, "Om0": om0})
    assert params["dz_alpha"] * z == pytest.approx(1.25 * reference, rel=1e-4)
    assert params["dz_mmax"] * z * (1 + z) == pytest.approx(5 * reference * (1 + reference), rel=1e-4)
    assert params["dz_mu_g"] == 10


def test_a_prior_or_a_value_that_the_user_sets_is_not_scaled():
    model = MODEL.with_priors(dz_mmax=Normal(0.0, 5.0), dz_alpha=1.25)
    params = model.derive(TYPICAL | SLOPES | {"H0": 150.0})
    assert (params["dz_mmax"], params["dz_alpha"]) == (5, 1.25) and params["dz_beta"] < 0.75
