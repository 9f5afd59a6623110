"""The names that other codes give to columns. Each tuple is in order of preference, in canonical form.

Names that differ between the two bodies are those of the first.
"""

import re
from functools import lru_cache
from itertools import chain


def _for_both_bodies(*names: str) -> tuple[str, ...]:
    return tuple(name.replace("1", body) for name in names for body in "12")


DETECTOR_MASSES = ("mass_1_detector", "mass1_detector", "m1_detector_frame_msun", "m1_detector", "m1_det")
BARE_MASSES = ("mass_1", "mass1", "m1")
SOURCE_MASSES = ("mass_1_source", "mass1_source", "m1_source", "m1_src", "srcmass1")
DETECTOR_CHIRPS = ("chirp_mass_detector",)
BARE_CHIRPS = ("chirp_mass", "mchirp", "mc")
SOURCE_CHIRPS = ("chirp_mass_source", "mchirp_source", "mc_source", "srcmchirp")
CHIRPS = DETECTOR_CHIRPS + BARE_CHIRPS + SOURCE_CHIRPS
MASSES = _for_both_bodies(*DETECTOR_MASSES, *BARE_MASSES, *SOURCE_MASSES) + CHIRPS
SOURCE_FRAME_MASSES = _for_both_bodies(*SOURCE_MASSES) + SOURCE_CHIRPS
RATIOS = ("mass_ratio", "q")
DISTANCES = (
    *("luminosity_distance", "luminosity_distance_mpc", "d_l_mpc", "d_l", "dl"),
    *("d_luminosity", "distance", "dist"),
)
REDSHIFTS = ("redshift", "z")

SPIN_MAGNITUDES = ("a_1", "a1", "spin1_a", "spin1_magnitude", "spin1")
COS_TILTS = ("cos_tilt_1", "costilt1")
TILTS = ("tilt_1", "tilt1", "spin1_polar", "spin1_polar_angle")
CARTESIAN_SPINS = (
    ("spin_1x", "spin_1y", "spin_1z"),
    ("spin1x", "spin1y", "spin1z"),
    ("s1x_n", "s1y_n", "s1z"),
)
CHI_EFFS = ("chi_eff", "chieff")
SPINS = CHI_EFFS + _for_both_bodies(*SPIN_MAGNITUDES, *COS_TILTS, *TILTS, *chain(*CARTESIAN_SPINS), "chi_1")
SPIN_PRIORS = ("spin_prior", "chi_eff_prior")
RIGHT_ASCENSIONS = ("ra", "right_ascension")
DECLINATIONS = ("dec", "declination")

SNRS = ("snr", "network_snr", "snr_net", "observed_snr", "observed_snr_net", "network_matched_filter_snr")
FARS = ("far_per_yr", "far", "false_alarm_rate")
INVERSE_FARS = ("ifar_yr", "ifar")
GPS_TIMES = ("gps_time", "gps", "trigger_time", "geocent_time", "time_geocenter", "tc")
RUNS = ("observing_run", "run")

EVENTS = (
    *("event", "event_name", "name", "event_id", "eventname", "eventid", "event_index", "event_number"),
    *("gw_name", "gw_event", "common_name", "commonname", "superevent", "superevent_id", "gracedb_id"),
)
WEIGHTS = (
    *(f"{kind}weight{plural}" for kind in ("", "sample_", "importance_", "mixture_") for plural in ("", "s")),
    "wt",
)
LOG_WEIGHTS = tuple(log + name for log in ("log_", "ln_", "log", "ln") for name in (*WEIGHTS, "w"))
MISSED_FLAGS = ("missed", "is_missed")
FLAGS = ("found", "is_found", "detected", "is_detected", "recovered", *MISSED_FLAGS)

REQUIRED_NUMBERS = frozenset((*MASSES, *RATIOS, *DISTANCES, *REDSHIFTS, *WEIGHTS, *LOG_WEIGHTS, "prior"))
"""Columns in which every cell must be a number."""
OPTIONAL_NUMBERS = frozenset(
    (*SPINS, *SPIN_PRIORS, *RIGHT_ASCENSIONS, *DECLINATIONS, *SNRS, *FARS, *INVERSE_FARS, *GPS_TIMES)
)
"""Columns in which an empty cell is an unknown value."""

_USED = REQUIRED_NUMBERS | OPTIONAL_NUMBERS | {*RUNS, *EVENTS, *FLAGS}
_WEIGHT_LIKE = re.compile(
    r"weight(?!ed)|wei?ght$|importance|multiplicity|^(counts?|mult|repeats?|prob|probability|p_?det)$"
    r"|(^|_)(log|ln|log10)?(wts?|wgts?)\d*(_|$)|(^|_)(log|ln|log10)?w$|^w_"
)
_IRRELEVANT = re.compile(
    r"(delta_?)?(log|ln)_?(l|like|likelihood|p|prior|post|posterior|prob|jacobian)(_.*|[hlvk]1)?"
    r"|(coa_)?phase|phi(_.*|\d+)?|psi|polari[sz]ation|(cos_?)?(theta_jn|iota)|inclination|chi_p|eta"
    r"|lambda_?(\d|tilde)|symmetric_mass_ratio|(recalib|spcal)_.*|f_?(ref|low)|reference_frequency|n_qmc"
    r"|(chain|walker|step|iter|iteration|cycle|draw)(_?(id|idx|index|no|num|number))?|temperature"
    r"|(waveform|approximant)(_.*)?|ifos?|detectors?|instruments|in_o\d[a-c]?"
)


@lru_cache(maxsize=4096)
def canonicalize_name(name: object) -> str:
    """Return a name in lower case, with underscores for spaces, and without a unit such as (Mpc)."""
    bare = re.sub(r"[\[(](mpc|msun|m_sun|solmass|rad)[\])]", "", str(name).lower())
    return "_".join(bare.replace("-", " ").split())


def is_weight_like(name: object) -> bool:
    """Return whether the name is that of a weight, or suggests one."""
    return canonicalize_name(name) in WEIGHTS + LOG_WEIGHTS or bool(
        _WEIGHT_LIKE.search(canonicalize_name(name))
    )


def is_used(name: object) -> bool:
    """Return whether the name alone makes a column relevant to the readers."""
    return canonicalize_name(name) in _USED or is_weight_like(name)


def is_irrelevant(name: object) -> bool:
    """Return whether a column is known not to change the meaning of the rows, and need not be loaded."""
    return bool(_IRRELEVANT.fullmatch(canonicalize_name(name))) and not is_used(name)
