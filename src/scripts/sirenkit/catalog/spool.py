"""Samples too many to hold in memory: written once to temporary files, and memory-mapped."""

import contextlib
import tempfile
from collections.abc import Iterable, Sequence

import numpy as np

from sirenkit.catalog.types import Samples
from sirenkit.errors import InputError

MAX_SAMPLES_IN_MEMORY = 4_000_000  # samples, of 32 bytes each


def spool_samples(parts: Iterable[Samples], names: Sequence[str], source: str) -> Samples:
    """Concatenate the columns ``names`` of the parts into read-only memory maps."""
    with contextlib.ExitStack() as stack:
        try:
            files = {name: stack.enter_context(tempfile.TemporaryFile(buffering=0)) for name in names}
            for part in parts:
                for name, file in files.items():
                    part.get_column(name).tofile(file)
        except OSError as error:
            raise InputError(
                f"{source}: its samples cannot be copied to {tempfile.gettempdir()}, which needs "
                f"{8 * len(names)} bytes for each; free some space, or set TMPDIR to another directory"
            ) from error
        arrays = {name: np.asarray(np.memmap(file, float, "r")) for name, file in files.items()}
        return Samples.from_arrays(arrays)
