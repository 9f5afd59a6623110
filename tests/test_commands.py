"""``sirenkit fit``, ``summary`` and ``loglike``, and ``unblind`` of a real fit."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import sirenkit
from reference import PLG, TYPICAL, compute_naive_means, plg_rate
from sirenkit._internal.checkpoint import Checkpoint
from sirenkit._internal.files import compute_sha256
from sirenkit.cli import main
from sirenkit.populations.marginals import find_bins
from sirenkit.simulation import Detector, Scenario

RELEASED_RUN = Path(__file__).parent / "data" / "run-format-1.nc"
FIXED = "".join(f"{name} = {value}\n" for name, value in TYPICAL.items() if name not in ("H0", "R0"))
SETTINGS = f"[priors]\n{FIXED}[sampler]\nchains = 2\nwarmup = 150\nmin_ess = 100\nmax_rhat = 1.1\n"
PROBLEM = ["--events", "events.h5", "--injections", "injections.h5", "--model", "plg"]
FIT = ["fit", *PROBLEM, "--config", "fit.toml", "--out", "run.nc"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    scenario = Scenario(PLG, TYPICAL, Detector(), n_events=12, samples_per_event=300, n_injections=10_000)
    return sirenkit.simulate(scenario, tmp_path_factory.mktemp("commands") / "data", seed=0)


@pytest.fixture(autouse=True)
def workspace(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(release.folder, tmp_path, dirs_exist_ok=True)
    Path("fit.toml").write_text(SETTINGS)
    return tmp_path


def test_a_killed_fit_leaves_no_run_and_the_next_one_succeeds(release, workspace, capsys):
    before = set(workspace.iterdir())
    source = str(Path(sirenkit.__file__).parents[1])
    command = [sys.executable, "-m", "sirenkit", *FIT]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env={"PYTHONPATH": source}) as process:
        assert process.stderr.readline() == b"checking\n"
        assert main([*FIT, "--overwrite"]) == 1
        process.kill()
    assert "run.nc: is being written by another process" in capsys.readouterr().err
    assert process.returncode == -signal.SIGKILL
    assert set(workspace.iterdir()) == before

    Checkpoint(Path("run.nc.checkpoint")).memoize(lambda: [0.0])  # as a later kill would leave
    assert main([*FIT, "--seed", "5"]) == 0
    output, progress = capsys.readouterr()
    assert "SIMULATED" in output and "\r" not in progress and 5 < progress.count("\n") < 20
    assert set(workspace.iterdir()) - before == {workspace / "run.nc"}
    assert main(["summary", "run.nc", "--json"]) == 0
    summary, run = json.loads(capsys.readouterr().out), sirenkit.load_run("run.nc")
    assert summary["H0"]["low"] == np.quantile(run.posterior["H0"], 0.16)
    assert summary["H0"].keys() == {"median", "low", "high", "ess", "rhat"}
    assert 0.8 <= summary["reweighting_efficiency"] <= 1
    assert (run.record["seed"], run.record["inputs"]["events"]["sha256"]) == (5, compute_sha256("events.h5"))

    assert main(["unblind", "run.nc", "--truth", str(release.truth), "--commitment", ".", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["parameters"].keys() == {"H0", "R0"} and report["events"] == 12
    assert 0.001 < report["parameters"]["H0"]["share_below_truth"] < 0.999


def test_a_run_is_not_overwritten_by_default(capsys):
    shutil.copy(RELEASED_RUN, "run.nc")
    assert main(FIT) == 1
    assert "run.nc: exists already" in capsys.readouterr().err
    assert compute_sha256("run.nc") == compute_sha256(RELEASED_RUN)


def test_loglike_prints_the_poisson_form(capsys):
    data = sirenkit.read_events("events.h5"), sirenkit.read_injections("injections.h5")
    assert main(["loglike", *PROBLEM, "--params", json.dumps(TYPICAL)]) == 0
    *events, expected = compute_naive_means(*data, plg_rate, TYPICAL)
    actual = json.loads(capsys.readouterr().out)["log_likelihood"]
    assert actual == pytest.approx(np.log(events).sum() - expected, abs=0.002)


def test_loglike_is_minus_infinity_where_an_event_cannot_occur(capsys):
    assert main(["loglike", *PROBLEM, "--params", json.dumps(TYPICAL | {"mmin": 50})]) == 0
    assert json.loads(capsys.readouterr().out) == {"log_likelihood": -np.inf}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*FIT, "--model", "plq"], "unknown model 'plq'"),
        ([*FIT, "--events", "fit.toml"], "fit.toml: "),
        ([*FIT, "--out", "nowhere/run.nc"], "there is no directory"),
        ([*FIT, "--seed", "-1"], "the seed must be"),
        ([*FIT, "--mass-edges", "5,10,20"], "has no bins"),
        (["fit", *PROBLEM, "--out", "run.nc", "--model", "bgp", "--mass-edges", "5,20,10"], "10 follows 20"),
        (["fit", *PROBLEM, "--out", "run.nc", "--model", "bgp", "--mass-edges", "3,6,12"], "event SIM"),
        (["loglike", *PROBLEM, "--params", '{"H0": 70}'], "needs a value for Om0"),
        (["loglike", *PROBLEM, "--params", "{H0: 70}"], "not valid JSON"),
        (["loglike", *PROBLEM, "--params", json.dumps(TYPICAL | {"H0": -1})], "H0 must lie between"),
        (["summary", "run.nc"], "run.nc: there is no such file"),
        (["summary", "events.h5"], "events.h5: is not a sirenkit run file"),
        (["summary", "fit.toml"], "fit.toml: is damaged"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(arguments, cause, capsys):
    assert main(arguments) == 1
    out, err = capsys.readouterr()
    assert cause in err.splitlines()[-1]
    assert not out
    assert not Path("run.nc").exists()


def test_a_run_of_format_1_loads_completely():
    """The file is a fit to a simulated catalogue. It represents users' files: never regenerate it."""
    run = sirenkit.load_run(RELEASED_RUN)
    groups = {"posterior": run.posterior, "sample_stats": run.stats, "proposal": run.proposal}
    with h5py.File(RELEASED_RUN) as file:
        for group, arrays in groups.items():
            assert arrays.keys() == {name for name, data in file[group].items() if data.ndim > 1}
            for name, values in arrays.items():
                np.testing.assert_array_equal(values, file[group][name])
        assert run.summary()["H0"]["median"] == np.median(file["posterior/H0"])
        np.testing.assert_array_equal(find_bins(run.model()).mass_edges, file["constant_data/mass_edges"])


def test_a_newer_or_truncated_run_is_an_error(capsys):
    Path("truncated.nc").write_bytes(RELEASED_RUN.read_bytes()[:20_000])
    shutil.copy(RELEASED_RUN, "newer.nc")
    with h5py.File("newer.nc", "r+") as file:
        file.attrs["sirenkit_run_format"] = 2
    for name, cause in (("truncated.nc", "is damaged"), ("newer.nc", "needs a newer sirenkit")):
        assert main(["summary", name]) == 1
        assert cause in capsys.readouterr().err
