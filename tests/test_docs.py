"""The examples, names and links in the README and the docs.

Every example runs, on small synthetic files. Slow or networked steps, which have their own tests, are
replaced: ``fit`` and ``reweight`` return stored draws, the other analyses fixed results, ``join_processes``
nothing, simulations have three events, ensembles two catalogues, and downloads come from a loopback server.
"""

import glob
import inspect
import re
import shlex
import shutil
from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path
from unittest.mock import create_autospec

import numpy as np
import pandas as pd
import pytest

import lvk_files
import sirenkit
from mirror import serve_mirror
from sirenkit import fit_ensemble
from sirenkit._internal.files import compute_sha256
from sirenkit.catalog import write_bright_siren, write_events, write_injections
from sirenkit.catalog.checks import COLUMNS
from sirenkit.cli import main
from sirenkit.releases import CATALOGS, assemble, registry
from sirenkit.releases.cache import CacheEntry
from sirenkit.simulation import GWTC3_LIKE, Detector, Scenario, load_scenario

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = {path.stem: path for path in [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]}
PAGES_WITHOUT_EXAMPLES = {
    *(
        "architecture",
        "building",
        "catalogues",
        "lvk",
        "method",
        "noise",
        "performance",
        "spins",
        "validation",
    ),
    *("CHANGELOG", "CONTRIBUTING"),
}
OTHER_NAMESPACES = ("s.", "model.", "arviz.", "article.", "quoted", "integrate", "network.")
STORED_RUN = ROOT / "tests" / "data" / "run-format-1.nc"
EVOLUTION_RESULT = sirenkit.EvolutionCheck(
    evolution_detected=False,
    statistic=1.0,
    p_value=0.5,
    threshold=0.02,
    drifts={},
    h0_range=(65, 75),
    om0_range=(0.1, 0.9),
    events=2,
    left_out=(),
    effective_injections=60.0,
    simulated=False,
    notes=(),
    selection="not recorded",
)
SAMPLES = {
    name: lvk_files.make_synthetic_samples(30, seed)
    for seed, name in enumerate(("GW150914_095045", "GW151226_033853"))
}


def list_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


def list_commands(page):
    text = PAGES[page].read_text().replace("\\\n", " ")
    return [
        shlex.split(line, comments=True) for line in re.findall(r"^    sirenkit (.*)", text, re.MULTILINE)
    ]


def read_prose(path):
    """Return a page without its fenced code blocks."""
    return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.DOTALL | re.MULTILINE)


def list_inline_code(pattern):
    spans = (span for path in MANUAL for span in re.findall(r"`([^`]+)`", read_prose(path)))
    return [match for span in spans if (match := re.fullmatch(pattern, span))]


def find_broken_links(path):
    """Return the relative links of a page whose file or heading does not exist."""

    def is_valid(link):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not (target.exists() and anchor):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", read_prose(target), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    return [link for link in re.findall(r"\]\((?!https?:)([^)]*)\)", read_prose(path)) if not is_valid(link)]


def to_data_frame(samples):
    return pd.DataFrame({column: getattr(samples, field) for field, column in COLUMNS.items()})


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """A directory with every file that the examples assume."""
    directory, rng = tmp_path_factory.mktemp("files"), np.random.default_rng(0)
    write_events(sirenkit.Events.from_samples(SAMPLES), directory / "events.h5")
    injections = lvk_files.make_synthetic_injections()
    statistics = {"snr": np.linspace(8, 20, 60), "far_per_yr": np.geomspace(1, 1e-4, 60)}
    injections = replace(injections, samples=replace(injections.samples, columns=statistics))
    write_injections(injections, directory / "injections.h5")
    for name in ("run.nc", "bgp.nc", "plg.nc"):
        shutil.copy(STORED_RUN, directory / name)
    pd.Series(GWTC3_LIKE).to_json(directory / "params.json")
    siren = sirenkit.BrightSiren("stand-in", rng.lognormal(np.log(43), 0.15, 500), 3017, 166, simulated=True)
    write_bright_siren(siren, directory / registry.GW170817.name)
    np.savetxt(directory / "first.csv", rng.lognormal(np.log(230), 0.15, 500))
    (directory / "pe").mkdir()
    for name, samples in SAMPLES.items():
        lvk_files.write_pesummary(
            directory / "pe" / registry.get_samples_file(name)[0].name, {"C01:Mixed": samples}
        )
    lvk_files.write_lvk_injections(
        directory / "endo3_bbhpop-LIGO-T2100113-v12.hdf5", lvk_files.make_synthetic_injections(), "o3"
    )
    return directory


