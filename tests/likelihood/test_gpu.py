"""A GPU against the CPU. Where JAX has a GPU, the other tests run on it too."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from reference import BGP, PLG, TYPICAL, compile_gradient, draw_bgp_params, get_dataset, get_exact_estimator
from sirenkit._internal.parallel import jit_single_threaded
from sirenkit.likelihood.estimators.compression import Compression

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU, and JAX built for it")


@pytest.fixture(params=["lattice", "table", "exact"])
def case(request):
    """A compiled likelihood with its gradient, and its arguments."""
    model, params = (BGP, draw_bgp_params(1, 0)[0]) if request.param == "table" else (PLG, TYPICAL)
    bound = model.restore({})
    estimator = (
        get_exact_estimator()
        if request.param == "exact"
        else Compression.choose(bound, get_dataset()).build(bound, get_dataset())
    )
    return compile_gradient(model), (estimator, params)


def flatten(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def test_the_sums_and_gradient_are_those_of_the_cpu(case):
    likelihood_fn, arguments = case
    on_gpu = likelihood_fn(*arguments)
    is_cpu_backend = likelihood_fn(*jax.device_put(arguments, jax.devices("cpu")[0]))
    assert [jax.tree.leaves(result)[0].device.platform for result in (on_gpu, is_cpu_backend)] == [
        "gpu",
        "cpu",
    ]
    assert_allclose(flatten(on_gpu), flatten(is_cpu_backend), rtol=1e-8)


def test_they_repeat_to_the_last_bit(case):
    likelihood_fn, arguments = case
    repeatable_fn = jit_single_threaded(likelihood_fn)
    assert len({flatten(repeatable_fn(*arguments)).tobytes() for _ in range(20)}) == 1
