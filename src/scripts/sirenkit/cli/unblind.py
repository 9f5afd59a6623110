"""``sirenkit unblind``."""

import argparse
from typing import Any

import sirenkit
from sirenkit.cli.options import add_flags, print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("run", metavar="RUN.nc", help="a converged fit of the challenge's files")
    parser.add_argument("--truth", required=True, metavar="FILE", help="the sealed truth")
    parser.add_argument("--commitment", required=True, metavar="PATH", help="the file or its directory")
    add_flags(parser, "json")


def _format_report(report: dict[str, Any]) -> str:
    width = max(map(len, ["parameter", *report["parameters"]]))
    lines = [
        "The truth matches its hash {sha256}".format(**report),
        "{events} events SIMULATED from {true_model}, fitted with {fitted_model}".format(**report),
        "Selection: {selection}; frame: {frame}".format(**report),
        f"{'parameter':{width}}     truth    median       16%       84%     bias P(< truth)",
    ]
    for name, row in report["parameters"].items():
        values = " ".join(f"{row[key]:9.4g}" for key in ("truth", "median", "low", "high"))
        bias = f"{row['bias']:+.3g}" if row["relative_bias"] is None else f"{row['relative_bias']:+.0%}"
        lines.append(f"{name:{width}} {values} {bias:>8} {row['share_below_truth']:10.3f}")
    return "\n".join(lines)


def run(args: argparse.Namespace) -> None:
    """Verify the truth, and print the bias of each parameter."""
    report = sirenkit.unblind(sirenkit.load_run(args.run), args.truth, args.commitment)
    print_result(args, report, _format_report)
