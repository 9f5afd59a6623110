"""Test some catalogues of a SCENARIO for evolution, with the cosmology free and known.

The other arguments are their indices. Each gets a line of JSON, with null where the test gave no verdict.
"""

import json
import sys

import sirenkit
from sirenkit.ensemble import SimulatedCatalog, build_simulator
from sirenkit.simulation import load_scenario

H0_TOLERANCE, OM0_TOLERANCE = 0.07, 0.05  # relative and absolute, as for GWTC-3


def check_catalog(catalog: SimulatedCatalog) -> dict[str, bool | None]:
    """Return whether evolution is detected, with the cosmology free and known."""
    h0, om0 = catalog.truth["H0"], catalog.truth["Om0"]
    known = {
        "h0": (h0 * (1 - H0_TOLERANCE), h0 * (1 + H0_TOLERANCE)),
        "om0": (om0 - OM0_TOLERANCE, om0 + OM0_TOLERANCE),
    }
    verdicts: dict[str, bool | None] = {}
    for name, limits in (("free", {}), ("known", known)):
        try:
            verdicts[name] = sirenkit.check_evolution(
                catalog.events, catalog.injections, **limits
            ).evolution_detected
        except sirenkit.SirenkitError as error:
            print(f"A catalogue has no verdict with the cosmology {name}: {error}", file=sys.stderr)
            verdicts[name] = None
    return verdicts


simulate_fn = build_simulator(load_scenario(sys.argv[1]))
for index in sys.argv[2:]:
    print(json.dumps(check_catalog(simulate_fn(int(index)))))
