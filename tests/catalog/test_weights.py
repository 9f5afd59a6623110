"""Weights and found flags."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lvk_files
from sirenkit.catalog.tables.weights import apply_weights
from sirenkit.errors import InputError

SAMPLES = lvk_files.make_synthetic_samples(4)
WEIGHTS = np.array([6.0, 0.0, 1.0, 2.0])
LOG_WEIGHTS = np.array([np.log(6), -np.inf, 0, np.log(2)])


@pytest.mark.parametrize(
    "table",
    [
        {"Sample Weight": WEIGHTS},
        {"weights": 1e-9 * WEIGHTS},
        {"ln_weight": LOG_WEIGHTS - 5000},
        {"weights": WEIGHTS, "logwt": LOG_WEIGHTS + 3},
    ],
)
def test_event_weights_give_the_weighted_mean(table):
    weighted = apply_weights(SAMPLES, table, "a", injections=False)
    assert_array_equal(weighted.m1_det, SAMPLES.m1_det[[0, 2, 3]])
    expected = np.average(SAMPLES.m1_det / SAMPLES.prior, weights=WEIGHTS)
    assert np.mean(weighted.m1_det / weighted.prior) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    "flags",
    [{"found": [1, 1, 0, 1]}, {"Detected": ["yes", "TRUE", "no", "1"]}, {"missed": np.arange(4) == 2}],
)
@pytest.mark.parametrize("weights", [{"mixture_weight": WEIGHTS}, {"log_weight": LOG_WEIGHTS}])
def test_injection_weights_are_absolute_and_missed_rows_are_dropped(flags, weights):
    weighted = apply_weights(SAMPLES, flags | weights, "a", injections=True)
    assert_allclose(weighted.prior, SAMPLES.prior[[0, 3]] / [6, 2])


@pytest.mark.parametrize(
    ("table", "injections", "message"),
    [
        ({"weight": [1, -1, 1, 1]}, False, "weight, row 1: -1 gives no finite"),
        ({"log_weight": [1, np.nan, 1, 1]}, False, "row 1: nan"),
        ({"weight": [0, 0, 0, 0]}, False, "all weights are zero"),
        ({"weight": [1, 2]}, False, "unequal lengths.*4 rows, weight has 2"),
        ({"weight": WEIGHTS, "log_weight": WEIGHTS}, False, "different weights"),
        ({"pop_reweight": WEIGHTS}, False, "pop_reweight may be a weight"),
        ({"w": WEIGHTS}, False, "w may be a weight"),
        ({"gewicht": WEIGHTS / 9}, False, "gewicht may be a weight"),
        ({"x": LOG_WEIGHTS - np.log(9)}, False, "x may be a weight"),
        ({"pdet": [0.5] * 4}, True, "pdet may be a weight"),
        ({"above_threshold": [1, 0, 0, 1]}, True, "above_threshold has two values"),
        ({"status": ["ok", "lost", "ok", "ok"]}, True, "status has two values"),
        ({"found": [1, 2, 0, 1]}, True, "found, row 1: 2 is not 1 or 0"),
        ({"found": [0, 0, 0, 0]}, True, "marks no injection as found"),
        ({"found": [1, 0, 0, 0], "missed": [0, 0, 1, 1]}, True, "disagree"),
    ],
)
def test_invalid_and_unknown_columns_are_rejected(table, injections, message):
    with pytest.raises(InputError, match=message):
        apply_weights(SAMPLES, table, "a", injections=injections)


@pytest.mark.parametrize("injections", [False, True])
def test_irrelevant_columns_change_nothing(injections):
    table = {"phase": WEIGHTS / 9, "in_o3": [0, 1, 1, 1], "chain": [0, 0, 1, 1], "x": WEIGHTS + 0.1, "n": [7]}
    assert apply_weights(SAMPLES, table, "a", injections=injections) is SAMPLES
