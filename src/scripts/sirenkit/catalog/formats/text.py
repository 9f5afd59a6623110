"""Text tables, with any of the usual separators, as spreadsheets and scripts save them."""

import csv
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from sirenkit.catalog import checks
from sirenkit.catalog.tables import names
from sirenkit.catalog.tables.columns import Columns, Table
from sirenkit.catalog.tables.conversion import Posterior, TableOptions
from sirenkit.catalog.tables.grouping import check_single_event, split_events
from sirenkit.catalog.tables.names import canonicalize_name
from sirenkit.errors import InputError

_SEPARATORS = ("\t", ";", ",", "|", " ")
_MAX_HEADER_LINES = 1000
_NUMBER = re.compile(r'(?<![^\s,;|"])[-+]?(\d+\.?\d*|\.\d+|nan|inf)(e[-+]?\d+)?(?![^\s,;|"])', re.IGNORECASE)
_SOURCE_FRAME = re.compile(r"source[\s_-]*frame|(^|[\s(\[,;|_])(source|src)($|[)\],;|\t])", re.IGNORECASE)
_OTHER_UNIT = re.compile(r"\b[gk]?pc\b|\bm?ly\b", re.IGNORECASE)
# Columns that identify a code whose bare mass names are in the detector frame.
_FORMAT_SIGNATURES = (
    {"mass_1", "log_likelihood", "log_prior"},  # bilby and PESummary
    {"chirp_mass", "log_likelihood", "log_prior"},
    {"m1", "logl", "logprior"},  # LALInference
    {"mc", "logl"},
    {"m1", "d_luminosity"},  # cogwheel
)
_LALINFERENCE_COLUMNS = ({"m1", "m2", "distance"}, {"m1", "m2", "dist"})
_UNKNOWN_FORMAT = "is not an HDF5 file, a bilby result, or UTF-8 text"


def read_table(path: Path, options: TableOptions, required: Sequence[str] = ()) -> Posterior:
    """Read the relevant columns of a text or Feather table. ``required`` is as in ``read_tables``."""
    from sirenkit.catalog.formats import text_rows  # imports pyarrow, which is slow

    checks.check_file_size(path)
    if path.suffix.lower() == ".feather" and not required:
        table = options.drop_ignored(text_rows.read_feather(path))
        return Posterior(table, default_frame=_infer_frame(table))
    numeric_names = frozenset(required or names.REQUIRED_NUMBERS)
    try:
        with path.open(encoding="utf-8-sig") as stream:
            lines = list(itertools.islice(stream, _MAX_HEADER_LINES))
            header, start = _find_header(lines, path, required)
            header = header._replace(cells=_name_columns(header.cells, path))
            for index in range(header.stop, start):
                _check_units_row(lines[index], header, options.frame, f"{path}, line {index + 1}")
            parser = text_rows.RowParser(header.cells, header.separator, numeric_names, str(path))
            table = parser.parse(itertools.chain(lines[start:], stream), start + 1, options.is_ignored)
    except UnicodeDecodeError as error:
        cause = f"the byte {error.object[error.start]:#04x} is not UTF-8; save it as UTF-8"
        raise InputError(f"{path}: {_UNKNOWN_FORMAT}: {cause}") from error
    except csv.Error as error:
        raise InputError(f"{path}: cannot be read as a table: {error}") from error
    is_dat_file = path.suffix.lower() == ".dat" and header.separator in " \t"
    return Posterior(table, default_frame=_infer_frame(header.cells, is_dat_file))


def read_tables(path: Path, required: Sequence[str]) -> dict[str | None, Table]:
    """Read a text file as one table for each of its events, or one under None.

    The header needs one of the canonical names ``required``. A single column with no header gets the first.
    """
    tables = split_events(read_table(path, TableOptions(), required).table, str(path))
    for table in tables.values():
        columns = Columns(table, str(path))
        if name := columns.find(*required):
            others = {key: table[key] for key in table if key != name}
            check_single_event(others, abs(columns.get_numbers(name)), str(path))
    return tables


class _Header(NamedTuple):
    """The column names, the rows' separator, and the index of the line after the header."""

    cells: list[str]
    separator: str
    stop: int


