"""``sirenkit ensemble``."""

import argparse
from typing import Any

import sirenkit
from sirenkit.cli.options import add_flags, add_model_options, load_config, print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("scenario", metavar="SCENARIO", help="a name or TOML file, as for simulate")
    add_model_options(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="the output directory for the runs")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--size", type=int, default=10, help="the number of catalogues (default: 10)")
    text = "fit only these catalogues, counted from 0, as one of many jobs, and print no summary"
    group.add_argument("--only", type=int, nargs="+", metavar="N", help=text)
    parser.add_argument("--seed", type=int, default=0, help="the first catalogue's seed (default: 0)")
    text = "the parameter to summarise (default: H0, or Xi0 or w0 if H0 is fixed)"
    parser.add_argument("--parameter", metavar="NAME", help=text)
    add_flags(parser, "json", "quiet")


def _format_summary(summary: dict[str, Any]) -> str:
    header = (
        "Model {model} on {catalogues} SIMULATED catalogues, of which {converged} converged\n"
        "Events: {events[min]:,} to {events[max]:,} each; selection: {selection}; frame: {frame}\n"
        "Bias of the median of {parameter}: {bias[mean]:+{spec}} +- {bias[error]:{spec}}\n"
        "Half-width of its 68% interval: {precision[mean]:{spec}} +- {precision[error]:{spec}}"
    )
    lines = [header.format(**summary, spec=".1%" if summary["relative"] else ".3g")]
    for level, coverage in summary["coverage"].items():
        lines.append(f"The {level}% interval holds the truth in {coverage['count']} of {coverage['of']}")
    lines += [f"Catalogue {index} gave no run: {cause}" for index, cause in summary["refused"].items()]
    return "\n".join(lines)


def run(args: argparse.Namespace) -> None:
    """Fit the catalogues that are missing, and summarise all."""
    keywords = {"size": args.size, "seed": args.seed, "only": args.only, "progress": not args.quiet}
    ensemble = sirenkit.fit_ensemble(args.scenario, load_config(args), args.out, **keywords)
    if args.only is None:
        print_result(args, ensemble.summary(args.parameter), _format_summary)
