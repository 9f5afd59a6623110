"""The article's ensembles. The Snakefile imports this too, so it uses the standard library alone."""

from typing import NamedTuple

from gwtc3_fits import FREE_PEAK, FREE_SLOPES, KNOWN_FORMATION, ONLY_PEAK, PREVIEW_SAMPLER, STEP_BINS, Fit


class Case(NamedTuple):
    """A simulated population, its name in the article, and the TOML by which it differs from `mdc-quick`."""

    label: str
    settings: str = ""


STRENGTHS = ("drift-reversed", "control", "drift-half", "drift")

_SHORT = "[truth]\nd = 1.28"
CASES = {
    "control": Case("Control", 'model = "plg"'),
    "mdc": Case("Challenge"),
    "mdc-short": Case("Challenge, short delays", _SHORT),
    "drift": Case("Drift only", 'model = "plg-evolving"'),
    "drift-half": Case("Half the drift", 'model = "plg-evolving"\ndrift_scale = 0.5'),
    "drift-reversed": Case("Half the drift, reversed", 'model = "plg-evolving"\ndrift_scale = -0.5'),
    "peak": Case("Peak's drift only", f'model = "plg-evolving"\n[truth]{ONLY_PEAK}'),
    "window": Case("Window only", 'model = "plg-window"'),
    "delay": Case("Delays only", 'model = "plg+delayed"'),
    "delay-short": Case("Short delays only", f'model = "plg+delayed"\n{_SHORT}'),
}

# The binned models get the cosmological priors of the parametric ones, and bins about as wide as the peak.
_BINNED = "[priors]\nH0 = {uniform = [10, 250]}\nOm0 = {uniform = [0.1, 0.9]}\n[bins]\nmass_width = 0.15"
FITS = {
    "plg": Fit("plg", "PLG"),
    "bgp": Fit("bgp-steps", "BGP", _BINNED),
    "bgp-correlated": Fit("bgp-correlated", "Correlated BGP", f"{_BINNED}\n{STEP_BINS}"),
    "evolving": Fit("plg-evolving", "Evolving PLG", f"[priors]{FREE_PEAK}{FREE_SLOPES}"),
    "informed": Fit(
        "plg-evolving", "Evolving PLG, informed", f"[priors]\ndz_mu_g = {{normal = [19.6, 2]}}{FREE_SLOPES}"
    ),
    "true": Fit("plg-metallicity", "True model", f"[priors]\n{KNOWN_FORMATION}"),
}

# The catalogues that are tested for evolution, in multiples of the ensembles' size.
STATIC_CHECKS, EVOLVING_CHECKS = {"control": 6, "delay": 4}, {"mdc": 3, "drift": 3, "peak": 3}

_SAMPLER = "warmup = 200\nmin_ess = 100\nmax_rhat = 1.05\nmin_efficiency = 0.5"
_PREVIEW = (("control", "plg"), ("mdc", "plg"), ("drift", "plg"), ("mdc", "informed"))


def format_scenario(case: str, preview: bool) -> str:
    """Return the scenario file of a case."""
    events, samples, injections = (40, 600, 20_000) if preview else (222, 2000, 300_000)
    sizes = f"n_events = {events}\nsamples_per_event = {samples}\nn_injections = {injections}"
    return f'base = "mdc-quick"\n{sizes}\n{CASES[case].settings}\n'


def format_settings(fit: str, preview: bool) -> str:
    """Return the configuration file of a fit."""
    sampler = PREVIEW_SAMPLER if preview else _SAMPLER
    return (
        f"[sampler]\nchains = 2\nmax_draws = 3000\nspare_divergences = 4\n{sampler}\n{FITS[fit].settings}\n"
    )


def list_ensembles(preview: bool) -> list[tuple[str, str]]:
    """Return the (case, fit) pairs: the cases under `plg`, and two under other models."""
    pairs = [(case, "plg") for case in CASES if case != "peak"] + [("mdc", fit) for fit in list(FITS)[1:]]
    pairs += [("control", fit) for fit in ("bgp", "bgp-correlated")]
    return [pair for pair in pairs if not preview or pair in _PREVIEW]


def get_check_multiples(preview: bool) -> dict[str, int]:
    """Return the cases that are tested for evolution, each with its multiple of the ensembles' size."""
    return {"control": 1, "mdc": 1} if preview else STATIC_CHECKS | EVOLVING_CHECKS
