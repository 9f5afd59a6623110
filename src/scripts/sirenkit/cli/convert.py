"""``sirenkit convert``."""

import argparse
import os
from typing import Any

import sirenkit
from sirenkit._internal.files import reserve_output
from sirenkit.cli.options import CHOICES_HINT, add_threshold_options, parse_thresholds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    subparsers = parser.add_subparsers(required=True, dest="input_type")
    formats = "PESummary, GWTC-1, bilby and PyCBC files, tables and events files"
    events = subparsers.add_parser("events", help=formats)
    add = events.add_argument
    add("files", nargs="+", metavar="FILE")
    add("--label", action="append", help="the analysis to read; repeat for fallbacks (default: Mixed)")
    add("--prior", help=f"for files that record none, such as euclidean or source-frame; {CHOICES_HINT}")
    add("--samples", type=int, metavar="N", help="keep at most N of each event (default: all)")

    injections = subparsers.add_parser("injections", help="an LVK or gwpopulation injection file, or a table")
    add = injections.add_argument
    add("files", nargs=1, metavar="FILE")
    add_threshold_options(injections)
    add("--search", action="append", help="a search to use; repeat for more (default: all)")
    add("--total-generated", type=float, metavar="N", help="for a table: the number drawn")
    add("--analysis-time-yr", type=float, metavar="T", help="for a table: the time covered")
    add("--prior", help="for a table whose columns are ambiguous: column or column-q")
    cosmology_help = "of a gwpopulation file's redshifts (default: the LVK's, 67.9 0.3065)"
    add("--cosmology", type=float, nargs=2, metavar=("H0", "OM0"), help=cosmology_help)

    for add in (events.add_argument, injections.add_argument):
        add("--frame", choices=("detector", "source"), help="the frame of a bare mass_1, if it is ambiguous")
        add("--ignore-column", action="append", metavar="NAME", help="skip this column; repeat for more")
        add("--weight-column", metavar="NAME", help="apply this column as the rows' weights")
        add("--out", required=True, metavar="FILE.h5", help="the file to write")
        add("--overwrite", action="store_true", help="replace that file if it exists")


def run(args: argparse.Namespace) -> None:
    """Convert the files, and print how each was read."""
    # pyarrow's default allocator reserves 1 GB of address space, which counts against `ulimit -v`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    options = {"prior": args.prior, "frame": args.frame, "weight_column": args.weight_column}
    convert_fn = _convert_events if args.input_type == "events" else _convert_injections
    with reserve_output(args.out, overwrite=args.overwrite, inputs=args.files):
        report = convert_fn(args, **options, ignore_columns=args.ignore_column or ())
    print(report)


def _convert_events(args: argparse.Namespace, **options: Any) -> str:
    events = sirenkit.import_events(args.files, labels=args.label or (), max_samples=args.samples, **options)
    sirenkit.write_events(events, args.out)
    lines = []
    for name, count in zip(events.names, events.counts, strict=True):
        details = (events.provenance[name].get(key) for key in ("source_label", "source_prior"))
        lines.append(", ".join([f"{name}: {count:,} samples", *filter(None, details)]))
    return "\n".join(lines)


def _convert_injections(args: argparse.Namespace, **options: Any) -> str:
    injections = sirenkit.import_injections(
        args.files[0],
        thresholds=parse_thresholds(args),
        searches=args.search or (),
        total_generated=args.total_generated,
        analysis_time_yr=args.analysis_time_yr,
        cosmology=args.cosmology,
        **options,
    )
    sirenkit.write_injections(injections, args.out)
    counts = f"{len(injections.samples):,} found of {injections.total_generated:,.0f}"
    report = f"{counts} in {injections.analysis_time_yr:.4g} yr"
    return ", ".join(filter(None, [report, injections.provenance.get("source_prior")]))