@pytest.fixture
def stubs(input_directory, monkeypatch, tmp_path_factory):
    signature, check_scenario = inspect.signature(sirenkit.fit), Scenario.__post_init__

    def fit(*args, **kwargs):
        given = signature.bind(*args, **kwargs).arguments
        expected_types = {"events": sirenkit.Events, "injections": sirenkit.Injections}
        expected_types |= {"sampler": sirenkit.Sampler, "guards": sirenkit.Guards}
        for name, expected_type in expected_types.items():
            assert name not in given or isinstance(given[name], expected_type)
        assert sirenkit.configure(given["model"]).model.priors
        run = sirenkit.load_run(STORED_RUN)
        origins = {name: given[name].origin for name in ("events", "injections")}
        inputs = {name: origin and asdict(origin) for name, origin in origins.items()}
        return replace(run, record={**run.record, "inputs": inputs})

    def shrink_scenario(scenario):
        check_scenario(scenario)
        sizes = {"years": None, "n_events": 3, "samples_per_event": 200, "n_injections": 2000}
        vars(scenario).update(sizes, instrument=Detector())

    def fit_small_ensemble(*args, **kwargs):
        return fit_ensemble(*args, **kwargs | {"size": 2})

    for module in (sirenkit, inspect.getmodule(fit_ensemble)):
        monkeypatch.setattr(module, "fit", fit)
    monkeypatch.setattr(sirenkit, "fit_ensemble", fit_small_ensemble)
    results = {
        "check_evolution": EVOLUTION_RESULT,
        "join_processes": None,
        "reweight": sirenkit.load_run(STORED_RUN),
    }
    table = results["reweight"].summary()
    results |= dict.fromkeys(("evidence", "compare", "influence", "source_properties", "forecast"), table)
    for name, result in results.items():
        monkeypatch.setattr(sirenkit, name, create_autospec(getattr(sirenkit, name), return_value=result))
    monkeypatch.setattr(Scenario, "__post_init__", shrink_scenario)
    monkeypatch.setitem(CATALOGS, "gwtc-3", replace(CATALOGS["gwtc-3"], events=tuple(SAMPLES)))
    gw170817 = input_directory / registry.GW170817.name
    remote_file = replace(registry.GW170817, checksum=f"sha256:{compute_sha256(gw170817)}")
    monkeypatch.setitem(assemble._AUXILIARY_FILES, remote_file.name, CacheEntry(remote_file))
    with serve_mirror() as server:
        server.publish_catalog(
            "gwtc-3", SAMPLES, lvk_files.make_synthetic_injections(), gw170817.read_bytes()
        )
        monkeypatch.setenv("SIRENKIT_MIRROR", server.url)
        monkeypatch.setenv("SIRENKIT_STORE", str(tmp_path_factory.mktemp("store")))
        yield


@pytest.fixture
def working_directory(page, input_directory, stubs, tmp_path, monkeypatch):
    """Enter a copy of the inputs, with each TOML block of the page saved under the name in its first line."""
    monkeypatch.chdir(shutil.copytree(input_directory, tmp_path / "work"))
    for block in list_code_blocks(page, "toml"):
        Path(re.match(r"# (\S+\.toml)\n", block)[1]).write_text(block)


def test_only_the_listed_pages_have_no_examples():
    actual = {page for page in PAGES if not (list_commands(page) or list_code_blocks(page, "python"))}
    assert actual == PAGES_WITHOUT_EXAMPLES


