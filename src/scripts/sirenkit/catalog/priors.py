"""The prior that samples were drawn under: its name, its density, and what a file records of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sirenkit._internal.types import Floats
from sirenkit.catalog.frames import LAL_PLANCK15, Cosmology
from sirenkit.catalog.masses import compute_chirp_mass
from sirenkit.errors import InputError

PRIOR_HELP = (
    "euclidean (d_L^2), source-frame (uniform in comoving volume and source time), comoving (uniform in "
    "comoving volume) or flat (uniform in d_L), each flat in the detector-frame masses or, with +chirp, in "
    "chirp mass and mass ratio or, with +source-mass, in the source-frame masses; or column or column-q, for "
    "a column 'prior' that is a density in detector-frame (m1, m2, d_L) or (m1, q, d_L) and nothing else"
)
_DISTANCES = ("euclidean", "source-frame", "comoving", "flat")
_COSMOLOGICAL = ("source-frame", "comoving")
_MASS_SUFFIXES = {
    "": "the detector-frame masses",
    "+chirp": "chirp mass and mass ratio",
    "+source-mass": "the source-frame masses",
}
_NAMES = {*(name + suffix for name in _DISTANCES for suffix in _MASS_SUFFIXES), "column", "column-q"}
_UNSUPPORTED_HINT = (
    "No --prior name gives that density: save the samples as a table with a column 'prior', the density in "
    "detector-frame (m1, m2, d_L)"
)

_RELEASES = {
    r"IGWN-GWTC(2p1|3p0)-.*_mixed_nocosmo\.h5": "euclidean",
    r"IGWN-GWTC(2p1|3p0)-.*_mixed_cosmo\.h5": "source-frame",
    r"IGWN-GWTC(4p0|4p1|5p0)-.*-combined_PEDataRelease\.hdf5": "source-frame",
}
# bilby's classes. Astropy's cosmologies have massive neutrinos, counted here as matter.
_DISTANCE_CLASSES = dict(UniformSourceFrame="source-frame", UniformComovingVolume="comoving", Uniform="flat")
_POWER_LAWS: dict[float | None, str] = {2: "euclidean", 0: "flat"}
_MASS_CLASSES = [
    ({"mass_1": "Uniform", "mass_2": "Uniform"}, ""),
    ({"chirp_mass": "UniformInComponentsChirpMass", "mass_ratio": "UniformInComponentsMassRatio"}, ""),
    ({"chirp_mass": "Uniform", "mass_ratio": "Uniform"}, "+chirp"),
    ({"mass_1_source": "Uniform", "mass_2_source": "Uniform"}, "+source-mass"),
]
# A tabulated or user-defined class can have any density, so only these can contradict a stated prior.
_ANALYTIC_CLASSES = re.compile(
    r"Uniform(InComponents(ChirpMass|MassRatio))?|(Symmetric)?LogUniform|PowerLaw|Triangular|Exponential"
    r"|(Truncated|Half|Log)?(Gaussian|Normal)|Gamma|Beta|Cauchy|Lorentzian|StudentT|DeltaFunction"
)
PLANCK15 = Cosmology(67.74, 0.3089)
_COSMOLOGIES = {"Planck15_LAL": LAL_PLANCK15, "Planck15": PLANCK15, "Planck18": Cosmology(67.66, 0.3111)}


@dataclass(frozen=True)
class SamplePrior:
    """One of the priors of ``PRIOR_HELP``. Volumes and source-frame masses depend on the cosmology."""

    name: str
    cosmology: Cosmology = LAL_PLANCK15

    def __post_init__(self) -> None:
        if self.name not in _NAMES:
            raise InputError(f"unknown prior {self.name!r}: choose {PRIOR_HELP}")

    def __str__(self) -> str:
        if self.name.startswith(_COSMOLOGICAL) or self.name.endswith("+source-mass"):
            return f"{self.name} ({self.cosmology})"
        return self.name

    @property
    def is_column(self) -> bool:
        """Whether the density comes with the samples, so that ``compute_density`` does not apply."""
        return self.name.startswith("column")

    def compute_density(self, m1_det: Floats, m2_det: Floats, d_l_mpc: Floats) -> Floats:
        """Return the density in these three variables, up to a constant."""
        density = self.compute_distance_density(d_l_mpc)
        if self.name.endswith("+chirp"):
            density *= compute_chirp_mass(m1_det, m2_det) / np.maximum(m1_det, m2_det) ** 2
        if self.name.endswith("+source-mass"):
            density /= (1 + self.cosmology.compute_redshift(d_l_mpc)) ** 2
        return density

    def compute_distance_density(self, d_l_mpc: Floats) -> Floats:
        """Return the density in distance only: 1 if it is flat, and otherwise d_L^2 nearby."""
        distance = self.name.partition("+")[0]
        density = np.ones_like(d_l_mpc) if distance == "flat" else d_l_mpc**2
        if distance in _COSMOLOGICAL:
            # dVc/dd_L = 4 pi d_c^2 dd_c/dd_L, where d_c = d_L / (1 + z).
            z = self.cosmology.compute_redshift(d_l_mpc)
            derivative_mpc = self.cosmology.compute_distance_derivative_mpc(z)
            density *= (1 - d_l_mpc / ((1 + z) * derivative_mpc)) / (1 + z) ** 3
            density /= 1 + z if distance == "source-frame" else 1
        return density


def parse_distance_prior(name: str) -> SamplePrior:
    """Return the prior of this name, for samples of distance only."""
    if (canonical_name := name.strip().lower().replace("_", "-")) not in _DISTANCES:
        raise InputError(f"unknown prior {name!r}: choose from {', '.join(_DISTANCES)}")
    return SamplePrior(canonical_name)


@dataclass(frozen=True)
class PriorRecord:
    """The priors on distance and on the masses that are compatible with what a file records.

    ``masses`` holds suffixes of prior names. An empty tuple means a recorded prior that has no name here.
    ``usual_name`` is the format's usual prior, for which its distance part only may be stated.
    """

    distances: tuple[str, ...] = _DISTANCES
    masses: tuple[str, ...] = tuple(_MASS_SUFFIXES)
    cosmology: Cosmology | None = LAL_PLANCK15
    usual_name: str = ""

    def get_prior(self) -> SamplePrior | None:
        """Return the prior, if the record leaves exactly one."""
        if len(self.distances) == len(self.masses) == 1 and self.cosmology:
            return SamplePrior(self.distances[0] + self.masses[0], self.cosmology)
        return None

    def allow_reweighting(self) -> "PriorRecord":
        """Return the record for samples that may have been reweighted to a cosmological prior on distance."""
        if self.distances and set(self.distances) <= set(_COSMOLOGICAL):
            return self
        return replace(self, distances=tuple(dict.fromkeys(self.distances + _COSMOLOGICAL)))


def choose_prior(
    known: SamplePrior | None, stated: str | None, error_context: str, reason: str, record: PriorRecord
) -> SamplePrior:
    """Return the ``known`` prior, or else the ``stated`` one if ``record`` allows it.

    ``reason`` says, in error messages, why the prior is not known.
    """
    is_supported = record.distances and record.masses
    if stated is None:
        if known is not None:
            return known
        hint = f"State it with --prior: {PRIOR_HELP}" if is_supported else _UNSUPPORTED_HINT
        raise InputError(f"{error_context}: the prior is unknown: {reason}. {hint}")
    prior = SamplePrior(stated.strip().lower(), record.cosmology or LAL_PLANCK15)
    if prior.is_column and (known is None or known.is_column):
        return prior
    if prior.name == record.usual_name.partition("+")[0]:
        prior = replace(prior, name=record.usual_name)
    if known is not None:
        if known.name == prior.name:
            return known
        hint = "convert the files that need --prior separately, then convert the results together"
        raise InputError(f"{error_context}: its prior is {known.name}, but {prior.name} was stated; {hint}")
    distance, plus, masses = prior.name.partition("+")
    if not is_supported:
        hint = _UNSUPPORTED_HINT
    elif distance not in record.distances:
        hint = f"Its prior on distance is {' or '.join(record.distances)}"
    elif plus + masses not in record.masses:
        hint = f"Its prior is flat in {_MASS_SUFFIXES[record.masses[0]]}: state {distance}{record.masses[0]}"
    else:
        return prior
    raise InputError(f"{error_context}: the prior {prior.name} was stated, but {reason}. {hint}")


def get_release_prior(file_name: str) -> SamplePrior | None:
    """Return the prior of an LVK PESummary file that still has its official name."""
    found = [name for pattern, name in _RELEASES.items() if re.fullmatch(pattern, file_name, re.IGNORECASE)]
    return SamplePrior(found[0]) if found else None


def parse_prior_record(records: Mapping[str, str]) -> PriorRecord:
    """Interpret bilby's priors, each as text like ``PowerLaw(alpha=2, ...)``. Nothing is evaluated."""
    classes = {name: _get_class(text) for name, text in records.items() if _get_class(text) != "Constraint"}
    sampled = {name: classes[name] for name in classes if re.match("mass_|.*_mass", name)}
    masses = tuple(suffix for known, suffix in _MASS_CLASSES if sampled == known)
    is_analytic = len(sampled) > 1 and all(map(_ANALYTIC_CLASSES.fullmatch, sampled.values()))
    record = PriorRecord(masses=masses) if masses or is_analytic else PriorRecord()

    variable = next((x for x in ("luminosity_distance", "redshift", "comoving_distance") if x in classes), "")
    class_name, text = classes.get(variable, ""), records.get(variable, "")
    alpha = _parse_number("alpha", text)
    distance = _POWER_LAWS.get(alpha) if class_name == "PowerLaw" else _DISTANCE_CLASSES.get(class_name)
    if distance in _COSMOLOGICAL:
        return replace(record, distances=(distance,), cosmology=_parse_cosmology(text))
    if distance and variable == "luminosity_distance":
        return replace(record, distances=(distance,))
    # A likelihood that is marginalised over distance leaves a DeltaFunction, although the samples vary.
    if _ANALYTIC_CLASSES.fullmatch(class_name) and class_name != "DeltaFunction":
        return replace(record, distances=())
    return record


