"""The fitted ensembles of the article, and what several figures and numbers derive from them."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import linregress

import paths
import simulated
import study
from sirenkit import Ensemble, load_ensemble
from sirenkit.cosmology import LCDM

PAIRS = study.list_ensembles(paths.is_preview())


@cache
def load_case(case: str, fit: str = "plg") -> Ensemble:
    """Return the ensemble of a case under a fit."""
    directory, size = (paths.current / "study" / f"{case}.{fit}.txt").read_text().split()
    return replace(load_ensemble(paths.src.parent / directory, int(size)), source=f"{case} under {fit}")


def compute_biases(case: str, fit: str = "plg") -> NDArray[np.float64]:
    """Return the median of H0 over its truth, less one, for each converged run."""
    return np.array([row["relative_bias"] for row in load_case(case, fit).rows().values()])


def pool_draws(case: str, fit: str, name: str, draw_count: int = 200) -> NDArray[np.float64]:
    """Return evenly spaced draws of a parameter from each converged run: shape (runs, draw_count)."""
    draws = [run.posterior[name].ravel() for run in load_case(case, fit).runs if not run.problems]
    return np.array([x[np.linspace(0, len(x) - 1, draw_count).astype(int)] for x in draws])


def get_truth(case: str) -> dict[str, float]:
    """Return the true parameters of a case."""
    return dict(load_case(case).runs[0].record["truth"])


class Response(NamedTuple):
    """The relative error of H0 against the peak's drift, d ln mu_g / dz, and the straight line through them.

    ``bias`` holds an array of runs for each ``drift``. The line is the least-squares fit to all runs.
    """

    drift: list[float]
    bias: list[NDArray[np.float64]]
    slope: float
    slope_error: float
    intercept: float


def fit_response() -> Response:
    """Return the regression of the bias of `plg` on the strength of the drift."""
    cases = [case for case in study.STRENGTHS if (case, "plg") in PAIRS]
    drift = [get_truth(case).get("dz_mu_g", 0.0) / get_truth(case)["mu_g"] for case in cases]
    bias = [compute_biases(case) for case in cases]
    line = linregress(np.repeat(drift, list(map(len, bias))), np.concatenate(bias))
    return Response(drift, bias, line.slope, line.stderr, line.intercept)


def get_median_redshift() -> float:
    """Return the median redshift of the detections in the fully simulated challenge."""
    return float(np.median(simulated.load_truth("mdc")["sources"]["z"]))


def compute_expected_bias(drift: ArrayLike, z: float) -> NDArray[np.float64]:
    """Return the relative error of H0 at which a fixed peak matches a drifting one at true redshift ``z``."""
    true, apparent = get_truth("mdc"), (1 + z) * (1 + np.asarray(drift) * z) - 1
    distances = [LCDM.luminosity_distance_mpc(x, true) for x in (apparent, z)]
    return np.asarray(distances[0] / distances[1] - 1)
