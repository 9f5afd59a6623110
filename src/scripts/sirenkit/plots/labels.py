"""The labels and colours of runs on figures."""

from collections.abc import Iterator

from sirenkit.results.labels import plain
from sirenkit.results.naming import Runs, label_runs
from sirenkit.results.run import Run


def format_run_label(name: str, run: Run) -> str:
    """Return a run's name for a legend or title, which says so if its data were simulated."""
    return plain(name) + (" (simulated)" if run.record["simulated"] else "")


def iterate_styles(runs: Runs) -> Iterator[tuple[Run, str, str]]:
    """Yield each run with its colour and its legend label."""
    for index, (name, run) in enumerate(label_runs(runs).items()):
        yield run, f"C{index}", format_run_label(name, run)
