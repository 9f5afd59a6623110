"""The table ``[priors]`` of a settings file, whose keys may name a vector or several scalars."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpyro import distributions as dist

from sirenkit._internal.validation import is_number, resolve_name
from sirenkit.errors import InputError
from sirenkit.populations.chains import read_chain
from sirenkit.populations.joint import find_vectors
from sirenkit.populations.priors import parse_prior


def _to_array(values: Any) -> Any:
    array = np.array(values, object)
    return array.astype(float) if array.size and all(map(is_number, array.ravel())) else np.array(np.nan)


def _parse_joint_prior(
    names: Sequence[str], family: str, values: Any, directory: Path
) -> dist.Distribution | None:
    """Return a distribution over a vector, or None if the family is not one."""
    context = ", ".join(names)
    if family == "chain":
        if not isinstance(values, str):
            raise InputError(f"{context}: chain must be the name of a file, not {values!r}")
        return read_chain(directory / values, names)
    if family == "dirichlet":
        if (
            (concentration := _to_array(values)).ndim != 1
            or len(concentration) < 2
            or concentration.min() <= 0
        ):
            raise InputError(f"{context}: {values} are not the positive concentrations of a dirichlet prior")
        return dist.Dirichlet(concentration)
    if family == "multivariate-normal":
        mean, covariance = map(
            _to_array, values if isinstance(values, list) and len(values) == 2 else [[], []]
        )
        is_square = mean.shape == (len(names),) and covariance.shape == mean.shape * 2
        if not (
            is_square
            and np.allclose(covariance, covariance.T, atol=0)
            and np.linalg.eigvalsh(covariance).min() > 0
        ):
            raise InputError(
                f"{context}: {values} are not [mean, covariance], with a positive definite covariance"
            )
        return dist.MultivariateNormal(mean, covariance)
    return None


def parse_priors(table: object, known: Mapping[str, Any], directory: Path) -> dict[Any, Any]:
    """Return priors for the scalars ``known``, with a joint one under a tuple. Files are in ``directory``."""
    if not isinstance(table, Mapping):
        raise InputError(f"expected a table of parameters, not {table!r}")
    priors, seen, vectors = dict[Any, Any](), list[str](), find_vectors(known)
    for key, entry in table.items():
        parts = (resolve_name(part, {**known, **vectors}, "parameter") for part in key.split(","))
        names = tuple(name for part in parts for name in vectors.get(part, [part]))
        if repeated := [name for index, name in enumerate(names) if name in (*seen, *names[:index])]:
            raise InputError(f"the parameter {repeated[0]} is given twice")
        seen += names
        family, values = (
            next(iter(entry.items())) if isinstance(entry, Mapping) and len(entry) == 1 else ("", None)
        )
        if joint := _parse_joint_prior(names, family.lower().replace("_", "-"), values, directory):
            priors[names] = joint
        else:
            entries = (
                entry if isinstance(entry, list) and len(entry) == len(names) > 1 else [entry] * len(names)
            )
            priors |= {name: parse_prior(name, x) for name, x in zip(names, entries, strict=True)}
    return priors
