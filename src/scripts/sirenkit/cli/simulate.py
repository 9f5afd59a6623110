"""``sirenkit simulate``."""

import argparse

import sirenkit
from sirenkit.cli.options import CHOICES_HINT, add_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("scenario", metavar="SCENARIO", help=f"a TOML file or a name; {CHOICES_HINT}")
    parser.add_argument("--out", required=True, metavar="DIR", help="the output directory, for the analyst")
    parser.add_argument("--seed", type=int, help="the random seed (default: a secret one)")
    parser.add_argument("--truth", metavar="FILE", help="the sealed truth file (default: DIR.truth.json)")
    add_flags(parser, "quiet")


def run(args: argparse.Namespace) -> None:
    """Simulate or resume, and print the output paths."""
    progress = not args.quiet
    result = sirenkit.simulate(args.scenario, args.out, seed=args.seed, truth=args.truth, progress=progress)
    print(f"{result.n_events} SIMULATED events and their injections are in {result.folder}")
    print(f"The truth is sealed in {result.truth}; keep it from the analyst")
    print(f"Its salted SHA-256 is {result.sha256}")
