"""``sirenkit compare``."""

import argparse

import sirenkit
from sirenkit.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("runs", nargs="+", metavar="RUN.nc", help="converged runs of one catalogue")
    text = "the {} that were fitted, to measure the evidence of a run that stores none"
    for name in ("events", "injections"):
        parser.add_argument(f"--{name}", metavar="FILE", help=text.format(name))
    options.add_table_options(parser)
    options.add_flags(parser, "quiet")


def run(args: argparse.Namespace) -> None:
    """Print the ranking."""
    if (args.events is None) != (args.injections is None):
        raise sirenkit.InputError("--events and --injections go together")
    with options.report_table(
        args, "comparison_figure", [*args.runs, args.events, args.injections]
    ) as report_fn:
        catalog = (None, None) if args.events is None else options.read_catalog(args)
        report_fn(sirenkit.compare(map(sirenkit.load_run, args.runs), *catalog, progress=not args.quiet))
