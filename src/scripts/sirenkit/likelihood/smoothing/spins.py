"""The spins of a quadrature's nodes, and the terms by which spins change the detection probability."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from sirenkit._internal.types import Floats, Indices
from sirenkit.catalog.dataset import COLUMN_PRIOR, WeightedSamples
from sirenkit.catalog.spins import compute_chi_eff
from sirenkit.catalog.types import COMPONENT_SPINS

SMOOTH_COLUMNS = ({"chi_eff"}, set(COMPONENT_SPINS))
"""The sets of further columns in which the selection function can be smoothed."""

_BIN_COUNT, _UNIFORM_FRACTION = 32, 0.05  # of the density of the nodes in one column
_DRAW_DEGREE = 6
# By the degree in chi_eff, the greatest total degree in the masses and the distance. The last is for the
# squared magnitudes, which precession adds.
_CROSS_DEGREES = ((1, 4), (2, 2), (3, 1), (4, 0), (5, 1))


class SpinCoordinates(NamedTuple):
    """For each column, the edges of even bins across the injections, and the nodes' distribution function."""

    edges: dict[str, Floats]
    levels: dict[str, Floats]

    @classmethod
    def from_injections(cls, injections: WeightedSamples) -> "SpinCoordinates":
        """Return coordinates in which the nodes are distributed nearly as the injections."""
        edges, levels = {}, {}
        for name in sorted(injections.columns.keys() - {COLUMN_PRIOR}):
            counts, edges[name] = np.histogram(injections.columns[name], _BIN_COUNT)
            masses = (1 - _UNIFORM_FRACTION) * counts / counts.sum() + _UNIFORM_FRACTION / _BIN_COUNT
            levels[name] = np.append(0.0, masses.cumsum())
        return cls(edges, levels)

    def add_columns(self, nodes: WeightedSamples, uniforms: Floats) -> WeightedSamples:
        """Return the nodes with the spins that ``uniforms``, of shape (n, columns), select."""
        columns, density = {}, np.ones(len(uniforms))
        for (name, edges), levels, uniform in zip(
            self.edges.items(), self.levels.values(), uniforms.T, strict=True
        ):
            columns[name] = np.interp(uniform, levels, edges)
            density *= (np.diff(levels) / np.diff(edges))[levels[1:-1].searchsorted(uniform)]
        return nodes._replace(
            weight=nodes.weight / density, columns=columns and columns | {COLUMN_PRIOR: density}
        )

    def list_degrees(self) -> Indices:
        """Return each term's degree in chirp mass, mass ratio, distance and spin, of shape (4, terms)."""
        pairs = _CROSS_DEGREES if len(self.edges) > 1 else _CROSS_DEGREES[:-1]
        terms = product(pairs, product(range(5), repeat=3))
        return np.array([(*x, spin) for (spin, top), x in terms if np.dot(x, (1, 2, 1)) <= top]).T

    def build_basis(self, samples: WeightedSamples) -> Floats:
        """Return the function of the spins for each degree, of shape (n, degrees)."""
        if "chi_eff" in self.edges:
            return chebvander(samples.columns["chi_eff"], 4)
        spins = [samples.columns[name] for name in COMPONENT_SPINS]
        chi_eff = compute_chi_eff(np.exp(samples.ln_m2_det - samples.ln_m1_det), *spins)
        return np.column_stack([chebvander(chi_eff, 4), spins[0] ** 2 + spins[1] ** 2 - 1])

    def list_draw_terms(self, samples: WeightedSamples) -> list[Floats]:
        """Return polynomials of each column, of shape (n, degrees), for the injections' density."""
        scaled = (2 * (samples.columns[name] - x[0]) / np.ptp(x) - 1 for name, x in self.edges.items())
        return [chebvander(x, _DRAW_DEGREE)[:, 1:] for x in scaled]
