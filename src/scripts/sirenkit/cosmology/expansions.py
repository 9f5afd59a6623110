"""Expansion histories of a flat universe without radiation: E = H / H0 as a function of s = ln(1 + z)."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from sirenkit._internal.types import Params

H_MODES = ("h_mode_1", "h_mode_2", "h_mode_3", "h_mode_4")


class Expansion(NamedTuple):
    """The parameters besides H0 and Om0, and E(s, params), which broadcasts."""

    parameters: tuple[str, ...]
    rate_fn: Callable[[Array, Params], Array]


def _evaluate_lcdm(s: Array, p: Params) -> Array:
    return jnp.sqrt(1 + p["Om0"] * (jnp.exp(s) ** 3 - 1))


def _evaluate_w0wa(s: Array, p: Params) -> Array:
    """Dark energy with the equation of state w0 + wa z / (1 + z)."""
    dark_energy = jnp.exp(3 * ((1 + p["w0"] + p["wa"]) * s + p["wa"] * jnp.expm1(-s)))
    return jnp.sqrt(p["Om0"] * jnp.exp(3 * s) + (1 - p["Om0"]) * dark_energy)


def _evaluate_flexible(s: Array, p: Params) -> Array:
    """LCDM times exp(sum over k of h_mode_k sin((k - 1/2) pi z / (1 + z))).

    With normal priors on the modes, ln H is a Gaussian process that equals ln H0 today. Since H is
    positive whatever they are, d_L always increases, which a process on d_L itself would not ensure.
    """
    phase = -np.pi * jnp.expm1(-s)
    modes = (p[name] * jnp.sin((k + 0.5) * phase) for k, name in enumerate(H_MODES))
    return _evaluate_lcdm(s, p) * jnp.exp(sum(modes))


EXPANSIONS = {
    "lcdm": Expansion((), _evaluate_lcdm),
    "wcdm": Expansion(("w0",), lambda s, p: _evaluate_w0wa(s, {**p, "wa": 0.0})),
    "w0wa": Expansion(("w0", "wa"), _evaluate_w0wa),
    "flexible": Expansion(H_MODES, _evaluate_flexible),
}
