"""Posterior predictive checks, against weights computed with astropy."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

import reference
import sirenkit
from sirenkit.catalog import write_events, write_injections
from sirenkit.cli import main
from sirenkit.plots import posterior_predictive
from sirenkit.results.predictive import Detections

STORED_RUN = Path(__file__).parents[1] / "data" / "run-format-1.nc"
DRAWS = 400


def make_run_for(events, injections, params=None):
    """The stored run, as if fitted to this catalogue, and with every draw at ``params`` if given."""
    run = sirenkit.load_run(STORED_RUN)
    inputs = {"events": events.origin, "injections": injections.origin}
    record = dict(run.record) | {
        "inputs": {name: origin and asdict(origin) for name, origin in inputs.items()},
        "sizes": {
            "events": len(events),
            "samples": len(events.samples),
            "injections": len(injections.samples),
        },
    }
    run = replace(run, record=record, constants={**run.constants, "event_names": np.array(events.names)})
    if params is None:
        return run
    posterior = {name: np.broadcast_to(x, (1, DRAWS, *np.shape(x))) for name, x in params.items()}
    return replace(run, unchecked_posterior=posterior, constants={**run.constants, **vars(reference.BINS)})


def binned_rate(m1, m2, z, p):
    return reference.binned_rate(m1, m2, z, p, reference.BINS.mass_edges, reference.BINS.redshift_edges)


@pytest.mark.parametrize("binned", [False, True])
def test_detections_are_drawn_by_their_weights(binned):
    events, injections = reference.make_catalog()
    model, rate_fn = (reference.BGP, binned_rate) if binned else (reference.PLG, reference.plg_rate)
    params = reference.draw_bgp_params(1, 0)[0] if binned else reference.TYPICAL
    drawn = posterior_predictive(
        make_run_for(events, injections, params), events, injections, model, draws=DRAWS
    )
    observed = [(samples, np.array(drawn.observed)[..., i]) for i, (_, samples) in enumerate(events.items())]
    for samples, picked in [*observed, (injections.samples, np.reshape(drawn.predicted, (4, -1)))]:
        weight = reference.compute_naive_terms(samples, rate_fn, params)
        z = reference.compute_astropy_frame(samples.d_l_mpc, params["H0"], params["Om0"])[0]
        columns = np.array([samples.m1_det / (1 + z), samples.m2_det / samples.m1_det, z, samples.d_l_mpc])
        error = np.sqrt(np.diag(np.cov(columns, aweights=weight, ddof=0)) / picked.shape[1])
        assert (np.abs(picked.mean(axis=1) - np.average(columns, 1, weight)) < 4 * error).all()


def test_the_trend_and_the_bands_of_a_known_catalog():
    d_l_mpc = np.random.default_rng(0).permuted(
        np.tile(np.repeat([1e3, 2e3, 3e3, 4e3, 5e3, 6e3], 5), (9, 1)), axis=1
    )
    z = d_l_mpc / 6e3
    detections = Detections(d_l_mpc / 100 / (1 + z), z, z, d_l_mpc)
    bands = sirenkit.plots.Predictive(
        detections, detections._replace(z=z / 2, m1=d_l_mpc / 50 / (1 + z / 2))
    ).bands()
    observed, predicted = bands["trend"]
    assert observed.x == pytest.approx(np.arange(1, 7))
    assert np.array([observed.median, predicted.low]) == pytest.approx(np.outer([10, 20], observed.x))
    assert [np.interp(0.55, band.x, band.median) for band in bands["z"]] == [0.5, 1.0]


def test_the_command_draws_it_only_for_the_files_that_were_fitted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    events, injections = reference.make_catalog()
    write_events(events, "e.h5")
    write_injections(injections, "i.h5")
    write_injections(replace(injections, analysis_time_yr=9.0), "other.h5")
    make_run_for(sirenkit.read_events("e.h5"), sirenkit.read_injections("i.h5")).save("run.nc")
    start = ["plot", "run.nc", "--parameters", "H0", "--out", "figures", "--events", "e.h5"]
    assert main(start) == 1 and "need both" in capsys.readouterr().err
    assert main([*start, "--injections", "other.h5"]) == 1
    assert "other.h5: not the injections that run.nc was fitted to" in capsys.readouterr().err
    assert not Path("figures").exists()
    assert main([*start, "--injections", "i.h5"]) == 0
    assert Path("figures/predictive-1.png").is_file()
    with pytest.raises(sirenkit.InputError, match="not the events"):
        posterior_predictive(
            sirenkit.load_run("run.nc"), replace(events, names=events.names[::-1]), injections
        )
