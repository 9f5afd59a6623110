"""Parameters of ``loglike`` that repeat or contradict the configuration."""

import json

import pytest

import sirenkit
from reference import TYPICAL, make_catalog
from sirenkit.catalog import write_events, write_injections
from sirenkit.cli import main


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ('"H0": 80', "H0 is 80 in params, but the configuration of model plg fixes it at 67.5"),
        ('"h0": 80', "H0 is 80 in params"),
        ('"H0": 80, "H0": 67.5', "--params: the parameter H0 is given twice, as 80 and 67.5"),
        ('"h0": 80, "H0": 67.5', "the parameter H0 is given twice"),
    ],
)
def test_a_second_value_for_a_parameter_is_an_error(tmp_path, monkeypatch, capsys, entries, message):
    monkeypatch.chdir(tmp_path)
    events, injections = make_catalog()
    write_events(events, "events.h5")
    write_injections(injections, "injections.h5")
    (tmp_path / "fit.toml").write_text("[priors]\nH0 = 67.5")
    others = json.dumps({name: value for name, value in TYPICAL.items() if name != "H0"})
    command = "loglike --events events.h5 --injections injections.h5 --model plg --config fit.toml --params"
    assert main([*command.split(), f"{{{entries}, {others[1:]}"]) != 0
    output = capsys.readouterr()
    assert message in output.err and not output.out


def test_a_fixed_value_may_be_repeated_and_a_default_may_be_replaced():
    def rate(sources, params):
        return params["width"] * (sources.m1 * sources.m2) ** -2

    def evaluate(population, **params):
        return sirenkit.log_likelihood(*make_catalog(), population, {"H0": 70, "Om0": 0.3, "R0": 9} | params)

    chosen = sirenkit.Population("own", {"width": 2.0}, rate, reusable=True)
    default = sirenkit.Population("own", {"width": 1.0}, rate, reusable=True).replace(user_priors=frozenset())
    assert evaluate(chosen) == evaluate(chosen, width=2) == evaluate(default, width=2)
    with pytest.raises(sirenkit.InputError, match=r"width is 1 in params, .* fixes it at 2\.0"):
        evaluate(chosen, width=1)
