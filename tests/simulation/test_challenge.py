"""``sirenkit simulate`` and ``sirenkit unblind``, as the two people in a challenge use them."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import sirenkit
from sirenkit._internal.files import reserve_output
from sirenkit.cli import main
from sirenkit.errors import InputError
from sirenkit.simulation import Campaign, open_truth, simulate
from sirenkit.simulation.sealing import compute_digest, write_document

FIXED = 'base = "bgp-validation"\nn_events = 8\nsamples_per_event = 500\nn_injections = 5000\n'
HIDDEN = FIXED + "[truth]\nH0 = {uniform = [40, 140]}\n"


@pytest.fixture(scope="module")
def challenge(tmp_path_factory):
    """A directory with a scenario, the analyst's directory `data`, and its truth."""
    root = tmp_path_factory.mktemp("challenge")
    (root / "hidden.toml").write_text(HIDDEN)
    assert (
        main(["simulate", str(root / "hidden.toml"), "--out", str(root / "data"), "--seed", str(7**40)]) == 0
    )
    return root


@pytest.fixture(scope="module")
def run(challenge):
    """A stored run, relabelled as a fit of the challenge's files. test_commands.py unblinds a real fit."""
    run = sirenkit.load_run(Path(__file__).parents[1] / "data" / "run-format-1.nc")
    events = sirenkit.read_events(challenge / "data/events.h5")
    injections = sirenkit.read_injections(challenge / "data/injections.h5")
    inputs = {"events": asdict(events.origin), "injections": asdict(injections.origin)}
    return replace(run, record={**run.record, "inputs": inputs})


@pytest.fixture
def workspace(challenge, tmp_path, monkeypatch):
    shutil.copytree(challenge, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def run_unblind(run, *options):
    run.save("run.nc")
    return main(["unblind", "run.nc", "--truth", "data.truth.json", "--commitment", "data", *options])


def test_the_analyst_gets_only_samples_injections_and_a_hash(challenge):
    assert sorted(path.name for path in challenge.iterdir()) == ["data", "data.truth.json", "hidden.toml"]
    assert sorted(map(str, read_files(challenge / "data"))) == [
        "commitment.json",
        "events.h5",
        "injections.h5",
    ]
    assert json.loads((challenge / "data/commitment.json").read_text()).keys() == {
        "format",
        "format_version",
        "sha256",
    }
    assert (challenge / "data.truth.json").stat().st_mode & 0o077 == 0
    names = set()
    for name in ("events.h5", "injections.h5"):
        with h5py.File(challenge / "data" / name) as file:
            names.update(file.attrs)
            file.visititems(lambda path, node: names.update([path.split("/")[-1], *node.attrs]))
    assert {name for name in names if not name.startswith("SIM")} == {
        "format_version", "simulated", "total_generated", "analysis_time_yr",
        "mass_1_detector", "mass_2_detector", "luminosity_distance", "prior",
        "snr", "observing_run", "selection",
    }  # fmt: skip
    truth = open_truth(challenge / "data.truth.json", challenge / "data")
    all_bytes = b"".join(read_files(challenge / "data").values())
    assert truth["seed"].encode() not in all_bytes and truth["salt"].encode() not in all_bytes
    for value in [truth["parameters"]["H0"], *truth["sources"]["z"], *truth["sources"]["d_l_mpc"]]:
        assert np.float64(value).tobytes() not in all_bytes


def test_an_interrupted_simulation_resumes_to_the_same_files(workspace, monkeypatch):
    measured, measure = [], Campaign.sample_posterior

    def interrupt_once(self, index):
        measured.append(index)
        if len(measured) == 4:
            raise KeyboardInterrupt
        return measure(self, index)

    monkeypatch.setattr(Campaign, "sample_posterior", interrupt_once)
    assert main(["simulate", "hidden.toml", "--out", "again", "--seed", str(7**40)]) == 130
    assert not list((workspace / "again").iterdir())
    with pytest.raises(InputError, match="unfinished"):
        open_truth("again.truth.json", "again")
    next(workspace.glob(".again*/1.npy")).write_bytes(b"")
    assert main(["simulate", "hidden.toml", "--out", "again"]) == 0
    assert measured == [0, 1, 2, 3, 1, 3, 4, 5, 6, 7] and not list(workspace.glob(".again*"))
    first, second = (open_truth(f"{name}.truth.json", name) for name in ("data", "again"))
    assert first["files"] == second["files"] and first["salt"] != second["salt"]


def test_each_challenge_has_a_secret_truth_of_its_own(workspace):
    release = simulate("hidden.toml", "other", truth="safe.json")
    first, second = open_truth("data.truth.json", "data"), open_truth(release.truth, release.folder)
    assert int(second["seed"]) > 2**64 and first["parameters"]["H0"] != second["parameters"]["H0"]
    with pytest.raises(InputError, match="does not match the hash"):
        open_truth("safe.json", "data")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hidden.toml --out data", None),
        ("hidden.toml --out new --seed 1", "could be guessed"),
        ("bgp-validation --out new --seed -1", "at least 0"),
        (f"hidden.toml --out data --seed {3**50}", "another scenario or seed"),
        ("bgp-validation --out data", "another scenario or seed"),
        ("hidden.toml --out data --truth other.json", "choose another directory"),
        ("hidden.toml --out new --truth new/truth.json", "must be kept outside"),
        ("hidden.toml --out new --truth hidden.toml", "not a truth file"),
        ("hidden.toml --out hidden.toml", "cannot be made a directory"),
        ("missing.toml --out new", "cannot be read"),
    ],
)
def test_nothing_is_overwritten(workspace, capsys, arguments, message):
    before = read_files(workspace)
    assert main(["simulate", *arguments.split()]) == (message is not None)
    assert (message or "") in capsys.readouterr().err and read_files(workspace) == before


