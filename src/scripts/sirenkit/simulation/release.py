"""Writing a simulation to disk: a directory for the analyst, and the sealed truth outside it."""

import secrets
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from sirenkit._internal import files
from sirenkit._internal.validation import check_seed
from sirenkit.catalog import Samples, write_events, write_injections
from sirenkit.catalog.types import REQUIRED_FIELDS
from sirenkit.errors import InputError
from sirenkit.simulation.campaign import Campaign
from sirenkit.simulation.scenario import Scenario, load_scenario, read_scenario_record
from sirenkit.simulation.sealing import COMMITMENT, compute_digest, open_truth, read_document, write_document

_MIN_SECRET_SEED = 2**64


class Release(NamedTuple):
    """A finished simulation on disk.

    Attributes:
        folder: The analyst's directory.
        truth: The truth file.
        n_events: The number of events.
        sha256: The salted hash of the truth.
    """

    folder: Path
    truth: Path
    n_events: int
    sha256: str


def _load_or_create_truth(scenario: Scenario, seed: int | None, path: Path) -> dict[str, Any]:
    """Return the truth at ``path``, which must have this scenario and seed, or else a new salt and seed."""
    if seed is not None:
        check_seed(seed)
        if seed < _MIN_SECRET_SEED and scenario.is_random:
            raise InputError(
                f"the seed {seed} could be guessed, and the hidden parameters with it; "
                "omit the seed to have a secret one drawn, or give one of at least 21 random digits"
            )
    if not files.path_exists(path):
        seed = secrets.randbits(128) if seed is None else int(seed)
        return {"salt": secrets.token_hex(32), "seed": str(seed), "scenario": scenario.describe()}
    truth = read_document(path, "truth")
    is_other_seed = seed is not None and str(seed) != truth["seed"]
    if is_other_seed or read_scenario_record(truth) != scenario.describe():
        raise InputError(
            f"{path}: holds the truth of another scenario or seed, or of this scenario as an earlier release "
            "defined it. Keep it, since it unblinds its own simulation, and choose another output"
        )
    return truth


def _load_or_sample_posterior(campaign: Campaign, index: int, checkpoint_path: Path) -> Samples:
    with suppress(OSError, ValueError, EOFError, KeyError):
        rows = np.load(checkpoint_path, allow_pickle=False)
        columns = {name: np.array(rows[name]) for name in rows.dtype.names or ()}
        return Samples(**{name: columns.pop(name) for name in REQUIRED_FIELDS}, columns=columns)
    samples = campaign.sample_posterior(index)
    columns = {name: getattr(samples, name) for name in REQUIRED_FIELDS} | dict(samples.columns)
    with files.write_atomically(checkpoint_path) as temporary:
        np.save(temporary, np.rec.fromarrays(list(columns.values()), names=list(columns)))
    return samples


