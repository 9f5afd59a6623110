"""Draw the BGP's mass spectra and merger rate over the LVK's Power Law + Peak fit."""

import article
import lvk
import paths
from sirenkit import load_run

run = load_run(paths.current / "bgp.nc")
article.save(lvk.draw_comparison(run, "C0", "BGP"), "gwtc3_spectra")
