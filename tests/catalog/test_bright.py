from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sirenkit.catalog import BrightSiren, read_gw170817, write_bright_siren
from sirenkit.errors import InputError

POSTERIOR = "IMRPhenomPv2NRT_lowSpin_posterior"
DISTANCE = "luminosity_distance_Mpc"


def test_official_file_gives_the_low_spin_posterior(gwtc3: Path) -> None:
    siren = read_gw170817(gwtc3 / "GW170817_GWTC-1.hdf5")
    assert (len(siren.d_l_mpc), siren.simulated) == (8078, False)
    assert (siren.velocity_km_s, siren.velocity_error_km_s) == (3017, 166)
    assert_allclose(np.percentile(siren.d_l_mpc, [5, 50, 95]), [24.9, 40.0, 47.3], atol=0.05)


def test_file_without_a_velocity_gets_that_of_ngc_4993(tmp_path: Path) -> None:
    with h5py.File(tmp_path / "official.h5", "w") as file:
        file[POSTERIOR] = np.array([38.0, 41.5]).astype([(DISTANCE, float)])
    siren = read_gw170817(tmp_path / "official.h5")
    assert (siren.velocity_km_s, siren.velocity_error_km_s, siren.simulated) == (3017, 166, False)


def test_written_siren_keeps_its_simulated_flag_and_velocity(tmp_path: Path) -> None:
    path, d_l_mpc = tmp_path / "stand-in.h5", np.array([38.0, 41.5, 44.0])
    write_bright_siren(BrightSiren("stand-in", d_l_mpc, 2900.0, 150.0, simulated=True), path)
    with h5py.File(path) as file:
        assert_array_equal(file[POSTERIOR][DISTANCE], d_l_mpc)
    siren = read_gw170817(path)
    assert_array_equal(siren.d_l_mpc, d_l_mpc)
    assert (siren.velocity_km_s, siren.velocity_error_km_s, siren.simulated) == (2900, 150, True)


@pytest.mark.parametrize(
    ("dataset", "field", "values", "message"),
    [
        ("other", DISTANCE, [40.0], f"{POSTERIOR} is missing"),
        (POSTERIOR, "other", [40.0], f"{DISTANCE} is missing"),
        (POSTERIOR, DISTANCE, [], "holds no samples"),
        (POSTERIOR, DISTANCE, [40.0, np.nan], "row 1: nan is not finite"),
        (POSTERIOR, DISTANCE, [0.04], "in Gpc"),
    ],
)
def test_error_names_the_invalid_file(
    tmp_path: Path, dataset: str, field: str, values: list[float], message: str
) -> None:
    with h5py.File(tmp_path / "bad.h5", "w") as file:
        file[dataset] = np.array(values).astype([(field, float)])
    with pytest.raises(InputError, match=rf"bad\.h5.*{message}"):
        read_gw170817(tmp_path / "bad.h5")


def test_velocity_needs_an_error() -> None:
    with pytest.raises(InputError, match="velocity_error_km_s must be a finite, positive"):
        BrightSiren("GW", np.array([40.0]), 3017.0, 0.0)