class _ReleaseWriter:
    """The paths of one simulation and its truth, which gains the key ``files`` when they are written."""

    def __init__(self, directory: Path, truth_path: Path, truth: dict[str, Any]) -> None:
        self.directory, self.truth_path, self.truth = directory, truth_path, truth
        self.data_paths = [directory / "events.h5", directory / "injections.h5"]
        self.commitment_path = directory / COMMITMENT
        key = compute_digest({truth["salt"]: str(directory.resolve())})[:12]
        self.checkpoint_directory = truth_path.with_name(f".{truth_path.name}.{key}")

    def has_sealed_files(self) -> bool:
        """Return whether the data files have the hashes that the truth records."""
        hashes = {
            path.name: files.compute_sha256(path) for path in self.data_paths if files.path_exists(path)
        }
        return hashes == self.truth.get("files")

    def is_finished(self) -> bool:
        """Return whether the simulation is complete, or raise ``InputError`` if the files are another's."""
        if files.path_exists(self.commitment_path):
            with suppress(InputError):
                if open_truth(self.truth_path, self.directory) == self.truth and self.has_sealed_files():
                    return True
        elif self.checkpoint_directory.is_dir() or not any(map(files.path_exists, self.data_paths)):
            return False
        raise InputError(
            f"{self.directory}: holds files that are not the simulation sealed in {self.truth_path}; "
            "choose another directory"
        )

    def write_data(self, campaign: Campaign, progress: bool) -> dict[str, str]:
        """Write the events and injections, unless they contradict the truth, and return their hashes."""
        posteriors = [
            _load_or_sample_posterior(campaign, index, self.checkpoint_directory / f"{index}.npy")
            for index in tqdm(range(len(campaign)), "Measuring", unit="event", disable=not progress)
        ]
        with ExitStack() as stack:
            paths = {path.name: stack.enter_context(files.write_atomically(path)) for path in self.data_paths}
            write_events(campaign.events(posteriors), paths["events.h5"])
            write_injections(campaign.injections(), paths["injections.h5"])
            hashes = {name: files.compute_sha256(path) for name, path in paths.items()}
            if self.truth.get("files", hashes) != hashes:
                raise InputError(
                    f"{self.directory}: the new files differ from those sealed in {self.truth_path}, as on "
                    "another machine or release. That truth still unblinds the original files"
                )
        return hashes

    def write(self, campaign: Campaign, progress: bool) -> None:
        """Write whichever of the truth, the data and the commitment is missing. All must be reserved."""
        # Another process may have written either output before they were reserved.
        if files.path_exists(self.truth_path) and read_document(self.truth_path, "truth") != self.truth:
            raise InputError(f"{self.truth_path}: was just written by another process; choose another output")
        if self.is_finished():
            return
        if not files.path_exists(self.truth_path):
            write_document(self.truth_path, "truth", self.truth)
        files.create_directory(self.checkpoint_directory)
        if not self.has_sealed_files():
            hashes = self.write_data(campaign, progress)
            if "files" not in self.truth:  # a finished truth is immutable, since its hash may be published
                results = {"files": hashes, "parameters": campaign.parameters, "sources": campaign.sources()}
                self.truth = write_document(self.truth_path, "truth", self.truth | results)
        write_document(self.commitment_path, "commitment", {"sha256": compute_digest(self.truth)})
        shutil.rmtree(self.checkpoint_directory)


def simulate(
    scenario: Scenario | str | Path,
    folder: str | Path,
    *,
    seed: int | None = None,
    truth: str | Path | None = None,
    progress: bool = False,
) -> Release:
    """Write ``events.h5``, ``injections.h5`` and ``commitment.json`` to a directory, and seal the truth.

    The same call resumes an interrupted simulation, and does not modify a finished one.

    Args:
        scenario: A ``Scenario``, the name of a built-in one, or a TOML file.
        folder: The output directory, for the analyst.
        seed: The random seed. By default a secret one is drawn.
        truth: The truth file, which must be outside ``folder``. By default it is ``FOLDER.truth.json``.
        progress: Whether to show a progress bar on standard error.
    """
    inputs = [] if isinstance(scenario, Scenario) else [scenario]
    scenario = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
    directory = Path(folder)
    truth_path = Path(f"{directory.resolve()}.truth.json" if truth is None else truth)
    if truth_path.resolve().is_relative_to(directory.resolve()):
        raise InputError(f"{truth_path}: the truth must be kept outside the analyst's directory {directory}")
    writer = _ReleaseWriter(directory, truth_path, _load_or_create_truth(scenario, seed, truth_path))
    if not writer.is_finished():
        campaign = Campaign.observe(scenario, int(writer.truth["seed"]))
        files.create_directory(directory)
        with ExitStack() as stack:
            for path in (truth_path, *writer.data_paths, writer.commitment_path):
                stack.enter_context(files.reserve_output(path, overwrite=True, inputs=inputs))
            writer.write(campaign, progress)
    return Release(directory, truth_path, len(writer.truth["sources"]["name"]), compute_digest(writer.truth))
