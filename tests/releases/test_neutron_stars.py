"""Adding events with neutron stars to a catalogue of black holes, as docs/neutron-stars.md describes."""

import numpy as np
import pytest

import lvk_files
import sirenkit
from sirenkit.catalog import Samples
from sirenkit.errors import InputError

BNS_LABEL = "IMRPhenomPv2NRT_highSpin_posterior"


def test_light_injections_are_kept(tmp_path):
    heavy = lvk_files.make_synthetic_injections()
    s = heavy.samples
    light = sirenkit.Injections(Samples(s.m1_det / 15, s.m2_det / 15, s.d_l_mpc / 20, s.prior), 5000.5, 2.0)
    lvk_files.write_lvk_injections(tmp_path / "mixture.hdf5", light, "o1+o2+o3")
    read = sirenkit.import_injections(tmp_path / "mixture.hdf5").samples
    assert read.m2_det.min() < 1
    np.testing.assert_allclose(read.m2_det, light.samples.m2_det)


def test_gw170817_joins_the_black_holes_but_needs_other_injections(gwtc3):
    events = sirenkit.import_events([gwtc3 / "events.h5", gwtc3 / "GW170817_GWTC-1.hdf5"], labels=BNS_LABEL)
    assert len(events) == 70 and 1 < np.median(dict(events.items())["GW170817"].m2_det) < 1.4
    with pytest.raises(InputError, match=r"GW170817 lies beyond the .* mass of the found injections"):
        sirenkit.fit(events, sirenkit.read_injections(gwtc3 / "injections.h5"), "mass-gap", progress=False)


def test_a_synthetic_neutron_star_event_needs_other_injections():
    injections = lvk_files.make_synthetic_injections()
    heavy = injections.samples
    light = Samples(np.full(30, 1.5), np.full(30, 1.3), np.linspace(30, 50, 30), np.ones(30))
    events = sirenkit.Events.from_samples({"heavy": heavy, "light": light})
    with pytest.raises(InputError, match=r"light lies beyond the .* mass of the found injections"):
        sirenkit.fit(events, injections, "mass-gap", progress=False)
