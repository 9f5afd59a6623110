"""``sirenkit export``."""

import argparse

import sirenkit
from sirenkit.cli.options import add_fitted_model_option, add_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("run", metavar="RUN.nc", help="a converged run from sirenkit fit")
    parser.add_argument("--out", required=True, metavar="FILE.h5", help="the file to write")
    parser.add_argument("--redshift", type=float, default=0.0, metavar="Z", help="of the masses (default: 0)")
    text = "the end of the rate's redshift grid (default: 1.5)"
    parser.add_argument("--max-redshift", type=float, default=1.5, metavar="Z", help=text)
    parser.add_argument("--no-rates", action="store_true", help="write only the draws and the metadata")
    add_fitted_model_option(parser)
    add_flags(parser, "overwrite")


def run(args: argparse.Namespace) -> None:
    """Export the run, and print the output path."""
    result = sirenkit.load_run(args.run)
    keywords = {
        "model": args.model,
        "rates": not args.no_rates,
        "z": args.redshift,
        "z_max": args.max_redshift,
    }
    sirenkit.export_popsummary(result, args.out, overwrite=args.overwrite, **keywords)
    print(args.out + (" (from SIMULATED data)" if result.record["simulated"] else ""))
