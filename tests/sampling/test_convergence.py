"""The convergence check of a long vector: it passes good draws, and fails poor ones."""

import numpy as np
import pytest

from sirenkit.sampling.convergence import Diagnostics, compute_diagnostics, find_failed_checks
from sirenkit.sampling.settings import Sampler

SAMPLER = Sampler(min_ess=200)


def list_failures(diagnostics, sampler):
    return list(map(str, find_failed_checks(diagnostics, sampler, primary=["H0"])))


def draw_independent(elements):
    return np.random.default_rng(0).normal(size=(4, 100, elements))


def test_independent_draws_of_many_elements_pass_though_their_worst_rhat_is_over_the_limit():
    diagnostics = compute_diagnostics({"cells": draw_independent(5000)}, is_short=True)
    assert SAMPLER.max_rhat < diagnostics["cells"].rhat < diagnostics["cells"].chance_rhat < 1.05
    assert not list_failures(diagnostics, SAMPLER)


@pytest.mark.parametrize(("elements", "shifted"), [(300, slice(17, 18)), (5000, slice(4990, 4997))])
def test_a_chain_that_disagrees_on_a_few_elements_fails(elements, shifted):
    draws = draw_independent(elements)
    draws[0, :, shifted] += 1
    assert any(
        "R-hat" in text
        for text in list_failures(compute_diagnostics({"cells": draws}, is_short=True), SAMPLER)
    )


def test_slow_chains_cannot_raise_their_own_limit():
    diagnostics = compute_diagnostics({"cells": draw_independent(50).cumsum(axis=1)}, is_short=True)
    assert diagnostics["cells"].chance_rhat < 1.07 < diagnostics["cells"].rhat


def test_a_scalar_gets_no_allowance():
    draws = draw_independent(1)[..., 0] + [[0.5], [0], [0], [0]]
    assert any(
        "not under 1.01" in text
        for text in list_failures(compute_diagnostics({"H0": draws}, is_short=True), SAMPLER)
    )


def test_a_run_of_the_default_length_gets_no_allowance():
    assert any(
        "not under 1.01" in text
        for text in list_failures(compute_diagnostics({"cells": draw_independent(500)}), SAMPLER)
    )


def test_a_failed_check_is_data():
    diagnostics = dict.fromkeys(("H0", "alpha"), Diagnostics(100.0, 1.0))
    assert find_failed_checks(diagnostics, SAMPLER, primary=["H0"]) == [("H0", "ess", 100, 200, 2)]
