# A workflow of the ensembles alone, for `make ensembles`. The article's own then finds them finished.
# It needs a current Snakemake: showyourwork pins 7.15.2, and SLURM support came later.

import os
import sys

sys.path[:0] = [os.path.abspath("tools"), os.path.abspath("src/scripts")]
from build_mode import BuildMode

MODE = BuildMode.from_environment(os.environ)
FITS = MODE.fits


include: "common.smk"
include: "ensembles.smk"


rule all:
    default_target: True
    input:
        [list_fit_batches(case, fit) for case, fit in study.list_ensembles(MODE.preview)],
        [list_check_batches(case) for case in study.get_check_multiples(MODE.preview)],