def _infer_frame(column_names: Iterable[str], is_dat_file: bool = False) -> str | None:
    """Return the frame of bare mass names, if the columns are those of a known code.

    In a space-separated .dat file, the names of the masses and the distance identify LALInference.
    """
    keys = set(map(canonicalize_name, column_names))
    signatures = _FORMAT_SIGNATURES + (_LALINFERENCE_COLUMNS if is_dat_file else ())
    return "detector" if any(keys >= signature for signature in signatures) else None


def _split_line(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(None if separator == " " else separator)
    line = line.strip() if separator == " " else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _find_header(lines: Iterable[str], path: Path, required: Sequence[str]) -> tuple[_Header, int]:
    """Return the header, and the index of the first row.

    The header is the last line before the numbers that holds two known names, or one of ``required``. It may
    be a comment, as NumPy writes it, and then its separator need not be that of the numbers.
    """
    header: _Header | None = None
    known_names, min_name_count = (required, 1) if required else (names.REQUIRED_NUMBERS, 2)
    is_uncommented, is_labelled, first_hash_index = False, False, None
    for index, line in enumerate(lines):
        is_comment = line.lstrip().startswith("#")
        splits = {separator: _split_line(line.lstrip("# "), separator) for separator in _SEPARATORS}
        name_counts = {x: sum(canonicalize_name(cell) in known_names for cell in splits[x]) for x in splits}
        separator = next((x for x in splits if name_counts[x] >= min_name_count), None)
        has_column_name = is_labelled or (header is not None and len(header.cells) == 1)
        if separator and not (is_comment and is_uncommented):
            header, is_uncommented = _Header(splits[separator], separator, index + 1), not is_comment
            first_hash_index = None
        elif required and not has_column_name and _NUMBER.fullmatch(line.strip()):
            return _Header([required[0]], "\t", index), index
        elif header and _NUMBER.search(line) and not is_comment:
            if not is_uncommented:
                matches = (x for x in (header.separator, *splits) if len(splits[x]) == len(header.cells))
                header = header._replace(separator=next(matches, header.separator))
            return header, index if first_hash_index is None else first_hash_index
        elif header and first_hash_index is None and re.match(r"\s*#\S", line) and _NUMBER.search(line):
            first_hash_index = index  # It may be a row, such as one of an event named #1.
        # Only a comment of one word names the column.
        is_labelled |= len(splits[" "]) == 1 if is_comment else bool(line.strip())
    if header and first_hash_index is not None:
        return header, first_hash_index
    if header:
        raise InputError(f"{path}: holds no samples")
    example = required[0] if required else "mass_1_detector, mass_2_detector and luminosity_distance"
    raise InputError(f"{path}: {_UNKNOWN_FORMAT} with a header that names its columns, such as {example}")


def _name_columns(cells: list[str], path: Path) -> list[str]:
    """Return unique names for the header's cells, without the empty ones at its end."""
    column_count = max(index for index, cell in enumerate(cells) if cell.strip()) + 1
    result: list[str] = []
    for index, cell in enumerate(cell.strip() for cell in cells[:column_count]):
        if names.is_used(cell) and canonicalize_name(cell) in map(canonicalize_name, cells[index + 1 :]):
            raise InputError(f"{path}: column {cell} appears twice")
        result.append(f"{cell or 'unnamed'}_{index + 1}" if not cell or cell in result else cell)
    return result


def _check_units_row(line: str, header: _Header, frame: str | None, error_context: str) -> None:
    """Raise ``InputError`` if a line between the header and the numbers changes the meaning of a column."""
    keys = [canonicalize_name(name) for name in header.cells]
    cells = _split_line(line.lstrip("# "), header.separator)
    if len(cells) < len(keys) or (header.separator == " " and len(cells) > len(keys)):
        # The line cannot be matched to the columns, so it may describe any of them.
        cells = [line.strip() if set(keys).isdisjoint(names.SOURCE_FRAME_MASSES) else ""] * len(keys)
    for name, key, cell in zip(header.cells, keys, cells, strict=False):
        is_detector_mass = key in names.MASSES and key not in names.SOURCE_FRAME_MASSES and frame != "source"
        if is_detector_mass and _SOURCE_FRAME.search(cell):
            raise InputError(
                f"{error_context}: says that {name} is in the source frame. Give detector-frame masses, "
                "m_source (1 + z), or add a column 'redshift' and convert with --frame source"
            )
        if key in names.DISTANCES and "mpc" not in cell.lower() and (unit := _OTHER_UNIT.search(cell)):
            raise InputError(f"{error_context}: says that {name} is in {unit[0]}; it must be in Mpc")
