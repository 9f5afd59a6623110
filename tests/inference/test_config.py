"""Settings files, as people write and save them."""

import pytest

from sirenkit import InputError, configure
from sirenkit.populations.binned.specification import get_binning
from sirenkit.populations.priors import describe_prior

CLEAN = """[priors]
H0 = {uniform = [30, 100]}
Om0 = 0.3
[bins]
preset = "gppop"
redshift_edges = [0, 1, 2]
[sampler]
min_ess = 200
[guards]
event_neff = 10
"""


def configure_from_text(tmp_path, text, model="bgp", **options):
    path = tmp_path / "fit.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return configure(model, path, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.lower().replace("_", "-"),
        "# My fit\n\n" + CLEAN.replace("\n", "  # a remark\n\n"),
    ],
)
def test_every_way_of_saving_gives_the_same_settings(tmp_path, text):
    model, sampler, guards = configure_from_text(tmp_path, text)
    assert describe_prior(model.priors["H0"]) == "Uniform(low=30, high=100)"
    assert model.priors["Om0"] == 0.3
    assert (len(get_binning(model).mass_edges), get_binning(model).redshift_edges) == (11, (0, 1, 2))
    assert (sampler.min_ess, sampler.chains, guards.event_neff) == (200, 4, 10)


def test_edges_given_directly_replace_those_of_the_preset(tmp_path):
    assert get_binning(configure_from_text(tmp_path, CLEAN, mass_edges=[3, 30, 300]).model).mass_edges == (
        3,
        30,
        300,
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[prior]\nH0 = 70", "unknown section 'prior'; did you mean priors"),
        ("[sampler]\nchain = 2", r"\[sampler\] unknown setting 'chain'; did you mean chains"),
        ("[sampler]\nchains = 2.5", "chains must be an integer"),
        ("[sampler]\nchains = true", "chains must be an integer"),
        ("[priors]\nalfa = 2", "did you mean alpha"),
        ("[priors]\nH0 = 70\nh0 = 71", "H0 is given twice"),
        ("[priors]\nH0 = {uniform = [100, 30]}", "H0: .* not valid"),
        ("[priors]\nH0 = nan", "H0 must be a number"),
        ("[priors]\nOm0 = 30", "Om0 must lie between 0 and 1"),
        ("[bins]\nmass_width = 0.2", "model plg has no bins"),
        ("[guards]\nvariance = -1", "at least 0"),
        ("[guards]\nvariance = 1\n[Guards]\nvariance = 2", "the section guards is given twice"),
        ("[sampler]\nmin_ess = 60\nMIN-ESS = 70", r"\[sampler\] the setting min_ess is given twice"),
        ("[sampler]\nwarmup = 20", r"\[sampler\] warmup must be an integer from 150 to 10,000, not 20$"),
        pytest.param("[priors]\nH0 = 1" + "0" * 400, "H0 must be a number", id="overflow"),
        ("priors = 3", "expected a table"),
        ("[priors]\nH0 = 67,9", "not valid TOML.*line 2"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        pytest.param("#" * 2_000_000, "over the limit", id="huge"),
    ],
)
def test_an_error_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"fit.toml: .*{cause}"):
        configure_from_text(tmp_path, text, "plg")


def test_drift_fixes_every_other_slope_at_zero():
    priors = configure("plg-evolving", drift=["MU-G", "dz_alpha"]).model.priors
    slopes = {name: prior for name, prior in priors.items() if name.startswith("dz_")}
    assert len(slopes) == 7
    assert {name for name, prior in slopes.items() if prior != 0.0} == {"dz_mu_g", "dz_alpha"}


@pytest.mark.parametrize(
    ("name", "drift", "cause"),
    [("plg", ["mu_g"], "nothing drifts"), ("plg-evolving", ["delta_m"], "delta_m")],
)
def test_a_drift_that_the_model_lacks_is_rejected(name, drift, cause):
    with pytest.raises(InputError, match=cause):
        configure(name, drift=drift)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (
            "mass_edges = [5, 10, 20]",
            {"mass_edges": [5, 10, 30]},
            r"20\] conflicts with --mass-edges",
        ),
        ("mass_width = 0.2", {"mass_edges": [5, 10, 30]}, "mass_width = 0.2 has no effect when mass_edges"),
        ("preset = 'gppop'\nmass_offset = 0.5", {}, "mass_offset = 0.5 has no effect"),
        ("redshift_edges = [0, 1, 2]\nredshift_width = 0.3", {}, "redshift_width = 0.3 has no effect"),
    ],
)
def test_conflicting_bin_settings_are_an_error(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=rf"fit.toml: \[bins\] .*{cause}"):
        configure_from_text(tmp_path, f"[bins]\n{text}", **options)


@pytest.mark.parametrize("line", ["dz_alpha = 1", "dz_alpha = {uniform = [0, 1]}", "dz_mu_g = 0"])
def test_a_prior_that_conflicts_with_drift_is_an_error(tmp_path, line):
    with pytest.raises(InputError, match=rf"fit.toml: \[priors\] {line.split()[0]} = .* with --drift"):
        configure_from_text(tmp_path, f"[priors]\n{line}", "plg-evolving", drift=["mu_g"])


def test_options_that_agree_with_the_file_are_accepted(tmp_path):
    text = "[bins]\nmass_edges = [5, 10, 20]\nredshift_width = 0.3"
    binning = get_binning(configure_from_text(tmp_path, text, mass_edges=[5.0, 10.0, 20.0]).model)
    assert (binning.mass_edges, binning.redshift_width) == ((5, 10, 20), 0.3)
    text = "[priors]\ndz_alpha = 0\ndz_mu_g = {uniform = [0, 9]}"
    priors = configure_from_text(tmp_path, text, "plg-evolving", drift=["mu_g"]).model.priors
    assert (priors["dz_alpha"], priors["dz_beta"], priors["dz_mu_g"].high) == (0, 0, 9)


def test_only_the_priors_of_the_file_are_user_priors(tmp_path):
    assert configure_from_text(tmp_path, CLEAN).model.user_priors == {"H0", "Om0"}


def test_a_file_without_priors_keeps_the_keys_of_compiled_code(tmp_path):
    first, second = (configure_from_text(tmp_path, "[guards]\nvariance = 2", "plg") for _ in range(2))
    assert first.model is second.model is configure("plg").model
    assert hash(first) == hash(second) and first == second
