"""Many simulated catalogues of one scenario, fitted by one model: its bias, coverage and precision."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binomtest, sem
from tqdm import tqdm

from sirenkit._internal.arguments import require_type
from sirenkit._internal.files import create_directory, reserve_output, write_atomically
from sirenkit._internal.validation import check_range
from sirenkit.catalog import Events, Injections
from sirenkit.cosmology import PRIMARY_PARAMETERS
from sirenkit.errors import ConvergenceError, InputError
from sirenkit.inference.config import Config, configure
from sirenkit.inference.fit import describe_model, fit
from sirenkit.likelihood.guards import Guards
from sirenkit.populations import Model
from sirenkit.populations.registry import resolve_model
from sirenkit.results.run import Run, load_run
from sirenkit.sampling.settings import Sampler
from sirenkit.simulation import Campaign, Scenario, compare, load_scenario
from sirenkit.simulation.scenario import read_scenario_record

_MAX_SIZE = 10_000
_FAILURE_FORMAT_VERSION = 1
_OUTCOME_NAME = re.compile(r"[0-9]{4}\.(nc|refused)")


class SimulatedCatalog(NamedTuple):
    """A simulated catalogue and its true parameters."""

    events: Events
    injections: Injections
    truth: dict[str, float]


def build_simulator(scenario: Scenario, seed: int = 0) -> Callable[[int], SimulatedCatalog]:
    """Return the function from an index to the catalogue of seed ``seed + index``. All share injections."""
    get_injections = cache(lambda: Campaign.observe(scenario, seed).injections())

    def simulate_catalog(index: int) -> SimulatedCatalog:
        campaign = Campaign.observe(scenario, seed + index)
        injections = replace(get_injections(), analysis_time_yr=campaign.duration_yr)
        return SimulatedCatalog(campaign.events(), injections, campaign.parameters)

    return simulate_catalog


def estimate_fraction(outcomes: Sequence[bool]) -> dict[str, float]:
    """Return the number of true ``outcomes``, the total, their ratio, and its 68% Wilson interval."""
    count, total = int(sum(outcomes)), len(outcomes)
    low, high = binomtest(count, total).proportion_ci(0.683, "wilson")
    return {"count": count, "of": total, "share": count / total, "low": float(low), "high": float(high)}


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The outcome of the fit of every catalogue.

    Attributes:
        runs: In order, unconverged ones included. Each has its true parameters in ``record["truth"]``.
        source: The name of the ensemble in error messages.
        refused: The error message of each fit that raised ``InputError``, by the index of its catalogue.
    """

    runs: tuple[Run, ...]
    source: str = "the ensemble"
    refused: Mapping[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.runs) + len(self.refused)

    def rows(self, parameter: str = "H0") -> dict[int, dict[str, Any]]:
        """Return a row of ``simulation.compare`` for each converged run, by its index in ``runs``.

        Args:
            parameter: A parameter that is free in the fits and has a true value.
        """
        tables = {i: compare(run, run.record["truth"]) for i, run in enumerate(self.runs) if not run.problems}
        if len(tables) < 2:
            causes = [*self.refused.values(), *(problem for run in self.runs for problem in run.problems)]
            raise ConvergenceError(
                f"{self.source} gives no result, because only {len(tables)} of its {len(self)} runs "
                f"converged{': ' + causes[0] if causes else ''}"
            )
        if any(parameter not in table for table in tables.values()):
            raise InputError(f"{self.source}: {parameter} is not both fitted and among the true parameters")
        return {index: table[parameter] for index, table in tables.items()}

    def summary(self, parameter: str | None = None) -> dict[str, Any]:
        """Return the bias, precision and coverage of a parameter over the converged runs, as JSON values.

        ``bias`` is the mean of median / truth - 1, and ``precision`` that of the 68% half-width over the
        median. Each has its standard error. ``coverage`` is the fraction of central intervals that contain
        the truth. If a value is not positive, as for w0, ``relative`` is false and neither is divided.

        Args:
            parameter: By default H0 or, if that is fixed, the first free parameter of the cosmology.
        """
        free = {name for run in self.runs for name in run.record["mixing"]}
        parameter = parameter or next((name for name in PRIMARY_PARAMETERS if name in free), "H0")
        rows = list(self.rows(parameter).values())
        relative = all(row["truth"] > 0 and row["median"] > 0 for row in rows)
        metrics = {
            "bias": [row["relative_bias" if relative else "bias"] for row in rows],
            "precision": [(x["high"] - x["low"]) / 2 / (x["median"] if relative else 1) for x in rows],
        }
        offsets = [abs(row["share_below_truth"] - 0.5) for row in rows]
        catalogs = [run.describe_catalog() for run in self.runs]
        return {
            "model": self.runs[0].record["model"],
            "parameter": parameter,
            "relative": relative,
            "simulated": True,
            "catalogues": len(self),
            "converged": len(rows),
            "events": {"min": min(x["events"] for x in catalogs), "max": max(x["events"] for x in catalogs)},
            **{key: " or ".join(dict.fromkeys(x[key] for x in catalogs)) for key in ("selection", "frame")},
            "refused": {str(index): cause for index, cause in self.refused.items()},
            **{name: {"mean": float(np.mean(x)), "error": float(sem(x))} for name, x in metrics.items()},
            "coverage": {str(n): estimate_fraction([x < n / 200 for x in offsets]) for n in (68, 90)},
        }


