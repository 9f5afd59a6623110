"""A report: all the figures of one or more runs, and their files."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from sirenkit._internal.files import create_directory, reserve_output, write_atomically
from sirenkit.catalog import Events, Injections, Sirens
from sirenkit.catalog.bright import validate_sirens
from sirenkit.catalog.dataset import require_catalog
from sirenkit.errors import InputError
from sirenkit.plots.bands import distances_figure, spectra_figure
from sirenkit.plots.corners import corner_figure
from sirenkit.plots.diagnostics import diagnostics_figure
from sirenkit.plots.hubble import h0_figure
from sirenkit.plots.predictive import predictive_figure
from sirenkit.populations import Model
from sirenkit.populations.registry import resolve_model
from sirenkit.results.naming import Runs, label_runs
from sirenkit.results.predictive import check_fitted_to

MAX_RUNS = 10  # the number of colours
FORMATS = (".pdf", ".png", ".svg")
_DPI = 150
# A user's matplotlibrc may send text through TeX, which would read labels as commands.
NO_TEX: Any = {"text.usetex": False, "text.parse_math": True}


class Report(dict[str, Figure]):
    """Matplotlib figures by name, such as ``corner``, ``spectra``, ``h0`` and ``diagnostics-1``.

    Attributes:
        inputs: The paths of the run files, which saving never replaces.
        input_hashes: The names of the other input files by SHA-256, which saving never replaces either.
    """

    inputs: Sequence[str] = ()
    input_hashes: Mapping[str, str] | None = None

    def save(self, out: str | Path, *, overwrite: bool = False) -> list[Path]:
        """Write the figures without TeX, and return the paths. The arguments are those of ``save_report``."""
        with matplotlib.rc_context(NO_TEX):
            return save_report(self, out, overwrite=overwrite)


def report_figures(
    runs: Runs,
    *,
    names: Sequence[str] | None = None,
    bright: Sirens = None,
    catalogue: tuple[Events, Injections] | None = None,
    model: Model | str | None = None,
    note_fn: Callable[[str], None] = print,
) -> Report:
    """Return the ``corner``, ``spectra`` and ``h0`` figures that compare the runs, and their diagnostics.

    A cosmology beyond LCDM adds ``distances``. A run that failed its checks gets only its diagnostics.

    Args:
        runs: A run, or up to ten in a list or in a mapping by label.
        names: The parameters of the corner plot. By default, the free scalars that all the runs share.
        bright: Bright sirens to combine with each posterior of H0.
        catalogue: The events and injections of all the runs. Each run then gets a ``predictive`` figure.
        model: The model of those runs that are not of a built-in one, for that figure.
        note_fn: Called with a message for each figure that a run is omitted from.
    """
    runs = label_runs(runs)
    if not 1 <= len(runs) <= MAX_RUNS:
        raise InputError(f"1 to {MAX_RUNS} runs can be drawn together, not {len(runs)}")
    converged = {name: run for name, run in runs.items() if not run.problems}
    built_in, with_free_h0, user_models = dict(converged), dict(converged), {}
    model = None if model is None else resolve_model(model)
    for name, run in converged.items():
        if catalogue:
            check_fitted_to(run, *catalogue)
        try:
            run.model()
        except InputError:
            del built_in[name]
            if model is not None and model.name == run.record["model"]:
                user_models[name] = model
            elif catalogue:
                note_fn(f"{name} has no predictive figure here: give its model, as in --model FILE.py:NAME")
            if not run.rates:
                note_fn(
                    f"{name} has no spectra here: its model is not built in, so pass it to plots.run_bands"
                )
        if "H0" not in run.record["mixing"]:
            del with_free_h0[name]
            note_fn(f"{name} has H0 fixed, so it has no posterior of H0")
    figures = Report()
    if converged:
        figures["corner"] = corner_figure(converged, names)
    if with_rates := {name: run for name, run in converged.items() if run.rates or name in built_in}:
        figures["spectra"] = spectra_figure(with_rates)
    if with_free_h0:
        figures["h0"] = h0_figure(with_free_h0, bright)
    if not all(run.cosmology.is_lcdm for run in converged.values()):
        figures["distances"] = distances_figure(converged)
    for number, (name, run) in enumerate(runs.items(), 1):
        if catalogue and (name in built_in or name in user_models):
            figures[f"predictive-{number}"] = predictive_figure(run, *catalogue, name, user_models.get(name))
        figures[f"diagnostics-{number}"] = diagnostics_figure(run, name)
    return figures


def plot(
    runs: Runs,
    *,
    parameters: str | Sequence[str] | None = None,
    bright: Sirens = None,
    events: Events | None = None,
    injections: Injections | None = None,
    model: Model | str | None = None,
) -> Report:
    """Return the figures of ``sirenkit plot``. A run that failed its checks gets only its diagnostics.

    Args:
        runs: A run, or up to ten in a list or in a mapping by label.
        parameters: The parameters of the corner plot, as a list or separated by commas.
        bright: Bright sirens to combine with each posterior of H0.
        events: The events that were fitted, for the predictive checks.
        injections: The injections that were fitted, which are required with ``events``.
        model: The model that was fitted, for the predictive check of one that is not built in.
    """
    if events is not None or injections is not None:
        require_catalog(events, injections)
    runs, sirens = label_runs(runs), validate_sirens(bright)
    with matplotlib.rc_context(NO_TEX):
        report = report_figures(
            runs,
            names=parameters.replace(",", " ").split() if isinstance(parameters, str) else parameters,
            bright=sirens,
            catalogue=None if events is None or injections is None else (events, injections),
            model=model,
            note_fn=lambda note: print(f"Note: {note}", file=sys.stderr),
        )
    origins = [data.origin for data in (events, injections, *sirens) if data is not None]
    origins += [siren.samples_origin for siren in sirens]
    input_hashes = {origin.sha256: origin.name for origin in origins if origin}
    for run in runs.values():
        input_hashes |= run.get_input_hashes()
    report.inputs, report.input_hashes = [run.source for run in runs.values()], input_hashes
    return report


def _is_directory_output(out: Path) -> bool:
    return out.is_dir() or not out.suffix


def get_report_paths(names: Iterable[str], out: str | Path) -> list[Path]:
    """Return the paths that ``save_report`` writes for the figures called ``names``."""
    out = Path(out)
    if _is_directory_output(out):
        return [out / f"{name}.png" for name in names]
    if out.suffix.lower() not in FORMATS:
        raise InputError(f"{out}: must be a directory, or end in one of {', '.join(FORMATS)}")
    return [out] if out.suffix.lower() == ".pdf" else [out.with_stem(f"{out.stem}-{name}") for name in names]


def save_report(figures: Mapping[str, Figure], out: str | Path, *, overwrite: bool = False) -> list[Path]:
    """Write figures, and return the paths of the files.

    Args:
        figures: The figures by name.
        out: ``NAME.pdf`` gets a page for each. ``NAME.png`` and ``NAME.svg`` give ``NAME-corner.png`` and
            so on. A path with no suffix is a directory, which is created and gets ``corner.png`` and so on.
        overwrite: Whether to replace existing files. The inputs of a ``Report`` are never replaced.
    """
    report = figures if isinstance(figures, Report) else Report(figures)
    paths = get_report_paths(figures, out)
    if _is_directory_output(Path(out)):
        create_directory(Path(out))
    with ExitStack() as stack:
        for path in paths:
            stack.enter_context(
                reserve_output(
                    path, overwrite=overwrite, inputs=report.inputs, input_hashes=report.input_hashes
                )
            )
        if paths == [Path(out)]:
            with write_atomically(out) as temporary, PdfPages(temporary) as pages:
                for figure in figures.values():
                    pages.savefig(figure)
        else:
            for path, figure in zip(paths, figures.values(), strict=True):
                save_figure(figure, path)
    return paths


def save_figure(figure: Figure, path: Path) -> None:
    """Write one figure atomically, in the format of the path's suffix."""
    with write_atomically(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=_DPI)
