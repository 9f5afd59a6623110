# data -> INPUT -> FITS -> CURRENT -> figures and numbers. docs/building.md explains each step.

import os
import re
import sys
from pathlib import Path

sys.path[:0] = [os.path.abspath("tools"), os.path.abspath("src/scripts")]
from build_mode import CURRENT, DATA_FILES, RECORD, BuildMode, ModeError

CLEANING = os.environ.get("SNAKEMAKE_RUN_TYPE") == "clean"
try:
    MODE = BuildMode.from_environment(os.environ)
    if not CLEANING:
        MODE.activate()
except ModeError as error:
    # Snakemake would print a traceback for any exception, even SystemExit.
    print(error, file=sys.stderr, flush=True)
    os._exit(1)

FITS = MODE.fits
INPUT = f"{FITS}/input"


# A short fit leaves cores idle while it compiles, so the preview runs several at once.
FIT_THREADS = 1 if MODE.preview else workflow.cores


include: "rules/common.smk"


def quoted(group):
    """Return the files in src/tex/output/GROUP that the manuscript quotes."""
    names = re.findall(rf"\\variable{{(output/{group}/[^}}]+)}}", Path("src/tex/ms.tex").read_text())
    return [f"src/tex/{name}" for name in sorted(set(names))]


# Inputs


if not MODE.preview:

    include: "rules/inputs.smk"


# Fits


include: "rules/gwtc3.smk"
include: "rules/simulated.smk"
include: "rules/ensembles.smk"
include: "rules/study.smk"


# What the manuscript reads


rule select_result:
    input:
        f"{FITS}/{{name}}",
    output:
        f"{CURRENT}/{{name}}",
    shell:
        "cp {input} {output}"


# Snakemake compares small files by content, so a stamp that was merely touched would not count as changed.
rule plotting_stamp:
    input:
        LIBRARY,
        "src/scripts/matplotlibrc",
        [f"src/scripts/{name}.py" for name in ("article", "gwtc3_fits", "lvk", "lvk_columns", "paths")],
    output:
        "src/data/plotting.stamp",
    shell:
        "cksum {input} > {output}"


rule tex_switch:
    input:
        [] if CLEANING else RECORD,
    output:
        "src/tex/output/mode.tex",
    params:
        value="true" if MODE.preview else "false",
        # A new commit recompiles the PDF, whose links name the commit.
        commit=config["git_sha"],
    shell:
        r"printf '\\preview%s\n' {params.value} > {output}"
