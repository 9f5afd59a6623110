"""``sirenkit sources``."""

import argparse

import sirenkit
from sirenkit.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    options.add_run_argument(parser)
    options.add_catalog_options(parser)
    options.add_fitted_model_option(parser)
    options.add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    """Print each event's redshift and source-frame masses."""
    with options.report_table(args, "sources_figure", [args.run, args.events, args.injections]) as report_fn:
        report_fn(
            sirenkit.source_properties(sirenkit.load_run(args.run), *options.read_catalog(args), args.model)
        )
