# Fills INPUT for the full article: from the data directory if one is named, and otherwise from the LVK's releases.
# showyourwork would look for the environment beside this file, so each rule names it.

if MODE.data_directory:

    rule copy_input:
        input:
            [] if CLEANING else MODE.source,
        output:
            f"{INPUT}/{{name}}",
        wildcard_constraints:
            name="|".join(DATA_FILES),
        params:
            data_directory=str(MODE.data_directory),
        conda:
            "../environment.yml"
        shell:
            "cat {params.data_directory:q}/{wildcards.name} > {output}"

else:

    # The downloads stay in the cache directory, outside the checkout, so running this again needs no network.
    rule fetch_input:
        input:
            [] if CLEANING else MODE.source,
        output:
            [f"{INPUT}/{name}" for name in DATA_FILES],
        params:
            code=hash_code(FETCH_CODE),
        conda:
            "../environment.yml"
        shell:
            "python -m sirenkit fetch gwtc-3 --out {INPUT} --overwrite"
