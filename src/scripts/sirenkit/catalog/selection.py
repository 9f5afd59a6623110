"""Detection statistics, and the rule on them that selects events and injections alike."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from sirenkit._internal.validation import PositiveNumber, validated_dataclass
from sirenkit.errors import InputError

EARLY_RUNS = frozenset({"O1", "O2"})
_RUN_PARTS = {"O3": ("O3a", "O3b"), "O4": ("O4a", "O4b", "O4c")}
_SPELLINGS = {run.lower(): run for run in (*EARLY_RUNS, *_RUN_PARTS, *_RUN_PARTS["O3"], *_RUN_PARTS["O4"])}
_LIMIT_TEXT = {
    "min_snr": "SNR >= {:g}",
    "max_far_per_yr": "FAR <= {:g}/yr",
    "min_snr_o1_o2": "SNR >= {:g} in O1 and O2",
    "min_gps_time": "GPS time >= {:.10g}",
    "max_gps_time": "GPS time <= {:.10g}",
}

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


@dataclass(frozen=True)
class Detection:
    """The detection statistics of one event. Each is None if it is unknown.

    Attributes:
        snr: The network signal-to-noise ratio.
        far_per_yr: The false-alarm rate, per year.
        gps_time: The time of the merger, in GPS seconds.
        observing_run: The observing run, such as ``"O3a"``.
    """

    snr: float | None = None
    far_per_yr: float | None = None
    gps_time: float | None = None
    observing_run: str | None = None


def expand_runs(runs: Iterable[str]) -> frozenset[str]:
    """Return the runs in their standard spelling, with O3 and O4 replaced by their parts."""
    names = (_SPELLINGS.get(run.lower(), run.upper()) for run in runs if run)
    return frozenset(part for name in names for part in _RUN_PARTS.get(name, (name,)))


@validated_dataclass
class Selection:
    """The conditions that a detection meets. All limits are inclusive, and None sets no limit.

    Args:
        min_snr: The minimum network signal-to-noise ratio (SNR), in every run.
        max_far_per_yr: The maximum false-alarm rate (FAR). It does not apply in O1 and O2 if their
            injections have no FAR, as in the LVK's releases.
        min_snr_o1_o2: The minimum SNR in O1 and O2 alone.
        runs: The observing runs, in any letter case. O3 stands for O3a and O3b.
        min_gps_time: The start of the observation, in GPS seconds.
        max_gps_time: The end of the observation, in GPS seconds.
        exclude: The names of events that are omitted. They do not affect the injections.
    """

    min_snr: PositiveNumber | None = None
    max_far_per_yr: PositiveNumber | None = None
    min_snr_o1_o2: PositiveNumber | None = None
    runs: Annotated[tuple[_Name, ...], Field(min_length=1)] | None = None
    min_gps_time: PositiveNumber | None = None
    max_gps_time: PositiveNumber | None = None
    exclude: tuple[_Name, ...] = ()

    def __str__(self) -> str:
        values = self.get_conditions()
        parts = [text.format(values[name]) for name, text in _LIMIT_TEXT.items() if name in values]
        parts += [f"runs {', '.join(self.runs)}"] if self.runs else []
        parts += [f"without {', '.join(self.exclude)}"] if self.exclude else []
        return "; ".join(parts) or "not recorded"

    def get_conditions(self) -> dict[str, Any]:
        """Return the fields that are set, except ``exclude``."""
        return {name: value for name, value in asdict(self).items() if value and name != "exclude"}

    def intersect(self, other: "Selection | None") -> "Selection":
        """Return the selection that applies both, without any limit that the others make redundant.

        Args:
            other: The second selection. With None, the result is this selection in normal form.
        """
        other = other or Selection()
        values: dict[str, Any] = {"exclude": tuple(dict.fromkeys(self.exclude + other.exclude))}
        for name in _LIMIT_TEXT:
            limits = [limit for rule in (self, other) if (limit := getattr(rule, name))]
            values[name] = (max if name.startswith("min") else min)(limits, default=None)
        if run_sets := [expand_runs(rule.runs) for rule in (self, other) if rule.runs]:
            values["runs"] = tuple(sorted(frozenset.intersection(*run_sets)))
            if not values["runs"]:
                raise InputError(f"the selections ({self}) and ({other}) have no observing run in common")
        has_early_runs = EARLY_RUNS.intersection(values.get("runs", EARLY_RUNS))
        if not has_early_runs or (values["min_snr_o1_o2"] or 0) <= (values["min_snr"] or 0):
            values["min_snr_o1_o2"] = None
        return Selection(**values)
