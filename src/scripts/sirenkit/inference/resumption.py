"""What identifies a fit's posterior, so that no other fit reads its checkpoint."""

import platform
from dataclasses import replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import jax
import numpy as np

from sirenkit import __version__
from sirenkit._internal.checkpoint import Checkpoint
from sirenkit._internal.files import check_path
from sirenkit.errors import InputError
from sirenkit.inference.monte_carlo import MonteCarloInputs
from sirenkit.inference.posterior import Posterior
from sirenkit.likelihood.estimators.exact import ExactEstimator


def get_versions() -> dict[str, str]:
    """Return the versions of the code that decides a fit's draws."""
    packages = {name: version(name) for name in ("jax", "jaxlib", "numpyro", "numpy", "scipy", "arviz-stats")}
    return {"sirenkit": __version__, "python": platform.python_version(), **packages}


def open_checkpoint(directory: str | Path, posterior: Posterior, inputs: MonteCarloInputs) -> Checkpoint:
    """Return the checkpoint for these data, versions and posterior. The directory is made at the first write.

    The posterior's traced program stands for its priors, its guards and any function of the user's.
    """
    check_path(directory)
    if jax.process_count() > 1:
        raise InputError(f"{directory}: a fit on several hosts cannot have a checkpoint")
    dataset = inputs.dataset
    example = replace(dataset.select_events([0]), injections=dataset.injections.take(slice(1)))
    arguments = np.zeros(posterior.size), ExactEstimator.build(posterior.model, example)
    program = posterior.evaluate_compiled.lower(*arguments, example.normalization).as_text()  # type: ignore[attr-defined]
    settings = program, repr(posterior.guards), get_versions(), jax.default_backend(), dataset.normalization
    return Checkpoint(Path(directory)).bind(chain([settings], dataset.groups))