@pytest.mark.parametrize("page", [page for page in PAGES if list_commands(page)])
def test_commands_succeed_in_order(page, working_directory, capsys):
    for words in list_commands(page):
        output = Path(words[words.index("--out") + 1]) if "--out" in words else None
        if output and output.is_file():
            output.unlink()
        expanded = [match for word in words for match in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
        assert main(expanded) == 0, f"{shlex.join(words)}\n{capsys.readouterr().err}"
        assert output is None or output.exists()


@pytest.mark.parametrize("page", [page for page in PAGES if list_code_blocks(page, "python")])
def test_python_runs_in_order(page, working_directory):
    first, second = (to_data_frame(samples).drop(columns="prior") for samples in SAMPLES.values())
    source_frame = {"mass_1": [30.0, 31.0], "mass_ratio": [0.8, 0.9], "redshift": [0.1, 0.2], "prior": [1, 2]}
    scope = {
        "frame": first,
        "other": second,
        "found": to_data_frame(lvk_files.make_synthetic_injections().samples),
        "posteriors": [pd.DataFrame(source_frame)],
    }
    for block in list_code_blocks(page, "python"):
        exec(compile(block, PAGES[page].name, "exec"), scope)
        for saved in re.findall(r'\.save\("(.*?)"', block):
            assert Path(saved).exists()


def test_the_spin_factor_is_a_normalized_density():
    scope = {}
    exec("\n".join(list_code_blocks("models", "python")), scope)
    chi_eff = np.linspace(-1, 1, 2001)
    sources = sirenkit.Sources.from_values(30.0, 20.0, 0.1)._replace(columns={"chi_eff": chi_eff})
    (density,) = scope["spinning"].factors[-1].evaluate(sources, {"mu_chi": 0.5, "sigma_chi": 0.5})
    assert scope["spinning"].columns == ("chi_eff",)
    assert np.trapezoid(density, chi_eff) == pytest.approx(1, abs=1e-5)


def test_the_settings_and_scenario_files_load(tmp_path):
    for page in ("fitting", "simulation"):
        (tmp_path / f"{page}.toml").write_text(list_code_blocks(page, "toml")[0])
    assert sirenkit.configure("bgp", tmp_path / "fitting.toml").sampler.min_ess == 4000
    scenario = load_scenario(tmp_path / "simulation.toml")
    assert scenario.is_random and scenario.truth["mu_g"] == 35


def test_the_lvks_commands_have_valid_options_models_and_settings(tmp_path, monkeypatch):
    (tmp_path / "lvk.toml").write_text(list_code_blocks("lvk", "toml")[0])
    for name in re.findall(r"\| `(multi-peak\S*)` \|", PAGES["lvk"].read_text()):
        assert sirenkit.configure(name, tmp_path / "lvk.toml").model.priors["Om0"] == 0.3065
    for line in list_code_blocks("lvk", "sh")[0].splitlines():
        monkeypatch.setattr(f"sirenkit.cli.{line.split()[1]}.run", lambda args: None)
        assert main(shlex.split(line)[1:]) == 0


def test_inline_calls_name_existing_functions_and_keywords():
    def find_attribute(namespace, name):
        return reduce(lambda parent, part: getattr(parent, part, None), name.split("."), namespace)

    namespaces = sirenkit, sirenkit.plots, sirenkit.simulation, sirenkit.populations, sirenkit.Run
    calls = list_inline_code(r"(?:sirenkit\.)?(\w[\w.]*)\(([^()]*)\)")
    calls = [call for call in calls if not call[1].startswith(OTHER_NAMESPACES)]
    assert len(calls) > 50
    for text, name, arguments in (call.group(0, 1, 2) for call in calls):
        function = next(filter(None, (find_attribute(namespace, name) for namespace in namespaces)), None)
        assert function, text
        inspect.signature(function).bind_partial(**dict.fromkeys(re.findall(r"(\w+)=", arguments)))


def test_cited_source_files_exist():
    paths = [match[0] for match in list_inline_code(r"[a-z_/]+/\w+\.(py|smk|ya?ml)")]
    roots = ROOT, Path(sirenkit.__file__).parent
    assert paths and not [path for path in paths if not any((root / path).exists() for root in roots)]


def test_relative_links_resolve():
    assert {page: links for page, path in PAGES.items() if (links := find_broken_links(path))} == {}


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `title`\n[a](#a-title) [b](page.md#absent) [c](no file.md)\n```\n# absent\n```\n")
    assert find_broken_links(page) == ["page.md#absent", "no file.md"]


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(([\w/-]+\.md)\)", read_prose(PAGES["README"])))
    assert linked == {str(path.relative_to(ROOT)) for page, path in PAGES.items() if page != "README"}
