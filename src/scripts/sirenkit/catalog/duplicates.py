"""The detection of duplicate events, which would be counted twice and narrow every posterior."""

import hashlib
import re

import numpy as np

from sirenkit.catalog.lvk_events import find_lvk_event
from sirenkit.catalog.types import Events, Samples
from sirenkit.errors import InputError


class DuplicateDetector:
    """The names and sample hashes of the events added so far. ``error_context`` starts any message."""

    def __init__(self, error_context: str = "") -> None:
        self._prefix = f"{error_context}: " if error_context else ""
        self._descriptions: dict[str | bytes, str] = {}

    def add(self, name: str, samples: Samples | None, description: str) -> None:
        """Add an event, or raise ``InputError`` if its name, short name or samples were added before."""
        causes: dict[str | bytes, str] = {_resolve_name(name).casefold(): ""}
        if samples is not None:
            digest = hashlib.sha256(np.array([samples.m1_det, samples.m2_det, samples.d_l_mpc])).digest()
            causes[digest] = ", with the same samples"
        for key, cause in causes.items():
            if key in self._descriptions:
                both = f"as {self._descriptions[key]} and as {description}"
                raise InputError(f"{self._prefix}the same event appears twice, {both}{cause}")
        self._descriptions |= dict.fromkeys(causes, description)


def _resolve_name(name: str) -> str:
    """Return the long name of an LVK event, and any other name unchanged."""
    candidates = [name]
    # Catalogues round the merger time differently, so their long names can differ by one second.
    if match := re.fullmatch(r"(GW\d{6}_\d{4})(\d\d)", name, re.IGNORECASE):
        candidates += [f"{match[1]}{int(match[2]) + offset:02}" for offset in (-1, 1)]
    event = next(filter(None, map(find_lvk_event, candidates)), None)
    return event.name if event else name


def check_distinct(events: Events, error_context: str) -> None:
    """Raise ``InputError`` for two events with the same name or samples."""
    detector = DuplicateDetector(error_context)
    for name, samples in events.items():
        detector.add(name, samples, name)
