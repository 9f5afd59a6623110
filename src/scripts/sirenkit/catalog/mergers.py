"""Detecting one merger that enters twice, as two bright sirens or as a bright siren and a run's event."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sirenkit._internal.types import Arrays, Floats, Mask
from sirenkit.catalog.duplicates import DuplicateDetector
from sirenkit.catalog.fingerprints import Fingerprints, fingerprint_distances
from sirenkit.catalog.lvk_events import find_lvk_event
from sirenkit.errors import InputError

if TYPE_CHECKING:
    from sirenkit.catalog.bright import BrightSiren

_GW170817 = "GW170817_124104"
_LVK_NAME = re.compile(r"GW[ _-]?(\d{6}(?:_\d{6})?)(?![A-Z0-9])", re.IGNORECASE)
# Counterparts, hosts and alerts, in upper case and without separators. That of GW190521 is a candidate.
_ALIASES = {
    _GW170817: ("2017GFO", "GRB170817", "SSS17A", "DLT17CK", "G298048", "NGC4993"),
    "GW190521_030229": ("ZTF19ABANRHR", "S190521G"),
}

# These ranges contain GW170817 in every published analysis, and its host in every frame of reference.
_GW170817_VELOCITY_KM_S = (2600.0, 3450.0)
_GW170817_MEDIAN_MPC = (33.0, 48.0)
_GW170817_CHIRP_MASS_DET = (1.196, 1.199)
_GW170817_MIN_RELATIVE_WIDTH = 0.25  # of the 90% distance interval, without a prior on the inclination


def check_distinct_mergers(
    sirens: Sequence["BrightSiren"], run_constants: Arrays, *, run_is_simulated: bool
) -> None:
    """Raise ``InputError`` if a siren is the same merger as another, or as an event in ``run_constants``."""
    event_names = [str(name) for name in run_constants.get("event_names", ())]
    event_count = len(event_names)
    names = [*event_names, *(siren.name.strip() for siren in sirens)]
    labels = [*(f"{name} in the run" for name in event_names), *map(_describe_siren, sirens)]
    detector = DuplicateDetector()
    for name, label in zip(names, labels, strict=True):
        detector.add(name, None, label)

    sources = [siren.samples_origin if siren.samples_key is None else None for siren in sirens]
    hashes = [source.sha256 if source else "" for source in sources]
    siren_rows = map(fingerprint_distances, (siren.d_l_mpc for siren in sirens), hashes)
    fingerprints = Fingerprints.join([Fingerprints.from_constants(run_constants, event_count), *siren_rows])
    is_real = np.array([True] * event_count + [not siren.simulated for siren in sirens])
    if run_is_simulated:  # a simulated event may have the chirp mass of a real one by chance
        fingerprints.chirp_mass_det[:] = np.nan
    file_names = [""] * event_count + [source.name if source else "" for source in sources]
    mentioned = [_find_lvk_name(a) or _find_lvk_name(b) for a, b in zip(names, file_names, strict=True)]
    lvk_names = np.where(is_real, mentioned, "")
    velocities_km_s = np.array([np.nan] * event_count + [siren.velocity_km_s for siren in sirens])
    may_be_gw170817, is_gw170817 = _match_gw170817(fingerprints, velocities_km_s, lvk_names) & is_real

    for index, siren in enumerate(sirens, event_count):
        overlaps = fingerprints.match_distances(index)
        evidence = {
            "with the same samples": fingerprints.match_samples(index, siren.d_l_mpc),
            "from the same source file": overlaps & _match_nonempty(fingerprints.source_hash, index),
            f"which both name {lvk_names[index]}": overlaps & _match_nonempty(lvk_names, index),
            "which both match GW170817 and its host NGC 4993; mark a mock siren as simulated": (
                may_be_gw170817 & is_gw170817[index] | is_gw170817 & may_be_gw170817[index]
            ),
        }
        for cause, matches in evidence.items():
            matches[index] = False
            if matches.any():
                first, second = sorted((index, int(matches.argmax())))
                pair = f"as {labels[first]} and as {labels[second]}"
                raise InputError(f"the same event appears twice, {pair}, {cause}")


def _describe_siren(siren: "BrightSiren") -> str:
    return f"siren {siren.name}" + (f" of {siren.origin.name}" if siren.origin else "")


def _find_lvk_name(text: str) -> str:
    """Return the long name of the LVK event that ``text`` mentions by name or alias, or ""."""
    if (match := _LVK_NAME.search(text)) and (event := find_lvk_event(f"GW{match[1]}")):
        return event.name
    compact = re.sub(r"[\W_]", "", text).upper()
    return next((name for name, aliases in _ALIASES.items() if any(x in compact for x in aliases)), "")


def _match_nonempty(values: NDArray[np.str_], index: int) -> Mask:
    """Return which ``values`` equal the one at ``index``. Empty strings equal nothing."""
    return (values == values[index]) & bool(values[index])


def _is_within(values: NDArray[Any], limits: tuple[float, float]) -> Mask:
    return (values >= limits[0]) & (values <= limits[1])


def _match_gw170817(fingerprints: Fingerprints, velocities_km_s: Floats, lvk_names: NDArray[np.str_]) -> Mask:
    """Return two masks: the mergers consistent with GW170817, and those identified as it."""

    low, median, high = fingerprints.get_distance_intervals()
    has_distance = _is_within(median, _GW170817_MEDIAN_MPC)
    has_host = has_distance & _is_within(velocities_km_s, _GW170817_VELOCITY_KM_S)
    is_identified = (
        (lvk_names == _GW170817) & (has_distance | np.isnan(median))
        | has_host & (high - low > _GW170817_MIN_RELATIVE_WIDTH * median)
        | has_distance & _is_within(fingerprints.chirp_mass_det, _GW170817_CHIRP_MASS_DET)
    )
    return np.array([has_host | is_identified, is_identified])
