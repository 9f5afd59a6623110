"""The Python API as a newcomer meets it: its docstrings, and the hint for each common error."""

import ast
import doctest
import importlib
import inspect
import re
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import lvk_files
import sirenkit
from sirenkit.results.naming import label_runs

EVENTS = sirenkit.Events.from_samples({"first": lvk_files.make_synthetic_samples(30, 0)})
INJECTIONS = lvk_files.make_synthetic_injections()
RUN = sirenkit.load_run(Path(__file__).parent / "data" / "run-format-1.nc")


def find_undocumented(value):
    """Return what the docstring of a public function or class lacks."""
    source = inspect.getsource(value)
    docstring = ast.get_docstring(ast.parse(textwrap.dedent(source)).body[0])
    if not docstring:
        return ["docstring"]
    parameters = inspect.signature(value).parameters if not inspect.isclass(value) else ()
    return [name for name in parameters if not re.search(rf"(?m)^ +\**(\w+, )*{name}(, \w+)*:", docstring)]


def test_the_docstring_check_fails_for_generated_docstrings_and_missing_arguments():
    @dataclass
    class Generated:
        value: int

    def add(first, second):
        """Add.

        Args:
            first: A number.
        """

    assert Generated.__doc__ and find_undocumented(Generated) == ["docstring"]
    assert find_undocumented(add) == ["second"]


@pytest.mark.parametrize("package", [sirenkit, sirenkit.plots, sirenkit.populations, sirenkit.simulation])
def test_every_public_name_documents_itself_and_its_arguments(package):
    values = {name: inspect.unwrap(getattr(package, name)) for name in package.__all__}
    gaps = {
        name: find_undocumented(x)
        for name, x in values.items()
        if inspect.isfunction(x) or inspect.isclass(x)
    }
    assert len(gaps) > 5 and not {name: gap for name, gap in gaps.items() if gap}


@pytest.mark.parametrize("name", ["cosmology.models", "populations.registry"])
def test_the_examples_in_docstrings_run(name):
    results = doctest.testmod(importlib.import_module(f"sirenkit.{name}"))
    assert results.attempted and not results.failed


@pytest.mark.parametrize(
    ("function", "arguments", "hint"),
    [
        (sirenkit.check_evolution, ("events.h5", "injections.h5"), "not str; .*read_events"),
        (sirenkit.check_evolution, (EVENTS, Path("injections.h5")), "read_injections"),
        (sirenkit.check_evolution, (INJECTIONS, EVENTS), "the events come first"),
        (sirenkit.check_evolution, ({"mass_1": [30.0]}, INJECTIONS), "events_from_arrays"),
        (sirenkit.configure, (sirenkit.configure("plg"),), r"not Config; .*\*config"),
        (sirenkit.configure, (lambda sources, params: 1.0,), "sirenkit.Population"),
        (sirenkit.configure, ("plg", {"sampler": {}}), "the name of a file, .* not dict"),
        (sirenkit.fit, (EVENTS, INJECTIONS, "plg", {"chains": 2}), r"Sampler\(\*\*settings\)"),
        (sirenkit.fit, (EVENTS, INJECTIONS, "plg", sirenkit.Guards()), "guards="),
        (sirenkit.fit, (EVENTS, INJECTIONS, "plg", 1), "seed="),
        (sirenkit.plot, ("run.nc",), "load_run"),
        (sirenkit.plot, ([RUN, Path("run.nc")],), "load_run"),
        (sirenkit.events_from_arrays, (None,), "one data frame or dictionary"),
        (sirenkit.import_events, (EVENTS,), "the name of a file, .* not Events"),
        (RUN.save, (None,), "the name of a file"),
    ],
)
def test_an_invalid_argument_gets_a_hint(function, arguments, hint):
    with pytest.raises(sirenkit.InputError, match=hint):
        function(*arguments)


def test_runs_get_the_shortest_labels_that_differ():
    first, second, unsaved = (replace(RUN, source=name) for name in ("a/x.nc", "b/x.nc", sirenkit.Run.source))
    assert label_runs(first) == {"x": first}
    assert label_runs(iter([first, second])) == {"a/x.nc": first, "b/x.nc": second}
    assert label_runs({"mine": second}) == {"mine": second}
    assert list(label_runs(unsaved)) == ["bgp"]
    assert list(label_runs([unsaved, first])) == ["bgp (1)", "bgp (2)"]


@pytest.mark.parametrize(
    ("function", "arguments", "hint"),
    [
        (sirenkit.fit, ("events.h5", "injections.h5", "bgp"), "read_events"),
        (sirenkit.fit, (EVENTS, INJECTIONS, sirenkit.configure("plg")), r"\*config"),
        (sirenkit.fit, (EVENTS, INJECTIONS, "plg", {"chains": 2}), "sirenkit.Sampler"),
        (sirenkit.log_likelihood, (INJECTIONS, EVENTS, "plg", {}), "the events come first"),
        (sirenkit.export_popsummary, ("out.h5", RUN), "load_run"),
        (sirenkit.read_events, (EVENTS,), "the name of a file, .* not Events$"),
        (sirenkit.load_run, (RUN,), "the name of a file"),
    ],
)
def test_the_main_job_checks_its_arguments(function, arguments, hint):
    with pytest.raises(sirenkit.InputError, match=hint):
        function(*arguments)
