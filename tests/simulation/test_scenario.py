"""Built-in scenarios and scenario files."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from sirenkit.errors import InputError
from sirenkit.populations import model
from sirenkit.populations.priors import get_bounds
from sirenkit.simulation import MDC_TABLE_1, SCENARIOS, Detector, load_scenario
from sirenkit.simulation.scenario import read_scenario_record
from sirenkit.simulation.selection import build_weight_fn, draw_detections


def load_from_text(tmp_path, text):
    (tmp_path / "mine.toml").write_bytes(text.encode())
    return load_scenario(tmp_path / "mine.toml")


def test_a_file_overrides_only_its_own_keys(tmp_path):
    text = '\ufeffBase = "MDC_quick"\r\nn-events = 1e2\r\n\r\n'
    text += "[Truth]\r\nh0 = 70\r\n[scatter]\r\nThreshold = 9\r\n"
    scenario, base = load_from_text(tmp_path, text), load_scenario("mdc-quick")
    assert scenario.truth == {**MDC_TABLE_1, "H0": 70}
    assert (scenario.n_events, scenario.years) == (100, None)
    assert vars(scenario.instrument) == vars(base.instrument) | {"threshold": 9}


def test_a_record_without_lightest_msun_is_read_with_the_default():
    sealed = {"horizon_mpc": 4700.0, "threshold": 8.0, "turnover_msun": 200.0}
    sealed |= {"chirp_error": 0.11, "ratio_error": 0.05, "orientation_error": 0.3}
    expected, light = (load_scenario(name).describe() for name in ("bgp-validation", "neutron-stars"))
    assert read_scenario_record({"scenario": expected | {"instrument": {"Detector": sealed}}}) == expected
    assert read_scenario_record({"scenario": light}) == light


def test_ranges_are_drawn_uniformly(tmp_path):
    scenario = load_from_text(tmp_path, 'base = "bgp-validation"\n[truth]\nH0 = {uniform = [40, 140]}')
    rng = np.random.default_rng(0)
    draws = [scenario.draw_truth(rng) for _ in range(300)]
    assert scenario.is_random and {draw["mmax"] for draw in draws} == {65}
    np.testing.assert_allclose(
        np.percentile([draw["H0"] for draw in draws], [0, 50, 100]), [40, 90, 140], atol=9
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("years = 1\n[scatter]", "the truth lacks H0"),
        ('base = "mdc-quik"', "did you mean mdc-quick"),
        ('base = "mdc-quick"\nyear = 1', "did you mean years"),
        ('base = "mdc-quick"\nyears = 1\nn_events = 5', "either years or n_events"),
        ('base = "mdc-quick"\nyears = "two"', "years must be a number"),
        ('base = "mdc-quick"\nn_events = 1.5', "n_events must be an integer"),
        ('base = "mdc-quick"\nn_injections = 1e9', "from 1 to 5,000,000"),
        ('base = "mdc-quick"\nmodel = "bgp"', "cannot be simulated"),
        ('base = "mdc-quick"\ntruth = 3', "expected a table"),
        ('base = "mdc-quick"\n[truth]\nH0 = -70', "H0 must lie between"),
        ('base = "mdc-quick"\n[truth]\nmu = 30', "did you mean mu_g"),
        ('base = "mdc-quick"\n[scatter]\nthreshold = nan', "threshold must be a number"),
        ('base = "neutron-stars"\n[scatter]\nlightest_msun = 0.1', "lightest_msun must be a number from 0.6"),
        ('base = "mdc-quick"\n[scatter]\n[network]', "either .network. or .scatter."),
        ("years = ", "not valid TOML"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"mine.toml: .*{message}"):
        load_from_text(tmp_path, text)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="choose from bgp-validation, mdc"):
        load_scenario("mcd")


def test_only_the_network_needs_lalsuite():
    code = (
        "import sys; sys.path[:0] = sys.argv[1:]; sys.modules['lal'] = None\n"
        "from sirenkit.simulation import load_scenario\n"
        "print(load_scenario('bgp-validation').n_events, load_scenario('mdc-quick').years)\n"
        "load_scenario('mdc')"
    )
    result = subprocess.run([sys.executable, "-c", code, *sys.path], capture_output=True, text=True)
    assert result.stdout == "144 2.0\n" and "pip install '.[simulate]'" in result.stderr


def test_controls_and_quick_scenarios_expect_as_many_events_as_the_challenge():
    pytest.importorskip("lalsimulation", reason="needs the simulate extra")
    counts, draw = {}, cache(lambda instrument: draw_detections(np.random.default_rng(0), instrument, 30_000))
    for name in ("mdc", "mdc-control", "mdc-quick", "mdc-control-quick"):
        scenario = load_scenario(name)
        detections = draw(scenario.instrument)
        counts[name] = (
            build_weight_fn(scenario.model, scenario.truth)(detections.sources).sum()
            / detections.generated_count
        )
        assert isinstance(scenario.instrument, Detector) == name.endswith("quick")
    np.testing.assert_allclose(list(counts.values()), counts["mdc"], rtol=0.1)


def test_every_scenario_lies_within_the_priors_that_will_fit_it():
    pytest.importorskip("lalsimulation", reason="needs the simulate extra")
    for scenario in map(load_scenario, SCENARIOS):
        for name, prior in (model("plg").priors | scenario.model.priors).items():
            (low, high), (minimum, maximum) = get_bounds(scenario.truth.get(name, prior)), get_bounds(prior)
            assert minimum <= low <= high <= maximum, name


def test_drift_scale_multiplies_the_slopes_alone(tmp_path):
    path = tmp_path / "half.toml"
    path.write_text('base = "mdc-quick"\ndrift_scale = -0.5')
    truth = load_scenario(path).truth
    assert (truth["dz_mu_g"], truth["dz_mmin"], truth["mu_g"]) == (-9.8, -1.22, 41.58)
    path.write_text('base = "mdc-control-quick"\ndrift_scale = 2')
    with pytest.raises(InputError, match="needs a model that drifts"):
        load_scenario(path)