def parse_spin_limits(records: Mapping[str, str]) -> tuple[float, float] | None:
    """Return the maximum magnitudes, if bilby's priors make both spins isotropic and uniform from 0."""
    limits = []
    for body in (1, 2):
        magnitude, tilt, cos_tilt = (records.get(f"{name}_{body}", "") for name in ("a", "tilt", "cos_tilt"))
        maximum = _parse_number("maximum", magnitude)
        is_isotropic = _has_range(tilt, "Sine", 0, np.pi) or _has_range(cos_tilt, "Uniform", -1, 1)
        if not (maximum and is_isotropic and _has_range(magnitude, "Uniform", 0, maximum)):
            return None
        limits.append(maximum)
    return limits[0], limits[1]


def _get_class(text: str) -> str:
    return text.partition("(")[0].rpartition(".")[2].strip()


def _has_range(text: str, class_name: str, minimum: float, maximum: float) -> bool:
    """Return whether a prior is of this class and range. An omitted bound is the class's default."""
    bounds = ((_parse_number("minimum", text), minimum), (_parse_number("maximum", text), maximum))
    has_bounds = all(actual is None or abs(actual - expected) < 1e-2 for actual, expected in bounds)
    return has_bounds and _get_class(text) == class_name


def _parse_cosmology(text: str) -> Cosmology | None:
    if named := re.search(r"cosmology=['\"](\w+)", text):
        return _COSMOLOGIES.get(named[1])
    h0, om0 = _parse_number("H0", text), _parse_number("Om0", text)
    return Cosmology(h0, om0) if h0 and om0 and "FlatLambdaCDM" in text else None


def _parse_number(name: str, text: str) -> float | None:
    """Return the first number after ``name``."""
    match = re.search(rf"\b{name}\b[^\d-]*(-?\d+\.?\d*)", text)
    return float(match[1]) if match else None
