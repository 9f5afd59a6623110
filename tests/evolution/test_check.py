"""``check_evolution`` and its CLI, on catalogues with known drifts."""

import json
from dataclasses import replace
from functools import cache

import jax.numpy as jnp
import numpy as np
import pytest

import sirenkit
from sirenkit.catalog import write_events, write_injections
from sirenkit.cli import main
from sirenkit.evolution import null_model
from sirenkit.evolution.check import describe_limits
from sirenkit.simulation import Survey


def evaluate_two_peaks(s, p):
    def evaluate_peak(ln_m, centre, drift):
        return jnp.exp(-0.5 * ((ln_m - jnp.log(centre) - drift * s.ln_1pz) / 0.08) ** 2)

    primary = 20 * evaluate_peak(s.ln_m1, 12.0, p["light"]) + evaluate_peak(s.ln_m1, 35.0, p["heavy"])
    return primary * (s.m2 / s.m1) ** 4 / s.m1**2 * (1 + s.z) ** p["gamma"]


MODEL = sirenkit.Population(
    "peaks", dict.fromkeys(["light", "heavy", "gamma"], 0.0), evaluate_two_peaks, True
)


@cache
def simulate_catalog(light=0.0, heavy=0.0, gamma=2.0):
    truth = {"H0": 70.0, "Om0": 0.3, "R0": 1.0, "light": light, "heavy": heavy, "gamma": gamma}
    return Survey(300, 200, 40_000).simulate(MODEL, truth, seed=1000)


def take_first_events(events, count):
    samples = events.samples.take(slice(events.counts[:count].sum()))
    return replace(events, names=events.names[:count], counts=events.counts[:count], samples=samples)


def scale_primary_masses(events, count):
    factor = np.where(np.arange(len(events.samples)) < events.counts[:count].sum(), 100.0, 1.0)
    return replace(events, samples=replace(events.samples, m1_det=events.samples.m1_det * factor))


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(events, injections, *options):
        write_events(events, "e.h5")
        write_injections(injections, "i.h5")
        return main(["check-evolution", "--events", "e.h5", "--injections", "i.h5", *options])

    return run


@pytest.mark.parametrize(("gamma", "h0"), [(2.0, (10, 250)), (2.0, 70), (-2.0, (65, 75))])
def test_a_static_population_passes(gamma, h0):
    check = sirenkit.check_evolution(*simulate_catalog(gamma=gamma), h0=h0)
    assert not check.evolution_detected
    assert "which would bias H0 by" in check.notes[0]
    for low, high in check.drift_limits["all_masses"], check.h0_bias_limits:
        assert low < 0 < high


def test_peaks_that_move_apart_are_detected_with_h0_free():
    check = sirenkit.check_evolution(*simulate_catalog(light=-1.0, heavy=0.5))
    assert check.evolution_detected and check.p_value < 0.005
    assert check.drifts["low_mass_shift"] < -2
    low, high = check.drift_limits["low_mass_shift"]
    assert low < -1.5 and high < 0  # the light peak's drift relative to the heavy one's is -1.5


def test_a_common_drift_is_detected_only_with_h0_known():
    free, known = (
        sirenkit.check_evolution(*simulate_catalog(0.7, 0.7), h0=h0) for h0 in ((10, 250), (65, 75))
    )
    assert not free.evolution_detected and free.drifts["all_masses"] is None
    assert known.evolution_detected and known.drifts["all_masses"] > 2.5
    assert "an H0 other than 65 to 75" in known.notes[1]
    free_limits, known_limits = free.drift_limits["all_masses"], known.drift_limits["all_masses"]
    assert free_limits[0] < 0 < known_limits[0] < 0.7 < known_limits[1] < 1.3 < free_limits[1]
    assert free.h0_bias_limits[0] < 0 < known.h0_bias_limits[0]


def test_the_bias_limits_contain_the_ratio_of_the_simulated_to_the_given_h0():
    """A static fit finds the simulated H0 of 70, which is 100% above the given one."""
    low, high = sirenkit.check_evolution(*simulate_catalog(), h0=35, om0=0.3).h0_bias_limits
    assert 0.4 < low < 1.0 < high < 2.5


def test_an_unsuccessful_search_gives_null_limits(monkeypatch):
    monkeypatch.setattr("sirenkit.evolution.limits._MAX_STEP_COUNT", 0)
    events, injections = simulate_catalog()
    check = sirenkit.check_evolution(take_first_events(events, 40), injections)
    summary = json.loads(json.dumps(check.summary(), allow_nan=False))
    assert (summary["drift_limits"]["all_masses"], summary["h0_bias_limits"]) == ([None, None], [-1, None])
    assert "bias H0 by -100% or higher, with no upper limit" in check.notes[0]


