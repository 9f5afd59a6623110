"""Events shared between two processes on loopback, against one process."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sirenkit
from reference import PEAK, PEAK_TRUTH, compute_h0_quantiles
from sirenkit.catalog import write_events, write_injections
from sirenkit.cli import main
from sirenkit.simulation import Survey

SETTINGS = "[sampler]\nchains = 2\nwarmup = 150\nmin_ess = 150\nmax_rhat = 1.05"

# The command line, with a model that compiles faster than any built-in one.
COMMAND = """
import sys
from sirenkit.cli import main, options
load_fn = options.load_config
def load_config(args):
    from reference import PEAK
    return PEAK, *list(load_fn(args))[1:]
options.load_config = load_config
sys.exit(main())
"""

# Prints the fast sums, their gradient and the exact sums, over every device that it can see.
SUMS = """
import sys, jax, numpy as np, sirenkit
if sys.argv[1:]:
    sirenkit.join_processes(sys.argv[1], 2, int(sys.argv[2]))
from reference import PEAK, PEAK_TRUTH, compile_gradient, get_dataset
from sirenkit._internal.devices import Devices
from sirenkit.likelihood.estimators.exact import integrate_exactly
from sirenkit.likelihood.estimators.lattice import LatticeEstimator
devices = Devices.discover()
lattice = LatticeEstimator.build(PEAK, get_dataset(), devices=devices)
exact = integrate_exactly(PEAK, get_dataset(), [PEAK_TRUTH], devices)
results = compile_gradient(PEAK)(lattice, PEAK_TRUTH), exact
held = len(lattice.events.weights[0].addressable_shards)
print(devices.size, held, *np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(results)]))
"""


def find_free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def run_processes(*commands, devices=1):
    """Each command's exit status, output and errors."""
    path = os.pathsep.join(map(str, (Path(sirenkit.__file__).parents[1], Path(__file__).parents[1])))
    inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env = inherited | {"PYTHONPATH": path, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, *command], env=env, **pipes) for command in commands]
    try:
        outputs = [process.communicate(timeout=600) for process in processes]
        return [(process.returncode, *output) for process, output in zip(processes, outputs, strict=True)]
    finally:
        for process in processes:
            process.kill()


@pytest.fixture(scope="module")
def catalog():
    return Survey(31, 200, 5000).simulate(PEAK, PEAK_TRUTH, 0)


@pytest.fixture(scope="module")
def fit(tmp_path_factory, catalog):
    directory = tmp_path_factory.mktemp("catalogue")
    events, injections = catalog
    write_events(events, directory / "events.h5")
    write_injections(injections, directory / "injections.h5")
    (directory / "settings.toml").write_text(SETTINGS)
    files = (f"--{name}={directory / name}.h5" for name in ("events", "injections"))
    return ["fit", *files, f"--config={directory}/settings.toml", "--model", "plg", "--quiet"]


def run_joined_fit(fit, *extras):
    joining = ["--coordinator", find_free_address(), "--processes", "2", "--process-id"]
    return run_processes(*(["-c", COMMAND, *fit, *joining, str(i), *extra] for i, extra in enumerate(extras)))


def test_four_devices_in_two_processes_give_the_sums_and_gradient_of_one():
    address = find_free_address()
    results = run_processes(["-c", SUMS]) + run_processes(
        *(["-c", SUMS, address, i] for i in "01"), devices=2
    )
    assert [status for status, *_ in results] == [0, 0, 0], results
    alone, first, second = (np.array(out.splitlines()[-1].split(), float) for _, out, _ in results)
    assert alone[:2].tolist() == [1, 1] and first[:2].tolist() == [4, 2]
    assert first.tolist() == second.tolist()
    assert_allclose(first[2:], alone[2:], rtol=1e-10)


def test_two_processes_sample_the_posterior_of_quadrature(fit, catalog, tmp_path):
    results = run_joined_fit(fit, ["--out", tmp_path / "two.nc"], ["--out", tmp_path / "unwritten.nc"])
    assert [status for status, *_ in results] == [0, 0], results
    assert not (tmp_path / "unwritten.nc").exists()
    run = sirenkit.load_run(tmp_path / "two.nc")
    low, median, high = compute_h0_quantiles(PEAK, catalog, PEAK_TRUTH, np.linspace(30, 140, 111))
    assert np.median(run.posterior["H0"]) == pytest.approx(median, abs=0.2 * (high - low))
    assert run.record["devices"] == 2 and run.record["reweighting_efficiency"] > 0.9


def test_processes_with_different_settings_all_stop(fit, tmp_path):
    out = ["--out", tmp_path / "run.nc"]
    for status, _, errors in run_joined_fit(fit, out, [*out, "--seed", "1"]):
        assert status == 1 and "process 1 was given other settings than process 0" in errors
        assert "Traceback" not in errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--processes 2", "go together"),
        ("--processes 2 --process-id 2 --coordinator 127.0.0.1:1", "the process id must be"),
        ("--processes 2 --process-id 1 --coordinator 127.0.0.1", "must be HOST:PORT"),
    ],
)
def test_incomplete_options_are_named(fit, options, message, tmp_path, capsys):
    assert main([*fit, "--out", str(tmp_path / "run.nc"), *options.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("variable", "expected"), [("", "localhost:1234"), ("127.0.0.1:99", "127.0.0.1:99")])
def test_the_bind_address_follows_the_environment(monkeypatch, variable, expected):
    options = {}
    monkeypatch.setattr("jax.distributed.initialize", lambda *_, **keywords: options.update(keywords))
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", variable)
    sirenkit.join_processes("localhost:1234", 2, 0)
    assert options["coordinator_bind_address"] == expected
