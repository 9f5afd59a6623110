"""The fits and truths of the article's simulated catalogues."""

from typing import Any

import paths
from sirenkit import Run, load_run
from sirenkit.simulation import open_truth

DIRECTORY = paths.current / "simulated"


def load_fit(name: str) -> Run:
    """Return the fit of a catalogue, or of one year of it."""
    return load_run(DIRECTORY / f"{name}.nc")


def load_truth(name: str) -> dict[str, Any]:
    """Return a catalogue's truth, verified against its hash."""
    return open_truth(DIRECTORY / f"{name}.truth.json", DIRECTORY / name)
