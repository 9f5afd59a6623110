"""Measure the true sources of a simulated catalogue again, with the scatter model, into DIRECTORY-remeasured.

Each source gets orientations and noise at random until it is detected. It is excluded if it never is.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from sirenkit.catalog import Events, Samples, write_events, write_injections
from sirenkit.simulation import Campaign, load_scenario, open_truth

MAX_ATTEMPTS = 100_000

directory, rng = Path(sys.argv[1]), np.random.default_rng(1)
truth = open_truth(f"{directory}.truth.json", directory)
sizes = {name: truth["scenario"][name] for name in ("samples_per_event", "n_injections")}
scenario = replace(load_scenario("mdc-quick"), **sizes)
detector, posteriors = scenario.instrument, {}

columns = (truth["sources"][key] for key in ("name", "m1_source", "m2_source", "z", "d_l_mpc"))
for name, m1, m2, z, d_l_mpc in zip(*columns, strict=True):
    masses = (m1 * (1 + z), m2 * (1 + z))
    latent_state, snr = detector.observe(
        rng, Samples(*np.outer([*masses, d_l_mpc, 1.0], np.ones(MAX_ATTEMPTS)))
    )
    for first in np.flatnonzero(snr >= detector.threshold)[:1]:
        posteriors[name] = detector.sample_posterior(
            rng, *masses, latent_state[first], snr[first], scenario.samples_per_event
        )

counts = np.full(len(posteriors), scenario.samples_per_event)
events = Events(tuple(posteriors), counts, Samples.join(list(posteriors.values())), simulated=True)
write_events(events, f"{directory}-remeasured/events.h5")
write_injections(Campaign.observe(scenario, 0).injections(), f"{directory}-remeasured/injections.h5")
