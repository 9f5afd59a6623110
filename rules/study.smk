# The results of the ensembles, the tests of GWTC-3 for evolution, and the numbers quoted from both.


rule ensemble:
    input:
        lambda wildcards: list_fit_batches(wildcards.case, wildcards.fit),
    output:
        f"{STUDY}/{{case}}.{{fit}}.txt",
    params:
        code=hash_code(ENSEMBLE_CODE),
        runs_directory=lambda wildcards: get_runs_directory(wildcards.case, wildcards.fit),
        size=MODE.ensemble_size,
    wildcard_constraints:
        case="|".join(study.CASES),
        fit="|".join(study.FITS),
    shell:
        "echo {params.runs_directory} {params.size} > {output}"


rule check_ensemble:
    input:
        batches=lambda wildcards: list_check_batches(wildcards.case),
    output:
        f"{STUDY}/checks/{{case}}.json",
    wildcard_constraints:
        case="|".join(study.CASES),
    params:
        code=hash_code(VERDICT_CODE),
    shell:
        'echo "[$(cat {input.batches} | paste -s -d , -)]" > {output}'


rule check_gwtc3:
    input:
        "src/scripts/sirenkit/cli/check_evolution.py",
        events=f"{INPUT}/events.h5",
        injections=f"{INPUT}/injections.h5",
    output:
        f"{STUDY}/checks/gwtc3-{{knowledge}}.json",
    params:
        code=hash_code(CHECK_CODE),
        options=lambda wildcards: {"free": "", "known": "--h0 65,75 --om0 0.25,0.35"}[wildcards.knowledge],
    shell:
        "python -m sirenkit check-evolution --events {input.events} --injections {input.injections} "
        "{params.options} --json > {output}"


rule study_results:
    input:
        [f"{CURRENT}/study/{case}.{fit}.txt" for case, fit in study.list_ensembles(MODE.preview)],
        [f"{CURRENT}/study/checks/{name}.json" for name in (*study.get_check_multiples(MODE.preview), "gwtc3-free", "gwtc3-known")],
        "src/scripts/study.py",
        "src/scripts/ensembles.py",
        "src/data/simulated.stamp",
    output:
        "src/data/study.stamp",
    shell:
        "cksum {input} > {output}"


rule study_quotes:
    input:
        [f"src/data/{name}.stamp" for name in ("plotting", "study")],
        script="src/scripts/quotes/bias.py",
    output:
        quoted("bias"),
    shell:
        "python {input.script}"


rule evolution_quotes:
    input:
        [f"src/data/{name}.stamp" for name in ("plotting", "study", "gwtc3")],
        script="src/scripts/quotes/evolution.py",
    output:
        quoted("evolution"),
    shell:
        "python {input.script}"
