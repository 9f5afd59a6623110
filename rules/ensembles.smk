# The slow part of the study that src/scripts/study.py lists, in batches of catalogues.
# Both the article's workflow and the cluster's run these rules, so they must suit Snakemake 7 and 9.

from functools import cache

import study

STUDY = f"{FITS}/study"

# Catalogues in a job. The fits in one job share compiled code and injections, so by default it has them all.
FIT_BATCH = int(config.get("batch", MODE.ensemble_size))
CHECK_BATCH = 20


def get_persistent_directory(name, settings, code):
    """Return a directory that persists after an interrupted job, named by the hash of its code and settings."""
    return f"{STUDY}/{name}.{hash_code([*code, 'environment.yml'], settings)}"


@cache
def get_runs_directory(case, fit):
    settings = [study.format_scenario(case, MODE.preview), study.format_settings(fit, MODE.preview), study.FITS[fit].model]
    return get_persistent_directory(f"runs/{case}.{fit}", settings, ENSEMBLE_CODE)


def list_batches(size, batch):
    return [f"{first}-{min(first + batch, size) - 1}" for first in range(0, size, batch)]


def list_fit_batches(case, fit):
    return [f"{get_runs_directory(case, fit)}/{batch}.done" for batch in list_batches(MODE.ensemble_size, FIT_BATCH)]


def list_check_batches(case):
    verdicts_directory = get_persistent_directory(f"verdicts/{case}", [study.format_scenario(case, MODE.preview)], VERDICT_CODE)
    size = MODE.ensemble_size * study.get_check_multiples(MODE.preview)[case]
    return [f"{verdicts_directory}/{batch}.jsonl" for batch in list_batches(size, CHECK_BATCH)]


def list_catalog_indices(wildcards):
    return list(range(int(wildcards.first), int(wildcards.last) + 1))


def build_runtime_fn(minutes_per_catalog):
    """Return a function for a job's time limit in minutes, which grows with every attempt."""
    return lambda wildcards, attempt: attempt * (10 + minutes_per_catalog * len(list_catalog_indices(wildcards)))


FIT_JOB = f"{STUDY}/runs/{{case,[^./]+}}.{{fit,[^./]+}}.{{key,[0-9a-f]+}}/{{first,[0-9]+}}-{{last,[0-9]+}}"
CHECK_JOB = f"{STUDY}/verdicts/{{case,[^./]+}}.{{key,[0-9a-f]+}}/{{first,[0-9]+}}-{{last,[0-9]+}}"


# The runs are not declared as outputs, as Snakemake would delete those of a job that fails.
rule fit_batch:
    output:
        touch(f"{FIT_JOB}.done"),
        scenario=f"{FIT_JOB}.scenario.toml",
        settings=f"{FIT_JOB}.settings.toml",
    params:
        runs_directory=lambda wildcards: get_runs_directory(wildcards.case, wildcards.fit),
        indices=list_catalog_indices,
        model=lambda wildcards: study.FITS[wildcards.fit].model,
        scenario=lambda wildcards: study.format_scenario(wildcards.case, MODE.preview),
        settings=lambda wildcards: study.format_settings(wildcards.fit, MODE.preview),
    resources:
        runtime=build_runtime_fn(15),
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
    # These jobs are long and single-threaded, so they start first and leave no core idle at the end.
    priority: 1
    shell:
        "printf %s {params.scenario:q} > {output.scenario}; "
        "printf %s {params.settings:q} > {output.settings}; "
        "python -m sirenkit ensemble {output.scenario} --model {params.model} --config {output.settings} "
        "--only {params.indices} --out {params.runs_directory} --quiet"


rule check_batch:
    output:
        verdicts=f"{CHECK_JOB}.jsonl",
        scenario=f"{CHECK_JOB}.toml",
    params:
        indices=list_catalog_indices,
        scenario=lambda wildcards: study.format_scenario(wildcards.case, MODE.preview),
    resources:
        runtime=build_runtime_fn(1),
        mem_mb=lambda wildcards, attempt: 2000 * attempt,
    shell:
        "printf %s {params.scenario:q} > {output.scenario}; "
        "python src/scripts/check_ensemble.py {output.scenario} {params.indices} > {output.verdicts}"
