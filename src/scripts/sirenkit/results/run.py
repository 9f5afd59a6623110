"""The result of a fit, and the numbers that may be quoted from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sirenkit._internal.files import reserve_output
from sirenkit._internal.types import Arrays, Floats, Indices
from sirenkit.catalog.bright import BrightSiren, Sirens, validate_sirens
from sirenkit.cosmology import PRIMARY_PARAMETERS, CosmologyModel, split_name
from sirenkit.errors import ConvergenceError, InputError
from sirenkit.populations import Model
from sirenkit.populations.marginals import compute_rate_curves
from sirenkit.populations.registry import find_built_in, resolve_model
from sirenkit.results.bright import check_not_truncated, combine_densities, describe_sirens, reweight_draws
from sirenkit.results.density import Density, estimate_density
from sirenkit.results.runfile import GROUPS, RATE_NAMES, read_run, write_run
from sirenkit.results.tables import Column, Result, Table

STORED_REDSHIFTS = (
    0.0,
    1.5,
)  # of the mass spectra that a run stores, and the end of its rate against redshift
_MAX_THINNED_DRAWS = 1000
_SUMMARY_COLUMNS = {"name": Column("parameter"), "median": Column("median", ".4g")} | {
    "low": Column("16%", ".4g"),
    "high": Column("84%", ".4g"),
    "ess": Column("ESS", ".0f"),
    "rhat": Column("R-hat", ".3f"),
}
_QUANTILES = {"median": 0.5, "low": 0.16, "high": 0.84}
_MAX_MEASURED_WIDTH = 2 / 3  # of the run's own standard deviation, for a parameter that the sirens measure


def summarize_draws(draws: Floats, weights: Floats | None = None) -> dict[str, float]:
    """Return the ``median``, and the equal-tailed 68% interval from ``low`` to ``high``."""
    method: Any = "linear" if weights is None else "inverted_cdf"
    return {
        key: float(np.quantile(draws, level, method=method, weights=weights))
        for key, level in _QUANTILES.items()
    }


def _label_model(name: str, built_in: bool) -> str:
    return name if built_in or find_built_in(name) is None else f"{name} (user-defined)"


def _summarize_density(density: Density) -> dict[str, float]:
    return dict(zip(("mode", "low", "high"), density.mode_and_shortest(), strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A fit. Arrays of draws have shape (chains, draws, ...).

    Attributes:
        unchecked_posterior: The draws, converged or not, for diagnosis. For results, use ``posterior``.
        stats: The exact ln L and the Monte Carlo checks at each of those draws.
        proposal: The scalars before resampling, with their log weights.
        constants: The events' names and fingerprints, and any bins.
        record: Settings, seed, versions, checksums and diagnostics, as plain JSON values.
        source: The file that the run came from.
        log_likelihood: Under ``events``, ln of each event's density given its detection, at each draw.
        log_prior: The log density of each free prior at each draw.
        rates: For a model that is not built in, its rate curves at some draws.
    """

    unchecked_posterior: Arrays
    stats: Arrays
    proposal: Arrays
    constants: Arrays
    record: Mapping[str, Any]
    source: str = "the run"
    log_likelihood: Arrays = field(default_factory=dict)
    log_prior: Arrays = field(default_factory=dict)
    rates: Arrays = field(default_factory=dict)

    def __repr__(self) -> str:
        state = f"failed: {'; '.join(self.problems)}" if self.problems else "converged"
        return f"<Run of {self.record['model']} on {self.record['sizes']['events']} events, {state}>"

    def _repr_html_(self) -> str:
        if not self.problems:
            return self.summary().table.format_html()
        rows = [{"problem": problem} for problem in self.problems]
        return Table(f"Run of {self.describe_fit()}", {"problem": Column("Failed check")}, rows).format_html()

    def describe_events(self) -> str:
        """Return the number of events as text, which says if they are simulated."""
        return f"{len(self.constants['event_names']):,} {'SIMULATED ' * self.record['simulated']}events"

    def describe_fit(self) -> str:
        """Return the model and ``describe_events``."""
        return f"{self.record['model']} on {self.describe_events()}"

    @property
    def problems(self) -> tuple[str, ...]:
        """The checks that the run failed. If there are any, it gives no numbers."""
        return tuple(self.record["problems"])

    @property
    def posterior(self) -> Arrays:
        """Equally weighted draws of every parameter under the exact likelihood."""
        if self.problems:
            raise ConvergenceError(f"{self.source} gives no result, because {'; '.join(self.problems)}")
        return self.unchecked_posterior

    @property
    def cosmology(self) -> CosmologyModel:
        """The cosmology that was fitted, also for a model that is not built in."""
        return split_name(self.record["model"])[1]

    def describe_catalog(self) -> dict[str, Any]:
        """Return the number of ``events``, their ``selection`` and the ``frame`` of their masses."""
        return {
            "events": len(self.constants["event_names"]),
            "selection": self.record.get("selection", "not recorded"),
            "frame": self.record.get("frame", "detector"),
        }

    def model(self) -> Model:
        """Return the built-in model that was fitted, with its bins and default priors, to evaluate rates."""
        population = find_built_in(self.record["model"])
        if population is None or not self.record.get("built_in_model", True):
            raise InputError(
                f"{self.source}: its model {self.record['model']} is not built in; "
                "give it as --model FILE.py:NAME"
            )
        return population.restore(self.constants)

    def describe_model(self) -> str:
        """Return the name of the model, marked if a user's model shares it with a built-in one."""
        return _label_model(self.record["model"], self.record.get("built_in_model", True))

    def check_model(self, model: Model | str | None) -> Model | None:
        """Return the model that is given, if any, or raise ``InputError`` if it is not the fitted one."""
        if model is None:
            return None
        model = resolve_model(model)
        if (
            model.name != self.record["model"]
            or self.record.get("built_in_model", model.is_built_in) != model.is_built_in
        ):
            given = _label_model(model.name, model.is_built_in)
            raise InputError(f"{self.source} is a fit of {self.describe_model()}, not of {given}")
        return model

    def restore_model(self, model: Model | str | None) -> Model:
        """Return ``model``, or by default the built-in one that was fitted, with this run's constants."""
        return self.model() if model is None else resolve_model(model).restore(self.constants)

    def compute_rate_curves(
        self, model: Model | str | None, z: float, z_max: float
    ) -> tuple[Indices, dict[str, tuple[Floats, Floats]]]:
        """Return the indices of some draws and the rate curves at them: any stored ones, or the model's."""
        index, draws = self.thin_draws()
        if model is None and self.rates and (z, z_max) == STORED_REDSHIFTS:
            return self.rates["index"], {
                name: (self.rates[f"{name}_points"], self.rates[name]) for name in RATE_NAMES
            }
        return index, compute_rate_curves(self.restore_model(model), draws, z, z_max)

    def thin_draws(self) -> tuple[Indices, Arrays]:
        """Return up to 1000 evenly spaced draws: their indices in the concatenated chains, and values."""
        count = self.posterior["H0"].size
        index = np.arange(0, count, -(-count // _MAX_THINNED_DRAWS))
        return index, {name: np.concatenate(values)[index] for name, values in self.posterior.items()}

    def get_input_hashes(self) -> dict[str, str]:
        """Return the names of the catalogue files that were fitted, by SHA-256."""
        return {file["sha256"]: file["name"] for file in self.record.get("inputs", {}).values() if file}

    def _check_sirens(self, bright: Sirens) -> tuple[BrightSiren, ...]:
        return validate_sirens(bright, self.constants, run_is_simulated=self.record["simulated"])

    def _get_h0_limits(self) -> tuple[float, float]:
        """Return the prior's likely range, widened to any draws in the tails of an unbounded prior."""
        draws, (low, high) = self.posterior["H0"], self.record["h0_range"]
        return min(low, float(draws.min())), max(high, float(draws.max()))

    def h0_density(self, bright: Sirens = None) -> Density:
        """Return the posterior of H0 on a grid, times the likelihood of any ``bright`` sirens."""
        draws, (low, high) = self.posterior["H0"], self._get_h0_limits()
        if low == high:
            raise InputError(f"{self.source} has H0 fixed at {low:g}, so it has no posterior of H0")
        if not (sirens := self._check_sirens(bright)):
            return estimate_density(draws, low, high)
        if self.cosmology.is_lcdm:
            return combine_densities(draws, low, high, sirens, self.posterior["Om0"])
        return self._smooth_combined(
            "H0", reweight_draws(self.cosmology, self.posterior, sirens).draws, sirens
        )

    def _smooth_combined(self, name: str, draws: Arrays, sirens: Sequence[BrightSiren]) -> Density:
        """Return the density of ``name`` in the ``draws`` that the sirens reweighted, if not truncated."""
        own_draws = self.posterior[name]
        limits = self._get_h0_limits() if name == "H0" else (own_draws.min(), own_draws.max())
        density = estimate_density(draws[name], *limits)
        check_not_truncated(density, sirens, name)
        return density

    def _check_primary_not_truncated(self, draws: Arrays, sirens: Sequence[BrightSiren]) -> None:
        """With H0 fixed, apply the check of ``_smooth_combined`` to the parameter that the sirens measure."""
        name = next(
            (name for name in PRIMARY_PARAMETERS if name in draws and name in self.record["mixing"]), None
        )
        if name and draws[name].std() < _MAX_MEASURED_WIDTH * self.posterior[name].std():
            self._smooth_combined(name, draws, sirens)

    def _summarize_sirens(self, sirens: Sequence[BrightSiren]) -> tuple[dict[str, Any], list[str]]:
        """Return the entries that bright sirens add to a summary, and their notes."""
        if self.cosmology.is_lcdm:
            h0 = _summarize_density(self.h0_density(sirens))
            return {"combined": h0}, describe_sirens(sirens, h0["mode"], self.posterior["Om0"])
        draws, notes = reweight_draws(self.cosmology, self.posterior, sirens)
        free = {name: summarize_draws(x) for name, x in draws.items() if name in self.record["mixing"]}
        entries: dict[str, Any] = {"combined_cosmology": free}
        if "H0" in free:
            entries["combined"] = _summarize_density(self._smooth_combined("H0", draws, sirens))
        else:
            self._check_primary_not_truncated(draws, sirens)
        return entries, notes

    def summary(self, bright: Sirens = None) -> Result:
        """Return each free scalar's median and equal-tailed 68% interval, and the diagnostics, for JSON.

        With bright sirens, ``combined`` holds the mode and shortest 68% interval of H0 from all the data.
        Beyond LCDM, ``combined_cosmology`` also has the median and interval of each of its free parameters.
        """
        record, result = self.record, dict[str, Any]()
        for name, draws in self.posterior.items():
            if draws.ndim == 2 and name in record["mixing"]:
                result[name] = summarize_draws(draws) | {
                    k: record["mixing"][name][k] for k in ("ess", "rhat")
                }
        rows, notes = [{"name": name} | row for name, row in result.items()], list(record["notes"])
        if sirens := self._check_sirens(bright):
            entries, siren_notes = self._summarize_sirens(sirens)
            result |= entries | {"bright_sirens": [siren.name for siren in sirens]}
            notes += siren_notes
            combined = dict(entries.get("combined_cosmology", {}))
            if h0 := entries.get("combined"):
                combined["H0 (mode, shortest interval)"] = h0 | {"median": h0["mode"]}
            rows += [
                {"name": f"With sirens: {name}", "ess": None, "rhat": None} | x
                for name, x in combined.items()
            ]
        copied = ("model", "simulated", "divergences", "reweighting_efficiency", "share_passing_guards")
        result |= {key: record.get(key) for key in ("monte_carlo_shift", "smooth_selection", "raw_sums")}
        result |= {key: record[key] for key in copied} | self.describe_catalog()
        variance = self.stats["log_likelihood_variance"]
        injection_neff = self.stats["injection_neff"] / self.stats["expected_detections"]
        result |= {
            "notes": notes,
            "chains": len(variance),
            "max_rhat": max(mixing["rhat"] for mixing in record["mixing"].values()),
            "min_event_neff": float(self.stats["min_event_neff"].min()),
            "min_injection_neff_per_detection": float(injection_neff.min()),
            "median_log_likelihood_variance": float(np.median(variance)),
            "max_log_likelihood_variance": float(variance.max()),
        }
        return Result(result, Table(f"Fit of {self.describe_fit()}", _SUMMARY_COLUMNS, rows, notes))

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one netCDF file that ArviZ reads. An existing file is kept unless ``overwrite``.

        The catalogue files that were fitted, and the file that the run was loaded from, are never replaced.
        """
        groups = {name: getattr(self, name) for name in GROUPS}
        with reserve_output(
            path, overwrite=overwrite, inputs=[self.source], input_hashes=self.get_input_hashes()
        ):
            write_run(path, groups, self.record)


def load_run(path: str | Path) -> Run:
    """Read a run.

    Args:
        path: A file that ``Run.save`` or ``sirenkit fit`` wrote, in this or an earlier release.
    """
    groups, record = read_run(path)
    return Run(**groups, record=record, source=str(path))
