"""Events, injections and the calibrated-scatter posteriors, against direct simulation."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from scipy import stats

from sirenkit.catalog import Samples
from sirenkit.errors import InputError
from sirenkit.populations import Population, model
from sirenkit.simulation import GWTC3_LIKE, Campaign, Detector, Scenario, Survey, one_year
from sirenkit.simulation.selection import build_weight_fn


def compute_box_rate(s, _):
    """Return a rate that is uniform in 30 < m1 < 50 and 15 < m2 < 30, and constant in redshift."""
    return s.above(s.m1, 30) * s.below(s.m1, 50) * s.above(s.m2, 15) * s.below(s.m2, 30) / 300


BOX = Population("box", {}, compute_box_rate, reusable=True)
TRUTH = {"H0": 85.0, "Om0": 0.3, "R0": 100.0}
SCENARIO = Scenario(BOX, TRUTH, Detector(), years=2.5, n_injections=50_000)
LIGHT_BOX = Population(
    "light box",
    {},
    lambda s, p: compute_box_rate(s._replace(m1=20 * s.m1, m2=20 * s.m2), p) * 400,
    reusable=True,
)
LIGHT = Scenario(LIGHT_BOX, TRUTH, Detector(lightest_msun=0.6), n_events=400, n_injections=200_000)


@pytest.fixture(scope="module")
def campaign():
    return Campaign.observe(SCENARIO, 0)


@pytest.fixture(scope="module")
def light_campaign():
    return Campaign.observe(LIGHT, 0)


def simulate_directly(scale=1.0, z_max=3.0):
    """Return the detections per year and their redshifts, from every merger in the box, scaled in mass."""
    rng, n, grid = np.random.default_rng(0), 1_500_000, np.linspace(0, z_max, 3000)
    cosmology = FlatLambdaCDM(TRUTH["H0"], TRUTH["Om0"])
    per_z = 4e-9 * np.pi * cosmology.differential_comoving_volume(grid).value / (1 + grid)
    z = np.interp(rng.random(n), np.cumsum(per_z) / per_z.sum(), grid + grid[1] / 2)
    d_l_mpc = np.interp(z, grid, cosmology.luminosity_distance(grid).value)
    m1, m2 = (rng.uniform(*bounds, n) * scale * (1 + z) for bounds in ((30, 50), (15, 30)))
    detected = Detector().observe(rng, Samples(m1, m2, d_l_mpc, np.ones(n)))[1] > Detector().threshold
    return TRUTH["R0"] * np.trapezoid(per_z, grid) * detected.mean(), z[detected]


@pytest.fixture(scope="module")
def direct():
    per_year, z = simulate_directly()
    return per_year * SCENARIO.years, z


def test_events_follow_direct_simulation(campaign, direct):
    expected, z = direct
    assert expected > 500 and abs(len(campaign) - expected) < 3 * expected**0.5
    sources = campaign.sources()
    assert stats.ks_2samp(sources["z"], z).pvalue > 0.001
    assert 30 < min(sources["m1_source"]) < max(sources["m1_source"]) < 50
    assert stats.kstest(campaign.time_yr / SCENARIO.years, "uniform").pvalue > 0.001
    assert min(sources["snr"]) >= Detector().threshold and len(set(sources["z"])) == len(campaign)


def test_injections_predict_the_number_of_direct_simulation(campaign, direct):
    injections = campaign.injections()
    weight = build_weight_fn(BOX, TRUTH)(injections.samples)
    assert injections.analysis_time_yr * weight.sum() / injections.total_generated == pytest.approx(
        direct[0], rel=0.05
    )


def test_neutron_stars_follow_direct_simulation(light_campaign):
    (per_year, z), campaign = simulate_directly(scale=1 / 20, z_max=0.15), light_campaign
    injections = campaign.injections()
    weight = build_weight_fn(LIGHT_BOX, TRUTH)(injections.samples)
    assert weight.sum() / injections.total_generated == pytest.approx(per_year, rel=0.06)
    assert stats.ks_2samp(campaign.sources()["z"], z).pvalue > 0.001


def test_a_fixed_number_of_events_sets_the_observing_time(direct):
    campaign = Campaign.observe(replace(SCENARIO, years=None, n_events=4000, n_injections=10), 1)
    assert len(campaign) == 4000
    assert 4000 / campaign.injections().analysis_time_yr == pytest.approx(
        direct[0] / SCENARIO.years, rel=0.06
    )


@pytest.mark.parametrize("fixture", ["campaign", "light_campaign"])
def test_scatter_posteriors_pass_a_p_p_test(request, fixture):
    campaign, ranks = request.getfixturevalue(fixture), []
    weight_fn = build_weight_fn(campaign.scenario.model, TRUTH)
    for index in range(400):
        samples, truth = campaign.sample_posterior(index), campaign.detections.sources.take(index)
        weight = weight_fn(samples)
        ranks.append(
            [
                weight @ (getattr(samples, name) < getattr(truth, name)) / weight.sum()
                for name in ("m1_det", "m2_det", "d_l_mpc")
            ]
        )
    assert min(stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks)) > 0.001


def test_years_partition_the_catalog():
    campaign = Campaign.observe(replace(SCENARIO, truth=TRUTH | {"R0": 3.0}, n_injections=10), 2)
    events, injections = campaign.events(), campaign.injections()
    years = [one_year(events, injections, year) for year in (1, 2, 3)]
    assert [len(part) for part, _ in years] == np.bincount(campaign.time_yr.astype(int)).tolist()
    assert [part.analysis_time_yr for _, part in years] == [1, 1, 0.5]
    np.testing.assert_array_equal(
        np.concatenate([part.samples.m1_det for part, _ in years]), events.samples.m1_det
    )
    with pytest.raises(InputError, match="no event is from year 4"):
        one_year(events, injections, 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"years": 1e4}, "too many for the limit"),
        ({"years": 1e-4, "truth": TRUTH | {"R0": 0.01}}, "nothing was detected"),
        (
            {"model": Population("light", {}, lambda s, p: s.below(s.m1, 0.5))},
            "too far from the searched masses",
        ),
        ({"model": Population("negative", {}, lambda s, p: 30 - s.m1)}, "negative or undefined"),
    ],
)
def test_impossible_campaigns_raise_input_error(change, message):
    with pytest.raises(InputError, match=message):
        Campaign.observe(replace(SCENARIO, **change), 0)


def test_a_survey_has_as_many_events_as_its_injections_predict():
    events, injections = Survey(20, 50, 40_000).simulate(model("plg"), GWTC3_LIKE, 0)
    weight = build_weight_fn(model("plg"), GWTC3_LIKE)(injections.samples)
    assert events.counts.tolist() == [50] * 20 and events.simulated and injections.simulated
    assert injections.analysis_time_yr * weight.sum() / injections.total_generated == pytest.approx(
        20, rel=0.05
    )
