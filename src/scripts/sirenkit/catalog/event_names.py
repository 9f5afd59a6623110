"""The names of events that come in one file each."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

_GW_NAME = re.compile(r"GW\d{6}(_\d{6}|[a-z](?![a-z]))?(?!\d)", re.IGNORECASE)
_OGC_2_NAME = re.compile(r"(\d{6})_(\d\d)H_(\d\d)M_(\d\d)UTC")


def decode_file_name(name: str) -> str:
    """Return a file's name as UTF-8, whatever the locale. Invalid bytes become escape sequences."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def name_events(paths: Sequence[Path]) -> dict[Path, str]:
    """Return the GW name in each file's name, else its stem, or its directory if the stem repeats."""
    result: dict[Path, str] = {}
    by_stem = defaultdict(list)
    for path in paths:
        if name := _find_gw_name(path.name):
            result[path] = name
        else:
            by_stem[Path(path.name.removesuffix(".gz")).stem].append(path)
    for stem, group in by_stem.items():
        directories = [path.parent.resolve().parts for path in group]
        # Only the components that differ between the directories distinguish the events.
        shared = set.intersection(*map(set, directories))
        for path, parts in zip(group, directories, strict=True):
            gw_names = filter(None, map(_find_gw_name, reversed(parts) if len(group) > 1 else ()))
            result[path] = next(gw_names, "_".join(part for part in parts if part not in shared) or stem)
    return {path: decode_file_name(name) for path, name in result.items()}


def _find_gw_name(text: str) -> str | None:
    if match := _OGC_2_NAME.search(text):
        return match.expand(r"GW\1_\2\3\4")
    return match[0].upper() if (match := _GW_NAME.search(text)) else None
