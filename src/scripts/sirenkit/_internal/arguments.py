"""Type checks on the arguments of the public API, with a hint for each common error."""

import os

from sirenkit.errors import InputError

# By the name of the expected type, and then by that of the actual one.
_HINTS = {
    "Events": {
        "path": "read the file with sirenkit.read_events(path)",
        "Injections": "the events come first, and then the injections",
        "other": "make them with sirenkit.events_from_arrays or sirenkit.import_events",
    },
    "Injections": {
        "path": "read the file with sirenkit.read_injections(path)",
        "other": "make them with sirenkit.injections_from_arrays or sirenkit.import_injections",
    },
    "Model": {
        "Config": "of a Config pass config.model or, to fit, all of it as *config",
        "other": 'name one, such as "bgp", or wrap a rate function in sirenkit.Population',
    },
    "Sampler": {
        "dict": "pass sirenkit.Sampler(**settings)",
        "Guards": "pass it as guards=",
        "int": "a seed is passed as seed=",
        "path": "a file of settings is passed as *sirenkit.configure(model, path)",
        "other": "omit it for the defaults",
    },
    "Guards": {"dict": "pass sirenkit.Guards(**limits)", "other": "omit it for the defaults"},
    "Run": {"path": "read the file with sirenkit.load_run(path)", "other": "sirenkit.fit returns one"},
}


def require_type(name: str, value: object, expected_type: type) -> None:
    """Raise ``InputError`` unless the argument called ``name`` is an instance of ``expected_type``."""
    if not isinstance(value, expected_type):
        expected, actual = expected_type.__name__, type(value).__name__
        hint_key = "path" if isinstance(value, str | os.PathLike) else actual
        hint = _HINTS[expected].get(hint_key, _HINTS[expected]["other"])
        raise InputError(f"{name} must be of type {expected}, not {actual}; {hint}")
