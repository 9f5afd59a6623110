"""Write simulated stand-ins for the four GWTC-3 files into a directory. Only the preview uses them."""

import sys
from pathlib import Path

import numpy as np

import sirenkit
from lvk_columns import LVK_COLUMNS
from sirenkit.catalog import BrightSiren, write_bright_siren, write_events, write_injections
from sirenkit.catalog.formats import hdf5
from sirenkit.simulation import GWTC3_LIKE as TRUTH
from sirenkit.simulation import Survey

directory, rng = Path(sys.argv[1]), np.random.default_rng(0)

survey = Survey(n_events=30, samples_per_event=600, n_injections=15_000)
events, injections = survey.simulate(sirenkit.model("plg"), TRUTH, seed=0)
write_events(events, directory / "events.h5")
write_injections(injections, directory / "injections.h5")

siren = BrightSiren(
    "stand-in", rng.lognormal(np.log(40), 0.15, 4000), 40 * TRUTH["H0"], 170.0, simulated=True
)
write_bright_siren(siren, directory / "GW170817_GWTC-1.hdf5")

# In place of the LVK's posterior, the truth with a scatter of 10%, under the LVK's names.
with hdf5.open_for_writing(directory / "lvk_powerlawpeak.h5", simulated=True) as file:
    for name, value in TRUTH.items():
        file[f"hyperposterior/{LVK_COLUMNS.get(name, name)}"] = value * rng.lognormal(0, 0.1, 200)
