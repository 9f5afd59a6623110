"""A bright siren: distance samples of one merger and the Hubble-flow velocity of its host."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sirenkit._internal.types import Arrays, Floats
from sirenkit._internal.validation import check_range, prefix_errors
from sirenkit.catalog import checks
from sirenkit.catalog.formats import hdf5
from sirenkit.catalog.priors import SamplePrior, parse_distance_prior
from sirenkit.catalog.types import Origin
from sirenkit.cosmology import SPEED_OF_LIGHT_KM_S
from sirenkit.errors import InputError

MAX_SIRENS = 10_000
NEAR_REDSHIFT = 0.02
"""The redshift up to which space may be taken as Euclidean, so that a siren needs no horizon."""

_MAX_REDSHIFT = 20.0
_MAX_PECULIAR_KM_S = 5000.0

# The NGC 4993 group recedes at 3327 +- 72 km/s, of which 310 +- 150 km/s is peculiar (arXiv:1710.05835).
_NGC_4993 = {"velocity_km_s": 3017.0, "velocity_error_km_s": 166.0}

_POSTERIOR = "IMRPhenomPv2NRT_lowSpin_posterior"
_DISTANCE = "luminosity_distance_Mpc"
_EUCLIDEAN = SamplePrior("euclidean")


@dataclass(frozen=True, eq=False)
class BrightSiren:
    """A merger with a known host. ``from_redshift`` creates one from the observed quantities.

    Attributes:
        name: The merger's name.
        d_l_mpc: Equally weighted posterior samples of luminosity distance in Mpc, of shape (n,).
        velocity_km_s: c z of the host, corrected for peculiar motion.
        velocity_error_km_s: The standard deviation of its Gaussian error.
        origin: The file that describes the siren, if any.
        simulated: Whether the data are simulated.
        prior: The distance prior under which the samples were drawn.
        horizon_mpc: The luminosity distance out to which the best-oriented such source is detected.
            Without it the sources are taken to be uniform in d_L^3, which is true only nearby.
        rate_index: With a horizon, the sources' comoving rate goes as (1 + z) to this power.
        samples_origin: The file of the samples, if they were read from one.
        samples_key: Their event or column in that file. None if the whole file describes this merger.
    """

    name: str
    d_l_mpc: Floats
    velocity_km_s: float
    velocity_error_km_s: float
    origin: Origin | None = None
    simulated: bool = False
    prior: SamplePrior = _EUCLIDEAN
    horizon_mpc: float | None = None
    rate_index: float = 0.0
    samples_origin: Origin | None = None
    samples_key: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip() and self.name.isprintable()):
            raise InputError(f"a siren's name must be one line of text, not {self.name!r}")
        if not isinstance(self.prior, SamplePrior) or self.prior.is_column:
            object.__setattr__(self, "prior", parse_distance_prior(str(self.prior)))
        d_l_mpc = np.asarray(self.d_l_mpc)
        if d_l_mpc.ndim != 1 or d_l_mpc.dtype.kind not in "fiu":
            raise InputError(
                f"{self.name}: d_l_mpc must be real numbers of shape (n,), "
                f"not {d_l_mpc.dtype} of shape {d_l_mpc.shape}"
            )
        object.__setattr__(self, "d_l_mpc", d_l_mpc.astype(np.float64))
        checks.check_count(len(d_l_mpc), checks.MAX_SAMPLES, "samples", self.name)
        checks.check_distances(self.d_l_mpc, f"{self.name}, d_l_mpc")
        checks.check_positive(self.velocity_km_s, f"{self.name}: velocity_km_s")
        checks.check_positive(self.velocity_error_km_s, f"{self.name}: velocity_error_km_s")
        check_range(f"{self.name}: rate_index", self.rate_index, -10, 10)
        if self.horizon_mpc is None:
            if self.rate_index:
                raise InputError(f"{self.name}: rate_index needs horizon_mpc, for the selection term")
            return
        check_range(f"{self.name}: horizon_mpc", self.horizon_mpc, 1, checks.MAX_DISTANCE_MPC)
        if (median := np.median(d_l_mpc)) > 2 * self.horizon_mpc:
            raise InputError(
                f"{self.name}: lies at {median:,.0f} Mpc, far beyond its horizon_mpc of {self.horizon_mpc:g}"
            )

    @classmethod
    def from_redshift(
        cls,
        name: str,
        d_l_mpc: Floats,
        *,
        prior: str | SamplePrior,
        redshift: float,
        redshift_error: float,
        peculiar_velocity_error_km_s: float,
        peculiar_velocity_km_s: float = 0.0,
        **attributes: Any,
    ) -> "BrightSiren":
        """Create a siren from the observed redshift of its host.

        Args:
            name: The merger's name.
            d_l_mpc: Equally weighted posterior samples of luminosity distance in Mpc, of shape (n,).
            prior: The samples' distance prior: euclidean, source-frame, comoving or flat.
            redshift: The host's redshift in the frame of the CMB.
            redshift_error: Its standard deviation.
            peculiar_velocity_error_km_s: The standard deviation of the peculiar velocity.
            peculiar_velocity_km_s: The host's peculiar velocity, positive away from the observer.
            **attributes: Further attributes. ``horizon_mpc`` is required beyond a redshift of 0.02.
        """
        check_range(f"{name}: redshift", redshift, 1e-4, _MAX_REDSHIFT)
        check_range(f"{name}: redshift_error", redshift_error, 0, redshift)
        limit = _MAX_PECULIAR_KM_S
        check_range(f"{name}: peculiar_velocity_km_s", peculiar_velocity_km_s, -limit, limit)
        check_range(f"{name}: peculiar_velocity_error_km_s", peculiar_velocity_error_km_s, 0, limit)
        doppler = 1 + peculiar_velocity_km_s / SPEED_OF_LIGHT_KM_S
        z = (1 + redshift) / doppler - 1
        error = math.hypot(SPEED_OF_LIGHT_KM_S * redshift_error, (1 + z) * peculiar_velocity_error_km_s)
        if z <= 0:
            raise InputError(f"{name}: peculiar_velocity_km_s leaves no redshift for the expansion")
        if not error:
            raise InputError(f"{name}: redshift_error and peculiar_velocity_error_km_s cannot both be zero")
        if z > NEAR_REDSHIFT and attributes.get("horizon_mpc") is None:
            raise InputError(
                f"{name}: beyond a redshift of {NEAR_REDSHIFT} the selection depends on H0, so give "
                "horizon_mpc: the luminosity distance out to which the best-oriented such source is detected"
            )
        attributes["prior"] = prior
        return cls(name, d_l_mpc, SPEED_OF_LIGHT_KM_S * z, error / doppler, **attributes)

    @property
    def redshift(self) -> float:
        """The host's redshift from the expansion alone."""
        return self.velocity_km_s / SPEED_OF_LIGHT_KM_S