def test_the_description_converts_exponents_to_changes_at_redshift_one():
    text = describe_limits({"all_masses": (-1.0, 2.0)}, (-0.25, 0.5))
    assert "change by -50% to +300% from z = 0 to 1, which would bias H0 by -25% to +50%" in text


def test_real_gwtc3_gives_a_verdict_from_every_event(gwtc3):
    events = sirenkit.read_events(gwtc3 / "events.h5")
    check = sirenkit.check_evolution(events, sirenkit.read_injections(gwtc3 / "injections.h5"))
    assert (check.events, check.simulated, check.evolution_detected) == (69, False, False)


def test_the_command_prints_the_library_s_result_and_names_an_excluded_event(run_command, capsys):
    events = scale_primary_masses(take_first_events(simulate_catalog()[0], 40), 1)
    injections = simulate_catalog()[1]
    assert run_command(events, injections, "--json", "--h0", "70", "--om0", "0.2,0.4") == 0
    printed = json.loads(capsys.readouterr().out)
    check = sirenkit.check_evolution(events, injections, h0=70, om0=(0.2, 0.4))
    assert printed["evolution_detected"] is check.evolution_detected
    assert printed["p_value"] == pytest.approx(check.p_value, abs=1e-3)
    assert printed["h0_bias_limits"] == pytest.approx(check.h0_bias_limits, abs=0.01)
    assert (printed["simulated"], printed["events"], printed["left_out"]) == (True, 39, ["SIM00000"])
    assert main(["check-evolution", "--events", "e.h5", "--injections", "i.h5"]) == 0
    text = capsys.readouterr().out
    assert "39 SIMULATED events" in text and "SIM00000" in text
    assert text.startswith("No evolution detected, but the data allow all masses to change by")
    assert text.splitlines()[1].startswith("which would bias H0 by") and text.count("would bias") == 1


@pytest.mark.parametrize(
    ("count", "outlier_count", "injection_count", "options", "message"),
    [
        (19, 0, 5000, [], "e.h5: the test needs at least 20 events, not 19"),
        (30, 0, 999, [], "i.h5: the test needs at least 1,000 injections, not 999"),
        (30, 4, 5000, [], "4 of 30 events, such as SIM00000, lie outside"),
        (30, 30, 5000, [], "30 of 30 events"),
        (30, 0, 5000, ["--h0", "80,60"], "H0 must be one value, or a low and then a high one"),
        (30, 0, 5000, ["--h0", "60,70,80"], "H0 must be one value"),
        (30, 0, 5000, ["--h0", "0.7"], "H0 must be a number from 5 to 500, not 0.7"),
        (30, 0, 5000, ["--om0", "nan"], "Om0 must be a number"),
        (300, 0, 1000, [], "there is no verdict"),
    ],
)
def test_invalid_input_is_an_error(
    run_command, capsys, count, outlier_count, injection_count, options, message
):
    events, injections = simulate_catalog()
    subset = replace(injections, samples=injections.samples.take(slice(injection_count)))
    assert (
        run_command(
            scale_primary_masses(take_first_events(events, count), outlier_count), subset, "--json", *options
        )
        == 1
    )
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out


def test_too_many_events_are_rejected_before_they_are_read(run_command, capsys, monkeypatch):
    events, injections = take_first_events(simulate_catalog()[0], 31), simulate_catalog()[1]
    for module in ("sirenkit.evolution", "sirenkit.evolution.check"):
        monkeypatch.setattr(f"{module}.MAX_EVENTS", 30)
    monkeypatch.setattr(sirenkit, "read_events", None)
    assert run_command(events, injections) == 1
    assert "e.h5: has over 30 events, the limit for this test" in capsys.readouterr().err
    with pytest.raises(sirenkit.InputError, match="31 events exceed the limit of 30"):
        sirenkit.check_evolution(events, injections)


def test_the_result_does_not_depend_on_the_chunk_size(monkeypatch):
    checks = []
    for size in (7001, 10**9):
        monkeypatch.setattr("sirenkit.evolution.samples._CHUNK_SIZE", size)
        checks.append(
            sirenkit.check_evolution(
                take_first_events(simulate_catalog()[0], 60), simulate_catalog()[1], h0=70
            )
        )
    assert checks[0].statistic == pytest.approx(checks[1].statistic, rel=1e-8)
    assert checks[0].drifts == pytest.approx(checks[1].drifts, rel=1e-8)


def test_an_unconverged_fit_gives_no_verdict(monkeypatch):
    monkeypatch.setattr(null_model, "_STEP_COUNT", 1)
    monkeypatch.setattr(null_model, "_MAX_RESTARTS", 1)
    with pytest.raises(sirenkit.ConvergenceError, match="did not converge"):
        sirenkit.check_evolution(*simulate_catalog())
