"""The bins of a model for a given catalogue: their edges, and caps on those that no injection covers.

A rate in a bin without injections adds no expected detections, so it can grow without bound and bias H0.
Such a bin is *capped*: its rate may be lower than that of the nearest covered bin, but not higher. Unlike
dropping the bin, this leaves no gap in the mass spectrum for H0 to be measured against.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from sirenkit._internal.types import Floats, Indices, Mask
from sirenkit.catalog.dataset import Dataset
from sirenkit.cosmology import LCDM
from sirenkit.cosmology.interpolation import MAX_REDSHIFT
from sirenkit.errors import InputError
from sirenkit.populations.base import Model
from sirenkit.populations.binned.bins import MAX_BINS, Bins
from sirenkit.populations.binned.histogram import CosmologyGrid, compute_histogram
from sirenkit.populations.binned.kernels import LatentRotation

MIN_EFFECTIVE_INJECTIONS = 4.0  # in a covered bin, at every cosmology in the prior

_MAX_DISTANCE_RANK = 20  # samples are kept up to the distance of the 20th farthest injection
_ROTATION_BANDWIDTH = 0.3  # in ln m
_ROTATION_FRACTION = 0.8  # features move less than their events; only mixing depends on this
_TAIL_FRACTION = 0.005  # of an event's samples, which may lie beyond an automatic outer edge


class Layout(NamedTuple):
    """Bins, and what the injections and events imply for a Gaussian process on them.

    Attributes:
        mass_caps, redshift_caps: For each bin, the bin whose rate it may not exceed: itself if it is covered.
        rotation: That of the latent variables as H0 changes.
        covered_redshifts: The centres of the first and last covered cell of each mass bin, at each of
            ``ln_h0``; shape (H0 nodes, 2, mass bins).
    """

    bins: Bins
    mass_caps: Indices
    redshift_caps: Indices
    rotation: LatentRotation
    ln_h0: Floats
    covered_redshifts: Floats

    @classmethod
    def from_bins(cls, bins: Bins) -> "Layout":
        """Return the layout in which every cell is covered and the latent variables do not rotate."""
        mass_caps, redshift_caps = map(np.arange, bins.shape)
        rotation = LatentRotation.from_speeds(bins.ln_mass_centres, 0 * bins.ln_mass_centres, 70.0)
        covered = np.broadcast_to([[0.0], [MAX_REDSHIFT]], (2, 2, len(mass_caps)))
        return cls(bins, mass_caps, redshift_caps, rotation, np.arange(2.0), covered)


def drop_samples_beyond_injections(dataset: Dataset) -> Dataset:
    """Return the dataset without the events' samples at distances where few injections were found."""
    distances = np.sort(dataset.injections.d_l_mpc)
    max_distance_mpc = distances[-min(_MAX_DISTANCE_RANK, len(distances))]
    for name, event in zip(dataset.event_names, dataset.events, strict=True):
        if np.median(event.d_l_mpc) > max_distance_mpc:
            raise InputError(
                f"event {name} lies beyond the found injections, of which fewer than {_MAX_DISTANCE_RANK} "
                f"are farther than {max_distance_mpc:.0f} Mpc"
            )
    return dataset.map_events(
        lambda x: x if x.d_l_mpc.max() <= max_distance_mpc else x.take(x.d_l_mpc <= max_distance_mpc)
    )


def choose_edges(
    dataset: Dataset,
    grid: CosmologyGrid,
    given_edges: tuple[Sequence[float] | None, Sequence[float] | None],
    mass_width: float,
    mass_offset: float,
    redshift_width: float,
) -> tuple[Floats, Floats]:
    """Return the mass and redshift edges: the given ones, or ones that span the events over the grid."""
    spans = []
    for event in dataset.events:
        min_shift, max_shift = grid.compute_ln_1pz(event.d_l_mpc, [0, -1])
        lows = np.quantile(event.ln_m2_det - max_shift, [_TAIL_FRACTION, 0.5])
        highs = np.quantile(event.ln_m1_det - min_shift, [0.5, 1 - _TAIL_FRACTION])
        spans.append([*lows, *highs, max_shift.max()])
    (lowest, low), (high, highest, max_shift) = np.min(spans, axis=0)[:2], np.max(spans, axis=0)[2:]
    first, last = np.floor(np.array([low, high]) / mass_width - mass_offset)
    ln_edges = list((np.arange(first, last + 2) + mass_offset) * mass_width)
    while ln_edges[0] > lowest:
        ln_edges.insert(0, ln_edges[0] - 2 * (ln_edges[1] - ln_edges[0]))
    while ln_edges[-1] < highest:
        ln_edges.append(ln_edges[-1] + 2 * (ln_edges[-1] - ln_edges[-2]))
    ln_1pz_edges = np.arange(max(2, np.ceil(max_shift / redshift_width)) + 1) * redshift_width
    masses = np.array(given_edges[0] or np.exp(ln_edges))
    redshifts = np.array(given_edges[1] or np.expm1(ln_1pz_edges))
    for name, edges in (("mass", masses), ("redshift", redshifts)):
        if len(edges) > MAX_BINS + 1:
            raise InputError(
                f"the events need {len(edges) - 1} {name} bins from {edges[0]:.3g} to {edges[-1]:.3g}, "
                f"over the limit of {MAX_BINS}: raise {name}_width"
            )
    return masses, redshifts


def _find_nearest_covered(name: str, centres: Floats, covered: Mask) -> Indices:
    if not covered.any():
        raise InputError(
            f"no {name} bin holds {MIN_EFFECTIVE_INJECTIONS:g} effective injections at every H0 in the prior"
        )
    return np.flatnonzero(covered)[KDTree(centres[covered]).query(centres)[1]]


