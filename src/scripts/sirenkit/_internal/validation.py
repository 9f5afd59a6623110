"""Validation of settings with pydantic. Every failure is an ``InputError`` that names the key and value."""

import difflib
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import lru_cache, wraps
from numbers import Integral, Real
from typing import Annotated, Any, dataclass_transform

import pydantic
from pydantic_core import CoreSchema, core_schema

from sirenkit.errors import InputError


@dataclass(frozen=True)
class Range:
    """Limits for ``Annotated[float, ...]`` or ``Annotated[int, ...]``: a finite number, and no boolean.

    An ``int`` field converts 1e3 to 1000. A ``float`` field preserves an integer, since stored records of
    settings are compared as JSON text.
    """

    low: float = -math.inf
    high: float = math.inf
    exclusive_low: bool = False

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        def convert(value: Any, validate: Any) -> float:
            number = validate(value)
            return int(value) if source is int or isinstance(value, Integral) else number

        low: dict[str, Any] = {"gt" if self.exclusive_low else "ge": self.low}
        steps: list[CoreSchema] = [
            core_schema.is_instance_schema(Real),
            core_schema.float_schema(strict=True, allow_inf_nan=False, le=self.high, **low),
            *([core_schema.int_schema()] if source is int else []),
        ]
        limits = f" from {self.low:,.10g} to {self.high:,.10g}"
        if self.high == math.inf:
            limits = f" {'above' if self.exclusive_low else 'of at least'} {self.low:,.10g}"
        message = f"must be {'an integer' if source is int else 'a number'}{limits * (self != Range())}"
        checked = core_schema.custom_error_schema(
            core_schema.chain_schema(steps), "number_range", custom_error_message=message
        )
        return core_schema.no_info_wrap_validator_function(convert, checked)


FiniteNumber = Annotated[float, Range()]
NonNegativeNumber = Annotated[float, Range(0)]
PositiveNumber = Annotated[float, Range(0, exclusive_low=True)]


def _require_printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line of text")
    return text


TextLine = Annotated[pydantic.StrictStr, pydantic.AfterValidator(_require_printable)]


def _fold_name(name: object) -> str:
    return str(name).strip().lower().replace("-", "_")


def resolve_name(name: object, known: Iterable[str], item_name: str) -> str:
    """Return the member of ``known`` that equals ``name``, ignoring case and treating - as _."""
    names = list(known)
    spellings = {_fold_name(known_name): known_name for known_name in names}
    if match := name if name in names else spellings.get(_fold_name(name)):
        return str(match)
    close = difflib.get_close_matches(_fold_name(name), spellings, n=1)
    hint = f"did you mean {spellings[close[0]]}?" if close else f"choose from {', '.join(names)}"
    raise InputError(f"unknown {item_name} {name!r}; {hint}")


def resolve_keys(table: object, known: Iterable[str], item_name: str) -> dict[str, Any]:
    """Return ``table`` with each key resolved to a member of ``known``. Duplicate keys are an error."""
    if not isinstance(table, Mapping):
        raise InputError(f"expected a table of {item_name}s, not {table!r}")
    names, result = list(known), {}
    for key, value in table.items():
        if (name := resolve_name(key, names, item_name)) in result:
            raise InputError(f"the {item_name} {name} is given twice")
        result[name] = value
    return result


@contextmanager
def prefix_errors(error_context: str) -> Iterator[None]:
    """Start the message of any ``InputError`` with ``error_context``, such as ``"fit.toml: [bins]"``."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error_context} {error}") from error


def _convert_error(error: pydantic.ValidationError, names: list[str]) -> InputError:
    """Convert the first failure. ``names`` label positional arguments, which pydantic reports by index."""
    detail = error.errors()[0]
    key, *indices = detail["loc"] or (0,)
    name = names[key] if isinstance(key, int) and key < len(names) else f"{key}"
    name += "".join(f"[{index}]" for index in indices)
    if detail["type"] == "missing":
        return InputError(f"{name} is required")
    requirement = detail["msg"].replace("Input should", "must").removeprefix("Value error, ")
    requirement = requirement.replace("a valid boolean", "true or false")
    return InputError(f"{name} {requirement}, not {detail['input']!r}")


@lru_cache
def _get_adapter(annotation: Any) -> pydantic.TypeAdapter:
    return pydantic.TypeAdapter(tuple[annotation])


def is_number(value: object) -> bool:
    """Return whether ``value`` is a finite real number, and not a boolean."""
    return _get_adapter(FiniteNumber).validator.isinstance_python((value,))


def validate_value(name: str, value: object, annotation: Any) -> Any:
    """Return ``value``, validated as a field ``name`` of type ``annotation`` would be."""
    try:
        return _get_adapter(annotation).validate_python((value,))[0]
    except pydantic.ValidationError as error:
        raise _convert_error(error, [name]) from None


def check_range(name: str, value: Any, low: float, high: float, *, integer: bool = False) -> None:
    """Raise ``InputError`` unless the argument ``name`` is a number from ``low`` to ``high``."""
    validate_value(name, value, Annotated[int if integer else float, Range(low, high)])


def check_seed(seed: Any) -> None:
    """Raise ``InputError`` unless ``seed`` is a non-negative integer, of any size."""
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"the seed must be an integer of at least 0, not {seed!r}")


@dataclass_transform(frozen_default=True)
def validated_dataclass[Settings](cls: type[Settings]) -> type[Settings]:
    """Create a frozen pydantic dataclass whose construction, and ``replace``, raise ``InputError``."""
    config = pydantic.ConfigDict(arbitrary_types_allowed=True, extra="forbid")
    result: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=config)
    initialize, names = result.__init__, [field.name for field in fields(result)]

    @wraps(initialize)
    def validate(self: Any, /, *args: Any, **kwargs: Any) -> None:
        try:
            initialize(self, *args, **resolve_keys(kwargs, names, "setting"))
        except pydantic.ValidationError as error:
            raise _convert_error(error, names) from None

    result.__init__ = validate
    return result


def parse_settings[Settings](cls: type[Settings], mapping: object, error_context: str) -> Settings:
    """Build a ``validated_dataclass`` from a table. ``error_context`` is as in ``prefix_errors``."""
    with prefix_errors(error_context):
        return cls(**resolve_keys(mapping, vars(cls)["__dataclass_fields__"], "setting"))
