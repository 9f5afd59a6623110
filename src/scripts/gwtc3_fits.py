"""The article's fits to GWTC-3. The Snakefile imports this too, so it uses the standard library alone."""

from typing import NamedTuple


class Fit(NamedTuple):
    """A model, its name on figures, and the TOML by which it differs from the defaults."""

    model: str
    label: str
    settings: str = ""


# The cosmological priors are the BGP's, so that the posteriors can be compared.
_COSMOLOGY = "[priors]\nH0 = {uniform = [20, 140]}\nOm0 = {uniform = [0.1, 0.5]}"
# The measured star formation rate.
KNOWN_FORMATION = "gamma = 2.7\nkappa = 2.9\nzp = 1.9"

# The published form of the binned model, and the published sum over the injections.
STEP_BINS = 'interpolate = false\nkernel = "squared-exponential"'
RAW_SUM = "[guards]\nsmooth_selection = false"

MAIN = {
    "bgp": Fit("bgp-steps", "Main fit"),
    "plg": Fit("plg", "PLG", _COSMOLOGY),
    # The cosmology and the rate model are those of the LVK's population analysis.
    "plg-fixed": Fit("plg+power-law", "PLG, fixed cosmology", "[priors]\nH0 = 67.9\nOm0 = 0.3065"),
}

_CUT_EDGES_MSUN = [round(4.5 * (100 / 4.5) ** (i / 31), 3) for i in range(32)]
_VARIANTS = {
    "bgp-raw": Fit("bgp-steps", "Plain sum", RAW_SUM),
    "bgp-interpolated": Fit("bgp", "Interpolated"),
    "bgp-narrow": Fit("bgp-steps", "Bin width 0.075", "[bins]\nmass_width = 0.075"),
    "bgp-wide": Fit("bgp-steps", "Bin width 0.2", "[bins]\nmass_width = 0.2"),
    "bgp-offset": Fit("bgp-steps", "Half-bin offset", "[bins]\nmass_offset = 0.5"),
    "bgp-cut": Fit("bgp-steps", r"Range 4.5$-$100 $M_\odot$", f"[bins]\nmass_edges = {_CUT_EDGES_MSUN}"),
    "bgp-gppop": Fit("bgp-steps", "gppop bins", '[bins]\npreset = "gppop"'),
    "bgp-smooth": Fit("bgp-steps", r"$\ell_m > 0.5$", "[priors]\nlength_m = {log-uniform = [0.5, 3]}"),
    "bgp-shallow": Fit(
        "bgp-steps",
        r"$\sigma_m, \sigma_z$ scale 1",
        "[priors]\nsigma_m = {half-normal = 1}\nsigma_z = {half-normal = 1}",
    ),
}

# The article leaves the slopes free within wide limits, in place of the library's shrinkage priors.
_SLOPE_LIMITS = {"alpha": 5, "beta": 5, "mmin": 5, "mmax": 20, "sigma_g": 5, "lambda_peak": 0.1}
FREE_SLOPES = "".join(f"\ndz_{name} = {{uniform = [{-x}, {x}]}}" for name, x in _SLOPE_LIMITS.items())
FREE_PEAK = "\ndz_mu_g = {uniform = [-40, 40]}"
ONLY_PEAK = "".join(f"\ndz_{name} = 0" for name in _SLOPE_LIMITS)
_EVOLVING = {
    "plg-peak": Fit("plg-evolving", "PLG, peak drifts", _COSMOLOGY + FREE_PEAK + ONLY_PEAK),
    "plg-evolving": Fit("plg-evolving", "Evolving PLG", _COSMOLOGY + FREE_PEAK + FREE_SLOPES),
    "plg-metallicity": Fit("plg-metallicity", "Challenge's model", f"{_COSMOLOGY}\n{KNOWN_FORMATION}"),
    "bgp-correlated": Fit("bgp-correlated", "Correlated BGP", f"[bins]\n{STEP_BINS}"),
}
_IN_PREVIEW = ("bgp-raw", "bgp-interpolated", "bgp-gppop", "bgp-smooth", "plg-peak")

# The preview's limits are loose, so that it is fast and converges on any machine.
PREVIEW_SAMPLER = "warmup = 150\nmin_ess = 100\nmax_rhat = 1.1\nmin_efficiency = 0.5\ntarget_accept = 0.9"
_VARIANT_SAMPLER = "min_ess = 400"
# With drifting edges a finer lattice does not bring the efficiency to its default limit. Reweighting keeps
# the posterior exact at any efficiency, and min_ess applies after it.
_EVOLVING_SAMPLER = "min_ess = 400\nmax_rhat = 1.02\nspare_divergences = 4\nmin_efficiency = 0.5"


def get_variant_fits(preview: bool) -> dict[str, Fit]:
    """Return the changes to the main BGP fit that test the sensitivity of H0."""
    return {name: fit for name, fit in _VARIANTS.items() if not preview or name in _IN_PREVIEW}


def get_evolving_fits(preview: bool) -> dict[str, Fit]:
    """Return the models whose mass spectrum may change with redshift."""
    return {name: fit for name, fit in _EVOLVING.items() if not preview or name in _IN_PREVIEW}


def get_compared_fits(preview: bool) -> dict[str, Fit]:
    """Return the two static models, and then the evolving ones."""
    return {"plg": MAIN["plg"], "bgp": MAIN["bgp"]._replace(label="BGP")} | get_evolving_fits(preview)


def get_all_fits(preview: bool) -> dict[str, Fit]:
    """Return every fit, with its sampler's settings."""
    groups = (
        (MAIN, ""),
        (get_variant_fits(preview), _VARIANT_SAMPLER),
        (get_evolving_fits(preview), _EVOLVING_SAMPLER),
    )
    return {
        name: fit._replace(settings=f"[sampler]\n{PREVIEW_SAMPLER if preview else sampler}\n{fit.settings}\n")
        for group, sampler in groups
        for name, fit in group.items()
    }
