"""Options that several commands share, and the functions that read them."""

import argparse
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sirenkit
from sirenkit._internal.files import reserve_output

CHOICES_HINT = "`sirenkit choices` lists them"


def add_flags(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add any of the flags ``json``, ``quiet`` and ``overwrite``."""
    texts = {"json": "print one JSON object", "quiet": "show no progress", "overwrite": "replace the output"}
    for name in names:
        parser.add_argument(f"--{name}", action="store_true", help=texts[name])


def print_result(args: argparse.Namespace, result: dict[str, Any], format_fn: Callable[..., str]) -> None:
    """Print ``result`` as JSON if ``--json`` is given, and otherwise print ``format_fn(result)``."""
    print(json.dumps(result, indent=2) if args.json else format_fn(result))


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    """Add the argument that names one run."""
    parser.add_argument("run", metavar="RUN.nc", help="a converged run from sirenkit fit")


def add_fitted_model_option(parser: argparse.ArgumentParser) -> None:
    """Add the option that gives a run's model, which its file never causes to be imported."""
    parser.add_argument(
        "--model", metavar="FILE.py:NAME", help="the model that was fitted, if it is your own"
    )


def add_plot_option(parser: argparse.ArgumentParser) -> None:
    """Add the options that ``reserve_plot`` reads."""
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw a figure, as PDF, PNG or SVG")
    add_flags(parser, "overwrite")


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that ``report_table`` reads."""
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print one JSON object")
    formats.add_argument("--latex", action="store_true", help="print a LaTeX table")
    add_plot_option(parser)


def print_table(args: argparse.Namespace, result: "sirenkit.Result") -> None:
    """Print a result as JSON, LaTeX or text."""
    format_fn = result.table.format_latex if getattr(args, "latex", False) else result.table.format_text
    print_result(args, result, lambda _: format_fn())


@contextmanager
def reserve_plot(args: argparse.Namespace, inputs: list[Any]) -> Iterator[Callable[..., None]]:
    """Reserve any ``--plot``, and yield a function that saves ``sirenkit.plots.NAME(*arguments)`` there."""
    if args.plot is None:
        yield lambda *_: None
        return
    import matplotlib  # slow, like the next

    from sirenkit.plots.report import FORMATS, NO_TEX, save_figure

    if args.plot.suffix.lower() not in FORMATS:
        raise sirenkit.InputError(f"{args.plot}: must end in one of {', '.join(FORMATS)}")
    with reserve_output(args.plot, overwrite=args.overwrite, inputs=inputs), matplotlib.rc_context(NO_TEX):
        yield lambda name, *arguments: save_figure(getattr(sirenkit.plots, name)(*arguments), args.plot)


@contextmanager
def report_table(
    args: argparse.Namespace, figure_name: str, inputs: list[Any]
) -> Iterator[Callable[..., None]]:
    """Yield a function that prints a result, and draws it if ``--plot`` is given."""

    def report(result: "sirenkit.Result") -> None:
        print_table(args, result)
        save_fn(figure_name, result)

    with reserve_plot(args, inputs) as save_fn:
        yield report


def parse_numbers(text: str) -> list[float]:
    """Return the numbers of a comma-separated list."""
    try:
        return [float(part) for part in text.split(",") if part.strip()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected comma-separated numbers, not {text!r}") from None


def add_bright_option(parser: argparse.ArgumentParser) -> None:
    """Add the option that names the files of bright sirens."""
    text = "combine with the bright sirens of a TOML file, or with GW170817_GWTC-1.hdf5; repeat for more"
    parser.add_argument("--bright", action="append", default=[], metavar="FILE", help=text)


def add_catalog_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that ``read_catalog`` reads."""
    parser.add_argument("--events", required=True, metavar="FILE", help="the events' posterior samples")
    parser.add_argument("--injections", required=True, metavar="FILE", help="the found injections")


def add_selection_option(parser: argparse.ArgumentParser) -> None:
    """Add the option that states a selection which the injections do not record."""
    keys = "min_snr=X, max_far_per_yr=X, min_snr_o1_o2=X, runs=A,B, min_gps_time=T and max_gps_time=T"
    text = f"how the injections were cut, if their file does not record it: any of {keys}"
    parser.add_argument("--injection-selection", nargs="+", metavar="KEY=VALUE", help=text)


def _parse_selection(entries: list[str]) -> "sirenkit.Selection":
    from sirenkit._internal.validation import parse_settings  # slow, and not needed for --help

    values: dict[str, object] = {}
    for entry in " ".join(entries).split():
        key, _, text = entry.partition("=")
        if key in values:
            raise sirenkit.InputError(f"--injection-selection: {key} is given twice")
        try:
            values[key] = text.split(",") if key.lower() == "runs" else float(text)
        except ValueError:
            raise sirenkit.InputError(f"--injection-selection: expected KEY=NUMBER, not {entry!r}") from None
    return parse_settings(sirenkit.Selection, values, "--injection-selection:")


def read_catalog(args: argparse.Namespace) -> "tuple[sirenkit.Events, sirenkit.Injections]":
    """Read the files of ``--events`` and ``--injections``."""
    entries = getattr(args, "injection_selection", None)
    selection = _parse_selection(entries) if entries else None
    return sirenkit.read_events(args.events), sirenkit.read_injections(args.injections, selection=selection)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that ``load_config`` reads."""
    parser.add_argument(
        "--model",
        required=True,
        metavar="NAME",
        help=f"such as bgp, plg+chi-eff or FILE.py:NAME; {CHOICES_HINT}",
    )
    parser.add_argument("--mass-edges", type=parse_numbers, metavar="A,B,...", help="source-frame, in Msun")
    text = "the parameters of plg-evolving that drift with redshift, such as mu_g,sigma_g (default: all)"
    parser.add_argument("--drift", type=lambda x: x.replace(",", " ").split(), metavar="NAME,...", help=text)
    parser.add_argument("--config", metavar="FILE", help="TOML with [priors], [bins], [sampler] and [guards]")


def load_config(args: argparse.Namespace) -> "sirenkit.Config":
    """Return the model and the settings of its fit."""
    return sirenkit.configure(args.model, args.config, mass_edges=args.mass_edges, drift=args.drift)


def add_threshold_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that ``parse_thresholds`` reads."""
    parser.add_argument("--max-far", type=float, metavar="X", help="false alarms a year from O3 (default: 1)")
    parser.add_argument("--min-snr", type=float, metavar="X", help="network SNR, in O1 and O2 (default: 10)")


def parse_thresholds(args: argparse.Namespace) -> "sirenkit.Thresholds | None":
    """Return the thresholds, or None if neither is given."""
    values = {"max_far_per_yr": args.max_far, "min_snr": args.min_snr}
    values = {name: value for name, value in values.items() if value is not None}
    return sirenkit.Thresholds(**values) if values else None
