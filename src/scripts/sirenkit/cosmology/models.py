"""A cosmology: an expansion history, and how gravitational waves propagate through it.

Inside this module ``s`` is ln(1 + z), and distances without a unit in their name are in c / H0.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.polynomial.legendre import leggauss

from sirenkit._internal.types import Floats, Params
from sirenkit.cosmology.expansions import EXPANSIONS, H_MODES
from sirenkit.errors import InputError

SPEED_OF_LIGHT_KM_S = 299_792.458
COSMOLOGY_NAMES = "wcdm, w0wa, flexible, xi0, wcdm+xi0 or w0wa+xi0"
PRIMARY_PARAMETERS = ("H0", "Xi0", "w0", "wa", *H_MODES)
"""What a fit is made to measure, in order of priority. Those that are free need the full ``min_ess``."""

_XI0 = "xi0"
_BRACKET = (1e-12, 30.0)  # of s
_TOLERANCE = 1e-6  # in ln distance, before the last Newton step squares it
_MAX_ITERATIONS = 50


def _build_quadrature(order: int, power: int) -> tuple[Floats, Floats]:
    """Return Gauss-Legendre nodes and weights on [0, 1], which a ``power`` over 1 concentrates near 0."""
    nodes, weights = leggauss(order)
    return ((nodes + 1) / 2) ** power, weights / 2 * power * ((nodes + 1) / 2) ** (power - 1)


# Dark energy changes the integrand fastest near z = 0.
_LCDM_QUADRATURE, _GENERAL_QUADRATURE = _build_quadrature(12, 1), _build_quadrature(24, 2)


@dataclass(frozen=True)
class CosmologyModel:
    """A flat cosmology. Its methods take the parameters by name, broadcast, and are differentiable.

    Args:
        expansion: ``lcdm``, ``wcdm``, ``w0wa`` or ``flexible``.
        modified_propagation: Whether gravitational waves measure Xi0 + (1 - Xi0) / (1 + z)^n times the
            luminosity distance of light. Volumes are always those of the expansion history.

    Example:
        >>> round(float(CosmologyModel().luminosity_distance_mpc(1.0, {"H0": 70.0, "Om0": 0.3})))
        6608
    """

    expansion: str = "lcdm"
    modified_propagation: bool = False

    def __post_init__(self) -> None:
        if self.expansion not in EXPANSIONS:
            raise InputError(f"unknown cosmology {self.expansion!r}: choose lcdm, {COSMOLOGY_NAMES}")
        if self.expansion == "flexible" and self.modified_propagation:
            raise InputError("flexible and xi0 are two forms of the same freedom in d_L(z): choose one")

    @classmethod
    def from_name(cls, name: str) -> "CosmologyModel":
        """Return the cosmology called ``lcdm``, or one of ``COSMOLOGY_NAMES``."""
        parts = [part.strip() for part in name.lower().split("+")]
        expansion = "+".join(part for part in parts if part != _XI0) if parts != [_XI0] else "lcdm"
        return cls(expansion, _XI0 in parts)

    @property
    def suffix(self) -> str:
        """The end of the name of a model in this cosmology, which for flat LCDM is empty."""
        return f"+{self.expansion}" * (self.expansion != "lcdm") + f"+{_XI0}" * self.modified_propagation

    @property
    def is_lcdm(self) -> bool:
        """Whether H0 and Om0 are the only parameters."""
        return not self.suffix

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters, starting with H0 and Om0."""
        return "H0", "Om0", *EXPANSIONS[self.expansion].parameters, *("Xi0", "n") * self.modified_propagation

    def hubble_rate(self, z: ArrayLike, params: Params) -> Array:
        """Return H(z) in km/s/Mpc."""
        return params["H0"] * self._compute_expansion_rate(jnp.log1p(z), params)

    def luminosity_distance_mpc(self, z: ArrayLike, params: Params) -> Array:
        """Return the distance that gravitational waves measure. With Xi0 = 1 it is also that of light."""
        s = jnp.log1p(z)
        comoving_mpc = SPEED_OF_LIGHT_KM_S / params["H0"] * self._compute_comoving(s, params)
        return comoving_mpc * jnp.exp(s) * self._compute_damping(s, params)[0]

    def comoving_volume_per_redshift_gpc3(self, z: ArrayLike, params: Params) -> Array:
        """Return dVc/dz over the whole sky."""
        s = jnp.log1p(z)
        return self._compute_volume_gpc3(s, self._compute_comoving(s, params), params)

    def redshift_and_volume(self, d_l_mpc: ArrayLike, params: Params) -> tuple[Array, Array]:
        """Return the redshift of a distance, and the factor from source-frame to detector-frame rates.

        The factor is (dVc/dz) / [(1 + z)^3 dd_L/dz], in Gpc^3 / Mpc. Times a rate per Gpc^3, source year
        and source masses, it gives mergers per detector year, detector masses and Mpc of distance. One
        power of 1 + z dilates time, and two convert the masses. Both results are NaN where no redshift
        has that distance.
        """
        return self._invert_distance(d_l_mpc, {name: params[name] for name in self.parameters})

    @partial(jax.jit, static_argnums=0)
    def _invert_distance(self, d_l_mpc: Array, p: Params) -> tuple[Array, Array]:
        distance = jnp.broadcast_arrays(d_l_mpc * p["H0"] / SPEED_OF_LIGHT_KM_S, *p.values())[0]
        s = self._find_root(*jax.lax.stop_gradient((distance, p)))
        # At the root a Newton step has the root's derivative, so only this last one is differentiated.
        s *= jnp.exp(self._compute_newton_step(s, distance, p)[1])
        comoving = distance / (jnp.exp(s) * self._compute_damping(s, p)[0])
        per_redshift_mpc = d_l_mpc * self._compute_log_slope(s, comoving, p) * jnp.exp(-s)
        return jnp.expm1(s), self._compute_volume_gpc3(s, comoving, p) * jnp.exp(-3 * s) / per_redshift_mpc

    def _compute_expansion_rate(self, s: Array, p: Params) -> Array:
        return EXPANSIONS[self.expansion].rate_fn(s, p)

    def _compute_comoving(self, s: Array, p: Params) -> Array:
        fractions, weights = _LCDM_QUADRATURE if self.is_lcdm else _GENERAL_QUADRATURE
        nodes, expanded = s[..., None] * fractions, {k: jnp.asarray(p[k])[..., None] for k in self.parameters}
        return s * jnp.sum(weights * jnp.exp(nodes) / self._compute_expansion_rate(nodes, expanded), axis=-1)

    def _compute_damping(self, s: Array, p: Params) -> tuple[ArrayLike, ArrayLike]:
        """Return the ratio of the two luminosity distances, and the derivative of its logarithm by s."""
        if not self.modified_propagation:
            return 1.0, 0.0
        transient = (1 - p["Xi0"]) * jnp.exp(-p["n"] * s)
        return p["Xi0"] + transient, -p["n"] * transient / (p["Xi0"] + transient)

    def _compute_log_slope(self, s: Array, comoving: Array, p: Params) -> Array:
        """Return the derivative of ln distance by s."""
        return (
            1 + jnp.exp(s) / (self._compute_expansion_rate(s, p) * comoving) + self._compute_damping(s, p)[1]
        )

    def _compute_volume_gpc3(self, s: Array, comoving: Array, p: Params) -> Array:
        hubble_distance_gpc = SPEED_OF_LIGHT_KM_S / 1e3 / p["H0"]
        return 4 * jnp.pi * hubble_distance_gpc**3 * comoving**2 / self._compute_expansion_rate(s, p)

    def _compute_newton_step(self, s: Array, distance: Array, p: Params) -> tuple[Array, Array]:
        """Return the residual in ln distance at s, and Newton's step in ln s."""
        comoving = self._compute_comoving(s, p)
        residual = jnp.log(distance / (comoving * self._compute_damping(s, p)[0])) - s
        return residual, residual / (s * self._compute_log_slope(s, comoving, p))

    def _find_root(self, distance: Array, p: Params) -> Array:
        """Return the s of a distance by Newton's method, bisecting if a step would cross half the bracket."""
        s = 0.45 * jnp.log1p(distance / 0.45) + 0.25 * jnp.log1p(distance / 5)
        if self.is_lcdm:  # two steps from this estimate converge for any Om0, so no loop is compiled
            for _ in range(2):
                s *= jnp.exp(self._compute_newton_step(s, distance, p)[1])
            return s

        def iterate(state: tuple[Array, ...]) -> tuple[Array, ...]:
            ln_s, low, high, _, count = state
            residual, step = self._compute_newton_step(jnp.exp(ln_s), distance, p)
            low, high = jnp.where(residual > 0, ln_s, low), jnp.where(residual > 0, high, ln_s)
            is_safe = (jnp.abs(step) < (high - low) / 2) & (step * residual >= 0)
            updated = jnp.where(is_safe, ln_s + step, (low + high) / 2)
            converged = jnp.abs(residual) < _TOLERANCE
            return jnp.where(converged, ln_s, updated), low, high, converged, count + 1

        limits = (jnp.full_like(s, np.log(limit)) for limit in _BRACKET)
        ln_s, _, _, converged, _ = jax.lax.while_loop(
            lambda state: ~state[3].all() & (state[4] < _MAX_ITERATIONS),
            iterate,
            (jnp.log(s), *limits, jnp.zeros(s.shape, bool), jnp.array(0)),
        )
        return jnp.where(converged, jnp.exp(ln_s), jnp.nan)


LCDM = CosmologyModel()


def split_name(name: str) -> tuple[str, CosmologyModel]:
    """Return a model's name without the cosmology that may end it, and that cosmology."""
    parts = name.split("+")
    count = len(parts)
    while count > 1 and parts[count - 1].strip().lower() in (*EXPANSIONS, _XI0):
        count -= 1
    return "+".join(parts[:count]), CosmologyModel.from_name("+".join(parts[count:]) or "lcdm")
