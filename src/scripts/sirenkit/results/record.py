"""Parsing and validating the JSON record of a run file."""

import json
from functools import partial
from typing import Annotated, Any, NoReturn

from pydantic import Field, TypeAdapter, ValidationError, conlist

from sirenkit.errors import InputError

_REQUIRED_KEYS = ("model", "problems", "mixing")
_TYPES: dict[Any, tuple[str, ...]] = {
    str: ("model", "selection", "frame", "injections_digest"),
    bool: ("simulated", "built_in_model"),
    int: ("divergences",),
    float: ("reweighting_efficiency", "share_passing_guards"),
    list[str]: ("problems", "notes", "limits"),
    conlist(float, min_length=2, max_length=2): ("h0_range",),
    dict[str, int]: ("sizes",),
    dict[str, float]: ("truth",),
    dict[str, float | bool | None]: ("guards",),
    dict[str, Any]: ("sampler", "ensemble"),
    dict[str, float] | None: ("smooth_selection", "evidence"),
    dict[str, str]: ("priors",),
    dict[str, Annotated[list[float | None], Field(min_length=2, max_length=2)]]: ("prior_bounds",),
    dict[str, float | dict[str, float]]: ("raw_sums",),
    dict[str, float | str] | None: ("monte_carlo_shift",),
    dict[str, dict[str, float]]: ("mixing",),
    dict[str, dict[str, str] | None]: ("inputs",),
}
_ADAPTERS = {key: TypeAdapter(annotation) for annotation, keys in _TYPES.items() for key in keys}


class _MissingEntryError(InputError, KeyError):
    """A key that the record of a run file lacks."""

    __str__ = InputError.__str__  # KeyError would quote the message


class _Entries(dict[str, Any]):
    """A JSON object of a record. Releases record different keys, so a missing one fails only on use."""

    def __init__(self, entries: dict[str, Any], source: str = "the run") -> None:
        super().__init__(entries)
        self._source = source

    def __missing__(self, key: str) -> NoReturn:
        raise _MissingEntryError(f"{self._source}: is damaged: its record lacks {key!r}")


def parse_record(text: str, source: str) -> dict[str, Any]:
    """Parse a record. A known key must have its type, and a missing one raises ``InputError``."""
    try:
        record = json.loads(text, object_hook=partial(_Entries, source=source))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{source}: is damaged: its record is not valid JSON: {error}") from error
    if not isinstance(record, dict):
        raise InputError(f"{source}: is damaged: its record is not a JSON object")
    for key, adapter in _ADAPTERS.items():
        try:
            if key in record or key in _REQUIRED_KEYS:
                adapter.validate_python(record[key], strict=True)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].lower()
            raise InputError(f"{source}: is damaged: {key!r} in its record is invalid: {cause}") from error
    return record
