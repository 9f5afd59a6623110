"""``sirenkit plot``, on synthetic runs."""

import shutil
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

import sirenkit
from sirenkit.cli import main
from sirenkit.plots import corner_figure, h0_figure, report_figures
from sirenkit.simulation import GWTC3_LIKE

SHAPE = (2, 60)


def make_synthetic_run(free=("H0", "alpha"), **changes):
    rng = np.random.default_rng(0)
    posterior = {k: v * rng.lognormal(0, 0.05 * (k in free), SHAPE) for k, v in GWTC3_LIKE.items()}
    noise = ("min_event_neff", "injection_neff", "expected_detections", "log_likelihood_variance")
    stats = {name: rng.uniform(1, 9, SHAPE) for name in (*noise, "exact_log_likelihood")}
    record = {
        "model": "plg",
        "problems": [],
        "simulated": False,
        "h0_range": [20, 140],
        "mixing": {name: {"ess": 100.0, "rhat": 1.005} for name in free},
        "sampler": asdict(sirenkit.Sampler()),
        "guards": asdict(sirenkit.Guards(variance=10)),
        "divergences": 0,
        "reweighting_efficiency": 0.9,
    }
    stats["diverging"], proposal = np.zeros(SHAPE, bool), {"log_weight": rng.normal(0, 0.3, SHAPE)}
    return sirenkit.Run(posterior, stats, proposal, {"event_names": np.array(["a"])}, record | changes)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    make_synthetic_run().save(directory / "good.nc")
    make_synthetic_run(problems=["H0 has R-hat 1.300"]).save(directory / "failed.nc")
    return directory


@pytest.fixture(autouse=True)
def working_directory(run_directory, tmp_path, monkeypatch):
    shutil.copytree(run_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def read_svg_texts(path):
    return [node.text for node in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_runs_are_compared_with_escaped_labels():
    labels = [r"$\frac{1$ <b>&", "_hidden"]
    with matplotlib.rc_context({"svg.fonttype": "none", "text.usetex": True}):
        assert main(["plot", "good.nc", "good.nc", "--out", "a.svg", *(f"--label={x}" for x in labels)]) == 0
    assert len(list(Path().glob("a-*.svg"))) == 5
    for figure in ("corner", "spectra", "h0"):
        assert set(labels) <= {text.strip() for text in read_svg_texts(f"a-{figure}.svg") if text}


def test_an_unconverged_run_gives_only_diagnostics(capsys):
    assert main(["plot", "failed.nc", "--out", "figures"]) == 1
    assert [path.name for path in Path("figures").iterdir()] == ["diagnostics-1.png"]
    assert "failed.nc (H0 has R-hat 1.300)" in capsys.readouterr().err
    for figure_fn in (corner_figure, h0_figure):
        with pytest.raises(sirenkit.ConvergenceError):
            figure_fn({"failed": sirenkit.load_run("failed.nc")})


def test_an_existing_file_is_replaced_only_with_overwrite(capsys):
    Path("failed.pdf").write_text("mine")
    assert main(["plot", "failed.nc"]) == 1
    assert "failed.pdf: exists already" in capsys.readouterr().err
    assert Path("failed.pdf").read_text() == "mine"
    main(["plot", "failed.nc", "--overwrite"])
    assert Path("failed.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.nc"], "absent.nc: there is no such file"),
        (["good.nc", "--parameters", "H0,mmin"], "no run has a free parameter 'mmin'"),
        (["good.nc", "failed.nc", "--label", "one"], "2 runs need as many different labels"),
        (["failed.nc", "--out", "a.docx"], "a.docx: must be a directory, or end in"),
    ],
)
def test_invalid_input_is_reported_and_writes_nothing(arguments, message, capsys):
    assert main(["plot", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["failed.nc", "good.nc"]


def test_unavailable_figures_are_omitted_with_a_note():
    notes = []
    figures = report_figures({"mine": make_synthetic_run(free=("alpha",), model="own")}, note_fn=notes.append)
    assert list(figures) == ["corner", "diagnostics-1"]
    assert "not built in" in notes[0] and "H0 fixed" in notes[1]


def test_simulated_runs_are_labelled_and_not_compared_with_planck():
    legend = h0_figure({"mock": make_synthetic_run(simulated=True)}).axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["mock (simulated)"]


def test_a_figure_accepts_a_single_run_and_rejects_a_path():
    legend = h0_figure(make_synthetic_run(simulated=True)).axes[0].get_legend()
    assert [text.get_text().endswith(" (simulated)") for text in legend.get_texts()] == [True]
    with pytest.raises(sirenkit.InputError, match="load_run"):
        corner_figure("run.nc")
