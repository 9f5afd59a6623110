"""``sirenkit evidence``."""

import argparse

import sirenkit
from sirenkit.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    options.add_run_argument(parser)
    options.add_catalog_options(parser)
    options.add_fitted_model_option(parser)
    parser.add_argument("--config", metavar="FILE", help="the fit's settings, if they have a joint prior")
    parser.add_argument("--seed", type=int, default=0, help="the random seed of any annealing (default: 0)")
    options.add_flags(parser, "json", "quiet")


def run(args: argparse.Namespace) -> None:
    """Print ln Z."""
    fitted, model = sirenkit.load_run(args.run), args.model
    if args.config:
        model = sirenkit.configure(model or sirenkit.model(fitted.model().name), args.config).model
    result = sirenkit.evidence(
        fitted, *options.read_catalog(args), model, seed=args.seed, progress=not args.quiet
    )
    options.print_table(args, result)
