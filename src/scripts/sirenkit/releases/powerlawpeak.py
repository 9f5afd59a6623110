"""The LVK's Power Law + Peak fit to GWTC-3, reduced to its samples and their bands."""

import json
import tarfile
from collections.abc import Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from sirenkit._internal.types import Params
from sirenkit.catalog.formats import hdf5
from sirenkit.errors import InputError
from sirenkit.populations import Sources
from sirenkit.populations.mass.mixtures import power_law_peak

# The archive also holds refits with similar names.
_MEMBER_NAME = "analyses/PowerLawPeak/o1o2o3_mass_c_iid_mag_iid_tilt_powerlaw_redshift_result.json"

_PARAMETER_NAMES = {"mpp": "mu_g", "sigpp": "sigma_g", "lam": "lambda_peak"}
_MASS_COLUMNS = ("alpha", "beta", "mmin", "mmax", "delta_m", *_PARAMETER_NAMES)
_BAND_DRAW_COUNT = 1000
_GRIDS = {"ms": np.linspace(2, 100, 1000), "qs": np.linspace(0.1, 1, 500), "zs": np.linspace(0, 1.5, 100)}


def reduce_power_law_peak(archive: Path, path: Path) -> None:
    """Write the groups ``hyperposterior`` and ``bands`` from the release's archive. No file is extracted."""
    try:
        with tarfile.open(archive, "r|*") as members:
            member = next((m for m in members if f"/{m.name}".endswith(f"/{_MEMBER_NAME}")), None)
            if member is None or (stream := members.extractfile(member)) is None:
                raise InputError(f"{archive}: has no member {_MEMBER_NAME}")
            content = json.load(stream)["posterior"]["content"]
        columns = {name: np.array(content[name], float) for name in (*_MASS_COLUMNS, "lamb")}
        columns["rate_lvk"] = np.array(content["rate"], float)
    except (tarfile.TarError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{archive}: does not contain the expected bilby result: {error!r}") from error
    columns["log_10_rate"] = np.log10(columns["rate_lvk"])
    with hdf5.open_for_writing(path, simulated=False) as file:
        file.create_group("hyperposterior").update(columns)
        file.create_group("bands").update(compute_bands(columns))


def compute_bands(samples: Mapping[str, NDArray[np.float64]]) -> dict[str, NDArray[np.float64]]:
    """Return the 5%, central and 95% curves, in Gpc^-3 yr^-1, of m1 dR/dm1 and dR/dq at z = 0, and of R(z).

    As in the LVK's own curves, ``Rm_med`` and ``Rq_med`` are means, and only ``Rz_med`` is a median.
    """
    draws = np.random.default_rng(0).permutation(len(samples["lamb"]))[:_BAND_DRAW_COUNT]
    rate, slope = samples["rate_lvk"][draws, None], samples["lamb"][draws, None]
    params = {
        _PARAMETER_NAMES.get(name, name): jnp.asarray(samples[name][draws], float) for name in _MASS_COLUMNS
    }
    in_m1, in_q = jax.lax.map(_compute_marginals, params)
    curves = {"Rm": rate * in_m1, "Rq": rate * in_q, "Rz": rate * (1 + _GRIDS["zs"]) ** slope}
    result = dict(_GRIDS)
    for name, values in curves.items():
        low, median, high = np.percentile(values, [5, 50, 95], axis=0)
        center = median if name == "Rz" else np.mean(np.asarray(values), axis=0)
        result |= {f"{name}_5": low, f"{name}_med": center, f"{name}_95": high}
    return result


def _compute_marginals(params: Params) -> tuple[Array, Array]:
    """Return m1 p(m1) and p(q). Since p(m1, m2) has one factor per mass, the second is tabulated once."""
    m1, q = _GRIDS["ms"], _GRIDS["qs"]
    m1_factor, m2_factor = power_law_peak(Sources.from_values(m1, m1, 0.0), params)
    m2_integral = (jnp.cumsum(m2_factor) - m2_factor / 2) * (m1[1] - m1[0])
    coarse = m1[::4]
    joint = coarse * m1_factor[::4] * jnp.interp(q[:, None] * coarse, m1, m2_factor, left=0.0)
    return m1_factor * m1 * m2_integral, jnp.trapezoid(joint, coarse)
