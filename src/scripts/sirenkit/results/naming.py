"""Distinct labels for several runs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sirenkit._internal.arguments import require_type
from sirenkit.results.run import Run

Runs = Run | Iterable[Run] | Mapping[str, Run]


def label_runs(runs: Runs) -> dict[str, Run]:
    """Return the runs by label: the given one, or the first unique one of stem, path, model and number."""
    iterable = runs if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
    run_list = list[Any](runs.values() if isinstance(runs, Mapping) else iterable)
    for run in run_list:
        require_type("each run", run, Run)
    files = [run.source for run in run_list if run.source != Run.source]
    models = [run.record["model"] for run in run_list]
    numbered = [f"{name} ({number})" for number, name in enumerate(models, 1)]
    given = [str(label) for label in runs] if isinstance(runs, Mapping) else []
    choices = (given, [Path(file).stem for file in files], files, models, numbered)
    return dict(zip(next(x for x in choices if len(set(x)) == len(run_list)), run_list, strict=True))
