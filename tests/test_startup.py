"""What a fresh interpreter imports, and the precision that JAX ends up with."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import sirenkit
from sirenkit.cli import COMMANDS, main

SLOW_PACKAGES = {"h5py", "jax", "matplotlib", "numpy", "numpyro", "scipy", "xarray"}


def run_python(*arguments, **environment):
    environment["PYTHONPATH"] = str(Path(sirenkit.__file__).parents[1])
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True
    )


@pytest.mark.parametrize("line", ["--help", "--version", *(f"{name} --help" for name in COMMANDS)])
def test_help_imports_no_slow_package(line):
    result = run_python("-X", "importtime", "-m", "sirenkit", *line.split())
    imported = {row.rpartition("|")[2].strip() for row in result.stderr.splitlines()}
    assert "sirenkit" in result.stdout and "sirenkit.errors" in imported
    assert not imported & SLOW_PACKAGES


def test_the_choices_that_help_omits_are_listed(capsys):
    assert main(["choices"]) == 0
    words = capsys.readouterr().out.replace(",", " ").split()
    assert {"bgp-correlated", "plg-evolving", *sirenkit.simulation.SCENARIOS, "gwtc-3", "euclidean"} <= {
        *words
    }


def test_the_default_that_help_repeats_is_that_of_the_api(capsys):
    with pytest.raises(SystemExit):
        main(["fetch", "--help"])
    default = inspect.signature(sirenkit.fetch).parameters["max_samples"].default
    assert f"(default: {default})" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    "imports",
    [
        "import sirenkit",
        "import sirenkit.cosmology",
        "import jax.numpy; jax.numpy.ones(1); import sirenkit.errors",
    ],
)
def test_precision_is_double_in_any_order_and_children_inherit_nothing(imports):
    script = f"""
import os
{imports}
import jax.numpy as jnp
print(jnp.ones(1).dtype, os.environ["JAX_ENABLE_X64"])
"""
    assert run_python("-c", script, JAX_ENABLE_X64="0").stdout.split() == ["float64", "0"]


def test_an_ascii_locale_escapes_text_and_keeps_the_bytes_of_file_names():
    script = r"""
import sys
from sirenkit.cli import choices, main
choices.run = lambda _: [print("caf\xe9", "\udcc3\udca9.h5", file=file) for file in (sys.stdout, sys.stderr)]
sys.exit(main(["choices"]))
"""
    result = run_python("-c", script, LC_ALL="C", PYTHONUTF8="0")
    assert result.stdout == result.stderr == "caf\\xe9 \xe9.h5\n"
