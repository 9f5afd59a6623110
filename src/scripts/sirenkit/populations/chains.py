"""Another experiment's Markov chain, such as Planck's, as a joint prior."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpyro import distributions as dist

from sirenkit._internal.files import check_path, compute_sha256, convert_os_errors
from sirenkit._internal.resampling import resample_systematic
from sirenkit._internal.types import Floats
from sirenkit.errors import InputError

_MAX_BYTES = 500_000_000
_KERNEL_COUNT, _MIN_ROW_COUNT = 512, 100
_KERNEL_VARIANCE = 0.15  # as a fraction of the chain's
_ALIASES = {"omegam": "om0", "omega_m": "om0", "w": "w0", "weights": "weight"}
_SEPARATORS = str.maketrans(",;\t", "   ", '"')


class ChainPrior(dist.MixtureSameFamily):
    """A kernel estimate of a chain's density, with exactly its mean and covariance."""

    description = "Chain"

    @classmethod
    def from_draws(cls, draws: Floats, weights: Floats | None = None) -> "ChainPrior":
        """Return the prior for ``draws`` of shape (draws, parameters), by default of equal weight."""
        weights = np.ones(len(draws)) if weights is None else weights
        mean, covariance = (
            np.average(draws, 0, weights),
            np.atleast_2d(np.cov(draws.T, aweights=weights, bias=True)),
        )
        centers = draws[resample_systematic(weights, _KERNEL_COUNT)]
        try:
            factor, own = map(np.linalg.cholesky, (covariance, np.atleast_2d(np.cov(centers.T, bias=True))))
        except np.linalg.LinAlgError:
            raise InputError("a parameter of the chain is constant, or a combination of the others") from None
        centers = (factor @ np.linalg.solve(own, (centers - centers.mean(axis=0)).T)).T
        kernels = dist.MultivariateNormal(
            mean + np.sqrt(1 - _KERNEL_VARIANCE) * centers, scale_tril=np.sqrt(_KERNEL_VARIANCE) * factor
        )
        return cls(dist.Categorical(logits=np.zeros(_KERNEL_COUNT)), kernels)


def _read_lines(path: Path) -> list[str]:
    with convert_os_errors(path, "read"):
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: is over the limit of {_MAX_BYTES:,} bytes for a chain")
        return path.read_text("utf-8-sig", "replace").translate(_SEPARATORS).splitlines()


def _fold_name(name: str) -> str:
    return _ALIASES.get(key := name.rstrip("*").lower(), key)


def read_chain(path: str | Path, names: Sequence[str]) -> ChainPrior:
    """Return a prior from the columns of a text table, with the rows weighted by any column ``weight``.

    Args:
        path: A table with a header, which may be a comment as in Cobaya, or a GetDist chain ``ROOT_1.txt``
            beside its ``ROOT.paramnames``.
        names: The parameters, in any letter case. The column of ``Om0`` may be called ``omegam``.
    """
    check_path(path)
    lines, keys = _read_lines(path := Path(path)), list(map(_fold_name, names))
    headers = ([*map(_fold_name, line.lstrip("# ").split())] for line in lines[:_MIN_ROW_COUNT])
    start, header = next(((i + 1, x) for i, x in enumerate(headers) if {*keys} <= {*x}), (0, []))
    names_path = path.with_name(f"{path.stem.rstrip('0123456789').removesuffix('_')}.paramnames")
    if not header and names_path.is_file():
        header = [
            "weight",
            "",
            *(_fold_name(line.split()[0]) for line in _read_lines(names_path) if line.strip()),
        ]
    if not {*keys} <= {*header}:
        raise InputError(f"{path}: has no header, nor a {names_path.name}, that names {', '.join(names)}")
    try:
        table = np.loadtxt(io.StringIO("\n".join([*lines[start:], "0 " * len(header)])), ndmin=2)[:-1]
    except ValueError as error:
        cause = str(error).partition(";")[0]
        raise InputError(
            f"{path}: expected {len(header)} numbers in each row below the header: {cause}"
        ) from error
    draws = table[:, [header.index(key) for key in keys]]
    weights = table[:, header.index("weight")] if "weight" in header else np.ones(len(table))
    if not (valid := np.isfinite(draws).all(axis=1) & np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(
            f"{path}, row {valid.argmin()}: has a value that is not finite, or a negative weight"
        )
    if np.count_nonzero(weights) < _MIN_ROW_COUNT:
        raise InputError(f"{path}: has {np.count_nonzero(weights)} weighted rows, and needs {_MIN_ROW_COUNT}")
    prior = ChainPrior.from_draws(draws, weights)
    prior.description = f"Chain({path.name}, sha256={compute_sha256(path)[:12]})"
    return prior
