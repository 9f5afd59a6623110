"""The binned Gaussian processes as a user specifies them, before their bins are fitted to a catalogue."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, NoReturn

import numpy as np
from numpyro.distributions import HalfNormal, LogNormal, LogUniform, Uniform
from pydantic import BeforeValidator, StrictBool

from sirenkit._internal.types import Arrays, Params
from sirenkit._internal.validation import Range, resolve_name, validated_dataclass
from sirenkit.catalog.dataset import Dataset
from sirenkit.errors import InputError
from sirenkit.populations.base import Factor, Model
from sirenkit.populations.binned import layout
from sirenkit.populations.binned.bins import Bins, check_edges
from sirenkit.populations.binned.correlated import CorrelatedProcess
from sirenkit.populations.binned.histogram import CosmologyGrid
from sirenkit.populations.binned.kernels import KERNELS
from sirenkit.populations.binned.process import SeparableProcess
from sirenkit.populations.priors import Prior
from sirenkit.populations.sources import Sources

_PRIORS: dict[str, Prior] = {
    "H0": Uniform(20.0, 140.0),
    "Om0": Uniform(0.1, 0.5),
    "n0": LogNormal(0.0, 10.0),
    "sigma_m": HalfNormal(2.0),
    "length_m": LogUniform(0.1, 3.0),  # from the width of a bin to that of the whole spectrum
    "sigma_z": HalfNormal(2.0),
    "length_z": LogNormal(0.0, 1.0),
}
# To shift a spectrum by d in ln m between z = 0 and 1 takes a length of about 0.35 length_m / d. For features
# of length_m = 0.3, this prior spans shifts from 50% down to 1%.
_CORRELATED_PRIORS = _PRIORS | {"length_mz": LogUniform(0.2, 10.0)}

_MASS_EDGES = BeforeValidator(lambda edges: check_edges("mass_edges", edges))
_REDSHIFT_EDGES = BeforeValidator(lambda edges: check_edges("redshift_edges", edges, from_zero=True))


@validated_dataclass
class Binning:
    """The settings of a model's bins. Edges that are not given span the samples at every H0 in the prior.

    Args:
        mass_edges: Source-frame edges in Msun, for both masses.
        redshift_edges: Edges in redshift.
        mass_width: The width in ln m of automatic mass bins. A few wider ones at each end cover the tails.
        mass_offset: A shift of the automatic mass edges, in bins.
        redshift_width: The width in ln(1 + z) of automatic redshift bins.
        interpolate: Whether ln(rate) is linear between the bins' centres, and not constant in each. By
            default it is, except in ``bgp-steps``.
        kernel: That of the masses. By default it is ``"exponential"``, which can represent sharp edges,
            and in ``bgp-steps`` it is ``"squared-exponential"``.
    """

    mass_edges: Annotated[tuple[float, ...], _MASS_EDGES] | None = None
    redshift_edges: Annotated[tuple[float, ...], _REDSHIFT_EDGES] | None = None
    mass_width: Annotated[float, Range(0.01, 1)] = 0.1
    mass_offset: Annotated[float, Range(-1, 1)] = 0.0
    redshift_width: Annotated[float, Range(0.01, 1)] = 0.15
    interpolate: StrictBool | None = None
    kernel: Annotated[str, BeforeValidator(lambda name: resolve_name(name, KERNELS, "kernel"))] | None = None

    def __post_init__(self) -> None:
        for name in ("mass_width", "mass_offset", "redshift_width"):
            edges, value = f"{name.partition('_')[0]}_edges", getattr(self, name)
            if getattr(self, edges) and value != getattr(Binning, name):
                raise InputError(f"{name} = {value} has no effect when {edges} are set; remove one of them")


BIN_PRESETS = {
    "default": Binning(),
    # The coarse bins of gppop, the public code of the method's authors.
    "gppop": Binning(
        (5, 6.5, 7.5, 12.5, 15, 17.5, 30, 40, 50, 60, 100), (0.01, 0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5)
    ),
}


@dataclass(frozen=True, eq=False)
class BinnedFactor(Factor):
    """The settings of a Gaussian process. ``bind`` and ``restore`` return the process itself."""

    binning: Binning
    process_type: type[SeparableProcess]
    has_steps: bool = False
    is_parametric = False

    def evaluate(self, sources: Sources, params: Params) -> NoReturn:
        raise TypeError("a BinnedFactor has no bins: call bind or restore on its model first")

    @property
    def _resolved(self) -> Binning:
        """The settings, with the model's own form and kernel wherever the user chose none."""
        interpolate = not self.has_steps if self.binning.interpolate is None else self.binning.interpolate
        kernel = self.binning.kernel or ("squared-exponential" if self.has_steps else "exponential")
        return replace(self.binning, interpolate=interpolate, kernel=kernel)

    def restrict(self, dataset: Dataset) -> Dataset:
        return layout.drop_samples_beyond_injections(dataset)

    def bind(self, model: Model, dataset: Dataset) -> Factor:
        binning, grid = self._resolved, CosmologyGrid.from_priors(model, dataset)
        widths = binning.mass_width, binning.mass_offset, binning.redshift_width
        edges = layout.choose_edges(dataset, grid, (binning.mass_edges, binning.redshift_edges), *widths)
        bins = Bins(*edges, bool(binning.interpolate))
        self.process_type.check_size(bins)
        return self.process_type(self, binning.kernel, layout.build_layout(bins, dataset, grid))

    def restore(self, model: Model, constants: Arrays) -> Factor:
        settings = asdict(self.binning) | {"interpolated": not constants and self._resolved.interpolate}
        settings |= constants
        if settings["mass_edges"] is None or settings["redshift_edges"] is None:
            raise InputError(f"outside a fit, model {model.name} needs both mass_edges and redshift_edges")
        mass_edges, redshift_edges = (np.array(settings[name]) for name in ("mass_edges", "redshift_edges"))
        bins = Bins(mass_edges, redshift_edges, bool(settings["interpolated"]))
        return self.process_type(self, self._resolved.kernel, layout.Layout.from_bins(bins))

    def describe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"binning": asdict(self._resolved)}, {}


