# The fits to GWTC-3, which src/scripts/gwtc3_fits.py lists, and the numbers quoted from them.

import gwtc3_fits

GWTC3_FITS = gwtc3_fits.get_all_fits(MODE.preview)
GWTC3_NAMES = "|".join(GWTC3_FITS)

if MODE.preview:

    rule gwtc3_stand_in:
        input:
            "src/scripts/lvk_columns.py",
            script="src/scripts/gwtc3_stand_in.py",
        output:
            [f"{INPUT}/{name}" for name in DATA_FILES],
        params:
            code=hash_code(SIMULATION_CODE),
        shell:
            "python {input.script} {INPUT}"


# Settings are parameters, not inputs, so that editing one fit reruns no other.
rule gwtc3_fit:
    input:
        events=f"{INPUT}/events.h5",
        injections=f"{INPUT}/injections.h5",
    output:
        run=f"{FITS}/{{fit}}.nc",
        settings=f"{FITS}/{{fit}}.toml",
    wildcard_constraints:
        fit=GWTC3_NAMES,
    params:
        code=hash_code(FIT_CODE),
        model=lambda wildcards: GWTC3_FITS[wildcards.fit].model,
        settings=lambda wildcards: GWTC3_FITS[wildcards.fit].settings,
    threads: FIT_THREADS
    shell:
        "printf %s {params.settings:q} > {output.settings}; "
        "python -m sirenkit fit --events {input.events} --injections {input.injections} "
        "--model {params.model} --config {output.settings} --out {output.run}"


# Stands for all of these in showyourwork.yml, which cannot depend on the mode.
rule gwtc3_results:
    input:
        [f"{CURRENT}/{name}.nc" for name in GWTC3_FITS],
        [f"{CURRENT}/input/{name}" for name in DATA_FILES],
    output:
        "src/data/gwtc3.stamp",
    shell:
        "cksum {input} > {output}"


rule gwtc3_quotes:
    input:
        "src/data/plotting.stamp",
        "src/data/gwtc3.stamp",
        script="src/scripts/quotes/gwtc3.py",
    output:
        quoted("gwtc3"),
    shell:
        "python {input.script}"