def _list_outcome_paths(directory: Path) -> dict[int, Path]:
    """Return the file of each finished catalogue by its index. A run takes precedence over a failure."""
    try:
        paths = [path for path in directory.iterdir() if _OUTCOME_NAME.fullmatch(path.name)]
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise InputError(f"{directory}: cannot be read: {error.strerror}") from error
    return {int(path.stem): path for path in sorted(paths, key=lambda x: (x.stem, x.suffix == ".nc"))}


def _read_outcome(path: Path) -> tuple[Run | str, dict[str, Any]]:
    """Return a run or the error message of a failed fit, and the settings of its ensemble."""
    if path.suffix == ".nc":
        if "ensemble" not in (run := load_run(path)).record:
            raise InputError(f"{path}: is a single run, and not one of an ensemble")
        return run, run.record["ensemble"]
    try:
        document = json.loads(path.read_bytes())
        if (version := document["format_version"]) != _FAILURE_FORMAT_VERSION:
            raise InputError(f"{path}: has format version {version!r}, which needs a newer sirenkit")
        return str(document["cause"]), dict(document["ensemble"])
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: is damaged; delete it to fit that catalogue again") from error


def _read_outcomes(paths: Iterable[Path], expected: dict[str, Any] | None = None) -> dict[int, Run | str]:
    """Return the outcomes by index. All must have the ``expected`` settings, by default the first one's."""
    outcomes: dict[int, Run | str] = {}
    for path in paths:
        outcomes[int(path.stem)], stored = _read_outcome(path)
        stored = stored | {"scenario": read_scenario_record(stored)}
        stored["guards"] = {"smooth_selection": False} | stored.get("guards", {})  # earlier releases omit it
        expected = expected or stored
        stored = {"built_in_model": expected.get("built_in_model")} | stored  # earlier releases omit it
        if key := next((key for key in expected if stored.get(key) != expected[key]), None):
            raise InputError(f"{path}: is from another ensemble: its {key} differs; choose another output")
    return outcomes


def _fit_catalog(data: SimulatedCatalog, config: Config, settings: dict[str, Any], path: Path) -> Run | str:
    """Fit one catalogue, and save the run at ``path``, whose stem is its index, or the error beside it."""
    index = int(path.stem)
    try:
        run = fit(data.events, data.injections, *config, seed=settings["seed"] + index, progress=False)
    except InputError as error:
        tqdm.write(f"Catalogue {index} counts as a failed fit: {error}", sys.stderr)
        document = {"format_version": _FAILURE_FORMAT_VERSION, "cause": str(error), "ensemble": settings}
        with write_atomically(path.with_suffix(".refused")) as temporary:
            temporary.write_text(json.dumps(document, indent=1) + "\n")
        return str(error)
    run = replace(run, record={**run.record, "truth": data.truth, "ensemble": settings})
    run.save(path)
    return run


