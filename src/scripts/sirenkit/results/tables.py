"""Results as tables: in plain text, in a notebook's HTML and in LaTeX. Users' text stays text in each."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


class Column(NamedTuple):
    """A column's heading, and the format of its numbers. A column of text has none."""

    heading: str
    number_format: str = ""


def _clean_text(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


class Table(NamedTuple):
    """A title, the columns by key, rows with a value or None for each key, and lines below them."""

    title: str
    columns: Mapping[str, Column]
    rows: Sequence[Mapping[str, Any]]
    notes: Sequence[str] = ()

    def _format_cells(self) -> list[list[str]]:
        """Return the headings, and then each row."""
        columns = self.columns.items()
        rows = [
            ["-" if row[k] is None else _clean_text(format(row[k], x.number_format)) for k, x in columns]
            for row in self.rows
        ]
        return [[column.heading for column in self.columns.values()], *rows]

    def format_text(self) -> str:
        """Return the table in aligned columns."""
        cells = self._format_cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        specs = [
            f"{'<>'[bool(x.number_format)]}{width}"
            for x, width in zip(self.columns.values(), widths, strict=True)
        ]
        return "\n".join(
            [self.title, *("  ".join(map(format, row, specs)).rstrip() for row in cells), *self.notes]
        )

    def format_html(self) -> str:
        """Return the table as HTML."""

        def wrap(tag: str, *texts: str) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        rows = (f"<tr>{wrap('td' if i else 'th', *row)}</tr>" for i, row in enumerate(self._format_cells()))
        body = f"<table>{wrap('caption', self.title)}{''.join(rows)}</table>{wrap('p', *self.notes)}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def format_latex(self) -> str:
        """Return a ``tabular``, which needs no package, with the title and the notes as comments."""
        alignments = "".join("lr"[bool(column.number_format)] for column in self.columns.values())
        heading, *rows = (
            " & ".join(
                f"${cell}$"
                if index and column.number_format and cell != "-"
                else cell.translate(_LATEX_ESCAPES)
                for cell, column in zip(row, self.columns.values(), strict=True)
            )
            + r" \\"
            for index, row in enumerate(self._format_cells())
        )
        comments = (f"% {_clean_text(line)}" for line in (self.title, *self.notes))
        lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\hline", heading, r"\hline", *rows, r"\hline"]
        return "\n".join([*comments, *lines, r"\end{tabular}"])


class Result(dict[str, Any]):
    """JSON values by name, which a notebook shows as their ``table``."""

    def __init__(self, entries: Mapping[str, Any], table: Table) -> None:
        super().__init__(entries)
        self.table = table

    def _repr_html_(self) -> str:
        return self.table.format_html()
