"""Output of the article's scripts: figures, and numbers formatted in TeX."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

import paths

COLUMN_IN, PAGE_IN = 3.35, 7.1
OMITTED = "(not in the preview)"


def save(figure: Figure, name: str) -> None:
    """Write ``figures/NAME.pdf``. The preview adds a watermark, as it may be seen without its caption."""
    if paths.is_preview():
        stamp = "Preview: simulated data"
        figure.text(
            0.55, 0.55, stamp, size=16, color="crimson", alpha=0.35, rotation=25, ha="center", va="center"
        )
    figure.savefig(paths.figures / f"{name}.pdf")


def quote(group: str, texts: Mapping[str, object]) -> None:
    r"""Write each TeX text for ``\variable{output/GROUP/NAME.txt}``."""
    (paths.output / group).mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (paths.output / group / f"{name}.txt").write_text(f"{text}%\n")


def format_interval(centre: float, low: float, high: float, decimals: int = 0) -> str:
    """Return a value with its distances to two limits, in TeX."""
    return f"${centre:.{decimals}f}^{{{high - centre:+.{decimals}f}}}_{{{low - centre:+.{decimals}f}}}$"


def median_interval(draws: ArrayLike, decimals: int = 0) -> str:
    """Return the median and equal-tailed 68% interval of draws, in TeX."""
    median, low, high = np.quantile(np.asarray(draws, float), [0.5, 0.16, 0.84])
    return format_interval(median, low, high, decimals)


def format_percentage(fraction: Mapping[str, float]) -> str:
    """Return a result of ``estimate_fraction`` as a percentage with limits, in TeX, without the symbol."""
    centre, low, high = (100 * fraction[key] for key in ("share", "low", "high"))
    return f"${centre:.0f}^{{+{abs(high - centre):.0f}}}_{{-{abs(centre - low):.0f}}}$"


def format_table(alignment: str, header: Sequence[str], groups: Iterable[Iterable[Sequence[object]]]) -> str:
    """Return a TeX table of groups of rows, with a line under each group."""
    blocks = ("".join(" & ".join(map(str, row)) + " \\\\\n" for row in rows) for rows in ([header], *groups))
    body = "".join(f"{block}\\hline\n" for block in blocks if block)
    return f"\\begin{{tabular}}{{{alignment}}}\n\\hline\\hline\n{body}\\end{{tabular}}"


def format_list(items: Iterable[str]) -> str:
    """Return items as running text: "none", "a", "a and b" or "a, b and c"."""
    *first, last = list(items) or ["none"]
    return f"{', '.join(first)} and {last}" if first else last
