"""The groups of a ``Dataset``, concatenated for NumPy, with their Monte Carlo integrals and thinning."""

from typing import NamedTuple

import numpy as np

from sirenkit._internal.resampling import resample_systematic
from sirenkit._internal.types import Floats, Indices, Mask
from sirenkit.catalog.dataset import Dataset
from sirenkit.catalog.frames import LAL_PLANCK15
from sirenkit.cosmology.interpolation import compute_log_distance
from sirenkit.evolution.splines import compute_ln_1pz
from sirenkit.likelihood.poisson import FLOOR, Integrals

_EDGE_RANK = 10  # the range of the injections ends at this order statistic, from each side
_MIN_FRACTION_INSIDE = 0.1
_MAX_SAMPLES_PER_EVENT, _MAX_SAMPLES = 4000, 6_000_000
_CHUNK_SIZE = 2**15  # so that the work on a chunk stays in the processor's cache
_CELL_WIDTHS = (0.35, 0.35, 0.15)  # in ln m1, ln m2 and log distance
_UNIFORM_FRACTION = 0.3  # of the thinned samples, in case the estimate of the population is poor


class Integration(NamedTuple):
    """The integrals over exp(``ln_scale``), and each sample's ``fraction`` of its group's total."""

    integrals: Integrals
    ln_scale: float
    fraction: Floats

    @property
    def ln_selection(self) -> float:
        """The logarithm of the expected number of detections."""
        return np.log(self.integrals.selection.total + FLOOR) + self.ln_scale


class GroupedSamples(NamedTuple):
    """The samples of ``Dataset.groups``, with the index of each one's ``group``. Arrays have shape (n,).

    ``ln_weight`` converts a density per ln m1, ln m2 and d_L^3 to a term of the group's integral.
    """

    ln_m1_det: Floats
    ln_m2_det: Floats
    log_distance: Floats
    ln_weight: Floats
    group: Indices

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "GroupedSamples":
        """Concatenate a dataset. An event with too many samples contributes evenly spaced ones."""
        limit = min(_MAX_SAMPLES_PER_EVENT, _MAX_SAMPLES // len(dataset.events))
        groups = [*dataset.map_events(lambda x: x.take(np.s_[:: -(-len(x.weight) // limit)])).groups]
        columns = zip(*(samples[:4] for samples in groups), strict=True)
        ln_m1, ln_m2, d_l_mpc, weight = (np.concatenate(parts, dtype=np.float64) for parts in columns)
        group = np.repeat(np.arange(len(groups)), [len(x.weight) for x in groups])
        ln_weight = np.log(weight * d_l_mpc**2) - ln_m1 - ln_m2
        return cls(ln_m1, ln_m2, compute_log_distance(d_l_mpc), ln_weight, group)

    @property
    def event_count(self) -> int:
        """The number of events, which is also the group of the injections."""
        return int(self.group[-1])

    @property
    def injection_slice(self) -> slice:
        """The indices of the injections."""
        return slice(np.searchsorted(self.group, self.event_count), None)

    def take(self, index: Indices | slice) -> "GroupedSamples":
        """Return the samples that sorted indices or a slice select."""
        return GroupedSamples._make(column[index] for column in self)

    def list_chunks(self) -> list[slice]:
        """Return slices of at most ``_CHUNK_SIZE`` that cover the samples."""
        return [slice(start, start + _CHUNK_SIZE) for start in range(0, len(self.group), _CHUNK_SIZE)]

    def restrict_to_injections(self) -> tuple["GroupedSamples", Mask]:
        """Return the samples within the injections' range, and for each event whether it retains enough.

        Beyond that range a rate adds no expected detections, so the likelihood would be unbounded.
        """
        ln_1pz, injections = compute_ln_1pz(self.log_distance, *LAL_PLANCK15), self.injection_slice
        masses = (self.ln_m1_det, self.ln_m2_det, self.ln_m1_det - ln_1pz, self.ln_m2_det - ln_1pz)
        inside = np.ones(len(self.group), bool)
        for values in (self.log_distance, self.ln_m1_det - self.ln_m2_det, *masses, *(-x for x in masses)):
            inside &= values <= np.partition(values[injections], -_EDGE_RANK)[-_EDGE_RANK]
        is_kept = np.bincount(self.group, inside) >= _MIN_FRACTION_INSIDE * np.bincount(self.group)
        samples = self.take(np.flatnonzero(inside & is_kept[self.group]))
        return samples._replace(group=(np.cumsum(is_kept) - 1)[samples.group]), is_kept[: self.event_count]

    def integrate(self, ln_density: Floats) -> Integration:
        """Return the integrals of a density, scaled so that the largest term is one and none overflows."""
        ln_terms, starts = ln_density + self.ln_weight, self.group.searchsorted(range(self.event_count + 1))
        terms = np.exp(ln_terms - (ln_scale := ln_terms.max()))
        total, squares = np.add.reduceat(terms, starts), np.add.reduceat(terms * terms, starts)
        fraction = terms / (total + FLOOR).take(self.group)
        return Integration(Integrals.from_groups(total, squares), ln_scale, fraction)

    def thin(self, fraction: Floats, per_event: int, injection_count: int) -> "GroupedSamples":
        """Return about this many samples, mostly of large ``fraction``, reweighted to keep the sums unbiased.

        Some injections are kept in every cell of mass and distance, so that the rate is constrained in each.
        """
        counts, injections = np.bincount(self.group), self.injection_slice
        target_counts = np.append(np.full(self.event_count, per_event), injection_count)
        columns = zip(self.take(injections), _CELL_WIDTHS, strict=False)
        indices = [((x - x.min()) / width).astype(np.intp) for x, width in columns]
        cell = np.ravel_multi_index(indices, [x.max() + 1 for x in indices])
        uniform, cell_counts = (1 / counts).take(self.group), np.bincount(cell)
        uniform[injections] = 1 / (cell_counts.take(cell) * np.count_nonzero(cell_counts))
        mixture = _UNIFORM_FRACTION * uniform + (1 - _UNIFORM_FRACTION) * fraction
        probability = np.minimum(target_counts.take(self.group) * mixture, 1.0)
        probability[(counts <= target_counts).take(self.group)] = 1.0
        kept = self.take(index := resample_systematic(probability, probability.sum()))
        return kept._replace(ln_weight=kept.ln_weight - np.log(probability[index]))
