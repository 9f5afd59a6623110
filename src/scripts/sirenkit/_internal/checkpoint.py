"""The results of a deterministic job's costly steps, on disk, so that an interrupted job can resume.

A result is named after the hash of all that determines it. A resumed job starts from the beginning and reads
each result that exists, so it ends exactly as an unbroken one, and never reads the result of other inputs.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import jax
import numpy as np

from sirenkit._internal.files import (
    convert_os_errors,
    create_directory,
    remove_stale_partials,
    write_atomically,
)

_FILE_PATTERN = f"{'[0-9a-f]' * 64}.npz"


def _compute_digest(trees: Iterable[Any]) -> str:
    """Return the SHA-256 of pytrees of numbers, arrays and strings."""
    digest = hashlib.sha256()
    for tree in trees:
        for leaf in map(np.asarray, jax.tree.leaves(tree)):
            digest.update(f"{leaf.dtype}{leaf.shape}".encode() + leaf.tobytes())
    return digest.hexdigest()


class Checkpoint(NamedTuple):
    """A ``directory`` of results, or None to store nothing, and the digest of what all of them depend on."""

    directory: Path | None = None
    context: str = ""

    def bind(self, inputs: Iterable[Any]) -> "Checkpoint":
        """Return a checkpoint whose results also depend on ``inputs``, an iterable of pytrees."""
        if self.directory is None:
            return self
        return self._replace(context=_compute_digest([self.context, _compute_digest(inputs)]))

    def memoize(self, compute_fn: Callable[[], Sequence[Any]], *inputs: Any) -> Sequence[Any]:
        """Return the arrays that ``compute_fn`` gives, which the context and ``inputs`` must determine."""
        if self.directory is None:
            return compute_fn()
        path = self.directory / f"{self.bind(inputs).context}.npz"
        # A power failure can truncate a file, which is then computed again.
        with suppress(OSError, EOFError, ValueError, BadZipFile), path.open("rb") as file:
            return list(np.load(file, allow_pickle=False).values())
        arrays = compute_fn()
        create_directory(self.directory)
        with write_atomically(path) as temporary:
            np.savez(temporary, *arrays, allow_pickle=False)
        return arrays

    def remove(self) -> None:
        """Delete the results of every context, and the directory unless it holds other files."""
        if self.directory is not None:
            with convert_os_errors(self.directory, "removed"):
                for path in self.directory.glob(_FILE_PATTERN):
                    path.unlink()
            remove_stale_partials(self.directory)
            with suppress(OSError):
                self.directory.rmdir()


NO_CHECKPOINT = Checkpoint()
