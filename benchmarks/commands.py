"""Time the commands other than fit and simulate on one catalogue, and print a table in Markdown.

    python benchmarks/commands.py DIRECTORY [RUN.nc ...] [--truth FILE] [--only PATTERN]

DIRECTORY contains events.h5 and injections.h5, and each run is a fit of those. Every command is a new
process, with no cache of compiled code.
"""

import argparse
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import sirenkit

PLG = {
    "H0": 70, "Om0": 0.3, "R0": 20, "alpha": 3.5, "beta": 1, "mmin": 3, "mmax": 150, "delta_m": 4,
    "mu_g": 35, "sigma_g": 5, "lambda_peak": 0.1, "gamma": 2.7, "kappa": 2.9, "zp": 1.9,
}  # fmt: skip
COLUMNS = "mass_1_detector,mass_2_detector,luminosity_distance,prior"
TABLES = ("convert events, from text", "convert injections, from text")


def write_tables(directory: Path, temp_directory: Path) -> None:
    """Write the catalogue as two text files."""
    import numpy as np

    with (temp_directory / "events.csv").open("w") as stream:
        print(f"event,{COLUMNS}", file=stream)
        for name, samples in sirenkit.read_events(directory / "events.h5").items():
            np.savetxt(stream, np.transpose(list(vars(samples).values())), name + ",%.8g" * 4)
    found = sirenkit.read_injections(directory / "injections.h5").samples
    table = np.transpose(list(vars(found).values()))
    np.savetxt(temp_directory / "found.csv", table, "%.8g", ",", header=COLUMNS)


def build_commands(
    directory: Path, runs: list[Path], truth: Path | None, temp_directory: Path
) -> dict[str, list[object]]:
    """Return the arguments of each command, by its label."""
    data = ["--events", directory / "events.h5", "--injections", directory / "injections.h5"]
    h5, pdf = (["--overwrite", "--out", temp_directory / name] for name in ("out.h5", "out.pdf"))
    totals = ["--total-generated", 1e12, "--analysis-time-yr", 1]
    lines = {
        "convert events": ["convert", "events", directory / "events.h5", *h5],
        TABLES[0]: ["convert", "events", temp_directory / "events.csv", *h5],
        TABLES[1]: ["convert", "injections", temp_directory / "found.csv", *totals, *h5],
        "loglike": ["loglike", *data, "--model", "plg", "--params", json.dumps(PLG)],
        "check-evolution": ["check-evolution", *data],
    }
    for run in runs:
        lines[f"summary {run.name}"] = ["summary", run]
        for bright in directory.glob("GW170817_GWTC-1.hdf5"):
            lines[f"summary {run.name} --bright"] = ["summary", run, "--bright", bright]
        lines[f"plot {run.name}"] = ["plot", run, *pdf]
        lines[f"plot {run.name} --events"] = ["plot", run, *data, *pdf]
        lines[f"export {run.name}"] = ["export", run, *h5]
        if truth:
            lines[f"unblind {run.name}"] = ["unblind", run, "--truth", truth, "--commitment", directory]
    return lines


def measure_command(arguments: list[object]) -> str:
    """Return the cells for processor time and peak memory."""
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "0"}
    command = [sys.executable, "-m", "sirenkit", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    return (
        f"{usage.ru_utime + usage.ru_stime:.1f}{', failed' if status else ''} | {usage.ru_maxrss / 1e6:.2f}"
    )


def main() -> None:
    """Print a row as each command ends."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("runs", type=Path, nargs="*")
    parser.add_argument("--truth", type=Path, help="the sealed truth of a simulated catalogue, for unblind")
    parser.add_argument("--only", default="", help="a regular expression for the rows to measure")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        lines = build_commands(args.directory, args.runs, args.truth, Path(temp_directory))
        lines = {label: line for label, line in lines.items() if re.search(args.only, label)}
        if lines.keys() & TABLES:
            # In a process of its own, as a command's peak memory would include that of its parent.
            writer = multiprocessing.Process(target=write_tables, args=(args.directory, Path(temp_directory)))
            writer.start()
            writer.join()
        print("| Command | CPU (s) | Memory (GB) |\n|---|---|---|")
        for label, line in lines.items():
            print(f"| {label} | {measure_command(line)} |", flush=True)


if __name__ == "__main__":
    main()
