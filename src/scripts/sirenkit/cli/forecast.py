"""``sirenkit forecast``."""

import argparse

import sirenkit
from sirenkit.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    options.add_run_argument(parser)
    text = "O3, O4, A+, ET, CE or ET+CE, or a scenario or its file, whose instrument is used"
    parser.add_argument("--network", required=True, metavar="NAME", help=text)
    parser.add_argument(
        "--years", type=float, default=1.0, metavar="T", help="the observing time (default: 1)"
    )
    text = "how many to measure for the precision of H0 (default: 300)"
    parser.add_argument("--simulated-events", type=int, default=300, metavar="N", help=text)
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")
    options.add_fitted_model_option(parser)
    options.add_table_options(parser)
    options.add_flags(parser, "quiet")


def run(args: argparse.Namespace) -> None:
    """Print the forecast."""
    settings = {"simulated_events": args.simulated_events, "seed": args.seed, "progress": not args.quiet}
    with options.report_table(args, "forecast_figure", [args.run]) as report_fn:
        report_fn(
            sirenkit.forecast(sirenkit.load_run(args.run), args.network, args.years, args.model, **settings)
        )
