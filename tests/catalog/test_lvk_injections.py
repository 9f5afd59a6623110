"""The LVK's injection layouts, written from known injections and read back."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lvk_files
from sirenkit.catalog import Thresholds, import_injections, read_injections
from sirenkit.catalog.selection import Selection
from sirenkit.catalog.types import REQUIRED_FIELDS, SPIN_COLUMNS
from sirenkit.cli import main
from sirenkit.errors import InputError

INJECTIONS = lvk_files.make_synthetic_injections(60)


@pytest.fixture
def write_lvk_file(tmp_path):
    def write(layout, injections=INJECTIONS):
        lvk_files.write_lvk_injections(tmp_path / "lvk.hdf", injections, layout)
        return tmp_path / "lvk.hdf"

    return write


def assert_injections_close(read, original):
    for name in REQUIRED_FIELDS:
        assert_allclose(getattr(read.samples, name), getattr(original.samples, name), rtol=1e-7)
    assert_allclose(
        [read.total_generated, read.analysis_time_yr], [original.total_generated, original.analysis_time_yr]
    )


@pytest.mark.parametrize("layout", lvk_files.INJECTION_LAYOUTS)
def test_round_trip(write_lvk_file, layout):
    assert_injections_close(import_injections(write_lvk_file(layout)), INJECTIONS)


@pytest.mark.parametrize("layout", lvk_files.INJECTION_LAYOUTS)
def test_round_trip_of_the_real_injections(write_lvk_file, layout, gwtc3):
    original = read_injections(gwtc3 / "injections.h5")
    assert_injections_close(import_injections(write_lvk_file(layout, original)), original)


def test_spins_drawn_under_another_distribution_are_reweighted_not_dropped(tmp_path):
    """Sources of one mass, found only if |spin 1| > 0.499: half of a uniform distribution, for any draw."""
    n, rng = 100_000, np.random.default_rng(0)
    spins = rng.uniform(-1, 1, (6, n))
    columns = dict(zip(lvk_files.AXES, spins, strict=True)) | {"sampling_pdf": np.full(n, 2.0**-6)}
    columns |= {
        name: np.full(n, value)
        for name, value in (("mass1_source", 30), ("mass2_source", 20), ("redshift", 0.5))
    }
    columns["ifar_gstlal"] = np.where(np.linalg.norm(spins[:3], axis=0) > 0.499, 100, 0)
    with h5py.File(tmp_path / "cube.h5", "w") as file:
        file.create_group("injections").update(columns)
        file.attrs.update(total_generated=n, analysis_time_s=1)
    samples = import_injections(tmp_path / "cube.h5").samples
    # At z = 0.5, d_L = 2914.00 Mpc and (1 + z)^2 dd_L/dz = 15707.0 Mpc.
    assert_allclose([samples.m1_det[0], samples.m2_det[0], samples.d_l_mpc[0]], [45, 30, 2914.00], rtol=2e-6)
    assert np.sum(1 / samples.prior) / n / 15707.0 == pytest.approx(0.5, rel=0.06)


@pytest.mark.parametrize(("layout", "search"), [("o1+o2+o3", "cWB"), ("o4-cartesian", "o4a_cwb-bbh")])
def test_thresholds_and_searches(write_lvk_file, layout, search):
    path, row = write_lvk_file(layout), np.arange(60)
    in_o1_o2, gstlal = row % 3 == 0, row % 2 == 0
    for options, kept in [
        ({"thresholds": Thresholds(max_far_per_yr=0.25)}, in_o1_o2 | gstlal),
        ({"thresholds": Thresholds(min_snr=11)}, ~in_o1_o2),
        ({"searches": [search]}, in_o1_o2 | ~gstlal),
    ]:
        read = import_injections(path, **options)
        assert_allclose(read.samples.d_l_mpc, INJECTIONS.samples.d_l_mpc[kept], rtol=1e-7)
        assert read.total_generated == INJECTIONS.total_generated


def test_the_command_records_its_thresholds(write_lvk_file, tmp_path):
    path, out = write_lvk_file("o3"), tmp_path / "out.h5"
    with pytest.raises(InputError, match="sirenkit convert injections"):
        read_injections(path)
    assert main(["convert", "injections", str(path), "--max-far", "0.25", "--out", str(out)]) == 0
    provenance = read_injections(out).provenance
    assert (provenance["source_file"], provenance["max_far_per_yr"], provenance["searches"]) == (
        "lvk.hdf",
        "0.25",
        "cwb,gstlal",
    )


@pytest.mark.parametrize(
    ("layout", "options", "message"),
    [
        ("o3", {"searches": ["gstlol"]}, "has no search gstlol; it has cwb, gstlal"),
        ("o3", {"thresholds": Thresholds(max_far_per_yr=1e-9)}, "no injections within thresholds"),
        ("o3", {"total_generated": 5}, "options are for tables"),
        ("o4-polar", {"thresholds": Thresholds(min_snr=8)}, "below an SNR of 8.5"),
    ],
)
def test_options_for_another_format_are_rejected(write_lvk_file, layout, options, message):
    with pytest.raises(InputError, match=rf"lvk\.hdf.*{message}"):
        import_injections(write_lvk_file(layout), **options)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("sampling_pdf", None, "column sampling_pdf is missing"),
        ("sampling_pdf", np.zeros(120), "draw density.*row 0: 0 is not positive"),
        ("mixture_weight", np.full(120, np.nan), "weight, row 0: nan is not finite"),
        ("redshift", np.full(120, -1), "redshift, row 0: -1 is not positive"),
        ("spin1x", np.ones(119), "unequal lengths.*spin1x has 119"),
        ("total_generated", 10, "below the 60 found"),
        ("analysis_time_s", None, "attribute analysis_time_s is missing"),
    ],
)
def test_invalid_columns_and_attributes_are_named(write_lvk_file, name, value, message):
    path = write_lvk_file("o1+o2+o3")
    with h5py.File(path, "a") as file:
        container = file.attrs if name in file.attrs else file["injections"]
        del container[name]
        if value is not None:
            container[name] = value
    with pytest.raises(InputError, match=rf"lvk\.hdf.*{message}"):
        import_injections(path)


def test_neutron_stars_drawn_with_slow_spins_keep_their_full_sensitivity(tmp_path):
    """Binaries of each class are drawn with unit density in the masses, and all are found."""
    n, rng = 3000, np.random.default_rng(0)
    ranges = [
        ((1.5, 2.5), (1, 1.5), 0.4, 0.4),
        ((2.5, 30), (1, 2), 0.998, 0.4),
        ((3, 30), (2, 3), 0.998, 0.998),
    ]
    m1, m2 = (np.concatenate([rng.uniform(*each[body], n) for each in ranges]) for body in (0, 1))
    limits = np.repeat([each[2:] for each in ranges], n, axis=0).T
    spins = limits * rng.uniform(0.01, 1, limits.shape)
    columns = dict(zip(lvk_files.AXES, np.kron(spins, [[0], [0], [1]]), strict=True)) | {
        "mass1_source": m1,
        "mass2_source": m2,
        "sampling_pdf": 1 / np.prod(4 * np.pi * spins**2 * limits, axis=0),
        "redshift": np.full(3 * n, 0.1),
        "far_gstlal": np.zeros(3 * n),
    }
    with h5py.File(tmp_path / "mixture.hdf", "w") as file:
        file.create_group("injections").update(columns)
        file["injections"].attrs.update(total_generated=3 * n, analysis_time_s=1e7)
    prior = import_injections(tmp_path / "mixture.hdf").samples.prior
    assert np.isclose(prior, prior[-1]).reshape(3, n).mean(axis=1).min() > 0.995


@pytest.mark.parametrize(
    ("layout", "searched_snr", "runs", "optional_names"),
    [
        ("o3", 30, ("O3a", "O3b"), {"gps_time", "ra", "dec"}),
        ("o1+o2+o3", 30, ("O1", "O2", "O3"), set()),
        ("o4-cartesian", 30, ("O1", "O2", "O3a", "O3b", "O4a"), {"gps_time"}),
        ("o4-polar", 30, ("O1", "O2", "O3a", "O3b", "O4a"), {"gps_time"}),
        ("o4a", 31, ("O4a",), {"gps_time", "ra", "dec"}),
    ],
)
def test_convert_keeps_statistics_and_selection(
    write_lvk_file, tmp_path, layout, searched_snr, runs, optional_names
):
    assert (
        main(["convert", "injections", str(write_lvk_file(layout)), "--out", str(tmp_path / "out.h5")]) == 0
    )
    injections, row = read_injections(tmp_path / "out.h5"), np.arange(60)
    columns, true_runs = injections.samples.columns, lvk_files.get_injection_runs(60, layout)
    in_o1_o2 = np.isin(true_runs, ["O1", "O2"])
    assert set(columns) == {*SPIN_COLUMNS, "snr", "far_per_yr", "observing_run", *optional_names}
    assert columns["observing_run"].tolist() == [run if run in runs else "O3" for run in true_runs]
    assert_allclose(columns["snr"], np.where(in_o1_o2, 10.5, searched_snr))
    assert_allclose(columns["far_per_yr"], np.where(in_o1_o2, np.nan, np.where(row % 2, 0.5, 0.1)))
    expected = {"gps_time": row + [lvk_files.RUN_TIMES_GPS[run] for run in true_runs], "ra": 4, "dec": -0.5}
    for name in optional_names:
        np.testing.assert_array_equal(columns[name], expected[name])
    assert injections.selection == Selection(
        max_far_per_yr=1, min_snr_o1_o2=10 if "O1" in runs else None, runs=runs
    )
    assert "min_snr" not in injections.provenance


@pytest.mark.parametrize("layout", ["o3", "o4a"])
@pytest.mark.parametrize("min_snr", [10, 11])
def test_min_snr_without_o1_or_o2_rows_is_an_error(write_lvk_file, layout, min_snr):
    with pytest.raises(InputError, match=rf"lvk\.hdf.*O1 and O2 only.*sirenkit select --min-snr {min_snr}"):
        import_injections(write_lvk_file(layout), thresholds=Thresholds(max_far_per_yr=0.25, min_snr=min_snr))


def test_thresholds_are_inclusive(write_lvk_file):
    thresholds = Thresholds(max_far_per_yr=0.5, min_snr=10.5)
    assert len(import_injections(write_lvk_file("o1+o2+o3"), thresholds=thresholds).samples) == 60


def write_cumulative_file(path, masses, magnitudes, cos_tilts, density, run_columns):
    """An O4-era file at z = 0.5 whose Jacobian is 1. ``density`` is in spin magnitudes and cos(tilt)."""
    count = masses.shape[1]
    vectors = magnitudes[:, None] * np.stack([np.sqrt(1 - cos_tilts**2), 0 * cos_tilts, cos_tilts], axis=1)
    density_name = "_".join(["lnpdraw_mass1_source_mass2_source_redshift", *lvk_files.AXES])
    columns = dict(zip(lvk_files.AXES, vectors.reshape(6, count), strict=True)) | run_columns
    columns |= {"mass1_source": masses[0], "mass2_source": masses[1], "redshift": 0.5, "weights": 1.0}
    columns["dluminosity_distance_dredshift"] = 1.5**-2
    columns[density_name] = np.log(density / np.prod(2 * np.pi * magnitudes**2, axis=0))
    with h5py.File(path, "w") as file:
        file["events"] = lvk_files.build_compound_array(
            {k: np.broadcast_to(v, count) for k, v in columns.items()}
        )
        file.attrs.update(total_generated=count, total_analysis_time=1e7)
    return path


@pytest.mark.parametrize("has_times", [True, False])
def test_neutron_star_spin_limits_are_inferred_for_each_run(tmp_path, has_times):
    """Both runs draw binary neutron stars with unit density, O3 with spins to 0.4 and O4 to 0.998."""
    rng, in_o3 = np.random.default_rng(0), np.arange(1000) % 2 == 0
    limits = np.where(in_o3, 0.4, 0.998)
    magnitudes = limits * rng.uniform(0.01, 1, (2, 1000))
    masses = rng.uniform([[1.5], [1]], [[2.5], [1.5]], (2, 1000))
    run_columns = {"o3_mbta_far": np.where(in_o3, 0.1, np.inf), "o4a_mbta_far": np.where(in_o3, np.inf, 0.1)}
    if has_times:  # 1.368e9 is in the engineering run before O4a.
        run_columns = {"mbta_far": 0.1, "time_geocenter": np.where(in_o3, 1.245e9, 1.368e9)}
    cos_tilts, density = rng.uniform(-1, 1, (2, 1000)), 1 / (4 * limits**2)
    path = write_cumulative_file(tmp_path / "a.hdf", masses, magnitudes, cos_tilts, density, run_columns)
    injections = import_injections(path)
    assert_allclose(injections.samples.prior, 1)
    assert_allclose(injections.samples.columns["spin_prior"], density)
    assert injections.selection.runs == ("O3a" if has_times else "O3", "O4a")


def test_spin_columns_recover_known_integrals_from_an_anisotropic_draw(tmp_path):
    """Each cosine is drawn with density (1 + cos / 2) / 2, and the file lists the lighter body first."""
    rng, count = np.random.default_rng(0), 40_000
    magnitudes = rng.uniform(0, 0.998, (2, count))
    cos_tilts = np.sqrt(1 + 8 * rng.uniform(size=(2, count))) - 2
    density = np.prod((1 + cos_tilts / 2) / 2 / 0.998, axis=0)
    masses = np.tile([[10.0], [30.0]], count)
    path = write_cumulative_file(
        tmp_path / "a.hdf", masses, magnitudes, cos_tilts, density, {"mbta_far": 0.1}
    )
    samples = import_injections(path).samples
    columns = samples.columns
    assert_allclose([columns["a_1"], columns["cos_tilt_2"]], [magnitudes[1], cos_tilts[0]], atol=1e-12)
    assert_allclose(columns["chi_eff"], [0.25, 0.75] @ (magnitudes * cos_tilts), atol=1e-12)
    assert_allclose(samples.prior * columns["spin_prior"], density)
    population_density = ((columns["chi_eff"] > -0.4) & (columns["chi_eff"] < 0)) / 0.4
    assert np.mean(population_density / (samples.prior * columns["chi_eff_prior"])) == pytest.approx(
        1, abs=0.03
    )
