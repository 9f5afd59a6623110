# What the article's workflow and the cluster's share: how a job starts, and which code it runs.

import hashlib
from functools import cache
from pathlib import Path

# Applies to every job, showyourwork's own included. Snakemake drops an inherited PYTHONPATH.
# Compiled code is kept by host, as the nodes of a cluster may have different processors.
shell.prefix(
    'set -euo pipefail; export PYTHONPATH="$PWD/src/scripts" PYTHONNOUSERSITE=1 '
    'JAX_COMPILATION_CACHE_DIR="$PWD/.snakemake/jax/$HOSTNAME"; '
)


@cache
def hash_file(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def hash_code(paths, settings=()):
    """Return a short hash of the contents of `paths`, and of the texts in `settings`."""
    return hashlib.sha256("".join([*settings, *map(hash_file, paths)]).encode()).hexdigest()[:12]


def list_sources(*names):
    """Return the source files of the library's packages and modules with these paths."""
    paths = []
    for root in (Path("src/scripts/sirenkit", name) for name in names):
        if not root.exists():
            raise FileNotFoundError(f"rules/common.smk lists {root}, which does not exist")
        paths += root.rglob("*") if root.is_dir() else [root]
    return sorted({path.as_posix() for path in paths if path.suffix in (".py", ".csv")})


BASE_MODULES = ("__init__.py", "__main__.py", "errors.py", "cli/options.py", "_internal", "cosmology", "catalog", "populations")
FIT_MODULES = (*BASE_MODULES, "likelihood", "sampling", "inference", "results", "cli/fit.py")
SIMULATION_MODULES = (*BASE_MODULES, "simulation", "cli/simulate.py")
CHECK_MODULES = (*BASE_MODULES, "likelihood", "evolution")
ENSEMBLE_MODULES = (*FIT_MODULES, *SIMULATION_MODULES, "ensemble.py", "cli/ensemble.py")

# Snakemake does not follow imports, so a rule has the hash of the modules that it runs as a parameter.
# As inputs they would cost minutes, since showyourwork walks every path through the graph of files.
LIBRARY = list_sources(".")
FETCH_CODE = list_sources("catalog", "releases")
FIT_CODE = list_sources(*FIT_MODULES)
SIMULATION_CODE = list_sources(*SIMULATION_MODULES)
CHECK_CODE = list_sources(*CHECK_MODULES)
ENSEMBLE_CODE = list_sources(*ENSEMBLE_MODULES)
VERDICT_CODE = [*list_sources(*CHECK_MODULES, *SIMULATION_MODULES, "ensemble.py"), "src/scripts/check_ensemble.py"]
