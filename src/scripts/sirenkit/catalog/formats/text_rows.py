"""Rows of text and Feather tables, parsed by pyarrow."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from sirenkit._internal.types import Arrays, Indices
from sirenkit.catalog import checks
from sirenkit.catalog.tables import names
from sirenkit.catalog.tables.names import canonicalize_name
from sirenkit.errors import InputError

_BLOCK_LINES = 50_000
_TRAILING_COMMENT = r"\s#(\s.*|[A-Za-z][a-z].*)?$"
_QUOTED = '"[^"]*"'
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|##+[,;|\t]\W*\d)")
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)$"
_SUMMARY_LABELS = ("total", "totals", "sum", "mean", "average", "median")
_MISSING_TEXTS = ("", "na", "n/a", "#n/a", "none", "null", "-", "--")


def read_feather(path: Path) -> Arrays:
    """Read the relevant columns of a Feather (Arrow IPC) file."""
    batches, row_count = [], 0
    try:
        with path.open("rb") as stream, pa.ipc.open_file(stream) as reader:
            columns = [column.name for column in reader.schema if not pa.types.is_nested(column.type)]
            loaded = [name for name in columns if not names.is_irrelevant(name)]
            for index in range(reader.num_record_batches):
                batches.append(reader.get_batch(index).select(loaded))
                row_count += batches[-1].num_rows
                checks.check_count(row_count, checks.MAX_SAMPLES, "samples", str(path))
        checks.check_count(row_count, checks.MAX_SAMPLES, "samples", str(path))
        table = pa.Table.from_batches(batches)
        return {name: table[name].to_numpy() for name in loaded}
    except (pa.ArrowException, OSError, KeyError) as error:
        raise InputError(f"{path}: is not a Feather table, or is truncated: {error}") from error


@dataclass
class RowParser:
    """A parser of the lines below a header.

    Attributes:
        header: The names of all columns.
        separator: The character between cells.
        numeric_names: The canonical names of the columns in which every cell must be a number.
        source: The file name, for error messages.
        decimal_marks: The marks seen so far. With both a point and a comma in one file, 1,234 is ambiguous.
        line_numbers: The line number of each row of the current block.
    """

    header: Sequence[str]
    separator: str
    numeric_names: frozenset[str]
    source: str
    decimal_marks: set[str] = field(default_factory=set)
    line_numbers: Indices = field(init=False)

    def parse(self, lines: Iterator[str], first_line_number: int, ignore_fn: Callable[[str], bool]) -> Arrays:
        """Return the relevant columns that ``ignore_fn`` leaves: float64 if all cells are numbers, else text.

        Blank lines, comments and repetitions of the header above another event are skipped.
        """
        keys = {name: canonicalize_name(name) for name in self.header}
        numeric = [name for name in keys if keys[name] in self.numeric_names]
        relevant = (name for name in keys if name in numeric or not names.is_irrelevant(name))
        chunks: dict[str, list[pa.Array]] = {name: [] for name in relevant if not ignore_fn(name)}
        event_columns, row_count = [name for name in keys if keys[name] in names.EVENTS], 0
        for index, block in enumerate(itertools.batched(lines, _BLOCK_LINES)):
            if not len(rows := self._select_rows(block, first_line_number + index * _BLOCK_LINES)):
                continue
            cells = self._split_rows(rows)
            if event_columns:
                is_row = pc.not_equal(pc.utf8_trim_whitespace(cells[numeric[0]]), numeric[0])
                cells, self.line_numbers = cells.filter(is_row), self.line_numbers[is_row.to_numpy()]
            row_count += len(cells)
            checks.check_count(max(row_count, 1), checks.MAX_SAMPLES, "rows", self.source)
            for name, parts in chunks.items():
                texts = pc.utf8_trim_whitespace(cells[name].combine_chunks())
                if name in numeric or keys[name] in names.OPTIONAL_NUMBERS:
                    parts.append(self._parse_numbers(texts, name, is_required=name in numeric))
                else:
                    parts.append(texts if name in event_columns else _infer_type(texts))
        checks.check_count(row_count, checks.MAX_SAMPLES, "samples", self.source)
        table = {name: _join_chunks(chunks.pop(name)) for name in list(chunks)}
        for name, values in table.items():
            if name in event_columns and name == self.header[0]:
                self._check_hash_names(set(values))
            elif name not in event_columns and str(values[-1]).lower() in _SUMMARY_LABELS:
                raise InputError(f"{self.source}, {name}: the last row is labelled {values[-1]!r}; remove it")
        return table

    def _locate_row(self, row: Any) -> str:
        return f"{self.source}, line {self.line_numbers[row]}"

    def _select_rows(self, block: Sequence[str], first_line_number: int) -> pa.Array:
        """Return the lines that are rows, without trailing comments, and set ``line_numbers``."""
        separator = self.separator
        lines = pc.utf8_trim(pa.array(block, pa.string()), " \n\t" if separator == " " else " \n")
        is_row = np.array(pc.not_equal(pc.utf8_trim(lines, f' \t"{separator}'), ""))
        if any("#" in line for line in block):
            for index in np.flatnonzero(pc.starts_with(pc.utf8_ltrim_whitespace(lines), "#")):
                is_row[index] = self._is_hash_row(block[int(index)].strip())
            lines = pc.replace_substring_regex(lines, _TRAILING_COMMENT, "")
        rows, self.line_numbers = lines.filter(is_row), first_line_number + np.flatnonzero(is_row)
        if separator == " ":
            rows = pc.binary_join(pc.utf8_split_whitespace(pc.utf8_rtrim_whitespace(rows)), " ")
        if any('"' in line for line in block):
            rows = pc.replace_substring_regex(rows, f'([{separator}]) +"', r'\1"')
            # A quote that opens a cell and is not closed would join the following rows to that cell.
            unquoted = pc.replace_substring_regex(rows, _QUOTED, "")
            if pc.any(is_open := pc.match_substring_regex(unquoted, f'(^|[{separator}])"')).as_py():
                raise InputError(f"{self._locate_row(np.argmax(is_open))}: has a quote that is not closed")
        return rows

    def _is_hash_row(self, line: str) -> bool:
        """Return whether a line that starts with # is a row: a spreadsheet error, or an event's name."""
        cells = line.split(None if self.separator == " " else self.separator)
        has_number = any(re.fullmatch(r'"?[\d.,]+"?', cell.strip()) for cell in cells[1:])
        has_name = canonicalize_name(self.header[0]) in names.EVENTS and re.match(r"#[^\s#,;|]", line)
        is_event_row = has_name and has_number and len(cells) >= len(self.header)
        return bool(is_event_row or _SPREADSHEET_ERROR.match(line))

    def _check_hash_names(self, events: set[str]) -> None:
        """Raise ``InputError`` for an event name that may be a commented-out row. One like #1 is valid."""
        has_numbered_events = any(event.isdigit() for event in events)
        for event in sorted(events):
            if event.startswith("#") and (has_numbered_events or not event[1:].isdigit()):
                hint = "Put a space after the # of a comment, or rename the event"
                raise InputError(f"{self.source}: rows with {event} may be comments or an event. {hint}")

    def _split_rows(self, rows: pa.Array) -> pa.Table:
        """Return the cells as text, with one column for each name of the header."""
        header, separator = self.header, self.separator
        # Spreadsheets pad rows with empty cells past the header's last name.
        if pc.any(pc.ends_with(pc.utf8_rtrim(rows, ' "'), separator)).as_py():
            unquoted = pc.replace_substring_regex(rows, _QUOTED, "")
            surplus = pc.subtract(pc.count_substring(unquoted, separator), len(header) - 1)
            for count in np.unique(surplus):
                if 0 < count <= 1000:
                    trimmed = pc.replace_substring_regex(rows, f'([{separator}] *("")?){{{count}}}$', "")
                    rows = pc.if_else(pc.equal(surplus, count), trimmed, rows)
        invalid_rows: list[Any] = []

        def record_row(row: Any) -> str:
            invalid_rows.append(row)
            return "error"

        lines = pa.ListArray.from_arrays([0, len(rows) + 1], pa.concat_arrays([rows, pa.array([""])]))
        text = pc.binary_join(lines, "\n")[0].as_buffer()
        try:
            return csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(column_names=header, use_threads=False, block_size=text.size + 1),
                csv.ParseOptions(
                    delimiter=separator, ignore_empty_lines=False, invalid_row_handler=record_row
                ),
                csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string())),
            )
        except pa.ArrowException as error:
            if not invalid_rows:
                raise InputError(f"{self.source}: cannot be read as a table: {error}") from error
            cause = f"has {invalid_rows[0].actual_columns} values, but the header names {len(header)}"
            raise InputError(f"{self._locate_row(invalid_rows[0].number - 1)}: {cause}") from None

    def _parse_numbers(self, texts: pa.Array, name: str, *, is_required: bool) -> pa.Array:
        def build_error(row: Any, cause: str) -> InputError:
            return InputError(f"{self._locate_row(row)}, {name}: {texts[int(row)].as_py()!r} {cause}")

        if "." in self.decimal_marks:
            with suppress(pa.ArrowInvalid):  # The usual case, which needs no search of the cells.
                return pc.cast(texts, pa.float64())
        for mark in ".,":
            if pc.any(has_mark := pc.match_substring(texts, mark)).as_py():
                self.decimal_marks.add(mark)
                if len(self.decimal_marks) > 1:
                    cause = "is ambiguous: the numbers have commas and points; use no thousands separator"
                    raise build_error(np.argmax(has_mark), cause)
        numbers = pc.replace_substring(texts if is_required else _replace_missing(texts), ",", ".")
        try:
            return pc.cast(numbers, pa.float64())
        except pa.ArrowInvalid:
            is_number = pc.match_substring_regex(numbers, _NUMBER, ignore_case=True)
            raise build_error(np.argmin(is_number), "is not a number") from None


def _replace_missing(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(_MISSING_TEXTS)), "nan", texts)


def _infer_type(texts: pa.Array) -> pa.Array:
    """Return numbers if every cell is one or is missing, and otherwise the texts."""
    try:
        return pc.cast(pc.replace_substring(_replace_missing(texts), ",", "."), pa.float64())
    except pa.ArrowInvalid:
        return texts


def _join_chunks(chunks: list[pa.Array]) -> NDArray[Any]:
    if all(chunk.type == pa.float64() for chunk in chunks):
        return np.concatenate([chunk.to_numpy() for chunk in chunks])
    # Equal texts share one Python object.
    strings = pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks])
    encoded = strings.dictionary_encode().combine_chunks()
    return np.asarray(encoded.dictionary.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()])
