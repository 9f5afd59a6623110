# The simulated catalogues, their fits, and the numbers quoted from them.

import gwtc3_fits

SIMULATED = f"{FITS}/simulated"

# The preview has the calibrated-scatter detector, fewer samples, and a third of the events.
REDUCED = "samples_per_event = 600\nn_injections = 20000\n"
SCENARIOS = {
    "bgp-validation": f'base = "bgp-validation"\n{REDUCED}n_events = 48',
    "mdc": f'base = "mdc-quick"\n{REDUCED}[truth]\nR0 = 17.9',
    "mdc-control": f'base = "mdc-control-quick"\n{REDUCED}[truth]\nR0 = 3.7',
}
if not MODE.preview:
    SCENARIOS = {name: f'base = "{name}"' for name in SCENARIOS}
SIMULATED_MODELS = {"bgp-validation": "bgp-steps"} | dict.fromkeys(
    ["mdc", "mdc-year1", "mdc-year2", "mdc-control", "mdc-remeasured", "mdc-raw"], "plg"
)
SIMULATED_SAMPLER = f"[sampler]\n{gwtc3_fits.PREVIEW_SAMPLER if MODE.preview else ''}\n"


rule simulate:
    output:
        multiext(f"{SIMULATED}/{{name}}/", "events.h5", "injections.h5", "commitment.json"),
        truth=f"{SIMULATED}/{{name}}.truth.json",
        scenario=f"{SIMULATED}/{{name}}.scenario.toml",
    wildcard_constraints:
        name="|".join(SCENARIOS),
    params:
        code=hash_code(SIMULATION_CODE),
        scenario=lambda wildcards: SCENARIOS[wildcards.name],
    shell:
        "echo {params.scenario:q} > {output.scenario}; "
        "python -m sirenkit simulate {output.scenario} --seed 1 --out {SIMULATED}/{wildcards.name}"


rule split_years:
    input:
        expand(f"{SIMULATED}/mdc/{{file}}.h5", file=["events", "injections"]),
        script="src/scripts/split_years.py",
    output:
        expand(f"{SIMULATED}/mdc-year{{year}}/{{file}}.h5", year=[1, 2], file=["events", "injections"]),
    params:
        code=hash_code(SIMULATION_CODE),
    shell:
        "python {input.script} {SIMULATED}/mdc"


rule remeasure:
    input:
        f"{SIMULATED}/mdc.truth.json",
        f"{SIMULATED}/mdc/commitment.json",
        script="src/scripts/remeasure.py",
    output:
        multiext(f"{SIMULATED}/mdc-remeasured/", "events.h5", "injections.h5"),
    params:
        code=hash_code(SIMULATION_CODE),
    shell:
        "python {input.script} {SIMULATED}/mdc"


# A fit is given the catalogue's directory, which does not contain the truth. NAME-raw is NAME without smoothing.
rule simulated_fit:
    input:
        events=lambda wildcards: f"{SIMULATED}/{wildcards.name.removesuffix('-raw')}/events.h5",
        injections=lambda wildcards: f"{SIMULATED}/{wildcards.name.removesuffix('-raw')}/injections.h5",
    output:
        run=f"{SIMULATED}/{{name}}.nc",
        settings=f"{SIMULATED}/{{name}}.settings.toml",
    wildcard_constraints:
        name="|".join(SIMULATED_MODELS),
    params:
        code=hash_code(FIT_CODE),
        model=lambda wildcards: SIMULATED_MODELS[wildcards.name],
        settings=lambda wildcards: SIMULATED_SAMPLER + gwtc3_fits.RAW_SUM * wildcards.name.endswith("-raw"),
    threads: FIT_THREADS
    shell:
        "echo {params.settings:q} > {output.settings}; "
        "python -m sirenkit fit --events {input.events} --injections {input.injections} "
        "--model {params.model} --config {output.settings} --out {output.run}"


rule simulated_results:
    input:
        [f"{CURRENT}/simulated/{name}.nc" for name in SIMULATED_MODELS],
        [f"{CURRENT}/simulated/{name}{end}" for name in SCENARIOS for end in (".truth.json", "/commitment.json")],
        [f"{CURRENT}/simulated/{name}.h5" for name in ("mdc/events", "mdc/injections", "mdc-remeasured/events")],
        "src/scripts/simulated.py",
    output:
        "src/data/simulated.stamp",
    shell:
        "cksum {input} > {output}"


rule simulated_quotes:
    input:
        "src/data/plotting.stamp",
        "src/data/simulated.stamp",
        script="src/scripts/quotes/simulations.py",
    output:
        quoted("simulated"),
    shell:
        "python {input.script}"
