"""The preview and the full article never share a product."""

import runpy
from pathlib import Path

import pytest

module = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "build_mode.py"))
BuildMode, ModeError, DATA_FILES = module["BuildMode"], module["ModeError"], module["DATA_FILES"]

PREVIEW = {"SIRENKIT_PREVIEW": "1"}
PAPER = {"SIRENKIT_DATA": "data"}
FETCHED = {"SIRENKIT_DATA": ""}
PRODUCTS = [
    Path(name)
    for name in ("ms.pdf", "src/tex/figures/a.pdf", "src/tex/output/a.txt", "src/data/current/run.nc")
]


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("data", "other data"):
        Path(directory).mkdir()
        for name in DATA_FILES:
            Path(directory, name).write_text(name)


def activate(environment):
    mode = BuildMode.from_environment(environment)
    mode.activate()
    return mode


def build(environment):
    mode = activate(environment)
    for product in PRODUCTS:
        product.parent.mkdir(parents=True, exist_ok=True)
        product.touch()
    return mode


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (PREVIEW, PAPER),
        (PAPER, PREVIEW),
        (PAPER, {"SIRENKIT_DATA": "other data"}),
        (PAPER, FETCHED),
        (FETCHED, PREVIEW),
    ],
)
def test_a_mode_change_deletes_every_product(first, second):
    build(first)
    activate(second)
    assert not any(product.exists() for product in PRODUCTS)


@pytest.mark.parametrize(("first", "second"), [(PAPER, PAPER), (FETCHED, {}), (PREVIEW, PREVIEW | PAPER)])
def test_the_same_mode_keeps_every_product(first, second):
    build(first)
    activate(second)
    assert all(product.exists() for product in PRODUCTS)


def test_changed_data_invalidate_fits_and_products():
    source = Path(build(PAPER).source)
    before = source.read_text()
    Path("data/events.h5").write_text("changed")
    activate(PAPER)
    assert source.read_text() != before
    assert not any(product.exists() for product in PRODUCTS)


def test_a_preview_leaves_the_full_fits_valid():
    paper = build(PAPER)
    written = Path(paper.source).stat().st_mtime_ns
    assert build(PREVIEW).fits != paper.fits
    activate(PAPER)
    assert Path(paper.source).stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"SIRENKIT_DATA": "absent"}, "does not exist"),
        ({"SIRENKIT_DATA": "."}, "lacks events.h5, injections.h5"),
        ({"SIRENKIT_PREVIEW": "yes"}, "must be 0 or 1"),
    ],
)
def test_an_invalid_environment_is_rejected_and_deletes_nothing(environment, message):
    build(PAPER)
    with pytest.raises(ModeError, match=message):
        activate(environment)
    assert all(product.exists() for product in PRODUCTS)


def test_the_size_of_the_ensembles_is_a_setting():
    sizes = (
        BuildMode.from_environment(environment).ensemble_size
        for environment in (PAPER, PREVIEW, PAPER | {"SIRENKIT_ENSEMBLE": "40"})
    )
    assert list(sizes) == [10, 3, 40]
    with pytest.raises(ModeError, match="at least 2, not 'ten'"):
        BuildMode.from_environment({"SIRENKIT_ENSEMBLE": "ten"})
