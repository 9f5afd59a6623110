"""Fingerprints of posterior samples, which identify a merger's samples under any name."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter1d
from scipy.special import betaincinv

from sirenkit._internal.types import Arrays, Floats, Indices, Mask
from sirenkit.catalog.masses import compute_chirp_mass
from sirenkit.catalog.types import Events, Injections

_LEVELS = np.array([0, 0.05, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 0.95, 1])
_LOW, _MEDIAN, _HIGH = 1, 5, 9  # indices in _LEVELS
_QUANTILE_RTOL = 3e-4
_LEADING_PROBE_COUNT, _PROBE_COUNT = 16, 48
_NEIGHBOR_COUNT = 8
_HASH_LENGTH = 16
_CONSTANT_PREFIX = "event_"

_FALSE_MATCH_PROBABILITY = 1e-13  # for one pair of mergers and one order statistic
_RANKS = np.arange(1, _PROBE_COUNT + 1)
# Quantiles of the order statistics of uniform variables. The cap allows for samples on an uneven grid.
_P_VALUE_LIMITS = np.minimum(betaincinv(_RANKS, _RANKS[::-1], _FALSE_MATCH_PROBABILITY), 0.25)


class Fingerprints(NamedTuple):
    """One row for each merger. NaN or an empty string marks an unknown value.

    Attributes:
        d_l_quantiles_mpc: The distance at each of 11 quantile levels.
        d_l_probes_mpc: Up to 48 distinct distance samples: the first 16, and 32 evenly spaced ones.
        chirp_mass_det: The median detector-frame chirp mass in Msun.
        source_hash: The first digits of the SHA-256 of the samples' file.
    """

    d_l_quantiles_mpc: NDArray[np.float32]
    d_l_probes_mpc: NDArray[np.float32]
    chirp_mass_det: NDArray[np.float32]
    source_hash: NDArray[np.str_]

    @classmethod
    def join(cls, parts: Iterable["Fingerprints"]) -> "Fingerprints":
        """Concatenate the rows of ``parts``."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def from_constants(cls, constants: Arrays, event_count: int) -> "Fingerprints":
        """Return the fingerprints in a run's ``constants``, or unknown values for a run that stores none."""
        unknown = cls(
            np.full((event_count, len(_LEVELS)), np.nan, np.float32),
            np.full((event_count, _PROBE_COUNT), np.nan, np.float32),
            np.full(event_count, np.nan, np.float32),
            np.full(event_count, ""),
        )
        return cls(*(constants.get(_CONSTANT_PREFIX + key, rows) for key, rows in unknown._asdict().items()))

    def get_distance_intervals(self) -> NDArray[np.float32]:
        """Return the 5%, 50% and 95% quantiles of distance in Mpc, of shape (3, mergers)."""
        return self.d_l_quantiles_mpc[:, [_LOW, _MEDIAN, _HIGH]].T

    def match_distances(self, index: int) -> Mask:
        """Return which rows' 90% distance intervals are unknown or overlap that of row ``index``."""
        low, _, high = self.get_distance_intervals()
        return ~((low > high[index]) | (high < low[index]))

    def match_samples(self, index: int, d_l_mpc: Floats) -> Mask:
        """Return which rows share samples with row ``index``, all of whose distances are ``d_l_mpc``.

        The quantiles detect a copy that was shuffled or rounded, and the probes a subset or superset.
        """
        low, median, high = self.get_distance_intervals()
        rows = np.flatnonzero((median >= low[index]) & (median <= high[index]))
        quantiles = self.d_l_quantiles_mpc
        matches = np.zeros(len(median), bool)
        matches[rows] = np.isclose(quantiles[rows], quantiles[index], rtol=_QUANTILE_RTOL).all(axis=1)
        values, counts = np.unique(d_l_mpc, return_counts=True)
        if len(values) > 2 * _NEIGHBOR_COUNT:
            p_values = _compute_p_values(self.d_l_probes_mpc[rows].astype(float), values, counts)
            matches[rows] |= (np.sort(p_values, axis=1) < _P_VALUE_LIMITS).any(axis=1)
        return matches


def fingerprint_distances(
    d_l_mpc: Floats, source_sha256: str = "", chirp_mass_det: float = np.nan
) -> Fingerprints:
    """Return the fingerprint of one merger, as one row."""
    spaced = np.linspace(0, len(d_l_mpc) - 1, _PROBE_COUNT - _LEADING_PROBE_COUNT).astype(int)
    probes = np.unique(np.r_[d_l_mpc[:_LEADING_PROBE_COUNT], d_l_mpc[spaced]].astype(np.float32))
    return Fingerprints(
        np.quantile(d_l_mpc, _LEVELS).astype(np.float32)[None],
        np.pad(probes, (0, _PROBE_COUNT - len(probes)), constant_values=np.nan)[None],
        np.array([chirp_mass_det], np.float32),
        np.array([source_sha256[:_HASH_LENGTH]]),
    )


def fingerprint_events(events: Events) -> dict[str, NDArray[Any]]:
    """Return the arrays that a run stores among its constants, about 300 bytes for each event."""
    rows = []
    for name, samples in events.items():
        chirp_mass_det = compute_chirp_mass(samples.m1_det, samples.m2_det)
        source_sha256 = events.provenance.get(name, {}).get("source_sha256", "")
        rows.append(fingerprint_distances(samples.d_l_mpc, source_sha256, float(np.median(chirp_mass_det))))
    return {_CONSTANT_PREFIX + key: values for key, values in Fingerprints.join(rows)._asdict().items()}


def digest_injections(injections: Injections) -> str:
    """Return a hash of the injections' distances, densities and totals, which needs no file."""
    totals = [injections.total_generated, injections.analysis_time_yr]
    values = np.concatenate([injections.samples.d_l_mpc, injections.samples.prior, totals], dtype="<f8")
    return hashlib.sha256(values.data).hexdigest()[:_HASH_LENGTH]


def _compute_p_values(probes: Floats, values: Floats, counts: Indices) -> Floats:
    """Return an upper estimate of the probability that an independent probe is as near to ``values``.

    ``values`` are sorted and distinct, and occur ``counts`` times. Samples on one grid match by chance,
    at a rate that is bounded both by the minimum gap between the values and by how many of them repeat.
    """
    last = len(values) - 1
    above = np.searchsorted(values, probes).clip(1, last)
    start, stop = (above - _NEIGHBOR_COUNT).clip(0), (above + _NEIGHBOR_COUNT).clip(max=last)
    density = (stop - start) / (values[stop] - values[start])
    # The step of a grid may vary with distance, so the minimum gap is taken over a quarter of the values.
    min_gaps = minimum_filter1d(np.diff(values), max(last // 4, 2 * _NEIGHBOR_COUNT))
    repeated_fraction = (counts[counts > 1].sum() + 2) / counts.sum()  # Good-Turing, with one pair added
    grid_match_rate = np.minimum(min_gaps[above - 1] * density, repeated_fraction)
    nearest = np.minimum(np.abs(values[above] - probes), np.abs(values[above - 1] - probes))
    return np.maximum(np.maximum(2 * nearest, np.finfo(np.float32).eps * probes) * density, grid_match_rate)
