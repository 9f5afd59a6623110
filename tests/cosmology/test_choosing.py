"""How a cosmology is chosen, and what is refused."""

import pytest
from numpyro.distributions import Normal, Uniform

import sirenkit
from sirenkit.cosmology import PRIMARY_PARAMETERS
from sirenkit.sampling.convergence import Diagnostics, find_failed_checks
from sirenkit.simulation import load_scenario


@pytest.mark.parametrize(
    ("given", "name", "first"),
    [
        ("plg+lcdm", "plg", "R0"),
        ("plg+power-law+w0wa", "plg+power-law+w0wa", "w0 wa R0"),
        (" BGP+Xi0+wCDM", "bgp+wcdm+xi0", "w0 Xi0 n n0"),
        ("bgp-correlated+wcdm", "bgp-correlated+wcdm", "w0 n0"),
        ("plg-metallicity+xi0", "plg-metallicity+xi0", "Xi0 n R0"),
        ("plg+flexible", "plg+flexible", "h_mode_1 h_mode_2 h_mode_3 h_mode_4 R0"),
    ],
)
def test_a_name_chooses_the_cosmology_whose_parameters_come_first(given, name, first):
    model, expected = sirenkit.model(given), ("H0", "Om0", *first.split())
    assert model.name == name
    assert tuple(model.priors)[: len(expected)] == expected == (*model.cosmology.parameters, model.amplitude)
    assert tuple(sirenkit.model(name).priors) == tuple(model.priors)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("plg+wcdm+w0wa", "unknown cosmology"),
        ("plg+wcdm+power-law", "unknown model"),
        ("wcdm", "unknown model"),
        ("plg+flexible+xi0", "choose one"),
        ("plg+delayed+wcdm", "time delays, which need the ages of LCDM"),
        ("plg-window+flexible", "time delays"),
    ],
)
def test_what_cannot_be_right_is_rejected(name, cause):
    with pytest.raises(sirenkit.InputError, match=cause):
        sirenkit.model(name)


def test_changing_cosmology_keeps_other_priors_and_drops_the_old_parameters():
    own = sirenkit.Population("own", {"H0": 67.0, "width": 2.0}, lambda s, p: s.m1)
    changed = own.with_cosmology("w0wa").with_priors(w0=-0.9).with_cosmology("wcdm+xi0")
    assert changed.name == "own+wcdm+xi0"
    assert list(changed.priors) == ["H0", "Om0", "w0", "Xi0", "n", "R0", "width"]
    assert (changed.priors["H0"], changed.priors["w0"]) == (67, -0.9)
    assert changed.with_cosmology("lcdm").priors.keys() == own.priors.keys()


def test_names_are_limited_only_in_a_cosmology_that_has_them():
    own = sirenkit.Population("own", {"n": Normal(0.0, 1.0), "w0": Uniform(0.0, 7.0)}, lambda s, p: s.m1)
    with pytest.raises(sirenkit.InputError, match="has its own parameter n, which xi0 needs too"):
        own.with_cosmology("xi0")


def test_priors_come_from_a_file_within_their_domains(tmp_path):
    path = tmp_path / "fit.toml"
    path.write_text("[priors]\nH0 = 67.7\nxi0 = {uniform = [0.5, 4]}")
    assert sirenkit.configure("plg+xi0", path).model.priors["Xi0"].high == 4
    path.write_text("[priors]\nxi0 = {uniform = [0.1, 4]}")
    with pytest.raises(sirenkit.InputError, match=r"fit.toml: \[priors\] Xi0 must lie between 0.25 and 10"):
        sirenkit.configure("plg+xi0", path)


def test_a_scenario_file_needs_the_true_cosmology(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('base = "mdc-control-quick"\nmodel = "plg+wcdm"')
    with pytest.raises(sirenkit.InputError, match="the truth lacks w0"):
        load_scenario(path)
    path.write_text(path.read_text() + "\n[truth]\nw0 = -0.7")
    assert load_scenario(path).truth["w0"] == -0.7


def test_xi0_needs_as_many_effective_draws_as_h0_would():
    mixing = dict.fromkeys(("Xi0", "n", "alpha"), Diagnostics(300.0, 1.0))
    assert list(map(str, find_failed_checks(mixing, sirenkit.Sampler(), PRIMARY_PARAMETERS))) == [
        "Xi0 has an effective sample size of 300, under 1000"
    ]
