"""Draw the parametric fit at fixed cosmology over the LVK's."""

import article
import lvk
import paths
from sirenkit import load_run

run = load_run(paths.current / "plg-fixed.nc")
article.save(lvk.draw_comparison(run, "C1", "This work"), "gwtc3_parametric")
