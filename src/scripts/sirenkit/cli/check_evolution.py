"""``sirenkit check-evolution``."""

import argparse

import sirenkit
from sirenkit.cli import options

_DRIFT_DESCRIPTIONS = {
    "low_mass_shift": "features at low mass move up",
    "middle_mass_shift": "features at middle mass move up",
    "high_mass_shift": "features at high mass move up",
    "mass_slope": "the spectrum tilts to high mass",
    "mass_ratio": "masses become more equal",
    "all_masses": "all masses grow alike",
}
_DRIFT_UNITS = {"mass_slope": "the power of m1", "mass_ratio": "d ln(density) / dq"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    options.add_catalog_options(parser)
    options.add_selection_option(parser)
    h0_text = "H0 in km/s/Mpc, if known: this reveals a drift of all masses alike (default: 10,250)"
    for flag, text in ("--h0", h0_text), ("--om0", "Om0, if known (default: 0.1,0.9)"):
        parser.add_argument(flag, type=options.parse_numbers, metavar="LOW[,HIGH]", help=text)
    options.add_flags(parser, "json")


def _format_result(check: "sirenkit.EvolutionCheck") -> str:
    from sirenkit.evolution.check import describe_limits  # slow, and not needed for --help

    limits_text = describe_limits(check.drift_limits, check.h0_bias_limits)
    h0, om0 = (" to ".join(f"{x:g}" for x in sorted(set(pair))) for pair in (check.h0_range, check.om0_range))
    lines = [
        ("Evolution detected: " if check.evolution_detected else "No evolution detected, but ")
        + limits_text.replace(", which", ",\nwhich"),
        f"Tested {check.events} {'SIMULATED ' * check.simulated}events, for H0 {h0} and Om0 {om0}",
        f"Selection: {check.selection}; masses in the {check.frame} frame",
        f"Statistic {check.statistic:.1f}, p-value {check.p_value:.2g} (threshold {check.threshold:g})",
        "Each drift's evidence alone, in standard deviations, and its 90% limits per unit of ln(1 + z)",
        f"  {'At higher redshift':32} {'Evidence':25} Limits (all but the last are additional to it)",
    ]
    for kind, sigmas in check.drifts.items():
        evidence = "not tested: H0 absorbs it" if sigmas is None else f"{sigmas:+.1f}"
        low, high = ("no limit" if x is None else f"{x:+.2f}" for x in check.drift_limits[kind])
        unit = _DRIFT_UNITS.get(kind, "ln m")
        lines.append(f"  {_DRIFT_DESCRIPTIONS[kind]:32} {evidence:25} {low} to {high} in {unit}")
    return "\n".join([*lines, *(f"Note: {note}" for note in check.notes if note != limits_text)])


def run(args: argparse.Namespace) -> None:
    """Print the result of the test. The exit status is 0 even if evolution is detected."""
    from sirenkit.catalog.formats.native import check_size_limits  # slow, and not needed for --help

    check_size_limits(args.events, "this test", events=sirenkit.evolution.MAX_EVENTS)
    keywords = {name: bounds for name in ("h0", "om0") if (bounds := getattr(args, name)) is not None}
    check = sirenkit.check_evolution(*options.read_catalog(args), **keywords)
    options.print_result(args, check.summary(), lambda _: _format_result(check))