def test_a_deleted_directory_is_rebuilt_under_the_same_hash(workspace):
    before = read_files(workspace)
    shutil.rmtree("data")
    simulate("hidden.toml", "data")
    assert read_files(workspace) == before


@pytest.mark.parametrize("reserved", ["new.truth.json", "new/events.h5"])
def test_a_second_writer_to_the_truth_or_the_directory_fails(workspace, reserved):
    (workspace / "new").mkdir()
    before = read_files(workspace)
    with (
        reserve_output(reserved, overwrite=False),
        ThreadPoolExecutor() as pool,
        pytest.raises(InputError, match=f"{reserved}: is being written"),
    ):
        pool.submit(simulate, "hidden.toml", "new").result()
    assert read_files(workspace) == before


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("data.truth.json", "new.truth.json", "just written by another process"),
        ("data", "new", "not the simulation sealed"),
    ],
)
def test_output_that_appears_before_the_reservation_is_kept(workspace, monkeypatch, source, target, message):
    observe, expected = Campaign.observe, {}

    def observe_and_lose_race(*arguments):
        (workspace / source).rename(target)
        expected.update(read_files(workspace))
        return observe(*arguments)

    monkeypatch.setattr(Campaign, "observe", observe_and_lose_race)
    with pytest.raises(InputError, match=message):
        simulate("hidden.toml", "new")
    assert read_files(workspace) == expected


def test_a_truth_of_an_earlier_scenario_definition_is_to_be_kept(workspace):
    truth = json.loads((workspace / "data.truth.json").read_text())
    truth["scenario"]["instrument"]["Detector"]["chirp_error"] = 0.123
    (workspace / "data.truth.json").write_text(json.dumps(truth))
    with pytest.raises(InputError, match=r"earlier release.*Keep it") as raised:
        simulate("hidden.toml", "data")
    assert "delet" not in str(raised.value)


def test_a_truth_without_lightest_msun_keeps_its_hash(workspace):
    truth = json.loads((workspace / "data.truth.json").read_text())
    del truth["scenario"]["instrument"]["Detector"]["lightest_msun"]
    (workspace / "data.truth.json").write_text(json.dumps(truth))
    write_document(workspace / "data/commitment.json", "commitment", {"sha256": compute_digest(truth)})
    before = read_files(workspace)
    assert simulate("hidden.toml", "data").sha256 == compute_digest(truth) and read_files(workspace) == before


def test_files_that_this_release_would_write_differently_are_never_replaced(workspace, monkeypatch):
    before, injections = read_files(workspace), Campaign.injections
    monkeypatch.setattr(Campaign, "injections", lambda self: replace(injections(self), analysis_time_yr=9.0))
    (workspace / "data").rename("original")
    with pytest.raises(InputError, match="the new files differ"):
        simulate("hidden.toml", "data")
    assert not list((workspace / "data").iterdir())
    # With the checkpoints of that attempt and no commitment, this is the state of a writer killed at its end.
    for name in ("events.h5", "injections.h5"):
        (workspace / "original" / name).rename(f"data/{name}")
    shutil.rmtree("original")
    simulate("hidden.toml", "data")
    assert read_files(workspace) == before


def test_unblinding_reports_the_bias(workspace, run, capsys):
    truth = json.loads((workspace / "data.truth.json").read_text())
    resaved = json.dumps(truth, sort_keys=True, indent=4).replace("\n", "\r\n")
    (workspace / "data.truth.json").write_bytes(resaved.encode("utf-8-sig"))
    assert run_unblind(run, "--json") == 0
    report, h0 = json.loads(capsys.readouterr().out), truth["parameters"]["H0"]
    assert report["parameters"].keys() == run.summary().keys() & truth["parameters"].keys()
    assert report["events"] == run.summary()["events"]
    assert (report["frame"], report["selection"]) == ("detector", run.summary()["selection"])
    row = report["parameters"]["H0"]
    assert row["relative_bias"] == pytest.approx(np.median(run.posterior["H0"]) / h0 - 1)
    assert row["truth"] == h0 and row["share_below_truth"] == np.mean(run.posterior["H0"] < h0)
    (workspace / "run.nc").unlink()
    assert run_unblind(run) == 0 and f"{row['relative_bias']:+.0%}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("defect", "message"),
    [
        ("edited", "does not match the hash"),
        ("newer", "upgrade sirenkit"),
        ("unconverged", "gives no result"),
        ("other events", "was not fitted to the events.h5"),
    ],
)
def test_unblinding_reveals_nothing_unless_every_check_passes(workspace, run, capsys, defect, message):
    truth, record = json.loads((workspace / "data.truth.json").read_text()), dict(run.record)
    if defect == "edited":
        truth["parameters"]["H0"] += 1e-9
    elif defect == "newer":
        truth["format_version"] = 2
    elif defect == "unconverged":
        record["problems"] = ["R-hat is 1.5"]
    else:
        record["inputs"] = record["inputs"] | {
            "events": asdict(sirenkit.catalog.Origin("events.h5", "0" * 64))
        }
    (workspace / "data.truth.json").write_text(json.dumps(truth))
    assert run_unblind(replace(run, record=record)) == 1
    output = capsys.readouterr()
    assert message in output.err and not output.out
