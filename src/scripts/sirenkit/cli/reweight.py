"""``sirenkit reweight``."""

import argparse

import sirenkit
from sirenkit._internal.files import reserve_output
from sirenkit.cli import options
from sirenkit.cli.summary import format_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    options.add_run_argument(parser)
    parser.add_argument("--config", required=True, metavar="FILE", help="TOML with the new [priors]")
    parser.add_argument("--out", required=True, metavar="NEW.nc", help="the run file to write")
    options.add_plot_option(parser)
    options.add_flags(parser, "json")


def run(args: argparse.Namespace) -> None:
    """Reweight, save and summarise."""
    inputs = [args.run, args.config]
    with (
        reserve_output(args.out, overwrite=args.overwrite, inputs=inputs),
        options.reserve_plot(args, [*inputs, args.out]) as save_fn,
    ):
        old = sirenkit.load_run(args.run)
        new = sirenkit.reweight(old, args.config)
        new.save(args.out, overwrite=args.overwrite)
        save_fn("reweighting_figure", old, new)
    options.print_result(args, new.summary(), format_summary)
