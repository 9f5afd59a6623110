"""``sirenkit fetch``."""

import argparse

import sirenkit
from sirenkit.cli.options import CHOICES_HINT, add_threshold_options, parse_thresholds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("catalogue", help=f"such as gwtc-3; {CHOICES_HINT}")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument(
        "--out", metavar="DIR", help="the output directory; a first run downloads 24 GB or more"
    )
    action.add_argument("--dry-run", action="store_true", help="list what would be downloaded, with its size")
    action.add_argument("--check-events", action="store_true", help="compare the list of events with GWOSC's")
    add_threshold_options(parser)
    text = "the analysis to read, such as C01:IMRPhenomXPHM; repeat for fallbacks, in order of preference"
    parser.add_argument("--label", action="append", default=[], metavar="NAME", help=text)
    parser.add_argument("--exclude", action="append", default=[], metavar="NAME,...", help="events to omit")
    text = "cosmology: the thresholds, excluded events and labels of the LVK's cosmology papers"
    parser.add_argument("--preset", metavar="NAME", help=text)
    parser.add_argument(
        "--samples", type=int, default=4000, metavar="N", help="keep at most N per event (default: 4000)"
    )
    parser.add_argument(
        "--store", metavar="DIR", help="the download cache (default: $SIRENKIT_STORE, or the user's cache)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace files that have other content")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def run(args: argparse.Namespace) -> None:
    """Fetch a catalogue, list its pending downloads, or check its events against GWOSC."""
    releases, thresholds = sirenkit.releases, parse_thresholds(args)
    options = {"labels": args.label, "exclude": args.exclude, "preset": args.preset}
    if args.check_events:
        if any(options.values()):
            raise sirenkit.InputError("--check-events takes no --label, --exclude or --preset")
        print(f"GWOSC's lists give the same {len(releases.check_event_list(args.catalogue))} events")
    elif args.dry_run:
        sizes = releases.list_pending_downloads(
            args.catalogue, thresholds=thresholds, store=args.store, **options
        )
        for name, size in (sizes | {"in all": sum(sizes.values())}).items():
            print(f"{size / 1e6:10,.1f} MB  {name}")
    else:
        paths = releases.fetch(
            args.catalogue,
            args.out,
            thresholds=thresholds,
            max_samples=args.samples,
            store=args.store,
            overwrite=args.overwrite,
            progress=not args.quiet,
            **options,
        )
        print(*paths, sep="\n")
