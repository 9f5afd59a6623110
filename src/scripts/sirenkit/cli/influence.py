"""``sirenkit influence``."""

import argparse

import sirenkit
from sirenkit.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    options.add_run_argument(parser)
    parser.add_argument("--parameter", default="H0", metavar="NAME", help="a free scalar (default: H0)")
    options.add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    """Print each event's influence."""
    with options.report_table(args, "influence_figure", [args.run]) as report_fn:
        report_fn(sirenkit.influence(sirenkit.load_run(args.run), args.parameter))