Sirens = BrightSiren | Iterable[BrightSiren] | None
"""One bright siren, any number of them, or none."""


def validate_sirens(
    sirens: Sirens, run_constants: Arrays | None = None, *, run_is_simulated: bool = False
) -> tuple[BrightSiren, ...]:
    """Return ``sirens`` as a tuple.

    Raises:
        InputError: If one merger is among them twice, or is also an event in ``run_constants``.
    """
    siren_tuple = tuple(sirens) if isinstance(sirens, Iterable) else () if sirens is None else (sirens,)
    if not siren_tuple:
        return ()
    if not all(isinstance(siren, BrightSiren) for siren in siren_tuple):
        raise InputError("expected bright sirens; read_bright_sirens reads them from files")
    checks.check_count(len(siren_tuple), MAX_SIRENS, "bright sirens", "the list")
    from sirenkit.catalog.mergers import check_distinct_mergers  # imports SciPy, which readers do not need

    check_distinct_mergers(siren_tuple, run_constants or {}, run_is_simulated=run_is_simulated)
    return siren_tuple


def read_gw170817(path: str | Path) -> BrightSiren:
    """Read the low-spin posterior of GW170817.

    The official file has no velocity, so that of NGC 4993 is supplied: 3017 +- 166 km/s.

    Args:
        path: ``GW170817_GWTC-1.hdf5``, or a file from ``write_bright_siren``.
    """
    source, error_context = str(path), f"{path}, {_POSTERIOR}"
    with hdf5.open_for_reading(path) as file:
        posterior = hdf5.find_dataset(file, list(file), _POSTERIOR, f"{source} (as GW170817_GWTC-1.hdf5)")
        if (field := hdf5.find_name(posterior.dtype.names or (), _DISTANCE, error_context)) is None:
            raise InputError(f"{error_context}: field {_DISTANCE} is missing")
        length = hdf5.get_column_length(posterior, f"{error_context}, {_DISTANCE}", field)
        checks.check_count(length, checks.MAX_SAMPLES, "samples", error_context)
        d_l_mpc, simulated = posterior[field].ravel(), hdf5.is_simulated(file, source)
        velocity, error = (hdf5.read_number(file, key, source, default=x) for key, x in _NGC_4993.items())
    origin = hdf5.compute_origin(path)
    with prefix_errors(f"{source}:"):
        return BrightSiren("GW170817", d_l_mpc, velocity, error, origin, simulated, samples_origin=origin)


def write_bright_siren(siren: BrightSiren, path: str | Path) -> None:
    """Write a siren in the layout of ``GW170817_GWTC-1.hdf5``, with its velocity as root attributes.

    Args:
        siren: A siren with the euclidean prior and no horizon, since the layout stores neither.
        path: The output file, which is replaced if it exists.
    """
    if siren.prior.name != _EUCLIDEAN.name or siren.horizon_mpc is not None:
        raise InputError(f"{path}: this layout holds no prior or horizon; use a siren file for {siren.name}")
    with hdf5.open_for_writing(path, simulated=siren.simulated) as file:
        file.attrs.update({key: float(getattr(siren, key)) for key in _NGC_4993})
        file[_POSTERIOR] = np.asarray(siren.d_l_mpc).astype([(_DISTANCE, "<f8")])
