"""``sirenkit plot``."""

import argparse
from contextlib import nullcontext
from pathlib import Path

import sirenkit
from sirenkit._internal.files import reserve_output
from sirenkit.cli.options import add_bright_option, add_fitted_model_option, add_flags, read_catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("runs", nargs="+", metavar="RUN.nc", help="files from sirenkit fit, to be compared")
    text = "NAME.pdf for one file, NAME.png or NAME.svg for one per figure, or a directory (default: RUN.pdf)"
    parser.add_argument("--out", metavar="PATH", help=text)
    parser.add_argument("--label", action="append", metavar="TEXT", help="one per run (default: its file)")
    parser.add_argument("--parameters", metavar="A,B,...", help="the parameters of the corner plot")
    add_bright_option(parser)
    parser.add_argument("--events", metavar="FILE", help="the events that were fitted, for predictive checks")
    parser.add_argument("--injections", metavar="FILE", help="the injections that were fitted, with --events")
    add_fitted_model_option(parser)
    add_flags(parser, "overwrite")


def run(args: argparse.Namespace) -> None:
    """Draw the figures and print their files. An unconverged run gets diagnostics, and is an error."""
    from sirenkit.plots.report import get_report_paths  # slow, and not needed for --help

    if (args.events is None) != (args.injections is None):
        raise sirenkit.InputError("predictive checks need both --events and --injections")
    labels = args.label or args.runs
    if not len(labels) == len(set(labels)) == len(args.runs):
        raise sirenkit.InputError(f"{len(args.runs)} runs need as many different labels, not {labels}")
    runs = [sirenkit.load_run(file) for file in args.runs]
    out = args.out or Path(args.runs[0]).with_suffix(".pdf")
    (diagnostics_path,) = get_report_paths(["diagnostics-1"], out)  # the file that every report has
    inputs = [*args.runs, *args.bright, args.events, args.injections]
    reservation = reserve_output(diagnostics_path, overwrite=args.overwrite, inputs=inputs)
    # A new directory is made, and its files are reserved, only once there are figures to save.
    is_new_directory = diagnostics_path.parent == Path(out) and not Path(out).is_dir()
    with nullcontext() if is_new_directory else reservation:
        events, injections = (None, None) if args.events is None else read_catalog(args)
        keywords = {"parameters": args.parameters, "bright": sirenkit.read_bright_sirens(args.bright)}
        labelled_runs = dict(zip(labels, runs, strict=True)) if args.label else runs
        report = sirenkit.plot(
            labelled_runs, events=events, injections=injections, model=args.model, **keywords
        )
        print(*report.save(out, overwrite=args.overwrite), sep="\n")
    if failed := [f"{run.source} ({'; '.join(run.problems)})" for run in runs if run.problems]:
        raise sirenkit.ConvergenceError(f"only diagnostics were drawn for {', '.join(failed)}")