def _build_ensemble(outcomes: Mapping[int, Run | str], indices: list[int], directory: Path) -> Ensemble:
    runs = tuple(run for index in indices if isinstance(run := outcomes[index], Run))
    return Ensemble(runs, str(directory), {i: x for i in indices if isinstance(x := outcomes[i], str)})


def fit_ensemble(
    scenario: Scenario | str | Path,
    config: Config | Model | str,
    folder: str | Path,
    *,
    size: int = 10,
    seed: int = 0,
    only: Iterable[int] | None = None,
    progress: bool = True,
) -> Ensemble:
    """Simulate and fit catalogues, and save each run. A fit that raises ``InputError`` counts as failed.

    The same call resumes an interrupted ensemble, and a greater ``size`` extends it. The catalogues depend
    only on the scenario and the seed, so several models can be fitted to the same ones.

    Args:
        scenario: A ``Scenario``, the name of a built-in one, or a TOML file.
        config: The model to fit, its name, or the result of ``configure``.
        folder: The output directory.
        size: The number of catalogues.
        seed: Catalogue i and its fit have the seed ``seed + i``.
        only: Instead of ``size``, the indices to fit. Jobs with different indices can share ``folder``.
        progress: Whether to show a progress bar on standard error.
    """
    check_range("size", size, 2, _MAX_SIZE, integer=True)
    check_range("seed", seed, 0, 2**53, integer=True)
    for index in (indices := list(range(int(size)) if only is None else only)):
        check_range("the index of a catalogue", index, 0, _MAX_SIZE - 1, integer=True)
    indices, seed, directory = sorted(set(map(int, indices))), int(seed), Path(folder)
    scenario = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
    config = config if isinstance(config, Config) else configure(config)
    require_type("sampler", config.sampler, Sampler)
    require_type("guards", config.guards, Guards)
    settings = {"scenario": scenario.describe(), **describe_model(resolve_model(config.model))}
    settings |= {"sampler": asdict(config.sampler), "guards": asdict(config.guards), "seed": seed}
    settings, paths = json.loads(json.dumps(settings)), _list_outcome_paths(directory)
    checked = {min(paths, default=0), *indices}  # the first file is checked even if it is another job's
    outcomes = _read_outcomes([path for index, path in paths.items() if index in checked], settings)
    create_directory(directory)
    simulate_catalog = build_simulator(scenario, seed)
    for index in tqdm(indices, "Fitting", unit="catalogue", disable=not progress):
        if index not in outcomes:
            with reserve_output(path := directory / f"{index:04d}.nc", overwrite=False):
                outcomes[index] = _fit_catalog(simulate_catalog(index), config, settings, path)
    return _build_ensemble(outcomes, indices, directory)


def load_ensemble(folder: str | Path, size: int | None = None) -> Ensemble:
    """Read an ensemble that ``fit_ensemble`` saved.

    Args:
        folder: Its output directory.
        size: Read only the first ``size`` catalogues, which must all be finished. By default read all.
    """
    if not (paths := _list_outcome_paths(Path(folder))):
        raise InputError(f"{folder}: is not a directory with the runs of an ensemble, such as 0000.nc")
    if size is not None:
        check_range("size", size, 2, _MAX_SIZE, integer=True)
    indices = list(paths if size is None else range(int(size)))
    if missing := set(indices) - paths.keys():
        raise InputError(f"{folder}: lacks catalogue {min(missing)} of the first {size}")
    return _build_ensemble(_read_outcomes(paths[index] for index in indices), indices, Path(folder))