def _build_rotation(bins: Bins, dataset: Dataset, grid: CosmologyGrid) -> LatentRotation:
    """Return the rotation that follows the events near each mass, in the middle of the H0 prior."""
    h0, step = float(np.exp(grid.ln_h0[[0, -1]]).mean()), 0.01
    ln_m1_det, ln_m2_det, d_l_mpc = np.array([np.median(x[:3], axis=1) for x in dataset.events]).T
    params = {"H0": h0 * np.exp([[0.0], [step]]), "Om0": grid.om0.mean()}
    s, stepped = np.log1p(LCDM.redshift_and_volume(d_l_mpc, params)[0])
    offsets = bins.ln_mass_centres[:, None] - np.concatenate([ln_m1_det - s, ln_m2_det - s])
    speeds = softmax(-0.5 * (offsets / _ROTATION_BANDWIDTH) ** 2, axis=1) @ np.tile(stepped - s, 2) / step
    return LatentRotation.from_speeds(bins.ln_mass_centres, _ROTATION_FRACTION * speeds, h0)


def _find_covered_redshifts(bins: Bins, cells: Indices, sums: Floats) -> Floats:
    """In a mass bin with no covered cell, both limits are the cell with the most effective injections."""
    effective = np.zeros((sums.shape[1], *bins.shape[::-1]))
    effective[:, *np.divmod(cells, bins.shape[0])] = (sums[0] ** 2 / (sums[1] + 1e-240)).min(axis=1)
    covered = effective > MIN_EFFECTIVE_INJECTIONS
    np.put_along_axis(covered, effective.argmax(axis=1, keepdims=True), True, axis=1)
    centres = bins.redshift_centres
    return np.stack([centres[covered.argmax(axis=1)], centres[::-1][covered[:, ::-1].argmax(axis=1)]], axis=1)


def build_layout(bins: Bins, dataset: Dataset, grid: CosmologyGrid) -> Layout:
    """Find which bins the injections cover, at every cosmology of the grid."""
    cells, sums = compute_histogram(dataset.injections, bins, grid)
    redshift_bin, mass_bin = np.divmod(cells, bins.shape[0])

    def has_enough_injections(index: Indices, count: int) -> Mask:
        totals = np.zeros((count, 2, len(grid.ln_h0) * len(grid.om0)))
        np.add.at(totals, index, sums.reshape(2, -1, len(cells)).transpose(2, 0, 1))
        return totals[:, 0] ** 2 > MIN_EFFECTIVE_INJECTIONS * totals[:, 1]

    # At low H0 the high redshift bins hold neither injections nor events, and so need no coverage.
    distances = np.array([(event.d_l_mpc.min(), event.d_l_mpc.max()) for event in dataset.events])
    nearest, farthest = np.expm1(grid.compute_ln_1pz(np.array([distances.min(), distances.max()])).T)
    occupied = (bins.redshift_edges[:-1, None] <= farthest) & (bins.redshift_edges[1:, None] > nearest)
    enough = has_enough_injections(redshift_bin, bins.shape[1])
    redshift_covered = (enough | ~occupied).all(axis=1) & enough.any(axis=1)
    mass_covered = has_enough_injections(mass_bin, bins.shape[0]).all(axis=1)
    mass_caps = _find_nearest_covered("mass", bins.ln_mass_centres[np.transpose(bins.pairs)], mass_covered)
    redshift_caps = _find_nearest_covered("redshift", bins.redshift_centres[:, None], redshift_covered)
    covered = _find_covered_redshifts(bins, cells, sums)[..., mass_caps]
    return Layout(bins, mass_caps, redshift_caps, _build_rotation(bins, dataset, grid), grid.ln_h0, covered)


def compute_fractions_inside(bins: Bins, model: Model, dataset: Dataset) -> Floats:
    """Return the fraction of each event's samples that is in some bin, of shape (events, H0 nodes)."""
    grid, fractions = CosmologyGrid.from_priors(model, dataset, resolution=0.25), []
    for event in dataset.events:
        s = grid.compute_ln_1pz(event.d_l_mpc)
        inside = bins.locate(event.ln_m1_det - s, event.ln_m2_det - s, s)[2]
        fractions.append(inside.reshape(len(grid.ln_h0), -1).mean(axis=1))
    return np.array(fractions)


def check_layout(layout: Layout, model: Model, dataset: Dataset) -> list[str]:
    """Return notes on capped bins and on outer edges that cut events. An event in no bin is an error."""
    bins, names, notes = layout.bins, dataset.event_names, []
    fractions = compute_fractions_inside(bins, model, dataset)
    span = (
        f"{bins.mass_edges[0]:.4g} to {bins.mass_edges[-1]:.4g} Msun and "
        f"z = {bins.redshift_edges[0]:.3g} to {bins.redshift_edges[-1]:.3g}"
    )
    if not fractions.any(axis=1).all():
        raise InputError(
            f"{dataset.source}: event {names[fractions.max(axis=1).argmin()]} has no sample in the bins "
            f"({span}) at any H0 in the prior"
        )
    if cut := [name for name, fraction in zip(names, fractions, strict=True) if fraction.min() < 0.5]:
        notes.append(
            f"the outer edges ({span}) cut off most of {len(cut)} events, such as {cut[0]}, at some H0 "
            "in the prior, and so act as a feature of the spectrum that informs H0"
        )
    for name, caps in (("mass", layout.mass_caps), ("redshift", layout.redshift_caps)):
        if count := np.count_nonzero(caps != np.arange(len(caps))):
            notes.append(
                f"{count} of {len(caps)} {name} bins have under {MIN_EFFECTIVE_INJECTIONS:g} effective "
                "injections at some H0 in the prior; the rate in each is capped at that of the nearest "
                "covered bin"
            )
    return notes
