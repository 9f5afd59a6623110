"""The pydantic layer under every settings class."""

import inspect
import math
import pickle
from dataclasses import FrozenInstanceError, asdict, replace
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sirenkit._internal.validation import (
    PositiveNumber,
    Range,
    parse_settings,
    validate_value,
    validated_dataclass,
)
from sirenkit.errors import InputError


@validated_dataclass
class Example:
    row_count: Annotated[int, Range(1, 5000)]
    min_snr: PositiveNumber | None = None
    runs: tuple[str, ...] = ()


def test_a_validated_class_is_a_frozen_hashable_dataclass():
    example = Example(3, 8.5, ["O1"])
    assert asdict(example) == vars(example) == {"row_count": 3, "min_snr": 8.5, "runs": ("O1",)}
    assert {example, Example(3, runs=("O1",), min_snr=8.5), pickle.loads(pickle.dumps(example))} == {example}
    assert replace(example, row_count=4) == Example(4, 8.5, ("O1",))
    assert list(inspect.signature(Example).parameters) == ["row_count", "min_snr", "runs"]
    with pytest.raises(FrozenInstanceError):
        example.row_count = 4
    with pytest.raises(InputError, match=r"^min_snr must be a number above 0, not 0$"):
        replace(example, min_snr=0)


@pytest.mark.parametrize(
    ("value", "expected"), [(8, "8"), (8.0, "8.0"), (np.int32(8), "8"), (np.float32(8), "8.0")]
)
def test_only_integer_fields_change_the_type_of_a_number(value, expected):
    example = Example(value, value)
    assert (repr(example.row_count), repr(example.min_snr)) == ("8", expected)


@pytest.mark.parametrize("value", [True, np.True_, "8", math.nan, math.inf, 10**400, [8], np.ones(1), 1j])
def test_only_finite_real_numbers_are_accepted(value):
    with pytest.raises(InputError, match=r"^row_count must be an integer from 1 to 5,000, not "):
        Example(value)
    with pytest.raises(InputError, match=r"^min_snr must be a number above 0, not "):
        Example(1, value)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"row_count": 2.5}, "row_count must be an integer from 1 to 5,000, not 2.5"),
        ({"row_cuont": 2}, "unknown setting 'row_cuont'; did you mean row_count?"),
        ({"self": 2}, "unknown setting 'self'; choose from row_count, min_snr, runs"),
        ({"row_count": 2, "ROW-COUNT": 2}, "the setting row_count is given twice"),
        ({"row_count": 2, "runs": ["O1", 2]}, "runs[1] must be a valid string, not 2"),
        ({}, "row_count is required"),
        (3, "expected a table of settings, not 3"),
    ],
)
def test_an_error_names_the_context_key_value_and_limit(table, message):
    with pytest.raises(InputError) as caught:
        parse_settings(Example, table, "a.toml: [table]")
    assert str(caught.value) == f"a.toml: [table] {message}"


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.one_of(st.floats(), st.floats(0, 12), st.integers(-3, 12), st.booleans(), st.text(), st.none()))
def test_a_value_is_accepted_exactly_if_it_is_within_the_limits(value):
    for kind, valid in (
        (int, value in range(2, 10)),
        (float, isinstance(value, int | float) and 2 <= value <= 9),
    ):
        if valid:
            assert validate_value("x", value, Annotated[kind, Range(2, 9)]) == value
        else:
            with pytest.raises(InputError, match=r"^x must be (an integer|a number) from 2 to 9, not "):
                validate_value("x", value, Annotated[kind, Range(2, 9)])
