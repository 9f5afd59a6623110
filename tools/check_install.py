"""Install sirenkit as a user would, and run the main job outside the checkout. See ``make install-check``.

Each method gets a fresh environment of the Python that runs this, from the uv beside that Python.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = Path(sys.executable).with_name("uv")

SCENARIO = 'base = "mdc-control-quick"\nn_events = 25\nsamples_per_event = 400\nn_injections = 10000\n'
SAMPLER = "[sampler]\nchains = 2\nwarmup = 150\nmin_ess = 100\nmax_rhat = 1.1\n"
PACKAGE_DATA = ("py.typed", "__init__.pyi", "catalog/lvk_events.csv")


def run_command(*command: str | Path, directory: Path) -> str:
    """Return the output of a command that cannot see the checkout's source. A failure ends the check."""
    excluded = ("PYTHONPATH", "JAX_COMPILATION_CACHE_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in excluded}
    # One of the dependencies may have no wheel for a new Python: h5py then builds against this HDF5.
    environment.setdefault("HDF5_DIR", sys.prefix)
    result = subprocess.run(command, cwd=directory, env=environment, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(f"{result.stdout}Failed with status {result.returncode}: {' '.join(map(str, command))}")
    return result.stdout


def install_package(method: str, lowest: bool, directory: Path) -> Path:
    """Make the environment, and return its directory of executables."""
    run_command(UV, "venv", "--quiet", "--python", sys.executable, "venv", directory=directory)
    if method == "wheel":  # which uv builds from the sdist, so both are tested
        run_command(
            UV, "build", "--quiet", "--python", sys.executable, "--out-dir", "dist", ROOT, directory=directory
        )
    source = next(directory.glob("dist/*.whl")) if method == "wheel" else f"git+{ROOT.as_uri()}"
    # Named as requirements, the dependencies count as direct ones, which are those that uv can lower.
    bounds = (
        ["--resolution", "lowest-direct", "--requirements", str(ROOT / "pyproject.toml")] if lowest else []
    )
    run_command(UV, "pip", "install", "--quiet", "--python", "venv", *bounds, source, directory=directory)
    (package,) = directory.glob("venv/lib/python*/site-packages/sirenkit")
    if missing := [name for name in PACKAGE_DATA if not (package / name).is_file()]:
        sys.exit(f"The installed package lacks {', '.join(missing)}")
    return directory / "venv" / "bin"


def run_main_job(bin_directory: Path, directory: Path) -> str:
    """Simulate, fit with H0 and the rate free, summarise and plot. Return a one-line summary."""

    def run_sirenkit(line: str) -> str:
        return run_command(bin_directory / "sirenkit", *line.split(), directory=directory)

    (directory / "scenario.toml").write_text(SCENARIO)
    run_sirenkit("simulate scenario.toml --seed 1 --out data --quiet")
    truth = json.loads((directory / "data.truth.json").read_text())["parameters"]
    fixed = "".join(f"{name} = {value}\n" for name, value in truth.items() if name not in ("H0", "R0"))
    (directory / "settings.toml").write_text(f"{SAMPLER}[priors]\n{fixed}")
    data = "--events data/events.h5 --injections data/injections.h5"
    run_sirenkit(f"fit {data} --model plg --config settings.toml --out run.nc --quiet")
    h0 = json.loads(run_sirenkit("summary run.nc --json"))["H0"]
    result = "H0 = {median:.1f} ({low:.1f} to {high:.1f})".format(**h0) + f", truth {truth['H0']}"
    if not abs(h0["median"] - truth["H0"]) < 2 * (h0["high"] - h0["low"]) < 2 * truth["H0"]:
        sys.exit(f"The fit does not recover H0: {result}")
    run_sirenkit("plot run.nc")
    if not (directory / "run.pdf").read_bytes().startswith(b"%PDF"):
        sys.exit("The plot is not a PDF")
    before = sum(os.times()[2:4])
    run_sirenkit("--help")
    return f"{result}; --help took {sum(os.times()[2:4]) - before:.2f} s of processor time"


def main() -> None:
    """Check each installation method."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="+", choices=["wheel", "git"], help="git installs the last commit")
    parser.add_argument("--lowest", action="store_true", help="take the lower bounds in pyproject.toml")
    args = parser.parse_args()
    for method in args.methods:
        with tempfile.TemporaryDirectory() as name:
            bin_directory = install_package(method, args.lowest, Path(name))
            jax = next(Path(name).glob("venv/lib/python*/site-packages/jax-*.dist-info")).stem
            summary = run_main_job(bin_directory, Path(name))
            print(f"Python {sys.version.split()[0]}, {jax}, {method}: {summary}", flush=True)


if __name__ == "__main__":
    main()
