"""Fitting bins to a catalogue, and capping those that no injection covers."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reference import compute_astropy_frame, get_dataset, make_catalog
from sirenkit.catalog import read_events, read_injections
from sirenkit.errors import InputError
from sirenkit.likelihood.binding import bind_catalog
from sirenkit.populations import Binning, binned_gp
from sirenkit.populations.binned.histogram import CosmologyGrid
from sirenkit.populations.binned.layout import compute_fractions_inside, drop_samples_beyond_injections


def build_layout(**settings):
    return binned_gp(Binning(**settings)).bind(get_dataset()).factors[0].layout


def replace_first_event(**columns):
    first, *others = get_dataset().events
    return replace(get_dataset(), events=(first._replace(**columns), *others))


def compute_histogram(samples, bins, h0, om0, power=1):
    """Return the sum in each mass bin of the terms, or their squares, for a rate of 1 / (m1 m2)."""
    z, volume = compute_astropy_frame(samples.d_l_mpc, h0, om0)
    m1, m2 = samples.m1_det / (1 + z), samples.m2_det / (1 + z)
    inside = (bins.redshift_edges[0] <= z) & (z < bins.redshift_edges[-1])
    terms = volume / (m1 * m2 * samples.prior) * inside
    return np.histogram2d(m1, m2, [bins.mass_edges] * 2, weights=terms**power)[0][bins.pairs]


@pytest.fixture(scope="module", params=["simulated", "gwtc3"])
def case(request):
    """A catalogue under 15 logarithmic bins, of which some hold samples but no injection."""
    if request.param == "gwtc3":
        directory = request.getfixturevalue("gwtc3")
        events = read_events(directory / "events.h5")
        injections = read_injections(directory / "injections.h5")
    else:
        events, injections = make_catalog()
        m2_det = np.where(np.arange(len(events.samples)) % 20, events.samples.m2_det, 7.0)
        events = replace(events, samples=replace(events.samples, m2_det=m2_det))
    model, dataset = bind_catalog(events, injections, binned_gp(Binning(tuple(np.geomspace(4.5, 100, 16)))))
    return events, injections, dataset, model, model.factors[0].layout


def test_bins_are_capped_exactly_where_they_lack_injections(case):
    _, injections, dataset, model, layout = case
    grid, minimum = CosmologyGrid.from_priors(model, dataset), np.inf
    for h0 in np.exp(grid.ln_h0):
        for om0 in grid.om0:
            total, squares = (compute_histogram(injections.samples, layout.bins, h0, om0, k) for k in (1, 2))
            minimum = np.minimum(minimum, total**2 / (squares + 1e-300))
    capped = layout.mass_caps != np.arange(120)
    assert 0 < capped.sum() < 100
    assert_array_equal(capped, minimum <= 4)


def test_a_cap_is_the_nearest_covered_bin(case):
    layout = case[-1]
    covered, indices = layout.mass_caps == np.arange(120), np.transpose(layout.bins.pairs)
    distances = np.linalg.norm(indices[:, None] - indices, axis=-1)
    assert covered[layout.mass_caps].all()
    assert_allclose(distances[np.arange(120), layout.mass_caps], distances[:, covered].min(axis=1))


def test_rates_are_bounded_in_bins_with_samples_and_no_injection(case):
    events, injections, _, model, layout = case
    samples, found = (compute_histogram(data.samples, layout.bins, 70, 0.3) for data in (events, injections))
    uncovered = np.flatnonzero((samples > 0) & (found == 0))
    assert len(uncovered) > 0

    rng, process = np.random.default_rng(0), model.factors[0]
    sampled = {name: np.full(50, 1.0) for name in model.priors} | {"length_m": np.full(50, 0.1)}
    sampled |= {name: rng.normal(0, 30, (50, size)) for name, size in model.latent_sizes.items()}
    uncapped = type(process)(process.specification, process.kernel, layout._replace(mass_caps=np.arange(120)))
    rates, free = (jax.jit(jax.vmap(factor.derive))(sampled)["log_n_m"] for factor in (process, uncapped))
    assert (found[layout.mass_caps[uncovered]] > 0).all()
    assert (free[:, uncovered] > free[:, layout.mass_caps[uncovered]] + 10).any()
    assert_allclose(rates, np.minimum(free, free[:, layout.mass_caps]), atol=1e-9)


def test_bins_beyond_the_injections_are_capped_by_the_last_covered_one():
    layout = build_layout(mass_edges=(8, 20, 60, 1000, 2000), redshift_edges=(0, 0.5, 8, 9))
    assert_array_equal(layout.mass_caps[[0, 1, 2, 4, 5]], [0, 1, 2, 4, 5])
    assert (layout.mass_caps[6:] < 6).all()
    assert_array_equal(layout.redshift_caps, [0, 1, 1])
    assert_array_equal(layout.bins.mass_edges, [8, 20, 60, 1000, 2000])


def test_automatic_bins_hold_the_events_at_every_cosmology():
    bins, events = build_layout().bins, make_catalog()[0]
    samples, masses, redshifts = events.samples, bins.mass_edges, bins.redshift_edges
    for h0, om0 in [(20, 0.1), (70, 0.3), (140, 0.5)]:
        z, _ = compute_astropy_frame(samples.d_l_mpc, h0, om0)
        inside = (samples.m2_det / (1 + z) >= masses[0]) & (samples.m1_det / (1 + z) < masses[-1])
        assert min(part.mean() for part in np.split(inside, np.cumsum(events.counts)[:-1])) > 0.98
        assert redshifts[0] <= z.min() < z.max() < redshifts[-1]
    assert compute_fractions_inside(bins, binned_gp(), get_dataset()).min() > 0.98


def test_width_and_offset_set_the_automatic_edges():
    edges = np.log(build_layout(mass_width=0.2, mass_offset=0.25).bins.mass_edges)
    assert_allclose(np.diff(edges).min(), 0.2)
    assert_allclose(edges / 0.2 % 1, 0.25)


def test_bins_without_any_injection_are_rejected():
    with pytest.raises(InputError, match="no mass bin holds 4 effective injections"):
        build_layout(mass_edges=(500, 600, 700))


def test_too_many_automatic_bins_are_rejected():
    with pytest.raises(InputError, match="over the limit of 120: raise mass_width"):
        build_layout(mass_width=0.01)


@pytest.mark.parametrize(
    ("m2_det", "requested", "expected"),
    [
        (4.0, None, "exponential"),
        (1.5, None, "exponential"),
        (1.5, "Squared_Exponential", "squared-exponential"),
    ],
)
def test_a_neutron_star_does_not_change_the_kernel(m2_det, requested, expected):
    dataset = replace_first_event(ln_m2_det=np.full(300, np.log(m2_det)))
    model = binned_gp(Binning(mass_width=0.5, kernel=requested)).bind(dataset)
    assert model.describe_factors()[0]["binning"]["kernel"] == model.factors[0].kernel == expected


def test_an_unknown_kernel_is_rejected():
    with pytest.raises(InputError, match="unknown kernel 'matern'; choose from squared-exponential, exp"):
        Binning(kernel="matern")


def test_samples_beyond_the_injections_are_dropped_and_the_rest_keep_their_weights():
    dataset = replace_first_event(d_l_mpc=np.where(np.arange(300) < 290, 1000.0, 1e5))
    restricted = drop_samples_beyond_injections(dataset)
    assert_array_equal(restricted.events[0].weight, dataset.events[0].weight[:290])
    assert restricted.normalization is dataset.normalization and restricted.injections is dataset.injections


def test_an_event_beyond_the_injections_is_rejected():
    with pytest.raises(InputError, match="event A lies beyond the found injections"):
        drop_samples_beyond_injections(replace_first_event(d_l_mpc=np.full(300, 1e5)))
