"""``sirenkit select``."""

import argparse
import json
from contextlib import ExitStack
from pathlib import Path

import sirenkit
from sirenkit._internal.files import create_directory, reserve_output, write_atomically
from sirenkit.cli.options import add_catalog_options, add_selection_option, read_catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    add_catalog_options(parser)
    add_selection_option(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="for events.h5 and injections.h5")
    parser.add_argument("--min-snr", type=float, metavar="X", help="the minimum network SNR, in every run")
    parser.add_argument("--max-far", type=float, metavar="X", help="the maximum false alarms per year")
    parser.add_argument("--runs", action="append", metavar="A,B,...", help="the runs, such as O3a,O3b")
    parser.add_argument("--min-gps-time", type=float, metavar="T", help="the earliest GPS time to keep")
    parser.add_argument("--max-gps-time", type=float, metavar="T", help="the latest GPS time to keep")
    parser.add_argument("--exclude", action="append", default=[], metavar="NAME,...", help="events to omit")
    parser.add_argument("--overwrite", action="store_true", help="replace the two files if they exist")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    """Cut both files, and print a summary. Neither file is replaced until both are written."""
    from sirenkit.catalog.matching import describe_selection  # slow, and not needed for --help

    all_events, all_injections = read_catalog(args)
    events, injections = sirenkit.select(
        all_events,
        all_injections,
        min_snr=args.min_snr,
        max_far_per_yr=args.max_far,
        runs=None if args.runs is None else ",".join(args.runs),
        min_gps_time=args.min_gps_time,
        max_gps_time=args.max_gps_time,
        exclude=",".join(args.exclude),
    )
    create_directory(Path(args.out))
    paths = [Path(args.out, name) for name in ("events.h5", "injections.h5")]
    inputs = (args.events, args.injections)
    with ExitStack() as stack:
        for path in paths:
            stack.enter_context(reserve_output(path, overwrite=args.overwrite, inputs=inputs))
        events_path, injections_path = (stack.enter_context(write_atomically(path)) for path in paths)
        sirenkit.write_events(events, events_path)
        sirenkit.write_injections(injections, injections_path)
    summary = {
        "events": len(events),
        "injections": len(injections.samples),
        "analysis_time_yr": injections.analysis_time_yr,
        "selection": describe_selection(events, injections),
        "frame": "detector",
    }
    text = (
        f"{len(events):,} of {len(all_events):,} events and {len(injections.samples):,} of "
        f"{len(all_injections.samples):,} injections, in {injections.analysis_time_yr:.4g} yr, "
        f"are in {args.out}\nSelection: {summary['selection']}; masses in the detector frame"
    )
    print(json.dumps(summary, indent=2) if args.json else text)
