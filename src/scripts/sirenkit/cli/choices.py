"""``sirenkit choices``. The lists are slow to import, so the other commands' help points here."""

import argparse
import textwrap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare no options."""


def run(args: argparse.Namespace) -> None:
    """Print each list."""
    from sirenkit.catalog.priors import PRIOR_HELP
    from sirenkit.populations.registry import MODEL_NAMES
    from sirenkit.releases import CATALOGS
    from sirenkit.simulation import SCENARIOS

    lists = {
        "Models, for fit, loglike and ensemble": MODEL_NAMES,
        "Scenarios, for simulate and ensemble": ", ".join(SCENARIOS),
        "Catalogues, for fetch": ", ".join(CATALOGS),
        "Priors of samples, for convert": PRIOR_HELP,
    }
    wrapper = textwrap.TextWrapper(80, "  ", "  ", break_on_hyphens=False)
    print("\n\n".join(f"{title}:\n{wrapper.fill(names)}" for title, names in lists.items()))
