"""Choose between the preview and the full article, and keep their outputs separate.

The Snakefile imports this under the driver's Python, so it uses the standard library alone.
"""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

DATA_FILES = ("events.h5", "injections.h5", "GW170817_GWTC-1.hdf5", "lvk_powerlawpeak.h5")

# Paths are relative to the repository root, where snakemake runs.
RECORD = "src/data/mode.json"
CURRENT = "src/data/current"
SHARED_PRODUCTS = (CURRENT, "src/tex/figures", "src/tex/output", "ms.pdf", "arxiv.tar.gz")


class ModeError(Exception):
    """The environment does not describe a build that can run."""


@dataclass(frozen=True)
class BuildMode:
    """Which article to build and, for the full one, from which data directory, if not downloaded."""

    preview: bool
    data_directory: Path | None
    ensemble_size: int

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "BuildMode":
        """Read ``SIRENKIT_PREVIEW``, ``_DATA`` and ``_ENSEMBLE``. The preview ignores ``_DATA``."""
        flag = environment.get("SIRENKIT_PREVIEW") or "0"
        if flag not in ("0", "1"):
            raise ModeError(f"SIRENKIT_PREVIEW must be 0 or 1, not {flag!r}.")
        data_directory = environment.get("SIRENKIT_DATA") if flag == "0" else None
        size = environment.get("SIRENKIT_ENSEMBLE") or ("3" if flag == "1" else "10")
        if not size.isdecimal() or int(size) < 2:
            raise ModeError(f"SIRENKIT_ENSEMBLE must be an integer of at least 2, not {size!r}.")
        return cls(
            flag == "1", Path(data_directory).expanduser().resolve() if data_directory else None, int(size)
        )

    @property
    def fits(self) -> str:
        """The directory of this mode's inputs and fits."""
        return "src/data/preview" if self.preview else "src/data/paper"

    @property
    def source(self) -> str:
        """A file that changes when this mode's data do, but not when the other mode is built."""
        return f"{self.fits}/source.json"

    def compute_checksums(self) -> dict[str, str]:
        """Return the SHA-256 of each data file, or raise ``ModeError`` if one is missing."""
        if self.data_directory is None:
            return {}
        if not self.data_directory.is_dir():
            raise ModeError(f"The data directory {self.data_directory} does not exist.")
        if missing := [name for name in DATA_FILES if not (self.data_directory / name).is_file()]:
            raise ModeError(f"The data directory {self.data_directory} lacks {', '.join(missing)}.")
        return {
            name: hashlib.sha256((self.data_directory / name).read_bytes()).hexdigest() for name in DATA_FILES
        }

    def activate(self) -> None:
        """Record this mode, first deleting the outputs of another mode or other data.

        Deleting, rather than declaring a dependency, also covers a rule that does not declare it,
        and leaves no PDF of the other mode behind when a build fails.
        """
        data_directory = str(self.data_directory) if self.data_directory else None
        record = json.dumps(
            {"preview": self.preview, "folder": data_directory, "sha256": self.compute_checksums()}, indent=2
        )
        if not _has_content(Path(RECORD), record):
            for product in map(Path, SHARED_PRODUCTS):
                if product.is_dir():
                    shutil.rmtree(product)
                product.unlink(missing_ok=True)
        for path in map(Path, (self.source, RECORD)):
            if not _has_content(path, record):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(record)


def _has_content(path: Path, text: str) -> bool:
    return path.is_file() and path.read_text() == text