def _build_model(label: str, priors: dict[str, Prior], factor: BinnedFactor) -> Model:
    return Model(label, priors, (factor,), amplitude="n0", is_built_in=True)


def binned_gp(binning: Binning = BIN_PRESETS["default"]) -> Model:
    """Return the interpolated binned Gaussian process, ``bgp``, with its default priors.

    Args:
        binning: The settings of its bins.
    """
    return _build_model("bgp", _PRIORS, BinnedFactor(binning, SeparableProcess))


def build_step_gp() -> Model:
    """Return ``bgp-steps``, the published model, whose rate is constant in each bin."""
    return _build_model("bgp-steps", _PRIORS, BinnedFactor(Binning(), SeparableProcess, has_steps=True))


def correlated_gp(binning: Binning = BIN_PRESETS["default"]) -> Model:
    """Return ``bgp-correlated``, whose mass spectrum may change with redshift, with its default priors.

    Args:
        binning: The settings of its bins.
    """
    return _build_model("bgp-correlated", _CORRELATED_PRIORS, BinnedFactor(binning, CorrelatedProcess))


def _get_specification(model: Model) -> BinnedFactor:
    factor = getattr(model.factors[0], "specification", model.factors[0])
    if not isinstance(factor, BinnedFactor):
        raise InputError(f"model {model.name} has no bins; only bgp, bgp-steps and bgp-correlated do")
    return factor


def get_binning(model: Model) -> Binning:
    """Return the settings of the model's bins, or raise ``InputError`` if it has none."""
    return _get_specification(model).binning


def set_binning(model: Model, binning: Binning) -> Model:
    """Return a copy of the model with other settings of its bins."""
    return model.replace(factors=(replace(_get_specification(model), binning=binning), *model.factors[1:]))
