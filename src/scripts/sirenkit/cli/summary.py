"""``sirenkit summary``."""

import argparse
from typing import Any

import sirenkit
from sirenkit.cli.options import add_bright_option, add_flags, print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("run", metavar="RUN.nc", help="a file from sirenkit fit")
    add_flags(parser, "json")
    add_bright_option(parser)


def format_summary(summary: dict[str, Any]) -> str:
    """Return a run's summary as a text table."""
    from sirenkit.results.bright import format_siren_names  # slow, and not needed for --help

    rows = {name: row for name, row in summary.items() if isinstance(row, dict) and "median" in row}
    width = max(map(len, ["parameter", *rows]))
    lines = [
        f"Model {summary['model']}" + (", fitted to SIMULATED data" if summary["simulated"] else ""),
        "{events:,} events with masses in the {frame} frame; selection: {selection}".format(**summary),
        f"{'parameter':{width}} {'median':>10} {'16%':>10} {'84%':>10} {'ESS':>7} {'R-hat':>6}",
    ]
    template = "{median:10.4g} {low:10.4g} {high:10.4g} {ess:7.0f} {rhat:6.3f}"
    lines += [f"{name:{width}} {template.format(**row)}" for name, row in rows.items()]
    if h0 := summary.get("combined"):
        template = "H0 with {}: mode {mode:{spec}}, shortest 68% {low:{spec}} to {high:{spec}}"
        spec = ".1f" if h0["high"] - h0["low"] > 2 else ".2f"
        lines.append(template.format(format_siren_names(summary["bright_sirens"]), spec=spec, **h0))
    for name, row in summary.get("combined_cosmology", {}).items():
        template = "{} with {}: median {median:.4g}, equal-tailed 68% {low:.4g} to {high:.4g}"
        lines.append(template.format(name, format_siren_names(summary["bright_sirens"]), **row))
    checks = (
        "{chains} chains, {divergences} divergences, greatest R-hat {max_rhat:.3f}, "
        "reweighting efficiency {reweighting_efficiency:.2f}\n"
        "Effective samples at worst: {min_event_neff:.1f} for an event, "
        "{min_injection_neff_per_detection:.1f} injections per detection\n"
        "Variance of ln L: median {median_log_likelihood_variance:.2f}, "
        "greatest {max_log_likelihood_variance:.2f}"
    )
    if summary["smooth_selection"]:
        checks += (
            "\nWithout smoothing: {raw_sums[min_injection_neff_per_detection]:.1f} injections per detection; "
            "variance median {raw_sums[median_log_likelihood_variance]:.2f}, "
            "greatest {raw_sums[max_log_likelihood_variance]:.2f}"
        )
    if summary["monte_carlo_shift"] and summary["raw_sums"]:
        checks += (
            "\nMonte Carlo error of {monte_carlo_shift[parameter]}, included above, in standard deviations: "
            "{monte_carlo_shift[from_samples]:.2f} from samples, "
            "{monte_carlo_shift[from_injections]:.2f} from injections"
        )
    return "\n".join([*lines, checks.format(**summary), *(f"Note: {note}" for note in summary["notes"])])


def run(args: argparse.Namespace) -> None:
    """Print the summary."""
    bright = sirenkit.read_bright_sirens(args.bright)
    print_result(args, sirenkit.load_run(args.run).summary(bright), format_summary)
