"""Checked access to the named columns of a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Floats, Indices, Mask
from sirenkit.catalog import checks
from sirenkit.catalog.tables.names import canonicalize_name, is_weight_like
from sirenkit.errors import InputError

Table = Mapping[str, Any]
"""Columns by name: a dictionary of arrays, or a data frame."""


def decode_texts(values: Any) -> NDArray[np.str_]:
    """Return a column as stripped strings. NaN and None become empty strings."""
    cells = np.asarray(values).tolist()
    texts = (x.decode(errors="backslashreplace") if isinstance(x, bytes) else str(x) for x in cells)
    return np.array(["" if text in ("nan", "None", "<NA>") else text.strip() for text in texts], dtype=str)


def take_rows(table: Table, index: Indices | Mask, row_count: int | None) -> Table:
    """Return the rows that ``index`` selects. Entries that do not have ``row_count`` rows are unchanged."""
    arrays = {name: np.asarray(table[name]) for name in table}
    return {name: array[index] if array.shape == (row_count,) else array for name, array in arrays.items()}


@dataclass(frozen=True)
class Columns:
    """A table whose accessors raise ``InputError`` with the name of the invalid column.

    Attributes:
        table: The columns, under the names that their source gives them.
        error_context: The start of every error message, such as the file name.
        row_count: The length that every column must have, or None for any length.
    """

    table: Table
    error_context: str
    row_count: int | None = None

    def build_error(self, message: str, name: str = "") -> InputError:
        """Return an error about the table, or about its column ``name``."""
        return InputError(f"{self.error_context}{name and ', '}{name}: {message}")

    def find(self, *candidates: str) -> str | None:
        """Return the table's name for the first of the canonical ``candidates`` that it has, or None."""
        present = set(map(canonicalize_name, self.table))
        for candidate in filter(present.__contains__, candidates):
            name, *others = (key for key in self.table if canonicalize_name(key) == candidate)
            if others:
                raise self.build_error(f"{candidate} is ambiguous: it could be {name!r} or {others[0]!r}")
            return name
        return None

    def require(self, *candidates: str) -> str:
        """Return the result of ``find``, or raise ``InputError`` if it is None."""
        if (name := self.find(*candidates)) is None:
            listed = ", ".join(map(str, list(self.table)[:30])) or "none that is known"
            raise self.build_error(f"column {candidates[0]} is missing; found {listed}")
        return name

    def get_array(self, name: str) -> NDArray[Any]:
        """Return a column of any dtype, with shape (row_count,)."""
        values = np.asarray(self.table[name])
        if values.ndim != 1:
            raise self.build_error(f"expected shape (n,), not {values.shape}", name)
        if self.row_count not in (None, len(values)):
            lengths = f"the masses have {self.row_count:,} rows, {name} has {len(values):,}"
            raise self.build_error(f"unequal lengths: {lengths}")
        return values

    def get_numbers(self, name: str) -> Floats:
        """Return a float64 copy of a column."""
        try:
            return self.get_array(name).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError) as error:
            raise self.build_error("expected real numbers of shape (n,)", name) from error

    def get_positive(self, name: str, high: float = np.inf) -> Floats:
        """Return a non-empty column whose values are finite, positive and at most ``high``."""
        values = self.get_numbers(name)
        checks.check_count(len(values), checks.MAX_SAMPLES, "samples", self.error_context)
        checks.check_column(values, f"{self.error_context}, {name}", high=high)
        return values

    def take(self, mask: Mask, description: str) -> Self:
        """Return the selected rows. Errors then include ``description``, since the row indices change."""
        table, error_context = take_rows(self.table, mask, len(mask)), f"{self.error_context} ({description})"
        return replace(self, table=table, error_context=error_context, row_count=int(mask.sum()))

    def check_rows(self, name: str, invalid: Mask, cause: str) -> None:
        """Raise ``InputError`` for the first row of column ``name`` where ``invalid`` is true."""
        checks.check_rows(self.get_array(name), invalid, cause, f"{self.error_context}, {name}")

    def check_unweighted(self, hint: str) -> None:
        """Raise ``InputError``, with ``hint``, if the rows have unequal weights."""
        for name in filter(is_weight_like, self.table):
            if len(np.unique(self.get_numbers(name))) > 1:
                raise self.build_error(f"weights are not applied; {hint}", name)
